const BASE: u32 = 10;
pub const LIMIT: u32 = doubled(BASE);

pub const fn doubled(x: u32) -> u32 {
    x * 2
}

pub fn describe() -> String {
    format!("{BASE}")
}
