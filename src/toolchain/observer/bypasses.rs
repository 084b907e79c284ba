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
    /// For each path, how often a test has started it, minus how often a recorder has reported that it was
    /// started by that path. A program without a recorder cannot hide behind a child that has one, because
    /// that child is started by another path.
    unanswered: BTreeMap<PathBuf, i64>,
    /// The first other bypass that we have seen. It completes the sentence "they …".
    first: Option<String>,
}

impl Bypasses {
    pub fn see_spawn(&mut self, program: PathBuf) {
        *self.unanswered.entry(program).or_default() += 1;
    }

    pub fn see_beginning(&mut self, program: PathBuf) {
        *self.unanswered.entry(program).or_default() -= 1;
    }

    /// A shared library calls the C library directly, so the recorder does not see its calls.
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

    /// Says how the test got past the recorders, if it did. This becomes [`Seen::hidden`].
    pub fn reason(&self) -> Option<String> {
        let starts_other_program = self.unanswered.values().any(|&count| count != 0);
        if starts_other_program {
            return Some(in_words(OTHER_PROGRAM));
        }
        self.first.as_deref().map(in_words)
    }
}

/// Says why `seen` may be incomplete for code that has these `abilities`, or `None` if it is complete.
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
