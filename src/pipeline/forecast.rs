//! Turns the verdicts and the diff into what the [model of
//! confidence](crate::selecting::confidence) needs: which edits there are, and which tests must run
//! because the model cannot speak for them.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::EditSummary;
use super::refresh::Verdicts;
use crate::error::{Error, Result};
use crate::model::{
    Coverage, EditedLines, EntityKind, Part, Place, Suite, TestId, TestName, Urgency,
};
use crate::passes::fact::Subject;
use crate::passes::judgement::Judgement;
use crate::passes::verdict::{Reason, Verdict};
use crate::selecting::changes::LenientHunks;
use crate::selecting::confidence::{Edit, Forecast, Locator, Modeller};
use crate::store::Stored;
use crate::{events, text};

/// The parts of a plan that a forecast is made from.
#[derive(Clone, Copy)]
pub struct Forecaster<'a> {
    pub stored: &'a Stored,
    pub suite: &'a Suite,
    /// The coverage before any scope has restricted it.
    pub coverage: &'a Coverage,
    /// For each entity, the chance that one use executes it, if that was learned.
    pub usage: Option<&'a [f32]>,
    pub candidates: &'a [TestId],
    pub urgency: &'a [Option<Urgency>],
}

/// The lines that `--edited` names, which we treat as if they had been edited.
pub struct AssumedEdits {
    pub places: Vec<Place>,
    /// The places in which no entity is counted, as in a type or a constant.
    uncounted: Vec<Place>,
    /// For each stored test, whether `--changed` would take it after such edits.
    pub affected: Vec<bool>,
}

/// The files with an edit outside any function.
struct StrayFiles<'a> {
    /// As the binaries that link a file's library see them. A new function is harmless to those.
    for_dependents: BTreeSet<&'a str>,
    /// As the binary that a file belongs to sees them. A new function counts, as it may be a test.
    for_own_tests: BTreeSet<&'a str>,
}

/// Why a test is affected, as far as the model can tell.
enum Exposure {
    /// It can fail only by running an edit.
    RunsEdits,
    /// Functions that it ran have compiled to other code. These are the digests of their names.
    ChangedFunctions(Vec<u64>),
    /// It is affected by something that the model knows nothing of.
    Other,
}

impl AssumedEdits {
    pub fn new(stored: &Stored, coverage: &Coverage, lines: &[EditedLines]) -> Result<Self> {
        let locator = Locator::new(coverage);
        let functions = function_places(stored, EntityKind::Function)?;
        let test_functions = match stored.source {
            Some(_) => Some(stored.coverage(EntityKind::TestFunction)?),
            None => None,
        };
        let source_files = stored.source.iter().flat_map(|source| source.hashes.keys());
        let paths: BTreeSet<&str> =
            locator.paths().chain(source_files.map(String::as_str)).collect();

        // A test without a spectrum may run any line.
        let affected = coverage.spectra.iter().map(Option::is_none).collect();
        let mut assumed = Self { places: Vec::new(), uncounted: Vec::new(), affected };
        for EditedLines(place) in lines {
            let place = Place { path: known_path(&place.path, &paths)?.into(), span: place.span };
            // A pass rests on whole functions. Imported spectra have none.
            let edits = locator.of_hunks(std::slice::from_ref(&place), &functions);
            let mut entities = locator.of_lines(&place).edited;
            entities.extend(edits.into_iter().flat_map(|edit| edit.function));
            let mut is_counted = !entities.is_empty();
            assumed.mark(coverage.running(&entities));
            if let Some(test_functions) = &test_functions {
                let entities = Locator::new(test_functions).of_lines(&place).edited;
                is_counted |= !entities.is_empty();
                assumed.mark(test_functions.running(&entities));
            }
            if !is_counted {
                assumed.affected.fill(true);
                assumed.uncounted.push(place.clone());
            }
            assumed.places.push(place);
        }
        let lines = |place: &Place| {
            format!("{}:{}-{}", place.path, place.span.start.line, place.span.end.line)
        };
        if !assumed.uncounted.is_empty() {
            events::note(format!(
                "no code is counted in these lines, so every test is taken:{}",
                text::some_of(assumed.uncounted.iter().map(lines))
            ));
        }
        Ok(assumed)
    }

