use edits::shapes::{Circle, Named, Shape, Size::*};

fn three() -> u32 {
    3
}

#[test]
fn adds() {
    assert_eq!(edits::add(1, 2), three());
}

#[test]
fn answers() {
    assert_eq!(edits::answer(), 42);
}

#[test]
fn compares() {
    assert!(Shape(Small) < Shape(Large));
}

#[test]
fn describes() {
    assert_eq!(edits::limits::describe(), "10");
}

#[test]
fn doubles() {
    assert_eq!(edits::limits::doubled(2), 4);
}

#[test]
fn generated() {
    assert_eq!(edits::seven(), 7);
}

#[test]
fn greets() {
    assert_eq!(edits::greeting(), "hello");
}

#[test]
fn names() {
    assert_eq!(Circle.name(), "thing");
}

#[test]
fn negative() {
    assert_eq!(edits::sign(-5), -1);
}

#[test]
fn positive() {
    assert_eq!(edits::sign(5) as u32, edits::add(0, 1));
}

#[test]
fn reads() {
    let file = std::fs::read_dir("tests/data").unwrap().next().unwrap().unwrap();
    assert_eq!(std::fs::read(file.path()).unwrap(), b"3");
}

#[test]
fn shouts() {
    assert_eq!(edits::shout().len(), 20);
}

#[test]
fn squares() {
    assert_eq!(edits::square(3), 9);
}

#[test]
#[ignore]
fn ignored() {
    assert_eq!(edits::add(0, 0), 0);
}
