//! Processes, sockets and files on Windows.

#![expect(unsafe_code, reason = "std cannot open a process by its id")]

use std::fs::Metadata;
use std::io;
pub use std::net::TcpStream as Socket;
use std::os::windows::fs::MetadataExt;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::path::Path;
use std::process::{Command, Stdio};

use windows_sys::Win32::Foundation::{ERROR_INVALID_PARAMETER, WAIT_OBJECT_0};
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject,
};

use super::FileStamp;

pub fn replace_process(command: &mut Command) -> io::Error {
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

pub fn system_version() -> String {
    std::env::consts::OS.to_owned()
}

pub fn ending_signal(_: std::process::ExitStatus) -> Option<i32> {
    None
}

/// `None` if the system cannot say.
pub fn has_ended(process: i32) -> Option<bool> {
    match open_process(process.cast_unsigned(), PROCESS_SYNCHRONIZE) {
        // SAFETY: the handle is open.
        Ok(open) => Some(unsafe { WaitForSingleObject(open.as_raw_handle(), 0) } == WAIT_OBJECT_0),
        // `OpenProcess` gives this error if no process has the id.
        Err(error) => (error.raw_os_error()? == ERROR_INVALID_PARAMETER as i32).then_some(true),
    }
}

pub fn open_process(process: u32, rights: u32) -> io::Result<OwnedHandle> {
    // SAFETY: it takes no pointer, and the result is null or a new handle.
    let handle = unsafe { HandleOrNull::from_raw_handle(OpenProcess(rights, 0, process)) };
    handle.try_into().map_err(|_| io::Error::last_os_error())
}

pub fn socket_pair() -> io::Result<(Socket, Stdio)> {
    Err(io::ErrorKind::Unsupported.into())
}

/// There is no stamp on Windows, because a program can set every date that std gives.
pub fn file_stamp(_: &Metadata) -> Option<FileStamp> {
    None
}

/// Gives a program a second name, unless that is taken. A symbolic link needs a privilege, and a hard one
/// cannot be removed while the program runs.
pub fn link_program(program: &Path, link: &Path) -> io::Result<()> {
    if link.exists() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    // Another process may be waiting to start it, so it must appear whole.
    let copy = tempfile::NamedTempFile::new_in(link.with_file_name(""))?.into_temp_path();
    fs_err::copy(program, &copy)?;
    Ok(copy.persist_noclobber(link)?)
}

/// Makes a build script that does nothing, and succeeds. It is a copy of covrel, which then acts as the rustc
/// wrapper without a compiler.
pub fn write_idle_program(path: &Path) -> io::Result<()> {
    link_program(&std::env::current_exe()?, &super::program_file(path))
}

pub fn owner_mode(file: &Metadata) -> u32 {
    file.permissions().readonly().into()
}

pub fn mode(file: &Metadata) -> u32 {
    // Read-only, hidden, system and directory. The other attributes change with backups and indexing.
    const LASTING: u32 = 0x17;
    file.file_attributes() & LASTING
}

pub fn can_be_written(file: &Metadata) -> bool {
    !file.is_dir() && !file.permissions().readonly()
}

pub fn open_without_waiting(path: &Path) -> io::Result<fs_err::File> {
    fs_err::File::open(path)
}
