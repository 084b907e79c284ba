//! Settings of cargo's and of nextest's that we must take as they do.

use crate::support::{ADD, Sandbox, manifest, sorted};

const NEXTEST: &str = ".config/nextest.toml";
const SECOND_TRY: &str = r#"#[test] fn adds() { add(1, 1); }
    #[test] fn second() { assert_eq!(std::env::var("NEXTEST_ATTEMPT").unwrap(), "2"); }"#;

fn listed(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    sorted(sandbox.covrel(&format!("order --format list {flags}")).succeeds().lines())
}

#[test]
fn a_profile_inherits_its_default_filter_as_in_nextest() {
    let sandbox = Sandbox::with_tests("#[test] fn a() {} #[test] fn b() {} #[test] fn c() {}");
    let config = "profile.default.default-filter = 'test(::a)'
        profile.base.default-filter = 'test(::b)'
        profile.child.inherits = 'base'
        profile.other.overrides = [{ platform = 'cfg(all())', default-filter = 'test(::c)' }]
        profile.cousin.inherits = 'other'";
    sandbox.write(NEXTEST, config).covrel("collect --ignore-default-filter").succeeds();
    for profile in ["-Pbase", "-Pchild", "-Pother", "-Pcousin"] {
        assert_eq!(listed(&sandbox, profile), sandbox.nextest_list(&[profile]), "{profile}");
    }
}

#[test]
fn default_in_an_override_stays_the_users_default_filter() {
    let sandbox = Sandbox::with_tests(SECOND_TRY);
    let config = "profile.default.default-filter = 'test(adds)'
        profile.default.overrides = [{ filter = 'not default()', retries = 1 }]";
    sandbox.write(NEXTEST, config).cargo(&["nextest", "run", "--ignore-default-filter"]).succeeds();
    sandbox.covrel("run --ignore-default-filter").succeeds().says("2 tests run: 2 passed");
}

