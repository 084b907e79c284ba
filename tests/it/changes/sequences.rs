//! The promise through runs that fail or stop short, reverts and old dates.

use std::time::SystemTime;

use super::{ALL, affected, collected, listed};
use crate::support::Sandbox;

#[test]
fn a_run_builds_once_records_and_leaves_nothing_to_run() {
    let sandbox = Sandbox::of("edits");
    let first = sandbox.covrel("run --changed");
    assert_eq!(first.succeeds().stderr.matches("13 tests run").count(), 1);
    sandbox.edit("src/lib.rs", "a + b", "if a > 0 { b + a } else { b }");
    sandbox.covrel("run --changed").succeeds().says("2 tests run");
    sandbox.covrel("run --changed").succeeds().says("no test is affected").never_says("Finished");
    assert!(!sandbox.path("target/debug").exists());
    let recorded = sandbox.export("region");
    sandbox.covrel("collect").succeeds();
    assert_eq!(recorded, sandbox.export("region"));

    sandbox
        .edit("src/lib.rs", "b + a", "a + b")
        .covrel("run --changed --plain")
        .succeeds()
        .says("2 tests run");
    assert!(sandbox.path("target/debug").exists());
    assert_eq!(affected(&sandbox, "--changed"), "adds positive");
}

#[test]
fn tests_that_a_run_leaves_out_or_that_fail_stay_selected() {
    let sandbox = collected();
    sandbox.edit("src/lib.rs", "a + b", "a * b").edit("src/limits.rs", "{BASE}", "{BASE:?}");
    sandbox.write("covrel.toml", "inputs = [{ paths = ['README.md'], tests = 'test(names)' }]");
    sandbox.write("README.md", "").covrel("run --changed -E test(adds)").exits(100);
    assert_eq!(affected(&sandbox, "--changed"), "adds describes names positive");
    sandbox.covrel("who add").succeeds().says("have not run since edits that affect them");

    // They have passed on this code before, but `names` not under the new rule.
    sandbox.edit("src/lib.rs", "a * b", "a + b").edit("src/limits.rs", "{BASE:?}", "{BASE}");
    assert_eq!(affected(&sandbox, "--changed"), "names");
    sandbox.covrel("report --fail-under 100").succeeds().says("Collecting 1 test");
    assert_eq!(affected(&sandbox, "--changed"), "");
}

#[test]
fn a_test_that_passes_on_the_ordinary_build_has_shown_us_nothing() {
    let sandbox = Sandbox::of("edits");
    sandbox.edit("src/lib.rs", "    1\n", "    2\n").covrel("collect").exits(100);
    sandbox.edit("src/lib.rs", "    2\n", "    1\n").covrel("run -E test(positive)").succeeds();
    sandbox.edit("src/lib.rs", "    1\n", "    2\n");
    assert_eq!(affected(&sandbox, "--changed"), "positive");
}

#[test]
fn a_file_with_an_old_date_is_built_all_the_same() {
    let sandbox = collected();
    sandbox.edit("src/lib.rs", "return -1", "return -2");
    let file = fs_err::File::open(sandbox.path("src/lib.rs")).unwrap();
    file.file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    sandbox
        .covrel("run --changed --no-fail-fast")
        .exits(100)
        .says("has an old date")
        .says("1 passed, 1 failed");
}

#[test]
fn a_part_of_the_build_is_recorded_beside_the_whole() {
    let sandbox = collected();
    sandbox
        .edit("src/lib.rs", "a + b", "b + a")
        .covrel("run --changed --test all")
        .succeeds()
        .says("2 tests run");
    assert_eq!(affected(&sandbox, "--changed --test all"), "");
    assert_eq!(affected(&sandbox, "--changed"), "");
    assert_eq!(listed(&sandbox, "order").len(), ALL.split(' ').count());
}

#[test]
fn tests_of_rarely_run_edits_come_first() {
    let common = (0..8).map(|n| format!("#[test] fn a{n}() {{ common({n}); }}\n"));
    let source = "pub fn common(n: u8) -> u8 {\n    if n == 9 {\n        return n + 1;\n    }\n    n + 2\n}\n\
        pub fn rare() -> u8 { 1 }\n\
        #[test] fn both() { common(9); rare(); }\n#[test] fn one() { rare(); }\n";
    let sandbox = Sandbox::library(&format!("{source}{}", String::from_iter(common)));
    sandbox.covrel("collect").succeeds();
    sandbox.edit("src/lib.rs", "n + 1", "n + 3").edit("src/lib.rs", "n + 2", "n + 4");
    sandbox.edit("src/lib.rs", "{ 1 }", "{ 5 }");
    for command in ["order", "order --changed"] {
        assert_eq!(listed(&sandbox, command)[..2], ["both", "one"], "{command}");
    }
    let status = sandbox.covrel("status --format json").succeeds().json();
    assert_eq!((&status["tests_affected"], &status["needs_build"]), (&10.into(), &true.into()));
}
