//! A calculator for integer expressions.

mod parse;
mod token;

use std::fmt;

#[derive(Debug, PartialEq)]
pub enum Error {
    UnknownCharacter(char),
    UnexpectedEnd,
    UnexpectedToken,
    DivisionByZero,
    Overflow,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::UnknownCharacter(c) => write!(f, "unknown character {c:?}"),
            Error::UnexpectedEnd => f.write_str("the expression ends too soon"),
            Error::UnexpectedToken => f.write_str("an operator or a number is out of place"),
            Error::DivisionByZero => f.write_str("division by zero"),
            Error::Overflow => f.write_str("the result is too large"),
        }
    }
}

pub fn evaluate(expression: &str) -> Result<i64, Error> {
    parse::value(&token::split(expression)?)
}
