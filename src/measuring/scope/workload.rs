//! `workload`: what the user's commands execute.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rustc_hash::FxHashSet;

use super::{ScopeContext, note};
use crate::error::{Error, Result};
use crate::events::{self, Event};
use crate::llvm::catalog::Catalog;
use crate::llvm::{FunctionKey, Mapping};
use crate::measuring::collect::ReaderChoice;
use crate::measuring::collect::reader::Reader;
use crate::measuring::collect::sources::MeasuredFiles;
use crate::model::scope::{ScopeStatus, ScopeStatuses};
use crate::model::{Entity, EntityKind};
use crate::text;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::scratch::Scratch;
use crate::toolchain::workload;
use crate::toolchain::wrapper::{Instrumentation, Purpose};

#[derive(Default)]
pub struct WorkloadRun {
    pub standings: ScopeStatuses,
    pub note: Option<String>,
    /// The words of the examples and tests that ran, whose calls no call graph has.
    pub unmeasured_words: BTreeSet<String>,
}

pub fn observe(context: &ScopeContext<'_>) -> Result<WorkloadRun> {
    let ScopeContext { workspace, request, entities, .. } = *context;
    let branch = entities.contains_key(&EntityKind::Branch);
    let config = CargoConfig::load()?;
    let reused = workspace.reused(&request.measures)?;
    let instrumentation =
        Instrumentation::new(workspace, &reused, &config, Purpose::Counts { branch });
    let scratch = Scratch::claim(workspace, &instrumentation.target_dir)?;
    let profiles = run(context, &instrumentation, &scratch)?;

    let programs = workload::programs(&instrumentation)?;
    let (reader, mut mappings) =
        Reader::new(ReaderChoice::Auto, &config, programs, &profiles, &scratch.path)?;
    // Old builds linger, and their functions must not shape the lines of this one.
    let mut counters = Vec::new();
    reader.counters(&profiles, |key, values| counters.push((key, values.to_vec())))?;
    let ran: FxHashSet<_> = counters.iter().map(|(key, _)| *key).collect();
    mappings.retain(|mapping| ran.contains(&mapping.key));
    let mut sources = MeasuredFiles::scan(workspace, &reused);
    let mut observed = WorkloadRun::default();
    for file in unmeasured_files(&mappings, &counters, &mut sources) {
        let source = text::read(&workspace.root().join(file))?;
        observed.unmeasured_words.extend(text::words(&source).map(str::to_owned));
    }
    let catalog = Catalog::new(mappings, branch, |region| sources.place_of(region), |_| None);
    let mut tally = catalog.tally();
    for (key, values) in &counters {
        tally.add(*key, values);
    }
    let spectra = tally.take();

    for (coverage, spectrum) in catalog.into_coverage().into_iter().zip(spectra) {
        let Some(stored) = entities.get(&coverage.kind) else { continue };
        let executed: Vec<_> =
            spectrum.entities().map(|id| &coverage.entities[id.index()]).collect();
        if coverage.kind == EntityKind::Function {
            observed.note = check_functions(&executed, stored)?;
        }
        let executed: FxHashSet<_> =
            executed.iter().map(|entity| entity.identity(coverage.kind)).collect();
        let standing = |entity: &Entity| {
            let has_run = executed.contains(&entity.identity(coverage.kind));
            if has_run { ScopeStatus::Inside } else { ScopeStatus::Outside }
        };
        observed.standings.insert(coverage.kind, stored.iter().map(standing).collect());
    }
    Ok(observed)
}

/// Runs each command, and returns the profiles that they left.
fn run(
    context: &ScopeContext<'_>,
    instrumentation: &Instrumentation,
    scratch: &Scratch,
) -> Result<Vec<PathBuf>> {
    let mut profiles = Vec::new();
    for command in context.definition.workload() {
        let words = &command.get_ref().0;
        events::emit(Event::RunningWorkload(words));
        let left = workload::run(words, context.workspace, instrumentation, &scratch.path)?;
        if left.is_empty() {
            let error =
                context.definition.error(command, "this workload ran no instrumented program");
            return Err(error.hint(
                "start the program with `cargo run`, directly or from a script, \
                 and leave CARGO_TARGET_DIR and LLVM_PROFILE_FILE as they are set",
            ));
        }
        profiles.extend(left);
    }
    Ok(profiles)
}

/// The files in which an example, a benchmark or test code ran.
fn unmeasured_files<'a>(
    mappings: &'a [Mapping],
    counters: &[(FunctionKey, Vec<u64>)],
    sources: &mut MeasuredFiles,
) -> BTreeSet<&'a str> {
    let executed = counters.iter().filter(|(_, values)| values.iter().any(|&value| value > 0));
    let executed: FxHashSet<_> = executed.map(|(key, _)| *key).collect();
    let executed = mappings.iter().filter(|mapping| executed.contains(&mapping.key));
    let regions = executed.filter_map(|mapping| mapping.regions.first());
    let regions = regions
        .filter(|region| sources.place_of(region).is_none() && sources.is_in_module_tree(region));
    regions.map(|region| &*region.file).collect()
}

/// Entities are joined by place, so a function that has moved or grown would spoil the scope.
fn check_functions(executed: &[&Entity], stored: &[Entity]) -> Result<Option<String>> {
    let places: FxHashSet<_> = stored.iter().map(|function| &function.place).collect();
    let starts: FxHashSet<_> =
        stored.iter().map(|function| function.identity(EntityKind::Function)).collect();
    let paths: BTreeSet<_> = stored.iter().flat_map(Entity::paths).collect();
    let mut absent = Vec::new();
    for function in executed.iter().filter(|function| !places.contains(&function.place)) {
        let has_start = starts.contains(&function.identity(EntityKind::Function));
        let is_shared = function.paths().nth(1).is_some();
        match function.paths().find(|path| paths.contains(path)) {
            Some(path) if !(has_start && is_shared) => {
                return Err(Error::unfinished(format!(
                    "the workload ran another version of `{path}` than the store describes"
                ))
                .hint("run `cargo covrel collect`, with the features that the workload uses"));
            }
            _ if !has_start => absent.extend(function.paths()),
            _ => {}
        }
    }
    let text = "the store lacks code that the workload ran, so no figure counts it";
    Ok(note(text, absent.into_iter()))
}
