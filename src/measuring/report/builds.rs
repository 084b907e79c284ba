//! Several builds of one source as one collection: all their tests, over all their entities.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Error, Result};
use crate::model::{Collection, Coverage, Entity, EntityId, EntityKind, Spectrum, Suite, Test};

/// Each build has a name for messages. A test that is in several has the sum of its counts.
pub fn join(builds: Vec<(String, Collection)>) -> Result<Collection> {
    check_sources(&builds)?;
    let mut builds: Vec<_> = builds.into_iter().map(|(_, collection)| collection).collect();
    let suite = suite(&builds);
    // A kind that only some builds have would give a figure for a part of the tests.
    let coverage = builds[0].coverage.iter().filter_map(|Coverage { kind, .. }| {
        let parts = builds.iter().map(|build| {
            Some((&build.suite, build.coverage.iter().find(|coverage| coverage.kind == *kind)?))
        });
        Some(coverage(*kind, &parts.collect::<Option<Vec<_>>>()?, &suite))
    });
    let coverage = coverage.collect();
    let mut first = builds.remove(0);
    if let Some(source) = &mut first.source {
        source.texts.extend(
            builds.into_iter().flat_map(|build| build.source).flat_map(|source| source.texts),
        );
    }
    Ok(Collection { suite, coverage, ..first })
}

/// Places mean the same only in the same text.
fn check_sources(builds: &[(String, Collection)]) -> Result<()> {
    let mut seen = BTreeMap::new();
    for (name, build) in builds {
        let source = build.source.as_ref().ok_or_else(|| {
            Error::usage(format!(
                "{name} has imported spectra, which do not say which source they describe"
            ))
            .hint("join only builds that `cargo covrel collect` made")
        })?;
        for (path, text) in &source.texts {
            let (other, theirs) = *seen.entry(path).or_insert((name, text));
            if !text.lines().eq(theirs.lines()) {
                return Err(Error::usage(format!("`{path}` differs between {other} and {name}"))
                    .hint("collect every build from the same commit"));
            }
        }
    }
    Ok(())
}

fn suite(builds: &[Collection]) -> Suite {
    let mut tests = BTreeMap::<_, &Test>::new();
    let mut suite = Suite::default();
    for build in builds {
        for test in &build.suite.tests {
            let kept = tests.entry(&test.name).or_insert(test);
            *kept = if test.failed() { test } else { kept };
        }
        suite.binaries.extend(build.suite.binaries.clone());
        suite.packages.extend(build.suite.packages.clone());
    }
    Suite { tests: tests.into_values().cloned().collect(), ..suite }
}

fn coverage(kind: EntityKind, parts: &[(&Suite, &Coverage)], suite: &Suite) -> Coverage {
    let mut alike = BTreeMap::<Entity, Vec<(usize, usize)>>::new();
    for (part, (_, own)) in parts.iter().enumerate() {
        for (index, entity) in own.entities.iter().enumerate() {
            alike.entry(entity.identity(kind)).or_default().push((part, index));
        }
    }
    let mut ids: Vec<_> =
        parts.iter().map(|(_, coverage)| vec![EntityId::new(0); coverage.entities.len()]).collect();
    let entities = alike.values().enumerate().map(|(id, alike)| {
        alike.iter().for_each(|&(part, index)| ids[part][index] = EntityId::new(id));
        let alike = || alike.iter().map(|&(part, index)| &parts[part].1.entities[index]);
        let paths = Vec::from_iter(alike().flat_map(Entity::paths).collect::<BTreeSet<_>>());
        let place = alike().filter_map(|entity| entity.place.clone()).max();
        Entity { place, label: paths.join(Entity::PATH_SEPARATOR).into() }
    });
    let entities = entities.collect();
    let spectra = suite.tests.iter().map(|test| {
        let runs = parts.iter().zip(&ids).filter_map(|((suite, coverage), ids)| {
            let spectrum = coverage.spectrum(suite.find(&test.name)?)?;
            Some(spectrum.renumbered(|old| Some(ids[old.index()])))
        });
        let runs: Vec<_> = runs.collect();
        (!runs.is_empty()).then(|| Spectrum::sum(&runs))
    });
    Coverage { kind, entities, spectra: spectra.collect() }
}
