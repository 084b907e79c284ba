//! What people read, word for word. `INSTA_UPDATE=always` writes the snapshots anew.
//!
//! The store is imported, so nothing here depends on the compiler or on how long a test takes.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::Sandbox;

const CONFIG: &str = r#"[partitions.parse]
usage = 80
tests = "test(/^parse::/)"

[partitions.rest]
usage = 20
tests = "all()"

[scopes.core]
exclude = ["src/debug.rs"]
"#;

const FAULTS: &str = "fault,binary,test
lost-digit,calc,parse::numbers
lost-digit,calc::cli,adds
wrong-sign,calc,parse::signs
no-indent,calc,print::indents
";

/// Six tests. No test runs lines 7 and 8 of parse.rs, or line 2 of debug.rs.
fn calculator() -> Sandbox {
    let files = [("parse", 8), ("print", 3), ("debug", 2)].into_iter();
    let lines =
        files.flat_map(|(file, n)| (1..=n).map(move |line| format!("src/{file}.rs:{line}")));
    let row = |binary, test, seconds: f64, covered: &[u8], count: u32| {
        let counts = vec![count; covered.len()];
        json!({ "binary": binary, "test": test, "seconds": seconds, "covered": covered, "counts": counts })
    };
    let rows = [
        json!({ "covrel_spectra": 1, "entity": "line", "entities": Vec::from_iter(lines) }),
        row("calc", "parse::numbers", 0.25, &[0, 1, 2], 1200),
        row("calc", "parse::signs", 0.004, &[0, 3, 4], 1),
        row("calc", "print::dumps", 1.5, &[8, 11], 1),
        row("calc", "print::indents", 0.04, &[8, 9, 10], 3),
        row("calc::cli", "adds", 75.0, &[0, 1, 5, 8], 2),
        row("calc::cli", "starts", 2.0, &[], 0),
    ];
    let mut sandbox = Sandbox::empty();
    // Help is wrapped to the terminal.
    sandbox.set("COLUMNS", "100");
    sandbox.write("spectra.jsonl", rows.map(|row| row.to_string()).join("\n"));
    sandbox.covrel("import spectra.jsonl").succeeds();
    sandbox.write("covrel.toml", CONFIG).write("faults.csv", FAULTS);
    sandbox
}

/// A command, its exit code, and each stream by itself.
fn transcript(sandbox: &Sandbox, args: &str) -> String {
    let ran = sandbox.covrel(args);
    let (code, stdout, stderr) = (ran.code.unwrap(), ran.stdout, ran.stderr);
    format!("$ cargo covrel {args}\nexit code: {code}\n--- stdout\n{stdout}--- stderr\n{stderr}")
}

#[test]
fn help() {
    assert_snapshot!(transcript(&calculator(), "--help"));
}

#[test]
fn order_with_partitions() {
    assert_snapshot!(transcript(&calculator(), "order --budget 4 -j 2"));
}

#[test]
fn order_without_partitions() {
    assert_snapshot!(transcript(calculator().write("covrel.toml", ""), "order -j 2"));
}

#[test]
fn who() {
    assert_snapshot!(transcript(&calculator(), "who parse.rs:1"));
}

#[test]
fn report_as_text() {
    assert_snapshot!(transcript(&calculator(), "report"));
}

#[test]
fn report_of_a_scope_as_text() {
    assert_snapshot!(transcript(&calculator(), "report --scope core"));
}

#[test]
fn report_as_markdown() {
    assert_snapshot!(transcript(&calculator(), "report --format markdown"));
}

#[test]
fn report_of_a_scope_as_markdown() {
    assert_snapshot!(transcript(&calculator(), "report --scope core --format markdown"));
}

#[test]
fn evaluate() {
    assert_snapshot!(transcript(&calculator(), "evaluate --faults faults.csv"));
}

fn mistake(right: &str, wrong: &str) -> String {
    transcript(calculator().edit("covrel.toml", right, wrong), "order")
}

#[test]
fn an_unknown_key() {
    assert_snapshot!(mistake("usage = 20", "usgae = 20"));
}

#[test]
fn a_partition_that_matches_no_test() {
    assert_snapshot!(mistake("^parse", "^prase"));
}

#[test]
fn a_wrong_filterset_in_the_file() {
    assert_snapshot!(mistake("all()", "all() - tset(slow)"));
}

#[test]
fn a_wrong_filterset_in_a_flag() {
    assert_snapshot!(transcript(&calculator(), "order -E test(parse)&kind(lib"));
}
