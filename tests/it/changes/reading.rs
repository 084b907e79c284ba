//! What tests are seen to read, and that watching them changes nothing.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::affected;
use crate::support::{Sandbox, manifest};

#[test]
fn a_test_goes_with_the_files_that_it_and_its_children_use() {
    let mut sandbox = Sandbox::empty();
    sandbox.write("ws/Cargo.toml", manifest("one")).write(
        "ws/src/lib.rs",
        r#"use std::{fs, path::Path, process::Command};
        #[test] fn named_late() { fs::read(["data/", "a", ".md"].concat()).unwrap(); }
        #[test] fn neighbour() { fs::read("data/b.md").unwrap(); }
        #[test] fn lists() { fs::read_dir("listed").unwrap(); }
        #[test] fn misses() { assert!(!Path::new("data/absent").exists()); }
        #[test] fn measures() { fs::metadata("data/sized").unwrap(); }
        #[test] fn ignored_by_git() { fs::read("data/run.log").unwrap(); }
        #[test] fn relinked() { fs::read("data/link").unwrap(); }
        #[test] fn behind_a_link() { fs::read("data/door/inner").unwrap(); }
        #[test] fn above() { fs::read("../above").unwrap(); }
        #[test] fn starts() { Command::new("data/script").status().unwrap(); }
        #[test] fn through_a_child() { Command::new("sh").args(["-c", "cd data && cat childs"]).status().unwrap(); }
        #[test] fn source() { fs::read("src/lib.rs").unwrap(); }
        #[test] fn variable() { let _ = std::env::var("ONE_MODE"); }
        #[test] fn cleans_up() {
            let own = Path::new("../left");
            let _ = fs::remove_dir_all(own);
            fs::create_dir(own).unwrap();
            fs::write(own.join("file"), "").unwrap();
            fs::read(own.join("file")).unwrap();
        }"#,
    );
    let files = [
        "a.md",
        "b.md",
        "sized",
        "run.log",
        "same",
        "childs",
        "../listed/a",
        "../room/inner",
        "../../above",
    ];
    files.iter().for_each(|file| _ = sandbox.write(&format!("ws/data/{file}"), ""));
    sandbox.script("ws/data/script", "");
    symlink("b.md", sandbox.path("ws/data/link")).unwrap();
    symlink("../room", sandbox.path("ws/data/door")).unwrap();
    sandbox.write(".gitignore", "target\n*.log\nleft").write("left/file", "").git("init");
    sandbox.run_in("ws");
    sandbox.set("TERM", "xterm");
    sandbox.covrel("collect").succeeds();
    sandbox.set("TERM", "dumb");
    assert_eq!(affected(&sandbox, "--changed"), "");
    assert_eq!(sandbox.who("data/b.md"), ["one neighbour 0", "one relinked 0"]);

    let edited = [
        "a.md",
        "absent",
        "sized",
        "run.log",
        "childs",
        "../listed/b",
        "../room/inner",
        "../../above",
    ];
    edited.iter().for_each(|file| _ = sandbox.write(&format!("ws/data/{file}"), "new"));
    fs_err::remove_file(sandbox.path("ws/data/link")).unwrap();
    symlink("same", sandbox.path("ws/data/link")).unwrap();
    fs_err::set_permissions(sandbox.path("ws/data/script"), PermissionsExt::from_mode(0o644))
        .unwrap();
    sandbox.set("ONE_MODE", "on");
    let expected = "above behind_a_link ignored_by_git lists measures misses named_late relinked";
    assert_eq!(
        affected(&sandbox, "--changed"),
        format!("{expected} starts through_a_child variable")
    );
    sandbox.covrel("select --changed").succeeds().never_says("Finished");
    assert!(sandbox.covrel("why misses").succeeds().stdout.contains("data/absent was not there"));
    sandbox.edit("ws/src/lib.rs", "use std", "// A comment.\nuse std");
    assert!(affected(&sandbox, "--changed").contains("source"));
}

