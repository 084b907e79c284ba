//! Starting the driver, and ending it.

use std::ffi::OsString;
use std::io::{Read, Seek, SeekFrom};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use camino::Utf8Path;

use super::refusals::Refusals;
use crate::error::{Error, Result};
use crate::platform::{Reporting, Socket, confine, group, socket_pair};
use crate::toolchain::process;

/// The variables that cargo would set for a test.
pub type Environment = Vec<(String, OsString)>;

/// What a driver's calls may do.
#[derive(Clone, Copy, PartialEq)]
pub enum Confinement {
    /// They change only their own temporary files, and reach no network.
    Confined,
    /// They may do anything that the user may.
    Unconfined,
}

/// A running driver, which is killed when this is dropped.
pub struct Process {
    child: Child,
    stderr: tempfile::NamedTempFile,
    has_ended: bool,
    pub refusals: Arc<Refusals>,
    /// The one folder that a confined driver may change.
    _temporary: tempfile::TempDir,
}

impl Process {
    /// The driver talks through a socket, which leaves stdout to the code that it calls. If it is
    /// confined, `refusals_variable` names the file in which it finds the number of refusals.
    pub fn start(
        executable: &Utf8Path,
        directory: &Utf8Path,
        environment: &Environment,
        scratch: &Utf8Path,
        confinement: Confinement,
        reporting: Reporting,
        refusals_variable: &str,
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
        group::lead(&mut command);

        let refusals = Arc::new(Refusals::new(scratch)?);
        // The name is short, because the path of a Unix socket in this folder has to fit in 108 bytes.
        // https://man7.org/linux/man-pages/man7/unix.7.html
        let temporary = tempfile::Builder::new().prefix("").rand_bytes(3).tempdir_in(scratch)?;
        let child = match confinement {
            Confinement::Unconfined => process::spawn(command.env_remove(refusals_variable))?,
            Confinement::Confined => {
                command.env("TMPDIR", temporary.path()).env(refusals_variable, refusals.path());
                let record = Arc::clone(&refusals);
                let refused = move |attempt| record.add(attempt);
                confine::spawn(
                    process::watched(&mut command),
                    temporary.path(),
                    stderr.path(),
                    reporting,
                    refused,
                )
                .map_err(cannot_confine)?
                .map_err(|error| process::not_started(&command, &error))?
            }
        };
        Ok((Self { child, stderr, has_ended: false, refusals, _temporary: temporary }, ours))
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
        if !self.has_ended {
            self.has_ended = true;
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

fn cannot_confine(cause: std::io::Error) -> Error {
    Error::unfinished(format!("this system cannot confine calls on made-up inputs: {cause}")).hint(
        "pass `--unconfined` if the operations may change your files and use the network, \
         as in a container that you throw away",
    )
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