    fn mark(&mut self, tests: impl Iterator<Item = TestId>) {
        for test in tests {
            self.affected[test.index()] = true;
        }
    }
}

/// Finds the file that the user means: by its path from the workspace root, or by an ending that
/// only one file has.
fn known_path<'a>(given: &str, paths: &BTreeSet<&'a str>) -> Result<&'a str> {
    let given = given.trim_start_matches("./");
    if let Some(path) = paths.get(given) {
        return Ok(path);
    }
    let ending = format!("/{given}");
    let is_alike = |path: &&str| path.ends_with(&ending) || given.ends_with(&format!("/{path}"));
    let alike: Vec<&str> = paths.iter().copied().filter(is_alike).collect();
    match alike[..] {
        [only] => Ok(only),
        _ if paths.is_empty() => Err(Error::usage("the spectra do not say where their code is")
            .hint("`--edited` needs entities with names such as `src/lib.rs:10`")),
        _ => {
            Err(Error::usage(format!("`--edited` names `{given}`, which the store does not have"))
                .hint(format!(
                    "give the path from the workspace root; the nearest are {}",
                    text::nearest(given, paths)
                )))
        }
    }
}

/// Where each function of this `kind` is. Imported spectra have no functions, and give an empty
/// list.
fn function_places(stored: &Stored, kind: EntityKind) -> Result<Vec<Place>> {
    if stored.source.is_none() {
        return Ok(Vec::new());
    }
    let entities = stored.layout()?.entities(kind);
    Ok(entities.into_iter().filter_map(|entity| entity.place).collect())
}

