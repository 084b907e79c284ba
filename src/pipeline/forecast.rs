//! From the verdicts and the diff to what the [model of confidence](crate::selecting::confidence) needs:
//! which edits there are, and for which tests it cannot speak.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::Edits;
use super::refresh::Verdicts;
use crate::error::{Error, Result};
use crate::model::{
    Coverage, EditedLines, EntityKind, Part, Place, Suite, TestId, TestName, Urgency,
};
use crate::passes::fact::Subject;
use crate::passes::judgement::Judgement;
use crate::passes::verdict::{Reason, Verdict};
use crate::selecting::changes::{hunks_beside_additions, hunks_beside_imports};
use crate::selecting::confidence::{Edit, Forecast, Locator, Modeller};
use crate::store::Stored;
use crate::{events, text};

/// The suite as a plan has it.
#[derive(Clone, Copy)]
pub struct Forecaster<'a> {
    pub stored: &'a Stored,
    pub suite: &'a Suite,
    /// In no scope.
    pub coverage: &'a Coverage,
    /// For each entity, the chance that one use executes it, if that was learned.
    pub usage: Option<&'a [f32]>,
    pub candidates: &'a [TestId],
    pub urgency: &'a [Option<Urgency>],
}

/// Lines that `--edited` names.
pub struct Pretence {
    pub places: Vec<Place>,
    /// Those in whose lines nothing is counted, as in a type or a constant.
    uncounted: Vec<Place>,
    /// For each stored test, whether `--changed` would take it after such edits.
    pub affected: Vec<bool>,
}

/// The files with an edit outside any function.
struct Strays<'a> {
    for_dependents: BTreeSet<&'a str>,
    /// Here a new function counts too, as it may be a test.
    for_own_tests: BTreeSet<&'a str>,
}

/// Why a test is affected, as far as the model can tell.
enum Exposure {
    /// Only its running an edit can make it fail.
    RunsEdits,
    /// These functions that it ran have compiled to other code. Each goes by a digest of its name.
    ChangedFunctions(Vec<u64>),
    /// By something that the model knows nothing of.
    Other,
}

impl Pretence {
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
        let mut pretence = Self { places: Vec::new(), uncounted: Vec::new(), affected };
        for EditedLines(place) in lines {
            let place = Place { path: known_path(&place.path, &paths)?.into(), span: place.span };
            // A pass rests on whole functions. Imported spectra have none.
            let edits = locator.of_hunks(std::slice::from_ref(&place), &functions);
            let mut entities = locator.of_lines(&place).edited;
            entities.extend(edits.into_iter().flat_map(|edit| edit.function));
            let mut is_counted = !entities.is_empty();
            pretence.mark(coverage.running(&entities));
            if let Some(of_tests) = &test_functions {
                let entities = Locator::new(of_tests).of_lines(&place).edited;
                is_counted |= !entities.is_empty();
                pretence.mark(of_tests.running(&entities));
            }
            if !is_counted {
                pretence.affected.fill(true);
                pretence.uncounted.push(place.clone());
            }
            pretence.places.push(place);
        }
        let lines = |place: &Place| {
            format!("{}:{}-{}", place.path, place.span.start.line, place.span.end.line)
        };
        if !pretence.uncounted.is_empty() {
            events::note(format!(
                "no code is counted in these lines, so every test is taken:{}",
                text::some_of(pretence.uncounted.iter().map(lines))
            ));
        }
        Ok(pretence)
    }

    fn mark(&mut self, tests: impl Iterator<Item = TestId>) {
        for test in tests {
            self.affected[test.index()] = true;
        }
    }
}

/// A path starts at the workspace root. Its end will do, if only one file has that.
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

/// None for imported spectra.
fn function_places(stored: &Stored, kind: EntityKind) -> Result<Vec<Place>> {
    if stored.source.is_none() {
        return Ok(Vec::new());
    }
    let entities = stored.layout()?.entities(kind);
    Ok(entities.into_iter().filter_map(|entity| entity.place).collect())
}

