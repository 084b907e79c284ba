//! Notes on the last build in a directory. Cargo goes by dates and by what it is told, so it can take old
//! output for fresh. These notes tell us when it would.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::events;
use crate::model::{Access, Compilation, SourceTree, digest};
use crate::passes::fact::State;
use crate::passes::inputs::Files;
use crate::passes::variables;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::inputs::script_output;
use crate::toolchain::reading::ANY_VARIABLE;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::wrapper::Instrumentation;
use crate::toolchain::{build_script, relocation, secret, side_file};

/// What the last build in a directory was made from.
#[derive(Default, Serialize, Deserialize)]
pub struct LastBuild {
    pub started: Duration,
    pub hashes: BTreeMap<String, String>,
    /// The files that it has read. Git may ignore some, and then no scan finds them.
    pub inputs: BTreeSet<String>,
    /// The states of what macros have read without telling cargo.
    pub untold: BTreeMap<String, State>,
    /// A digest of each variable that macros have read without telling cargo.
    pub untold_variables: BTreeMap<String, u64>,
    /// What each build script was seen to read, by its `OUT_DIR`.
    pub scripts: BTreeMap<PathBuf, ScriptInputs>,
}

/// What one build script was seen to read.
#[derive(Serialize, Deserialize)]
pub struct ScriptInputs {
    pub files: BTreeMap<String, State>,
    pub variables: BTreeMap<String, u64>,
    /// See [`Inputs::is_untold_assumed`](crate::toolchain::inputs::Inputs::is_untold_assumed).
    pub is_assumed: bool,
}

impl LastBuild {
    /// Cargo builds each profile and each platform apart.
    pub fn path(instrumentation: &Instrumentation, compilation: &Compilation) -> Utf8PathBuf {
        let key = digest(format!("{:?}", (&compilation.profile, &compilation.target)));
        instrumentation.target_dir.join(format!("{}{key:x}", relocation::LAST_BUILD))
    }

    /// Makes cargo run each build script again for which something has changed that it has read.
    pub fn rerun_scripts(&self, workspace: &Workspace, config: &CargoConfig) -> Result<()> {
        let mut files = None;
        for (out_dir, script) in &self.scripts {
            // The whole environment sorts first, and any other name says more.
            let changed = first_changed_file(&script.files, &mut files, workspace)
                .or_else(|| changed_variables(&script.variables, config).next_back());
            if let Some(changed) = changed {
                events::debug(format!("a build script runs again, as `{changed}` has changed"));
                side_file::remove(&script_output(out_dir))?;
                // It can take minutes to make its output afresh, which a mere guess is not worth.
                if !script.is_assumed && changed != ANY_VARIABLE {
                    build_script::forget_output(out_dir)?;
                }
            }
        }
        Ok(())
    }

    /// Why cargo, which goes by dates and by what it is told, would take old programs for fresh.
    pub fn misleads_cargo(
        &self,
        workspace: &Workspace,
        source: &SourceTree,
        config: &CargoConfig,
    ) -> Option<String> {
        let is_old = |path: &str| {
            let modified = workspace.root().join(path).metadata().and_then(|file| file.modified());
            modified.is_ok_and(|modified| modified <= SystemTime::UNIX_EPOCH + self.started)
        };
        let differs = |path: &String, hash| source.hashes.get(path).is_some_and(|now| now != hash);
        if let Some((path, _)) =
            self.hashes.iter().find(|(path, hash)| differs(path, *hash) && is_old(path))
        {
            return Some(format!("`{path}` has changed, but has an old date"));
        }
        if let Some(name) = changed_variables(&self.untold_variables, config).next() {
            return Some(format!(
                "`${name}` has changed, and a macro reads it without telling cargo"
            ));
        }
        let path = first_changed_file(&self.untold, &mut None, workspace)?;
        Some(format!("`{path}` has changed, and a macro reads it without telling cargo"))
    }
}

/// `files` is made only once a file must be looked at, and can serve several calls.
fn first_changed_file<'a>(
    states: &'a BTreeMap<String, State>,
    files: &mut Option<Files>,
    workspace: &Workspace,
) -> Option<&'a String> {
    let (path, _) = states.iter().find(|(path, state)| {
        let files = files.get_or_insert_with(|| Files::new(workspace));
        !state.holds(path, files.digest(path.as_ref(), Access::Opened), secret::key())
    })?;
    Some(path)
}

/// In the order of their names.
fn changed_variables<'a>(
    digests: &'a BTreeMap<String, u64>,
    config: &CargoConfig,
) -> impl DoubleEndedIterator<Item = &'a String> {
    let has_changed = |(name, then): &(&String, &u64)| value_digest(name, config) != **then;
    digests.iter().filter(has_changed).map(|(name, _)| name)
}

/// A script or a macro gets a variable from the user, or from cargo's `[env]`.
/// <https://doc.rust-lang.org/cargo/reference/config.html#env>
fn value_digest(variable: &str, config: &CargoConfig) -> u64 {
    let mut of_cargo = config.variable_names();
    of_cargo.retain(|name| name == variable || variable == ANY_VARIABLE);
    let definitions: Vec<_> =
        of_cargo.iter().map(|name| (name, config.definition_of(name))).collect();
    digest(format!("{:?} {definitions:?}", variables::value(variable)))
}

pub fn value_digests(variables: &BTreeSet<String>, config: &CargoConfig) -> BTreeMap<String, u64> {
    variables.iter().map(|name| (name.clone(), value_digest(name, config))).collect()
}
