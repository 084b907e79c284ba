fn expected() -> u32 {
    9
}

#[test]
fn closures() {
    assert_eq!(crate::sum_of_odd(6), expected());
}
