//! An assessment for people: what the text and the page both say.

mod inputs;
mod page;
mod plain;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use self::inputs::csv;
pub use self::page::html;
pub use self::plain::text;
use crate::probing::assess::{
    Assessment, Check, CoverageCount, Failure, Objective, Returned, Sample, bound,
};
use crate::probing::coupling::MOST_PATHS;
use crate::{events, text as words};

/// A sample says little if it ran less than this share of the regions.
const FEW_REGIONS: f64 = 0.5;
/// A sample also says little if an operation returned `Err` or `None` for more than this share.
const MOSTLY_REFUSED: f64 = 0.9;
/// A sample is too small if even without a failure its bound would be above this.
const WEAK_BOUND: f64 = 0.1;

/// A probability as people say it: `4.99%`, or `1 in 10,800` if it is under 1%. It has three digits,
/// and is rounded up, so that no bound reads better than it is.
fn chance(probability: f64) -> String {
    /// So that a float's own error does not turn 1 in 10,000 into 1 in 9,990.
    const SLACK: f64 = 1e-9;
    if probability >= 0.01 {
        let scale = if probability < 0.1 { 100.0 } else { 10.0 };
        return format!("{}%", (100.0 * probability * scale - SLACK).ceil() / scale);
    }
    let calls = ((1.0 + SLACK) / probability) as u64;
    let unit = 10_u64.pow(calls.ilog10().saturating_sub(2));
    let mut digits = (calls / unit * unit).to_string();
    for comma in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(comma, ',');
    }
    format!("1 in {digits}")
}

/// What follows `at most` and the [`chance`].
fn calls_fail(probability: f64) -> &'static str {
    if chance(probability).ends_with('%') { "of calls fail" } else { "calls fails" }
}

fn confidence(assessment: &Assessment) -> String {
    format!("{}%", (assessment.confidence * 1e12).round() / 1e10)
}

pub fn verdict(assessment: &Assessment) -> String {
    let bound = assessment.plain_sample.bound;
    let mut verdict = format!(
        "at most {} {}, at {} confidence",
        chance(bound),
        calls_fail(bound),
        confidence(assessment)
    );
    if let Some(target) = assessment.target {
        let relation = if assessment.meets_target == Some(true) { "meets" } else { "misses" };
        verdict += &format!(", which {relation} the target of {}", chance(target));
    }
    if assessment.inputs_failed > 0 {
        verdict += &format!("; {} failed", words::count(assessment.inputs_failed, "input"));
    }
    if assessment.plain_sample.refused > 0 {
        verdict += &format!(
            "; confinement refused {}",
            words::count(assessment.plain_sample.refused, "draw")
        );
    }
    if assessment.regions.total == 0 {
        verdict += "; no code was measured";
    } else {
        let share = words::percent(assessment.regions.share());
        verdict += &format!("; the sample ran {share} of the regions in reach");
    }
    if let Some(least) = assessment.fail_under
        && !assessment.ran_enough()
    {
        verdict += &format!(", which is under {least}%");
    }
    verdict
}

/// How the draws of one operation ended in the plain sample.
struct Results<'a> {
    operation: &'a str,
    /// The kinds of result, the commonest first.
    returned: Vec<&'a Returned>,
    others: &'a BTreeMap<&'static str, usize>,
}

impl Results<'_> {
    fn share(&self, draws: usize) -> f64 {
        let returned: usize = self.returned.iter().map(|kind| kind.draws).sum();
        draws as f64 / (returned + self.others.values().sum::<usize>()) as f64
    }

    /// A line such as `parse: 90.0% panicked, 10.0% returned Ok`.
    fn line(&self) -> Option<String> {
        let returned =
            self.returned.iter().map(|kind| (format!("returned {}", kind.value), kind.draws));
        let others = self.others.iter().map(|(phrase, &draws)| (phrase.to_string(), draws));
        let mut endings: Vec<_> = returned.chain(others).collect();
        endings.sort_by_key(|&(_, draws)| Reverse(draws));
        let parts: Vec<_> = endings
            .iter()
            .map(|(phrase, draws)| format!("{} {phrase}", words::percent(self.share(*draws))))
            .collect();
        (!parts.is_empty()).then(|| format!("{}: {}", self.operation, parts.join(", ")))
    }
}

