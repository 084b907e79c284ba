//! `collect`, and `who` on what it stores.

use crate::support::{ADD, COVREL, Ran, Sandbox, manifest};

#[test]
fn who_counts_instances_expansions_and_child_processes() {
    let sandbox = Sandbox::of("constructs");
    sandbox.covrel("collect").succeeds().says("Stored 8 tests");
    assert_eq!(
        sandbox.who("largest"),
        ["constructs tests::generic_twice 2", "constructs::outside generic_in_another_crate 1"]
    );
    assert_eq!(
        sandbox.who("constructs::triple"),
        ["constructs::outside spawns_three_times 6", "constructs::outside macro_expansions 3"]
    );
    assert_eq!(sandbox.who("./src/main.rs:3"), ["constructs::outside spawns_three_times 6"]);
    assert_eq!(sandbox.who("main.rs:3"), sandbox.who("src/main.rs:3"));
    assert!(
        sandbox.covrel("who never_instantiated").succeeds().stdout.contains("no test executes it")
    );
    sandbox.covrel("who larges").exits(2).says("`constructs::largest`");
    sandbox.covrel("who src/lib.rs:60").exits(2).says("test code");
    sandbox.covrel("who src/lbi.rs:6").exits(2).says("`src/lib.rs`");
    sandbox.covrel("export --entity branch").exits(2).says("collect --branch");
}

#[test]
fn failing_tests_are_recorded_however_they_end() {
    let sandbox = Sandbox::with_tests(
        "#[test] fn aborts() { add(1, 1); add(1, 1); std::process::abort() }
         #[test] fn fails() { assert_eq!(add(1, 1), 3) }
         #[test] fn flakes() { for _ in 0..3 { add(1, 1); assert_eq!(std::env::var(\"NEXTEST_ATTEMPT\").unwrap(), \"2\") } }",
    );
    sandbox.covrel("select --retries 1").succeeds().says("2 tests failed");
    sandbox.covrel("collect --retries 1").exits(100).says("one t::fails");
    assert_eq!(sandbox.who("add"), ["one t::flakes 3", "one t::aborts 2", "one t::fails 1"]);
    let json = sandbox.covrel("order --format json").succeeds().json();
    let outcome = |name: &str| {
        json["tests"].as_array().unwrap().iter().find(|test| test["test"] == name).unwrap()["outcome"].clone()
    };
    assert_eq!(["t::aborts", "t::fails", "t::flakes"].map(outcome), ["failed", "failed", "flaky"]);
}

