use calc::evaluate;

#[test]
fn a_number_is_itself() {
    assert_eq!(evaluate("7"), Ok(7));
}

#[test]
fn adds() {
    assert_eq!(evaluate("1 + 2"), Ok(3));
}

#[test]
fn adds_many() {
    assert_eq!(evaluate("1 + 2 + 3 + 4 + 5"), Ok(15));
}

#[test]
fn subtracts_from_the_left() {
    assert_eq!(evaluate("9 - 3 - 2"), Ok(4));
}

#[test]
fn multiplies() {
    assert_eq!(evaluate("6 * 7"), Ok(42));
}

#[test]
fn divides_toward_zero() {
    assert_eq!(evaluate("7 / 2"), Ok(3));
}

#[test]
fn takes_remainders() {
    assert_eq!(evaluate("7 % 4"), Ok(3));
}

#[test]
fn negates() {
    assert_eq!(evaluate("-4"), Ok(-4));
}

#[test]
fn products_come_first() {
    assert_eq!(evaluate("2 + 3 * 4"), Ok(14));
}

#[test]
fn parentheses_come_before_products() {
    assert_eq!(evaluate("(2 + 3) * -4"), Ok(-20));
}
