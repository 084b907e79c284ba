//! Running some of a session's tests, and making a collection of what they leave and what is kept.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use rustc_hash::FxHashMap;

use super::earlier::Kept;
use super::facts::FactFinder;
use super::reader::Reader;
use super::session::Session;
use super::sources::MeasuredFiles;
use super::strays::Strays;
use super::unmeasured;
use super::watcher::{Decoded, Decoder};
use super::{CollectOptions, Collected, archive};
use crate::error::Result;
use crate::llvm::Region;
use crate::llvm::catalog::Catalog;
use crate::model::{
    Collection, Continuity, Fact, History, Ledger, Measured, Occasion, Origin, Place, Shards,
    SourceTree, Spectrum, Subject, Test, TestName, TestResult,
};
use crate::selecting::changes::Paths;
use crate::selecting::filterset::Matcher;
use crate::toolchain::nextest::{Run, Showing};
use crate::toolchain::workspace::Workspace;
use crate::toolchain::{cancel, doctests, linker, shim};
use crate::{events, text};

const UNRECORDED: &str = "it was not recorded; the disk is full, or its wrapper script needs \
    `target-runner = \"around-wrapper\"`";

pub struct Recording<'a> {
    workspace: &'a Workspace,
    options: CollectOptions<'a>,
    session: Session,
    reader: Reader,
    catalog: Catalog,
    /// The files of which the store may have the text.
    compiled: BTreeSet<String>,
    finder: FactFinder,
    kept: BTreeMap<TestName, Kept>,
    /// Those that run unwatched.
    spared: Vec<TestName>,
    occasion: Occasion,
    ran: BTreeMap<TestName, (TestResult, Option<Decoded>)>,
}

