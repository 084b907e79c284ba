//! Running some of a session's tests, and taking down what they do.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;

use super::decoder::{Decoded, Decoder};
use super::decoding::{self, Decoding};
use super::records::{ChangedFunctions, RunWriter};
use super::session::Session;
use super::strays::Strays;
use super::unmeasured;
use super::{CollectOptions, Collected, Due};
use crate::error::Result;
use crate::events::{self, Event};
use crate::model::{History, Origin, Shards, SourceTree, Suite, Test, TestName, TestResult};
use crate::passes::fact::Subject;
use crate::passes::finder::FactFinder;
use crate::passes::inventory::Inventory;
use crate::passes::judgement::Judgement;
use crate::passes::log::{Logs, RecordTag};
use crate::passes::spectra::Layout;
use crate::passes::verdict::{Reason, Verdict};
use crate::passes::writer::LogWriter;
use crate::platform::shim::DISTURBED;
use crate::selecting::filterset::Matcher;
use crate::store::{Stored, Update};
use crate::text;
use crate::toolchain::nextest::{Run, Showing};
use crate::toolchain::workspace::Workspace;
use crate::toolchain::{cancel, linker, secret, shim};

pub struct Recording<'a> {
    workspace: &'a Workspace,
    options: CollectOptions<'a>,
    session: Session,
    /// The verdicts on the session's suite, from before the run.
    judgement: Judgement,
    decoding: Decoding,
    layout: Layout,
    /// Each test as it stands if it does not run.
    tests: Vec<Test>,
    changed_functions: ChangedFunctions,
    finder: FactFinder,
    /// The tests that run unwatched, because watching changes how they behave.
    spared: Vec<TestName>,
    /// The tests that must have a result when the collection ends.
    due: Vec<TestName>,
    ran: BTreeMap<TestName, (TestResult, Option<Decoded>)>,
}

