//! `run NAME`, suspects and `history`.

use serde_json::json;

use crate::support::{COVREL, Sandbox};

const SOURCE: &str = "pub const LIMIT: u32 = 3;
pub fn shared(n: u32) -> u32 {
    n + 1
}
pub fn broken(n: u32) -> u32 {
    if n > LIMIT {
        return n * 2;
    }
    n
}
pub fn apart() -> u32 {
    5
}
#[test] fn large_a() { assert_eq!(broken(shared(3)), 8); }
#[test] fn large_b() { assert_eq!(broken(shared(4)), 10); }
#[test] fn small() { assert_eq!(broken(shared(1)), 2); }
#[test] fn other() { apart(); }
";

#[test]
fn an_import_leaves_the_history_of_runs() {
    let sandbox = Sandbox::with_tests("#[test] fn adds() { add(1, 1); }");
    sandbox.covrel("collect").succeeds();
    sandbox.import(1, &[("other test", 1.0, &[0])]);
    sandbox.covrel("collect").succeeds();
    assert_eq!(
        sandbox.covrel("history adds --format json").succeeds().json()["tests"][0]["runs"],
        2
    );
}

#[test]
fn a_name_narrows_a_run_as_it_does_nextests() {
    let sandbox = Sandbox::library(SOURCE);
    sandbox.covrel("collect").succeeds();
    sandbox.covrel("run large oth").succeeds().says("3 tests run");
    sandbox.covrel("run large -E test(_a) -E test(small)").succeeds().says("1 test run");
    sandbox.covrel("run /)|all().").exits(2).says("no test has `/)|all().` in its name");
    sandbox.covrel("run --changed smal_").exits(2).says("the nearest are `small`");
}

#[test]
fn the_edit_that_only_failing_tests_run_is_the_first_suspect() {
    let sandbox = Sandbox::library(SOURCE);
    sandbox.covrel("collect").succeeds();
    sandbox.edit("src/lib.rs", "n + 1", "1 + n").edit("src/lib.rs", "    5", "    6");
    let ran =
        sandbox.edit("src/lib.rs", "n * 2", "n * 3").covrel("run --changed --nff --format json");
    ran.exits(100).says(
        "src/lib.rs:7 in one::broken (edited; run by all 2 failing tests and 0 of 2 passing)",
    );
    let functions = |json: serde_json::Value| {
        json["suspects"]
            .as_array()
            .unwrap()
            .iter()
            .map(|own| own["function"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(functions(ran.json()), ["one::broken", "one::shared"]);
    assert_eq!(ran.json()["tests"].as_array().unwrap().len(), 4);
    assert_eq!(
        functions(sandbox.covrel("run --changed --nff --format json").exits(100).json()).len(),
        2
    );

    sandbox
        .edit("src/lib.rs", "n * 3", "n * 2")
        .covrel("run --changed")
        .succeeds()
        .never_says("Suspect");
    let ran = sandbox.edit("src/lib.rs", "= 3", "= 4").covrel("run --changed --format json");
    ran.exits(100).says("src/lib.rs:1 (edited, outside any function)");
    assert_eq!(functions(ran.json()), [json!(null)]);
}

#[test]
fn a_test_that_fails_now_and_then_is_flaky_and_one_that_edits_break_and_mend_is_not() {
    // The attempt's number is one of the few things that we do not compare.
    let sandbox = Sandbox::with_tests(
        r#"#[test] fn sound() { assert_eq!(add(1, 1), 2); std::fs::read("data").unwrap(); }
        #[test] fn unlucky() { assert!(std::env::var("NEXTEST_ATTEMPT_UNLUCKY").is_err()); }"#,
    );
    let run = |is_unlucky: bool| {
        let mut command = sandbox.command(COVREL);
        command
            .args(["run", "--changed", "--nff"])
            .envs(is_unlucky.then_some(("NEXTEST_ATTEMPT_UNLUCKY", "")));
        command.output().unwrap().status.code().unwrap()
    };
    sandbox.write(".gitignore", "data").write("data", "");
    assert_eq!(run(true), 100);
    sandbox.edit("src/lib.rs", "a + b", "a * b");
    assert_eq!(run(false), 100);
    sandbox.edit("src/lib.rs", "a * b", "b + a");
    assert_eq!(run(false), 0);
    fs_err::remove_file(sandbox.path("data")).unwrap();
    assert_eq!(run(false), 100);

    let json = sandbox.covrel("history --format json").succeeds().json();
    let names =
        |key: &str| Vec::from_iter(json[key].as_array().unwrap().iter().map(|own| &own["test"]));
    assert_eq!([names("flaky"), names("failing")], [["t::unlucky"], ["t::sound"]]);
    assert!(sandbox.covrel("history").succeeds().stdout.contains("1 of 2  one t::unlucky"));
    assert!(
        sandbox
            .covrel("history unlucky")
            .succeeds()
            .stdout
            .contains("on code that it had failed on")
    );
    sandbox.covrel("history absent").exits(2).says("there is no test `absent`");
}
