//! What a test binary was last compiled from, and whether compiling it again could change what it does.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use object::{Object, ObjectSection};
use serde::{Deserialize, Serialize};

use super::invocation::Invocation;
use super::library::Library;
use crate::error::Result;
use crate::platform::{self, FileVersion};
use crate::toolchain::secret;

/// The harness's `main` has a local symbol. If that is there, the linker has kept the others too.
const LOCAL_SYMBOL: &[u8] = b"4main\0";

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    invocation: u64,
    environment: u64,
    /// The binary itself, and its own source.
    files: Vec<(PathBuf, Option<FileVersion>)>,
    /// The dependencies that have no outline, by their dates: cargo's links change their versions.
    opaque: Vec<(PathBuf, Option<SystemTime>)>,
    /// Where the notes on the other dependencies are. The binary keeps a link to each as it was.
    outlined: Vec<PathBuf>,
}

impl Baseline {
    pub fn path(binary: &Path) -> PathBuf {
        binary.with_added_extension("baseline")
    }

    /// For a binary that has just been compiled.
    pub fn save(invocation: &Invocation<'_>) -> Result<()> {
        let binary = &invocation.output;
        let Some(mut files) = invocation.sources() else { return Ok(()) };
        files.push((binary.clone(), platform::file_version(binary)));
        let mut baseline = Self {
            invocation: invocation.digest(),
            environment: Invocation::environment(),
            files,
            opaque: Vec::new(),
            outlined: Vec::new(),
        };

        // Cargo rebuilds an opaque dependency when one of its own changes, so the walk can stop there.
        let mut pending: Vec<PathBuf> = invocation.externs().map(Into::into).collect();
        let mut visited = BTreeSet::new();
        while let Some(artifact) = pending.pop() {
            let notes = Library::path(&artifact);
            let is_static = artifact.extension().is_some_and(|end| end == "rlib" || end == "rmeta");
            if !visited.insert((notes.clone(), is_static)) {
                continue;
            }
            match Library::load(&notes).filter(|_| is_static) {
                Some(library) => {
                    let link = link_path(binary, baseline.outlined.len());
                    super::remove(&link)?;
                    fs_err::hard_link(&notes, link)?;
                    baseline.outlined.push(notes);
                    pending.extend(library.dependencies);
                }
                None => baseline.opaque.push((artifact.clone(), date(&artifact))),
            }
        }
        secret::save(&Self::path(binary), &baseline)
    }

    /// Whether the binary that is there would do just what a new one would. In any doubt it would not.
    pub fn holds(invocation: &Invocation<'_>) -> bool {
        let binary = &invocation.output;
        secret::load::<Self>(&Self::path(binary)).is_some_and(|baseline| {
            baseline.has_same_inputs(invocation) && baseline.lacks_edited_code(binary) == Some(true)
        })
    }

    fn has_same_inputs(&self, invocation: &Invocation<'_>) -> bool {
        self.files.iter().all(|(path, then)| platform::file_version(path) == *then)
            && self.opaque.iter().all(|(path, then)| date(path) == *then)
            && self.environment == Invocation::environment()
            && self.invocation == invocation.digest()
    }

    /// `None` if a library's surface has changed, or something cannot be read.
    fn lacks_edited_code(&self, binary: &Path) -> Option<bool> {
        let mut symbols = None;
        for (position, notes) in self.outlined.iter().enumerate() {
            let link = link_path(binary, position);
            if platform::file_version(notes)? == platform::file_version(&link)? {
                continue;
            }
            let then = Library::load(&link)?;
            let now = Library::load(notes)?;
            if now.invocation != then.invocation || now.loaded != then.loaded {
                return None;
            }
            for body in now.outline.edits_since(&then.outline)? {
                if symbols.is_none() {
                    symbols = symbols_of(binary);
                }
                if body.may_be_among(symbols.as_ref()?) {
                    return Some(false);
                }
            }
        }
        Some(true)
    }
}

fn link_path(binary: &Path, position: usize) -> PathBuf {
    binary.with_added_extension(format!("outline-{position}"))
}

fn date(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// The names of all that the linker has kept: it drops each function that nothing can reach.
fn symbols_of(binary: &Path) -> Option<Vec<u8>> {
    let bytes = object::ReadCache::new(fs_err::File::open(binary).ok()?);
    let file = object::read::elf::ElfFile64::<object::Endianness, _>::parse(&bytes).ok()?;
    let names = file.section_by_name(".strtab")?.data().ok()?;
    memchr::memmem::find(names, LOCAL_SYMBOL).map(|_| names.to_vec())
}
