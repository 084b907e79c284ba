//! `workload`: what the user's commands execute.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::{Context, entry};
use crate::collect::catalog::Catalog;
use crate::collect::reader::Reader;
use crate::collect::sources::Sources;
use crate::collect::{ReaderChoice, Scratch};
use crate::console;
use crate::error::{Error, Result};
use crate::model::scope::{Standing, Standings};
use crate::model::{Entity, EntityKind};
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::workload;
use crate::toolchain::wrapper::{Instrumentation, Purpose};

pub fn observe(context: &Context<'_>, notes: &mut Vec<String>) -> Result<Standings> {
    let Context { workspace, request, definition, entities, .. } = *context;
    let branch = entities.contains_key(&EntityKind::Branch);
    let (config, reused) = (CargoConfig::load()?, workspace.reused(request)?);
    let instrumentation =
        Instrumentation::new(workspace, &reused, &config, Purpose::Counts { branch });
    let scratch = Scratch::claim(&instrumentation.target_dir)?;
    let mut profiles = Vec::new();
    for command in definition.workload() {
        let words = &command.get_ref().0;
        console::status("Running", format!("`{}`", words.join(" ")));
        let left = workload::run(words, workspace, &instrumentation, &scratch.path)?;
        if left.is_empty() {
            return Err(definition
                .error(command, "this workload ran no instrumented program")
                .hint(
                    "start the program with `cargo run`, directly or from a script, \
                 and leave CARGO_TARGET_DIR and LLVM_PROFILE_FILE as they are set",
                ));
        }
        profiles.extend(left);
    }

    let programs = workload::programs(&instrumentation)?;
    let (reader, mappings) =
        Reader::new(ReaderChoice::Auto, &config, programs, &profiles, &scratch.path)?;
    // Old builds linger, and their functions must not shape the lines of this one.
    let mut counters = Vec::new();
    reader.counters(&profiles, |key, values| counters.push((key, values.to_vec())))?;
    let ran: FxHashSet<_> = counters.iter().map(|(key, _)| *key).collect();
    let mappings = mappings.into_iter().filter(|mapping| ran.contains(&mapping.key)).collect();
    let mut sources = Sources::scan(workspace, &reused);
    let catalog = Catalog::new(mappings, branch, |region| sources.place_of(region), |_| None);
    let mut tally = catalog.tally();
    counters.iter().for_each(|(key, values)| tally.add(*key, values));
    let spectra = tally.take();

    let mut standings = Standings::new();
    for (coverage, spectrum) in catalog.into_coverage().into_iter().zip(spectra) {
        let Some(stored) = entities.get(&coverage.kind) else { continue };
        let executed: Vec<_> =
            spectrum.entities().map(|id| &coverage.entities[id.index()]).collect();
        if coverage.kind == EntityKind::Function {
            notes.extend(check_functions(&executed, stored)?);
        }
        let executed: FxHashSet<_> = executed.iter().map(|e| identity(coverage.kind, e)).collect();
        let standing = |entity| match executed.contains(&identity(coverage.kind, entity)) {
            true => Standing::Inside,
            false => Standing::Outside,
        };
        standings.insert(coverage.kind, stored.iter().map(standing).collect());
    }
    Ok(standings)
}

/// A function's label and its end depend on which instances a build has.
pub(super) fn identity(kind: EntityKind, entity: &Entity) -> Entity {
    let mut entity = entity.clone();
    if let (EntityKind::Function, Some(place)) = (kind, &mut entity.place) {
        (place.span.end, entity.label) = (place.span.start, "".into());
    }
    entity
}

/// Entities are joined by place, so a function that has moved or grown would spoil the scope.
fn check_functions(executed: &[&Entity], stored: &[Entity]) -> Result<Option<String>> {
    let places: FxHashSet<_> = stored.iter().map(|function| &function.place).collect();
    let starts: FxHashSet<_> = stored.iter().map(|f| identity(EntityKind::Function, f)).collect();
    let paths: BTreeSet<_> = stored.iter().flat_map(Entity::paths).collect();
    let mut absent = Vec::new();
    for function in executed.iter().filter(|function| !places.contains(&function.place)) {
        let has_start = starts.contains(&identity(EntityKind::Function, function));
        let is_shared = function.paths().nth(1).is_some();
        match function.paths().find(|path| paths.contains(path)) {
            Some(path) if !(has_start && is_shared) => {
                return Err(Error::unfinished(format!(
                    "the workload ran another version of `{path}` than the store describes"
                ))
                .hint("run `cargo covrel collect`, with the features that the workload uses"));
            }
            _ => absent.extend(function.paths().filter(|_| !has_start)),
        }
    }
    let text = "the store lacks code that the workload ran, so no figure counts it";
    Ok(entry::note(text, absent.into_iter()))
}