impl<'a> Recording<'a> {
    /// `expected` are the tests that will probably run. Others can run too, at the price of more reading.
    pub fn start<'t>(
        workspace: &'a Workspace,
        mut session: Session,
        judgement: Judgement,
        expected: impl IntoIterator<Item = &'t TestName>,
        options: CollectOptions<'a>,
    ) -> Result<Self> {
        let mut changed_functions = ChangedFunctions::find(&judgement, &mut session.present);
        let programs = decoding::programs_for(&session, expected);
        let named = changed_functions.hashes();
        let decoding =
            Decoding::new(workspace, &session, options.reader, programs, &named, options.earlier)?;
        changed_functions.name(&decoding.names);
        let measures = &session.request.measures;
        let layout = Layout::new(decoding.catalog.counted(), &session.source.texts, measures);
        Ok(Self {
            tests: judgement
                .tests(&layout, options.earlier.map_or(&Suite::default(), |stored| &stored.suite)),
            spared: disturbed(&judgement),
            finder: FactFinder::default(),
            due: Vec::new(),
            ran: BTreeMap::new(),
            workspace,
            options,
            session,
            judgement,
            decoding,
            layout,
            changed_functions,
        })
    }

    /// Runs the tests that are `due` to their end, whatever fails.
    pub fn collect(mut self, due: Due) -> Result<Collected> {
        let tests = self.judgement.cases().iter().zip(&self.tests);
        let tests = tests.filter(|(case, test)| due.takes(case, test));
        let tests: Vec<TestName> = tests.map(|(case, _)| case.name.clone()).collect();
        let kept = self.tests.len() - tests.len();
        if !tests.is_empty() || due != Due::WithoutSpectrum {
            events::emit(Event::Collecting { due: tests.len(), kept });
        }
        let names: Vec<&TestName> = tests.iter().collect();
        let passed = names.is_empty() || self.run(&names, Showing::Slow)?.passed;
        self.due = tests;
        self.finish(passed, None)
    }

    /// Carries the JUnit report of an `earlier` wave into this one.
    pub fn follow(&mut self, earlier: &mut Collected) {
        self.session.build.follow(std::mem::take(&mut earlier.junit));
    }

    /// Runs these tests. One on which watching may have had an effect runs again without.
    pub fn run(&mut self, tests: &[&TestName], showing: Showing<'_>) -> Result<Run> {
        self.prepare(decoding::programs_for(&self.session, tests.iter().copied()))?;
        let strays = Strays::before(self.workspace, &self.session.source);
        let mut run = self.run_once(tests, showing)?;
        let again = self.prepare_second_run(&run)?;
        if !again.is_empty() {
            run.results.retain(|result| !again.contains(&result.name));
            let has_failure = run.results.iter().any(TestResult::failed);
            // If one of them failed, nextest may have stopped before it came to the other tests.
            let is_due = |name: &&TestName| {
                again.contains(*name) || !has_failure && !self.ran.contains_key(name)
            };
            let tests: Vec<&TestName> = tests.iter().copied().filter(is_due).collect();
            let second = self.run_once(&tests, showing)?;
            run.passed = second.passed && !has_failure;
            run.results.extend(second.results);
        }
        strays.remove(&self.session.build.programs())?;
        Ok(run)
    }

    /// Makes sure that the counters of these programs can be read.
    fn prepare(&mut self, programs: BTreeSet<Utf8PathBuf>) -> Result<()> {
        if !programs.is_subset(&self.decoding.ready) {
            let programs = &programs | &self.decoding.ready;
            let Self { workspace, session, options, .. } = self;
            let unnamed = Default::default();
            self.decoding = Decoding::new(
                workspace,
                session,
                options.reader,
                programs,
                &unnamed,
                options.earlier,
            )?;
        }
        Ok(())
    }

    /// Returns the tests that must run again: those that watching may have disturbed, and those that
    /// started a program whose counters we could not read. Prepares for both.
    fn prepare_second_run(&mut self, run: &Run) -> Result<BTreeSet<TestName>> {
        let mut doubtful = BTreeSet::new();
        let mut uncounted = BTreeSet::new();
        let mut unread = BTreeSet::new();
        let programs = self.session.build.programs();
        for result in &run.results {
            let Some(decoded) = &self.ran[&result.name].1 else { continue };
            if decoded.is_disturbed || decoded.was_woken && result.failed() {
                self.spared.push(result.name.clone());
                doubtful.insert(result.name.clone());
            }
            let started =
                decoded.programs.iter().filter(|path| !self.decoding.ready.contains(*path));
            for program in started.filter(|path| programs.contains(path)) {
                unread.insert(program.clone());
                uncounted.insert(result.name.clone());
            }
        }
        for (why, names) in [
            ("watching these tests may have changed how they end", text::some_of(&doubtful)),
            (
                "these tests start another test binary, whose counts were not read",
                text::some_of(&uncounted),
            ),
        ] {
            if !names.is_empty() {
                events::note(format!("{why}, so they run again:{names}"));
            }
        }
        self.prepare(unread)?;
        Ok(&doubtful | &uncounted)
    }

    fn run_once(&mut self, tests: &[&TestName], showing: Showing<'_>) -> Result<Run> {
        self.session.watch(self.workspace)?;
        let Session { build, config, present, attempts, suite, source, .. } = &mut self.session;
        let Decoding { reader, catalog, .. } = &self.decoding;
        shim::leave_unwatched(attempts, &self.spared)?;
        let decoder = Decoder::new(attempts, reader, catalog, source, &mut self.finder, present);
        let is_collection = matches!(showing, Showing::Slow);
        let only = (!is_collection || tests.len() < suite.tests.len()).then_some(tests);
        let due = is_collection.then_some(tests.len());
        let (run, mut decoded) = decoder.during(due, || build.run(config, only, showing))?;
        for result in &run.results {
            self.ran.insert(result.name.clone(), (result.clone(), decoded.remove(&result.name)));
        }
        Ok(run)
    }

    /// Returns all that the store is to learn from the runs. `passed` is what those have said. The result
    /// includes that of an `earlier` wave.
    pub fn finish(mut self, passed: bool, earlier: Option<Collected>) -> Result<Collected> {
        let mut results: Vec<TestResult> =
            self.ran.values().map(|(result, _)| result.clone()).collect();
        let decoded =
            self.ran.iter().filter_map(|(name, (_, decoded))| Some((name, decoded.as_ref()?)));
        let stale = decoded.filter(|(_, decoded)| decoded.starts_other_build);
        unmeasured::warn_of_other_build(stale.map(|(name, _)| name));
        if passed {
            self.mark_passed_programs();
        }
        let mut written = std::mem::take(&mut self.finder.written);
        let (mut records, mut runs, mut held) = self.write_records()?;
        let passed = passed && earlier.as_ref().is_none_or(|earlier| earlier.passed);
        if let Some(Collected { update, results: earlier_results, written: more, .. }) = earlier {
            take_over_tests(&mut self.tests, &update.inventory.suite, &earlier_results);
            records = joined(update.records, records);
            runs.join(update.runs);
            held.extend(update.held);
            results.splice(..0, earlier_results);
            written.extend(more);
        }
        let with_pass = self.judgement.with_pass();
        self.judgement.check_too(&records, &mut self.session.present);

        let Session {
            request,
            suite,
            source,
            mut stamp,
            shard,
            build,
            notary,
            listings,
            mut present,
            tally,
            ..
        } = self.session;
        let earlier_stamp =
            self.options.earlier.map(Stored::stamp).transpose()?.unwrap_or_default();
        let witnesses = notary.map(|mut notary| {
            let logs = [self.judgement.logs(), &records];
            let checks = &self.judgement.checks;
            notary.finish(&listings, checks, &logs, &mut present, &earlier_stamp, &mut stamp)
        });
        let is_whole_suite = self.due.len() == self.tests.len();
        if is_whole_suite && !request.build.doctests {
            unmeasured::note_doctests(self.workspace, &request.build, &source);
        }
        let inventory = Inventory {
            origin: Origin::Collected {
                request: request.into(),
                on_demand: self.options.on_demand,
                shards: shard.and_then(|shard| Shards::only(&shard).if_incomplete()),
            },
            suite: Suite { tests: self.tests, ..suite },
            source: sealed(SourceTree::clone(&source), &self.decoding.compiled),
            layout: self.layout,
            stamp,
            checks: self.judgement.checks,
        };
        Ok(Collected {
            update: Update {
                inventory,
                records,
                runs,
                held,
                witnesses: witnesses.unwrap_or_default(),
            },
            results,
            with_pass,
            written,
            passed,
            builds: tally,
            junit: build.into_junit(),
        })
    }

    /// Gives each test that ran a record. Returns what [`RunWriter::finish`] does.
    fn write_records(&mut self) -> Result<(Logs, History, BTreeSet<RecordTag>)> {
        let has_setup_script = self.has_setup_script()?;
        let Session { present, source, .. } = &mut self.session;
        let finder = std::mem::take(&mut self.finder);
        let mut writer = RunWriter::new(&self.judgement, finder, present, source);
        let kinds: Vec<_> = self.decoding.catalog.kinds().collect();
        let mut unknown = Vec::new();
        for (position, case) in self.judgement.cases().iter().enumerate() {
            let test = &mut self.tests[position];
            let Some((result, decoded)) = self.ran.remove(&test.name) else {
                writer.leave_out(case);
                let is_owed = self.due.binary_search(&test.name).is_ok() && !cancel::is_cancelled();
                if is_owed && test.measured.is_none() {
                    unknown.push(format!("{}: it did not run", test.name));
                }
                continue;
            };
            let causes = self.changed_functions.causes(&self.judgement, case);
            let attempt =
                writer.attempt(case, decoded, has_setup_script[position], &self.layout, &kinds);
            if let Err(why) = &attempt.spectra {
                unknown.push(format!("{}: {why}", test.name));
            }
            *test = writer.add(case, &result, attempt, causes);
        }
        unmeasured::warn_of_unknown(&unknown, self.tests.len())?;
        Ok(writer.finish())
    }

    /// Notes the code of each program on which all tests have now passed, so that `why` can later tell
    /// which of it is new.
    fn mark_passed_programs(&self) {
        let Some(programs) = &self.session.present.programs else { return };
        let mut behind = BTreeSet::new();
        for case in self.judgement.cases().iter().filter(|case| !self.ran.contains_key(&case.name))
        {
            if let Verdict::Run(Reason::Changed { facts, .. }) = &case.verdict {
                let log = self.judgement.log(&case.name);
                behind.extend(facts.iter().filter_map(|&fact| log.fact(fact).0.compiled_in()));
            }
        }
        for name in programs.known().filter(|name| !behind.contains(name)) {
            linker::mark_passed(programs.path_of(name).as_ref());
        }
    }

    /// For each test, whether nextest runs a script before it, which we do not watch.
    fn has_setup_script(&self) -> Result<Vec<bool>> {
        let Session { suite, config, .. } = &self.session;
        let mut has_script = vec![false; suite.tests.len()];
        for filter in config.setup_filters() {
            let matches = Matcher::new(suite)?.matches(filter).map_err(|mistake| mistake.message);
            let matches = events::survive("tell which tests a setup script is for", matches);
            // A filter that we cannot evaluate may match any test.
            for (position, has_script) in has_script.iter_mut().enumerate() {
                *has_script |= matches.as_ref().is_none_or(|matches| matches[position]);
            }
        }
        Ok(has_script)
    }
}

