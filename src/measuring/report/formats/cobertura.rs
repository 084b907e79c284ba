//! Cobertura's XML, with a class for each file. It holds in-scope lines only.

use std::collections::BTreeMap;
use std::io::{self, Write};

use camino::Utf8Path;
use maud::{Markup, html};

use super::lcov::hit;
use crate::measuring::report::figures::Share;
use crate::measuring::report::{Measurement, printable};
use crate::model::EntityKind;
use crate::model::scope::ScopeStatus;

struct Class<'a> {
    path: &'a str,
    /// Each line's number and count, and the branches on it.
    lines: Vec<(u32, u64, Share)>,
}

pub fn write(
    out: &mut dyn Write,
    measurement: &Measurement<'_>,
    root: &Utf8Path,
) -> io::Result<()> {
    let branches = measurement.by_file(EntityKind::Branch, ScopeStatus::is_in_scope);
    let mut packages = BTreeMap::<&str, Vec<Class<'_>>>::new();
    for (path, lines) in measurement.by_file(EntityKind::Line, ScopeStatus::is_in_scope) {
        let branches = branches.get(path).map_or(&[][..], Vec::as_slice);
        let before = |line| branches.partition_point(|(place, _)| place.span.start.line < line);
        let lines = lines.iter().map(|(place, item)| {
            let line = place.span.start.line;
            let on_line = &branches[before(line)..before(line.saturating_add(1))];
            (line, item.count, Share { covered: hit(on_line), total: on_line.len() })
        });
        let package = measurement.packages.name_of(path).unwrap_or(".");
        packages.entry(package).or_default().push(Class { path, lines: lines.collect() });
    }
    let [lines, branches] = shares(packages.values().flatten());
    let document = html! {
        // The same store gives the same bytes, so there is no time of writing.
        coverage line-rate=(rate(lines)) branch-rate=(rate(branches))
            lines-covered=(lines.covered) lines-valid=(lines.total)
            branches-covered=(branches.covered) branches-valid=(branches.total)
            complexity="0" version=(env!("CARGO_PKG_VERSION")) timestamp="0"
        {
            sources { source { (printable(if root == "" { "." } else { root.as_str() })) } }
            packages {
                @for (name, classes) in &packages {
                    @let [lines, branches] = shares(classes);
                    "\n"
                    package name=(name) line-rate=(rate(lines)) branch-rate=(rate(branches)) complexity="0" {
                        classes { @for file in classes { "\n" (class(file)) } }
                    }
                }
            }
        }
    };
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}", document.into_string())
}

fn class(class: &Class<'_>) -> Markup {
    let path = printable(class.path);
    let [lines, branches] = shares([class]);
    html! {
        class name=(path) filename=(path) line-rate=(rate(lines)) branch-rate=(rate(branches)) complexity="0" {
            methods {}
            lines {
                @for (number, count, Share { covered, total }) in &class.lines {
                    @let conditions = (*total > 0).then(|| format!("{}% ({covered}/{total})", covered * 100 / total));
                    "\n"
                    line number=(number) hits=(count) branch=(*total > 0) condition-coverage=[conditions] {}
                }
            }
        }
    }
}

/// The shares of the lines and of the branches that are covered in `classes`.
fn shares<'a>(classes: impl IntoIterator<Item = &'a Class<'a>>) -> [Share; 2] {
    let [mut lines, mut branches] = [Share::default(); 2];
    for (_, count, on_line) in classes.into_iter().flat_map(|class| &class.lines) {
        lines.add(*count > 0);
        branches.covered += on_line.covered;
        branches.total += on_line.total;
    }
    [lines, branches]
}

fn rate(share: Share) -> f64 {
    share.covered as f64 / share.total.max(1) as f64
}
