#[test]
fn last_two_equal() {
    assert_eq!(triangle::kind(20, 80, 80), "Isosceles Triangle");
}

#[test]
fn outer_two_equal() {
    assert_eq!(triangle::kind(80, 20, 80), "Isosceles Triangle");
}

#[test]
fn first_two_equal() {
    assert_eq!(triangle::kind(80, 80, 20), "Isosceles Triangle");
}

#[test]
fn all_differ() {
    assert_eq!(triangle::kind(50, 60, 70), "Scalene Triangle");
}