/// Gives the tests that have `results` in an earlier wave what that wave's `suite` has of them.
fn take_over_tests(tests: &mut [Test], suite: &Suite, results: &[TestResult]) {
    for result in results {
        let position = tests.binary_search_by(|test| test.name.cmp(&result.name)).ok();
        if let Some((position, earlier)) = position.zip(suite.find(&result.name)) {
            tests[position] = suite[earlier].clone();
        }
    }
}

/// Adds the records of a `later` wave to those of the waves before it.
fn joined(mut all: Logs, later: Logs) -> Logs {
    for (binary, log) in later {
        let log = match all.remove(&binary) {
            Some(earlier) => {
                let mut writer = LogWriter::new(earlier);
                writer.join(&log);
                writer.finish()
            }
            None => log,
        };
        all.insert(binary, log);
    }
    all
}

/// The tests that passed unwatched when they last ran, after watching had disturbed them.
fn disturbed(judgement: &Judgement) -> Vec<TestName> {
    let is_mark = |subject: &Subject| matches!(subject, Subject::Source(why) if why == DISTURBED);
    let mut tests = Vec::new();
    for cases in judgement.cases().chunk_by(|a, b| a.name.binary == b.name.binary) {
        let log = judgement.log(&cases[0].name);
        if !log.facts().any(|(subject, _)| is_mark(subject)) {
            continue;
        }
        for case in cases {
            let last =
                case.records.first().map(|&id| log.record(id)).filter(|record| record.is_pass());
            let mut facts = last.into_iter().flat_map(|record| log.facts_of(record));
            if facts.any(|(subject, _)| is_mark(subject)) {
                tests.push(case.name.clone());
            }
        }
    }
    tests
}

/// Leaves only digests of all but the `compiled` files and what they `include!`. Any other file can
/// hold a secret, and a store is shared.
fn sealed(mut source: SourceTree, compiled: &BTreeSet<String>) -> SourceTree {
    let includers = compiled.iter().filter_map(|path| source.texts.get(path));
    let includers: Vec<String> =
        includers.filter(|text| text.contains("include!")).cloned().collect();
    let is_included = |path: &str| {
        let name = format!("{}\"", path.rsplit('/').next().unwrap_or(path));
        includers.iter().any(|text| text.contains(&name))
    };
    let is_kept =
        |path: &str| path.ends_with(".rs") && (compiled.contains(path) || is_included(path));
    source.seal(is_kept, secret::key());
    source
}
