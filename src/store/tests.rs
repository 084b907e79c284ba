use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rusqlite::Connection;

use super::{Rank, Store, Stored, Update, parts};
use crate::error::Result;
use crate::limits;
use crate::model::{
    BuildSpec, Collection, Compilation, Entity, EntityId, EntityKind, Features, History, Measured,
    Measures, Occasion, Origin, Outcome, Request, RunId, SourceTree, Spectrum, TestName,
    TestResult,
};
use crate::passes::fact::{Fact, State, Subject};
use crate::passes::inventory::{BuildStamp, Checks, Inventory};
use crate::passes::log::{Logs, Record};
use crate::passes::retention::PASSES_KEPT;
use crate::passes::spectra::Layout;
use crate::passes::writer::LogWriter;
use crate::testing::{coverage, suite};

const FORMAT_1: &[u8] = include_bytes!("../../testdata/stores/format-1.db");
const FORMAT_2: &[u8] = include_bytes!("../../testdata/stores/format-2.db");

fn new_store() -> (tempfile::TempDir, Store) {
    let directory = tempfile::tempdir().unwrap();
    let path = Utf8PathBuf::try_from(directory.path().join("store.db")).unwrap();
    (directory, Store::new(path))
}

fn build(features: &str) -> BuildSpec {
    let compilation = Compilation::new(Features::new(&[features], false, false), None, None);
    BuildSpec { packages: ["p".to_owned()].into(), compilation, ..BuildSpec::default() }
}

fn occasion(at: u64) -> Occasion {
    Occasion { at, version: format!("v{at}") }
}

fn count(region: usize, count: u64) -> Spectrum {
    Spectrum::new([(EntityId::new(region), count)])
}

/// A run at the time `at`, in which the first two of three tests pass. Their one fact has that state.
fn update(features: &str, on_demand: bool, at: u64) -> Update {
    // As text, `p::z` comes after `p::bin/a`; nextest has it before.
    let mut suite = suite(["p a", "p::z b", "p::bin/a c"]);
    let regions = ["lib.rs:1:1-1:5", "lib.rs:2:1-2:5"].map(Entity::from_name);
    let texts: BTreeMap<_, _> = [("lib.rs".to_owned(), "fn a() {}".to_owned())].into();
    let layout = Layout::new([(EntityKind::Region, &regions[..])], &texts, &Measures::default());
    let mut records = Logs::new();
    for (region, test) in suite.tests[..2].iter_mut().enumerate() {
        let run = RunId(at);
        test.measured = Some(Measured { run, occasion: occasion(at), is_current: true });
        let mut writer = LogWriter::default();
        let fact = writer.fact(Fact { subject: Subject::Toolchain, state: State::Plain(at) });
        let spectra = Some(writer.spectra(&layout, [(EntityKind::Region, &count(region, at))]));
        writer.push(Record {
            test: test.name.test.clone(),
            run,
            occasion: occasion(at),
            seconds: None,
            outcome: Outcome::Passed,
            is_retired: false,
            facts: [fact].into_iter().collect(),
            spectra,
            causes: Vec::new(),
        });
        records.insert(test.name.binary.to_string(), writer.finish());
    }
    let request = Request { build: build(features), ..Request::default() }.into();
    let inventory = Inventory {
        origin: Origin::Collected { request, on_demand, shards: None },
        suite,
        source: SourceTree { read_at: 9, texts, ..SourceTree::default() },
        layout,
        stamp: BuildStamp::default(),
        checks: Checks::new(),
    };
    Update {
        inventory,
        records,
        runs: History::default(),
        held: BTreeSet::new(),
        witnesses: Default::default(),
    }
}

fn write(store: &Store, features: &str, on_demand: bool, rank: Rank) {
    store.write(&update(features, on_demand, 5000), rank).unwrap();
}

fn imported() -> Collection {
    let mut coverage = coverage(&[[1, 0], [0, 7], [0, 0]]);
    coverage.spectra[2] = None;
    let suite = suite(["p a", "p::z b", "p::bin/a c"]);
    Collection { origin: Origin::Imported, suite, coverage: vec![coverage], source: None }
}

