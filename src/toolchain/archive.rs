//! Creating and extracting nextest archives of an instrumented build. We add one file of ours, the label.
//! <https://nexte.st/docs/ci-features/archiving/>

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use nextest_metadata::BinaryListSummary;

use super::nextest::{self, Build, NextestOptions};
use super::output_file;
use super::process::{self, Stdout};
use super::workspace::Workspace;
use super::wrapper::Instrumentation;
use crate::error::{Error, Result};
use crate::model::{BuildSpec, Request, Suite};

const LABEL: &str = "covrel-archive.json";

/// Archives a build that is up to date. [`Extracted::label`] gives `label` back.
pub fn create(
    file: &Utf8Path,
    label: &[u8],
    workspace: &Workspace,
    build: &BuildSpec,
    options: &NextestOptions,
    instrumentation: &Instrumentation,
    scratch: &Utf8Path,
) -> Result<()> {
    fs_err::write(instrumentation.target_dir.join(LABEL), label)?;
    // nextest writes a draft, because it would replace a symbolic link, and leave half an archive if it
    // is killed. The draft has the same name, from which nextest takes the format.
    let draft = scratch.join(file.file_name().unwrap_or_default());
    let mut command = nextest::nextest("archive", &options.config.with_archived(LABEL), scratch)?;
    command.arg(format!("--archive-file={draft}"));
    nextest::add_build_flags(&mut command, workspace, build, options)?;
    instrumentation.apply(&mut command, scratch)?;
    let status = process::relayed(&mut command, Stdout::Captured)?.status;
    if !status.success() {
        return Err(nextest::failure(status));
    }
    let mut draft = fs_err::File::open(draft)?;
    output_file::replace(file, |out| std::io::copy(&mut draft, out).map(drop))
}

/// An archive that has been extracted into a scratch directory.
pub struct Extracted {
    target_dir: Utf8PathBuf,
    binaries: BinaryListSummary,
    pub label: Vec<u8>,
}

impl Extracted {
    pub fn new(
        file: &Utf8Path,
        workspace: &Workspace,
        options: &NextestOptions,
        scratch: &Utf8Path,
    ) -> Result<Self> {
        const HINT: &str = "make the archive with `cargo covrel archive`";
        if !file.is_file() {
            return Err(Error::usage(format!("the archive `{file}` does not exist")).hint(HINT));
        }
        super::nextest_version::check()?;
        let mut command = nextest::nextest("list", &options.config, scratch)?;
        command.arg("--list-type=binaries-only").arg(format!("--archive-file={file}"));
        command
            .arg(format!("--extract-to={scratch}"))
            .arg(format!("--workspace-remap={}", workspace.root()));
        let (mut binaries, _) = nextest::listing::<BinaryListSummary>(&mut command)?;

        // The listing has the paths that the binaries were built at.
        let target_dir = scratch.join("target");
        let built_in =
            std::mem::replace(&mut binaries.rust_build_meta.target_directory, target_dir.clone());
        for binary in binaries.rust_binaries.values_mut() {
            let relative =
                binary.binary_path.strip_prefix(&built_in).unwrap_or(&binary.binary_path);
            binary.binary_path = target_dir.join(relative);
        }
        let label = fs_err::read(target_dir.join(LABEL)).map_err(|_| {
            Error::usage(format!("the archive `{file}` is not instrumented")).hint(HINT)
        })?;
        Ok(Self { target_dir, binaries, label })
    }

    /// `packages` are as [`Build::packages`] gave them when the archive was made.
    pub fn into_build(
        self,
        workspace: &Workspace,
        packages: BTreeMap<String, Vec<String>>,
        request: &Request,
        options: &NextestOptions,
        scratch: &Utf8Path,
    ) -> Build {
        let Self { target_dir, binaries, .. } = self;
        let reuse_flags = vec![
            format!("--binaries-metadata={target_dir}/nextest/binaries-metadata.json"),
            format!("--cargo-metadata={target_dir}/nextest/cargo-metadata.json"),
            format!("--target-dir-remap={target_dir}"),
            format!("--workspace-remap={}", workspace.root()),
        ];
        Build::existing(
            request,
            options,
            scratch,
            binaries,
            Suite::new(Vec::new(), workspace.binaries(), packages),
            reuse_flags,
        )
    }
}
