//! Building once, and collecting on other machines from a nextest archive.

use std::collections::BTreeMap;
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::built::{self, Built};
use super::session::Session;
use crate::error::{Error, Result};
use crate::llvm::Mapping;
use crate::model::{BuildSpec, Key, Measures, Moves, Prints, Request, Shard, SourceTree};
use crate::passes::code::Programs;
use crate::passes::inputs;
use crate::passes::inventory::BuildStamp;
use crate::toolchain::archive::Extracted;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::nextest::NextestOptions;
use crate::toolchain::scratch::Scratch;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::{archive, paths, secret};

/// What a collection needs to know of the build in an archive.
#[derive(Serialize, Deserialize)]
struct Contents {
    request: Request,
    root: Utf8PathBuf,
    /// See [`dependencies`].
    dependencies: BTreeMap<String, String>,
    packages: BTreeMap<String, Vec<String>>,
    source: SourceTree,
    stamp: BuildStamp,
    /// By the names that [`Programs`] has.
    prints: BTreeMap<String, Prints>,
}

pub fn create_archive(
    file: &Utf8Path,
    workspace: &Workspace,
    request: &Request,
    nextest: &NextestOptions,
    source: SourceTree,
) -> Result<()> {
    let Built { build, mut source, stamp, cargo_config, scratch, .. } =
        Built::new(workspace, request, nextest, source, None)?;
    let instrumentation = built::instrumentation(workspace, request, &cargo_config)?;
    let mut programs = Programs::new(build.directory(), build.test_binaries());
    let prints = build.programs().into_iter().filter_map(|path| {
        let name = programs.name_of(paths::canonical(&path).as_ref())?;
        let prints = Prints::clone(programs.prints(&name)?);
        Some((name, prints))
    });
    let prints = prints.collect();
    // Whoever collects from the archive has the same source at hand.
    source.seal(|path| path.ends_with(".rs"), secret::key());
    source.withhold_texts();
    let root = paths::canonical(workspace.root());
    let packages = build.packages().clone();
    let label = serde_json::json!(Contents {
        request: request.clone(),
        root,
        dependencies: dependencies(workspace, request)?,
        packages,
        source,
        stamp,
        prints
    });
    archive::create(
        file,
        label.to_string().as_bytes(),
        workspace,
        &request.build,
        nextest,
        &instrumentation,
        &scratch.path,
    )
}

impl Session {
    /// The archive decides what was built. Of `wanted` only the filter counts, and the values of
    /// `--config` that the archive withholds.
    pub fn of_archive(
        file: &Utf8Path,
        workspace: &Workspace,
        wanted: Request,
        nextest: &NextestOptions,
        shard: Option<&Shard>,
    ) -> Result<Self> {
        let scratch = Scratch::claim(workspace, &workspace.own_dir().join("build-archived"))?;
        let extracted = Extracted::new(file, workspace, nextest, &scratch.path)?;
        let Contents { request, root, dependencies: built_with, packages, source, stamp, prints } =
            serde_json::from_slice(&extracted.label).map_err(|error| {
                Error::unfinished(format!("cannot read the archive `{file}`: {error}"))
                    .hint("make it with this release of cargo-covrel")
            })?;
        let source = held_against_checkout(source, workspace, file)?;
        let mut compilation = wanted.build.compilation;
        compilation.adopt(&request.build.compilation);
        let cargo_config = CargoConfig::with(&compilation)?;
        let build = BuildSpec { compilation, ..request.build };
        let measures =
            Measures { reused: workspace.reused_here(&request.measures)?, ..request.measures };
        let request = &Request { build, filter: wanted.filter, measures };
        let mut moves = Moves::of_packages(&built_with, &dependencies(workspace, request)?);
        moves.add(&root, workspace.root());
        let build = extracted.into_build(workspace, packages, request, nextest, &scratch.path);
        let built = Built {
            build,
            source,
            stamp,
            cargo_config,
            prints,
            linking: None,
            moves,
            scratch,
            is_unfiltered: true,
            seconds: 0.0,
        };
        Self::new(workspace, built, shard, None)
    }
}

/// The `source` of an archive, with what it withholds taken from the checkout. Fails if they differ.
fn held_against_checkout(
    mut source: SourceTree,
    workspace: &Workspace,
    archive: &Utf8Path,
) -> Result<SourceTree> {
    let checkout = inputs::scan(workspace, source.hashes.keys().map(String::as_str))?;
    // The archive's compiler need not be on this machine.
    let mut sealed = SourceTree { toolchain: source.toolchain.clone(), ..checkout.clone() };
    sealed.has_private_flags = false;
    sealed.seal(|path| path.ends_with(".rs"), secret::key());
    if let Some(reason) = source.mismatch(&sealed) {
        return Err(Error::unfinished(format!(
            "the archive `{archive}` was built from other source: {reason}"
        ))
        .hint("check out the commit that it was built from"));
    }
    let has_private_flags = Key::is_sealed(&source.toolchain);
    source.unseal(&checkout, secret::key());
    source.restore_from(&checkout);
    let SourceTree { scanned_at, tracked, .. } = checkout;
    Ok(SourceTree { scanned_at, tracked, has_private_flags, ..source })
}

/// The names of those that are measured, by their directories as the compiler is given them.
fn dependencies(workspace: &Workspace, request: &Request) -> Result<BTreeMap<String, String>> {
    let named = workspace.reused(&request.measures)?.into_iter().filter_map(|package| {
        Some((package.manifest_path.parent()?.to_string(), package.name.to_string()))
    });
    Ok(named.collect())
}

/// Points the mappings at this machine's files, rather than those that they were built from.
pub(super) fn move_paths(mappings: &mut [Mapping], moves: &Moves) {
    let mut moved = BTreeMap::<_, Arc<str>>::new();
    for Mapping { regions, branches, .. } in mappings {
        for region in regions.iter_mut().chain(branches.iter_mut().map(|branch| &mut branch.taken))
        {
            let file = moved.entry(region.file.clone());
            region.file = file.or_insert_with_key(|file| moves.apply(file).into()).clone();
        }
    }
}
