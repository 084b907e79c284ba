//! Workspaces of many layouts, with their own flags, wrappers and toolchains.

use crate::support::{ADD, Ran, Sandbox, manifest};

const TEST: &str = "#[test] fn a() { add(1, 1); }";

#[test]
fn the_users_flags_wrapper_and_runner_still_apply_but_not_their_backend() {
    let mut sandbox = Sandbox::with_tests(&format!("#[cfg(needed)] {TEST}"));
    for tool in ["wrapper", "runner"] {
        let log = sandbox.path(&format!("{tool}.log"));
        sandbox.script(tool, &format!("echo \"$@\" >> '{}'\nexec \"$@\"", log.display()));
    }
    let config = "build = { rustflags = ['--cfg=needed'], rustc-wrapper = './wrapper' }\ntarget.'cfg(unix)'.runner = './runner'";
    let backend = "unstable.codegen-backend = true\nprofile.dev.codegen-backend = 'cranelift'";
    sandbox.set("RUSTC_BOOTSTRAP", "1");
    sandbox.write(".cargo/config.toml", format!("{config}\n{backend}"));
    sandbox.covrel("collect").succeeds();
    assert_eq!(sandbox.who("add"), ["one t::a 1"]);
    assert!(!sandbox.read("wrapper.log").contains("cranelift"));
    assert!(sandbox.read("wrapper.log").contains("-Cinstrument-coverage"));
    assert!(sandbox.read("runner.log").contains("t::a"));
}