#[test]
fn a_file_that_changes_under_a_test_is_not_taken_as_tested() {
    let sandbox = Sandbox::library(
        r#"#[test] fn races() { std::fs::read("data").unwrap(); std::fs::write("data", "new").unwrap(); }"#,
    );
    sandbox.write("data", "old").covrel("collect").succeeds();
    assert_eq!(affected(&sandbox, "--changed"), "races");
}

#[test]
fn a_test_that_cannot_be_followed_goes_with_any_edit_and_the_output_says_why() {
    // The filter lets all through. Its listener is what a watched process cannot have.
    let sandbox = Sandbox::library(
        r#"extern "C" { fn syscall(number: i64, ...) -> i64; fn prctl(option: i32, ...) -> i32; }
        #[repr(C)] struct Program(u16, *const u64);
        #[test] fn listens() {
            let call = if cfg!(target_arch = "x86_64") { 317 } else { 277 };
            unsafe { prctl(38, 1u64, 0u64, 0u64, 0u64) };
            assert!(unsafe { syscall(call, 1u64, 8u64, &Program(1, &0x7fff_0000_0000_0006)) } >= 0);
        }
        #[test] fn prepared() {}
        #[test] fn watched() {}"#,
    );
    sandbox.write(
        ".config/nextest.toml",
        "experimental = ['setup-scripts']\nscripts.setup.first.command = 'true'\n\
        [[profile.default.scripts]]\nfilter = 'test(prepared)'\nsetup = 'first'",
    );
    sandbox
        .write("notes", "")
        .covrel("collect")
        .succeeds()
        .says("so they run again:\n    one listens");
    assert_eq!(affected(&sandbox, "--changed"), "");
    fs_err::set_permissions(sandbox.path("notes"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(affected(&sandbox, "--changed"), "listens prepared");
    let run = sandbox.write("notes", "new").covrel("run --changed");
    run.succeeds()
        .says("as a setup script prepares them: 1 test")
        .says("2 tests run")
        .never_says("FAIL");
}

#[test]
fn a_daemon_that_a_test_leaves_can_go_on() {
    let sandbox = Sandbox::library(
        r#"use std::process::{Command, Stdio};
        #[test] fn leaves() {
            let script = "while [ ! -e target/go ]; do sleep 0.05; done; cat Cargo.toml > target/copy; mv target/copy target/done";
            let mut daemon = Command::new("setsid");
            daemon.args(["timeout", "60", "sh", "-c", script]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        }"#,
    );
    sandbox.covrel("collect").succeeds();
    sandbox.write("target/go", "");
    let pause = || std::thread::sleep(std::time::Duration::from_millis(50));
    assert!((0..600).any(|_| sandbox.path("target/done").exists() || (pause(), false).1));
    assert_eq!(sandbox.read("target/done"), sandbox.read("Cargo.toml"));
}

#[test]
fn what_a_test_writes_or_clears_away_hides_nothing_that_it_reads() {
    let sandbox = Sandbox::library(
        r#"use std::{fs, os::unix::fs::symlink};
        #[test] fn linked() {
            fs::create_dir("scratch").unwrap();
            symlink("../data", "scratch/link").unwrap();
            fs::read("scratch/link/fixture").unwrap();
            fs::remove_dir_all("scratch").unwrap();
        }
        #[test] fn golden() {
            fs::create_dir_all("snaps").unwrap();
            if fs::read("snaps/a").is_err() { fs::write("snaps/a", "").unwrap() }
        }
        #[test] fn consumes() { fs::read("queue").unwrap(); fs::remove_file("queue").unwrap(); }
        #[test] fn outside() { assert!(fs::read(std::env::var("ONE_RC").unwrap()).is_err()); }
        #[test] fn built_elsewhere() { fs::read("target/fixture").unwrap(); }"#,
    );
    let (mut sandbox, home) = (sandbox, Sandbox::empty());
    sandbox.set("ONE_RC", home.path("rc").to_str().unwrap());
    sandbox.write("data/fixture", "").write("queue", "").write("target/fixture", "");
    sandbox.covrel("collect").succeeds();
    assert_eq!(affected(&sandbox, "--changed"), "built_elsewhere consumes golden");
    sandbox.write("queue", "").covrel("run --changed").succeeds();
    assert_eq!(affected(&sandbox, "--changed"), "");
    sandbox.write("queue", "new");
    home.write("rc", "");
    sandbox.write("data/fixture", "new").write("snaps/a", "new").write("target/fixture", "new");
    assert_eq!(affected(&sandbox, "--changed"), "built_elsewhere consumes golden linked outside");
}

