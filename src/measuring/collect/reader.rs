//! The two ways to read coverage maps and profiles: our own readers, or LLVM's tools.

use std::path::PathBuf;

use camino::{Utf8Path, Utf8PathBuf};
use rustc_hash::FxHashSet;

use crate::error::{Error, Result};
use crate::events;
use crate::llvm::{FunctionKey, Mapping, Unreadable, coverage_map, export_json, raw_profile};
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::llvm_tools::LlvmTools;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum ReaderChoice {
    /// The built-in reader, or llvm-cov for a format that it does not know
    #[default]
    Auto,
    /// llvm-profdata and llvm-cov, which are far slower
    LlvmCov,
}

pub enum Reader {
    BuiltIn,
    LlvmCov { tools: LlvmTools, programs: Vec<Utf8PathBuf>, scratch: Utf8PathBuf },
}

impl Reader {
    /// Picks a reader that knows the format of `programs` and of the profiles in `samples`, and
    /// reads the programs' mappings with it.
    pub fn new(
        choice: ReaderChoice,
        config: &CargoConfig,
        programs: Vec<Utf8PathBuf>,
        samples: &[PathBuf],
        scratch: &Utf8Path,
    ) -> Result<(Self, Vec<Mapping>)> {
        if choice == ReaderChoice::Auto {
            match built_in_mappings(&programs, samples)? {
                Ok(mappings) => return Ok((Self::BuiltIn, mappings)),
                Err(format) => {
                    events::warn(format!("{format}; using llvm-cov, which is far slower"))
                }
            }
        }
        let tools = LlvmTools::find(config)?;
        let functions = export_json::read(&tools.export(&[], &programs, scratch)?)
            .map_err(unreadable_export)?;
        let mappings = functions.into_iter().map(|(mapping, _)| mapping).collect();
        Ok((Self::LlvmCov { tools, programs, scratch: scratch.to_owned() }, mappings))
    }

    /// Calls `visit` with the counters of each function in one test's profiles.
    pub fn counters(
        &self,
        profiles: &[PathBuf],
        mut visit: impl FnMut(FunctionKey, &[u64]),
    ) -> Result<()> {
        if profiles.is_empty() {
            return Err(Error::unfinished("it left no profile"));
        }
        match self {
            Self::BuiltIn => profiles.iter().try_for_each(|profile| {
                raw_profile::read(&fs_err::read(profile)?, &mut visit).map_err(|problem| {
                    Error::unfinished(format!("its profile cannot be read: {problem}"))
                })
            }),
            Self::LlvmCov { tools, programs, scratch } => {
                // llvm-profdata would take an empty file for a program that ran nothing.
                if profiles
                    .iter()
                    .any(|profile| profile.metadata().is_ok_and(|file| file.len() == 0))
                {
                    return Err(Error::unfinished("its profile is empty"));
                }
                let json = tools.export(profiles, programs, scratch)?;
                for (mapping, counters) in export_json::read(&json).map_err(unreadable_export)? {
                    visit(mapping.key, &counters);
                }
                Ok(())
            }
        }
    }
}

/// The inner error is a format that is not known.
fn built_in_mappings(
    programs: &[Utf8PathBuf],
    samples: &[PathBuf],
) -> Result<Result<Vec<Mapping>, Unreadable>> {
    if let Some(format) = unknown_profile_format(samples)? {
        return Ok(Err(format));
    }
    let mut mappings = Vec::new();
    let mut seen = FxHashSet::default();
    for program in programs {
        match mappings_of(program, |key| seen.insert(key))? {
            Ok(more) => mappings.extend(more),
            Err(format) => return Ok(Err(format)),
        }
    }
    Ok(Ok(mappings))
}

pub(super) fn unknown_profile_format(samples: &[PathBuf]) -> Result<Option<Unreadable>> {
    for sample in samples {
        if let Err(format @ Unreadable::Unsupported(_)) =
            raw_profile::read(&fs_err::read(sample)?, |_, _| ())
        {
            return Ok(Some(format));
        }
    }
    Ok(None)
}

/// Those that are `wanted`. The inner error is a format that is not known.
pub(super) fn mappings_of(
    program: &Utf8Path,
    wanted: impl FnMut(FunctionKey) -> bool,
) -> Result<Result<Vec<Mapping>, Unreadable>> {
    // Debug information makes up most of a test binary, and is not read.
    let file = object::ReadCache::new(fs_err::File::open(program)?);
    match coverage_map::read(&file, wanted) {
        Err(problem @ Unreadable::Damaged(_)) => Err(Error::unfinished(format!(
            "cannot read the coverage map of `{program}`: {problem}"
        ))
        .hint("try `cargo covrel collect --reader llvm-cov`")),
        read => Ok(read),
    }
}

fn unreadable_export(problem: Unreadable) -> Error {
    Error::unfinished(format!("cannot read the output of `llvm-cov export`: {problem}"))
}
