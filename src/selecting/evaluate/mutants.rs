//! A fault matrix from cargo-mutants: each mutant that a test catches is a fault.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use camino::Utf8PathBuf;
use serde::Serialize;

use super::faults::{NamedMatrix, distinct};
use crate::error::{Error, Result};
use crate::events::{self, Event};
use crate::model::{SourceTree, Suite};
use crate::passes::inputs;
use crate::text;
use crate::toolchain::mutants;
use crate::toolchain::mutants::{CargoMutants, MutantFate};

/// The most mutants for one call of cargo-mutants, which compiles a pattern for each.
const MUTANTS_PER_CALL: usize = 500;

/// What became of each mutant, by its name.
pub type MutantFates = BTreeMap<String, MutantFate>;

/// What became of the mutants. Only those that were caught are faults.
#[derive(Default, Serialize)]
pub struct Census {
    pub caught: usize,
    pub missed: usize,
    pub unviable: usize,
    /// They hung or crashed the run, so it is not known which tests catch them.
    pub unfinished: usize,
}

impl Display for Census {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { caught, missed, unviable, unfinished } = self;
        let mutants = text::count(caught + missed + unviable + unfinished, "mutant");
        write!(
            f,
            "{mutants}: {caught} caught, {missed} missed, {unviable} did not build, \
             {unfinished} hung or crashed the run"
        )
    }
}

/// Tests `size` of the workspace's mutants. Those that have been tested on the same source are
/// reused.
pub fn sample(
    tool: &CargoMutants<'_>,
    size: usize,
    seed: u64,
    suite: &Suite,
) -> Result<MutantFates> {
    let mut names = tool.list()?;
    let total = names.len();
    // A larger sample has the smaller one in it, so its work is not lost.
    names.sort_by_cached_key(|name| text::digest(format!("{seed} {name}")));
    names.dedup();
    names.truncate(size);

    let directory = directory(tool)?;
    let mut verdicts = MutantFates::new();
    let mut outputs = (0..).map(|call| directory.join(call.to_string())).peekable();
    while let Some(output) = outputs.next_if(|output| output.exists()) {
        // A call that was killed early left nothing to read. Its mutants are tested again.
        if let Some(out) = events::survive("read earlier mutants", mutants::read(&output, suite)) {
            verdicts.extend(out.fates);
        }
    }
    let pending: Vec<_> = names.iter().filter(|name| !verdicts.contains_key(*name)).collect();
    let tested = names.len() - pending.len();
    events::emit(Event::MutantsSampled { chosen: names.len(), all: total, tested });
    for (batch, output) in pending.chunks(MUTANTS_PER_CALL).zip(outputs) {
        tool.test(batch, &output)?;
        verdicts.extend(mutants::read(&output, suite)?.fates);
    }
    let sampled = names.into_iter().map(|name| {
        verdicts.remove_entry(&name).ok_or_else(|| {
            Error::unfinished(format!("cargo-mutants did not test `{name}`"))
                .hint("run this command again to go on from where it stopped")
        })
    });
    sampled.collect()
}

/// Turns the caught mutants into a fault matrix, and counts the others.
pub fn matrix(verdicts: MutantFates, suite: &Suite) -> Result<(NamedMatrix, Census)> {
    let mut matrix = NamedMatrix::new();
    let mut census = Census::default();
    for (mutant, verdict) in verdicts {
        match verdict {
            MutantFate::Missed => census.missed += 1,
            MutantFate::Unviable => census.unviable += 1,
            MutantFate::Unfinished => census.unfinished += 1,
            MutantFate::Caught(names) => {
                let tests = names.iter().map(|name| {
                    suite.find(name).ok_or_else(|| {
                        Error::usage(format!("`{name}` caught `{mutant}`, but is not in the store"))
                            .hint(
                                "run `cargo covrel collect` on the same source and the same tests",
                            )
                    })
                });
                let tests = distinct(tests.collect::<Result<_>>()?);
                matrix.insert(mutant, tests);
                census.caught += 1;
            }
        }
    }
    Ok((matrix, census))
}

/// Where the results for this source, compiler and flags are kept.
fn directory(tool: &CargoMutants<'_>) -> Result<Utf8PathBuf> {
    let SourceTree { mut texts, toolchain, .. } = inputs::scan(tool.workspace, [])?;
    texts.remove("covrel.toml");
    let key = text::digest(serde_json::json!([tool.settings()?, toolchain, texts]).to_string());
    Ok(tool.workspace.own_dir().join("mutants").join(&key[..16]))
}
