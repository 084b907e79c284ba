//! Joining the shards of one collection.

use std::collections::BTreeMap;

use crate::model::{Collection, Origin, Suite, Test};
use crate::passes::inventory::Inventory;

pub const OTHER_ENTITIES: &str = "their entities differ";

/// Why two inventories are not parts of one, if they are not.
pub fn mismatch(a: &Inventory, b: &Inventory) -> Option<String> {
    let difference = match (&a.origin, &b.origin) {
        (Origin::Collected { request: a, .. }, Origin::Collected { request: b, .. }) if a != b => {
            Some("they were collected with different flags".to_owned())
        }
        (Origin::Collected { shards: Some(a), .. }, Origin::Collected { shards: Some(b), .. })
            if (&a.scheme, a.total) != (&b.scheme, b.total) =>
        {
            Some(format!(
                "one is from `{}:N/{}` and the other from `{}:N/{}`",
                a.scheme, a.total, b.scheme, b.total
            ))
        }
        _ => a.source.mismatch(&b.source),
    };
    difference.or_else(|| (a.layout.files() != b.layout.files()).then(|| OTHER_ENTITIES.to_owned()))
}

/// Joins two inventories without a [`mismatch`]. Where both have a test, the later one's counts.
pub fn join(earlier: Inventory, mut later: Inventory) -> Inventory {
    if let (Origin::Collected { shards: before, .. }, Origin::Collected { shards, .. }) =
        (&earlier.origin, &mut later.origin)
    {
        *shards = before.clone().zip(shards.take()).and_then(|(mut all, more)| {
            all.present.extend(more.present);
            all.if_incomplete()
        });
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

/// Joins imported spectra. `None` if they have [other entities](OTHER_ENTITIES).
pub fn join_imported(earlier: &Collection, later: &Collection) -> Option<Collection> {
    let suite = join_suites(earlier.suite.clone(), later.suite.clone());
    let mut coverage = later.coverage.clone();
    if earlier.coverage.len() != coverage.len() {
        return None;
    }
    for (old, new) in earlier.coverage.iter().zip(&mut coverage) {
        if (old.kind, &old.entities) != (new.kind, &new.entities) {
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
