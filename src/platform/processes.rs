//! The processes that are running, on Unix. Linux has them in /proc, and elsewhere `ps` lists them.

#![expect(unsafe_code, reason = "in a container these ids can be 0, which rustix does not allow")]

use std::io;
use std::process::{Command, Stdio};

pub struct Process {
    pub id: i32,
    pub parent: i32,
    pub group: i32,
    /// Its arguments and its variables, if `ps` has listed it.
    words: Option<String>,
}

/// The processes in our session that have not ended.
pub fn of_session() -> io::Result<Vec<Process>> {
    let mut all = if cfg!(target_os = "linux") { from_proc()? } else { from_ps()? };
    let session = session_of(0);
    all.retain(|process| session_of(process.id) == session);
    Ok(all)
}

pub fn own_group() -> i32 {
    // SAFETY: it takes no pointer.
    unsafe { libc::getpgrp() }
}

/// A `process` of 0 stands for our own. Returns -1 if the process has gone.
fn session_of(process: i32) -> i32 {
    // SAFETY: it takes no pointer.
    unsafe { libc::getsid(process) }
}

impl Process {
    /// Whether the process has this `entry` in its environment. It is `NAME=VALUE`, and has no space.
    pub fn has(&self, entry: &[u8]) -> bool {
        if let Some(words) = &self.words {
            return words.split(' ').any(|word| word.as_bytes() == entry);
        }
        let environment = fs_err::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|variable| variable == entry)
    }

    /// Parses `fields` that start with the id, the state, the parent and the group. Returns `None` for a zombie.
    fn new<'a>(mut fields: impl Iterator<Item = &'a str>, words: Option<String>) -> Option<Self> {
        let id = fields.next()?.parse().ok()?;
        let is_zombie = fields.next()?.starts_with('Z');
        let parent = fields.next()?.parse().ok()?;
        let group = fields.next()?.parse().ok()?;
        (!is_zombie).then_some(Self { id, parent, group, words })
    }
}

fn from_proc() -> io::Result<Vec<Process>> {
    let read = |entry: fs_err::DirEntry| {
        let id = entry.file_name().into_string().ok()?;
        let status = fs_err::read(entry.path().join("stat")).ok()?;
        let status = String::from_utf8_lossy(&status);
        // The program's name, in parentheses, can hold anything.
        // https://man7.org/linux/man-pages/man5/proc_pid_stat.5.html
        let rest = status.rsplit_once(") ")?.1;
        Process::new([id.as_str()].into_iter().chain(rest.split(' ')), None)
    };
    Ok(fs_err::read_dir("/proc")?.flatten().filter_map(read).collect())
}

fn from_ps() -> io::Result<Vec<Process>> {
    // All processes, each with its variables, in lines of any length.
    // <https://github.com/apple-oss-distributions/adv_cmds/blob/main/ps/ps.1>
    let all = if cfg!(target_os = "macos") { "-AEww" } else { "axeww" };
    let mut ps = Command::new("/bin/ps");
    ps.arg(all);
    for column in ["pid=", "state=", "ppid=", "pgid=", "command="] {
        ps.args(["-o", column]);
    }
    let listing = ps.stdin(Stdio::null()).output()?.stdout;
    let listing = String::from_utf8_lossy(&listing);
    let read = |line: &str| Process::new(line.split_whitespace(), Some(line.to_owned()));
    Ok(listing.lines().filter_map(read).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ps_shows_a_child_with_its_parent_its_group_and_its_variables() {
        let mut command = Command::new("cat");
        command.env("MARK_OF_THE_TEST", "").stdin(Stdio::piped());
        let mut child = crate::platform::group::lead(&mut command).spawn().unwrap();
        let id = child.id().cast_signed();
        // A process shows no environment for a moment as it starts.
        let is_marked = |process: &Process| process.has(b"MARK_OF_THE_TEST=");
        let found = (0..50).find_map(|_| from_ps().unwrap().into_iter().find(is_marked)).unwrap();
        child.wait().unwrap();
        assert_eq!((found.id, found.group), (id, id));
        assert_eq!(found.parent, std::process::id().cast_signed());
    }
}
