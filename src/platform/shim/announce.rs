//! Hands a test to the observer on macOS and Windows, where only recorders can watch it.

use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use super::{HAS_RECORDER, JOURNAL, layout};

/// Has `command` watched. `name` is that of the attempt's `directory`. The observer reads the file
/// `announcements`, which has a line for each attempt: our process, and that name.
pub fn watch(
    command: &mut Command,
    announcements: &Path,
    directory: &Path,
    name: &str,
) -> io::Result<()> {
    if !Path::new(command.get_program()).with_added_extension(HAS_RECORDER).exists() {
        return Err(io::Error::other("its program has no recorder"));
    }
    let journal = directory.join(JOURNAL);
    create_journal(&journal, 0)?;
    let line = format!("{} {name}\n", std::process::id());
    fs_err::OpenOptions::new().append(true).open(announcements)?.write_all(line.as_bytes())?;
    command.env(layout::VARIABLE, journal);
    Ok(())
}

/// Creates an empty journal. `answered` is the first value of [`layout::ANSWERED`].
pub fn create_journal(path: &Path, answered: u32) -> io::Result<()> {
    let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let fields: [(usize, &[u8]); 5] = [
        (layout::TAIL, &(layout::FIRST_ENTRY as u32).to_ne_bytes()),
        (layout::STARTED, &started.as_secs().to_ne_bytes()),
        (layout::STARTED + 8, &u64::from(started.subsec_nanos()).to_ne_bytes()),
        (layout::SOCKET, &1u32.to_ne_bytes()),
        (layout::ANSWERED, &answered.to_ne_bytes()),
    ];
    let mut header = [0; layout::NAME];
    for (at, bytes) in fields {
        header[at..at + bytes.len()].copy_from_slice(bytes);
    }
    let mut journal = fs_err::File::create(path)?;
    journal.write_all(&header)?;
    journal.set_len(layout::BYTES as u64)
}
