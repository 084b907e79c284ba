//! The build that a call graph is read from: nothing is optimized, inlined or linked.

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::Message;

use super::process::{self, Stdout};
use super::workspace::{Workspace, binary_kind};
use super::wrapper::Instrumentation;
use crate::error::{Error, Exit, Result};
use crate::model::{BuildSpec, Target};

/// Builds the libraries, programs and tests, and returns the object files and archives that hold
/// their code. Tests count because they may hold the only instances of a generic function.
pub fn build(
    workspace: &Workspace,
    build: &BuildSpec,
    instrumentation: &Instrumentation,
    scratch: &Utf8Path,
) -> Result<Vec<Utf8PathBuf>> {
    let mut command = process::cargo();
    workspace.options.apply(command.args(["build", "--message-format=json-render-diagnostics"]));
    command.args(workspace.package_flags(&build.packages));
    command.args(target_flags(workspace, build));

    let mut compilation = build.compilation.clone();
    let profile = compilation.profile.take().unwrap_or_else(|| "test".to_owned());
    command.args(compilation.flags()?);
    command.arg(format!("--profile={profile}"));
    for setting in ["lto=false", "debug=false", "split-debuginfo='off'"] {
        command.arg(format!("--config=profile.{profile}.{setting}"));
    }
    instrumentation.apply(&mut command, scratch)?;
    command.env("CARGO_INCREMENTAL", "0");

    let output = process::relayed(&mut command, Stdout::Captured)?;
    if !output.status.success() {
        return Err(Error::new(
            Exit::BuildFailed,
            "the code could not be built for its call graph",
        )
        .hint(
            "mend what is reported above; this build also compiles code that nothing uses\n\
             a scope of `workload` alone needs no call graph",
        ));
    }
    let mut files = Vec::new();
    for message in Message::parse_stream(&output.stdout[..]) {
        let Message::CompilerArtifact(artifact) = message? else { continue };
        files.extend(artifact.executable);
        files.extend(artifact.filenames.into_iter().filter(|f| f.extension() == Some("rlib")));
    }
    // Cargo reports them as they finish.
    files.sort();
    Ok(files)
}

/// The flags that choose the targets. They add the library itself, because its unit tests lack the
/// calls that `cfg(test)` turns off.
fn target_flags(workspace: &Workspace, build: &BuildSpec) -> BTreeSet<String> {
    let mut flags: BTreeSet<_> = build.targets.iter().map(Target::flag).collect();
    if flags.is_empty() {
        flags.insert("--tests".to_owned());
    }
    flags.insert("--bins".to_owned());
    let members = workspace.members().iter().filter(|m| build.packages.contains(m.name.as_str()));
    let targets = || members.clone().flat_map(|member| &member.targets);
    // A static library is often firmware, which builds for the host only as a test.
    if targets().any(|target| binary_kind(target) == Some("lib"))
        && !targets().any(|target| target.is_staticlib())
    {
        flags.insert("--lib".to_owned());
    }
    flags
}