#[test]
fn a_script_is_found_in_the_users_target_directory() {
    let sandbox = Sandbox::with_tests(r#"#[test] fn set() { std::env::var("SET").unwrap(); }"#);
    sandbox.script("target/my tools/setup", r#"echo "SET=$1" >> "$NEXTEST_ENV""#);
    let config = r#"experimental = ["setup-scripts"]
        scripts.setup.own.command = { command-line = "'my tools/setup' 1", relative-to = "target" }
        profile.default.scripts = [{ filter = "all()", setup = "own" }]"#;
    sandbox.write(NEXTEST, config).cargo(&["nextest", "run"]).succeeds();
    sandbox.covrel("collect").succeeds();
}

#[test]
fn the_rounds_of_a_stress_test_count_as_one_run() {
    let sandbox = Sandbox::with_tests(
        r#"#[test] fn adds() { add(1, 1); }
        #[test] fn tires() { assert_ne!(std::env::var("NEXTEST_STRESS_CURRENT").unwrap(), "1"); }"#,
    );
    sandbox.covrel("collect -- --stress-count=3").exits(100).never_says("unknown");
    assert_eq!(sandbox.who("add"), ["one t::adds 1"]);
    sandbox.covrel("run --changed -- --stress-count=3").exits(100).says("left out 1");
}

#[test]
fn a_flaky_test_that_counts_as_failed_runs_again() {
    for status in ["failure", "success"] {
        let sandbox = Sandbox::with_tests(SECOND_TRY);
        let config = "[profile.default]\nretries = 1\nflaky-result = 'fail'";
        sandbox.write(NEXTEST, format!("{config}\njunit.flaky-fail-status = '{status}'"));
        sandbox.covrel("run --changed").exits(100);
        sandbox.covrel("run --changed").exits(100).says("1 test run");
    }
}

#[test]
fn a_run_of_no_test_leaves_no_earlier_result_in_the_junit_report() {
    let sandbox = Sandbox::with_tests("#[test] fn adds() {}");
    sandbox.write(NEXTEST, "profile.default.junit.path = 'junit.xml'");
    let report = || sandbox.read("target/nextest/default/junit.xml");
    for command in ["run --changed", "collect --changed", "run -E test(absent)"] {
        sandbox.covrel("collect").succeeds();
        assert!(report().contains("t::adds"));
        sandbox.covrel(command).succeeds();
        let counts =
            if command == "run --changed" { r#"tests="1" skipped="1""# } else { r#"tests="0""# };
        assert!(report().contains(counts), "{command}: {}", report());
    }
}

/// It needs a package that only a patch provides.
fn patched() -> Sandbox {
    let sandbox =
        Sandbox::library("pub fn f(x: u8) -> u8 { unpublished_one::id(x) } #[test] fn t() {}");
    sandbox.write("Cargo.toml", manifest("one") + "[dependencies]\nunpublished-one = '1'");
    let other = "[package]\nname = 'unpublished-one'\nversion = '1.0.0'";
    sandbox
        .write("other/Cargo.toml", other)
        .write("other/src/lib.rs", "pub fn id(x: u8) -> u8 { x }");
    sandbox
}

const PATCH: &str = "patch.crates-io.unpublished-one.path='other'";

#[test]
fn a_setting_reaches_every_call_of_cargo() {
    let sandbox = patched();
    let flags = format!("--config {PATCH} --config build.target-dir='elsewhere'");
    sandbox.covrel(&format!("collect --offline {flags}")).succeeds();
    assert!(sandbox.path("elsewhere/covrel/store.db").exists() && !sandbox.path("target").exists());
}

#[test]
fn the_driver_gets_a_patch_from_cargos_configuration() {
    let sandbox = patched();
    let call = "operations.f = { call = 'one::f(unpublished_one::id(x))', inputs.x.type = 'u8' }";
    sandbox.write(".cargo/config.toml", PATCH).write("covrel.toml", call);
    sandbox.covrel("assess --offline --samples 10 --generations 0").succeeds();
}

#[test]
fn included_configuration_counts() {
    let sandbox = Sandbox::with_tests(
        r#"#[test] fn ran() { std::env::var("RUNNER").unwrap(); assert_eq!(option_env!("BUILT"), None); }"#,
    );
    let runner = "target.'cfg(all())'.runner = ['env', 'RUNNER=1']\n";
    sandbox.write(".cargo/config.toml", "include = ['more.toml']");
    sandbox.write(".cargo/more.toml", "include = [{ path = 'last.toml' }]");
    sandbox.write(".cargo/last.toml", runner).covrel("run --changed").succeeds();
    sandbox.write(".cargo/last.toml", format!("{runner}env.BUILT = '1'"));
    sandbox.covrel("run --changed").exits(100);
}

#[test]
fn targets_are_tested_as_their_manifest_says() {
    let sandbox = Sandbox::with_tests("#[test] fn unit() {}");
    let targets = "[[example]]\nname = 'shown'\ntest = true\n[[test]]\nname = 'rare'\ntest = false";
    sandbox.write("Cargo.toml", manifest("one") + targets);
    sandbox.write("examples/shown.rs", "fn main() {} #[test] fn t() {}");
    sandbox.write("tests/rare.rs", "#[test] fn t() {}").covrel("collect").succeeds();
    for flag in ["--tests", "--test=rare", "--examples"] {
        assert_eq!(listed(&sandbox, flag), sandbox.nextest_list(&[flag]), "{flag}");
    }
    sandbox.covrel("collect --all-targets --test=rare").succeeds();
    for flag in ["--tests", "--benches"] {
        assert_eq!(listed(&sandbox, flag), sandbox.nextest_list(&[flag]), "{flag}");
    }
}

#[test]
fn code_is_measured_under_a_remapped_path() {
    let mut sandbox = Sandbox::with_tests("#[test] fn adds() { add(1, 1); }");
    let root = sandbox.root().canonicalize().unwrap();
    sandbox.set("RUSTFLAGS", &format!("--remap-path-prefix={}=/built", root.display()));
    sandbox.covrel("collect").succeeds();
    assert_eq!(sandbox.who("src/lib.rs:2"), ["one t::adds 1"]);
}

#[test]
fn a_test_that_starts_the_ordinary_build_is_named() {
    let test = r#"#[test] fn starts() { std::process::Command::new("target/debug/one").status().unwrap(); }"#;
    let sandbox = Sandbox::library(&format!("{ADD}{test}"));
    sandbox.write("src/main.rs", "fn main() {}").cargo(&["build"]).succeeds();
    sandbox.covrel("collect").succeeds().says("CARGO_BIN_EXE").says("one starts");
}
