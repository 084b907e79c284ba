//! Running a user's command so that whatever cargo builds for it is instrumented.

use std::cmp::Reverse;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::Stdio;

use camino::{Utf8Path, Utf8PathBuf};

use super::process;
use super::workspace::Workspace;
use super::wrapper::{Instrumentation, PROFILE_NAME};
use crate::error::{Error, Result};

/// How many lines of a failed workload's output are shown. More would bury the error.
const LINES_SHOWN: usize = 200;

/// Runs a command in the workspace root, and returns the profiles that its programs left.
pub fn run(
    words: &[String],
    workspace: &Workspace,
    instrumentation: &Instrumentation,
    scratch: &Utf8Path,
) -> Result<Vec<PathBuf>> {
    let profiles = tempfile::tempdir_in(scratch)?.keep();
    let mut command = match words {
        [program, rest @ ..] if program == "cargo" => process::cargo_for(rest),
        [program, ..] if program.contains('/') => {
            process::command([workspace.root().join(program)])?
        }
        _ => process::command(words.first())?,
    };
    instrumentation.apply(&mut command, scratch)?;
    // One file keeps both streams in order. A pipe would also make us wait for a child that outlives
    // the command.
    let mut log = tempfile::tempfile_in(scratch)?;
    command.args(&words[1..]).current_dir(workspace.root());
    command.env("LLVM_PROFILE_FILE", profiles.join(PROFILE_NAME));
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    let status = process::output(&mut command)?.status;
    if !status.success() {
        let mut output = Vec::new();
        log.rewind()?;
        log.read_to_end(&mut output)?;
        let output = String::from_utf8_lossy(&output);
        let lines: Vec<_> = output.lines().collect();
        let tail = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
        let message = format!("the workload `{}` failed ({status}):\n{tail}", words.join(" "));
        return Err(Error::unfinished(message.trim_end_matches([':', '\n']))
            .hint("make it succeed when run in the workspace root, with nothing on stdin"));
    }
    fs_err::read_dir(profiles)?.map(|entry| Ok(entry?.path())).collect()
}

/// The programs and dynamic libraries of an instrumented build, newest first. An older one may
/// have been built from other source.
pub fn programs(instrumentation: &Instrumentation) -> Result<Vec<Utf8PathBuf>> {
    let mut found = Vec::new();
    let mut pending = vec![instrumentation.target_dir.clone()];
    while let Some(directory) = pending.pop() {
        for entry in directory.read_dir_utf8()? {
            let entry = entry?;
            let name = entry.file_name();
            let metadata = entry.metadata()?;
            let is_code =
                matches!(entry.path().extension(), None | Some("exe" | "dll" | "so" | "dylib"));
            if name.starts_with('.') || ["incremental", "tmp"].contains(&name) {
                continue;
            }
            if metadata.is_dir() {
                pending.push(entry.into_path());
            } else if metadata.is_file() && is_code && is_object(entry.path())? {
                found.push((Reverse(metadata.modified()?), entry.into_path()));
            }
        }
    }
    found.sort();
    Ok(found.into_iter().map(|(_, path)| path).collect())
}

fn is_object(path: &Utf8Path) -> Result<bool> {
    Ok(object::FileKind::parse(&object::ReadCache::new(fs_err::File::open(path)?)).is_ok())
}
