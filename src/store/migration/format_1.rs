//! Reading format 1, which held one collection and no history. Its tables were `facts` (JSON by
//! name), `tests`, `entities`, `spectra` and `findings`; values were packed as in format 2.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Connection, params};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::OldCollection;
use super::blob::{self, Allowance, variant};
use super::format_2::{FactTable, OldStamp};
use crate::model::{
    BuildSpec, Collection, Compilation, EntityKind, Features, Measured, Measures, Occasion, Origin,
    Request, RunId, Shards, SourceTree, Suite, Target, Test, TestFilter, TestName,
};
use crate::store::{StoreError, in_order};
use crate::text;
use crate::toolchain::secret;

#[derive(Deserialize)]
#[serde(tag = "source", rename_all = "snake_case")]
enum OldOrigin {
    Imported,
    Collected { request: Box<OldRequest>, on_demand: bool, shards: Option<Shards> },
}

#[derive(Deserialize)]
struct OldRequest {
    packages: BTreeSet<String>,
    targets: BTreeSet<Target>,
    build_flags: Vec<String>,
    #[serde(flatten)]
    filter: TestFilter,
    #[serde(default)]
    reused: BTreeMap<String, String>,
}

/// Reads the one collection. Nothing says what its tests read or which code they ran, so they have
/// no facts and get no pass.
pub(super) fn collection(
    connection: &Connection,
    allowance: &mut Allowance,
) -> Result<OldCollection, StoreError> {
    let mut source: Option<SourceTree> = fact(connection, "source")?;
    if let Some(source) = &mut source {
        source.toolchain = text::digest(&source.toolchain);
        source.texts = fact::<Option<_>>(connection, "texts")?.unwrap_or_default();
    }
    let occasion = source.as_ref().map(|source| Occasion {
        at: source.read_at.saturating_mul(1000),
        version: source.digest(),
    });
    let tests = tests(connection, occasion.as_ref())?;
    let kinds = blob::kinds(
        connection,
        "SELECT kind, names FROM entities",
        "SELECT kind, data FROM spectra ORDER BY kind, block",
        params![],
    )?;
    let coverage = allowance.coverage(kinds, tests.len())?;
    let suite = Suite::new(tests, fact(connection, "binaries")?, fact(connection, "packages")?);
    // Format 1 does not say what the build read, so any file may be an input.
    let build = OldStamp { files: [String::new()].into(), is_settled: true, ..OldStamp::default() };
    Ok(OldCollection {
        fact_table: FactTable { build, ..FactTable::default() },
        fact_sets: vec![Vec::new(); suite.tests.len()],
        collection: Collection { origin: origin(connection)?, suite, coverage, source },
    })
}

fn origin(connection: &Connection) -> Result<Origin, StoreError> {
    let OldOrigin::Collected { request, on_demand, shards } = fact(connection, "origin")? else {
        return Ok(Origin::Imported);
    };
    let OldRequest { packages, targets, build_flags, filter, reused } = *request;
    let mut has_kind = connection.prepare("SELECT 1 FROM entities WHERE kind = ?")?;
    let request = Request {
        build: BuildSpec {
            packages,
            targets,
            doctests: false,
            compilation: compilation(&build_flags),
        },
        filter,
        measures: Measures { reused, branch: has_kind.exists([EntityKind::Branch.to_string()])? },
    };
    Ok(Origin::Collected { request: request.into(), on_demand, shards })
}

fn compilation(flags: &[String]) -> Compilation {
    let values = |name| flags.iter().filter_map(move |flag| flag.strip_prefix(name));
    let has = |name| values(name).next().is_some();
    let lists: Vec<_> = values("--features=").collect();
    let mut compilation = Compilation::new(
        Features::new(&lists, has("--all-features"), has("--no-default-features")),
        values("--cargo-profile=").next().map(str::to_owned),
        values("--target=").next().map(str::to_owned),
    );
    for setting in values("--config=") {
        compilation.configure(setting, secret::key());
    }
    compilation
}

fn tests(connection: &Connection, occasion: Option<&Occasion>) -> Result<Vec<Test>, StoreError> {
    let mut query =
        connection.prepare("SELECT binary, name, seconds, outcome FROM tests ORDER BY id")?;
    let tests = query.query_and_then([], |row| {
        let name = TestName::new(&row.get::<_, String>(0)?, &row.get::<_, String>(1)?);
        let outcome = row.get::<_, Option<String>>(3)?.map(variant).transpose()?;
        let measured = occasion.map(|occasion| Measured {
            run: RunId(0),
            occasion: occasion.clone(),
            is_current: true,
        });
        Ok(Test { name, seconds: row.get(2)?, outcome, measured })
    });
    in_order(tests?.collect::<Result<_, StoreError>>()?)
}

fn fact<T: DeserializeOwned>(connection: &Connection, name: &str) -> Result<T, StoreError> {
    let value: Vec<u8> =
        connection.query_one("SELECT value FROM facts WHERE name = ?", [name], |row| row.get(0))?;
    Allowance::of(connection)?.value(&value)
}
