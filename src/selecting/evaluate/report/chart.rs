//! The reliability-growth plot for a terminal, in plain characters. More than two curves would
//! hide each other, so it has the strategy of the conclusion and the baseline.

use crate::selecting::evaluate::{Evaluation, Performance};
use crate::text;

const COLUMNS: usize = 64;
const ROWS: usize = 13;

pub fn draw(evaluation: &Evaluation) -> String {
    let subject = evaluation.subject();
    let baseline =
        evaluation.of(evaluation.baseline).filter(|_| subject.against_baseline.is_some());
    let curves: Vec<_> =
        [('*', subject)].into_iter().chain(baseline.map(|one| ('o', one))).collect();
    let last = curves.iter().map(|(_, one)| one.measures.tests_to_last_fault).fold(1.0, f64::max);
    let tests = last.ceil() as usize;
    let floor = ((subject.curve[0].reliability * 10.0).floor() / 10.0).min(0.9);

    let row_of = |performance, column: usize| {
        let reached = reliability(performance, tests * column / (COLUMNS - 1));
        ((1.0 - reached) / (1.0 - floor) * (ROWS - 1) as f64).round() as usize
    };
    let rows = (0..ROWS).map(|row| {
        let cells = (0..COLUMNS).map(|column| {
            let here = curves.iter().filter(|(_, one)| row_of(one, column) == row);
            here.map(|&(mark, _)| mark).reduce(|_, _| '#').unwrap_or(' ')
        });
        let value = 1.0 - (1.0 - floor) * row as f64 / (ROWS - 1) as f64;
        let label = if row % 3 == 0 { format!("{:.3}", value.max(0.0)) } else { String::new() };
        format!("{label:>5} |{}\n", String::from_iter(cells).trim_end())
    });
    let key = curves.iter().map(|(mark, one)| format!("{mark} {}", one.strategy));
    let key: Vec<_> = key.chain(baseline.map(|_| "# both".to_owned())).collect();
    format!(
        "{}      +{}\n       0{:>width$}\n       {}\n",
        rows.collect::<String>(),
        "-".repeat(COLUMNS),
        text::count(tests, "test"),
        key.join("   "),
        width = COLUMNS - 1,
    )
}

fn reliability(performance: &Performance, tests: usize) -> f64 {
    let curve = &performance.curve;
    curve[curve.partition_point(|point| point.tests <= tests) - 1].reliability
}
