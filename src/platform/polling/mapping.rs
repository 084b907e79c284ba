//! A journal in memory. Windows does not promise that reading a file gives what was written to a view of it:
//! <https://learn.microsoft.com/en-us/windows/win32/api/memoryapi/nf-memoryapi-mapviewoffile#remarks>

#![expect(unsafe_code, reason = "the words are in memory that other processes share")]

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

use memmap2::MmapRaw;

use crate::platform::journal::Storage;
use crate::platform::shim::layout;

pub struct Mapping(MmapRaw);

impl Mapping {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = fs_err::OpenOptions::new().read(true).write(true).open(path)?;
        let mapping = MmapRaw::map_raw(file.file())?;
        if mapping.len() < layout::BYTES {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Self(mapping))
    }

    /// The word that contains the byte at `offset`.
    pub fn word(&self, offset: usize) -> &AtomicU32 {
        assert!(offset < layout::BYTES, "a journal has no word at {offset}");
        // SAFETY: the word is aligned and within the mapping, which lives as long as `self`.
        unsafe { AtomicU32::from_ptr(self.0.as_mut_ptr().cast::<u32>().add(offset / 4)) }
    }
}

impl Storage for Mapping {
    /// A recorder writes an entry's kind last, and we read it before the text. So an entry that looks
    /// complete has its whole text.
    fn bytes(&self, start: usize, length: usize) -> io::Result<Vec<u8>> {
        let words = (start..start + length).step_by(4).map(|offset| self.word(offset));
        Ok(words.flat_map(|word| word.load(Ordering::Acquire).to_ne_bytes()).collect())
    }
}