#[test]
fn a_spoiled_profile_makes_one_test_unknown_and_first() {
    let sandbox = Sandbox::with_tests(
        "#[test] fn sound() { add(1, 1); }
         #[test] fn spoils() {
             let pattern = std::path::PathBuf::from(std::env::var(\"LLVM_PROFILE_FILE\").unwrap());
             std::fs::write(pattern.with_file_name(\"cut.profraw\"), \"\").unwrap();
         }",
    );
    sandbox
        .covrel("collect")
        .succeeds()
        .says("coverage is unknown for 1 test")
        .says("one t::spoils");
    assert_eq!(
        sandbox.covrel("select --format list").succeeds().lines(),
        ["one t::spoils", "one t::sound"]
    );
    sandbox.covrel("who add").succeeds().says("one t::spoils");
}

#[test]
fn mistakes_leave_the_store_untouched() {
    let mut sandbox = Sandbox::with_tests("#[test] fn a() { add(1, 1); }");
    sandbox.covrel("collect").succeeds();
    let before = sandbox.store_bytes();
    sandbox.covrel("collect --no-such-flag").exits(2);
    sandbox.covrel("collect -p ome").exits(2).says("`one`");
    sandbox.covrel("collect --profile ci").exits(2).says("no profile `ci`");
    sandbox.covrel("collect -E test(").exits(2);
    sandbox.covrel("collect --manifest-path nowhere/Cargo.toml").exits(2).says("does not exist");
    sandbox.write("covrel.toml", "[partition.a]").covrel("collect").exits(2).never_says("Building");
    sandbox.write("covrel.toml", "").edit("src/lib.rs", "a + b", "a +");
    sandbox.covrel("collect").exits(101).says("could not be built");
    sandbox.covrel("run").exits(101);

    let cargo = std::path::Path::new(env!("CARGO")).parent().unwrap();
    sandbox.set("PATH", cargo.to_str().unwrap());
    sandbox.set("CARGO_HOME", sandbox.path("home").to_str().unwrap());
    if !cargo.join("cargo-nextest").exists() {
        sandbox.covrel("collect").exits(1).says("cargo install --locked cargo-nextest");
    }
    assert_eq!(sandbox.store_bytes(), before);
}

#[test]
fn members_are_collected_as_cargos_flags_say() {
    let sandbox = Sandbox::empty();
    sandbox.write("Cargo.toml", "workspace = { members = ['app', 'base'], resolver = '2' }");
    sandbox.write("base/Cargo.toml", manifest("base") + "[features]\nmore = []");
    sandbox.write(
        "base/src/lib.rs",
        format!("{ADD}#[test] fn same() {{}} #[cfg(feature = \"more\")] #[test] fn more() {{}}"),
    );
    let uses_base =
        "dependencies.base.path = '../base'\nbuild-dependencies.base.path = '../base'\n";
    sandbox.write("app/Cargo.toml", uses_base.to_owned() + &manifest("app"));
    sandbox.write("app/build.rs", "fn main() { base::add(1, 1); }");
    sandbox.write("app/src/lib.rs", "#[test] fn same() { base::add(1, 1); }");
    let order = |flags: &str| sandbox.covrel(&format!("order --format list {flags}"));

    assert_eq!(order("-p base").succeeds().lines(), ["base same"]);
    assert_eq!(
        order("").succeeds().says("without package `app`").lines(),
        ["app same", "base same"]
    );
    assert_eq!(order("-E deps(base)").succeeds().never_says("Building").lines(), ["base same"]);
    assert_eq!(order("-E rdeps(base)").succeeds().lines().len(), 2);
    assert_eq!(order("--all-features").succeeds().says("Building").lines().len(), 3);
    assert_eq!(sandbox.who("base/src/lib.rs:2"), ["app same 1"]);
    assert_eq!(sandbox.profiles(), Vec::<String>::new());

    // A collection that was asked for by name is never replaced in passing.
    sandbox.covrel("collect --all-features").succeeds();
    assert_eq!(order("").succeeds().says("using `--all-features`").lines().len(), 3);
    assert_eq!(order("--release").succeeds().says("with `--all-features`").lines().len(), 2);
    assert_eq!(order("").succeeds().never_says("Building").lines().len(), 3);
    let mut inside = sandbox.command(COVREL);
    inside.args(["order", "--format=list"]).current_dir(sandbox.path("app"));
    assert_eq!(Ran::of(&mut inside).succeeds().lines(), ["app same"]);
}

#[test]
fn a_crate_without_tests_selects_nothing() {
    let selected = Sandbox::library(ADD).covrel("select");
    assert_eq!(selected.succeeds().says("the selection is empty").stdout, "none()\n");
}

#[test]
fn what_cannot_be_measured_is_named_and_leaves_nothing_behind() {
    let sandbox = Sandbox::library(&format!("/// ```text\n/// 1\n/// ```\n{ADD}"));
    sandbox
        .write("src/main.rs", "fn main() { one::add(1, 1); }")
        .write("default_1_2.profraw", "theirs");
    // Another build of the same source writes a profile while the tests run.
    let flags = ["rustc", "--bin=one", "--target-dir=target/other", "--", "-Cinstrument-coverage"];
    sandbox.cargo(&flags).succeeds();
    let test = r#"#[test] fn bare() {
        std::process::Command::new(env!("CARGO_BIN_EXE_one")).env_clear().status().unwrap();
        let mut other = std::process::Command::new("target/other/debug/one");
        other.env("LLVM_PROFILE_FILE", "default_3_4.profraw").status().unwrap();
    }"#;
    sandbox
        .write("tests/cli.rs", test)
        .covrel("collect")
        .succeeds()
        .says("the counts of 1 program run are lost")
        .never_says("doctests");
    let profiles = crate::support::sorted(sandbox.profiles());
    assert_eq!(profiles, ["default_1_2.profraw", "default_3_4.profraw"]);
    assert_eq!(
        sandbox
            .edit("src/lib.rs", "a + b", "b + a")
            .covrel("select --changed --format list")
            .succeeds()
            .lines(),
        ["one::cli bare"]
    );
    sandbox.edit("src/lib.rs", "```text", "```").covrel("collect").succeeds().says("doctests");
}

#[test]
fn a_library_without_unit_tests_still_counts_its_unused_code() {
    let sandbox = Sandbox::library(&format!(
        "pub mod used {{ {ADD} }} pub mod unused {{ pub fn never() {{}} }}"
    ));
    sandbox.write("Cargo.toml", manifest("one") + "[lib]\ntest = false");
    sandbox.write("tests/t.rs", "#[test] fn adds() { one::used::add(1, 1); }");
    sandbox.covrel("collect").succeeds().says("1 of 2 functions");
}
