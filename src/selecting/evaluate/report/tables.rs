//! The tables that the text and the page share.

use maud::{Markup, html};

use super::Report;
use crate::selecting::evaluate::promise::{Estimate, Promise};
use crate::selecting::evaluate::{BUDGETS, Comparison, Evaluation, Performance, Record};
use crate::text;
use crate::text::table::Table;

pub struct Section {
    pub title: String,
    pub text: String,
    pub html: Markup,
}

impl Section {
    /// A row starts with what it is about. Its other cells are figures.
    fn new<const N: usize>(
        title: impl Into<String>,
        headings: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> Self {
        let rows: Vec<_> = rows.collect();
        let mut table = Table::new(headings);
        rows.iter().for_each(|row| table.row(row.each_ref().map(|cell| cell as _)));
        let html = html! {
            table {
                thead { tr {
                    @for heading in headings {
                        th.number[heading.starts_with('>')] scope="col" { (heading.trim_start_matches('>')) }
                    }
                } }
                tbody {
                    @for row in &rows {
                        tr { th scope="row" { (row[0]) } @for cell in &row[1..] { td.number { (cell) } } }
                    }
                }
            }
        };
        Self { title: title.into(), text: table.to_string(), html }
    }
}

pub fn sections(report: &Report) -> Vec<Section> {
    let evaluation = &report.evaluation;
    let all = &evaluation.strategies;
    let mut sections: Vec<Section> = report.confidence.iter().map(promise).collect();
    sections.push(speed(evaluation));
    sections.extend(evaluation.field_lateness_by_chance.map(|by_chance| field(all, by_chance)));
    sections.extend([budgets(all), adequate(all)]);
    let compared = all.iter().filter_map(|one| Some((one, one.against_baseline.as_ref()?)));
    let compared: Vec<_> = compared.collect();
    if !compared.is_empty() {
        sections.extend([records(evaluation, &compared), checkpoints(evaluation, &compared)]);
    }
    sections
}

fn promise(promise: &Promise) -> Section {
    let row = |label: &str, Estimate { share, low, high }: Estimate| {
        let interval = format!("{} to {}", text::percent(low), text::percent(high));
        [label.to_owned(), text::percent(share), interval]
    };
    let promised = text::percent(promise.promised.chance());
    let mut rows = vec![
        ["faulty edits, promised".to_owned(), promised, "-".to_owned()],
        row("faulty edits, caught", promise.achieved),
        row("tests taken, of those that run the edit", promise.tests),
    ];
    rows.extend(promise.seconds.map(|seconds| row("their time", seconds)));
    let mut title =
        format!("Confidence, over {} of seven lines", text::count(promise.faults, "faulty edit"));
    if promise.faults_left_out > 0 {
        title += &format!(" ({} more have no place that their tests run)", promise.faults_left_out);
    }
    Section::new(title, ["measure", ">share", ">95% interval"], rows.into_iter())
}

fn speed(evaluation: &Evaluation) -> Section {
    let baseline = evaluation.of(evaluation.baseline).map_or(1.0, |one| one.measures.lateness);
    let rows = evaluation.strategies.iter().map(|Performance { strategy, measures, .. }| {
        [
            strategy.to_string(),
            format!("{:.1}", measures.lateness),
            format!("{:.2}", measures.lateness / baseline),
            format!("{:.1}", measures.tests_to_last_fault),
            format!("{:.3}", measures.apfd),
            measures.apfdc.map_or_else(|| "-".to_owned(), |apfdc| format!("{apfdc:.3}")),
        ]
    });
    Section::new(
        "How soon faults are found (lower lateness and higher APFD are better)",
        ["strategy", ">lateness", ">of baseline's", ">tests to last fault", ">APFD", ">APFDc"],
        rows,
    )
}

fn field(all: &[Performance], by_chance: f64) -> Section {
    let rows = all.iter().filter_map(|one| {
        let lateness = one.measures.field_lateness?;
        Some([
            one.strategy.to_string(),
            format!("{lateness:.1}"),
            format!("{:.2}", lateness / by_chance),
        ])
    });
    Section::new(
        "How soon the faults that strike in real use are found (lower is better)",
        ["strategy", ">field lateness", ">of a random order's"],
        rows,
    )
}

fn budgets(all: &[Performance]) -> Section {
    let headings = labelled("strategy", BUDGETS.map(|percent| format!(">{percent}%")));
    let rows = all.iter().map(|one| {
        labelled(one.strategy, one.measures.budgets.map(|caught| text::percent(caught.share)))
    });
    Section::new("Faults caught at each budget", headings.each_ref().map(String::as_str), rows)
}

fn labelled(label: impl ToString, [a, b, c, d, e]: [String; 5]) -> [String; 6] {
    [label.to_string(), a, b, c, d, e]
}

fn adequate(all: &[Performance]) -> Section {
    let rows = all.iter().map(|one| {
        let adequate = &one.measures.adequate;
        [
            one.strategy.to_string(),
            format!("{:.1}", adequate.tests),
            text::percent(adequate.reduction),
            format!("{:.1}", adequate.faults),
            format!("{:.2}", adequate.faults_per_test),
        ]
    });
    let headings = ["strategy", ">tests", ">reduction", ">faults found", ">faults per test"];
    Section::new("The adequate selection", headings, rows)
}

fn records(evaluation: &Evaluation, compared: &[(&Performance, &Comparison)]) -> Section {
    let rows = compared.iter().map(|(one, against)| {
        let Comparison { lateness, tests_to_last_fault: last, apfd, .. } = against;
        let name = one.strategy.to_string();
        [name, score(lateness), p(lateness), score(last), p(last), score(apfd), p(apfd)]
    });
    Section::new(
        format!("Wins/losses/ties against {}, with Wilcoxon's p", evaluation.baseline),
        ["strategy", ">lateness", ">p", ">last fault", ">p", ">APFD", ">p"],
        rows,
    )
}

fn checkpoints(evaluation: &Evaluation, compared: &[(&Performance, &Comparison)]) -> Section {
    let rows = compared.iter().map(|(one, against)| {
        let [[a, b], [c, d], [e, f]] = against.checkpoints.each_ref().map(|at| {
            [format!("{:.3} ({:.3})", at.reliability, at.baseline_reliability), score(&at.record)]
        });
        [one.strategy.to_string(), a, b, c, d, e, f]
    });
    Section::new(
        format!("Reliability on the way to the last fault ({}'s in brackets)", evaluation.baseline),
        ["strategy", ">at 10%", ">w/l/t", ">at 50%", ">w/l/t", ">at 90%", ">w/l/t"],
        rows,
    )
}

fn score(record: &Record) -> String {
    format!("{}/{}/{}", record.wins, record.losses, record.ties)
}

fn p(record: &Record) -> String {
    match record.p_value {
        None => "-".to_owned(),
        Some(..0.001) => "<0.001".to_owned(),
        Some(p) => format!("{p:.3}"),
    }
}