#[test]
fn a_wrapper_a_runner_and_a_build_directory_can_come_from_flags() {
    let mut sandbox = Sandbox::with_tests(
        r#"#[cfg(needed)] #[test] fn a() { add(1, 1); std::env::var("RUN").unwrap(); }"#,
    );
    sandbox.script("wrapper", r#"exec "$@" --cfg=needed"#);
    sandbox.script("runner", r#"RUN=1 exec "$@""#);
    let runner = "target.'cfg(unix)'.runner='./runner'";
    sandbox.write("settings/run.toml", runner);
    sandbox.set("CARGO_TARGET_DIR", "elsewhere");
    for runner in [runner, "settings/run.toml"] {
        let flags = format!(
            "--config build.rustc-wrapper='./wrapper' --config build.build-dir='elsewhere/b' --config {runner}"
        );
        sandbox.covrel(&format!("collect {flags}")).succeeds();
        assert_eq!(sandbox.who("add"), ["one t::a 1"]);
        sandbox.covrel("run").succeeds().says("1 passed");
    }
    assert_eq!(sandbox.profiles(), Vec::<String>::new());
    assert!(!sandbox.path("target").exists());
}

#[test]
fn a_package_may_be_named_like_a_build_script() {
    let sandbox = Sandbox::with_tests(TEST);
    sandbox.write("Cargo.toml", manifest("build-script-tools")).covrel("collect").succeeds();
    assert_eq!(sandbox.who("add"), ["build-script-tools t::a 1"]);
}

#[test]
fn sccache_keeps_instrumented_and_plain_builds_apart() {
    let mut sandbox = Sandbox::library(ADD);
    sandbox.write("tests/t.rs", "#[test] fn a() { one::add(1, 1); }");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let cache = sandbox.path("target/cache");
    for (name, value) in [
        ("RUSTC_WRAPPER", "sccache"),
        ("CARGO_INCREMENTAL", "0"),
        ("SCCACHE_SERVER_PORT", &port.to_string()),
        ("SCCACHE_DIR", cache.to_str().unwrap()),
        ("SCCACHE_IDLE_TIMEOUT", "60"),
    ] {
        sandbox.set(name, value);
    }
    sandbox.cargo(&["build"]).succeeds();
    for _ in 0..2 {
        sandbox.covrel("clean").succeeds();
        sandbox.covrel("collect").succeeds();
        assert_eq!(sandbox.who("add"), ["one::t a 1"]);
    }
    let statistics = Ran::of(sandbox.command("sccache").arg("--stop-server"));
    assert!(statistics.succeeds().stdout.contains("Cache hits (Rust)"), "{statistics:?}");
}

const WRAPPER_SCRIPT: &str = r#"
    experimental = ["wrapper-scripts"]
    scripts.wrapper.mark.command = "env WRAPPED=1"
    profile.default.scripts = [{ filter = "test(wrapped)", run-wrapper = "mark" }]
    "#;
const WRAPPED: &str = "#[test] fn wrapped() { add(1, 1); std::env::var(\"WRAPPED\").unwrap(); }";

#[test]
fn a_wrapper_script_and_a_default_filter_still_apply() {
    let sandbox = Sandbox::with_tests(&format!("{WRAPPED} #[test] fn slow() {{}}"));
    let config = r#"
        profile.default.default-filter = "not test(slow)"
        profile.default.junit.path = "report.xml""#;
    sandbox.write(".config/nextest.toml", WRAPPER_SCRIPT.to_owned() + config);
    sandbox.covrel("collect").succeeds().says("Stored 1 test");
    assert_eq!(sandbox.who("add"), ["one t::wrapped 1"]);
    assert!(sandbox.read("target/nextest/default/report.xml").contains("t::wrapped"));
}

#[test]
fn a_wrapper_script_that_replaces_the_users_runner_is_named() {
    let sandbox = Sandbox::with_tests(&format!("{WRAPPED} {TEST}"));
    sandbox.write(".config/nextest.toml", WRAPPER_SCRIPT);
    sandbox.write(".cargo/config.toml", "target.'cfg(unix)'.runner = 'env'");
    let collected = sandbox.covrel("collect");
    collected.succeeds().says("coverage is unknown for 1 test").says("around-wrapper");
    assert_eq!(sandbox.profiles(), Vec::<String>::new());

    sandbox.edit(
        ".config/nextest.toml",
        "scripts.wrapper",
        "scripts.wrapper.mark.target-runner = 'around-wrapper'\nscripts.wrapper",
    );
    sandbox.covrel("collect").succeeds().never_says("unknown");
    assert_eq!(sandbox.who("add"), ["one t::a 1", "one t::wrapped 1"]);
}

#[test]
fn groups_and_retries_still_apply_and_our_order_beats_priorities() {
    let sandbox = Sandbox::with_tests(
        r#"fn start(name: &str) {
            assert_eq!(std::env::var("NEXTEST_TEST_GROUP").unwrap(), "serial");
            assert_eq!(std::env::var("NEXTEST_ATTEMPT").unwrap(), "2");
            let log = std::fs::read_to_string("target/log").unwrap_or_default();
            std::fs::write("target/log", log + name).unwrap();
        }
        #[test] fn a() { start("a") }
        #[test] fn b() { start("b"); add(1, 1); }"#,
    );
    let config = r#"
        test-groups.serial.max-threads = 1
        profile.default.overrides = [
            { filter = "all()", test-group = "serial", retries = 1 },
            { filter = "test(=t::a)", priority = 100 },
        ]"#;
    sandbox.write(".config/nextest.toml", config);
    sandbox.covrel("run --strategy greedy-total -j 1").succeeds();
    // Collecting keeps the user's order, and running puts the test with coverage first.
    assert_eq!(sandbox.read("target/log"), "abba");
}

#[test]
fn a_release_build_with_lto_counts_as_a_debug_build_does() {
    let sandbox = Sandbox::library(&format!(
        "#[inline] {ADD} pub fn twice<T: Copy>(a: T) -> [T; 2] {{ [a, a] }}"
    ));
    sandbox.write("Cargo.toml", manifest("one") + "[lib]\ntest = false");
    sandbox.write("tests/t.rs", "#[test] fn a() { one::twice(one::add(1, 1)); one::twice(()); }");
    sandbox.covrel("collect").succeeds();
    assert_eq!(sandbox.who("twice"), ["one::t a 2"]);
    let debug = sandbox.export("function");
    for lto in ["thin", "fat"] {
        let profile = format!("profile.release = {{ lto = '{lto}', strip = true }}");
        sandbox.write(".cargo/config.toml", profile).covrel("collect --release").succeeds();
        assert_eq!(sandbox.export("function"), debug, "{lto}");
    }
}

#[test]
fn a_pinned_toolchain_builds_the_tests() {
    let mut sandbox = Sandbox::with_tests(&format!("#[cfg(pinned)] {TEST}"));
    let real = std::path::Path::new(env!("CARGO")).parent().unwrap().display();
    sandbox.script("target/pinned/bin/cargo", &format!("exec '{real}/cargo' \"$@\""));
    sandbox.script("target/pinned/bin/rustc", &format!("exec '{real}/rustc' --cfg=pinned \"$@\""));
    sandbox.write("target/pinned/lib/empty", "");
    let pin = format!("toolchain.path = '{}'", sandbox.path("target/pinned").display());
    sandbox.write("rust-toolchain.toml", pin);
    sandbox.install();
    let mut collect = sandbox.command("cargo");
    collect.args(["covrel", "collect"]).env_remove("RUSTUP_TOOLCHAIN").env_remove("CARGO");
    Ran::of(&mut collect).succeeds();
    assert_eq!(sandbox.who("add"), ["one t::a 1"]);
}

/// `.ci/run` gives this the oldest Rust that writes profiles which the built-in reader knows.
#[test]
#[ignore = "needs COVREL_OTHER_RUST, a directory with another toolchain's cargo and rustc"]
fn another_toolchain_gives_the_same_counts() {
    let mut sandbox = Sandbox::of("example");
    let who = |sandbox: &Sandbox| ["evaluate", "apply", "main"].map(|code| sandbox.who(code));
    sandbox.covrel("collect").succeeds();
    let usual = who(&sandbox);
    fs_err::remove_file(sandbox.path("Cargo.lock")).unwrap();
    let directory = std::env::var("COVREL_OTHER_RUST").unwrap();
    sandbox.set("CARGO", &format!("{directory}/cargo"));
    sandbox.set("RUSTC", &format!("{directory}/rustc"));
    sandbox.covrel("collect").succeeds().says("Compiling").never_says("warning");
    assert_eq!(who(&sandbox), usual);
    sandbox.covrel("run --budget 20%").succeeds().says("4 tests run: 4 passed");
}

#[test]
fn proc_macros_build_scripts_and_no_std_are_measured_where_they_run_in_tests() {
    let sandbox = Sandbox::empty();
    sandbox.write("Cargo.toml", "workspace = { members = ['base', 'macros'], resolver = '2' }");
    sandbox.write("macros/Cargo.toml", manifest("macros") + "[lib]\nproc-macro = true");
    sandbox.write(
        "macros/src/lib.rs",
        r#"fn text() -> &'static str { "2" }
        #[proc_macro] pub fn two(_: proc_macro::TokenStream) -> proc_macro::TokenStream { text().parse().unwrap() }
        #[test] fn expands() { assert_eq!(text(), "2") }"#,
    );
    sandbox.write(
        "base/Cargo.toml",
        "dependencies.macros.path = '../macros'\n".to_owned() + &manifest("base"),
    );
    sandbox.write(
        "base/build.rs",
        r#"fn main() { std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made.rs", "fn made() -> u32 { 1 }").unwrap() }"#,
    );
    sandbox.write(
        "base/src/lib.rs",
        r#"#![no_std]
        include!(concat!(env!("OUT_DIR"), "/made.rs"));
        pub fn three() -> u32 { made() + macros::two!() }"#,
    );
    sandbox.write("base/tests/t.rs", "#[test] fn sums() { assert_eq!(base::three(), 3) }");
    sandbox.covrel("collect").succeeds().says("2 of 3 functions");
    assert_eq!(sandbox.who("text"), ["macros expands 1"]);
    assert_eq!(sandbox.who("three"), ["base::t sums 1"]);
    assert_eq!(sandbox.profiles(), Vec::<String>::new());
}

#[test]
fn a_custom_harness_is_collected() {
    let sandbox = Sandbox::of("harness");
    sandbox.write("names.txt", "with space\né, (1)").covrel("collect").succeeds();
    let tests = ["one with space", "one é, (1)", "two with space", "two é, (1)"];
    assert_eq!(sandbox.who("harness::main"), tests.map(|test| format!("harness::{test} 1")));
}

#[test]
fn a_workspace_can_have_an_odd_path_and_can_move() {
    let mut sandbox = Sandbox::empty();
    // rust-lld takes a `%` in the path of its output for a pattern.
    let linker = "target.x86_64-unknown-linux-gnu.rustflags = ['-Clinker-features=-lld']";
    sandbox.write(".cargo/config.toml", linker);
    let (first, second) = ("é 100%m, 'a' \"b\" $c #[d]", "moved");
    sandbox.write(&format!("{first}/Cargo.toml"), manifest("one"));
    sandbox.write(
        &format!("{first}/src/lib.rs"),
        format!("#[path = \"ü b%.rs\"] pub mod m; use m::add; {TEST}"),
    );
    sandbox.write(&format!("{first}/src/ü b%.rs"), ADD);
    let script = r#"fn main() {
        println!("cargo:rerun-if-changed=mark");
        println!("cargo:rustc-env=MARK={}", std::fs::read_to_string("mark").unwrap());
    }"#;
    let (mark, marked) =
        (format!("{first}/mark"), r#"#[test] fn marked() { assert_eq!(env!("MARK"), "1"); }"#);
    sandbox.write(&format!("{first}/build.rs"), script).write(&mark, "1");
    sandbox.write(&format!("{first}/tests/mark.rs"), marked).write("temporary/keep", "");
    sandbox.set("TMPDIR", &sandbox.path("temporary").display().to_string());
    sandbox.run_in(first);
    sandbox.covrel("run").succeeds().says("2 passed");
    sandbox.write(&mark, "2").covrel("run --changed").exits(100);
    sandbox.write(&mark, "1").covrel("run --changed").succeeds();
    let before = sandbox.export("line");
    assert_eq!(before.1["one a"]["src/ü b%.rs:2"], 1);

    fs_err::rename(sandbox.path(first), sandbox.path(second)).unwrap();
    sandbox.run_in(second);
    assert_eq!(
        sandbox.covrel("select --changed").succeeds().never_says("Building").stdout,
        "none()\n"
    );
    sandbox.covrel("collect").succeeds();
    assert_eq!(sandbox.export("line"), before);
}

#[test]
fn workspaces_that_share_a_target_directory_get_their_own_tests() {
    let mut sandbox = Sandbox::empty();
    sandbox.write(".cargo/config.toml", "build.target-dir = 'shared'");
    for name in ["left", "right"] {
        sandbox.write(&format!("{name}/Cargo.toml"), manifest(name));
        sandbox.write(&format!("{name}/src/lib.rs"), format!("{ADD}{TEST}"));
    }
    for name in ["left", "right", "left"] {
        sandbox.run_in(name);
        assert_eq!(
            sandbox.covrel("select --format list").succeeds().lines(),
            [format!("{name} a")]
        );
    }
    sandbox.covrel("collect").succeeds();
    sandbox.run_in("right");
    sandbox.covrel("select").exits(1).says("describes another workspace");
}
