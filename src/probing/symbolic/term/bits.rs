//! Integers of any width up to 128, held in the low bits of a `u128`.

/// The greatest number of `width` bits, for a width from 1 to 128.
pub fn ones(width: u8) -> u128 {
    u128::MAX >> (128 - u32::from(width))
}

pub fn signed(bits: u128, width: u8) -> i128 {
    let spare = 128 - u32::from(width);
    (bits << spare).cast_signed() >> spare
}
