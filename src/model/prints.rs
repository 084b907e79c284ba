//! What a program's compiled code is, reduced to digests that outlive a rebuild.
//!
//! A *print* covers a piece of code, and all that it can reach without passing through a function
//! that has counters. So a test runs the same code as before if the prints of the functions that it
//! executed are as before, and those of its own entry and of its program's start.

use std::collections::BTreeMap;
use std::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

/// The digest that prints and facts are made of. It is part of the store's format.
pub fn digest(bytes: impl AsRef<[u8]>) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes.as_ref())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Print {
    pub digest: u64,
    pub abilities: Abilities,
}

/// What some code can learn without a call that shows it to the observer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Abilities(u16);

impl Abilities {
    /// It can go through all the variables, so that we never see which it wants.
    pub const VARIABLES: Self = Self(1);
    /// It gets a file's size and mode, where `Path::exists` makes the same call and drops them.
    pub const METADATA: Self = Self(2);
    pub const DATES: Self = Self(4);
    /// It calls `Location::caller()`.
    pub const CALLERS: Self = Self(8);
    /// It gets a line or a column out of a `Location`. tokio takes one for each task, and never does.
    pub const PLACES: Self = Self(32);
    /// It sets a hook, which is told where each panic is.
    pub const PANICS: Self = Self(16);
    /// It has an instruction that calls the kernel, past the C library and so past the recorder.
    pub const SYSTEM_CALLS: Self = Self(64);
    /// It calls code that we have not read, and that the recorder does not stand in for.
    pub const UNKNOWN_CODE: Self = Self(128);
    /// It asks which directory it is in.
    pub const WORKING_DIRECTORY: Self = Self(256);

    pub fn has(self, ability: Self) -> bool {
        self.0 & ability.0 != 0
    }

    pub fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }
}

impl BitOr for Abilities {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Abilities {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Prints {
    /// The print of each function that has counters, by the digest of its name.
    pub functions: BTreeMap<u64, Print>,
    /// Pairs of the hash that profiles know a function by, and the digest of its name.
    pub names: Vec<(u64, u64)>,
    /// The print of the harness's entry for each test, by the digest of the test's name.
    pub tests: BTreeMap<u64, Print>,
    /// The print of what runs around any test: `main`, constructors, the allocator, linked
    /// libraries.
    pub startup: Print,
    /// A digest of the whole program.
    pub whole: u64,
    /// Whether the program tells of its panics.
    pub has_probe: bool,
    /// Whether it is optimized. Small functions of std are then inlined, and leave no call by which
    /// to tell an ability.
    pub is_optimized: bool,
    /// A digest of the names that it needs from C libraries. With the same ones, it would link
    /// again.
    pub imports: u64,
    /// A digest of the names that it and its libraries define for C, and of the linker's other
    /// inputs.
    pub provides: u64,
}

impl Prints {
    /// The digest of a part, if the program has it. `runners` is a digest of the programs that
    /// start it.
    pub fn digest_of(&self, part: &Part, runners: u64) -> Option<u64> {
        match part {
            Part::Function(function) => Some(self.functions.get(function)?.digest),
            Part::Test(test) => Some(self.tests.get(test)?.digest),
            Part::Startup => Some(self.startup.digest ^ runners),
            Part::Whole => Some(self.whole ^ runners),
            Part::Variable(_) => None,
        }
    }

    /// The abilities of all its code together.
    pub fn abilities(&self) -> Abilities {
        let prints = self.functions.values().chain(self.tests.values());
        prints.fold(self.startup.abilities, |union, print| union | print.abilities)
    }

    /// Assumes that code which gets a file's metadata also reads its date. This is for a program in
    /// which we cannot tell where that happens.
    pub fn let_metadata_give_dates(&mut self) {
        let prints = self.functions.values_mut().chain(self.tests.values_mut());
        for print in prints.chain([&mut self.startup]) {
            if print.abilities.has(Abilities::METADATA) {
                print.abilities |= Abilities::DATES;
            }
        }
    }

    /// The abilities of the code that lists its tests. With a harness of the user's, that can be
    /// any code.
    pub fn abilities_of_listing(&self) -> Abilities {
        if self.tests.is_empty() { self.abilities() } else { self.startup.abilities }
    }

    /// A digest of what decides whether the program links, and which tests it lists. With a harness of
    /// the user's, any of its code can decide the second.
    pub fn frame(&self) -> u64 {
        let custom_harness = self.tests.is_empty().then_some(self.whole);
        let frame = (self.imports, self.provides, self.startup, &self.tests, custom_harness);
        digest(postcard::to_allocvec(&frame).expect("prints serialize"))
    }
}

/// What a test can depend on in a program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Part {
    /// See [`Prints::functions`].
    Function(u64),
    /// See [`Prints::tests`].
    Test(u64),
    /// See [`Prints::startup`].
    Startup,
    /// All of a program that ran without leaving counts, or was read as a file.
    Whole,
    /// The value that cargo gives a variable for this program's tests, in the place of the user's.
    /// Without a name, all such values.
    Variable(Option<String>),
}