impl Forecaster<'_> {
    /// `changes` are the real edits. `taken` says for each test whether a verdict or `--edited`
    /// takes it. If the verdicts do not rest on a build, the affected tests are those of the
    /// estimate.
    pub fn forecast(
        &self,
        changes: Option<(&EditSummary, &Verdicts)>,
        assumed: Option<&AssumedEdits>,
        taken: &[bool],
    ) -> Result<Forecast> {
        let locator = Locator::new(self.coverage);
        let functions = function_places(self.stored, EntityKind::Function)?;
        let hunks = match changes {
            Some((diff, verdicts)) => self.lenient_hunks(diff, verdicts)?,
            None => LenientHunks::default(),
        };
        let mut edits = locator.of_hunks(&hunks.beside_additions, &functions);
        let real_edits = edits.len();
        if let Some(assumed) = assumed {
            edits.extend(assumed.places.iter().map(|place| locator.of_lines(place)));
        }
        let modeller =
            Modeller::new(self.suite, self.coverage, self.usage, self.candidates, &edits);

        // An estimate cannot tell how far an edit outside functions reaches.
        let is_open = changes.is_some_and(|(diff, _)| diff.needs_build && !diff.is_all_in_hunks);
        let takes_all = is_open || assumed.is_some_and(|assumed| !assumed.uncounted.is_empty());
        let mut forecast = Forecast::default();
        (forecast.affected, forecast.passed) =
            self.candidates.iter().partition(|test| takes_all || taken[test.index()]);
        forecast.edits = edits.iter().filter_map(|edit| modeller.model(edit)).collect();
        let mut required: BTreeSet<TestId> = forecast.affected.iter().copied().collect();
        required.retain(|&test| takes_all || self.is_special(test));

        if let Some((diff, verdicts)) = changes {
            let strays = self.strays(&hunks, verdicts, &functions, &locator, &modeller)?;
            let (unmodelled, tests_by_function) =
                self.sort_by_exposure(&forecast.affected, diff, verdicts, &strays);
            required.extend(unmodelled);
            let is_all_located = diff.is_all_in_hunks && strays.for_dependents.is_empty();
            let unexplained = self.unexplained(
                tests_by_function,
                &edits[..real_edits],
                is_all_located,
                &modeller,
            );
            forecast.edits.extend(unexplained.map(|tests| modeller.model_without_regions(tests)));
        }
        forecast.required = required.into_iter().collect();
        Ok(forecast)
    }

    /// An edit often brings an import or a new function with it. That is no edit of its own in a
    /// file where the compiler has shown that only functions were edited. Other files keep all
    /// their hunks.
    fn lenient_hunks(&self, diff: &EditSummary, verdicts: &Verdicts) -> Result<LenientHunks> {
        let mut hunks = LenientHunks::default();
        for in_file in diff.impact.hunks.chunk_by(|a, b| a.path == b.path) {
            let path = &*in_file[0].path;
            if has_compared(verdicts, path)
                && let Some(then) = self.stored.text(path)?
                && let Some(now) = verdicts.source.texts.get(path)
                && let Some(fewer) = LenientHunks::new(path, &then, now)
            {
                hunks.beside_imports.extend(fewer.beside_imports);
                hunks.beside_additions.extend(fewer.beside_additions);
            } else {
                hunks.beside_imports.extend_from_slice(in_file);
                hunks.beside_additions.extend_from_slice(in_file);
            }
        }
        Ok(hunks)
    }

    /// Returns the `affected` tests that the model cannot speak for, and for each function that has
    /// compiled to other code, the tests that ran it.
    fn sort_by_exposure(
        &self,
        affected: &[TestId],
        diff: &EditSummary,
        verdicts: &Verdicts,
        strays: &StrayFiles<'_>,
    ) -> (Vec<TestId>, BTreeMap<u64, Vec<TestId>>) {
        let mut unmodelled = Vec::new();
        let mut tests_by_function = BTreeMap::<u64, Vec<TestId>>::new();
        let mut answer_by_binary = BTreeMap::new();
        for &test in affected {
            let name = &self.suite[test].name;
            let is_in_functions = *answer_by_binary
                .entry(&name.binary)
                .or_insert_with(|| is_reached_in_functions(name, diff, verdicts, strays));
            match exposure(&verdicts.judgement, name, is_in_functions) {
                Exposure::RunsEdits if !self.suite[test].is_outdated() => {}
                Exposure::RunsEdits | Exposure::Other => unmodelled.push(test),
                Exposure::ChangedFunctions(digests) => {
                    for digest in digests {
                        tests_by_function.entry(digest).or_default().push(test);
                    }
                }
            }
        }
        (unmodelled, tests_by_function)
    }

    /// Whether a test runs at any confidence: it is new, was edited, has failed, or has no
    /// spectrum.
    fn is_special(&self, test: TestId) -> bool {
        self.coverage.spectrum(test).is_none()
            || self.urgency[test.index()].is_some_and(|urgency| urgency <= Urgency::LastFailed)
    }

    /// Finds the files with a hunk that is in no function. A type, a constant or a new test is
    /// there, and only a build shows what it changes.
    fn strays<'h>(
        &self,
        hunks: &'h LenientHunks,
        verdicts: &Verdicts,
        functions: &[Place],
        locator: &Locator<'_>,
        modeller: &Modeller<'_>,
    ) -> Result<StrayFiles<'h>> {
        let test_functions = function_places(self.stored, EntityKind::TestFunction)?;
        let is_within = |hunk: &Place, functions: &[Place]| {
            functions.iter().any(|function| hunk.is_within(function))
        };
        // A function that no test runs may be a `const fn`, which the compiler runs.
        let is_run_or_plain = |hunk: &Place| {
            let edits = locator.of_hunks(std::slice::from_ref(hunk), functions);
            edits.iter().any(|edit| !modeller.running(&edit.function).is_empty())
                || has_compared(verdicts, &hunk.path)
        };
        let is_located = |hunk: &Place| {
            (is_within(hunk, functions) && is_run_or_plain(hunk))
                || is_within(hunk, &test_functions)
        };
        let stray_files = |hunks: &'h [Place]| {
            hunks.iter().filter(|hunk| !is_located(hunk)).map(|hunk| &*hunk.path).collect()
        };
        Ok(StrayFiles {
            for_dependents: stray_files(&hunks.beside_additions),
            for_own_tests: stray_files(&hunks.beside_imports),
        })
    }

    /// Finds the changed functions for which no edit in the diff accounts, and gives the tests of
    /// each. Such a function uses an edited constant, type or macro, and counts as an edit of its
    /// own. Functions are known only by digests here, so we match them with edits by the tests that
    /// run them.
    fn unexplained(
        &self,
        tests_by_function: BTreeMap<u64, Vec<TestId>>,
        edits: &[Edit],
        is_all_located: bool,
        modeller: &Modeller<'_>,
    ) -> impl Iterator<Item = Vec<TestId>> {
        let known: BTreeSet<TestId> = tests_by_function.values().flatten().copied().collect();
        let tests_of_edit = |edit: &Edit| {
            let mut tests = modeller.running(&edit.function);
            // The spectrum of an outdated test is of other code than the diff starts from.
            tests.retain(|&test| known.contains(&test) && !self.suite[test].is_outdated());
            tests
        };
        let explained: BTreeSet<Vec<TestId>> = edits.iter().map(tests_of_edit).collect();
        // A generic function has an instance for each type, and each has only some of its tests.
        let is_instance = |tests: &[TestId]| {
            explained
                .iter()
                .any(|of_edit| tests.iter().all(|test| of_edit.binary_search(test).is_ok()))
        };
        let mut distinct: BTreeSet<Vec<TestId>> = tests_by_function.into_values().collect();
        distinct.retain(|tests| !explained.contains(tests));
        if is_all_located {
            distinct.retain(|tests| !is_instance(tests));
        }
        distinct.into_iter()
    }
}