fn results(assessment: &Assessment) -> impl Iterator<Item = Results<'_>> {
    assessment.other_endings.iter().map(|others| Results {
        operation: &others.operation,
        returned: assessment
            .returned
            .iter()
            .filter(|kind| kind.operation == others.operation)
            .collect(),
        others: &others.draws,
    })
}

/// What the plain sample ran, and how its calls ended.
fn extent(assessment: &Assessment) -> Vec<String> {
    let regions =
        CoverageCount { covered: assessment.regions.covered, total: assessment.regions.total };
    let mut lines = vec![format!("Regions run: {}", tally(regions))];
    lines.extend(results(assessment).filter_map(|results| results.line()));
    lines
}

/// Why the bound, though it holds for these draws, may say little about real use.
fn shallowness(assessment: &Assessment) -> Vec<String> {
    let advice = "Describe real inputs, as with a `pattern` or a `corpus`.";
    let refused = results(assessment).filter_map(|results| {
        let Returned { operation, value, draws } = results.returned.first()?;
        let share = results.share(*draws);
        (matches!(&**value, "Err" | "None") && share > MOSTLY_REFUSED).then(|| {
            let share = words::percent(share);
            format!("The bound says little: `{operation}` returned `{value}` for {share} of its draws. {advice}")
        })
    });
    let mut warnings: Vec<String> = refused.collect();
    let samples = assessment.plain_sample.samples;
    let best_bound = bound::upper(samples, 0, assessment.confidence);
    if best_bound > WEAK_BOUND && assessment.meets_target != Some(true) {
        warnings.push(format!(
            "The bound says little: with {}, it cannot be under {}. Give more `--samples`, or a `--target`.",
            words::count(samples, "sample"),
            chance(best_bound)
        ));
    }
    if assessment.regions.total == 0 {
        warnings.push(
            "The operations call no measured code, so it is unknown how much of it they ran. \
             Name its package in `packages` under `[assess]`."
                .to_owned(),
        );
    } else if assessment.regions.share() < FEW_REGIONS || !assessment.ran_enough() {
        let share = words::percent(assessment.regions.share());
        warnings.push(format!(
            "The bound says little: the sample ran only {share} of the regions that the operations can reach. {advice}"
        ));
    }
    warnings
}

/// What undermines the figures, for those who read only JSON or the exit code.
pub fn warn(assessment: &Assessment) {
    warnings(assessment).iter().for_each(events::warn);
}

fn warnings(assessment: &Assessment) -> Vec<String> {
    let mut warnings = shallowness(assessment);
    if let Some(attempt) = &assessment.refusal {
        let inputs = words::count(assessment.inputs_refused, "input");
        warnings.push(format!(
            "Confinement refused the calls of {inputs}; the first tried to {attempt}. They are no failures, but the \
             bound allows for each to be one. Keep to `std::env::temp_dir()`, or pass `--unconfined`."
        ));
    }
    if !assessment.carried_state.is_empty() {
        let names =
            assessment.carried_state.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        warnings.push(format!(
            "Calls read what earlier calls left in {names}. If that can change an outcome, the runs are not \
             independent and the bound does not hold. Reset it at the start of `call`."
        ));
    }
    let Sample { samples, distinct_inputs, .. } = assessment.plain_sample;
    if 2 * distinct_inputs < samples {
        warnings.push(format!(
            "The {samples} draws were only {}, each run once. If an outcome can vary, as with threads, \
             clocks or a `HashMap`'s order, the bound does not hold.",
            words::count(distinct_inputs, "distinct input")
        ));
    }
    if assessment.optimized && assessment.chosen.tests.iter().any(|test| !test.passed) {
        warnings.push("No set passed every knock-out test. Try more `--generations`, or rely on the plain sample.".to_owned());
    }
    if assessment.pairs_unforeseen > 0 {
        let pairs = words::count(assessment.pairs_unforeseen, "pair");
        warnings.push(format!("Runs showed {pairs} that the analysis had not found, so the total is too low. Please report this."));
    }
    warnings
}

