//! Starting the driver, and ending it.

use std::ffi::OsString;
use std::io::{Read, Seek, SeekFrom};
use std::process::{Child, Command, Stdio};

use camino::Utf8Path;

use crate::error::Result;
use crate::platform::{Socket, group, socket_pair};
use crate::toolchain::process;

/// The variables that cargo would set for a test.
pub type Environment = Vec<(String, OsString)>;

/// A running driver, which is killed when this is dropped.
pub struct Process {
    child: Child,
    stderr: tempfile::NamedTempFile,
    has_ended: bool,
}

impl Process {
    /// The driver talks through a socket, which leaves stdout to the code that it calls.
    pub fn start(
        executable: &Utf8Path,
        directory: &Utf8Path,
        environment: &Environment,
        scratch: &Utf8Path,
    ) -> Result<(Self, Socket)> {
        let stderr = tempfile::Builder::new().append(true).tempfile_in(scratch)?;
        let (ours, theirs) = socket_pair()?;
        let mut command = Command::new(executable);
        command
            .current_dir(directory)
            .envs(environment.iter().cloned())
            .env("LLVM_PROFILE_FILE", "/dev/null")
            // A backtrace would take the place of the reason for an abort.
            .env("RUST_BACKTRACE", "0")
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(stderr.as_file().try_clone()?);
        let child = process::spawn(group::lead(&mut command))?;
        Ok((Self { child, stderr, has_ended: false }, ours))
    }

    pub fn is_running(&self) -> bool {
        !self.has_ended
    }

    /// Keeps talkative code from filling the disk.
    pub fn forget_stderr(&self) -> Result<()> {
        Ok(self.stderr.as_file().set_len(0)?)
    }

    /// Kills the process and what it has started. Returns its status and its last line on stderr.
    pub fn end(&mut self) -> Result<String> {
        if !std::mem::replace(&mut self.has_ended, true) {
            group::kill(&self.child);
        }
        self.child.kill()?;
        let status = self.child.wait()?;
        let len = self.stderr.seek(SeekFrom::End(0))?;
        self.stderr.seek(SeekFrom::Start(len.saturating_sub(500)))?;
        let mut tail = Vec::new();
        self.stderr.read_to_end(&mut tail)?;
        let tail = String::from_utf8_lossy(&tail);
        Ok(match tail.trim().lines().rfind(|line| !line.starts_with("note: ")) {
            Some(line) => format!("{status}, after printing: {line}"),
            None => status.to_string(),
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
