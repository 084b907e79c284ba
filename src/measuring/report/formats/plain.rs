//! The report for a terminal: as tables, or as the source with its counts.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};

use super::for_log;
use crate::measuring::report::sections::{Section, SectionRow};
use crate::measuring::report::{Detail, Measurement, Report};
use crate::model::EntityKind;
use crate::model::scope::ScopeStatus;
use crate::text::table::Table;

/// A partition's row is the widest: its name, three figures, and two for each kind of entity.
const COLUMNS: usize = 12;

/// The totals come last, where a terminal leaves them in sight.
pub fn write(out: &mut dyn Write, report: &Report<'_>, detail: Detail) -> io::Result<()> {
    let mut is_cut = false;
    for section in report.details().iter().chain(&report.changes()) {
        let rows = section.shown(detail, section.brief);
        if !rows.is_empty() {
            is_cut |= rows.len() < section.rows.len();
            writeln!(out, "{}\n{}", section.title_for(rows), table(section, rows))?;
        }
    }
    let mut remarks = Vec::new();
    if is_cut {
        remarks.push("`--full` shows every row, and `--open` the source.".to_owned());
    }
    remarks.extend(report.remarks(|name| format!("`{name}`")));
    for remark in &remarks {
        writeln!(out, "{}", for_log(remark))?;
    }
    if !remarks.is_empty() {
        writeln!(out)?;
    }
    let totals = report.totals_section();
    write!(out, "{}\n{}", for_log(&report.title(str::to_owned)), table(&totals, &totals.rows))
}

fn table(section: &Section, rows: &[SectionRow]) -> Table<COLUMNS> {
    let cell =
        |cells: &[String], column: usize| for_log(cells.get(column).map_or("", String::as_str));
    let padded = |cells: &[String]| -> [String; COLUMNS] {
        std::array::from_fn(|column| cell(cells, column))
    };
    let mut table = Table::new(padded(&section.headings).each_ref().map(String::as_str));
    for row in rows {
        table.row(padded(&row.cells).each_ref().map(|cell| cell as &dyn Display));
    }
    table
}

/// Writes each line of each file, after its number and, if the line counts, how often it ran.
pub fn write_source(
    out: &mut dyn Write,
    measurement: &Measurement<'_>,
    sources: &BTreeMap<&str, String>,
) -> io::Result<()> {
    for (path, lines) in measurement.by_file(EntityKind::Line, ScopeStatus::is_in_scope) {
        let Some(source) = sources.get(path) else { continue };
        let counts: BTreeMap<u32, u64> =
            lines.iter().map(|(place, line)| (place.span.start.line, line.count)).collect();
        writeln!(out, "{}:", for_log(&measurement.packages.shown(path)))?;
        for (text, number) in source.lines().zip(1..) {
            let count = counts.get(&number).map(u64::to_string).unwrap_or_default();
            let text = text.replace('\t', "    ");
            writeln!(out, "{}", for_log(&format!("{number:>5}|{count:>7}|{text}")))?;
        }
        writeln!(out)?;
    }
    Ok(())
}
