//! An assessment as text.

use super::{confidence, extent, figures, headline, notes, subject, verdict, warnings};
use crate::probing::assess::Assessment;
use crate::text::count;
use crate::text::table::Table;

const SHOWN_FAILURES: usize = 5;
const SHOWN_FUNCTIONS: usize = 10;
const SHOWN_PAIRS: usize = 40;

pub fn text(found: &Assessment) -> String {
    let sections = [
        format!("Result: {}\n", verdict(found)),
        warnings(found).iter().map(|warning| format!("Warning: {warning}\n")).collect(),
        extent(found).iter().map(|line| line.replace(char::is_control, " ") + "\n").collect(),
        summary(found),
        failures(found),
        missed_regions(found),
        missed_tests(found),
        missed_pairs(found),
        notes(found).iter().map(|note| format!("- {note}\n")).collect(),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn summary(found: &Assessment) -> String {
    let at = format!("at {} confidence", confidence(found));
    let mut table =
        Table::new([&at, "plain sample", if found.optimized { "optimized set" } else { "" }]);
    for ((name, plain), (_, chosen)) in
        figures(&found.plain_sample).into_iter().zip(figures(&found.chosen))
    {
        table.row([&name, &plain, &if found.optimized { chosen } else { String::new() }]);
    }
    table.to_string()
}

fn failures(found: &Assessment) -> String {
    if found.inputs_failed == 0 {
        return String::new();
    }
    let mut text = format!(
        "{} of the {} that were run failed:\n",
        count(found.inputs_failed, "input"),
        found.inputs_run
    );
    for failure in found.failing_inputs.iter().take(SHOWN_FAILURES) {
        text += &format!("  {}\n", headline(failure).replace(char::is_control, " "));
        text.extend(failure.reproduce.lines().map(|line| format!("      {line}\n")));
    }
    text + &rest(found.inputs_failed, SHOWN_FAILURES)
}

fn missed_regions(found: &Assessment) -> String {
    let mut table = Table::new([">regions missed", "in", "from"]);
    let missed = &found.regions.missed;
    for own in missed.iter().take(SHOWN_FUNCTIONS) {
        table.row([&own.regions, &own.function, &format!("{}:{}", own.path, own.line)]);
    }
    match missed.len().saturating_sub(SHOWN_FUNCTIONS) {
        _ if missed.is_empty() => String::new(),
        0 => table.to_string(),
        rest => format!("{table}and {rest} more; see `--format json`\n"),
    }
}

fn missed_tests(found: &Assessment) -> String {
    let mut table = Table::new(["missed knock-out test", "of", ">statistic", ">p-value"]);
    let missed: Vec<_> = found.chosen.tests.iter().filter(|test| !test.passed).collect();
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

fn missed_pairs(found: &Assessment) -> String {
    let mut table = Table::new(["missed pair: definition", "of", "use", "as"]);
    let missed = found.missed_pairs();
    for pair in missed.iter().take(SHOWN_PAIRS) {
        table.row([&pair.def, &pair.def.name, &pair.usage, &pair.usage.name]);
    }
    if missed.is_empty() {
        String::new()
    } else {
        table.to_string() + &rest(missed.len(), SHOWN_PAIRS)
    }
}

fn rest(all: usize, shown: usize) -> String {
    match all.saturating_sub(shown) {
        0 => String::new(),
        rest => format!("and {rest} more; see `--format html` or `--format json`\n"),
    }
}
