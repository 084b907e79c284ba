//! `--confidence` and `--edited`.

use crate::support::{Sandbox, sorted, test_name};

const LIBRARY: &str = "pub const LIMIT: u32 = 1000;
pub fn scale(n: u32) -> u32 {
    if n == 77 {
        return 7;
    }
    n * 2
}
pub fn limit() -> u32 {
    LIMIT
}
";

fn many_tests(range: std::ops::Range<u32>) -> String {
    range.map(|n| format!("#[test] fn t{n}() {{ assert!(one::scale({n}) > 0); }}\n")).collect()
}

#[test]
fn a_few_tests_run_and_the_rest_stay_affected() {
    let sandbox = Sandbox::library(LIBRARY);
    sandbox.write("tests/first.rs", many_tests(1..60));
    let rare = "#[test] fn rare() { assert_eq!(one::scale(77), 7); }
        #[test] fn limit() { assert_eq!(one::limit(), 1000); }";
    sandbox.write("tests/rare.rs", rare).covrel("collect").succeeds();
    let names = |json: &serde_json::Value| -> Vec<String> {
        json["tests"].as_array().unwrap().iter().map(test_name).collect()
    };
    let pretended = sandbox.covrel("select --edited src/lib.rs:9 --format list");
    assert_eq!(pretended.succeeds().lines(), ["one::rare limit"]);

    sandbox.edit("src/lib.rs", "n * 2", "n * 3");
    let ran = sandbox.covrel("run --confidence 80% --format json");
    let json = ran.succeeds().says("of catching a fault in the edit").json();
    let first = names(&json);
    assert!((1..20).contains(&first.len()), "{first:?}");
    assert!(json["assurance"]["reached"].as_f64().unwrap() >= 0.8);
    assert!(json["assurance"]["tests_left"].as_u64().unwrap() > 40);
    let again = sandbox.covrel("run --confidence 80% --format json").succeeds().json();
    assert_eq!(names(&again), [""; 0]);
    let left = sandbox.covrel("select --changed --format list").succeeds().lines();
    assert_eq!(left.len() + first.len(), 60);
    assert!(!left.iter().any(|test| first.contains(test)));

    // No test runs a constant, and a new test has no spectrum.
    sandbox.edit("src/lib.rs", "1000", "1001").write("tests/new.rs", "#[test] fn new() {}");
    let json =
        sandbox.covrel("run --confidence 0.8 --no-fail-fast --format json").exits(100).json();
    let ran = names(&json);
    assert!(ran.contains(&"one::rare limit".into()) && ran.contains(&"one::new new".into()));
    assert!(ran.len() < 30, "{ran:?}");
}

#[test]
fn an_import_that_comes_with_an_edit_builds_no_more() {
    let source = "use std::cmp::min;
        pub const SIZE: usize = 2;
        pub struct Pair(pub [u32; SIZE]);
        pub fn pick(n: u32) -> u32 { min(n, 5) }";
    let sandbox = Sandbox::library(source);
    let tests: String =
        (1..40).map(|n| format!("#[test] fn t{n}() {{ assert!(one::pick({n}) > 0); }}")).collect();
    sandbox
        .write("tests/first.rs", &tests)
        .write("tests/other.rs", "#[test] fn idle() { one::Pair([0; 2]); }");
    sandbox.covrel("collect").succeeds();
    sandbox.write("src/lib.rs", source.replace("min", "max"));
    sandbox.covrel("run --confidence 0.8").succeeds();
    assert!(sandbox.read("target/covrel/debug.log").contains("binary one::other: not built yet"));
}

/// The compiler shows each of these as an edit to a body, and the diff shows it in no function.
#[test]
fn a_body_that_changes_from_outside_is_an_edit() {
    let sandbox = Sandbox::library(
        "macro_rules! make { ($n:expr) => { pub fn made() -> u32 { $n } } }
        make!(1);
        pub fn word() -> &'static str { include_str!(\"word.txt\") }",
    );
    sandbox.write("src/word.txt", "one");
    sandbox.write("tests/made.rs", "#[test] fn made() { assert_eq!(one::made(), 1); }");
    sandbox.write("tests/word.rs", "#[test] fn word() { assert_eq!(one::word(), \"one\"); }");
    sandbox.covrel("collect").succeeds();
    sandbox.write("src/word.txt", "two").covrel("run --confidence 0.9").exits(100);
    sandbox.write("src/word.txt", "one").covrel("run --changed").succeeds();
    sandbox.edit("src/lib.rs", "make!(1)", "make!(2)").covrel("run --confidence 0.9").exits(100);
}

#[test]
fn edited_lines_work_on_imported_spectra() {
    let tests: [(&str, f64, &[usize]); 3] =
        [("a both", 1.0, &[0, 1]), ("a first", 1.0, &[0]), ("a other", 1.0, &[2])];
    let sandbox = Sandbox::imported(3, &tests);
    let select = |flags: &str| sandbox.covrel(&format!("select --format list {flags}"));
    assert_eq!(sorted(select("--edited lib.rs:1-2").succeeds().lines()), ["a both", "a first"]);
    assert_eq!(select("--edited src/lib.rs:1-2 --confidence 50%").succeeds().lines(), ["a both"]);
    select("--edited src/lib.rs:1-2 --budget 1").succeeds().says("1 affected test left");
    assert_eq!(select("--edited src/lib.rs:9").succeeds().says("every test").lines().len(), 3);
    select("--edited src/lip.rs:1").exits(2).says("`src/lib.rs`");
    select("--edited src/lib.rs:1 --confidence 95").exits(2).says("`95%`");

    sandbox.write("faults.csv", "fault,binary,test\nsrc/lib.rs:2#1,a,both\nelsewhere,a,other\n");
    let evaluate = "evaluate --faults faults.csv --confidence 0.99 --format";
    let promise = &sandbox.covrel(&format!("{evaluate} json")).succeeds().json()["confidence"];
    assert_eq!([&promise["caught"], &promise["faults"], &promise["faults_left_out"]], [1, 1, 1]);
    let page = sandbox.covrel(&format!("{evaluate} html"));
    assert!(page.succeeds().stdout.contains("2.5% to 100.0%"));
}
