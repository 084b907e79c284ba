//! Sets of byte values. Most of a parser's conditions are on one byte, and these decide them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteSet([u128; 2]);

impl ByteSet {
    pub const ALL: Self = Self([u128::MAX; 2]);

    pub fn of(mut is_member: impl FnMut(u8) -> bool) -> Self {
        let mut halves = [0; 2];
        for byte in (0..=u8::MAX).filter(|&byte| is_member(byte)) {
            halves[usize::from(byte / 128)] |= 1 << (byte % 128);
        }
        Self(halves)
    }

    pub fn contains(self, byte: u8) -> bool {
        self.0[usize::from(byte / 128)] >> (byte % 128) & 1 == 1
    }

    pub fn intersection(self, other: Self) -> Self {
        Self([self.0[0] & other.0[0], self.0[1] & other.0[1]])
    }

    pub fn is_single(self) -> bool {
        self.0[0].count_ones() + self.0[1].count_ones() == 1
    }
}
