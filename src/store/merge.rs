//! Joining the shards of one collection.

use std::collections::BTreeMap;

use crate::model::{Collection, Origin, Suite, Test};
use crate::passes::inventory::Inventory;

pub const OTHER_ENTITIES: &str = "their entities differ";

/// Why two inventories are not parts of one, if they are not.
pub fn mismatch(a: &Inventory, b: &Inventory) -> Option<String> {
    if let (Some(request_a), Some(request_b)) = (a.origin.request(), b.origin.request())
        && request_a != request_b
    {
        return Some("they were collected with different flags".to_owned());
    }
    if let (Origin::Collected { shards: Some(a), .. }, Origin::Collected { shards: Some(b), .. }) =
        (&a.origin, &b.origin)
        && (a.scheme != b.scheme || a.total != b.total)
    {
        return Some(format!(
            "one is from `{}:N/{}` and the other from `{}:N/{}`",
            a.scheme, a.total, b.scheme, b.total
        ));
    }
    if let Some(difference) = a.source.mismatch(&b.source) {
        return Some(difference);
    }
    (a.layout.files() != b.layout.files()).then(|| OTHER_ENTITIES.to_owned())
}

/// Joins two inventories without a [`mismatch`]. Where both have a test, the later one's counts.
pub fn join(earlier: Inventory, mut later: Inventory) -> Inventory {
    if let (Origin::Collected { shards: before, .. }, Origin::Collected { shards, .. }) =
        (&earlier.origin, &mut later.origin)
    {
        // `None` stands for a whole collection, which the result is if either of the two is.
        *shards = match (before.clone(), shards.take()) {
            (Some(mut joined), Some(more)) => {
                joined.present.extend(more.present);
                joined.if_incomplete()
            }
            _ => None,
        };
    }
    later.suite = join_suites(earlier.suite, later.suite);
    later.stamp.is_settled &= earlier.stamp == later.stamp;
    for (binary, earlier) in earlier.checks {
        let check = later.checks.entry(binary).or_default();
        check.records.extend(earlier.records);
        check.broken.extend(earlier.broken);
        // Each shard may have built its own programs.
        check.programs.retain(|name, version| earlier.programs.get(name) == Some(version));
    }
    later
}

/// Joins imported spectra. Returns `None` if they have [other entities](OTHER_ENTITIES).
pub fn join_imported(earlier: &Collection, later: &Collection) -> Option<Collection> {
    let suite = join_suites(earlier.suite.clone(), later.suite.clone());
    let mut coverage = later.coverage.clone();
    if earlier.coverage.len() != coverage.len() {
        return None;
    }
    for (old, new) in earlier.coverage.iter().zip(&mut coverage) {
        if old.kind != new.kind || old.entities != new.entities {
            return None;
        }
        let spectrum = |test: &Test| match later.suite.find(&test.name) {
            Some(id) => new.spectrum(id).cloned(),
            None => old.spectrum(earlier.suite.find(&test.name)?).cloned(),
        };
        new.spectra = suite.tests.iter().map(spectrum).collect();
    }
    Some(Collection { origin: Origin::Imported, suite, coverage, source: None })
}

fn join_suites(earlier: Suite, mut later: Suite) -> Suite {
    let tests = earlier.tests.into_iter().chain(later.tests);
    let tests: BTreeMap<_, _> = tests.map(|test| (test.name.clone(), test)).collect();
    later.binaries.extend(earlier.binaries);
    later.packages.extend(earlier.packages);
    Suite { tests: tests.into_values().collect(), ..later }
}
