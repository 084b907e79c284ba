extern crate library;

#[test]
fn adds() {
    assert_eq!(library::add(1, 1), 2);
}

#[test]
fn instances() {
    library::largest(1_u8, 2);
    library::largest("a", "b");
    let mut waiting = std::pin::pin!(library::later(1));
    let _ = waiting.as_mut().poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
}

#[test]
#[should_panic(expected = "large")]
fn refuses() {
    library::refuse(100);
}
