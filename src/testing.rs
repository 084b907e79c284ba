//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

use crate::model::{Coverage, Entity, EntityId, EntityKind, Spectrum, Suite, Test, TestName};

/// Settings that make a property test repeatable.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A suite of tests named `BINARY TEST`, in sorted order, that last a second each.
pub fn suite(names: impl IntoIterator<Item = impl AsRef<str>>) -> Suite {
    let tests = names.into_iter().map(|name| {
        let (binary, test) = name.as_ref().split_once(' ').unwrap();
        Test { seconds: Some(1.0), ..Test::new(TestName::new(binary, test)) }
    });
    Suite::new(tests.collect(), Default::default(), Default::default())
}

/// Coverage from a row of counts for each test, with a column for each entity.
pub fn coverage(rows: &[impl AsRef<[u64]>]) -> Coverage {
    let width = rows.iter().map(|row| row.as_ref().len()).max().unwrap_or(0);
    let spectrum = |row: &[u64]| Spectrum::new((0..).map(EntityId::new).zip(row.iter().copied()));
    Coverage {
        kind: EntityKind::Line,
        entities: (1..=width).map(|line| Entity::from_name(&format!("lib.rs:{line}"))).collect(),
        spectra: rows.iter().map(|row| Some(spectrum(row.as_ref()))).collect(),
    }
}
