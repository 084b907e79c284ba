//! What the wrapper notes of each crate that cargo asks for. Cargo names its files by hashes, and
//! nothing else says which package each belongs to.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::model::outline::{Survey, Word};
use crate::model::{CrateKind, digest};
use crate::platform;
use crate::toolchain::inputs::Inputs;
use crate::toolchain::{arguments, secret, side_file};

/// The folder, within the build's directory, for the notes on test binaries and examples. The note on any
/// other crate lies beside its output, where a CI cache keeps it for as long as it keeps the crate.
const ROOTS: &str = "notes/roots";
/// How deep an output can lie, as in `TRIPLE/PROFILE/build/PACKAGE/HASH/out/FILE`.
const DEPTH: usize = 7;

#[derive(Clone, Serialize, Deserialize)]
pub struct Note {
    /// The path after which rustc names all that it writes.
    pub output: PathBuf,
    /// The directory of its package.
    pub package: Utf8PathBuf,
    /// Whether cargo has downloaded the package, and we compile it as cargo would.
    pub is_downloaded: bool,
    /// The path that the build's directory had when this note was written.
    build_dir: PathBuf,
    /// `None` for a test binary or an example.
    pub kind: Option<CrateKind>,
    /// The [`Self::output`] of each crate that it may use.
    pub dependencies: Vec<PathBuf>,
    /// Where its package's build script has written.
    pub out_dir: Option<PathBuf>,
    /// The folders of native libraries and the files that its flags give to the linker.
    pub native_paths: Vec<PathBuf>,
    /// See [`keeps_functions_apart`].
    pub keeps_functions_apart: bool,
    /// See [`Outline::variant`](crate::model::outline::Outline::variant).
    pub variant: String,
    /// How long it took to compile.
    pub seconds: f64,
}

impl Note {
    /// `None` unless cargo itself is having a crate compiled. A build script can call the wrapper too.
    pub(super) fn new(rustc: &[OsString], build_dir: &Path) -> Option<Self> {
        let name = std::env::var("CARGO_CRATE_NAME").ok()?;
        let output = arguments::output(rustc)?;
        let kind = match arguments::after(rustc, "--crate-type") {
            None => None,
            Some(_) if arguments::is_build_script(rustc, &name) => Some(CrateKind::BuildScript),
            Some(_) if output.parent()?.ends_with("examples") => None,
            Some("bin") => Some(CrateKind::Programs),
            Some(_) => Some(CrateKind::Library),
        };
        let externs =
            arguments::values(rustc, "--extern").filter_map(|value| value.split_once('='));
        Some(Self {
            output,
            package: std::env::var("CARGO_MANIFEST_DIR").ok()?.into(),
            is_downloaded: false,
            build_dir: build_dir.to_owned(),
            kind,
            dependencies: externs.map(|(_, file)| output_of_library(file.as_ref())).collect(),
            out_dir: std::env::var_os("OUT_DIR").map(Into::into),
            native_paths: native_paths(rustc),
            keeps_functions_apart: keeps_functions_apart(rustc),
            variant: String::new(),
            seconds: 0.0,
        })
    }

    pub(super) fn save(&self) -> Result<()> {
        if self.kind.is_some() {
            return side_file::save(&note_path(&self.output), self);
        }
        let directory = self.build_dir.join(ROOTS);
        fs_err::create_dir_all(&directory)?;
        side_file::save(&directory.join(file_name(&self.output)), self)
    }

    /// Loads the note on a test binary or an example, given the path that it was linked to.
    pub fn of_root(build_dir: &Path, output: &Path) -> Option<Self> {
        side_file::load(&build_dir.join(ROOTS).join(file_name(&platform::program_stem(output))))
    }

    /// Loads the notes on all libraries, programs and build scripts in `build_dir`, whichever build
    /// compiled them.
    pub fn of_components(build_dir: &Path) -> Vec<Self> {
        let outputs = outputs_in(build_dir).into_iter();
        outputs.filter_map(|output| Self::of_component(build_dir, &output)).collect()
    }

    /// Loads the note on a library, program or build script. If `build_dir` has moved since, the paths in
    /// the note are moved with it.
    pub fn of_component(build_dir: &Path, output: &Path) -> Option<Self> {
        let mut note: Self = side_file::load(&note_path(output))?;
        let earlier = std::mem::replace(&mut note.build_dir, build_dir.to_owned());
        let paths = note.dependencies.iter_mut().chain(&mut note.native_paths);
        for path in paths.chain(&mut note.out_dir).chain([&mut note.output]) {
            if let Ok(within) = path.strip_prefix(&earlier) {
                *path = build_dir.join(within);
            }
        }
        Some(note)
    }

    /// What the compiler has read for it.
    pub fn inputs(&self) -> Inputs {
        Inputs::of_crate(&self.dep_info())
    }

