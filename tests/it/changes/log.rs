//! A test runs once on the same code and files, whatever came between and wherever it ran.

use super::affected;
use crate::support::{COVREL, Sandbox, manifest, sorted};

const FARES: &str = "pub fn fare(n: u32) -> u32 {\n    n + n\n}\npub fn tip() -> u32 {\n    1\n}\n\
    #[test] fn fares() { assert_eq!(fare(3), 6) }\n#[test] fn tips() { tip(); }\n";

/// A repository with one commit, on the branch `main`, in the folder `first`.
fn repository(source: &str) -> Sandbox {
    let mut sandbox = Sandbox::empty();
    sandbox.write("first/Cargo.toml", manifest("one")).write("first/src/lib.rs", source);
    sandbox.write("first/.gitignore", "target");
    sandbox.run_in("first");
    sandbox.cargo(&["generate-lockfile"]).succeeds();
    sandbox.git("init -b main").git("add .").git("commit -m start");
    sandbox
}

/// The tests that `run --changed` runs with these flags. It must exit with `code`.
#[track_caller]
pub(super) fn ran(sandbox: &Sandbox, flags: &str, code: i32) -> String {
    let run = sandbox.covrel(&format!("run --changed --no-fail-fast --format json {flags}"));
    let tests = run.exits(code).json()["tests"].take();
    let names = tests.as_array().unwrap().iter().map(|test| test["test"].as_str().unwrap().into());
    sorted(names.collect()).join(" ")
}

#[test]
fn branches_and_their_merge_run_each_version_of_a_test_once() {
    let sandbox = repository(FARES);
    assert_eq!(ran(&sandbox, "", 0), "fares tips");
    let on_main = sandbox.export("line");
    sandbox.git("checkout -b fares").edit(
        "first/src/lib.rs",
        "n + n",
        "if n > 0 {\nn * 2\n} else {\n0\n}",
    );
    assert_eq!(ran(sandbox.git("commit -am fares"), "", 0), "fares");
    let why = sandbox.covrel("why fares").succeeds().stdout.clone();
    assert!(
        why.contains("is left out") && why.contains("`one::fare` has compiled to other"),
        "{why}"
    );

    // The report has the spectrum of the old source, though nothing runs.
    sandbox.git("checkout main").covrel("report").succeeds().never_says("Collecting");
    assert_eq!(sandbox.export("line"), on_main);
    assert_eq!(
        ran(sandbox.edit("first/src/lib.rs", "    1\n", "    2\n").git("commit -am tips"), "", 0),
        "tips"
    );
    assert_eq!(ran(sandbox.git("merge --no-edit fares"), "", 0), "");
}

#[test]
fn a_failure_cancels_only_the_pass_on_the_same_facts() {
    let flaky =
        "#[test] fn flaky() { tip(); assert!(std::env::vars().all(|(name, _)| name != \"BAD\")) }";
    let mut sandbox = repository(&format!("{FARES}{flaky}"));
    ran(&sandbox, "", 0);
    assert_eq!(ran(sandbox.edit("first/src/lib.rs", "n + n", "n * n"), "", 100), "fares");
    assert_eq!(ran(sandbox.git("checkout ."), "", 0), "");
    assert_eq!(ran(sandbox.edit("first/src/lib.rs", "n + n", "n * n"), "--plain", 100), "fares");
    assert_eq!(ran(sandbox.git("checkout ."), "", 0), "");

    // We cannot see that the test depends on this.
    sandbox.set("BAD", "");
    sandbox.covrel("collect").exits(100);
    assert_eq!(affected(&sandbox, "--changed"), "flaky");
    let why = sandbox.covrel("why flaky").succeeds().stdout.clone();
    assert!(why.contains("it failed last time"), "{why}");
}

#[test]
fn flags_variables_and_files_can_go_back_to_what_they_were() {
    let source = r#"#[test] fn variable() { let _ = std::env::var("ONE_MODE"); }
        #[test] fn file() { std::fs::read("data").unwrap(); }"#;
    let mut sandbox = repository(source);
    sandbox.write("first/data", "1");
    sandbox.set("ONE_MODE", "a");
    ran(&sandbox, "", 0);
    sandbox.set("ONE_MODE", "b");
    assert_eq!(ran(sandbox.write("first/data", "2"), "", 0), "file variable");
    sandbox.set("ONE_MODE", "a");
    assert_eq!(ran(sandbox.write("first/data", "1").git("add data"), "", 0), "");
    for (flags, expected) in [("--cfg other", "file variable"), ("", ""), ("--cfg other", "")] {
        sandbox.set("RUSTFLAGS", flags);
        assert_eq!(ran(&sandbox, "", 0), expected, "{flags}");
    }
}

#[test]
fn worktrees_share_their_passes_also_at_once_and_after_one_is_removed() {
    let mut sandbox = repository(FARES);
    ran(&sandbox, "", 0);
    assert!(!sandbox.path("first/.git/covrel").exists());
    sandbox.git("worktree add ../fares").git("worktree add ../tips");
    sandbox.edit("fares/src/lib.rs", "n + n", "n * 2").edit(
        "tips/src/lib.rs",
        "    1\n",
        "    2\n",
    );
    let runs = ["fares", "tips"].map(|name| {
        let mut command = sandbox.command(COVREL);
        command.args(["run", "--changed"]).current_dir(sandbox.path(name));
        command.stderr(std::process::Stdio::piped()).spawn().unwrap()
    });
    for run in runs {
        let said = String::from_utf8(run.wait_with_output().unwrap().stderr).unwrap();
        assert!(said.contains("1 test run: 1 passed"), "{said}");
    }
    for name in ["fares", "tips"] {
        sandbox.run_in(name);
        sandbox.git("commit -am edit");
        sandbox.run_in("first");
        sandbox
            .git(&format!("merge --no-edit {name}"))
            .git(&format!("worktree remove --force ../{name}"));
    }
    assert_eq!(ran(&sandbox, "", 0), "");
    sandbox.covrel("clean").succeeds().says("with its passes").says("linked worktrees have shared");
    assert_eq!(ran(&sandbox, "", 0), "fares tips");
}

