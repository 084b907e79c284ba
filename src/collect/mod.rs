//! Collecting spectra: build with instrumentation, run under nextest, decode each test's profiles.

pub mod catalog;
pub mod lines;
pub mod reader;
pub mod sources;
pub mod test_code;
mod watcher;

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Result};
use crate::model::{Collection, Coverage, Origin, Request, Suite, TestName};
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::nextest::{Build, NextestOptions};
use crate::toolchain::shim;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::wrapper::{Instrumentation, Purpose};
use crate::{console, text};
use catalog::Catalog;
use reader::Reader;
pub use reader::ReaderChoice;
use sources::Sources;
use watcher::Decoded;

#[derive(Clone, Copy, Default)]
pub struct CollectOptions {
    pub branch: bool,
    pub reader: ReaderChoice,
    /// See [`Origin::Collected`].
    pub on_demand: bool,
}

pub struct Collected {
    pub collection: Collection,
    /// Whether every test ran and passed.
    pub passed: bool,
}

pub fn collect(
    workspace: &Workspace,
    request: &Request,
    nextest: &NextestOptions,
    options: CollectOptions,
) -> Result<Collected> {
    let cargo_config = CargoConfig::load()?;
    let (reused, purpose) =
        (workspace.reused(request)?, Purpose::Counts { branch: options.branch });
    let instrumentation = Instrumentation::new(workspace, &reused, &cargo_config, purpose);
    let scratch = Scratch::claim(&instrumentation.target_dir)?;
    let profiles = scratch.path.join("profiles");
    fs_err::create_dir(&profiles)?;

    console::status("Building", "the tests with coverage instrumentation");
    let mut build = Build::new(workspace, request, nextest, Some(&instrumentation), &scratch.path)?;
    let mut config = nextest.config.with_runner_around_wrappers();
    for triple in build.triples() {
        let user_runner = cargo_config.runner(&triple)?;
        if !user_runner.is_empty() {
            // Their wrapper scripts already say how to combine with a runner.
            config = nextest.config.clone();
        }
        build.set_runner(&triple, shim::runner(&profiles, user_runner)?);
    }
    let mut suite = build.list(&config)?;

    let samples = shim::listing_profiles(&profiles);
    let (reader, mappings) =
        Reader::new(options.reader, &cargo_config, build.programs(), &samples, &scratch.path)?;
    let mut sources = Sources::scan(workspace, &reused);
    let catalog = Catalog::new(mappings, options.branch, |region| sources.place_of(region));

    console::status("Collecting", text::count(suite.tests.len(), "test"));
    let (run, decoded) =
        watcher::decode_during(&profiles, &reader, &catalog, suite.tests.len(), || {
            build.run_all(&config)
        })?;
    for test in run.tests {
        if let Some(id) = suite.find(&test.name) {
            suite.tests[id.index()] = test;
        }
    }
    let coverage = assemble(&suite, catalog, decoded)?;
    let origin = Origin::Collected { request: request.clone(), on_demand: options.on_demand };
    Ok(Collected { collection: Collection { origin, suite, coverage }, passed: run.passed })
}

/// Puts spectra in the order of the suite, and names the tests that have none.
fn assemble(
    suite: &Suite,
    catalog: Catalog,
    mut decoded: BTreeMap<TestName, Decoded>,
) -> Result<Vec<Coverage>> {
    let mut coverage = catalog.into_coverage();
    let mut unknown = Vec::new();
    for test in &suite.tests {
        let spectra = match (decoded.remove(&test.name), test.outcome) {
            (Some(decoded), _) => decoded.spectra,
            (None, None) => Err("it did not run".to_owned()),
            (None, Some(_)) => Err("a wrapper script replaced the target runner".to_owned()),
        };
        let spectra = spectra.map_err(|reason| unknown.push(format!("{}: {reason}", test.name)));
        let mut spectra = spectra.into_iter().flatten();
        coverage.iter_mut().for_each(|coverage| coverage.spectra.push(spectra.next()));
    }
    if unknown.is_empty() {
        return Ok(coverage);
    }
    let (count, names) = (text::count(unknown.len(), "test"), text::some_of(&unknown));
    if unknown.len() == suite.tests.len() {
        return Err(Error::unfinished(format!("no test left a profile that can be read:{names}"))
            .hint("tests must run on this machine, with LLVM_PROFILE_FILE left as it is set"));
    }
    console::warn(format!(
        "coverage is unknown for {count}, which every selection will put first:{names}"
    ));
    Ok(coverage)
}

/// A directory for one collection's temporary files, and the sole use of its build directory.
pub struct Scratch {
    pub path: Utf8PathBuf,
    _lock: fs_err::File,
}

impl Scratch {
    pub fn claim(build_dir: &Utf8Path) -> Result<Self> {
        fs_err::create_dir_all(build_dir)?;
        let lock = fs_err::File::create(build_dir.join("collect.lock"))?;
        if lock.try_lock().is_err() {
            console::status("Blocking", "waiting for another collection in this workspace");
            lock.lock()?;
        }
        let mut path = build_dir.join("scratch");
        if path.as_str().contains('%') {
            // The profile runtime would take it for a pattern.
            path = Utf8PathBuf::try_from(tempfile::tempdir()?.keep()).map_err(Error::unfinished)?;
        } else if path.exists() {
            // Left by a collection that was killed.
            fs_err::remove_dir_all(&path)?;
        }
        fs_err::create_dir_all(&path)?;
        Ok(Self { path, _lock: lock })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs_err::remove_dir_all(&self.path);
    }
}
