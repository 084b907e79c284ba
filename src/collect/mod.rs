//! Collecting spectra: build with instrumentation, run under nextest, decode each test's profiles.

mod archive;
pub mod catalog;
mod incremental;
pub mod lines;
pub mod reader;
pub mod sources;
mod unmeasured;
mod watcher;

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use rustc_hash::FxHashMap;

use crate::changes::{self, Paths};
use crate::error::{Error, Result};
use crate::llvm::{Mapping, Region};
use crate::model::{
    Collection, Coverage, Origin, Place, Request, Shard, Shards, Source, Spectrum, Suite, TestName,
};
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::nextest::{Build, NextestOptions};
use crate::toolchain::scratch::Scratch;
use crate::toolchain::shim;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::wrapper::{Instrumentation, Purpose};
use crate::{console, text};
pub use archive::{collect_from_archive, create_archive};
use catalog::Catalog;
pub use incremental::Earlier;
use reader::Reader;
pub use reader::ReaderChoice;
use sources::Sources;
use unmeasured::Strays;

#[derive(Clone, Copy, Default)]
pub struct CollectOptions<'a> {
    pub branch: bool,
    pub reader: ReaderChoice,
    /// See [`Origin::Collected`].
    pub on_demand: bool,
    pub shard: Option<&'a Shard>,
    /// Spectra to keep for the tests that no edit affects.
    pub earlier: Option<&'a Earlier>,
}

pub struct Collected {
    pub collection: Collection,
    /// Whether every test that was due to run ran and passed.
    pub passed: bool,
}

/// A collection's inputs, apart from the binaries.
struct Job<'a> {
    workspace: &'a Workspace,
    request: &'a Request,
    nextest: &'a NextestOptions,
    options: CollectOptions<'a>,
    cargo_config: &'a CargoConfig,
    scratch: &'a Utf8Path,
    /// The workspace root where the binaries were built.
    built_in: &'a Utf8Path,
}

pub fn collect(
    workspace: &Workspace,
    request: &Request,
    nextest: &NextestOptions,
    options: CollectOptions<'_>,
) -> Result<Collected> {
    let cargo_config = &CargoConfig::for_request(request)?;
    let instrumentation = instrumentation(workspace, request, cargo_config, options.branch)?;
    let scratch = Scratch::claim(&instrumentation.target_dir)?;
    let (build, source) = build(workspace, request, nextest, &instrumentation, &scratch.path)?;
    let job = Job {
        workspace,
        request,
        nextest,
        options,
        cargo_config,
        scratch: &scratch.path,
        built_in: workspace.root(),
    };
    job.measure(build, source)
}

fn instrumentation(
    workspace: &Workspace,
    request: &Request,
    config: &CargoConfig,
    branch: bool,
) -> Result<Instrumentation> {
    Ok(Instrumentation::new(
        workspace,
        &workspace.reused(request)?,
        config,
        Purpose::Counts { branch },
    ))
}

fn build<'a>(
    workspace: &'a Workspace,
    request: &'a Request,
    nextest: &'a NextestOptions,
    instrumentation: &Instrumentation,
    scratch: &'a Utf8Path,
) -> Result<(Build<'a>, Source)> {
    // Read first, so that an edit made during the build counts as one made after it.
    let mut source = changes::scan(workspace)?;
    console::status("Building", "the tests with coverage instrumentation");
    let build = Build::new(workspace, request, nextest, Some(instrumentation), scratch)?;
    // The build may have written this.
    source.hashes.remove("Cargo.lock");
    changes::add_files(&mut source, workspace, ["Cargo.lock"])?;
    Ok((build, source))
}

