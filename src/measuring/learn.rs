//! Recordings of real use from instrumented programs: either from a command that we run, or from
//! profiles that a program has left behind.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitStatus;

use camino::{Utf8Path, Utf8PathBuf};
use rustc_hash::FxHashMap;

use super::collect::ReaderChoice;
use super::collect::reader::Reader;
use crate::error::{Error, Result};
use crate::events::{self, Event};
use crate::selecting::usage::recording::{CountedFile, Recording};
use crate::toolchain::attended::{self, Attended, Ended};
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::scratch::Scratch;
use crate::toolchain::workload;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::wrapper::{Instrumentation, Purpose};

/// What a command executed, and how it ended.
pub struct Observed {
    pub recording: Recording,
    /// `None` if the command succeeded or was stopped.
    pub failure: Option<ExitStatus>,
}

/// Runs a command on the instrumented workspace, until it ends or is interrupted.
pub fn observe(workspace: &Workspace, attended: &Attended<'_>) -> Result<Observed> {
    let config = CargoConfig::load()?;
    let purpose = Purpose::Counts { branch: false };
    let instrumentation = Instrumentation::new(workspace, &[], &config, purpose);
    let scratch = Scratch::claim(workspace, &instrumentation.target_dir)?;
    let command = attended.prepare(workspace, &instrumentation, &scratch.path)?;
    events::emit(Event::RunningWorkload(attended.words));
    let Ended { profiles, failure } = attended::run(command, &scratch.path)?;
    if profiles.is_empty() {
        let error = "no program of this workspace ran";
        return Err(match failure {
            Some(status) => {
                Error::unfinished(format!("the command failed ({status}), and {error}"))
            }
            None => Error::unfinished(error).hint(
                "start one with `cargo run` or by its name alone, directly or from a script; \
                 a path in a script leads to the build without counters",
            ),
        });
    }
    let programs = workload::programs(&instrumentation)?;
    let mut files = read(&profiles, programs, ReaderChoice::Auto, &scratch.path)?;
    // What ran has just been built, so no function has moved. Functions of old builds could seem
    // to.
    for file in files.values_mut() {
        file.functions.clear();
    }
    Ok(Observed { recording: Recording::Counted(files), failure })
}

/// Adds up `profiles`, which `programs` wrote. The counts are keyed by the path of the source file.
pub fn read(
    profiles: &[PathBuf],
    programs: Vec<Utf8PathBuf>,
    choice: ReaderChoice,
    scratch: &Utf8Path,
) -> Result<BTreeMap<String, CountedFile>> {
    let (reader, mappings) =
        Reader::new(choice, &CargoConfig::load()?, programs, profiles, scratch)?;
    let mut counters = FxHashMap::<_, Vec<u64>>::default();
    reader.counters(profiles, |key, values| {
        let sums = counters.entry(key).or_insert_with(|| vec![0; values.len()]);
        for (sum, value) in sums.iter_mut().zip(values) {
            *sum = sum.saturating_add(*value);
        }
    })?;
    if !counters.is_empty() && !mappings.iter().any(|mapping| counters.contains_key(&mapping.key)) {
        return Err(Error::usage(format!(
            "`{}` was written by another program",
            profiles[0].display()
        ))
        .hint("name the very build that wrote it, which has `-C instrument-coverage`"));
    }
    let mut files = BTreeMap::<String, CountedFile>::new();
    let mut operands = Vec::new();
    for mapping in &mappings {
        let values = counters.get(&mapping.key).map_or(&[][..], Vec::as_slice);
        let count = mapping.formulas.evaluate(values, &mut operands);
        for (index, region) in mapping.regions.iter().enumerate() {
            let file = files.entry(region.file.to_string()).or_default();
            file.add(region.span, count(region.count));
            if index == 0 {
                file.functions.insert((region.span.start.line, mapping.symbol.clone()));
            }
        }
    }
    Ok(files)
}