#[test]
fn a_link_is_followed_wherever_it_lies_and_each_time_that_it_is_made() {
    let mut sandbox = Sandbox::library(
        r#"use std::{fs, os::unix::fs::symlink};
        #[test] fn in_turn() {
            for fixture in ["first", "second"] {
                symlink(fixture, "current").unwrap();
                fs::read("current").unwrap();
                fs::remove_file("current").unwrap();
            }
        }
        #[test] fn from_the_system() { fs::read(std::env::var("ONE_LINK").unwrap()).unwrap(); }
        #[test] fn idle() {}"#,
    );
    let system = tempfile::tempdir_in("/var/tmp").unwrap();
    let link = system.path().join("link");
    symlink(sandbox.path("second"), &link).unwrap();
    sandbox.set("ONE_LINK", link.to_str().unwrap());
    sandbox.write("first", "").write("second", "").covrel("collect").succeeds();
    assert_eq!(affected(sandbox.write("second", "new"), "--changed"), "from_the_system in_turn");
}

#[test]
fn a_new_file_can_make_a_test_or_change_a_build_and_a_script_starts_its_interpreter() {
    let sandbox = Sandbox::library(r#"#[test] fn assets() { std::hint::black_box(env!("N")); }"#);
    sandbox.write("Cargo.toml", manifest("one") + "[[test]]\nname = 'cases'\nharness = false\n");
    sandbox.write(
        "tests/cases.rs",
        r#"fn main() {
            let has = |flag| std::env::args().any(|own| own == flag);
            for case in has("--list").then(|| std::fs::read_dir("cases").unwrap()).into_iter().flatten() {
                if !has("--ignored") { println!("{}: test", case.unwrap().file_name().to_str().unwrap()) }
            }
        }"#,
    );
    sandbox.write(
        "build.rs",
        r#"fn main() {
            let count = std::fs::read_dir("assets").unwrap().count();
            println!("cargo:rerun-if-changed=assets\ncargo:rustc-env=N={count}");
        }"#,
    );
    sandbox.write("src/main.rs", "fn main() { std::hint::black_box(1); }").write(
        "tests/script.rs",
        r##"#[test] fn interpreted() {
            let script = concat!(env!("CARGO_TARGET_TMPDIR"), "/script");
            let shell = format!("echo '#!{}' > {script}; chmod +x {script}; {script}", env!("CARGO_BIN_EXE_one"));
            assert!(std::process::Command::new("sh").args(["-c", &shell]).status().unwrap().success());
        }"##,
    );
    sandbox.write(".gitignore", "*.gen").write("assets/a", "").write("cases/first", "");
    sandbox.covrel("collect").succeeds();
    sandbox.covrel("select --changed").succeeds().never_says("Finished");
    assert_eq!(affected(sandbox.write("cases/second.gen", ""), "--changed"), "second.gen");
    sandbox.covrel("run --changed").succeeds();
    // Cargo gives tests the script's variables too, and a shell can read them all.
    assert_eq!(affected(sandbox.write("assets/b.gen", ""), "--changed"), "assets interpreted");
    sandbox.covrel("run --changed").succeeds();
    assert_eq!(affected(sandbox.edit("src/main.rs", "(1)", "(2)"), "--changed"), "interpreted");
}

#[test]
fn in_a_fresh_checkout_a_build_script_can_read_any_file() {
    let sandbox = Sandbox::library(r#"#[test] fn built() { assert_eq!(env!("N"), "1"); }"#);
    let script = r#"fn main() {
        println!("cargo:rerun-if-changed=build.rs");
        println!("cargo:rustc-env=N={}", std::fs::read_to_string("n.txt").unwrap());
    }"#;
    sandbox.write("build.rs", script).write("n.txt", "1").covrel("collect").succeeds();
    sandbox.write("n.txt", "2").covrel("clean --keep-store").succeeds();
    sandbox.covrel("run --changed").exits(100);
}
