//! The HTML page.

use maud::html;

use super::{Report, tables};
use crate::evaluate::Point;
use crate::report::html::page;
use crate::report::plot::{Plot, Series};

const STYLE: &str = "
.conclusion { font-size: 1.15rem; max-width: 48rem; }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); gap: 0 2rem; }
.scrolls { overflow-x: auto; white-space: nowrap; }
tbody th { font-weight: normal; }
dl { max-width: 48rem; }
dt { font-weight: 600; }
";

const TERMS: [(&str, &str); 4] = [
    (
        "Reliability",
        "The chance that a use does not fail. A test stands for its share of its partition's usage, and fails until all of its faults have been found.",
    ),
    (
        "Lateness",
        "How many tests have run when a failing test stops failing, averaged by each one's chance in use.",
    ),
    (
        "APFD and APFDc",
        "The area under the curve of faults found, over tests and over time. The best is nearly 1.",
    ),
    ("Adequate selection", "The tests that run until all that the suite covers is covered."),
];

pub fn render(report: &Report) -> String {
    let plot = |title, y_label, value: fn(&Point) -> f64| {
        let series = report.evaluation.strategies.iter().map(|one| Series {
            name: one.strategy.to_string(),
            points: one.curve.iter().map(|point| (point.tests as f64, value(point))).collect(),
        });
        Plot { title, x_label: "tests run", y_label, series: series.collect() }.render()
    };
    let body = html! {
        p.conclusion { (report.conclusion()) }
        p.muted { (report.setting().join(" ")) }
        .plots {
            (plot("Reliability growth", "reliability", |point| point.reliability))
            (plot("Faults found", "% of the faults", |point| 100.0 * point.faults_found))
        }
        @for section in tables::sections(&report.evaluation) {
            h2 { (section.title) }
            .scrolls { (section.html) }
        }
        h2 { "Terms" }
        dl { @for (term, meaning) in TERMS { dt { (term) } dd { (meaning) } } }
    };
    page("Strategies against known faults", STYLE, body)
}