impl Forecaster<'_> {
    /// `changes` are the real edits, and `taken` says for each test whether a verdict or a pretence takes
    /// it. Without verdicts that rest on a build, the affected tests are the estimate's.
    pub fn forecast(
        &self,
        changes: Option<(&Edits, &Verdicts)>,
        pretence: Option<&Pretence>,
        taken: &[bool],
    ) -> Result<Forecast> {
        let locator = Locator::new(self.coverage);
        let functions = function_places(self.stored, EntityKind::Function)?;
        let hunks = changes
            .map(|(diff, verdicts)| self.hunks(diff, verdicts, hunks_beside_additions))
            .transpose()?;
        let hunks = &hunks.unwrap_or_default();
        let mut edits = locator.of_hunks(hunks, &functions);
        let real_edits = edits.len();
        edits.extend(pretence.iter().flat_map(|all| &all.places).map(|one| locator.of_lines(one)));
        let modeller =
            Modeller::new(self.suite, self.coverage, self.usage, self.candidates, &edits);

        // An estimate cannot tell how far an edit outside functions reaches.
        let is_open = changes.is_some_and(|(diff, _)| diff.needs_build && !diff.is_all_in_hunks);
        let takes_all = is_open || pretence.is_some_and(|pretence| !pretence.uncounted.is_empty());
        let mut forecast = Forecast::default();
        (forecast.affected, forecast.passed) =
            self.candidates.iter().partition(|test| takes_all || taken[test.index()]);
        forecast.edits = edits.iter().filter_map(|edit| modeller.model(edit)).collect();
        let mut required: BTreeSet<TestId> = forecast.affected.iter().copied().collect();
        required.retain(|&test| takes_all || self.is_special(test));

        if let Some((diff, verdicts)) = changes {
            let strays_among = |hunks| {
                self.files_with_stray_hunks(hunks, verdicts, &functions, &locator, &modeller)
            };
            let with_additions = self.hunks(diff, verdicts, hunks_beside_imports)?;
            let strays = Strays {
                for_dependents: strays_among(hunks)?,
                for_own_tests: strays_among(&with_additions)?,
            };
            let mut holders = BTreeMap::<u64, Vec<TestId>>::new();
            let mut waiting = BTreeMap::new();
            for &test in &forecast.affected {
                let name = &self.suite[test].name;
                let is_in_functions = *waiting
                    .entry(&name.binary)
                    .or_insert_with(|| is_reached_in_functions(name, diff, verdicts, &strays));
                match exposure(&verdicts.judgement, name, is_in_functions) {
                    Exposure::RunsEdits if !self.suite[test].is_outdated() => {}
                    Exposure::RunsEdits | Exposure::Other => drop(required.insert(test)),
                    Exposure::ChangedFunctions(digests) => {
                        for digest in digests {
                            holders.entry(digest).or_default().push(test);
                        }
                    }
                }
            }
            let is_all_located = diff.is_all_in_hunks && strays.for_dependents.is_empty();
            let unexplained =
                self.unexplained(holders, &edits[..real_edits], is_all_located, &modeller);
            forecast.edits.extend(unexplained.map(|tests| modeller.model_without_regions(tests)));
        }
        forecast.required = required.into_iter().collect();
        Ok(forecast)
    }

    /// An edit often brings an import or a new function with it. That is no edit of its own if the
    /// compiler has shown that only functions were edited. Those files get the hunks of `lenient`.
    fn hunks(
        &self,
        diff: &Edits,
        verdicts: &Verdicts,
        lenient: fn(&str, &str, &str) -> Option<Vec<Place>>,
    ) -> Result<Vec<Place>> {
        let mut hunks = Vec::new();
        for in_file in diff.impact.hunks.chunk_by(|a, b| a.path == b.path) {
            let path = &*in_file[0].path;
            let then = self.stored.text(path)?.filter(|_| has_compared(verdicts, path));
            let both = then.zip(verdicts.source.texts.get(path));
            let fewer = both.and_then(|(then, now)| lenient(path, &then, now));
            hunks.extend(fewer.unwrap_or_else(|| in_file.to_vec()));
        }
        Ok(hunks)
    }

    /// Whether it is new, was edited, has failed, or has no spectrum.
    fn is_special(&self, test: TestId) -> bool {
        self.coverage.spectrum(test).is_none()
            || self.urgency[test.index()].is_some_and(|urgency| urgency <= Urgency::LastFailed)
    }

    /// The files with a hunk that is in no function. A type, a constant or a new test is there, and
    /// only a build shows what it changes.
    fn files_with_stray_hunks<'h>(
        &self,
        hunks: &'h [Place],
        verdicts: &Verdicts,
        functions: &[Place],
        locator: &Locator<'_>,
        modeller: &Modeller<'_>,
    ) -> Result<BTreeSet<&'h str>> {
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
        let is_stray = |hunk: &&Place| {
            !(is_within(hunk, functions) && is_run_or_plain(hunk)
                || is_within(hunk, &test_functions))
        };
        Ok(hunks.iter().filter(is_stray).map(|hunk| &*hunk.path).collect())
    }

    /// Of the tests of each changed function, those for which no edit in the diff accounts. Such a
    /// function uses an edited constant, type or macro, and counts as an edit of its own.
    fn unexplained(
        &self,
        holders: BTreeMap<u64, Vec<TestId>>,
        edits: &[Edit],
        is_all_located: bool,
        modeller: &Modeller<'_>,
    ) -> impl Iterator<Item = Vec<TestId>> {
        let known: BTreeSet<TestId> = holders.values().flatten().copied().collect();
        let of_edit = |edit: &Edit| {
            let mut tests = modeller.running(&edit.function);
            // The spectrum of an outdated test is of other code than the diff starts from.
            tests.retain(|&test| known.contains(&test) && !self.suite[test].is_outdated());
            tests
        };
        let edited: BTreeSet<Vec<TestId>> = edits.iter().map(of_edit).collect();
        // A generic function has an instance for each type, and each has only some of its tests.
        let is_instance = |tests: &[TestId]| {
            edited.iter().any(|all| tests.iter().all(|test| all.binary_search(test).is_ok()))
        };
        let mut distinct: BTreeSet<Vec<TestId>> = holders.into_values().collect();
        distinct.retain(|tests| !(edited.contains(tests) || is_all_located && is_instance(tests)));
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
    diff: &Edits,
    verdicts: &Verdicts,
    strays: &Strays<'_>,
) -> bool {
    let Some(prover) = &verdicts.prover else { return false };
    let binary = test.binary.as_str();
    let has_no_stray = prover.files_of(binary).is_disjoint(&strays.for_dependents);
    let is_located = |path: &str| !strays.for_own_tests.contains(path);
    diff.is_all_in_hunks
        && (prover.has_edits_only_in_library_functions(binary) && has_no_stray
            || prover.has_only_own_edits(binary, &diff.inputs, is_located))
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
            let digests = facts.iter().map(|&fact| match log.fact(fact).0 {
                Subject::Code { part: Part::Function(digest), .. } => Some(*digest),
                _ => None,
            });
            let digests: Option<BTreeSet<u64>> = digests.collect();
            digests.map_or(Exposure::Other, |all| {
                Exposure::ChangedFunctions(all.into_iter().collect())
            })
        }
        Verdict::Run(_) => Exposure::Other,
    }
}