#[test]
fn a_binary_that_was_not_rebuilt_is_neither_listed_nor_read() {
    let mut sandbox = repository(FARES);
    sandbox.set("ONE_TOKEN", "kq7Zw4secret");
    for name in ["edited", "resting"] {
        let test = format!(
            "#[test] fn {name}() {{ one::fare(1); let _ = std::env::var(\"ONE_TOKEN\"); }}"
        );
        sandbox.write(&format!("first/tests/{name}.rs"), test);
    }
    ran(&sandbox, "", 0);
    fs_err::remove_file(sandbox.path("first/target/covrel/debug.log")).unwrap();
    assert_eq!(ran(sandbox.edit("first/tests/edited.rs", "(1)", "(2)"), "", 0), "edited");

    let log = sandbox.read("first/target/covrel/debug.log");
    for expected in [
        "listing 1 of 1 test binaries",
        "verdict on one::resting resting: left out",
        "nextest run",
        "stage verdict took",
    ] {
        assert!(log.contains(expected), "{expected}: {log}");
    }
    assert_eq!(log.matches("reading the coverage map").count(), 1, "{log}");
    assert!(!log.contains("kq7Zw4secret"));
    let recorded = sandbox.export("region");
    sandbox.covrel("clean").succeeds();
    sandbox.covrel("collect").succeeds();
    assert_eq!(recorded, sandbox.export("region"));
}

#[test]
fn a_test_that_starts_another_test_binary_gets_its_counts() {
    let sandbox = repository(FARES);
    sandbox.write("first/tests/helper.rs", "#[test] fn helps() { one::tip(); }").write(
        "first/tests/starter.rs",
        r#"#[test] fn starts() {
            let folder = std::env::current_exe().unwrap().with_file_name("");
            let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
            let mut programs = paths.filter(|path| path.extension().is_none());
            let helper = programs.find(|path| path.to_str().unwrap().contains("/helper-")).unwrap();
            assert!(std::process::Command::new(helper).output().unwrap().status.success(), "1");
        }"#,
    );
    ran(&sandbox, "", 0);
    assert_eq!(ran(sandbox.edit("first/tests/starter.rs", "\"1\"", "\"2\""), "", 0), "starts");
    assert!(sandbox.who("tip").contains(&"one::starter starts 1".to_owned()));
}

#[test]
fn cargo_args_stand_for_each_group_of_flags_that_is_not_given() {
    let sandbox = Sandbox::empty();
    sandbox.write("Cargo.toml", "workspace = { members = ['big', 'small'], resolver = '2' }");
    sandbox.write("big/Cargo.toml", manifest("big") + "[features]\nfull = []");
    sandbox.write(
        "big/src/lib.rs",
        "#[test] fn plain() {} #[cfg(feature = \"full\")] #[test] fn full() {}",
    );
    sandbox
        .write("small/Cargo.toml", manifest("small"))
        .write("small/src/lib.rs", "#[test] fn small() {}");
    sandbox.write("covrel.toml", "cargo_args = ['-p', 'big', '--features', 'full']");
    assert_eq!(ran(&sandbox, "", 0), "full plain");
    let listed = |flags: &str| sorted(super::listed(&sandbox, &format!("order {flags}"))).join(" ");
    assert_eq!(listed("--lib"), "full plain");
    assert_eq!(listed("--no-default-features"), "plain");
    assert_eq!(listed("-p small"), "small");
    assert_eq!(sandbox.export("line").1.len(), 2);
    sandbox.write("covrel.toml", "cargo_args = ['--feature', 'full']");
    sandbox.covrel("order").exits(2).says("covrel.toml:1:").says("unexpected argument '--feature'");
}

#[test]
fn a_pass_does_not_serve_where_a_path_leads_elsewhere() {
    let above = r#"#[test] fn above() {
        let above = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        assert_eq!(std::fs::read(above.join("data")).unwrap(), b"good");
    }"#;
    let mut sandbox = repository(above);
    sandbox.write("data", "good").write("other/data", "bad");
    assert_eq!(ran(&sandbox, "", 0), "above");
    sandbox.git("worktree add ../other/second");
    sandbox.run_in("other/second");
    assert_eq!(ran(&sandbox, "", 100), "above");

    let sandbox = Sandbox::empty();
    sandbox.write("Cargo.toml", "workspace.members = ['one']").write("data", "");
    sandbox.write("one/Cargo.toml", "package.name = 'one'");
    sandbox.write("one/src/lib.rs", r#"#[test] fn up() { std::fs::read("../data").unwrap(); }"#);
    assert_eq!(ran(&sandbox, "", 0), "up");
    sandbox.write("Cargo.toml", "workspace.members = ['crates/one']").write("crates/note", "");
    fs_err::rename(sandbox.path("one"), sandbox.path("crates/one")).unwrap();
    assert_eq!(ran(&sandbox, "", 100), "up");
}

#[test]
fn a_test_keeps_its_passes_with_and_without_an_optional_file() {
    let source = r#"#[test] fn optional() {
        if std::path::Path::new("data").exists() { std::fs::read("data").unwrap(); }
    }"#;
    let sandbox = repository(source);
    for expected in ["optional", ""] {
        assert_eq!(ran(&sandbox, "", 0), expected);
        assert_eq!(ran(sandbox.write("first/data", ""), "", 0), expected);
        fs_err::remove_file(sandbox.path("first/data")).unwrap();
    }
}
