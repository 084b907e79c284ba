//! What the store holds, and what has changed since.

use std::io::{self, Write};

use camino::Utf8PathBuf;
use serde::Serialize;

use crate::model::EntityKind;
use crate::selecting::changes::Cause;
use crate::text;
use crate::text::table::Table;

#[derive(Serialize)]
pub struct Status {
    pub store: Utf8PathBuf,
    pub bytes: u64,
    pub imported: bool,
    pub entities: Vec<EntityKind>,
    pub tests: usize,
    pub tests_failed: usize,
    pub missing_shards: Vec<String>,
    /// When the oldest spectrum was collected, in seconds since 1970.
    pub collected_at: Option<u64>,
    /// This and the next two fields are `None` if there is no source to compare with.
    pub tests_affected: Option<usize>,
    /// Whether only a build can tell which tests are affected.
    pub needs_build: Option<bool>,
    pub changes: Option<Vec<Cause>>,
    /// The store's builds, the latest first.
    pub builds: Vec<StoredBuild>,
    /// How many runs of tests the history of the described build holds.
    pub runs: usize,
}

#[derive(Serialize)]
pub struct StoredBuild {
    pub flags: String,
    pub on_demand: bool,
    /// Whether the rest of the status is about this one.
    pub described: bool,
}

impl Status {
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let origin = self
            .collected_at
            .map_or_else(|| "imported".to_owned(), |time| format!("collected {}", text::age(time)));
        let kinds: Vec<_> = self.entities.iter().map(ToString::to_string).collect();
        writeln!(out, "{}: {:.2} MB, {origin}", self.store, self.bytes as f64 / 1e6)?;
        let tests = text::count(self.tests, "test");
        writeln!(
            out,
            "{tests}, {} failed last time; spectra by {}",
            self.tests_failed,
            kinds.join(", ")
        )?;
        if self.builds.len() > 1 {
            writeln!(out, "Builds:")?;
            for StoredBuild { flags, described, .. } in &self.builds {
                writeln!(out, "    {flags}{}", if *described { "  (described here)" } else { "" })?;
            }
        }
        if !self.missing_shards.is_empty() {
            writeln!(out, "Missing shards: {}", self.missing_shards.join(", "))?;
        }
        let (Some(causes), Some(affected)) = (&self.changes, self.tests_affected) else {
            return Ok(());
        };
        if !causes.is_empty() {
            let mut table = Table::new([">tests", "change"]);
            for cause in causes {
                table.row([&cause.tests, &format!("{} {}", cause.path, cause.why)]);
            }
            write!(out, "The changes can affect {affected} of the stored tests.\n\n{table}")?;
        } else if affected > 0 {
            let tests = text::count(affected, "test");
            writeln!(out, "Earlier edits affect {tests} that have not run since.")?;
        } else {
            writeln!(out, "Nothing has changed.")?;
        }
        if self.needs_build == Some(true) {
            writeln!(
                out,
                "\nThat is a guess from the source. `cargo covrel order --changed` builds, and compares the code."
            )?;
        }
        Ok(())
    }
}
