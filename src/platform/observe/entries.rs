//! A journal on Linux: its file, and the paths and addresses in its entries.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::sockets;
use crate::platform::call::Call;
use crate::platform::journal::{Entry, Journal, Storage};
use crate::platform::shim::layout;

impl Storage for fs_err::File {
    fn bytes(&self, start: usize, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.file().read_exact_at(&mut bytes, start as u64)?;
        Ok(bytes)
    }
}

pub fn open(path: &Path) -> io::Result<Journal<fs_err::File>> {
    fs_err::File::open(path).map(Journal::new)
}

pub fn tell(entry: &Entry<'_>, see: &mut dyn FnMut(Call)) -> io::Result<()> {
    let Entry { kind, process, text, .. } = *entry;
    let call = match kind {
        layout::HAS_ADDRESS => sockets::internet_address(text).map(Call::Serves),
        layout::BINDS => sockets::address(process, text)?.map(Call::Serves),
        layout::CONTACTS => sockets::address(process, text)?.map(Call::Contacts),
        _ => Some(entry.call(OsStr::from_bytes(text).as_ref())?),
    };
    if let Some(call) = call {
        see(call);
    }
    Ok(())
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

        let mut journal = open(file.path()).unwrap();
        let mut read = || {
            let mut names = Vec::new();
            let result = journal.read(tell, &mut |call| {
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
