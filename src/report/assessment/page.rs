//! An assessment as one HTML page.

use maud::{Markup, html};

use super::{figures, headline, notes, subject, verdict, warnings};
use crate::assess::Assessment;
use crate::report::html::page;
use crate::report::plot::{Plot, Series};

const STYLE: &str = ".bad { color: var(--bad); } .good { color: var(--good); }
pre { background: var(--panel); padding: 0.5rem; overflow-x: auto; }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)); gap: 0 1.5rem; }";

pub fn html(found: &Assessment) -> String {
    let body = html! {
        p class=(if found.passed() { "good" } else { "bad" }) { strong { "Result: " (verdict(found)) } }
        @for warning in warnings(found) { p.bad { (warning) } }
        table {
            tr { td {} th { "Plain sample" } @if found.optimized { th { "Optimized set" } } }
            @for ((name, plain), (_, chosen)) in figures(&found.plain_sample).into_iter().zip(figures(&found.chosen)) {
                tr { th scope="row" { (name) } td { (plain) } @if found.optimized { td { (chosen) } } }
            }
        }
        ul.muted { @for note in notes(found) { li { (note) } } }
        @if found.inputs_failed > 0 {
            h2 { "Failing inputs: " (found.failing_inputs.len()) " of " (found.inputs_failed) }
            @for failure in &found.failing_inputs { p { (headline(failure)) } pre { (failure.reproduce) } }
        }
        @if found.optimized { h2 { "The search" } (search(found)) }
        (missed(found))
        h2 { "Fit and independence" }
        (fit(found))
    };
    page("Reliability assessment", STYLE, body)
}

fn search(found: &Assessment) -> Markup {
    let generations = || found.generations.iter();
    let series = |name: &str, pairs: Vec<usize>| Series {
        name: name.to_owned(),
        points: (0..)
            .zip(pairs)
            .map(|(generation, pairs)| (f64::from(generation), pairs as f64))
            .collect(),
    };
    let series = vec![
        series("fittest set", generations().map(|one| one.pairs_covered).collect()),
        series("set that covers least", generations().map(|one| one.pairs_least).collect()),
        series("all pairs", generations().map(|_| found.pairs.len()).collect()),
    ];
    Plot {
        title: "Coverage by generation",
        x_label: "generation",
        y_label: "def-use pairs",
        series,
    }
    .render()
}

fn missed(found: &Assessment) -> Markup {
    html! {
        @if found.pairs.iter().any(|pair| !pair.covered) {
            h2 { "Missed pairs" }
            table {
                tr { th { "Definition" } th { "of" } th { "Use" } th { "as" } }
                @for pair in found.pairs.iter().filter(|pair| !pair.covered) {
                    tr { @for access in [&pair.def, &pair.usage] { td { (access) } td { code { (access.name) } } } }
                }
            }
        }
        @if !found.missed_calls.is_empty() {
            h2 { "Missed calls" }
            ul { @for call in &found.missed_calls { li { (call) " " code { (call.name) } } } }
        }
    }
}

fn fit(found: &Assessment) -> Markup {
    let line = |name: &str, points: &[(f64, f64)]| Series {
        name: name.to_owned(),
        points: points.to_vec(),
    };
    html! {
        div.plots {
            @for curve in &found.curves {
                @let series = vec![line("stated", &curve.stated), line("drawn", &curve.drawn)];
                (Plot { title: &curve.name, x_label: "value, length or position in the list", y_label: "share at or below", series }.render())
            }
        }
        table {
            tr { th { "Test" } th { "of" } th.number { "Statistic" } th.number { "p-value" } th { "Result" } }
            @for test in &found.chosen.tests {
                tr {
                    td { (test.test) } td { (subject(test)) }
                    td.number { (format!("{:.4}", test.statistic)) } td.number { (format!("{:.4}", test.p_value)) }
                    @if test.passed { td.good { "passed" } } @else { td.bad { "missed" } }
                }
            }
        }
    }
}
