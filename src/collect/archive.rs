//! Building once, and collecting on other machines from a nextest archive.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::{CollectOptions, Collected, Job, Scratch};
use crate::changes;
use crate::error::{Error, Result};
use crate::llvm::Mapping;
use crate::model::{Request, Source};
use crate::toolchain::archive::{self, Extracted};
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::nextest::NextestOptions;
use crate::toolchain::workspace::{self, Workspace};

/// What a collection needs to know of the build in an archive.
#[derive(Serialize, Deserialize)]
struct Label {
    request: Request,
    branch: bool,
    root: Utf8PathBuf,
    packages: BTreeMap<String, Vec<String>>,
    source: Source,
    texts: BTreeMap<String, String>,
}

pub fn create_archive(
    file: &Utf8Path,
    workspace: &Workspace,
    request: &Request,
    nextest: &NextestOptions,
    branch: bool,
) -> Result<()> {
    let instrumentation =
        super::instrumentation(workspace, request, &CargoConfig::for_request(request)?, branch)?;
    let scratch = Scratch::claim(&instrumentation.target_dir)?;
    let (build, mut source) =
        super::build(workspace, request, nextest, &instrumentation, &scratch.path)?;
    let (root, packages, texts) = (
        workspace::canonical(workspace.root()),
        build.packages().clone(),
        std::mem::take(&mut source.texts),
    );
    let label = serde_json::json!(Label {
        request: request.clone(),
        branch,
        root,
        packages,
        source,
        texts
    });
    archive::create(
        file,
        label.to_string().as_bytes(),
        workspace,
        request,
        nextest,
        &instrumentation,
        &scratch.path,
    )
}

/// Only the filters of `wanted` count; the archive decides what was built.
pub fn collect_from_archive(
    file: &Utf8Path,
    workspace: &Workspace,
    wanted: Request,
    nextest: &NextestOptions,
    options: CollectOptions<'_>,
) -> Result<Collected> {
    let claim = Scratch::claim(&workspace.own_dir().join("build-archived"))?;
    let scratch = &claim.path;
    let extracted = Extracted::new(file, workspace, nextest, scratch)?;
    let Label { request, branch, root, packages, source, texts } =
        serde_json::from_slice(&extracted.label).map_err(|error| {
            Error::unfinished(format!("cannot read the archive `{file}`: {error}"))
                .hint("make it with this release of cargo-covrel")
        })?;
    let source = Source { texts, ..source };
    let checkout =
        Source { toolchain: source.toolchain.clone(), ..changes::scan_again(workspace, &source)? };
    if let Some(reason) = source.mismatch(&checkout) {
        return Err(Error::unfinished(format!(
            "the archive `{file}` was built from other source: {reason}"
        ))
        .hint("check out the commit that it was built from"));
    }
    let Request { filtersets, default_filter, run_ignored, .. } = wanted;
    let request = &Request { filtersets, default_filter, run_ignored, ..request };
    let (options, cargo_config) =
        (CollectOptions { branch, ..options }, &CargoConfig::for_request(request)?);
    let build = extracted.into_build(workspace, packages, request, nextest, scratch);
    Job { workspace, request, nextest, options, cargo_config, scratch, built_in: &root }
        .measure(build, source)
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
