//! An assessment as one HTML page.

use maud::{Markup, html};

use super::{
    calls_fail, chance, confidence, extent, figures, headline, notes, subject, verdict, warnings,
};
use crate::probing::assess::Assessment;
use crate::text::html::{page, with_code};
use crate::text::plot::{Plot, Series};

const STYLE: &str = include_str!("page.css");

pub fn html(assessment: &Assessment) -> String {
    let bound = assessment.plain_sample.bound;
    // Without a target, nobody has said which bound is good enough.
    let is_good = assessment.passed() && assessment.meets_target == Some(true);
    let body = html! {
        p.bound { "At most " strong { (chance(bound)) } " " (calls_fail(bound)) ", at " (confidence(assessment)) " confidence" }
        p #result .good[is_good] .bad[!assessment.passed()] { strong { "Result: " (verdict(assessment)) } }
        @for warning in warnings(assessment) { p.bad { (with_code(&warning)) } }
        ul { @for line in extent(assessment) { li { (line) } } }
        table {
            tr { td {} th { "Plain sample" } @if assessment.optimized { th { "Optimized set" } } }
            @for ((name, plain), (_, chosen)) in figures(&assessment.plain_sample).into_iter().zip(figures(&assessment.chosen)) {
                tr { th scope="row" { (name) } td { (plain) } @if assessment.optimized { td { (chosen) } } }
            }
        }
        ul.muted { @for note in notes(assessment) { li { (with_code(&note)) } } }
        @if assessment.inputs_failed > 0 {
            h2 { "Failing inputs: " (assessment.failing_inputs.len()) " of " (assessment.inputs_failed) }
            @for failure in &assessment.failing_inputs {
                // Any other message is the user's own text.
                p { @if failure.kind == "check" { (with_code(&headline(failure))) } @else { (headline(failure)) } }
                pre { (failure.reproduce) }
            }
        }
        @if assessment.optimized { h2 { "The search" } (search(assessment)) }
        (missed(assessment))
        h2 { "Fit and independence" }
        p.muted { "Each plot holds what was drawn for an input against its stated distribution. Each test asks whether the set looks like independent draws." }
        (fit(assessment))
        (source(assessment))
    };
    page(&format!("Reliability assessment: bound {}", chance(bound)), STYLE, body)
}

fn search(assessment: &Assessment) -> Markup {
    let generations = || assessment.generations.iter();
    let series = |name: &str, pairs: Vec<usize>| Series {
        name: name.to_owned(),
        points: (0..)
            .zip(pairs)
            .map(|(generation, pairs)| (f64::from(generation), pairs as f64))
            .collect(),
    };
    let series = vec![
        series("fittest set", generations().map(|round| round.pairs_covered).collect()),
        series("set that covers least", generations().map(|round| round.pairs_least).collect()),
        series("all pairs", generations().map(|_| assessment.pairs.len()).collect()),
    ];
    Plot {
        title: "Coverage by generation",
        x_label: "generation",
        y_label: "def-use pairs",
        series,
    }
    .render("Across is each round of the search, and up is how many pairs of a definition and its use a set of inputs covers.")
}

fn missed(assessment: &Assessment) -> Markup {
    html! {
        @if !assessment.regions.missed.is_empty() {
            h2 { "Code that the plain sample missed" }
            table {
                tr { th.number { "Regions" } th { "Function" } th { "From" } }
                @for missed in &assessment.regions.missed {
                    tr {
                        td.number { (missed.regions) }
                        td { code { (missed.function) } }
                        td { (link(assessment, &missed.path, missed.line)) }
                    }
                }
            }
        }
        @if !assessment.missed_pairs().is_empty() {
            h2 { "Missed pairs" }
            p.muted { "In no run did the value that the first line defines reach the second, which is in another component." }
            table {
                tr { th { "Definition" } th { "of" } th { "Use" } th { "as" } }
                @for pair in assessment.missed_pairs() {
                    tr { @for access in [&pair.def, &pair.usage] { td { (link(assessment, &access.path, access.line)) } td { code { (access.name) } } } }
                }
            }
        }
        @if !assessment.calls_never_made.is_empty() {
            h2 { "Missed calls" }
            ul { @for call in &assessment.calls_never_made { li { (link(assessment, &call.path, call.line)) " " code { (call.name) } } } }
        }
    }
}

/// The id of a quoted line. A path could hold anything, so its file goes by number.
fn anchor(file: usize, line: u32) -> String {
    format!("source-{file}-{line}")
}

fn link(assessment: &Assessment, path: &str, line: u32) -> Markup {
    let mut files = assessment.excerpts.iter();
    let file = files.position(|(quoted, lines)| quoted == path && lines.contains_key(&line));
    html! { a href=[file.map(|file| format!("#{}", anchor(file, line)))] { (path) ":" (line) } }
}

fn source(assessment: &Assessment) -> Markup {
    let missed = assessment.missed_places();
    html! {
        @if !assessment.excerpts.is_empty() { h2 { "Source" } }
        @for (file, (path, lines)) in assessment.excerpts.iter().enumerate() {
            h3 { (path) }
            @let lines = lines.iter().collect::<Vec<_>>();
            @for stretch in lines.chunk_by(|&(&a, _), &(&b, _)| a + 1 == b) {
                pre.source {
                    @for &(&number, text) in stretch {
                        span.missed[missed.contains(&(path, number))] id=(anchor(file, number)) {
                            span.muted { (format!("{number:>5}  ")) } (text) "\n"
                        }
                    }
                }
            }
        }
    }
}

fn fit(assessment: &Assessment) -> Markup {
    let line = |name: &str, points: &[(f64, f64)]| Series {
        name: name.to_owned(),
        points: points.to_vec(),
    };
    html! {
        div.plots {
            @for curve in &assessment.curves {
                @let series = vec![line("stated", &curve.stated), line("drawn", &curve.drawn)];
                (Plot { title: &curve.name, x_label: "value, length or position in the list", y_label: "share at or below", series }.render("For each value across, up is the share of inputs at or below it. The lines coincide if the draws fit the stated distribution."))
            }
        }
        table {
            tr { th { "Test" } th { "of" } th.number { "Statistic" } th.number { "p-value" } th { "Result" } }
            @for test in &assessment.chosen.tests {
                tr {
                    td { (test.test) } td { (subject(test)) }
                    td.number { (format!("{:.4}", test.statistic)) } td.number { (format!("{:.4}", test.p_value)) }
                    @if test.passed { td.good { "passed" } } @else { td.bad { "missed" } }
                }
            }
        }
    }
}
