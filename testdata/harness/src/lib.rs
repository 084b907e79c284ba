//! A test harness whose tests are the lines of `names.txt`.
//!
//! Each test appends its name to `started.txt`. It fails if `failing.txt` lists it.

use std::io::Write;

pub fn main(binary: &str) {
    let args: Vec<String> = std::env::args().collect();
    let has = |flag: &str| args.iter().any(|arg| arg == flag);
    let read = |file| std::fs::read_to_string(file).unwrap_or_default();
    if has("--list") {
        if !has("--ignored") {
            read("names.txt").lines().for_each(|name| println!("{name}: test"));
        }
        return;
    }
    let name = format!("harness::{binary} {}", std::env::var("NEXTEST_TEST_NAME").unwrap());
    let mut log = std::fs::File::options().create(true).append(true).open("started.txt").unwrap();
    log.write_all(format!("{name}\n").as_bytes()).unwrap();
    assert!(!read("failing.txt").lines().any(|failing| failing == name));
}
