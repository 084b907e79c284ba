//! What one call of cargo is to compile. We ask cargo for the same packages each time, so that their
//! features come out alike, and the wrapper declines what is not needed.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::model::{Expectation, Prints, Target};
use crate::toolchain::{arguments, secret, side_file};

/// By default, everything is compiled.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Orders {
    pub roots: Vec<RootOrder>,
    /// The directories of the packages that are not to be compiled.
    pub declined_packages: BTreeSet<Utf8PathBuf>,
    /// Whether this build goes on while tests run. It then compiles only [`Self::roots`], so that it
    /// changes nothing that those tests use.
    pub is_background: bool,
    /// If there are any, cargo is asked for these targets alone, and need not check the others.
    #[serde(skip)]
    pub targets: BTreeSet<Target>,
    /// The platforms that are built for, if they are known.
    #[serde(skip)]
    pub triples: Vec<String>,
}

/// What to do with one test binary or example.
#[derive(Clone, Serialize, Deserialize)]
pub struct RootOrder {
    pub id: String,
    pub package: Utf8PathBuf,
    pub source: Utf8PathBuf,
    pub crate_name: String,
    pub is_test: bool,
    pub is_declined: bool,
    /// Whether we know its words already, so that it need not be expanded.
    pub has_words: bool,
    /// If the compiled code meets this, the binary is not linked.
    #[serde(skip)]
    pub expectation: Option<Expectation>,
}

impl Orders {
    /// Whether a test binary that was compiled but not linked, and has these prints, can stay unlinked.
    pub fn allow_unlinked(&self, id: &str, prints: impl FnOnce() -> Option<Prints>) -> bool {
        let Some(root) = self.roots.iter().find(|root| root.id == id) else { return false };
        let is_met = |expected: &Expectation| {
            prints().is_some_and(|prints| expected.is_met_by(&prints, secret::key()))
        };
        root.is_declined || root.expectation.as_ref().is_some_and(is_met)
    }

    /// Writes each expectation to a file of its own. They are too large for every call of the wrapper to
    /// read them all.
    pub fn save_expectations(&self, scratch: &Path) -> Result<()> {
        for (position, root) in self.roots.iter().enumerate() {
            if let Some(expectation) = &root.expectation {
                side_file::save(&expectation_path(scratch, position), expectation)?;
            }
        }
        Ok(())
    }

    /// The file with the expectation of the root that `rustc` compiles, if it has one.
    pub fn expectation_for(&self, rustc: &[OsString], scratch: &Path) -> Option<PathBuf> {
        let path = expectation_path(scratch, self.position(rustc)?);
        path.exists().then_some(path)
    }

    pub(super) fn root(&self, rustc: &[OsString]) -> Option<&RootOrder> {
        let position = self.position(rustc)?;
        Some(&self.roots[position])
    }

    fn position(&self, rustc: &[OsString]) -> Option<usize> {
        let name = arguments::after(rustc, "--crate-name")?;
        let package = std::env::var("CARGO_MANIFEST_DIR").ok()?;
        let is_test = arguments::after(rustc, "--crate-type").is_none();
        // Cargo gives a path from the workspace root, in which it starts the compiler.
        let is_source = |source: &Utf8PathBuf, word: &OsString| {
            source.as_std_path().ends_with(word) && is_same_file(source.as_ref(), word.as_ref())
        };
        self.roots.iter().position(|root| {
            root.crate_name == name
                && root.package == package
                && root.is_test == is_test
                && rustc.iter().any(|word| is_source(&root.source, word))
        })
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

fn expectation_path(scratch: &Path, position: usize) -> PathBuf {
    scratch.join(format!("expectation-{position}"))
}
