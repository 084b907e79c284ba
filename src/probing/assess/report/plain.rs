//! An assessment as text.

use super::{confidence, extent, figures, headline, notes, subject, verdict, warnings};
use crate::probing::assess::Assessment;
use crate::text::count;
use crate::text::table::Table;

const SHOWN_FAILURES: usize = 5;
const SHOWN_FUNCTIONS: usize = 10;
const SHOWN_PAIRS: usize = 40;

pub fn text(assessment: &Assessment) -> String {
    let sections = [
        format!("Result: {}\n", verdict(assessment)),
        warnings(assessment).iter().map(|warning| format!("Warning: {warning}\n")).collect(),
        extent(assessment).iter().map(|line| line.replace(char::is_control, " ") + "\n").collect(),
        summary(assessment),
        failures(assessment),
        missed_regions(assessment),
        missed_tests(assessment),
        missed_pairs(assessment),
        notes(assessment).iter().map(|note| format!("- {note}\n")).collect(),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn summary(assessment: &Assessment) -> String {
    let confidence = format!("at {} confidence", confidence(assessment));
    let optimized = if assessment.optimized { "optimized set" } else { "" };
    let mut table = Table::new([&confidence, "plain sample", optimized]);
    for ((name, plain), (_, chosen)) in
        figures(&assessment.plain_sample).into_iter().zip(figures(&assessment.chosen))
    {
        table.row([&name, &plain, &if assessment.optimized { chosen } else { String::new() }]);
    }
    table.to_string()
}

fn failures(assessment: &Assessment) -> String {
    if assessment.inputs_failed == 0 {
        return String::new();
    }
    let mut text = format!(
        "{} of the {} that were run failed:\n",
        count(assessment.inputs_failed, "input"),
        assessment.inputs_run
    );
    for failure in assessment.failing_inputs.iter().take(SHOWN_FAILURES) {
        text += &format!("  {}\n", headline(failure).replace(char::is_control, " "));
        text.extend(failure.reproduce.lines().map(|line| format!("      {line}\n")));
    }
    text + &rest(assessment.inputs_failed, SHOWN_FAILURES)
}

fn missed_regions(assessment: &Assessment) -> String {
    let mut table = Table::new([">regions missed", "in", "from"]);
    let missed = &assessment.regions.missed;
    if missed.is_empty() {
        return String::new();
    }
    for function in missed.iter().take(SHOWN_FUNCTIONS) {
        let place = format!("{}:{}", function.path, function.line);
        table.row([&function.regions, &function.function, &place]);
    }
    match missed.len().saturating_sub(SHOWN_FUNCTIONS) {
        0 => table.to_string(),
        rest => format!("{table}and {rest} more; see `--format json`\n"),
    }
}

fn missed_tests(assessment: &Assessment) -> String {
    let mut table = Table::new(["missed knock-out test", "of", ">statistic", ">p-value"]);
    let missed: Vec<_> = assessment.chosen.tests.iter().filter(|test| !test.passed).collect();
    for test in &missed {
        table.row([
            &test.test,
            &subject(test),
            &format!("{:.4}", test.statistic),
            &format!("{:.4}", test.p_value),
        ]);
    }
    if missed.is_empty() { String::new() } else { table.to_string() }
}

fn missed_pairs(assessment: &Assessment) -> String {
    let mut table = Table::new(["missed pair: definition", "of", "use", "as"]);
    let missed = assessment.missed_pairs();
    for pair in missed.iter().take(SHOWN_PAIRS) {
        table.row([&pair.def, &pair.def.name, &pair.usage, &pair.usage.name]);
    }
    if missed.is_empty() {
        String::new()
    } else {
        table.to_string() + &rest(missed.len(), SHOWN_PAIRS)
    }
}

fn rest(total: usize, shown: usize) -> String {
    match total.saturating_sub(shown) {
        0 => String::new(),
        rest => format!("and {rest} more; see `--format html` or `--format json`\n"),
    }
}
