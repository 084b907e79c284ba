use crate::limits::LIMIT as WIDTH;

const BASE: usize = 1;

pub fn greeting() -> &'static str {
    include_str!("greeting.txt")
}

pub fn shout() -> String {
    "!".repeat(WIDTH as usize * BASE)
}
