use std::process::{Command, Output};

fn calc(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_calc")).args(args).output().unwrap()
}

#[test]
fn prints_the_value() {
    assert_eq!(calc(&["1", "+", "2"]).stdout, b"3\n");
}

#[test]
fn explains_a_mistake() {
    assert_eq!(calc(&["1/0"]).stderr, b"calc: division by zero\n");
}
