use camino::Utf8PathBuf;
use rusqlite::Connection;

use super::{Rank, Store, Stored, blob};
use crate::limits;
use crate::model::{
    BuildSpec, BuildStamp, Collection, Compilation, EntityId, EntityKind, Fact, Features, History,
    Ledger, Measured, Occasion, Origin, Outcome, Request, SourceTree, Spectrum, Subject, TestName,
    TestResult,
};
use crate::testing::{coverage, suite};

const FORMAT_1: &[u8] = include_bytes!("../../testdata/stores/format-1.db");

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

/// As text, `p::z` comes after `p::bin/a`; nextest has it before.
fn collection(features: &str, on_demand: bool) -> Collection {
    let mut suite = suite(["p a", "p::z b", "p::bin/a c"]);
    suite.tests[0].measured = Some(Measured { occasion: occasion(9000), is_whole: false });
    suite.tests[1].measured = Some(Measured { occasion: occasion(5000), is_whole: true });
    let mut coverage = coverage(&[[1, 0], [0, 7], [0, 0]]);
    coverage.spectra[2] = None;
    let request = Request { build: build(features), ..Request::default() }.into();
    let texts = [("lib.rs".to_owned(), "fn a() {}".to_owned())].into();
    let mut ledger = Ledger::default();
    let facts = Ledger::set([ledger.id(Fact { subject: Subject::Settings, state: u64::MAX })]);
    Collection {
        origin: Origin::Collected { request, on_demand, shards: None },
        suite,
        coverage: vec![coverage],
        source: Some(SourceTree { read_at: 9, texts, ..SourceTree::default() }),
        evidence: ledger.finish(&[None, Some(facts), None], BuildStamp::default(), |_| true),
    }
}

fn write(store: &Store, collection: Collection, rank: Rank) {
    store.write(&store.pack(collection), History::default(), rank).unwrap();
}

fn load(store: &Store, at: usize) -> Stored {
    store.open().unwrap().unwrap().load(at).unwrap()
}

/// The features of each collection, the latest first; in brackets if it was on demand.
fn held(store: &Store) -> Vec<String> {
    let labels = store.open().unwrap().unwrap().labels;
    let shown = labels.iter().map(|label| {
        let names = label.origin.request().map(|own| own.build.compilation.features.names.clone());
        let names = names.map_or("imported".to_owned(), String::from_iter);
        if label.origin.is_on_demand() { format!("({names})") } else { names }
    });
    shown.collect()
}

fn result(test: &str, outcome: Outcome, attempts: u32) -> TestResult {
    TestResult { name: TestName::new("p", test), outcome, seconds: Some(0.25), attempts }
}

#[test]
fn a_collection_comes_back_whole_and_is_as_old_as_its_oldest_spectrum() {
    let (_directory, store) = new_store();
    write(&store, collection("x", false), Rank::Latest);
    assert_eq!(load(&store, 0).collection().unwrap(), collection("x", false));
    assert_eq!(load(&store, 0).collected_at(), Some(5));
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
        write(&store, collection(features, on_demand), rank);
        assert_eq!(held(&store), expected);
    }
    write(&store, Collection { origin: Origin::Imported, ..collection("", false) }, Rank::Latest);
    assert_eq!(held(&store), ["imported"]);
    write(&store, collection("z", true), Rank::Latest);
    assert_eq!(held(&store), ["(z)"]);
}

#[test]
fn the_oldest_build_that_nobody_asked_for_makes_room() {
    let (_directory, store) = new_store();
    write(&store, collection("named", false), Rank::Latest);
    for number in 0..limits::COLLECTIONS {
        write(&store, collection(&number.to_string(), true), Rank::Latest);
    }
    assert_eq!(held(&store)[limits::COLLECTIONS - 2..], ["(1)", "named"]);
}

