use crate::token::Token;
use crate::Error;

/// Operators, from the loosest to the tightest.
const LEVELS: [&str; 2] = ["+-", "*/%"];

pub fn value(mut tokens: &[Token]) -> Result<i64, Error> {
    let value = chain(&mut tokens, 0)?;
    if tokens.is_empty() {
        Ok(value)
    } else {
        Err(Error::UnexpectedToken)
    }
}

fn chain(tokens: &mut &[Token], level: usize) -> Result<i64, Error> {
    let Some(operators) = LEVELS.get(level) else {
        return operand(tokens);
    };
    let mut value = chain(tokens, level + 1)?;
    while let [Token::Symbol(operator), rest @ ..] = *tokens {
        if !operators.contains(*operator) {
            break;
        }
        *tokens = rest;
        value = apply(*operator, value, chain(tokens, level + 1)?)?;
    }
    Ok(value)
}

fn operand(tokens: &mut &[Token]) -> Result<i64, Error> {
    match next(tokens)? {
        Token::Number(number) => Ok(number),
        Token::Symbol('-') => apply('-', 0, operand(tokens)?),
        Token::Symbol('(') => {
            let value = chain(tokens, 0)?;
            match next(tokens)? {
                Token::Symbol(')') => Ok(value),
                _ => Err(Error::UnexpectedToken),
            }
        }
        Token::Symbol(_) => Err(Error::UnexpectedToken),
    }
}

fn next(tokens: &mut &[Token]) -> Result<Token, Error> {
    let (first, rest) = tokens.split_first().ok_or(Error::UnexpectedEnd)?;
    *tokens = rest;
    Ok(*first)
}

fn apply(operator: char, left: i64, right: i64) -> Result<i64, Error> {
    let result = match operator {
        '+' => left.checked_add(right),
        '-' => left.checked_sub(right),
        '*' => left.checked_mul(right),
        _ if right == 0 => return Err(Error::DivisionByZero),
        '/' => left.checked_div(right),
        _ => left.checked_rem(right),
    };
    result.ok_or(Error::Overflow)
}
