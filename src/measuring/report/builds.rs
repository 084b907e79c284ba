//! Several builds of one source as one collection: all their tests, over all their entities.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Error, Result};
use crate::model::{
    Collection, Coverage, Entity, EntityId, EntityKind, Place, Spectrum, Suite, Test,
};

/// Joins `builds`, each of which comes with its name for messages. A test that is in several builds
/// gets the sum of its counts.
pub fn join(builds: Vec<(String, Collection)>) -> Result<Collection> {
    check_sources(&builds)?;
    let mut builds: Vec<_> = builds.into_iter().map(|(_, collection)| collection).collect();
    let suite = joined_suite(&builds);
    let mut coverage = Vec::new();
    for &Coverage { kind, .. } in &builds[0].coverage {
        let parts: Option<Vec<_>> = builds
            .iter()
            .map(|build| {
                let of_kind = build.coverage.iter().find(|coverage| coverage.kind == kind)?;
                Some((&build.suite, of_kind))
            })
            .collect();
        // A kind that only some builds have would give a figure for a part of the tests.
        if let Some(parts) = parts {
            coverage.push(joined_coverage(kind, &parts, &suite));
        }
    }
    let mut first = builds.remove(0);
    if let Some(source) = &mut first.source {
        source.texts.extend(
            builds.into_iter().flat_map(|build| build.source).flat_map(|source| source.texts),
        );
    }
    Ok(Collection { suite, coverage, ..first })
}

/// Refuses builds of different source, as a line and column mean the same only in the same text.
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
            let (other, other_text) = *seen.entry(path).or_insert((name, text));
            if !text.lines().eq(other_text.lines()) {
                return Err(Error::usage(format!("`{path}` differs between {other} and {name}"))
                    .hint("collect every build from the same commit"));
            }
        }
    }
    Ok(())
}

/// Every test of any build. A test that failed in one build has failed.
fn joined_suite(builds: &[Collection]) -> Suite {
    let mut tests = BTreeMap::<_, &Test>::new();
    let mut suite = Suite::default();
    for build in builds {
        for test in &build.suite.tests {
            let kept = tests.entry(&test.name).or_insert(test);
            if test.failed() {
                *kept = test;
            }
        }
        suite.binaries.extend(build.suite.binaries.clone());
        suite.packages.extend(build.suite.packages.clone());
    }
    Suite { tests: tests.into_values().cloned().collect(), ..suite }
}

fn joined_coverage(kind: EntityKind, parts: &[(&Suite, &Coverage)], suite: &Suite) -> Coverage {
    // Where each entity occurs: in which build, and at which index there.
    let mut occurrences = BTreeMap::<Entity, Vec<(usize, usize)>>::new();
    for (part, (_, coverage)) in parts.iter().enumerate() {
        for (index, entity) in coverage.entities.iter().enumerate() {
            occurrences.entry(entity.identity(kind)).or_default().push((part, index));
        }
    }

    let mut new_ids: Vec<_> =
        parts.iter().map(|(_, coverage)| vec![EntityId::new(0); coverage.entities.len()]).collect();
    let mut entities = Vec::new();
    for occurrences in occurrences.values() {
        let mut paths = BTreeSet::new();
        let mut place: Option<Place> = None;
        for &(part, index) in occurrences {
            new_ids[part][index] = EntityId::new(entities.len());
            let (_, coverage) = parts[part];
            let entity = &coverage.entities[index];
            paths.extend(entity.paths());
            place = place.max(entity.place.clone());
        }
        let label = paths.into_iter().collect::<Vec<_>>().join(Entity::PATH_SEPARATOR);
        entities.push(Entity { place, label: label.into() });
    }

    let spectra = suite.tests.iter().map(|test| {
        let runs = parts.iter().zip(&new_ids).filter_map(|((suite, coverage), new_ids)| {
            let spectrum = coverage.spectrum(suite.find(&test.name)?)?;
            Some(spectrum.renumbered(|old| Some(new_ids[old.index()])))
        });
        let runs: Vec<_> = runs.collect();
        (!runs.is_empty()).then(|| Spectrum::sum(&runs))
    });
    Coverage { kind, entities, spectra: spectra.collect() }
}
