pub fn first() -> u32 {
    100
}

pub fn second() -> u32 {
    200
}

pub fn third() -> u32 {
    500
}

pub struct Unused(pub u8);
