//! Several builds in one store, and what it remembers of their runs.

use serde_json::{Value, json};

use crate::support::{ADD, Sandbox, manifest};

/// Rust that adds a line to `target/ran`.
const LOG: &str = r#"fn log(name: &str) {
    use std::io::Write;
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/ran");
    let mut file = std::fs::OpenOptions::new().append(true).create(true).open(path).unwrap();
    file.write_all(format!("{name}\n").as_bytes()).unwrap();
}"#;

/// `app` turns on `base`'s feature `more`, which has a test. `lone` depends on nothing.
fn workspace() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox
        .write("Cargo.toml", "workspace = { members = ['app', 'base', 'lone'], resolver = '2' }");
    let test = |name: &str| format!("#[test] fn {name}() {{ log(\"{name}\"); add(1, 1); }}\n");
    let gated = |name: &str| format!("#[cfg(feature = \"{name}\")] {}", test(name));
    let uses_base = "dependencies.base = { path = '../base', features = ['more'] }\n";
    for (name, keys, tests) in [
        ("app", uses_base, test("app")),
        ("base", "features = { more = [], x = [] }\n", test("base") + &gated("more") + &gated("x")),
        ("lone", "", test("lone")),
    ] {
        sandbox.write(&format!("{name}/Cargo.toml"), keys.to_owned() + &manifest(name));
        sandbox.write(&format!("{name}/src/lib.rs"), format!("{ADD}{tests}#[cfg(test)] {LOG}"));
    }
    sandbox.write("target/ran", "");
    sandbox
}

/// The tests that have run since the last call.
fn ran(sandbox: &Sandbox) -> String {
    let names =
        crate::support::sorted(sandbox.read("target/ran").lines().map(Into::into).collect());
    sandbox.write("target/ran", "");
    names.join(" ")
}

fn selected(sandbox: &Sandbox, flags: &str) -> String {
    let lines = sandbox.covrel(&format!("order --format list {flags}")).succeeds().lines();
    let names = lines.iter().map(|line| line.split_once(' ').unwrap().1.to_owned());
    crate::support::sorted(names.collect()).join(" ")
}

fn status(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.covrel(&format!("status --format json {flags}")).succeeds().json()
}

#[test]
fn two_feature_sets_are_each_collected_once() {
    let sandbox = workspace();
    sandbox.covrel("collect").succeeds();
    sandbox.covrel("collect --features x").succeeds();
    assert_eq!(ran(&sandbox), "app app base base lone lone more more x");
    for _ in 0..2 {
        assert_eq!(selected(&sandbox, ""), "app base lone more");
        assert_eq!(selected(&sandbox, "--features x"), "app base lone more x");
        assert_eq!(selected(&sandbox, "--features x --changed"), "");
    }
    assert_eq!(ran(&sandbox), "");
    sandbox.covrel("select").succeeds().says("the store also has that of `--features=x`");

    let tests = |flags| status(&sandbox, flags)["tests"].clone();
    assert_eq!([tests(""), tests("--features="), tests("-F x")], [5, 4, 5]);
    sandbox.covrel("who add --release").exits(2).says("no build with these flags");
    assert_eq!(
        status(&sandbox, "")["builds"],
        json!([
            { "flags": "--workspace --features=x", "on_demand": false, "described": true },
            { "flags": "--workspace", "on_demand": false, "described": false },
        ])
    );
}

#[test]
fn a_package_is_another_build_only_if_it_gets_other_features_alone() {
    let sandbox = workspace();
    sandbox.covrel("collect --workspace").succeeds();
    ran(&sandbox);
    assert_eq!([selected(&sandbox, "-p lone"), selected(&sandbox, "-p app")], ["lone", "app"]);
    assert_eq!(ran(&sandbox), "");
    assert_eq!(sandbox.nextest_list(&["-p", "base"]), ["base base"]);
    assert_eq!(status(&sandbox, "")["builds"].as_array().unwrap().len(), 1);
    assert_eq!(selected(&sandbox, "-p base"), "base");
    assert_eq!(selected(&sandbox, ""), "app base lone more");
    assert_eq!(status(&sandbox, "")["builds"].as_array().unwrap().len(), 2);
    // The test runs the same code in both builds, so its pass holds in both.
    assert_eq!(ran(&sandbox), "");
}

#[test]
fn only_the_tests_that_a_collection_lacks_are_run_for_it() {
    let sandbox = workspace();
    sandbox.covrel("collect -E test(lone)|test(app)").succeeds();
    assert_eq!(ran(&sandbox), "app lone");
    assert_eq!(selected(&sandbox, "-E all()"), "app base lone more");
    assert_eq!(selected(&sandbox, ""), "app lone");
    assert_eq!(ran(&sandbox), "base more");
}

#[test]
fn a_gate_runs_what_an_edit_affects_or_fails() {
    let sandbox = workspace();
    sandbox.covrel("collect").succeeds();
    sandbox.covrel("report --fail-under 50").succeeds();
    ran(&sandbox);
    let untested = String::from_iter((0..40).map(|n| format!("pub fn idle{n}() {{}}\n")));
    sandbox.edit("lone/src/lib.rs", "a + b\n}\n", &format!("b + a\n}}\n{untested}"));

    sandbox.write("old.db", sandbox.store_bytes());
    let mut permissions = fs_err::metadata(sandbox.path("old.db")).unwrap().permissions();
    permissions.set_readonly(true);
    fs_err::set_permissions(sandbox.path("old.db"), permissions).unwrap();
    sandbox.covrel("report --fail-under 50 --store old.db").exits(100).says("cannot be written");
    assert_eq!(ran(&sandbox), "lone");

    sandbox.covrel("report --fail-under 50").exits(100);
    assert_eq!(ran(&sandbox), "lone");
    assert_eq!(status(&sandbox, "")["builds"][0]["on_demand"], false);
    sandbox.write("lone/unread.txt", "").covrel("report --fail-under 1").succeeds();
    assert_eq!(ran(&sandbox), "");
    sandbox.edit("lone/src/lib.rs", "b + a", "b +").covrel("report --fail-under 1").exits(101);
}

#[test]
fn the_age_is_that_of_the_oldest_spectrum_and_every_run_is_remembered() {
    let sandbox = Sandbox::with_tests("#[test] fn a() { add(1, 1); } #[test] fn b() {}");
    sandbox.covrel("collect").succeeds();
    let first = status(&sandbox, "");
    std::thread::sleep(std::time::Duration::from_secs(1));
    sandbox.edit("src/lib.rs", "a + b", "b + a").covrel("collect --changed").succeeds();
    sandbox.covrel("run").succeeds();
    let later = status(&sandbox, "");
    assert_eq!(later["collected_at"], first["collected_at"]);
    assert_eq!([&first["runs"], &later["runs"]], [2, 5]);
    sandbox.covrel("merge target/covrel/store.db --store copy.db").succeeds();
    assert_eq!(status(&sandbox, "--store copy.db")["runs"], 5);
}

#[test]
fn a_test_that_failed_halfway_through_its_measurement_is_measured_again() {
    let mut sandbox = Sandbox::with_tests(
        r#"#[test] fn a() { std::env::var("READY").unwrap(); add(1, 1); } #[test] fn b() {}"#,
    );
    sandbox.covrel("collect").exits(100);
    sandbox.set("READY", "");
    sandbox.covrel("run").succeeds();
    assert_eq!(selected(&sandbox, "--changed"), "t::a");
    sandbox.covrel("collect --changed").succeeds();
    assert_eq!(sandbox.who("add"), ["one t::a 1"]);
}