fn load(store: &Store, at: usize) -> Stored {
    store.open().unwrap().unwrap().load(at).unwrap()
}

/// The features of each collection, the latest first; in brackets if it was on demand.
fn held(store: &Store) -> Vec<String> {
    let labels = store.open().unwrap().unwrap().labels;
    let shown = labels.iter().map(|label| {
        let names = match label.origin.request() {
            Some(request) => request.build.compilation.features.names.iter().cloned().collect(),
            None => "imported".to_owned(),
        };
        if label.origin.is_on_demand() { format!("({names})") } else { names }
    });
    shown.collect()
}

fn result(test: &str, outcome: Outcome, attempts: u32) -> TestResult {
    TestResult { name: TestName::new("p", test), outcome, seconds: Some(0.25), attempts }
}

#[test]
fn a_collection_comes_back_whole_with_its_spectra_from_the_log() {
    let (_directory, store) = new_store();
    let written = update("x", false, 5000);
    store.write(&written, Rank::Latest).unwrap();
    let stored = load(&store, 0);
    assert_eq!(stored.suite, written.inventory.suite);
    assert_eq!(stored.texts().unwrap(), written.inventory.source.texts);
    assert_eq!(stored.collected_at(), Some(5));
    for kind in [EntityKind::Region, EntityKind::Line] {
        let expected = [Some(count(0, 5000)), Some(count(1, 5000)), None];
        assert_eq!(stored.coverage(kind).unwrap().spectra, expected);
    }

    store.import(&imported()).unwrap();
    assert_eq!(load(&store, 0).collection().unwrap(), imported());
}

#[test]
fn a_collection_replaces_only_that_of_its_own_build() {
    let (_directory, store) = new_store();
    for (features, on_demand, rank, expected) in [
        ("x", false, Rank::Latest, &["x"][..]),
        ("y", true, Rank::Latest, &["(y)", "x"]),
        ("x", true, Rank::Latest, &["(x)", "(y)", "x"]),
        ("y", true, Rank::Renewal, &["(x)", "(y)", "x"]),
        ("y", false, Rank::Latest, &["y", "(x)", "x"]),
        ("x", false, Rank::Latest, &["x", "y"]),
    ] {
        write(&store, features, on_demand, rank);
        assert_eq!(held(&store), expected);
    }
    store.import(&imported()).unwrap();
    assert_eq!(held(&store), ["imported"]);
    write(&store, "z", true, Rank::Latest);
    assert_eq!(held(&store), ["(z)"]);
}

#[test]
fn the_oldest_build_that_nobody_asked_for_makes_room() {
    let (_directory, store) = new_store();
    write(&store, "named", false, Rank::Latest);
    for number in 0..limits::COLLECTIONS {
        write(&store, &number.to_string(), true, Rank::Latest);
    }
    assert_eq!(held(&store)[limits::COLLECTIONS - 2..], ["(1)", "named"]);
}

#[test]
fn old_passes_make_room_but_for_those_that_a_collection_shows() {
    let (_directory, store) = new_store();
    store.write(&update("rare", false, 1), Rank::Latest).unwrap();
    for at in 2..=41 {
        store.write(&update("daily", false, at), Rank::Latest).unwrap();
    }
    let logs = store.logs().unwrap();
    let times: Vec<u64> = logs["p"].records().iter().map(|record| record.occasion.at).collect();
    let latest = 42 - PASSES_KEPT as u64..42;
    assert_eq!(times, [1].into_iter().chain(latest).collect::<Vec<_>>());
    assert_eq!(load(&store, 1).coverage(EntityKind::Region).unwrap().spectra[0], Some(count(0, 1)));
}

