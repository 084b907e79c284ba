//! What each test met when it last passed. A test may be left out only while all of that holds.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{EntityId, Spectrum};

/// Something that a test depends on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Subject {
    /// It takes a build to tell its state. A test binary goes by its id, another by its path.
    Code { program: String, part: Part },
    /// From the workspace root, unless it is absolute.
    File { path: String, access: Access },
    /// From the directory of the build, which it also takes to tell its state.
    Built { path: String, access: Access },
    /// As the user has set it.
    Variable(String),
    /// The compiler, and what nextest's configuration says of how tests run.
    Settings,
    /// Every file of the [source](super::SourceTree), for a test that could not be followed, and why not.
    Source(String),
    /// With that: their modes, and all else that the repository tracks.
    Repository,
    /// Never holds. The other facts are those of a run that has failed, and only tell a flaky test.
    Failure,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Part {
    /// These three are as in [`super::Prints`].
    Function(u64),
    Test(u64),
    Startup,
    /// For a program that ran without leaving counts, or was read as a file.
    Whole,
    /// As cargo sets it for this program's tests; or all of those.
    Variable(Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Access {
    /// A file's contents count even so, as its size and its date stand for them.
    LookedAt,
    /// A directory's names count too.
    Opened,
}

impl Subject {
    pub fn needs_build(&self) -> bool {
        matches!(self, Self::Code { .. } | Self::Built { .. })
    }

    pub fn program(&self) -> Option<&str> {
        if let Self::Code { program, .. } = self { Some(program) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fact {
    pub subject: Subject,
    pub state: u64,
}

impl Fact {
    pub const FAILURE: Self = Self { subject: Subject::Failure, state: 0 };
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    pub ground: Ground,
    /// For each test, positions among the facts. `None` if it has not run while we watched.
    pub of_tests: Vec<Option<Spectrum>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ground {
    /// Sorted. Tests that passed on different code have different facts about one subject.
    pub facts: Vec<Fact>,
    /// Those that no longer held in the collection's own build.
    pub outdated: BTreeSet<usize>,
    pub build: BuildStamp,
}

/// What a build came from. While all that is the same, it need not be repeated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BuildStamp {
    /// The files and directories that it read, beside Rust source and manifests.
    pub files: BTreeSet<String>,
    /// With their states, those of which the source tells too little: what macros read without telling
    /// cargo, the folders that build scripts name, and what harnesses read to list their tests.
    pub untold: BTreeMap<String, u64>,
    /// The variables that the compiler and the build scripts read, with their states.
    pub variables: BTreeMap<String, u64>,
    /// Of cargo's configuration, wherever that comes from.
    pub configuration: Option<u64>,
    /// False if a file was written while the build ran, or some of its input is not known.
    pub is_settled: bool,
    /// If the source was just as git has it there.
    pub commit: Option<String>,
}

impl BuildStamp {
    /// Whether adding, changing or removing this file can change the build.
    pub fn depends_on(&self, path: &str) -> bool {
        self.names(path)
            || Utf8Path::new(path).ancestors().any(|above| self.files.contains(above.as_str()))
    }

    /// Whether the file is an input itself, not through its directory.
    pub fn names(&self, path: &str) -> bool {
        [".rs", "Cargo.toml", "Cargo.lock"].iter().any(|end| path.ends_with(end))
            || self.files.contains(path)
            || self.untold.contains_key(path)
    }
}

impl Evidence {
    /// For tests of which nothing is known.
    pub fn none(tests: usize) -> Self {
        Self { ground: Ground::default(), of_tests: vec![None; tests] }
    }

    /// Whether the test's facts are those of a pass.
    pub fn has_passed(&self, test: usize) -> bool {
        let is_failure = |fact: usize| self.ground.facts[fact].subject == Subject::Failure;
        self.of_tests[test].is_some() && !self.facts_of(test).any(is_failure)
    }

    pub fn facts_of(&self, test: usize) -> impl Iterator<Item = usize> {
        self.of_tests[test].iter().flat_map(Spectrum::entities).map(EntityId::index)
    }
}

/// Numbers facts as they come, and makes [`Evidence`] of those that a test has in the end.
#[derive(Default)]
pub struct Ledger {
    ids: FxHashMap<Fact, u32>,
}

impl Ledger {
    pub fn id(&mut self, fact: Fact) -> u32 {
        let next = self.ids.len() as u32;
        *self.ids.entry(fact).or_insert(next)
    }

    pub fn set(ids: impl IntoIterator<Item = u32>) -> Spectrum {
        let mut ids = Vec::from_iter(ids);
        ids.sort_unstable();
        ids.dedup();
        Spectrum::new(ids.into_iter().map(|id| (EntityId::new(id as usize), 1)))
    }

    pub fn union<'a>(sets: impl IntoIterator<Item = &'a Spectrum>) -> Spectrum {
        Self::set(sets.into_iter().flat_map(Spectrum::entities).map(|id| id.index() as u32))
    }

    /// Takes in the facts of `other`, and returns what translates a set of them.
    pub fn adopt(&mut self, other: &Ground) -> impl Fn(&Spectrum) -> Spectrum + use<> {
        let ids = Vec::from_iter(other.facts.iter().map(|fact| self.id(fact.clone())));
        move |set| Self::set(set.entities().map(|at| ids[at.index()]))
    }

    pub fn finish(
        self,
        sets: &[Option<Spectrum>],
        build: BuildStamp,
        mut is_outdated: impl FnMut(&Fact) -> bool,
    ) -> Evidence {
        let mut is_used = vec![false; self.ids.len()];
        sets.iter()
            .flatten()
            .flat_map(Spectrum::entities)
            .for_each(|id| is_used[id.index()] = true);
        let mut used = Vec::from_iter(self.ids.into_iter().filter(|(_, id)| is_used[*id as usize]));
        used.sort_unstable();
        let mut positions = vec![0; is_used.len()];
        (0..).zip(&used).for_each(|(position, (_, id))| positions[*id as usize] = position);
        let renumbered = |set: &Spectrum| Self::set(set.entities().map(|id| positions[id.index()]));
        let of_tests = sets.iter().map(|set| set.as_ref().map(renumbered)).collect();
        let facts = Vec::from_iter(used.into_iter().map(|(fact, _)| fact));
        let outdated = (0..facts.len()).filter(|&at| is_outdated(&facts[at])).collect();
        Evidence { ground: Ground { facts, outdated, build }, of_tests }
    }
}
