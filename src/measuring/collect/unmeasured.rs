//! Telling the user what a collection could not measure.

use crate::error::{Error, Result};
use crate::llvm::Mapping;
use crate::model::{BuildSpec, SourceTree, TestName};
use crate::passes::inputs::Paths;
use crate::toolchain::workspace::Workspace;
use crate::{events, text};

/// `unknown` names each test that has no spectra though it should, with the reason. The suite has so
/// many `tests`.
pub fn warn_of_unknown(unknown: &[String], tests: usize) -> Result<()> {
    if unknown.is_empty() {
        return Ok(());
    }
    let names = text::some_of(unknown);
    if unknown.len() == tests {
        return Err(Error::unfinished(format!("no test left a profile that can be read:{names}"))
            .hint("tests must run on this machine, with LLVM_PROFILE_FILE left as it is set"));
    }
    let count = text::count(unknown.len(), "test");
    events::warn(format!(
        "coverage is unknown for {count}, which every selection will put first:{names}"
    ));
    Ok(())
}

/// A collection that has found none of its source must not pass for one of nothing.
pub fn refuse_unknown_paths(mappings: &[Mapping], workspace: &Workspace) -> Result<()> {
    let files = || mappings.iter().filter_map(|mapping| Some(&*mapping.regions.first()?.file));
    match files().next() {
        Some(file) if !files().any(|file| workspace.root().join(file).exists()) => {
            Err(Error::usage(format!(
                "the compiler names only files that do not exist, such as `{file}`"
            ))
            .hint("leave `--remap-path-prefix` and `--remap-path-scope` out of your rustflags"))
        }
        _ => Ok(()),
    }
}

pub fn warn_of_other_build<'a>(tests: impl Iterator<Item = &'a TestName>) {
    let names = text::some_of(tests);
    if !names.is_empty() {
        events::warn(format!(
            "these tests start a program from the ordinary target directory, which is neither rebuilt \
             nor measured; have them use `env!(\"CARGO_BIN_EXE_NAME\")`:{names}"
        ));
    }
}

pub fn note_doctests(workspace: &Workspace, build: &BuildSpec, source: &SourceTree) {
    let paths = Paths::new(workspace);
    let members =
        workspace.members().iter().filter(|member| build.packages.contains(member.name.as_str()));
    let libraries = members.flat_map(|member| &member.targets).filter(|target| target.doctest);
    let mut directories =
        libraries.filter_map(|library| paths.relative(library.src_path.parent()?));
    let files_in = |directory: String| {
        source.texts.iter().filter(move |(path, _)| path.starts_with(&directory))
    };
    if directories.any(|directory| files_in(directory).any(|(_, text)| has_doctest(text))) {
        events::note("doctests are left out, as in nextest; `--doctests` takes them in");
    }
}

fn has_doctest(source: &str) -> bool {
    let documentation = source
        .lines()
        .filter_map(|line| ["///", "//!"].iter().find_map(|mark| line.trim().strip_prefix(mark)));
    let fences = documentation.filter_map(|line| line.trim().strip_prefix("```"));
    let is_run = |word: &str| {
        ["rust", "should_panic", "no_run", "compile_fail"].contains(&word)
            || word.starts_with("edition")
    };
    fences.step_by(2).any(|opening| text::words(opening).all(is_run))
}
