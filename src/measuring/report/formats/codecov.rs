//! Codecov's own JSON. A line has the share of its regions that ran, so partial lines show.

use std::collections::BTreeMap;
use std::io::{self, Write};

use camino::Utf8Path;

use crate::measuring::report::Measurement;
use crate::measuring::report::figures::Share;
use crate::model::EntityKind;
use crate::model::scope::Standing;
use crate::toolchain::paths::joined;

pub fn write(
    out: &mut dyn Write,
    measurement: &Measurement<'_>,
    root: &Utf8Path,
) -> io::Result<()> {
    let [lines, regions] = [EntityKind::Line, EntityKind::Region]
        .map(|kind| measurement.by_file(kind, Standing::is_in_scope));
    let files = lines.into_iter().map(|(path, lines)| {
        let mut shares = BTreeMap::<u32, Share>::new();
        for (place, region) in regions.get(path).into_iter().flatten() {
            place
                .span
                .lines()
                .for_each(|line| shares.entry(line).or_default().add(region.count > 0));
        }
        let lines = lines.iter().map(|(place, line)| {
            let number = place.span.start.line;
            let alone = Share { covered: usize::from(line.count > 0), total: 1 };
            let Share { covered, total } = shares.get(&number).copied().unwrap_or(alone);
            // A panic can leave a region before this line.
            let covered = if line.count > 0 { covered } else { 0 };
            (number, format!("{covered}/{total}"))
        });
        (joined(root, path).into_string(), BTreeMap::from_iter(lines))
    });
    serde_json::to_writer(&mut *out, &BTreeMap::from([("coverage", BTreeMap::from_iter(files))]))?;
    writeln!(out)
}
