//! Codecov's own JSON. A line has the share of its regions that ran, so partial lines show.

use std::collections::BTreeMap;
use std::io::{self, Write};

use camino::Utf8Path;

use crate::measuring::report::Measurement;
use crate::measuring::report::figures::Share;
use crate::model::EntityKind;
use crate::model::scope::ScopeStatus;
use crate::toolchain::paths::joined;

pub fn write(
    out: &mut dyn Write,
    measurement: &Measurement<'_>,
    root: &Utf8Path,
) -> io::Result<()> {
    let regions = measurement.by_file(EntityKind::Region, ScopeStatus::is_in_scope);
    let mut files = BTreeMap::new();
    for (path, lines) in measurement.by_file(EntityKind::Line, ScopeStatus::is_in_scope) {
        let mut shares = BTreeMap::<u32, Share>::new();
        for (place, region) in regions.get(path).into_iter().flatten() {
            for number in place.span.lines() {
                shares.entry(number).or_default().add(region.count > 0);
            }
        }
        let mut fractions = BTreeMap::new();
        for (place, line) in &lines {
            let number = place.span.start.line;
            let whole_line = Share { covered: 1, total: 1 };
            let Share { covered, total } = shares.get(&number).copied().unwrap_or(whole_line);
            // A panic can leave a region before this line.
            let covered = if line.count > 0 { covered } else { 0 };
            fractions.insert(number, format!("{covered}/{total}"));
        }
        files.insert(joined(root, path).into_string(), fractions);
    }
    serde_json::to_writer(&mut *out, &BTreeMap::from([("coverage", files)]))?;
    writeln!(out)
}
