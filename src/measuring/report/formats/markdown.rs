//! GitHub's Markdown, for a comment on a pull request or a job's summary.

use std::io::{self, Write};

use super::for_log;
use crate::measuring::report::sections::{Row, Section};
use crate::measuring::report::{Detail, Report};

/// A comment holds 65,536 characters. This leaves room for a few lines of the user's own.
const BYTES: usize = 64_000;
/// The rows of a table, if all then fits.
const ROWS: usize = 100;
/// Characters of one name or one line of a note.
const LONGEST: usize = 300;

/// A brief or summary report always fits a comment.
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
            text.truncate(text[..text.floor_char_boundary(BYTES)].rfind('\n').unwrap_or(0) + 1);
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
        blocks.push(Vec::from_iter(lines).join("\n"));
    }
    let mut is_cut = false;
    for (sections, state) in [(changes, " open"), (details, "")] {
        for section in sections.iter().filter(|_| detail != Detail::Summary) {
            let rows = section.shown(detail, rows);
            is_cut |= rows.len() < section.rows.len();
            let (title, table) = (section.title_for(rows), table(section, rows));
            blocks.push(format!(
                "<details{state}><summary>{title}</summary>\n\n{table}\n\n</details>"
            ));
        }
    }
    blocks.extend(is_cut.then(|| "`cargo covrel report --full` shows every row.".to_owned()));
    blocks.join("\n\n") + "\n\n"
}

fn table(Section { headings, .. }: &Section, rows: &[Row]) -> String {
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
        lines.push(line(Vec::from_iter(cells).iter().map(String::as_str).collect()));
    }
    lines.join("\n")
}

/// A code span that no backtick in the text can end.
fn code(text: &str) -> String {
    let text = clipped(text);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, gap) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    if text.is_empty() { text } else { format!("{fence}{gap}{text}{gap}{fence}") }
}

fn clipped(text: &str) -> String {
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => for_log(&text[..end]) + "…",
        None => for_log(text),
    }
}
