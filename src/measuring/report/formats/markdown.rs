//! GitHub's Markdown, for a comment on a pull request or a job's summary.

use std::io::{self, Write};

use crate::measuring::report::sections::{Section, SectionRow};
use crate::measuring::report::{Detail, Report};
use crate::text::markdown::{clipped, code};

/// A comment holds 65,536 characters. This leaves room for a few lines of the user's own.
const BYTES: usize = 64_000;
/// The most rows of a table. Fewer are shown if the comment would be too long.
const ROWS: usize = 100;

/// Writes the report. One that is brief or a summary is cut to fit into a comment.
pub fn write(out: &mut dyn Write, report: &Report<'_>, detail: Detail) -> io::Result<()> {
    let sections = [report.changes(), report.details()];
    let mut rows = ROWS;
    let mut text = document(report, &sections, detail, rows);
    if matches!(detail, Detail::Brief | Detail::Summary) {
        while text.len() > BYTES && rows > 0 {
            rows = rows * 3 / 4;
            text = document(report, &sections, detail, rows);
        }
        // Only notes can be too long by now. Half a line could leave a code span open.
        if text.len() > BYTES {
            let fitting = &text[..text.floor_char_boundary(BYTES)];
            let last_line_break = fitting.rfind('\n').unwrap_or(0);
            text.truncate(last_line_break + 1);
        }
    }
    out.write_all(text.as_bytes())
}

fn document(
    report: &Report<'_>,
    [changes, details]: &[Vec<Section>; 2],
    detail: Detail,
    rows: usize,
) -> String {
    let totals = report.totals_section();
    let mut blocks = vec![format!("## {}", report.title(code)), table(&totals, &totals.rows)];
    blocks.extend(report.remarks(code));
    for note in &report.notes {
        // An indented block is shown as it is.
        let lines = note.lines().map(|line| format!("    {}", clipped(line)));
        blocks.push(lines.collect::<Vec<_>>().join("\n"));
    }
    let mut is_cut = false;
    for (sections, state) in [(changes, " open"), (details, "")] {
        if detail == Detail::Summary {
            break;
        }
        for section in sections {
            let rows = section.shown(detail, rows);
            is_cut |= rows.len() < section.rows.len();
            let title = section.title_for(rows);
            let table = table(section, rows);
            blocks.push(format!(
                "<details{state}><summary>{title}</summary>\n\n{table}\n\n</details>"
            ));
        }
    }
    if is_cut {
        blocks.push("`cargo covrel report --full` shows every row.".to_owned());
    }
    blocks.join("\n\n") + "\n\n"
}

fn table(Section { headings, .. }: &Section, rows: &[SectionRow]) -> String {
    let line = |cells: Vec<&str>| format!("| {} |", cells.join(" | "));
    let rule = |heading: &String| if heading.starts_with('>') { "--:" } else { "---" };
    let mut lines = vec![
        line(headings.iter().map(|heading| heading.trim_start_matches('>')).collect()),
        line(headings.iter().map(rule).collect()),
    ];
    for row in rows {
        let cells = row.cells.iter().zip(headings).map(|(cell, heading)| {
            if heading.starts_with('>') { cell.clone() } else { code(cell).replace('|', "\\|") }
        });
        let cells: Vec<String> = cells.collect();
        lines.push(line(cells.iter().map(String::as_str).collect()));
    }
    lines.join("\n")
}
