//! Reading what the recorders of one test have noted. `shim/layout.rs` has the format.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::sockets;
use crate::platform::call::{Call, Source, Use};
use crate::platform::shim::layout;

pub const UNREADABLE: &str = "what they have done could not be read back";
const LOST: &str = "the recorder could not tell of one of their calls";

pub struct Journal {
    file: fs_err::File,
    /// Where the first entry is that we have not looked at.
    position: usize,
    /// The places and sizes of earlier ones that were still being written.
    incomplete: Vec<(usize, usize)>,
}

impl Journal {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = fs_err::File::open(path)?;
        Ok(Self { file, position: layout::FIRST_ENTRY, incomplete: Vec::new() })
    }

    /// Tells of the calls that have been noted since the last time.
    pub fn read(&mut self, tell: &mut dyn FnMut(Call)) -> io::Result<()> {
        let header = self.bytes(0, layout::NAME)?;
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
            let bytes = self.bytes(start, length)?;
            let mut at = 0;
            while at < length {
                let size = word(&bytes, at + layout::ENTRY_SIZE)? as usize;
                let entry = bytes.get(at..at + size).filter(|_| size > layout::ENTRY_TEXT);
                match entry.ok_or(io::ErrorKind::InvalidData)? {
                    entry if entry[layout::ENTRY_KIND] == 0 => {
                        self.incomplete.push((start + at, size));
                    }
                    entry => call(entry)?.into_iter().for_each(&mut *tell),
                }
                at += size;
            }
        }
        Ok(())
    }

    fn bytes(&self, start: usize, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.file.file().read_exact_at(&mut bytes, start as u64)?;
        Ok(bytes)
    }
}

fn word(bytes: &[u8], at: usize) -> io::Result<u32> {
    let word = bytes.get(at..).and_then(<[u8]>::first_chunk);
    Ok(u32::from_ne_bytes(*word.ok_or(io::ErrorKind::InvalidData)?))
}

fn call(entry: &[u8]) -> io::Result<Option<Call>> {
    let length = [entry[layout::ENTRY_TEXT_LENGTH], entry[layout::ENTRY_TEXT_LENGTH + 1]];
    let text = entry[layout::ENTRY_TEXT..].get(..u16::from_ne_bytes(length).into());
    let text = text.ok_or(io::ErrorKind::InvalidData)?;
    let process = word(entry, layout::ENTRY_PROCESS)?;
    meaning(entry[layout::ENTRY_KIND], entry[layout::ENTRY_FOUND], process, text)
}

/// Of an entry that this `process` has added.
pub fn meaning(kind: u8, found: u8, process: u32, text: &[u8]) -> io::Result<Option<Call>> {
    let path = || PathBuf::from(OsStr::from_bytes(text));
    Ok(match kind {
        layout::RECORDING => Some(Call::Records { process }),
        layout::READS_VARIABLE => Some(match str::from_utf8(text) {
            Ok(name) => Call::ReadsVariable(name.to_owned()),
            Err(_) => Call::ReadsAnyVariable,
        }),
        layout::REACHES_MAIN => Some(Call::ReachesMain),
        layout::HAS_ADDRESS => sockets::internet_address(text).map(Call::Serves),
        layout::BINDS => sockets::address(process, text)?.map(Call::Serves),
        layout::CONTACTS => sockets::address(process, text)?.map(Call::Contacts),
        layout::HAS_PROCESS => Some(Call::HasProcess(word(text, 0)?)),
        layout::SPAWNS => Some(Call::Spawns(path())),
        layout::BEGINS => Some(Call::Begins(path())),
        layout::LOADS => Some(Call::Loads(path())),
        layout::INVOKES => Some(Call::Invokes(String::from_utf8_lossy(text).into_owned())),
        kind => {
            let source = match found {
                layout::FOUND_NOT_YET => Source::Watcher,
                layout::FOUND_UNKNOWN => Source::Recorder { existed: None },
                _ => Source::Recorder { existed: Some(found != layout::FOUND_NOTHING) },
            };
            let how = use_of(kind).ok_or(io::ErrorKind::InvalidData)?;
            Some(Call::Names { thread: process, path: path(), how, source })
        }
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(kind: u8, name: &[u8; 4]) -> Vec<u8> {
        [&16u32.to_ne_bytes()[..], &[kind, 0], &4u16.to_ne_bytes(), &[0; 4], name].concat()
    }

    #[test]
    fn an_entry_that_is_being_written_hides_no_later_one_and_is_read_once_it_is_complete() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let write =
            |at: usize, bytes: &[u8]| file.as_file().write_all_at(bytes, at as u64).unwrap();
        let entries = [entry(0, b"SLOW"), entry(layout::READS_VARIABLE, b"FAST")].concat();
        write(layout::FIRST_ENTRY, &entries);
        write(layout::TAIL, &((layout::FIRST_ENTRY + entries.len()) as u32).to_ne_bytes());

        let mut journal = Journal::open(file.path()).unwrap();
        let mut read = || {
            let mut names = Vec::new();
            let result = journal.read(&mut |call| {
                if let Call::ReadsVariable(name) = call {
                    names.push(name);
                }
            });
            result.map(|()| names.join(" ")).map_err(|error| error.kind())
        };
        assert_eq!(read(), Ok("FAST".to_owned()));
        write(layout::FIRST_ENTRY + layout::ENTRY_KIND, &[layout::READS_VARIABLE]);
        assert_eq!([read(), read()], [Ok("SLOW".to_owned()), Ok(String::new())]);

        write(layout::FIRST_ENTRY + entries.len(), &[0; 16]);
        write(layout::TAIL, &((layout::FIRST_ENTRY + entries.len() + 16) as u32).to_ne_bytes());
        assert_eq!(read(), Err(io::ErrorKind::InvalidData));
    }
}
