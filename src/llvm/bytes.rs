//! A cursor over little-endian bytes that cannot read out of bounds.

use std::borrow::Cow;

use super::{Result, Unreadable};
use crate::limits;
use crate::model::leb128;

pub struct Bytes<'a> {
    rest: &'a [u8],
    total: usize,
}

impl<'a> Bytes<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, total: bytes.len() }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        let taken = usize::try_from(length).ok().and_then(|length| self.rest.split_off(..length));
        taken.ok_or_else(|| Unreadable::damaged("the data is cut short"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N as u64)?.try_into().expect("N bytes were taken"))
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn leb128(&mut self) -> Result<u64> {
        leb128::read(&mut self.rest)
            .ok_or_else(|| Unreadable::damaged("a number is cut short or too long"))
    }

    pub fn leb128_u32(&mut self) -> Result<u32> {
        self.leb128()?.try_into().map_err(|_| Unreadable::damaged("a number is too large"))
    }

    /// Moves to the next multiple of eight bytes, or to the end.
    pub fn align(&mut self) {
        let offset = self.total - self.rest.len();
        let padding = offset.next_multiple_of(8) - offset;
        self.rest = self.rest.get(padding..).unwrap_or_default();
    }

    pub fn skip_zeros(&mut self) {
        let zeros = self.rest.iter().take_while(|&&byte| byte == 0).count();
        self.rest = &self.rest[zeros..];
    }

    /// Reads a block that consists of its length, its compressed length and its data. The
    /// compressed length is 0 if the data is not compressed.
    pub fn compressed_block(&mut self, room: &mut Room) -> Result<Cow<'a, [u8]>> {
        let length = self.leb128()?;
        let compressed_length = self.leb128()?;
        room.claim(length)?;
        if compressed_length == 0 {
            return self.take(length).map(Cow::Borrowed);
        }
        let data = self.take(compressed_length)?;
        miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(data, length as usize)
            .map(Cow::Owned)
            .map_err(Unreadable::damaged)
    }
}

/// How many bytes a reader may still allocate for data that it decompresses or copies. This keeps a
/// small damaged file from using up the memory.
pub struct Room(u64);

impl Room {
    /// Names and paths take about ten times the bytes that they are compressed to. The first
    /// mebibyte is for the paths of a small program, which all repeat its directory.
    pub fn for_input(bytes: usize) -> Self {
        Self((bytes as u64).saturating_mul(limits::MAP_EXPANSION).saturating_add(1 << 20))
    }

    pub fn claim(&mut self, bytes: u64) -> Result<()> {
        let left = self.0.checked_sub(bytes);
        self.0 = left.ok_or_else(|| Unreadable::damaged("its names expand beyond the limit"))?;
        Ok(())
    }
}
