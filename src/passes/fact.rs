//! Facts: the things that a test met when it ran, each with the state that it was in.

use serde::{Deserialize, Serialize};

use crate::model::{Access, Part, digest, index_type, leb128};
pub use crate::model::{MISSING, State};

index_type! {
    /// A position among the subjects of one [`Log`](super::log::Log).
    #[derive(Serialize, Deserialize)]
    SubjectId
}

index_type! {
    /// A position among the facts of one [`Log`](super::log::Log).
    FactId
}

/// Something that a test depends on. No subject says where the checkout is.
///
/// The store keeps a subject by its position here, so a new kind goes at the end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Subject {
    /// A test binary goes by its id, and another program by its path in the build's directory.
    Code { program: String, part: Part },
    /// The path starts at the workspace root, unless the file is outside the repository.
    File { path: String, access: Access },
    /// A file in the build's directory, by its path there.
    Built { path: String, access: Access },
    /// An environment variable, as the user has set it.
    Variable(String),
    /// The compiler, its flags and all of nextest's configuration at once. Only passes that come from
    /// store format 2 have this.
    AllSettings,
    /// Every file of the source. A test that we could not watch depends on this, for the reason given.
    Source(String),
    /// Every file that git tracks, with its mode. A test that we could not watch depends on this too.
    Repository,
    /// The files that an `[[inputs]]` rule names, by the rule's paths.
    Rule(Vec<String>),
    /// The compiler and its flags.
    Toolchain,
    /// One of nextest's settings, as it applies to the test that has the fact.
    Setting(Setting),
    /// Which variables are set, for a test that can read any.
    VariableNames,
    /// What is on these lines of a source file, for a test that can learn where code is.
    Lines { path: String, first: u32, last: u32 },
    /// Something that the test has connected to and did not start, in words. This never holds.
    Service(String),
    /// The umask, for a test that can see the mode of a file which it has made.
    Umask,
}

/// How nextest runs a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Setting {
    /// Its time limits, its group, its scripts, and any flag that we do not know.
    Running,
    Retries,
    /// Whether tests run one at a time.
    Serial,
}

impl Subject {
    /// Whether its state can only be known after a build.
    pub fn needs_build(&self) -> bool {
        matches!(self, Self::Code { .. } | Self::Built { .. })
    }

    /// Whether it is a file that cargo or a build script may have made, and only some builds have. Tests
    /// keep their own files in `tmp`, and a backtrace looks for split debug information.
    pub fn is_output_of_build(&self) -> bool {
        let Self::Built { path, .. } = self else { return false };
        !path.split('/').take(2).any(|folder| folder == "tmp") && !path.ends_with(".dwp")
    }

    /// Whether it stands for all that a test may have used, because we could not watch the test.
    pub fn is_catch_all(&self) -> bool {
        matches!(self, Self::Source(_) | Self::Repository)
    }

    /// The program whose compiled code it is a part of.
    pub fn compiled_in(&self) -> Option<&str> {
        match self {
            Self::Code { part: Part::Variable(_), .. } => None,
            Self::Code { program, .. } => Some(program),
            _ => None,
        }
    }

    /// The variable's name, if the subject is one variable that the user or cargo sets.
    pub fn variable(&self) -> Option<&str> {
        match self {
            Self::Variable(name) | Self::Code { part: Part::Variable(Some(name)), .. } => {
                Some(name)
            }
            _ => None,
        }
    }

    /// What its digest is [sealed](crate::model::Key::seal) under.
    pub fn name(&self) -> &str {
        match self {
            Self::File { path, .. } | Self::Built { path, .. } | Self::Lines { path, .. } => path,
            _ => self.variable().unwrap_or_default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fact {
    pub subject: Subject,
    pub state: State,
}

/// Names a fact in every log and on every machine, as a [`FactId`] does not.
pub fn key(subject: &Subject, state: State) -> u64 {
    digest(postcard::to_allocvec(&(subject, state)).expect("facts serialize"))
}

/// Some facts of one log, packed as the gaps between their ids. Most gaps take a byte.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FactSet(#[serde(with = "serde_bytes")] Vec<u8>);

impl FactSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In ascending order.
    pub fn iter(&self) -> impl Iterator<Item = FactId> {
        let mut rest = &self.0[..];
        let mut next = 0;
        std::iter::from_fn(move || {
            next += leb128::read(&mut rest)? as usize + 1;
            Some(FactId::new(next - 1))
        })
    }

    /// Checks a set that was read from a file, for a log that has this many facts.
    pub fn is_within(&self, facts: usize) -> bool {
        let mut rest = &self.0[..];
        let mut next = 0u64;
        while !rest.is_empty() {
            let Some(gap) = leb128::read(&mut rest) else { return false };
            next = next.saturating_add(gap).saturating_add(1);
        }
        next <= facts as u64
    }
}

impl FromIterator<FactId> for FactSet {
    fn from_iter<I: IntoIterator<Item = FactId>>(ids: I) -> Self {
        let mut ids: Vec<FactId> = ids.into_iter().collect();
        ids.sort_unstable();
        ids.dedup();
        let mut packed = Vec::with_capacity(ids.len());
        let mut next = 0;
        for id in ids {
            leb128::write(&mut packed, (id.index() - next) as u64);
            next = id.index() + 1;
        }
        Self(packed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_is_sorted_and_knows_its_bound() {
        let set: FactSet = [300, 2, 0, 2].map(FactId::new).into_iter().collect();
        assert_eq!(set.iter().map(FactId::index).collect::<Vec<_>>(), [0, 2, 300]);
        assert!(set.is_within(301));
        assert!(!set.is_within(300));
    }
}