#[test]
fn runs_are_remembered_by_build_and_outlive_a_collection() {
    let (_directory, store) = new_store();
    write(&store, collection("x", false), Rank::Latest);
    write(&store, collection("y", false), Rank::Latest);
    for at in 0..25 {
        store.record(&build("x"), &[result("a", Outcome::Flaky, 3)], &occasion(at)).unwrap();
    }
    let last = [result("a", Outcome::Failed, 1), result("gone", Outcome::Passed, 1)];
    store.record(&build("x"), &last, &occasion(25)).unwrap();
    let outcomes = [0, 1].map(|at| load(&store, at).suite.tests[0].outcome);
    assert_eq!(outcomes, [None, Some(Outcome::Failed)]);

    let runs = History::of(&[result("a", Outcome::Passed, 1)], &occasion(26));
    store.write(&store.pack(collection("x", false)), runs, Rank::Latest).unwrap();
    let history = |features| store.open().unwrap().unwrap().history(&build(features).compilation);
    assert_eq!(history("y").unwrap(), History::default());
    let [(name, runs)] = &Vec::from_iter(history("x").unwrap().0)[..] else { panic!() };
    assert_eq!((name.test.as_str(), runs.len(), runs[0].occasion.at), ("a", 20, 7));
    let last = runs[17..].iter().map(|run| (&*run.occasion.version, run.outcome, run.attempts));
    assert_eq!(
        Vec::from_iter(last),
        [("v24", Outcome::Flaky, 3), ("v25", Outcome::Failed, 1), ("v26", Outcome::Passed, 1)]
    );
}

#[test]
fn a_few_findings_are_kept_under_one_name() {
    let (_directory, store) = new_store();
    write(&store, collection("", false), Rank::Latest);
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

#[test]
fn format_1_reads_the_same_before_and_after_its_migration() {
    let (_directory, store) = new_store();
    fs_err::write(store.path(), FORMAT_1).unwrap();
    let finding = "INSERT INTO findings VALUES ('name', 'print', ?)";
    Connection::open(store.path()).unwrap().execute(finding, [blob::from_value(&7)]).unwrap();
    let before = store.open_as_it_is().unwrap().unwrap().load(0).unwrap().collection().unwrap();
    assert_eq!((format(&store), before.suite.tests.len()), (1, 20));
    assert!(before.origin.request().unwrap().measures.branch);

    assert_eq!(load(&store, 0).collection().unwrap(), before);
    assert_eq!(format(&store), 2);
    assert_eq!(store.remember("name", "print", || Ok(0)).unwrap(), 7);
    let source = before.source.unwrap();
    assert!(source.texts.keys().all(|path| path.ends_with(".rs")) && !source.texts.is_empty());
    assert!(source.meaning("Cargo.toml").is_some());
}

#[test]
fn format_1_stays_as_it_is_if_it_is_read_only_or_damaged() {
    let (_directory, store) = new_store();
    fs_err::write(store.path(), FORMAT_1).unwrap();
    let damage = "UPDATE spectra SET data = x'00' WHERE kind = 'line'";
    Connection::open(store.path()).unwrap().execute(damage, []).unwrap();
    let damaged = fs_err::read(store.path()).unwrap();
    assert!(
        load(&store, 0).coverage(EntityKind::Line).unwrap_err().to_string().contains("damaged")
    );
    assert_eq!(fs_err::read(store.path()).unwrap(), damaged);

    fs_err::write(store.path(), FORMAT_1).unwrap();
    let mut permissions = fs_err::metadata(store.path()).unwrap().permissions();
    permissions.set_readonly(true);
    fs_err::set_permissions(store.path(), permissions).unwrap();
    assert_eq!(load(&store, 0).coverage(EntityKind::Line).unwrap().entities.len(), 79);
    assert!(store.record(&build(""), &[], &occasion(0)).is_err());
    assert_eq!(fs_err::read(store.path()).unwrap(), FORMAT_1);
}

#[test]
fn a_store_that_swells_is_refused_and_ours_never_does() {
    let (_directory, store) = new_store();
    let mut stored = store.pack(collection("", false));
    let blanks = vec![b' '; 4 * limits::STORE_ALLOWANCE as usize];
    stored.texts = zstd::encode_all(&blanks[..], 1).unwrap();
    store.write(&stored, History::default(), Rank::Latest).unwrap();
    let error = load(&store, 0).texts().unwrap_err().to_string();
    assert!(error.contains("32 MiB plus 1024 times its size"), "{error}");

    let alike = vec![Some(Spectrum::new((0..100_000).map(|at| (EntityId::new(at), 1)))); 4];
    let block = blob::from_spectra(&alike);
    assert!(block.len() * limits::STORE_EXPANSION as usize >= 400_000);
    assert!(
        blob::Allowance::UNLIMITED.clone().spectra(&block, 100_000).is_ok_and(|all| all == alike)
    );
}
