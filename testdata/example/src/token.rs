use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token {
    Number(i64),
    Symbol(char),
}

pub fn split(text: &str) -> Result<Vec<Token>, Error> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        if digits > 0 {
            let number = rest[..digits].parse().map_err(|_| Error::Overflow)?;
            tokens.push(Token::Number(number));
        } else if "+-*/%()".contains(first) {
            tokens.push(Token::Symbol(first));
        } else {
            return Err(Error::UnknownCharacter(first));
        }
        rest = rest[digits.max(1)..].trim_start();
    }
    Ok(tokens)
}

#[cfg(test)]
mod tests {
    use super::Token::{Number, Symbol};
    use super::*;

    #[test]
    fn numbers_have_several_digits() {
        assert_eq!(split("120"), Ok(vec![Number(120)]));
    }

    #[test]
    fn spaces_are_skipped() {
        assert_eq!(split(" 1 +2 "), Ok(vec![Number(1), Symbol('+'), Number(2)]));
    }

    #[test]
    fn nothing_has_no_tokens() {
        assert_eq!(split(""), Ok(vec![]));
    }
}
