//! The profiles that programs drop in their working directory when their environment is cleared.

use std::collections::BTreeSet;
use std::path::PathBuf;

use camino::{Utf8Path, Utf8PathBuf};
use memchr::memmem;

use crate::error::Result;
use crate::llvm::coverage_map;
use crate::model::SourceTree;
use crate::toolchain::file_state;
use crate::toolchain::workspace::Workspace;
use crate::{events, text};

pub struct Strays {
    directories: BTreeSet<Utf8PathBuf>,
    earlier: BTreeSet<PathBuf>,
}

impl Strays {
    /// Notes those that are there before the tests run, and so are not ours.
    pub fn before(workspace: &Workspace, source: &SourceTree) -> Self {
        let directories = source
            .hashes
            .keys()
            .map(|file| workspace.root().join(file).with_file_name(""))
            .collect();
        Self { earlier: find(&directories), directories }
    }

    /// Removes the new ones that `programs` wrote. Any instrumented program names its profiles so.
    pub fn remove(self, programs: &[Utf8PathBuf]) -> Result<()> {
        let mut strays = &find(&self.directories) - &self.earlier;
        if strays.is_empty() {
            return Ok(());
        }
        // A profile holds a copy of its program's table of symbols. Those have a hash of their crate
        // and its flags, so no other build shares the table. Not every linker writes a build ID.
        // https://llvm.org/docs/InstrProfileFormat.html#names
        let tables: Vec<_> = programs.iter().filter_map(|program| names_in(program)).collect();
        strays.retain(|stray| {
            let profile = fs_err::read(stray).unwrap_or_default();
            tables.iter().any(|table| memmem::find(&profile, table).is_some())
        });
        if !strays.is_empty() {
            events::warn(format!(
                "the counts of {} are lost: tests started them with the environment cleared; pass LLVM_PROFILE_FILE on",
                text::count(strays.len(), "program run")
            ));
        }
        Ok(strays.iter().try_for_each(fs_err::remove_file)?)
    }
}

fn find(directories: &BTreeSet<Utf8PathBuf>) -> BTreeSet<PathBuf> {
    let entries = directories.iter().flat_map(fs_err::read_dir).flatten().flatten();
    entries
        .filter(|entry| file_state::is_stray_profile(&entry.file_name()))
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
        .map(|entry| entry.path())
        .collect()
}

fn names_in(program: &Utf8Path) -> Option<Vec<u8>> {
    let file = object::ReadCache::new(fs_err::File::open(program).ok()?);
    coverage_map::name_table(&file).map(<[u8]>::to_vec)
}