#[test]
fn a_write_leaves_the_parts_alone_that_are_the_same() {
    let (_directory, store) = new_store();
    store.write(&update("", false, 1), Rank::Latest).unwrap();
    // An empty skippable frame marks each row, and changes nothing that it holds.
    let connection = Connection::open(store.path()).unwrap();
    connection
        .execute("UPDATE parts SET data = unhex(hex(data) || '502A4D1800000000')", [])
        .unwrap();
    let mut second = update("", false, 2);
    second.records.remove("p::z");
    second.inventory.suite.tests[1] = update("", false, 1).inventory.suite.tests.remove(1);
    store.write(&second, Rank::Latest).unwrap();

    let unmarked =
        "SELECT name FROM parts WHERE hex(data) NOT LIKE '%502A4D1800000000' ORDER BY name";
    let mut unmarked = connection.prepare(unmarked).unwrap();
    let names = unmarked.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap);
    assert_eq!(names.collect::<Vec<String>>(), ["checksum", "collection/0/tests/p", "log/p\n0001"]);
}

#[test]
fn runs_are_remembered_by_build_and_outlive_a_collection() {
    let (_directory, store) = new_store();
    write(&store, "x", false, Rank::Latest);
    write(&store, "y", false, Rank::Latest);
    let record = |results: &[TestResult], at| {
        store.record(&build("x"), results, &occasion(at), &Logs::new()).unwrap();
    };
    for at in 0..25 {
        record(&[result("a", Outcome::Flaky, 3)], at);
    }
    record(&[result("a", Outcome::Failed, 1), result("gone", Outcome::Passed, 1)], 25);
    let outcomes = [0, 1].map(|at| load(&store, at).suite.tests[0].outcome);
    assert_eq!(outcomes, [None, Some(Outcome::Failed)]);

    let runs = History::of(&[result("a", Outcome::Passed, 1)], &occasion(26));
    store.write(&Update { runs, ..update("x", false, 26) }, Rank::Latest).unwrap();
    let history = |features| store.open().unwrap().unwrap().history(&build(features).compilation);
    assert_eq!(history("y").unwrap(), History::default());
    let tests: Vec<_> = history("x").unwrap().0.into_iter().collect();
    let [(name, runs)] = &tests[..] else { panic!() };
    assert_eq!((name.test.as_str(), runs.len(), runs[0].occasion.at), ("a", 20, 7));
    let last = runs[17..].iter().map(|run| (&*run.occasion.version, run.outcome, run.attempts));
    assert_eq!(
        last.collect::<Vec<_>>(),
        [("v24", Outcome::Flaky, 3), ("v25", Outcome::Failed, 1), ("v26", Outcome::Passed, 1)]
    );
}

#[test]
fn a_few_findings_are_kept_under_one_name() {
    let (_directory, store) = new_store();
    write(&store, "", false, Rank::Latest);
    let recall = |fingerprint: u32, fresh: u32| {
        store.remember("name", &fingerprint.to_string(), || Ok(fresh)).unwrap()
    };
    assert_eq!(
        [1, 2, 3, 4, 5].map(|fingerprint| recall(fingerprint, fingerprint)),
        [1, 2, 3, 4, 5]
    );
    assert_eq!([5, 2, 1].map(|fingerprint| recall(fingerprint, 0)), [5, 2, 0]);
}

