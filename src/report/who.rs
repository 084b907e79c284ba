//! The tests that execute an entity, as text or JSON.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::Serialize;

use super::table::Table;
use crate::model::{Coverage, Entity, EntityId, EntityKind, Suite, TestName};
use crate::text;

#[derive(Serialize)]
pub struct Who<'a> {
    entity: EntityKind,
    matches: Vec<Match<'a>>,
    /// Tests whose coverage is unknown, which may execute any entity.
    pub unknown: Vec<&'a TestName>,
}

#[derive(Serialize)]
struct Match<'a> {
    name: &'a Entity,
    tests: Vec<Execution<'a>>,
}

#[derive(Serialize)]
struct Execution<'a> {
    #[serde(flatten)]
    name: &'a TestName,
    count: u64,
}

impl<'a> Who<'a> {
    pub fn new(suite: &'a Suite, coverage: &'a Coverage, entities: &[EntityId]) -> Self {
        let spectra = || suite.tests.iter().map(|test| &test.name).zip(&coverage.spectra);
        let matches = entities.iter().map(|&entity| {
            let counts = spectra().filter_map(|(name, spectrum)| {
                Some(Execution { name, count: spectrum.as_ref()?.count(entity) })
            });
            let mut tests: Vec<_> = counts.filter(|execution| execution.count > 0).collect();
            tests.sort_by_key(|execution| Reverse(execution.count));
            Match { name: &coverage.entities[entity.index()], tests }
        });
        let unknown =
            spectra().filter(|(_, spectrum)| spectrum.is_none()).map(|(name, _)| name).collect();
        Self { entity: coverage.kind, matches: matches.collect(), unknown }
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        for (index, Match { name, tests }) in self.matches.iter().enumerate() {
            let gap = if index > 0 { "\n" } else { "" };
            if tests.is_empty() {
                writeln!(out, "{gap}{name}: no test executes it")?;
                continue;
            }
            let mut table = Table::new([">count", "test"]);
            tests.iter().for_each(|execution| table.row([&execution.count, execution.name]));
            write!(out, "{gap}{name}: {}\n{table}", text::count(tests.len(), "test"))?;
        }
        Ok(())
    }
}