impl<'a> Recording<'a> {
    pub fn start(
        workspace: &'a Workspace,
        mut session: Session,
        options: CollectOptions<'a>,
    ) -> Result<Self> {
        let reused = workspace.reused(&session.request.measures)?;
        let (samples, programs) =
            (shim::listing_profiles(&session.attempts), session.build.programs());
        let (read, mut files) = std::thread::scope(|scope| {
            let files = scope.spawn(|| MeasuredFiles::scan(workspace, &reused));
            let config = &session.cargo_config;
            let read =
                Reader::new(options.reader, config, programs, &samples, &session.scratch.path);
            (read, files.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let (reader, mut mappings) = read?;
        if session.request.build.doctests {
            mappings.retain(|mapping| !doctests::is_test_code(&mapping.symbol));
        }
        if !session.moves.changes_nothing() {
            archive::move_paths(&mut mappings, &session.moves);
        }
        unmeasured::refuse_unknown_paths(&mappings, workspace)?;
        let (paths, mut relative) = (Paths::new(workspace), FxHashMap::default());
        let test_place_of = |region: &Region| {
            let path = relative
                .entry(region.file.clone())
                .or_insert_with_key(|file| paths.of_local(Utf8Path::new(&**file)).map(Into::into));
            Some(Place { path: path.clone()?, span: region.span })
        };
        let branch = session.request.measures.branch;
        let catalog =
            Catalog::new(mappings, branch, |region| files.place_of(region), test_place_of);

        let places = catalog.counted().flat_map(|(_, all)| all).flat_map(|entity| &entity.place);
        let own = BTreeSet::from_iter(places.map(|place| &*place.path));
        let mut compiled = files.declared();
        compiled.extend(own.into_iter().map(str::to_owned));

        let mut finder = FactFinder::default();
        let kept =
            options.earlier.map(|own| own.carry_over(&mut session, &catalog, &mut finder.ledger));
        Ok(Self {
            kept: kept.transpose()?.unwrap_or_default(),
            spared: options.earlier.map(|earlier| earlier.disturbed()).unwrap_or_default(),
            occasion: Occasion::now(session.source.version()),
            ran: BTreeMap::new(),
            workspace,
            options,
            session,
            reader,
            catalog,
            compiled,
            finder,
        })
    }

    /// The tests of which nothing fresh is known, and how many others there are.
    pub(super) fn due(&self) -> (Vec<TestName>, usize) {
        let names = self.session.suite.tests.iter().map(|test| &test.name);
        let due = names.filter(|name| !self.kept.get(name).is_some_and(Kept::is_fresh));
        let due = Vec::from_iter(due.cloned());
        let others = self.session.suite.tests.len() - due.len();
        (due, others)
    }

    /// Runs these tests. One on which watching may have had an effect runs again without.
    pub fn run(&mut self, tests: &[&TestName], showing: Showing<'_>) -> Result<Run> {
        let strays = Strays::before(self.workspace, &self.session.source);
        let mut run = self.run_once(tests, showing)?;
        let doubtful = run.results.iter().filter_map(|result| {
            let decoded = self.ran[&result.name].1.as_ref()?;
            let is_doubtful = decoded.is_disturbed || decoded.was_interrupted && result.failed();
            is_doubtful.then(|| (result.name.clone(), decoded.is_disturbed))
        });
        let doubtful = BTreeMap::from_iter(doubtful);
        if !doubtful.is_empty() {
            let names = text::some_of(doubtful.keys());
            events::note(format!(
                "watching these tests may have changed how they end, so they run again:{names}"
            ));
            self.spared
                .extend(doubtful.iter().filter(|(_, is)| **is).map(|(name, _)| name.clone()));
            run.results.retain(|result| !doubtful.contains_key(&result.name));
            let has_failure = run.results.iter().any(TestResult::failed);
            // A failure of theirs may have ended the run.
            let is_due = |name: &&TestName| {
                doubtful.contains_key(name) || !has_failure && !self.ran.contains_key(name)
            };
            let again =
                self.run_once(&Vec::from_iter(tests.iter().copied().filter(is_due)), showing)?;
            run.passed = again.passed && !has_failure;
            run.results.extend(again.results);
        }
        strays.remove(&self.session.build.programs())?;
        Ok(run)
    }

    fn run_once(&mut self, tests: &[&TestName], showing: Showing<'_>) -> Result<Run> {
        self.session.watch(self.workspace)?;
        let Session { build, config, present, attempts, suite, source, .. } = &mut self.session;
        shim::spare(attempts, &self.spared)?;
        let decoder =
            Decoder::new(attempts, &self.reader, &self.catalog, source, &mut self.finder, present);
        let is_collection = matches!(showing, Showing::Slow);
        let only = (!is_collection || tests.len() < suite.tests.len()).then_some(tests);
        let due = is_collection.then_some(tests.len());
        let (run, mut decoded) = decoder.during(due, || build.run(config, only, showing))?;
        let results = run
            .results
            .iter()
            .map(|own| (own.name.clone(), (own.clone(), decoded.remove(&own.name))));
        self.ran.extend(results);
        Ok(run)
    }

    /// `passed` is what the runs have said.
    pub fn finish(mut self, passed: bool) -> Result<Collected> {
        let results = Vec::from_iter(self.ran.values().map(|(result, _)| result.clone()));
        let stale = self
            .ran
            .iter()
            .filter(|(_, own)| own.1.as_ref().is_some_and(|own| own.starts_other_build));
        unmeasured::warn_of_other_build(stale.map(|(name, _)| name));
        let mut runs = History::of(&results, &self.occasion);
        for (test, runs) in &mut runs.0 {
            let continuity = self.kept.get(test).map_or(Continuity::Unknown, Kept::continuity);
            runs.iter_mut().for_each(|run| run.continuity = continuity);
        }
        self.options.is_whole &= !cancel::is_cancelled();
        let has_setup = self.has_setup_script()?;
        let (mut spectra, mut sets) = (Vec::new(), Vec::new());
        for (at, has_setup) in has_setup.into_iter().enumerate() {
            let (own, facts) = self.settle(at, has_setup);
            spectra.push(own);
            sets.push(facts);
        }
        let Session { request, suite, mut source, mut present, stamp, .. } = self.session;
        let coverage = unmeasured::assemble(&suite, self.catalog, spectra)?;
        let evidence = self.finder.ledger.finish(&sets, stamp, |fact| {
            fact.subject.needs_build() && present.state(&fact.subject) != Some(fact.state)
        });
        let outdated =
            evidence.ground.outdated.iter().map(|&at| &evidence.ground.facts[at].subject);
        let behind = BTreeSet::from_iter(outdated.filter_map(Subject::program));
        for programs in present.programs.iter().filter(|_| passed) {
            let current = programs.known().filter(|name| !behind.contains(name));
            current.for_each(|name| linker::mark_passed(programs.path_of(name).as_ref()));
        }
        if self.options.earlier.is_none() && !request.build.doctests {
            unmeasured::note_doctests(self.workspace, &request.build, &source);
        }
        keep_only_compiled(&mut source, &self.compiled);
        let origin = Origin::Collected {
            request: request.into(),
            on_demand: self.options.on_demand,
            shards: self.options.shard.and_then(|shard| Shards::only(shard).if_incomplete()),
        };
        let collection = Collection { origin, suite, coverage, source: Some(source), evidence };
        Ok(Collected { collection, runs, results, written: self.finder.written, passed })
    }

    /// Brings a test of the suite up to date, and gives its spectra and its facts. An error says why
    /// it has no spectra, if it should have.
    fn settle(
        &mut self,
        at: usize,
        has_setup: bool,
    ) -> (Result<Vec<Spectrum>, Option<String>>, Option<Spectrum>) {
        let Session { suite, present, .. } = &mut self.session;
        let test = &mut suite.tests[at];
        let kept = self.kept.remove(&test.name);
        let Some((result, decoded)) = self.ran.remove(&test.name) else {
            let Some(kept) = kept else {
                return (Err(self.options.is_whole.then(|| "it did not run".to_owned())), None);
            };
            *test = kept.test;
            return (kept.spectra.ok_or(None), kept.facts);
        };
        let (spectra, facts) = match decoded {
            Some(Decoded { spectra, facts, .. }) => (spectra, facts),
            None => (
                Err(UNRECORDED.to_owned()),
                self.finder.widened(present, &test.name, "they were not recorded"),
            ),
        };
        let setup = has_setup
            .then(|| self.finder.widened(present, &test.name, "a setup script prepares them"));
        // A test whose path varies depends on all that it has been seen to run on this code.
        let earlier = kept.filter(|kept| kept.is_same).and_then(|kept| kept.facts);
        let facts = Ledger::union([Some(facts), setup, earlier].iter().flatten());
        let failure = self.finder.ledger.id(Fact::FAILURE);
        let facts = facts.entities().map(|fact| fact.index() as u32).filter(|&id| id != failure);
        let facts = Some(Ledger::set(facts.chain(result.failed().then_some(failure))));
        let measured = Measured { occasion: self.occasion.clone(), is_whole: !result.failed() };
        let (seconds, outcome) = (result.seconds, Some(result.outcome));
        *test = Test {
            name: result.name,
            seconds,
            outcome,
            measured: spectra.is_ok().then_some(measured),
        };
        (spectra.map_err(Some), facts)
    }

    /// For each test, whether nextest runs a script before it, which we do not watch.
    fn has_setup_script(&self) -> Result<Vec<bool>> {
        let Session { suite, config, .. } = &self.session;
        let mut has_script = vec![false; suite.tests.len()];
        for filter in config.setup_filters() {
            let matches = Matcher::new(suite)?
                .matches(filter)
                .unwrap_or_else(|_| vec![true; has_script.len()]);
            has_script.iter_mut().zip(matches).for_each(|(own, matches)| *own |= matches);
        }
        Ok(has_script)
    }
}

/// Leaves only digests of all but the `compiled` files and what they `include!`. Any other file can
/// hold a secret, and a store is shared.
fn keep_only_compiled(source: &mut SourceTree, compiled: &BTreeSet<String>) {
    let includers = compiled.iter().filter_map(|path| source.texts.get(path));
    let includers = Vec::from_iter(includers.filter(|text| text.contains("include!")).cloned());
    let is_included = |path: &str| {
        let name = format!("{}\"", Utf8Path::new(path).file_name().unwrap_or(path));
        includers.iter().any(|text| text.contains(&name))
    };
    source.withhold(|path| path.ends_with(".rs") && (compiled.contains(path) || is_included(path)));
}
