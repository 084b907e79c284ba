//! The ways in which a test can get past the recorders, which matter where there is no kernel's watcher.
//! Some show while it runs, and the others in its code. None of this depends on the system.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::bounds;
use super::seen::Seen;
use crate::model::Abilities;
use crate::platform::{SYSTEM, imports};

const OTHER_PROGRAM: &str = "start a program that has no recorder";

#[derive(Default)]
pub struct Bypasses {
    /// For each path, how often it was started, less how often a recorder has then said so. A program
    /// that is not ours cannot hide behind one that is, as that one is started by another path.
    unanswered: BTreeMap<PathBuf, i64>,
    /// What the test has done first, as in "they …".
    first: Option<String>,
}

impl Bypasses {
    pub fn see_spawn(&mut self, program: PathBuf) {
        *self.unanswered.entry(program).or_default() += 1;
    }

    pub fn see_beginning(&mut self, program: PathBuf) {
        *self.unanswered.entry(program).or_default() -= 1;
    }

    /// A shared library calls the C library directly.
    pub fn see_library(&mut self, library: &Path) {
        if !bounds::is_c_runtime(library) {
            let name = library.file_name().unwrap_or_default().display();
            self.first.get_or_insert_with(|| format!("load `{name}`"));
        }
    }

    pub fn see_invocation(&mut self, function: &str) {
        if !imports::is_harmless(SYSTEM, function) {
            self.first.get_or_insert_with(|| format!("use `{function}`"));
        }
    }

    /// For [`Seen::hidden`].
    pub fn reason(&self) -> Option<String> {
        let starts_other = self.unanswered.values().any(|&count| count != 0);
        starts_other.then_some(OTHER_PROGRAM).or(self.first.as_deref()).map(in_words)
    }
}

/// Why `seen` may not be all that code with these `abilities` has done.
pub fn bypass_by(abilities: Abilities, seen: &Seen) -> Option<String> {
    if !seen.has_only_recorders {
        None
    } else if abilities.has(Abilities::SYSTEM_CALLS) {
        Some(in_words("can make a raw system call"))
    } else if abilities.has(Abilities::UNKNOWN_CODE) {
        Some(in_words("can call a C function that the recorder does not know"))
    } else {
        None
    }
}

fn in_words(deed: &str) -> String {
    format!("they {deed}, and the kernel does not let us watch that here")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_program_that_is_started_must_tell_of_itself_by_the_same_path() {
        let reason = |spawned: &[&str], begun: &[&str]| {
            let mut bypasses = Bypasses::default();
            begun.iter().for_each(|path| bypasses.see_beginning(path.into()));
            spawned.iter().for_each(|path| bypasses.see_spawn(path.into()));
            bypasses.reason()
        };
        assert_eq!(reason(&["/ours", "/ours"], &["/ours", "/ours"]), None);
        let other = Some(in_words(OTHER_PROGRAM));
        assert_eq!(reason(&["/ours", "/ours"], &["/ours"]), other);
        assert_eq!(reason(&["/bin/env"], &["/ours"]), other);
        assert_eq!(reason(&["found-on-path"], &["/bin/found-on-path"]), other);
    }
}
