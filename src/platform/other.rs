//! What stands in for `unix.rs` on other systems.

use std::fs::Metadata;
use std::io;
pub use std::net::TcpStream as Socket;
use std::process::{Command, Stdio};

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

pub fn has_ended(_process: i32) -> Option<bool> {
    None
}

pub fn socket_pair() -> io::Result<(Socket, Stdio)> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Every date that std gives here can be set.
pub fn file_stamp(_: &Metadata) -> Option<FileStamp> {
    None
}

pub fn symlink(_: &std::path::Path, _: &std::path::Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn write_idle_program(_: &std::path::Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn owner_mode(file: &std::fs::Metadata) -> u32 {
    file.permissions().readonly().into()
}

pub fn mode(file: &Metadata) -> u32 {
    owner_mode(file)
}

pub fn can_be_written(file: &Metadata) -> bool {
    !file.is_dir() && !file.permissions().readonly()
}

pub fn open_without_waiting(path: &std::path::Path) -> io::Result<fs_err::File> {
    fs_err::File::open(path)
}
