//! Building once, and collecting on other machines from a nextest archive.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::built::{self, Built};
use super::{CollectOptions, Collected};
use crate::error::{Error, Result};
use crate::llvm::Mapping;
use crate::model::{BuildSpec, BuildStamp, Prints, Request, SourceTree};
use crate::selecting::changes;
use crate::toolchain::archive::Extracted;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::nextest::NextestOptions;
use crate::toolchain::programs::Programs;
use crate::toolchain::scratch::Scratch;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::{archive, paths};

/// What a collection needs to know of the build in an archive.
#[derive(Serialize, Deserialize)]
struct Contents {
    request: Request,
    root: Utf8PathBuf,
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
) -> Result<()> {
    let Built { build, mut source, stamp, cargo_config, scratch, .. } =
        Built::new(workspace, request, nextest, changes::scan(workspace)?)?;
    let instrumentation = built::instrumentation(workspace, request, &cargo_config)?;
    let mut programs = Programs::new(build.directory(), build.test_binaries());
    let prints = build.programs().into_iter().filter_map(|path| {
        let name = programs.name_of(paths::canonical(&path).as_ref())?;
        let prints = Prints::clone(programs.prints(&name)?);
        Some((name, prints))
    });
    let prints = prints.collect();
    // Whoever collects from the archive has the same source at hand.
    source.withhold(|_| false);
    let (root, packages) = (paths::canonical(workspace.root()), build.packages().clone());
    let label = serde_json::json!(Contents {
        request: request.clone(),
        root,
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

/// The archive decides what was built. Of `wanted` only the filter counts, and the values of
/// `--config` that the archive withholds.
pub fn collect_from_archive(
    file: &Utf8Path,
    workspace: &Workspace,
    wanted: Request,
    nextest: &NextestOptions,
    options: CollectOptions<'_>,
) -> Result<Collected> {
    let scratch = Scratch::claim(workspace, &workspace.own_dir().join("build-archived"))?;
    let extracted = Extracted::new(file, workspace, nextest, &scratch.path)?;
    let Contents { request, root, packages, mut source, stamp, prints } =
        serde_json::from_slice(&extracted.label).map_err(|error| {
            Error::unfinished(format!("cannot read the archive `{file}`: {error}"))
                .hint("make it with this release of cargo-covrel")
        })?;
    let checkout = SourceTree {
        toolchain: source.toolchain.clone(),
        ..changes::scan_again(workspace, &source)?
    };
    if let Some(reason) = source.mismatch(&checkout) {
        return Err(Error::unfinished(format!(
            "the archive `{file}` was built from other source: {reason}"
        ))
        .hint("check out the commit that it was built from"));
    }
    source.restore_from(&checkout);
    source.scanned_at = checkout.scanned_at;
    let mut compilation = wanted.build.compilation;
    compilation.adopt(&request.build.compilation);
    let cargo_config = CargoConfig::with(&compilation)?;
    let build = BuildSpec { compilation, ..request.build };
    let request = &Request { build, filter: wanted.filter, measures: request.measures };
    let build = extracted.into_build(workspace, packages, request, nextest, &scratch.path);
    let built = Built {
        build,
        source,
        stamp,
        cargo_config,
        prints,
        linking: None,
        built_in: root,
        scratch,
    };
    super::measure(workspace, built, options)
}

/// Points the mappings at this checkout, rather than the one that they were built in.
pub(super) fn move_paths(mappings: &mut [Mapping], from: &Utf8Path, to: &Utf8Path) {
    let mut moved = BTreeMap::new();
    for mapping in mappings {
        for region in mapping
            .regions
            .iter_mut()
            .chain(mapping.branches.iter_mut().map(|branch| &mut branch.taken))
        {
            let file = moved.entry(region.file.clone()).or_insert_with_key(|file| {
                Utf8Path::new(&**file)
                    .strip_prefix(from)
                    .map_or_else(|_| file.clone(), |within| to.join(within).as_str().into())
            });
            region.file = file.clone();
        }
    }
}
