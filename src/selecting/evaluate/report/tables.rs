//! The tables that the text and the page share.

use maud::{Markup, html};

use super::EvaluationReport;
use crate::selecting::evaluate::promise::{Estimate, Promise};
use crate::selecting::evaluate::{BUDGETS, BaselineComparison, Evaluation, Performance, WinRecord};
use crate::text;
use crate::text::table::Table;

/// One table, rendered both ways.
pub struct TableSection {
    pub title: String,
    pub text: String,
    pub html: Markup,
}

impl TableSection {
    /// A row starts with what it is about. Its other cells are figures.
    fn new<const N: usize>(
        title: impl Into<String>,
        headings: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> Self {
        let rows: Vec<_> = rows.collect();
        let mut table = Table::new(headings);
        for row in &rows {
            table.row(row.each_ref().map(|cell| cell as _));
        }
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

pub fn sections(report: &EvaluationReport) -> Vec<TableSection> {
    let evaluation = &report.evaluation;
    let strategies = &evaluation.strategies;
    let mut sections: Vec<TableSection> = report.confidence.iter().map(promise).collect();
    sections.push(speed(evaluation));
    sections
        .extend(evaluation.field_lateness_by_chance.map(|by_chance| field(strategies, by_chance)));
    sections.extend([budgets(strategies), adequate(strategies)]);
    let compared = strategies
        .iter()
        .filter_map(|performance| Some((performance, performance.against_baseline.as_ref()?)));
    let compared: Vec<_> = compared.collect();
    if !compared.is_empty() {
        sections.extend([records(evaluation, &compared), checkpoints(evaluation, &compared)]);
    }
    sections
}

fn promise(promise: &Promise) -> TableSection {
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
    TableSection::new(title, ["measure", ">share", ">95% interval"], rows.into_iter())
}

fn speed(evaluation: &Evaluation) -> TableSection {
    let baseline =
        evaluation.of(evaluation.baseline).map_or(1.0, |performance| performance.measures.lateness);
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
    TableSection::new(
        "How soon faults are found (lower lateness and higher APFD are better)",
        ["strategy", ">lateness", ">of baseline's", ">tests to last fault", ">APFD", ">APFDc"],
        rows,
    )
}

fn field(strategies: &[Performance], by_chance: f64) -> TableSection {
    let rows = strategies.iter().filter_map(|performance| {
        let lateness = performance.measures.field_lateness?;
        Some([
            performance.strategy.to_string(),
            format!("{lateness:.1}"),
            format!("{:.2}", lateness / by_chance),
        ])
    });
    TableSection::new(
        "How soon the faults that strike in real use are found (lower is better)",
        ["strategy", ">field lateness", ">of a random order's"],
        rows,
    )
}

fn budgets(strategies: &[Performance]) -> TableSection {
    let headings = labelled("strategy", BUDGETS.map(|percent| format!(">{percent}%")));
    let rows = strategies.iter().map(|performance| {
        labelled(
            performance.strategy,
            performance.measures.budgets.map(|caught| text::percent(caught.share)),
        )
    });
    TableSection::new("Faults caught at each budget", headings.each_ref().map(String::as_str), rows)
}

fn labelled(label: impl ToString, [a, b, c, d, e]: [String; 5]) -> [String; 6] {
    [label.to_string(), a, b, c, d, e]
}

fn adequate(strategies: &[Performance]) -> TableSection {
    let rows = strategies.iter().map(|performance| {
        let adequate = &performance.measures.adequate;
        [
            performance.strategy.to_string(),
            format!("{:.1}", adequate.tests),
            text::percent(adequate.reduction),
            format!("{:.1}", adequate.faults),
            format!("{:.2}", adequate.faults_per_test),
        ]
    });
    let headings = ["strategy", ">tests", ">reduction", ">faults found", ">faults per test"];
    TableSection::new("The adequate selection", headings, rows)
}

fn records(
    evaluation: &Evaluation,
    compared: &[(&Performance, &BaselineComparison)],
) -> TableSection {
    let rows = compared.iter().map(|(performance, against)| {
        let BaselineComparison { lateness, tests_to_last_fault: last, apfd, .. } = against;
        let name = performance.strategy.to_string();
        [
            name,
            score(lateness),
            p_value(lateness),
            score(last),
            p_value(last),
            score(apfd),
            p_value(apfd),
        ]
    });
    TableSection::new(
        format!("Wins/losses/ties against {}, with Wilcoxon's p", evaluation.baseline),
        ["strategy", ">lateness", ">p", ">last fault", ">p", ">APFD", ">p"],
        rows,
    )
}

fn checkpoints(
    evaluation: &Evaluation,
    compared: &[(&Performance, &BaselineComparison)],
) -> TableSection {
    let rows = compared.iter().map(|(performance, against)| {
        let mut row = vec![performance.strategy.to_string()];
        for point in &against.checkpoints {
            row.push(format!("{:.3} ({:.3})", point.reliability, point.baseline_reliability));
            row.push(score(&point.record));
        }
        row.try_into().expect("there are three checkpoints")
    });
    TableSection::new(
        format!("Reliability on the way to the last fault ({}'s in brackets)", evaluation.baseline),
        ["strategy", ">at 10%", ">w/l/t", ">at 50%", ">w/l/t", ">at 90%", ">w/l/t"],
        rows,
    )
}

fn score(record: &WinRecord) -> String {
    format!("{}/{}/{}", record.wins, record.losses, record.ties)
}

fn p_value(record: &WinRecord) -> String {
    match record.p_value {
        None => "-".to_owned(),
        Some(..0.001) => "<0.001".to_owned(),
        Some(p_value) => format!("{p_value:.3}"),
    }
}
