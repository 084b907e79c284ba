//! What the store holds, and what has changed since.

use std::io::{self, Write};

use camino::Utf8Path;
use serde::Serialize;

use super::table::Table;
use crate::changes::Cause;
use crate::model::EntityKind;
use crate::text;

#[derive(Serialize)]
pub struct Status<'a> {
    pub store: &'a Utf8Path,
    pub bytes: u64,
    pub imported: bool,
    pub entities: &'a [EntityKind],
    pub tests: usize,
    pub tests_failed: usize,
    pub missing_shards: Vec<String>,
    /// In seconds since 1970.
    pub collected_at: Option<u64>,
    /// These two are `None` if there is no source to compare with.
    pub tests_affected: Option<usize>,
    pub changes: Option<&'a [Cause]>,
}

impl Status<'_> {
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
        if !self.missing_shards.is_empty() {
            writeln!(out, "Missing shards: {}", self.missing_shards.join(", "))?;
        }
        match self.changes.zip(self.tests_affected) {
            None => Ok(()),
            Some(([], _)) => writeln!(out, "Nothing has changed."),
            Some((causes, affected)) => {
                let mut table = Table::new([">tests", "change"]);
                causes.iter().for_each(|cause| {
                    table.row([&cause.tests, &format!("{} {}", cause.path, cause.why)])
                });
                write!(out, "The changes can affect {affected} of the stored tests.\n\n{table}")
            }
        }
    }
}
