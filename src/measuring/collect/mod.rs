//! Collecting: build with instrumentation, run under nextest, and take down what each test executes
//! and reads.

mod archive;
mod build_inputs;
mod built;
mod decoder;
mod decoding;
mod last_build;
mod listings;
mod maps;
mod prover;
pub mod reader;
mod recording;
mod records;
mod session;
pub mod sources;
mod strays;
mod unmeasured;
mod unwinding;
mod witnessing;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub use archive::create_archive;
pub use prover::{Postponing, Prover};
pub use reader::ReaderChoice;
pub use recording::Recording;
pub use session::{BuildTally, Session};

use crate::model::{Test, TestName, TestResult};
use crate::passes::judgement::Case;
use crate::store::{Stored, Update};
use crate::toolchain::junit::Junit;

#[derive(Clone, Copy, Default)]
pub struct CollectOptions<'a> {
    pub reader: ReaderChoice,
    /// See [`crate::model::Origin::Collected`].
    pub on_demand: bool,
    /// A collection of much the same build. It has what runs on the ordinary build have added to the
    /// tests, and the entities of binaries that are not built now.
    pub earlier: Option<&'a Stored>,
}

/// Which tests a collection runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Due {
    Everything,
    /// The tests that have no pass which holds.
    WithoutPass,
    /// The tests that have no up-to-date spectrum. A failure's spectrum will do.
    WithoutSpectrum,
    WithoutPassOrSpectrum,
}

impl Due {
    /// `test` is as [`Judgement::tests`](crate::passes::judgement::Judgement::tests) gives it.
    pub fn takes(self, case: &Case, test: &Test) -> bool {
        let has_spectrum = test.measured.as_ref().is_some_and(|measured| measured.is_current);
        match self {
            Self::Everything => true,
            Self::WithoutPass => case.must_run(),
            // A test that passes and leaves no counts would leave none again.
            Self::WithoutSpectrum => !has_spectrum && (case.must_run() || test.measured.is_some()),
            Self::WithoutPassOrSpectrum => case.must_run() || !has_spectrum,
        }
    }
}

pub struct Collected {
    pub update: Update,
    /// The results of the tests that ran.
    pub results: Vec<TestResult>,
    /// The tests that could have been left out, whether or not they were.
    pub with_pass: BTreeSet<TestName>,
    /// The files in the repository that the tests have written.
    pub written: BTreeSet<PathBuf>,
    /// Whether every test that was due to run ran and passed.
    pub passed: bool,
    pub builds: BuildTally,
    junit: Junit,
}
