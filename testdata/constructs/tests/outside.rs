mod shared;

use std::process::Command;
use std::task::Poll;

use constructs::*;

#[test]
fn generic_in_another_crate() {
    assert_eq!(largest(&['a', 'z']), 'z');
}

#[test]
fn macro_expansions() {
    assert_eq!(double(1) + triple(2) + triple(200), 208);
}

#[test]
fn futures() {
    assert_eq!([2, 1, 20].map(|x| shared::poll_once(later(x))), [3, 0, 0].map(Poll::Ready));
}

#[test]
fn early_return() {
    assert_eq!(["x", "4", "44"].map(|text| checked(text).ok()), [None, Some(4), Some(9)]);
}

#[test]
fn spawns_three_times() {
    for _ in 0..3 {
        let output = Command::new(env!("CARGO_BIN_EXE_constructs")).args(["a", "bc"]).output();
        assert_eq!(output.unwrap().stdout, b"2\n4\n");
    }
}

#[test]
#[should_panic = "zero"]
fn panics() {
    let _ = checked("0");
}

#[test]
#[ignore]
fn ignored() {
    assert_eq!(double(2), 4);
}
