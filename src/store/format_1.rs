//! Reading format 1, which held one collection and no history. Its tables were `facts` (JSON by
//! name), `tests`, `entities`, `spectra` and `findings`; values were packed as they are now.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Connection, params};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::blob::{self, Allowance};
use super::stored::{Packed, Stored};
use super::{Fault, Store, tables, variant};
use crate::model::{
    BuildSpec, BuildStamp, Compilation, EntityKind, Evidence, Fact, Features, Ground, Label,
    Ledger, Measured, Measures, Occasion, Origin, Request, Shards, SourceTree, Subject, Suite,
    Target, Test, TestFilter, TestName,
};
use crate::text;

pub const TABLES: [&str; 4] = ["facts", "tests", "entities", "spectra"];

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

pub fn label(connection: &Connection) -> Result<Label, Fault> {
    let packages: BTreeMap<String, Vec<String>> = fact(connection, "packages")?;
    Ok(Label { origin: origin(connection)?, members: packages.into_keys().collect() })
}

pub fn load(store: &Store, connection: &Connection) -> Result<Stored, Fault> {
    let mut source: Option<SourceTree> = fact(connection, "source")?;
    let mut texts = BTreeMap::new();
    if let Some(source) = &mut source {
        source.toolchain = text::digest(&source.toolchain);
        source.texts = fact::<Option<_>>(connection, "texts")?.unwrap_or_default();
        source.withhold(|path| path.ends_with(".rs"));
        texts = std::mem::take(&mut source.texts);
    }
    let occasion = source.as_ref().map(|source| Occasion {
        at: source.read_at.saturating_mul(1000),
        version: source.version(),
    });
    let tests = tests(connection, occasion.as_ref())?;
    let evidence = evidence(&tests, source.as_ref());
    let (packed, _) = tables::packed(
        connection,
        "SELECT kind, names FROM entities",
        "SELECT kind, data FROM spectra ORDER BY kind, block",
        params![],
    )?;
    Ok(Stored {
        origin: origin(connection)?,
        suite: Suite::new(tests, fact(connection, "binaries")?, fact(connection, "packages")?),
        source,
        texts: blob::from_value(&texts),
        commit: None,
        packed,
        evidence: Packed::new(&evidence.ground, &evidence.of_tests),
        allowance: Allowance::of(connection)?,
        store: store.clone(),
    })
}

/// Nothing says what these tests read or which code they ran, so each depends on every file.
fn evidence(tests: &[Test], source: Option<&SourceTree>) -> Evidence {
    let Some(source) = source else { return Evidence::none(tests.len()) };
    let subject = Subject::Source("they last passed under an earlier release".to_owned());
    let build =
        BuildStamp { files: [String::new()].into(), is_settled: true, ..BuildStamp::default() };
    let ground =
        Ground { facts: vec![Fact { subject, state: source.state() }], build, ..Ground::default() };
    let has_passed = |test: &Test| test.outcome.is_some() && !test.failed();
    let of_tests = tests.iter().map(|test| has_passed(test).then(|| Ledger::set([0]))).collect();
    Evidence { ground, of_tests }
}

fn origin(connection: &Connection) -> Result<Origin, Fault> {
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
    let lists = Vec::from_iter(values("--features="));
    let mut compilation = Compilation::new(
        Features::new(&lists, has("--all-features"), has("--no-default-features")),
        values("--cargo-profile=").next().map(str::to_owned),
        values("--target=").next().map(str::to_owned),
    );
    values("--config=").for_each(|setting| compilation.configure(setting));
    compilation
}

fn tests(connection: &Connection, occasion: Option<&Occasion>) -> Result<Vec<Test>, Fault> {
    let mut query =
        connection.prepare("SELECT binary, name, seconds, outcome FROM tests ORDER BY id")?;
    let tests = query.query_and_then([], |row| {
        let name = TestName::new(&row.get::<_, String>(0)?, &row.get::<_, String>(1)?);
        let outcome = row.get::<_, Option<String>>(3)?.map(variant).transpose()?;
        let test = Test { seconds: row.get(2)?, outcome, ..Test::new(name) };
        // The last outcome is all that this format says of the run that was measured.
        let measured =
            occasion.cloned().map(|occasion| Measured { occasion, is_whole: !test.failed() });
        Ok(Test { measured, ..test })
    });
    tables::in_order(tests?.collect::<Result<_, Fault>>()?)
}

fn fact<T: DeserializeOwned>(connection: &Connection, name: &str) -> Result<T, Fault> {
    let value: Vec<u8> =
        connection.query_one("SELECT value FROM facts WHERE name = ?", [name], |row| row.get(0))?;
    Allowance::of(connection)?.value(&value)
}
