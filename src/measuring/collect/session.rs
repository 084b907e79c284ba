//! An instrumented build whose tests have been listed: ready to be compared with, and to be run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};

use super::built::Built;
use super::listings::{Listed, Listing, Listings};
use super::reader;
use super::witnessing::{Blueprint, Compiled, Notary, Standings};
use crate::error::Result;
use crate::events::{self, Stage};
use crate::llvm::code::PathPrefixes;
use crate::model::{Moves, Part, Request, Shard, SourceTree, Suite, TestName, digest};
use crate::passes::Present;
use crate::passes::code::{Programs, Runners};
use crate::passes::fact::State;
use crate::passes::inventory::BuildStamp;
use crate::passes::log::Logs;
use crate::store::Shelf;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::linker::Linking;
use crate::toolchain::nextest::{Build, NextestOptions};
use crate::toolchain::nextest_config::NextestConfig;
use crate::toolchain::observer::{self, Bounds};
use crate::toolchain::paths::canonical;
use crate::toolchain::scratch::Scratch;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::{git, secret, shim};

/// A build with its tests. While it lives, no other command can use the build's directory.
pub struct Session {
    pub request: Request,
    /// The tests that exist now.
    pub suite: Suite,
    pub source: Arc<SourceTree>,
    pub present: Present,
    pub(super) stamp: BuildStamp,
    pub(super) build: Build,
    pub(super) config: NextestConfig,
    pub(super) cargo_config: CargoConfig,
    pub(super) linking: Option<Linking>,
    pub(super) moves: Moves,
    pub(super) attempts: Utf8PathBuf,
    pub(super) shard: Option<Shard>,
    pub tally: BuildTally,
    /// `None` if this build gets no witnesses.
    pub(super) notary: Option<Notary>,
    /// The listing of each binary that is linked, by its id.
    pub(super) listings: BTreeMap<String, Listing>,
    runners: Runners,
    /// See [`Listing::library_paths`].
    library_paths: BTreeSet<PathBuf>,
    pub(super) scratch: Scratch,
}

/// How many test binaries were built and skipped, for the line that ends a run.
#[derive(Clone, Copy, Default)]
pub struct BuildTally {
    pub built: usize,
    pub skipped: usize,
    /// How long cargo has run.
    pub seconds: f64,
    /// The sum of the times of those that were skipped, and that plain nextest would have compiled.
    pub seconds_skipped: f64,
}

impl Session {
    /// Builds everything. `source` must have been read before, so that an edit during the build counts
    /// as one after it.
    pub fn build(
        workspace: &Workspace,
        request: &Request,
        nextest: &NextestOptions,
        source: SourceTree,
        shard: Option<&Shard>,
        shelf: Shelf,
    ) -> Result<Self> {
        let built = Built::new(workspace, request, nextest, source, None)?;
        // A shard lists only its own tests.
        let has_witnesses = built.linking.is_some() && shard.is_none() && !request.build.doctests;
        let notary = has_witnesses.then(|| notary_of_whole(workspace, &built, shelf)).flatten();
        let built_count = built.build.test_binaries().len();
        let seconds = built.seconds;
        let mut session = Self::new(workspace, built, shard, notary)?;
        session.tally = BuildTally { built: built_count, seconds, ..BuildTally::default() };
        Ok(session)
    }

    pub fn nextest(&self) -> &NextestOptions {
        self.build.options()
    }

    /// Whether any test can run.
    pub fn has_binaries(&self) -> bool {
        self.notary.is_none() || !self.listings.is_empty()
    }

    /// Whether it can tell what has changed in a program.
    pub fn has_program(&self, name: &str) -> bool {
        self.present.programs.as_ref().is_some_and(|programs| programs.knows(name))
    }

