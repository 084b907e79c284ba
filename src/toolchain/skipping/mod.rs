//! The wrapper's part in skipping builds: it follows [`Orders`], and leaves [`Note`]s.

mod notes;
mod orders;

use std::ffi::OsString;
use std::path::Path;
use std::time::Instant;

use camino::Utf8Path;
pub use notes::{Note, output_of_library, outputs_in, remove_output};
pub use orders::{Orders, RootOrder};

use super::{arguments, expansion, secret, side_file};
use crate::error::{Error, Result};
use crate::llvm::code::PathPrefixes;
use crate::llvm::home;
use crate::model::CrateKind;
use crate::model::outline::Survey;
use crate::{platform, text};

/// In the scratch directory: a file for each library that has got no survey, with the reason.
const COMPLAINTS: &str = "without-survey";
/// In the scratch directory: a note for each test binary or example that was declined.
const DECLINED: &str = "declined";

/// One call of the compiler by cargo.
pub(super) struct RustcCall<'a> {
    rustc: &'a [OsString],
    orders: &'a Orders,
    build_dir: &'a Path,
    scratch: &'a Path,
    note: Note,
}

impl<'a> RustcCall<'a> {
    /// `None` if the caller is not cargo.
    pub fn new(
        rustc: &'a [OsString],
        orders: &'a Orders,
        build_dir: &'a Path,
        scratch: &'a Path,
    ) -> Option<Self> {
        Some(Self { rustc, orders, build_dir, scratch, note: Note::new(rustc, build_dir)? })
    }

    /// If the orders are not to compile this crate, returns the exit code to give cargo instead.
    pub fn decline(&self) -> Result<Option<i32>> {
        let root = self.orders.root(self.rustc);
        let is_declined = root.is_some_and(|root| root.is_declined)
            || self.orders.declined_packages.contains(&self.note.package);
        if self.orders.is_background && root.is_none() && !is_declined {
            // A background build must not rebuild anything that running tests use, so it fails instead.
            return Ok(Some(1));
        }
        if !is_declined {
            return Ok(None);
        }

        let note = &self.note;
        remove_output(&note.output)?;
        if note.kind == Some(CrateKind::BuildScript) {
            // Cargo is going to run the script, so there must be a program in its place.
            platform::write_idle_program(&note.output)?;
        } else if root.is_some() {
            let directory = self.scratch.join(DECLINED);
            fs_err::create_dir_all(&directory)?;
            side_file::save(&directory.join(notes::file_name(&note.output)), note)?;
        }
        Ok(Some(0))
    }

    /// Saves the note of a crate that cargo has downloaded. Call this before the crate is compiled.
    pub fn note(&self) -> Result<()> {
        let mut note = self.note.clone();
        note.is_downloaded = true;
        note.save()
    }

    /// Calls `compile` on a local crate, and returns its exit code. `compiled` is the command that
    /// `compile` runs in the place of cargo's. Meanwhile other threads expand the crate's source, if later
    /// builds can use that.
    pub fn compile(
        mut self,
        compiled: &[OsString],
        roots: &PathPrefixes,
        compile: impl FnOnce() -> Result<i32>,
    ) -> Result<i32> {
        // This looks for the note of an earlier build, so it must come before we save ours.
        let wants_words = self.wants_words();
        let survey_path = notes::survey_path(&self.note.output);
        side_file::remove(&survey_path)?;
        side_file::remove(&self.note.words_path())?;
        let wants_survey = self.wants_survey();
        let metadata = arguments::setting(compiled, "metadata").into_iter();
        let variant: Vec<_> = metadata.chain(arguments::values(compiled, "--cfg")).collect();
        self.note.variant = text::digest(variant.join(" "));
        self.note.save()?;

        let (code, survey, words) = std::thread::scope(|scope| {
            let survey = wants_survey.then(|| scope.spawn(|| expansion::survey(compiled, roots)));
            let words = wants_words.then(|| scope.spawn(|| expansion::words(compiled)));
            let started = Instant::now();
            let code = compile();
            self.note.seconds = started.elapsed().as_secs_f64();
            (code, survey.map(joined), words.map(joined))
        });
        let code = code?;
        if code != 0 {
            return Ok(code);
        }
        self.note.save()?;
        match words {
            Some(Ok(words)) => side_file::save(&self.note.words_path(), &words)?,
            Some(Err(error)) => self.complain(&error)?,
            None => {}
        }
        let rlib = self.note.library("rlib");
        if let Some(survey) = survey
            && rlib.exists()
        {
            match survey.and_then(|survey| self.complete_survey(survey, &rlib)) {
                Ok(survey) => secret::save(&survey_path, &survey)?,
                Err(error) => self.complain(&error)?,
            }
        }
        Ok(0)
    }

    fn wants_survey(&self) -> bool {
        let is_rlib = arguments::values(self.rustc, "--crate-type")
            .any(|kind| kind.ends_with("lib"))
            && self.note.kind == Some(CrateKind::Library);
        let name = arguments::after(self.rustc, "--crate-name").unwrap_or_default();
        // We recognize the standard library's symbols by their crate's name, so a local crate with such a
        // name would be mistaken for it.
        is_rlib && self.note.keeps_functions_apart && !home::STANDARD_CRATES.contains(&name)
    }

    /// Adds what the expanded source does not show.
    fn complete_survey(&self, mut survey: Survey, rlib: &Path) -> Result<Survey> {
        survey.outline.loaded = expansion::loaded_crates(self.rustc, rlib)?;
        survey.outline.variant.clone_from(&self.note.variant);
        Ok(survey)
    }

    /// Whether to list the identifiers in this test binary. They let us skip its rebuild when names in a
    /// library change, and the binary mentions none of them.
    fn wants_words(&self) -> bool {
        let note = &self.note;
        let uses_survey =
            || note.dependencies.iter().any(|library| notes::survey_path(library).exists());
        // Cargo sets this variable only for integration tests and benchmarks. Unit tests change with each
        // edit to their crate, which is large, so expanding them each time would cost more than it saves.
        // https://doc.rust-lang.org/cargo/reference/environment-variables.html
        let is_unit_test = std::env::var_os("CARGO_TARGET_TMPDIR").is_none()
            && arguments::after(self.rustc, "--crate-type").is_none();
        note.kind.is_none()
            && note.keeps_functions_apart
            && !self.orders.root(self.rustc).is_some_and(|root| root.has_words)
            && !(is_unit_test && Note::of_root(self.build_dir, &note.output).is_some())
            && uses_survey()
    }

    fn complain(&self, error: &Error) -> Result<()> {
        let name = arguments::after(self.rustc, "--crate-name").unwrap_or_default();
        // Only the first line is kept, because the compiler's message can quote the value of a variable.
        let reason = error.to_string().lines().next().unwrap_or_default().to_owned();
        let directory = self.scratch.join(COMPLAINTS);
        fs_err::create_dir_all(&directory)?;
        Ok(fs_err::write(directory.join(name), format!("{name}: {reason}"))?)
    }
}

fn joined<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// For each crate of the last build whose expansion we have not understood, its name and the reason.
pub fn complaints(scratch: &Utf8Path) -> Vec<String> {
    let files = fs_err::read_dir(scratch.join(COMPLAINTS)).into_iter().flatten().flatten();
    files.flat_map(|file| fs_err::read_to_string(file.path())).collect()
}

/// The notes on the test binaries and examples that the last build has declined.
pub fn declined(scratch: &Utf8Path) -> Vec<Note> {
    let files = fs_err::read_dir(scratch.join(DECLINED)).into_iter().flatten().flatten();
    files.filter_map(|file| side_file::load(&file.path())).collect()
}