impl Job<'_> {
    fn measure(&self, mut build: Build<'_>, mut source: Source) -> Result<Collected> {
        let Self { request, options, .. } = *self;
        let profiles = self.scratch.join("profiles");
        fs_err::create_dir(&profiles)?;
        let mut config = self.nextest.config.with_runner_around_wrappers();
        for triple in build.triples() {
            let user_runner = self.cargo_config.runner(&triple)?;
            if !user_runner.is_empty() {
                // Their wrapper scripts already say how to combine with a runner.
                config = self.nextest.config.clone();
            }
            build.set_runner(&triple, shim::runner(&profiles, user_runner)?);
        }
        build.set_shard(options.shard.cloned());
        let reused = self.workspace.reused(request)?;
        let (suite, sources) =
            rayon::join(|| build.list(&config), || Sources::scan(self.workspace, &reused));
        let mut suite = suite?;

        let samples = shim::listing_profiles(&profiles);
        let (reader, mappings) = Reader::new(
            options.reader,
            self.cargo_config,
            build.programs(),
            &samples,
            self.scratch,
        )?;
        let catalog = self.catalog(mappings, sources);
        // Git may ignore a file that is compiled all the same.
        let places =
            catalog.counted().flat_map(|(_, entities)| entities).flat_map(|entity| &entity.place);
        let own: BTreeSet<_> = places.map(|place| &*place.path).collect();
        changes::add_files(&mut source, self.workspace, own)?;

        let mut spectra = match options.earlier {
            Some(earlier) => earlier.carry_over(self.workspace, &source, &catalog, &mut suite),
            None => BTreeMap::new(),
        };
        let due: Vec<_> = suite
            .tests
            .iter()
            .map(|test| &test.name)
            .filter(|name| !spectra.contains_key(name))
            .collect();
        let kept = if spectra.is_empty() {
            String::new()
        } else {
            format!("; no edit affects the other {}", spectra.len())
        };
        console::status("Collecting", text::count(due.len(), "test") + &kept);
        let mut passed = true;
        if !due.is_empty() {
            let strays = Strays::before(self.workspace, &source);
            let only = (!spectra.is_empty()).then_some(&due[..]);
            let (run, decoded) =
                watcher::decode_during(&profiles, &reader, &catalog, due.len(), || {
                    build.run_all(&config, only)
                })?;
            spectra.extend(decoded.into_iter().map(|(test, decoded)| (test, decoded.spectra)));
            strays.remove()?;
            passed = run.passed;
            for test in run.tests {
                suite
                    .find(&test.name)
                    .into_iter()
                    .for_each(|id| suite.tests[id.index()] = test.clone());
            }
        }
        let coverage = assemble(&suite, catalog, spectra)?;
        unmeasured::note_doctests(self.workspace, request, &source);
        let shards = options.shard.and_then(|shard| Shards::only(shard).if_incomplete());
        let origin = Origin::Collected {
            request: request.clone().into(),
            on_demand: options.on_demand,
            shards,
        };
        Ok(Collected {
            collection: Collection { origin, suite, coverage, source: Some(source) },
            passed,
        })
    }

    fn catalog(&self, mut mappings: Vec<Mapping>, mut sources: Sources) -> Catalog {
        if self.built_in != self.workspace.root() {
            archive::move_paths(&mut mappings, self.built_in, self.workspace.root());
        }
        let paths = Paths::new(self.workspace);
        let mut relative = FxHashMap::default();
        let test_place_of = |region: &Region| {
            let path = relative
                .entry(region.file.clone())
                .or_insert_with_key(|file| paths.of_local(Utf8Path::new(&**file)).map(Into::into));
            Some(Place { path: path.clone()?, span: region.span })
        };
        Catalog::new(
            mappings,
            self.options.branch,
            |region| sources.place_of(region),
            test_place_of,
        )
    }
}

const UNRECORDED: &str = "it was not recorded; the disk is full, or its wrapper script needs \
    `target-runner = \"around-wrapper\"`";

/// Puts spectra in the order of the suite, and names the tests that have none.
fn assemble(
    suite: &Suite,
    catalog: Catalog,
    mut decoded: BTreeMap<TestName, Result<Vec<Spectrum>, String>>,
) -> Result<Vec<Coverage>> {
    let mut coverage = catalog.into_coverage();
    let mut unknown = Vec::new();
    for test in &suite.tests {
        let spectra = match (decoded.remove(&test.name), test.outcome) {
            (Some(spectra), _) => spectra,
            (None, None) => Err("it did not run".to_owned()),
            (None, Some(_)) => Err(UNRECORDED.to_owned()),
        };
        let spectra = spectra.map_err(|reason| unknown.push(format!("{}: {reason}", test.name)));
        let mut spectra = spectra.into_iter().flatten();
        coverage.iter_mut().for_each(|coverage| coverage.spectra.push(spectra.next()));
    }
    coverage.sort_by_key(|coverage| coverage.kind);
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
