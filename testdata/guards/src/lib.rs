//! Conditions that a random search rarely meets, behind one that it rarely meets either.

pub fn gate(a: i32, b: i32, c: i32, x: i32, tag: &[u8]) -> u8 {
    let [a, b, c, x] = [a, b, c, x].map(i64::from);
    if a + b + c != 180 {
        return 0;
    }
    if 7 * x + 13 == 1_000_005 {
        return 1; // found
    }
    if b * c == 1_022_117 {
        return 2; // found
    }
    if tag == b"RIFF" {
        return 3; // found
    }
    if x > 10 && x * x < 100 {
        return 4; // never
    }
    5
}

#[test]
fn nothing_opens_it() {
    assert_eq!(gate(0, 0, 0, 0, b""), 0);
}
