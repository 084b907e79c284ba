//! The workspace's resolved dependencies, kept between commands: cargo takes a third of a second over
//! those of a large one.

use std::time::SystemTime;

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::cargo_config::CargoConfig;
use super::secret;
use super::workspace::{Resolved, Workspace};
use crate::error::Result;
use crate::events;
use crate::model::{Compilation, digest};
use crate::platform::{self, FileVersion};

#[derive(Serialize, Deserialize)]
struct Kept {
    /// A digest of cargo's flags and configuration, and of the members with their targets.
    question: u64,
    /// The lock file and each manifest.
    files: Vec<(Utf8PathBuf, Option<FileVersion>)>,
    resolved: Resolved,
}

/// See [`Workspace::resolve`].
pub fn resolve(workspace: &Workspace, triples: &[String], build: &Compilation) -> Result<Resolved> {
    // A setting can name a file, whose changes we would miss.
    if !build.settings()?.is_empty() || !workspace.options.settings.is_empty() {
        return workspace.resolve(triples, build);
    }
    let cache = workspace.own_dir().join("cache/resolved");
    let cargo = std::env::var_os("CARGO").and_then(|path| platform::file_version(path.as_ref()));
    let question = (triples, workspace.digest(), CargoConfig::digest(), cargo);
    let question = digest(format!("{question:?}"));
    if let Some(kept) = secret::load::<Kept>(cache.as_ref())
        && kept.question == question
        && kept.files.iter().all(|(path, then)| platform::file_version(path.as_ref()) == *then)
    {
        return Ok(kept.resolved);
    }

    let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let resolved = workspace.resolve(triples, build)?;
    let in_root = ["Cargo.toml", "Cargo.lock"].map(|name| workspace.root().join(name));
    let paths = resolved.manifests.iter().cloned().chain(in_root);
    let files = paths.map(|path| (path.clone(), platform::file_version(path.as_ref())));
    let kept = Kept { question, files: files.collect(), resolved };
    let is_settled = |(path, _): &(Utf8PathBuf, _)| {
        let stamp = path.metadata().ok().and_then(|file| platform::file_stamp(&file));
        stamp.is_some_and(|stamp| stamp.is_settled_at(started))
    };
    if kept.files.iter().all(is_settled) {
        events::survive("keep the resolved dependencies", secret::save(cache.as_ref(), &kept));
    }
    Ok(kept.resolved)
}