fn notes(assessment: &Assessment) -> Vec<String> {
    let plain = &assessment.plain_sample;
    let only_elsewhere =
        assessment.pairs.iter().filter(|pair| pair.covered_by_any_run && !pair.covered);
    let only_elsewhere = only_elsewhere.count();
    let mut notes = Vec::new();
    if assessment.optimized {
        notes.push(
            "The result is the plain sample's: it is independent draws, so its bound is exact. \
             The optimized set was chosen for coverage. Every failing input of the whole search \
             counts against it, so its bound is a worst case, not an estimate of the rate."
                .to_owned(),
        );
    }
    if only_elsewhere > 0 {
        notes.push(format!(
            "The optimized set lacks {} that other runs covered, as it has to pass the knock-out \
             tests first. More `--generations` give it time for both.",
            words::count(only_elsewhere, "pair")
        ));
    }
    if plain.tests.iter().any(|test| !test.passed) {
        notes.push(format!(
            "A random sample misses each knock-out test with a chance of {}; \
             that does not void its bound.",
            assessment.significance
        ));
    }
    // With more repeats than this, there is a warning instead.
    if plain.distinct_inputs < plain.samples && 2 * plain.distinct_inputs >= plain.samples {
        notes.push(
            "An input that is drawn again is not run again, \
             so the bound assumes that it would end the same way."
                .to_owned(),
        );
    }
    if assessment.inputs_rejected > 0 {
        notes.push(format!(
            "`assume` was false, or it or a `value` panicked, for {}. \
             The bound says nothing of such inputs.",
            words::count(assessment.inputs_rejected, "draw")
        ));
    }
    if !assessment.tied_inputs.is_empty() {
        notes.push(format!(
            "Tied by `value` or `assume`, and so not tested for fit or for independence of other \
             inputs: {}.",
            assessment.tied_inputs.join(", ")
        ));
    }
    if assessment.components.len() < 2 {
        notes.push(
            "The operations reach fewer than two components, so there is no coupling to cover. \
             See `packages` and `components` under `[assess]`."
                .to_owned(),
        );
    }
    if assessment.pairs_with_too_many_paths > 0 {
        notes.push(format!(
            "All-coupling-paths leaves out {} with more than {MOST_PATHS} paths.",
            words::count(assessment.pairs_with_too_many_paths, "pair")
        ));
    }
    if assessment.traces_partly_followed > 0 {
        notes.push(format!(
            "{} could be followed only in part, so coverage may be higher than shown.",
            words::count(assessment.traces_partly_followed, "trace")
        ));
    }
    if !assessment.pairs.is_empty() {
        notes.push(
            "The analysis cannot see coupling through files, devices or other threads, nor through \
             pointers that are kept in fields, captured by closures or returned."
                .to_owned(),
        );
    }
    notes
}

fn tally(CoverageCount { covered, total }: CoverageCount) -> String {
    match total {
        0 => "none to cover".to_owned(),
        _ => format!("{covered} of {total} ({})", words::percent(covered as f64 / total as f64)),
    }
}

/// The figures of one set, each with its name.
fn figures(sample: &Sample) -> [(&'static str, String); 10] {
    let passed = |objective| {
        let tests = || sample.tests.iter().filter(|test| test.objective == objective);
        format!("{} of {}", tests().filter(|test| test.passed).count(), tests().count())
    };
    [
        ("samples", sample.samples.to_string()),
        ("distinct inputs", sample.distinct_inputs.to_string()),
        ("failures", sample.failures.to_string()),
        ("bound", chance(sample.bound)),
        ("fit tests passed", passed(Objective::Fit)),
        ("independence tests passed", passed(Objective::Independence)),
        ("call coupling", tally(sample.calls)),
        ("all-coupling-defs", tally(sample.defs)),
        (
            "all-coupling-uses",
            tally(CoverageCount { covered: sample.pairs_covered, total: sample.pairs_total }),
        ),
        ("all-coupling-paths", tally(sample.paths)),
    ]
}

/// What a test is about.
fn subject(test: &Check) -> String {
    let Some(operation) = &test.operation else { return "the mix of operations".to_owned() };
    let lag = test.lag.map(|lag| format!(", lag {lag}")).unwrap_or_default();
    format!("{operation}: {}{lag}", test.inputs.join(" and "))
}

fn headline(failure: &Failure) -> String {
    let place = if failure.in_plain_sample { "the plain sample" } else { "the search" };
    format!("{}: {} in {place}: {}", failure.operation, failure.kind, failure.message)
}

#[cfg(test)]
mod tests {
    #[test]
    fn bounds_are_rounded_up() {
        assert_eq!(
            [9.2099e-5, 9.17e-3, 1e-4, 1e-7, 0.04981, 0.05, 0.98712, 1.0].map(super::chance),
            [
                "1 in 10,800",
                "1 in 109",
                "1 in 10,000",
                "1 in 10,000,000",
                "4.99%",
                "5%",
                "98.8%",
                "100%"
            ]
        );
    }
}