    /// Loads the survey, which only a local library that is not optimized has.
    pub fn survey(&self) -> Option<Survey> {
        secret::load(&survey_path(&self.output))
    }

    /// Every identifier in a test binary's expanded source, if it was expanded when it was compiled.
    pub fn words(&self) -> Option<Vec<Word>> {
        side_file::load(&self.words_path())
    }

    pub(super) fn words_path(&self) -> PathBuf {
        self.output.with_added_extension("words")
    }

    pub(super) fn dep_info(&self) -> PathBuf {
        self.output.with_added_extension("d")
    }

    /// The file of a library that has this extension.
    pub(super) fn library(&self, extension: &str) -> PathBuf {
        library_path(&self.output, extension)
    }
}

/// The [`Note::output`] of each crate that is compiled in a build's directory, by its dep-info.
pub fn outputs_in(build_dir: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(build_dir);
    walk.standard_filters(false).hidden(true).max_depth(Some(DEPTH));
    // Tests keep their own files in `tmp`, and some run cargo there.
    walk.filter_entry(|entry| {
        let is_near_top = entry.depth() <= 3;
        let has_no_outputs = matches!(entry.file_name().to_str(), Some("incremental" | "tmp"));
        !(is_near_top && has_no_outputs)
    });
    let output = |file: &Path| {
        let name = file.file_name()?.to_str()?.strip_suffix(".d")?;
        let (_, hash) = name.rsplit_once('-').unwrap_or_default();
        let has_cargo_hash =
            hash.len() == 16 && hash.bytes().all(|digit| digit.is_ascii_hexdigit());
        // For MSVC, cargo gives a program no hash.
        Some(file.with_file_name(name))
            .filter(|output| has_cargo_hash || note_path(output).exists())
    };
    let mut outputs: Vec<_> =
        walk.build().flatten().filter_map(|file| output(file.path())).collect();
    outputs.sort();
    outputs
}

/// Removes a crate's files, so that cargo rebuilds it the next time.
pub fn remove_output(output: &Path) -> Result<()> {
    let prefixed = ["rlib", "rmeta", "so", "dylib", "a"].map(|end| library_path(output, end));
    // The dep-info, and the libraries of Windows.
    let plain = ["d", "dll", "lib"].map(|end| output.with_added_extension(end));
    let program = platform::program_file(output);
    for file in prefixed.iter().chain(&plain).chain([&program]) {
        side_file::remove(file)?;
    }
    Ok(())
}

fn library_path(output: &Path, extension: &str) -> PathBuf {
    let name = output.file_name().unwrap_or_default().to_string_lossy();
    output.with_file_name(format!("lib{name}.{extension}"))
}

fn note_path(output: &Path) -> PathBuf {
    output.with_added_extension("note")
}

pub(super) fn survey_path(output: &Path) -> PathBuf {
    output.with_added_extension("survey")
}

/// The [`Note::output`] of a library, given one of its files.
pub fn output_of_library(file: &Path) -> PathBuf {
    let name = file.file_stem().unwrap_or_default().to_string_lossy();
    file.with_file_name(name.strip_prefix("lib").unwrap_or(&name))
}

pub(super) fn file_name(output: &Path) -> String {
    format!("{:x}", digest(output.as_os_str().as_encoded_bytes()))
}

/// Whether each function that a program can run keeps a symbol of its own there. Optimization inlines
/// and merges functions, an unstable flag can do anything, and an `@file` can hide any flag.
/// <https://doc.rust-lang.org/rustc/codegen-options/index.html>
fn keeps_functions_apart(rustc: &[OsString]) -> bool {
    let runs_passes = |(name, value)| match name {
        "lto" => value != "off",
        _ => ["linker-plugin-lto", "llvm-args", "passes"].contains(&name),
    };
    let has_argument_file = rustc.iter().any(|word| word.as_encoded_bytes().starts_with(b"@"));
    !arguments::is_optimized(rustc)
        && !arguments::codegen_options(rustc).any(runs_passes)
        && !has_argument_file
        && arguments::values(rustc, "-Z").next().is_none()
}

fn native_paths(rustc: &[OsString]) -> Vec<PathBuf> {
    let searched = arguments::values(rustc, "-L").filter(|value| !value.starts_with("dependency="));
    let folders = searched.map(|value| value.split_once('=').map_or(value, |(_, path)| path));
    let for_linker = arguments::values(rustc, "-C").filter(|option| option.starts_with("link-arg"));
    let parts = for_linker.flat_map(|option| option.split([',', '=', ' ']));
    let files = parts.map(|part| part.trim_start_matches("-T"));
    let paths = folders.chain(files.filter(|file| Path::new(file).is_file()));
    let paths: BTreeSet<PathBuf> =
        paths.filter_map(|path| std::path::absolute(path).ok()).collect();
    paths.into_iter().collect()
}
