//! Joining the shards of one collection.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Collection, Evidence, Ledger, Origin};

/// Why two collections are not parts of one, if they are not.
pub fn mismatch(a: &Collection, b: &Collection) -> Option<String> {
    let difference = match (&a.origin, &b.origin) {
        (Origin::Imported, Origin::Imported) => None,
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
        (Origin::Collected { .. }, Origin::Collected { .. }) => {
            a.source.as_ref().zip(b.source.as_ref()).and_then(|(a, b)| a.mismatch(b))
        }
        _ => Some("one was imported and the other collected".to_owned()),
    };
    let entities = |collection: &'_ Collection| {
        collection.coverage.iter().map(|coverage| coverage.kind).collect::<Vec<_>>()
    };
    let has_same_entities = entities(a) == entities(b)
        && a.coverage.iter().zip(&b.coverage).all(|(a, b)| a.entities == b.entities);
    difference.or_else(|| (!has_same_entities).then(|| "their entities differ".to_owned()))
}

/// Joins two collections without a [`mismatch`]. Where both have a test, the later one's counts.
pub fn join(mut earlier: Collection, mut later: Collection) -> Collection {
    if let (Origin::Collected { shards: before, .. }, Origin::Collected { shards, .. }) =
        (&earlier.origin, &mut later.origin)
    {
        *shards = before.clone().zip(shards.take()).and_then(|(mut all, more)| {
            all.present.extend(more.present);
            all.if_incomplete()
        });
    }
    let (mut rows, mut ledger, mut outdated) =
        (BTreeMap::new(), Ledger::default(), BTreeSet::new());
    for part in [&mut earlier, &mut later] {
        let mut spectra: Vec<_> = part
            .coverage
            .iter_mut()
            .map(|coverage| std::mem::take(&mut coverage.spectra).into_iter())
            .collect();
        let Evidence { ground, of_tests } = &part.evidence;
        let translate = ledger.adopt(ground);
        outdated.extend(ground.outdated.iter().map(|&at| ground.facts[at].clone()));
        for (test, facts) in std::mem::take(&mut part.suite.tests).into_iter().zip(of_tests) {
            let own: Vec<_> = spectra.iter_mut().map(|kind| kind.next().flatten()).collect();
            rows.insert(test.name.clone(), (test, own, facts.as_ref().map(&translate)));
        }
    }
    let mut sets = Vec::new();
    for (test, spectra, facts) in rows.into_values() {
        sets.push(facts);
        later.suite.tests.push(test);
        later
            .coverage
            .iter_mut()
            .zip(spectra)
            .for_each(|(coverage, spectrum)| coverage.spectra.push(spectrum));
    }
    let mut stamp = later.evidence.ground.build;
    stamp.is_settled &= earlier.evidence.ground.build == stamp;
    later.evidence = ledger.finish(&sets, stamp, |fact| outdated.contains(fact));
    later.suite.binaries.extend(earlier.suite.binaries);
    later.suite.packages.extend(earlier.suite.packages);
    later
}
