//! A cache of what cargo works out from the manifests. In a large workspace, each such answer takes cargo
//! a third of a second.

use std::fmt::Debug;
use std::time::SystemTime;

use camino::Utf8PathBuf;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::cargo_config::CargoConfig;
use super::workspace::{Resolved, Workspace};
use super::{inheritance, secret};
use crate::error::Result;
use crate::events;
use crate::model::{Compilation, digest};
use crate::platform::{self, FileVersion};

#[derive(Serialize, Deserialize)]
struct Cached<T> {
    /// A digest of cargo's flags and configuration, and of the members with their targets.
    question: u64,
    /// The lock file and each manifest.
    files: Vec<(Utf8PathBuf, Option<FileVersion>)>,
    answer: T,
}

/// See [`Workspace::resolve`].
pub fn resolve(workspace: &Workspace, triples: &[String], build: &Compilation) -> Result<Resolved> {
    remembered(workspace, build, "resolved", triples, || {
        let resolved = workspace.resolve(triples, build)?;
        Ok((resolved.manifests.clone(), resolved))
    })
}

/// Calls `ask`, unless the cache `name` has an answer to the same `question`. `ask` also returns the files
/// that its answer depends on, and a change to any of them invalidates the cache.
pub(super) fn remembered<T: Serialize + DeserializeOwned>(
    workspace: &Workspace,
    build: &Compilation,
    name: &str,
    question: impl Debug,
    ask: impl FnOnce() -> Result<(Vec<Utf8PathBuf>, T)>,
) -> Result<T> {
    // A setting can name a file, whose changes we would miss.
    if !build.settings()?.is_empty() || !workspace.options.settings.is_empty() {
        let (_, answer) = ask()?;
        return Ok(answer);
    }
    let cache = workspace.own_dir().join("cache").join(name);
    let cargo = std::env::var_os("CARGO").and_then(|path| platform::file_version(path.as_ref()));
    let question = (question, workspace.digest(), CargoConfig::digest(), cargo);
    let question = digest(format!("{question:?}"));
    if let Some(cached) = secret::load::<Cached<T>>(cache.as_ref())
        && cached.question == question
        && cached
            .files
            .iter()
            .all(|(path, version)| platform::file_version(path.as_ref()) == *version)
    {
        return Ok(cached.answer);
    }

    let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let (manifests, answer) = ask()?;
    let in_root = ["Cargo.toml", "Cargo.lock"].map(|name| workspace.root().join(name));
    let is_member = |path: &&Utf8PathBuf| {
        workspace.members().iter().any(|member| member.manifest_path == **path)
    };
    let others = manifests.iter().filter(|path| !is_member(path));
    let of_other_workspaces: Vec<_> =
        others.filter_map(|path| inheritance::workspace_manifest(path)).collect();
    let paths = manifests.into_iter().chain(in_root).chain(of_other_workspaces);
    let files = paths.map(|path| (path.clone(), platform::file_version(path.as_ref())));
    let cached = Cached { question, files: files.collect(), answer };
    // If a file was written just before or while cargo ran, the answer may be for its older contents.
    let is_settled = |(path, version): &(Utf8PathBuf, Option<FileVersion>)| {
        let stamp = path.metadata().ok().and_then(|file| platform::file_stamp(&file));
        version.is_none() || stamp.is_some_and(|stamp| stamp.is_settled_at(started))
    };
    if cached.files.iter().all(is_settled) {
        events::survive("keep what cargo has worked out", secret::save(cache.as_ref(), &cached));
    }
    Ok(cached.answer)
}