    pub(super) fn new(
        workspace: &Workspace,
        built: Built,
        shard: Option<&Shard>,
        notary: Option<Notary>,
    ) -> Result<Self> {
        let Built {
            mut build, source, stamp, cargo_config, prints, linking, moves, scratch, ..
        } = built;
        let attempts = scratch.path.join("attempts");
        fs_err::create_dir(&attempts)?;
        let runners = Runners::of(&cargo_config, &build.triples())?;
        let config = if runners.0.iter().all(|(_, runner)| runner.is_empty()) {
            build.options().config.with_runner_around_wrappers()
        } else {
            // The user has a target runner, so their wrapper scripts already say how to combine with one.
            build.options().config.clone()
        };
        let config = config.with_scripts_from(workspace.target_dir(), build.directory());
        build.set_shard(shard.cloned());

        let mut programs = Programs::new(build.directory(), build.test_binaries());
        programs.runners = runners.digest(workspace.root());
        programs.set_prints(prints);
        let source = Arc::new(source);
        let mut present = Present::new(workspace, &source, &build.options().config);
        present.privacy.has_private_input = stamp.has_private_input;
        present.programs = Some(programs);
        let mut session = Self {
            request: build.request().clone(),
            suite: Suite::default(),
            source,
            present,
            stamp,
            build,
            config,
            cargo_config,
            linking,
            moves,
            attempts,
            shard: shard.cloned(),
            tally: BuildTally::default(),
            notary,
            listings: BTreeMap::new(),
            runners,
            library_paths: BTreeSet::new(),
            scratch,
        };
        session.list(workspace)?;
        Ok(session)
    }

    /// Finds the suite. Only the binaries whose last listing may be out of date are asked.
    fn list(&mut self, workspace: &Workspace) -> Result<()> {
        let _timer = Stage::List.start();
        let binaries = self.build.test_binaries();
        // Which tests a shard has can depend on all the other binaries.
        let file = self.shard.is_none().then(|| self.build.directory().join("listings"));
        let mut listings = Listings::load(file, self.listing_context());
        let stale = binaries.iter().filter(|(_, path)| !listings.is_fresh(path, &self.present));
        let stale: BTreeSet<&str> = stale.map(|(id, _)| id.as_str()).collect();
        events::debug(format!("listing {} of {} test binaries", stale.len(), binaries.len()));

        if !stale.is_empty() {
            self.watch(workspace)?;
            let secret = blake3::Hash::from(secret::random()).to_hex();
            let mut tests = self.build.list_binaries(&self.config, &stale, &secret)?;
            let calls = shim::listing_calls(&self.attempts, &secret);
            let directory = self.build.directory();
            let roots =
                PathPrefixes::new(&[directory, &self.cargo_config.home(), workspace.root()]);
            for id in stale {
                let binary = &binaries[id];
                let calls =
                    calls.iter().filter(|call| call.words.iter().any(|word| word == binary));
                let listed = Listed { binary, tests: tests.remove(id), calls: calls.collect() };
                listings.add(listed, &canonical(directory), &roots, &self.present, &self.source);
            }
            // Only the profiles of a listing show in time that their format needs llvm-cov.
            if reader::unknown_profile_format(&shim::listing_profiles(&self.attempts))?.is_none() {
                listings.save();
            }
        }

        let mut tests = Vec::new();
        for (id, path) in &binaries {
            let Some(listing) = listings.get(path) else { continue };
            tests.extend(listing.tests.iter().map(|test| TestName::new(id, test)));
            self.take_in(id, listing);
            self.listings.insert(id.clone(), listing.clone());
        }
        if let Some(notary) = &self.notary {
            tests.extend(notary.standings.unlinked_tests(&notary.blueprint));
            notary.add_inputs(&mut self.stamp, &self.present);
        }
        self.suite = self.build.suite_of(tests);
        Ok(())
    }

    /// A digest of what decides a listing, beside the binary and what it reads.
    fn listing_context(&self) -> u64 {
        // Whether cargo sets a variable of `[env]` depends on whether the user has.
        let names = self.cargo_config.variable_names();
        let variables: Vec<State> =
            names.iter().map(|name| self.present.variable_state(name)).collect();
        let Request { build, filter, .. } = &self.request;
        let flags = (build.compilation.shown(), filter, &self.runners);
        let settings = (self.config.to_string(), self.config.profile(), CargoConfig::digest());
        digest(format!("{:?}", (flags, settings, variables, self.build.tools_digest())))
    }