fn has_compared(verdicts: &Verdicts, path: &str) -> bool {
    verdicts.prover.as_ref().is_some_and(|prover| prover.has_compared(path))
}

/// For a binary that is not built: whether the edits can reach its tests only by their running an
/// edited function.
fn is_reached_in_functions(
    test: &TestName,
    diff: &EditSummary,
    verdicts: &Verdicts,
    strays: &StrayFiles<'_>,
) -> bool {
    let Some(prover) = &verdicts.prover else { return false };
    let binary = test.binary.as_str();
    if !diff.is_all_in_hunks {
        return false;
    }
    let has_no_stray = prover.files_of(binary).is_disjoint(&strays.for_dependents);
    if has_no_stray && prover.has_edits_only_in_library_functions(binary) {
        return true;
    }
    let is_located = |path: &str| !strays.for_own_tests.contains(path);
    prover.has_only_own_edits(binary, &diff.inputs, is_located)
}

fn exposure(judgement: &Judgement, test: &TestName, is_in_functions: bool) -> Exposure {
    let Some(case) = judgement.find(test) else { return Exposure::Other };
    let log = judgement.log(test);
    let has_just_failed = case.records.first().is_some_and(|&id| log.record(id).is_failure());
    match &case.verdict {
        Verdict::LeaveOut(_) => Exposure::RunsEdits,
        _ if case.terms.always.is_some() || has_just_failed => Exposure::Other,
        Verdict::Run(Reason::Unchecked) if is_in_functions => Exposure::RunsEdits,
        Verdict::Run(Reason::Changed { facts, .. }) => {
            let mut digests = BTreeSet::new();
            for &fact in facts {
                let (Subject::Code { part: Part::Function(digest), .. }, _) = log.fact(fact) else {
                    return Exposure::Other;
                };
                digests.insert(*digest);
            }
            Exposure::ChangedFunctions(digests.into_iter().collect())
        }
        Verdict::Run(_) => Exposure::Other,
    }
}
