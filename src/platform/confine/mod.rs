//! Starting a program that can change no file outside one folder, and reach no network.
//!
//! Landlock guards the contents and names of files, whatever races there are. But it does not guard
//! modes, dates or attributes, and tells nobody what it has refused, so a failure that we caused
//! would pass for the program's. A seccomp filter therefore stops each system call that could change
//! something until a thread of ours has ruled on it. Reading and computing are never stopped.
//! <https://docs.kernel.org/userspace-api/landlock.html#filesystem-flags>
//!
//! This keeps honest code from doing harm by accident. It is no defence against hostile code.

mod calls;
mod filter;
mod kernel;
mod paths;
mod ruling;

use std::io;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::mpsc;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope, path_beneath_rules,
};

use self::kernel::Listener;
use self::ruling::{Ruling, Writable};
use super::Reporting;

/// Writing to these changes nothing.
const SINKS: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

/// Starts `command`, which may change what is in `folder` and write to its `log`. `refused` is told
/// what else it tries, before the system call fails. The outer error says why this system cannot
/// confine a program.
pub fn spawn(
    command: &mut Command,
    folder: &Path,
    log: &Path,
    reporting: Reporting,
    refused: impl FnMut(String) + Send + 'static,
) -> io::Result<io::Result<Child>> {
    let mut files = SINKS.map(Into::into).to_vec();
    files.push(fs_err::canonicalize(log)?);
    let writable = Writable { folder: fs_err::canonicalize(folder)?, files };
    paths::check_access()?;

    let (sender, receiver) = mpsc::channel();
    std::thread::scope(|scope| {
        // Restrictions apply to one thread, and cannot be lifted. So a new thread takes them on, starts the
        // child, and ends.
        let starter = scope.spawn(|| {
            // The thread owns the sender, so that `recv` below returns if the thread fails early.
            let sender = sender;
            restrict_files(&writable).map_err(|_| {
                io::Error::other("Landlock is turned off, or older than that of Linux 5.19")
            })?;
            let listener = Listener::install(&filter::program(reporting)).map_err(|error| {
                io::Error::other(format!("it refuses a seccomp listener: {error}"))
            })?;
            let _ = sender.send(listener);
            kernel::withhold_descriptors()?;
            Ok(command.spawn())
        });
        if let Ok(listener) = receiver.recv() {
            let writable = writable.clone();
            std::thread::spawn(move || supervise(&listener, &writable, refused));
        }
        starter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn restrict_files(writable: &Writable) -> Result<(), RulesetError> {
    let changes = AccessFs::from_write(ABI::V3);
    let devices = AccessFs::MakeChar | AccessFs::MakeBlock;
    Ruleset::default()
        // Landlock's first version lets no file move between folders, not even within the one that we allow.
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V2))?
        // If the kernel lacks the following rights, our rulings alone enforce them.
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(changes)?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(path_beneath_rules([&writable.folder], changes & !devices))?
        .add_rules(path_beneath_rules(&writable.files, changes))?
        .restrict_self()?;
    Ok(())
}

/// Returns once the last confined process has gone. If we go first, their stopped calls fail.
fn supervise(listener: &Listener, writable: &Writable, mut refused: impl FnMut(String)) {
    listener.switch_directly();
    while let Some(stop) = listener.next() {
        match writable.rule_on(&stop) {
            Ruling::Allowed => listener.resume(&stop),
            Ruling::FailsAnyway(code) => listener.fail(&stop, code),
            Ruling::Refused(attempt) => {
                refused(attempt);
                listener.fail(&stop, libc::EACCES);
            }
        }
    }
}

#[cfg(test)]
mod tests;
