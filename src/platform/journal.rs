//! Reading what the recorders of one test have noted. `shim/layout.rs` has the format.

use std::io;
use std::path::Path;

use super::call::{Call, Source, Use};
use super::shim::layout;

pub const UNREADABLE: &str = "what they have done could not be read back";
const LOST: &str = "the recorder could not tell of one of their calls";

/// Where a journal's bytes are.
pub trait Storage {
    /// `start` and `length` must be multiples of 4.
    fn bytes(&self, start: usize, length: usize) -> io::Result<Vec<u8>>;
}

pub struct Entry<'a> {
    pub kind: u8,
    pub found: u8,
    /// The process that added the entry.
    pub process: u32,
    pub text: &'a [u8],
}

/// Turns an entry into the calls that it stands for. Each system has its own, as paths and addresses differ.
pub type Meaning = fn(&Entry<'_>, &mut dyn FnMut(Call)) -> io::Result<()>;

pub struct Journal<S> {
    storage: S,
    /// The offset of the first entry that we have not looked at.
    position: usize,
    /// The offsets and sizes of earlier entries that were still being written.
    incomplete: Vec<(usize, usize)>,
}

impl<S: Storage> Journal<S> {
    pub fn new(storage: S) -> Self {
        Self { storage, position: layout::FIRST_ENTRY, incomplete: Vec::new() }
    }

    #[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
    pub fn storage(&self) -> &S {
        &self.storage
    }

    /// Tells of the calls that have been noted since the last time.
    pub fn read(&mut self, meaning: Meaning, tell: &mut dyn FnMut(Call)) -> io::Result<()> {
        let header = self.storage.bytes(0, layout::NAME)?;
        if word(&header, layout::HAS_OVERFLOWED)? != 0 {
            tell(Call::ReadsAnyVariable);
        }
        if word(&header, layout::HAS_LOST_CALL)? != 0 {
            tell(Call::Hidden(LOST));
        }
        let mut ranges = std::mem::take(&mut self.incomplete);
        let tail = (word(&header, layout::TAIL)? as usize).clamp(self.position, layout::BYTES);
        ranges.push((self.position, tail - self.position));
        self.position = tail;

        for (start, length) in ranges {
            let bytes = self.storage.bytes(start, length)?;
            let mut at = 0;
            while at < length {
                let size = word(&bytes, at + layout::ENTRY_SIZE)? as usize;
                let entry = bytes.get(at..at + size).ok_or(io::ErrorKind::InvalidData)?;
                if size <= layout::ENTRY_TEXT {
                    return Err(io::ErrorKind::InvalidData.into());
                }
                // A recorder writes the kind last.
                if entry[layout::ENTRY_KIND] == 0 {
                    self.incomplete.push((start + at, size));
                } else {
                    meaning(&Entry::parse(entry)?, tell)?;
                }
                at += size;
            }
        }
        Ok(())
    }
}

fn word(bytes: &[u8], at: usize) -> io::Result<u32> {
    let word = bytes.get(at..).and_then(<[u8]>::first_chunk);
    Ok(u32::from_ne_bytes(*word.ok_or(io::ErrorKind::InvalidData)?))
}

impl<'a> Entry<'a> {
    fn parse(entry: &'a [u8]) -> io::Result<Self> {
        let length = [entry[layout::ENTRY_TEXT_LENGTH], entry[layout::ENTRY_TEXT_LENGTH + 1]];
        let text = entry[layout::ENTRY_TEXT..].get(..u16::from_ne_bytes(length).into());
        Ok(Self {
            kind: entry[layout::ENTRY_KIND],
            found: entry[layout::ENTRY_FOUND],
            process: word(entry, layout::ENTRY_PROCESS)?,
            text: text.ok_or(io::ErrorKind::InvalidData)?,
        })
    }

    /// Decodes any entry but one with a socket's address. `path` is the entry's text, as a path.
    pub fn call(&self, path: &Path) -> io::Result<Call> {
        let Self { kind, found, process, text } = *self;
        Ok(match kind {
            layout::RECORDING => Call::Records { process },
            layout::READS_VARIABLE => match str::from_utf8(text) {
                Ok(name) => Call::ReadsVariable(name.to_owned()),
                Err(_) => Call::ReadsAnyVariable,
            },
            layout::REACHES_MAIN => Call::ReachesMain,
            layout::HAS_WRITTEN_COUNTS => Call::HasWrittenCounts { process },
            layout::HAS_PROCESS => Call::HasProcess(word(text, 0)?),
            layout::SPAWNS => Call::Spawns(path.into()),
            layout::BEGINS => Call::Begins(path.into()),
            layout::LOADS => Call::Loads(path.into()),
            layout::INVOKES => Call::Invokes(String::from_utf8_lossy(text).into_owned()),
            _ => {
                let source = match found {
                    layout::FOUND_NOT_YET => Source::Watcher,
                    layout::FOUND_UNKNOWN => Source::Recorder { existed: None },
                    _ => Source::Recorder { existed: Some(found != layout::FOUND_NOTHING) },
                };
                let how = use_of(kind).ok_or(io::ErrorKind::InvalidData)?;
                Call::Names { thread: process, path: path.into(), how, source }
            }
        })
    }
}

/// What a kind of entry does to its path.
pub fn use_of(kind: u8) -> Option<Use> {
    Some(match kind {
        layout::CHECK => Use::Check,
        layout::READ_LINK => Use::ReadLink,
        layout::LOOK => Use::Look,
        layout::LOOK_AT_LINK => Use::LookAtLink,
        layout::READ => Use::Read,
        layout::CREATE => Use::Create,
        layout::UPDATE => Use::Update,
        layout::APPEND => Use::Append,
        layout::REPLACE => Use::Replace,
        layout::REMOVE => Use::Remove,
        layout::MOVE => Use::Move,
        layout::MOVE_OVER => Use::MoveOver,
        layout::START => Use::Start,
        layout::ALTER => Use::Alter,
        layout::CREATE_LINK => Use::CreateLink,
        _ => return None,
    })
}
