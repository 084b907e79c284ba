//! Telling the user what a collection could not measure.

use std::collections::BTreeSet;
use std::path::PathBuf;

use camino::Utf8PathBuf;

use crate::changes::Paths;
use crate::error::Result;
use crate::model::{Request, Source};
use crate::toolchain::workspace::Workspace;
use crate::{console, text};

/// The profiles that programs drop in their working directory when their environment is cleared.
pub struct Strays {
    directories: BTreeSet<Utf8PathBuf>,
    earlier: BTreeSet<PathBuf>,
}

impl Strays {
    /// Notes those that are there before the tests run, and so are not ours.
    pub fn before(workspace: &Workspace, source: &Source) -> Self {
        let directories = source
            .hashes
            .keys()
            .map(|file| workspace.root().join(file).with_file_name(""))
            .collect();
        Self { earlier: find(&directories), directories }
    }

    pub fn remove(self) -> Result<()> {
        let strays = &find(&self.directories) - &self.earlier;
        if !strays.is_empty() {
            console::warn(format!(
                "the counts of {} are lost: tests started them with the environment cleared; pass LLVM_PROFILE_FILE on",
                text::count(strays.len(), "program run")
            ));
        }
        Ok(strays.iter().try_for_each(fs_err::remove_file)?)
    }
}

fn find(directories: &BTreeSet<Utf8PathBuf>) -> BTreeSet<PathBuf> {
    let entries = directories.iter().flat_map(fs_err::read_dir).flatten().flatten();
    let is_stray = |name: &str| name.starts_with("default_") && name.ends_with(".profraw");
    entries
        .filter(|entry| entry.file_name().to_str().is_some_and(is_stray))
        .map(|entry| entry.path())
        .collect()
}

pub fn note_doctests(workspace: &Workspace, request: &Request, source: &Source) {
    let paths = Paths::new(workspace);
    let members =
        workspace.members().iter().filter(|member| request.packages.contains(member.name.as_str()));
    let libraries = members.flat_map(|member| &member.targets).filter(|target| target.doctest);
    let mut directories =
        libraries.filter_map(|library| paths.relative(library.src_path.parent()?));
    let files_in = |directory: String| {
        source.texts.iter().filter(move |(path, _)| path.starts_with(&directory))
    };
    if directories.any(|directory| files_in(directory).any(|(_, text)| has_doctest(text))) {
        console::note(
            "doctests are outside nextest, so none is measured or selected; `cargo test --doc` runs them",
        );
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
