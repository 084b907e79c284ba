use calc::{evaluate, Error};

#[test]
fn a_letter() {
    assert_eq!(evaluate("1 + x"), Err(Error::UnknownCharacter('x')));
}

#[test]
fn an_open_parenthesis() {
    assert_eq!(evaluate("(1 + 2"), Err(Error::UnexpectedEnd));
}

#[test]
fn two_numbers() {
    assert_eq!(evaluate("1 2"), Err(Error::UnexpectedToken));
}

#[test]
fn division_by_zero() {
    assert_eq!(evaluate("1 / 0"), Err(Error::DivisionByZero));
}

#[test]
fn a_huge_number() {
    assert_eq!(evaluate("99999999999999999999"), Err(Error::Overflow));
}