fn format(store: &Store) -> i32 {
    let connection = Connection::open(store.path()).unwrap();
    connection.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

/// All that a command can get out of a store's latest collection. `None` if it has none.
fn contents(store: &Store) -> Result<Option<impl PartialEq + std::fmt::Debug + use<>>> {
    let Some(snapshot) = store.open_as_it_is()? else { return Ok(None) };
    let stored = snapshot.load(0)?;
    let history = snapshot.history(&Compilation::default())?;
    Ok(Some((
        stored.collection()?,
        stored.logs()?.clone(),
        stored.stamp()?,
        stored.checks()?,
        history,
    )))
}

fn passes(store: &Store) -> usize {
    let logs = store.logs().unwrap();
    logs.values().flat_map(|log| log.records()).filter(|record| record.is_pass()).count()
}

#[test]
fn earlier_formats_read_the_same_before_and_after_their_migration() {
    for (number, bytes, expected_passes, expected_runs) in
        [(1, FORMAT_1, 0, 0), (2, FORMAT_2, 20, 25)]
    {
        let (_directory, store) = new_store();
        fs_err::write(store.path(), bytes).unwrap();
        let finding = "INSERT INTO findings VALUES ('name', '', ?)";
        let seven = zstd::encode_all(&b"7"[..], 1).unwrap();
        Connection::open(store.path()).unwrap().execute(finding, [seven]).unwrap();
        let before = contents(&store).unwrap();
        assert_eq!(format(&store), number);

        let stored = load(&store, 0);
        assert_eq!(format(&store), 3);
        assert_eq!(contents(&store).unwrap(), before);
        let covered = stored.covered().unwrap().into_iter().map(|kind| (kind.executed, kind.all));
        assert_eq!(covered.collect::<Vec<_>>(), [(9, 9), (73, 79), (147, 165), (16, 16)]);
        let history = store.open().unwrap().unwrap().history(&Compilation::default()).unwrap();
        assert_eq!(history.0.values().flatten().count(), expected_runs);
        assert_eq!(passes(&store), expected_passes);
        assert_eq!(store.remember("name", "", || Ok(0)).unwrap(), 7);
        assert!(stored.texts().unwrap().keys().all(|path| path.ends_with(".rs")));
        assert!(stored.source.unwrap().meaning("Cargo.toml").is_some());
    }
}

#[test]
fn an_earlier_format_stays_as_it_is_if_it_is_read_only_or_damaged() {
    for bytes in [FORMAT_1, FORMAT_2] {
        let (_directory, store) = new_store();
        fs_err::write(store.path(), bytes).unwrap();
        let damage = "UPDATE spectra SET data = x'00' WHERE kind = 'line'";
        Connection::open(store.path()).unwrap().execute(damage, []).unwrap();
        let damaged = fs_err::read(store.path()).unwrap();
        assert!(store.open().err().unwrap().to_string().contains("damaged"));
        assert_eq!(fs_err::read(store.path()).unwrap(), damaged);

        fs_err::write(store.path(), bytes).unwrap();
        let mut permissions = fs_err::metadata(store.path()).unwrap().permissions();
        permissions.set_readonly(true);
        fs_err::set_permissions(store.path(), permissions).unwrap();
        assert_eq!(load(&store, 0).coverage(EntityKind::Line).unwrap().entities.len(), 79);
        assert!(store.record(&build(""), &[], &occasion(0), &Logs::new()).is_err());
        assert_eq!(fs_err::read(store.path()).unwrap(), bytes);
    }
}

#[test]
fn a_flipped_bit_gives_the_same_contents_or_an_error() {
    let (_directory, store) = new_store();
    fs_err::write(store.path(), FORMAT_2).unwrap();
    store.open().unwrap();
    let whole = fs_err::read(store.path()).unwrap();
    let expected = contents(&store).unwrap();
    let used: Vec<usize> = (0..whole.len()).filter(|&at| whole[at] != 0).collect();
    let mut chance = ChaCha8Rng::seed_from_u64(1);
    let mut refused = 0;
    for _ in 0..1000 {
        let at = used[chance.random_range(0..used.len())];
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << chance.random_range(0..8);
        fs_err::write(store.path(), flipped).unwrap();
        match contents(&store) {
            Ok(found) => assert!(found == expected, "byte {at}"),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 500, "{refused}");
}

#[test]
fn a_store_that_swells_is_refused_and_ours_never_does() {
    let (_directory, store) = new_store();
    let blanks = vec![b' '; 4 * limits::STORE_ALLOWANCE as usize];
    let put = |parts: &mut parts::Parts| {
        parts.put("blanks".to_owned(), blanks.clone());
        Ok(())
    };
    store.transact(put).unwrap();
    assert!(
        store.read(&|_| true).unwrap().bytes("blanks").is_ok_and(|read| read.unwrap() == blanks)
    );

    let connection = Connection::open(store.path()).unwrap();
    let unpadded = zstd::bulk::compress(&blanks, 1).unwrap();
    connection.execute("UPDATE parts SET data = ? WHERE name = 'blanks'", [unpadded]).unwrap();
    connection.execute_batch("VACUUM").unwrap();
    let error = store.open().err().unwrap().to_string();
    assert!(error.contains("32 MiB plus 1024 times its size"), "{error}");
}
