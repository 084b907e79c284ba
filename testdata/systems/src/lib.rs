pub fn first() -> u32 {
    100
}

pub fn second() -> u32 {
    200
}
