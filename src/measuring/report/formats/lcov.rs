//! lcov's tracefile format, as `man geninfo` describes it. It holds in-scope entities only.

use std::collections::BTreeSet;
use std::io::{self, Write};

use camino::Utf8Path;

use crate::measuring::report::measurement::Items;
use crate::measuring::report::{Measurement, printable};
use crate::model::EntityKind;
use crate::model::scope::ScopeStatus;
use crate::toolchain::paths::joined;

/// Writes the tracefile. Paths start at `root`, so that genhtml finds the sources from any
/// directory. genhtml makes a directory for each component of a path, so none may be `..`.
pub fn write(
    out: &mut dyn Write,
    measurement: &Measurement<'_>,
    root: &Utf8Path,
) -> io::Result<()> {
    let [functions, lines, branches] = [EntityKind::Function, EntityKind::Line, EntityKind::Branch]
        .map(|kind| measurement.by_file(kind, ScopeStatus::is_in_scope));
    for (path, lines) in lines {
        writeln!(out, "SF:{}", printable(joined(root, path).as_str()))?;
        if let Some(functions) = functions.get(path) {
            write_functions(out, functions)?;
        }
        if let Some(branches) = branches.get(path) {
            write_branches(out, branches, &lines)?;
        }
        for (place, line) in &lines {
            writeln!(out, "DA:{},{}", place.span.start.line, line.count)?;
        }
        writeln!(out, "LF:{}\nLH:{}\nend_of_record", lines.len(), hit(&lines))?;
    }
    Ok(())
}

fn write_functions(out: &mut dyn Write, functions: &Items<'_>) -> io::Result<()> {
    // A name ends at a comma, and lcov would merge two functions of one name.
    let mut taken = BTreeSet::new();
    let names = functions.iter().map(|(place, function)| {
        let name = printable(function.entity.paths().next().unwrap_or_default()).replace(',', ";");
        if taken.insert(name.clone()) { name } else { format!("{name} at {}", place.span) }
    });
    let named: Vec<_> = names.zip(functions).collect();
    for (name, (place, _)) in &named {
        writeln!(out, "FN:{},{name}", place.span.start.line)?;
    }
    for (name, (_, function)) in &named {
        writeln!(out, "FNDA:{},{name}", function.count)?;
    }
    writeln!(out, "FNF:{}\nFNH:{}", functions.len(), hit(functions))
}

fn write_branches(out: &mut dyn Write, branches: &Items<'_>, lines: &Items<'_>) -> io::Result<()> {
    let mut bypasses = 0;
    for on_line in branches.chunk_by(|(a, _), (b, _)| a.span.start.line == b.span.start.line) {
        let (place, _) = on_line[0];
        let line = place.span.start.line;
        let conditions: Vec<_> = on_line.chunk_by(|(a, _), (b, _)| a == b).collect();
        for (block, outcomes) in conditions.iter().enumerate() {
            for (_, outcome) in outcomes.iter().rev() {
                let side = if &*outcome.entity.label == "false" { 1 } else { 0 };
                // A dash says that the condition was never evaluated.
                let count = if hit(outcomes) > 0 { outcome.count.to_string() } else { "-".into() };
                writeln!(out, "BRDA:{line},{block},{side},{count}")?;
            }
        }
        // A line can run without any of its conditions, as when a `match` takes an arm that has no
        // guard. lcov refuses that since 2.3, so the way past them counts as one more branch. To
        // leave them out instead would hide that they were missed.
        // <https://github.com/linux-test-project/lcov/blob/v2.3.1/lib/lcovutil.pm#L7390>
        let runs = count_of(lines, line);
        if runs > 0 && hit(on_line) == 0 {
            writeln!(out, "BRDA:{line},{},0,{runs}", conditions.len())?;
            bypasses += 1;
        }
    }
    writeln!(out, "BRF:{}\nBRH:{}", branches.len() + bypasses, hit(branches) + bypasses)
}

fn count_of(lines: &Items<'_>, line: u32) -> u64 {
    let found = lines.binary_search_by_key(&line, |(place, _)| place.span.start.line);
    found.map_or(0, |position| lines[position].1.count)
}

/// How many of `items` ran.
pub(super) fn hit(items: &Items<'_>) -> usize {
    items.iter().filter(|(_, item)| item.count > 0).count()
}