    /// Takes in a binary's variables. What decides which tests it has counts as an input of the build.
    fn take_in(&mut self, binary: &str, listing: &Listing) {
        let Self { present, stamp, source, .. } = self;
        self.library_paths.extend(listing.library_paths.iter().cloned());
        if listing.overrides.are_public() {
            present.privacy.with_public_overrides.insert(binary.to_owned());
        }
        if let Some(programs) = &mut present.programs {
            programs.overrides.insert(binary.to_owned(), listing.overrides.clone());
        }
        stamp.variables.extend(listing.variables.clone());
        for (file, version) in &listing.files {
            if !file.starts_with(&present.files.target_dir)
                && let Some(path) = present.files.name_of(file)
            {
                let state = match version {
                    Some(_) => present.input_state(&path, source.scanned_at),
                    None => State::Missing,
                };
                stamp.untold.insert(path, state);
            }
        }
    }

    /// Has the next listing or run watched, if this system can do that.
    pub(super) fn watch(&mut self, workspace: &Workspace) -> Result<()> {
        let socket = observer::socket();
        self.build.set_runners(&shim::runner(&self.attempts, socket.as_deref())?, &self.runners.0);
        let Some(socket) = socket else { return Ok(()) };
        let repository = git::top(&self.present.files.root);
        let members = workspace.members().iter().filter_map(|member| member.manifest_path.parent());
        let homes = [workspace.root()].into_iter().chain(repository);
        let tools = [self.cargo_config.home()].into_iter().chain(self.build.sysroot());
        let real = |path: &Utf8Path| canonical(path).into_std_path_buf();
        let targets = workspace.members().iter().flat_map(|member| &member.targets);
        let shared = targets.filter(|target| target.is_cdylib() || target.is_dylib());
        let mut bounds = Bounds {
            socket,
            attempts: self.attempts.clone().into(),
            root: real(workspace.root()),
            homes: homes.chain(members).map(real).collect(),
            target_dir: real(workspace.target_dir()),
            tools: tools.map(|path| real(&path)).collect(),
            library_paths: self.library_paths.iter().cloned().collect(),
            own_libraries: shared
                .map(|target| format!("lib{}.so", target.name.replace('-', "_")))
                .collect(),
            temporary: Vec::new(),
        };
        bounds.homes.sort();
        bounds.homes.dedup_by(|inner, outer| inner.starts_with(outer));
        self.build.set_observer(bounds);
        Ok(())
    }

    /// For each of these parts of a program, the functions on a way from it to code that has changed.
    pub fn trace(&self, program: &str, parts: &[&Part]) -> Vec<Vec<String>> {
        match (&self.linking, &self.present.programs) {
            (Some(linking), Some(programs)) => {
                linking.trace(programs.path_of(program).as_ref(), parts)
            }
            _ => vec![Vec::new(); parts.len()],
        }
    }
}

/// `None` if cargo does not tell what the build consists of.
fn notary_of_whole(workspace: &Workspace, built: &Built, shelf: Shelf) -> Option<Notary> {
    let Built { build, cargo_config, .. } = built;
    let nextest = &build.options().config;
    let mut present = Present::new(workspace, &Arc::new(built.source.clone()), nextest);
    present.privacy.has_private_input = built.stamp.has_private_input;
    let blueprint =
        Blueprint::new(workspace, build.request(), nextest, cargo_config, &present, shelf);
    let blueprint = blueprint.inspect_err(|error| {
        let reason = error.to_string().lines().next().unwrap_or_default().to_owned();
        events::note(format!("every test binary is built after each edit: {reason}"));
    });
    let blueprint = Arc::new(blueprint.ok()?);
    let compiled = Compiled::read(&blueprint, built);
    let mut notary = Notary { standings: Standings::unknown(&blueprint), blueprint, compiled };
    notary.take_in(0..notary.standings.all.len(), &Logs::new(), &mut present);
    Some(notary)
}
