//! Handing a test to the observer.

use std::io::{self, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use super::{HAS_RECORDER, JOURNAL, filter, layout};

/// Has `command` watched once this process becomes it. `name` is that of the attempt's `directory`.
pub fn watch(command: &mut Command, socket: &Path, directory: &Path, name: &str) -> io::Result<()> {
    // Making a journal larger than `ulimit -f` would kill us with SIGXFSZ.
    // https://man7.org/linux/man-pages/man2/getrlimit.2.html
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    if limit.is_some_and(|bytes| bytes < layout::BYTES as u64) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    // Under a filter without an observer, every stopped call would fail. So we connect first.
    let observer = UnixDatagram::unbound()?;
    observer.connect(socket)?;

    let mut header = vec![0; layout::FIRST_ENTRY];
    let mut put = |at: usize, bytes: &[u8]| header[at..at + bytes.len()].copy_from_slice(bytes);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    put(layout::TAIL, &(layout::FIRST_ENTRY as u32).to_ne_bytes());
    put(layout::STARTED, &now.as_secs().to_ne_bytes());
    put(layout::STARTED + 8, &u64::from(now.subsec_nanos()).to_ne_bytes());

    // Most of a small test's calls are the loader's search for libraries. So if the program has a recorder,
    // we leave it to install the filter after that search, and to note the libraries that were found.
    let program = Path::new(command.get_program());
    let observer_to_contact = if program.with_added_extension(HAS_RECORDER).exists() {
        let code = filter::to_bytes();
        // The recorder needs the socket, so it must stay open across `exec`.
        rustix::io::fcntl_setfd(&observer, rustix::io::FdFlags::empty())?;
        put(layout::SOCKET, &observer.into_raw_fd().to_ne_bytes());
        put(layout::FILTER_LENGTH, &(code.len() as u32 / 8).to_ne_bytes());
        put(layout::NAME, name.as_bytes());
        put(layout::FILTER, &code);
        None
    } else {
        Some(observer)
    };

    let path = directory.join(JOURNAL);
    let mut journal = fs_err::File::create(&path)?;
    journal.write_all(&header)?;
    journal.set_len(layout::BYTES as u64)?;
    if let Some(observer) = &observer_to_contact {
        filter::watch(observer, name)?;
    }
    command.env(layout::VARIABLE, path);
    Ok(())
}
