//! The reliability-growth plot for a terminal, in plain characters. More than two curves would
//! hide each other, so it has the strategy of the conclusion and the baseline.

use crate::selecting::evaluate::{Evaluation, Performance};
use crate::text;

const COLUMNS: usize = 64;
const ROWS: usize = 13;

pub fn draw(evaluation: &Evaluation) -> String {
    let subject = evaluation.subject();
    let mut curves = vec![('*', subject)];
    if subject.against_baseline.is_some() {
        curves.extend(evaluation.of(evaluation.baseline).map(|baseline| ('o', baseline)));
    }
    let last =
        curves.iter().map(|(_, curve)| curve.measures.tests_to_last_fault).fold(1.0, f64::max);
    let tests = last.ceil() as usize;
    let floor = ((subject.curve[0].reliability * 10.0).floor() / 10.0).min(0.9);

    let row_of = |performance, column: usize| {
        let reached = reliability(performance, tests * column / (COLUMNS - 1));
        ((1.0 - reached) / (1.0 - floor) * (ROWS - 1) as f64).round() as usize
    };
    let rows = (0..ROWS).map(|row| {
        let cells = (0..COLUMNS).map(|column| {
            let mut here = curves.iter().filter(|(_, curve)| row_of(curve, column) == row);
            match (here.next(), here.next()) {
                (None, _) => ' ',
                (Some(&(mark, _)), None) => mark,
                (Some(_), Some(_)) => '#',
            }
        });
        let value = 1.0 - (1.0 - floor) * row as f64 / (ROWS - 1) as f64;
        let label = if row % 3 == 0 { format!("{:.3}", value.max(0.0)) } else { String::new() };
        format!("{label:>5} |{}\n", cells.collect::<String>().trim_end())
    });
    let mut key: Vec<_> =
        curves.iter().map(|(mark, curve)| format!("{mark} {}", curve.strategy)).collect();
    if curves.len() > 1 {
        key.push("# both".to_owned());
    }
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
