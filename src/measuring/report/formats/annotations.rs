//! The lines that no test runs, in the forms that GitHub and GitLab show on a diff: those that have
//! changed, or all of them if no revision is given.

use std::collections::BTreeMap;
use std::io::{self, Write};

use camino::Utf8Path;
use serde_json::json;

use crate::measuring::report::gaps::Missed;
use crate::measuring::report::{Report, printable};
use crate::text;
use crate::toolchain::paths::joined;

struct Annotation<'a> {
    /// The file's path from the top of the repository.
    path: String,
    first: u32,
    last: u32,
    function: Option<&'a str>,
    message: String,
}

/// Writes workflow commands for GitHub Actions. `prefix` is the path from the top of the repository
/// to the workspace.
pub fn github(out: &mut dyn Write, report: &Report<'_>, prefix: &Utf8Path) -> io::Result<()> {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    for Annotation { path, first, last, message, .. } in annotations(report, prefix) {
        let file = data(&path).replace(':', "%3A").replace(',', "%2C");
        let message = data(&message);
        writeln!(
            out,
            "::warning file={file},line={first},endLine={last},title=Not tested::{message}"
        )?;
    }
    Ok(())
}

/// Writes a Code Quality report for GitLab.
pub fn gitlab(out: &mut dyn Write, report: &Report<'_>, prefix: &Utf8Path) -> io::Result<()> {
    let mut ranks = BTreeMap::new();
    let mut issues = Vec::new();
    for Annotation { path, first, last, function, message } in annotations(report, prefix) {
        // GitLab shows one issue for each fingerprint, and takes a new fingerprint for a new issue.
        // So the fingerprint holds no line number, which an edit further up would change.
        let rank: &mut usize = ranks.entry((path.clone(), function)).or_default();
        *rank += 1;
        issues.push(json!({
            "description": message,
            "check_name": "covrel-not-tested",
            "fingerprint": text::digest(json!([path, function, rank]).to_string()),
            "severity": "minor",
            "location": { "path": path, "lines": { "begin": first, "end": last } },
        }));
    }
    serde_json::to_writer_pretty(&mut *out, &issues)?;
    writeln!(out)
}

/// The missed ranges, with the largest first, as GitHub shows only the first few of a step.
fn annotations<'a>(
    report: &'a Report<'_>,
    prefix: &Utf8Path,
) -> impl Iterator<Item = Annotation<'a>> {
    let ranges = report.changed.as_ref().map_or(&report.missed, |changed| &changed.gaps);
    Missed::worst_first(ranges).into_iter().filter_map(move |range| {
        let (first, last) = range.first_line.zip(range.last_line)?;
        let path = joined(prefix, range.path);
        if path.starts_with("..") {
            return None;
        }
        let lines =
            if first < last { format!("lines {first}-{last}") } else { format!("line {first}") };
        let within =
            range.function.map(|name| format!(", in {}", printable(name))).unwrap_or_default();
        let path = path.as_str().replace(std::path::MAIN_SEPARATOR, "/");
        Some(Annotation {
            path,
            first,
            last,
            function: range.function,
            message: format!("No test runs {lines}{within}"),
        })
    })
}
