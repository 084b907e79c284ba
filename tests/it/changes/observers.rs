//! What happens when an observer is refused or broken. Each is broken from outside: by a filter on system
//! calls, or by a compiler that misbehaves.

use super::affected;
use crate::support::{Sandbox, manifest};

#[test]
fn without_the_kernels_watcher_only_the_tests_that_get_past_the_recorder_run_after_every_edit() {
    let mut sandbox = Sandbox::library("");
    sandbox.write("src/main.rs", r#"fn main() { std::fs::read("childs").unwrap(); }"#).write(
        "tests/all.rs",
        r#"use std::{fs, net::*, os::unix::process::CommandExt, process::Command};
        extern "C" { fn fopen(path: *const u8, mode: *const u8) -> usize; fn syscall(number: i64, ...) -> i64; }
        const OWN: &str = env!("CARGO_BIN_EXE_one");
        fn run(command: &mut Command) { assert!(command.status().unwrap().success()) }
        #[test] fn idle() { std::thread::spawn(std::collections::HashSet::<u8>::new).join().unwrap(); }
        #[test] fn reads() { fs::read("data").unwrap(); }
        #[test] fn writes_back() { fs::write("same", fs::read("same").unwrap()).unwrap(); }
        #[test] fn resolves() { fs::canonicalize("link").unwrap(); }
        #[test] fn own() { run(&mut Command::new(OWN)) }
        #[test] fn own_elsewhere() { run(Command::new(OWN).current_dir("link")) }
        #[test] fn own_forked() { run(unsafe { Command::new(OWN).pre_exec(|| Ok(())) }) }
        #[test] fn serves() {
            let server = TcpListener::bind("127.0.0.1:0").unwrap();
            TcpStream::connect(server.local_addr().unwrap()).unwrap();
        }
        #[test] fn service() { TcpStream::connect(std::env::var("ONE_ADDRESS").unwrap()).unwrap(); }
        #[test] fn past_by_program() { run(Command::new("env").arg(OWN)) }
        #[test] fn past_by_clearing() { run(Command::new(OWN).env_clear().env("LLVM_PROFILE_FILE", "/dev/null")) }
        #[test] fn past_by_import() { unsafe { fopen(b"data\0".as_ptr(), b"r\0".as_ptr()) }; }
        #[test] fn past_by_number() { unsafe { syscall(21, b"data\0".as_ptr(), 0) }; }
        #[test] fn past_by_instruction() {
            unsafe { std::arch::asm!("syscall", inout("rax") 39 => _, out("rcx") _, out("r11") _) }
        }"#,
    );
    for file in ["data", "same", "childs", "first/childs", "second/childs", "unrelated"] {
        sandbox.write(file, "old");
    }
    std::os::unix::fs::symlink("first", sandbox.path("link")).unwrap();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    sandbox.set("ONE_ADDRESS", &server.local_addr().unwrap().to_string());
    // A tracked file that is written during the run would void the passes that rest on all such files.
    sandbox.git("init").write(".gitignore", "target\nsame").git("add .");
    sandbox.fail_system_call(libc::SYS_seccomp, libc::EPERM);
    sandbox.covrel("collect").succeeds();
    assert_eq!(affected(&sandbox, "--changed"), "service");

    let past = "past_by_clearing past_by_import past_by_instruction past_by_number past_by_program";
    assert_eq!(affected(sandbox.write("unrelated", "new"), "--changed"), format!("{past} service"));
    let selected = sandbox.covrel("select --changed");
    selected.says("a program that has no recorder").says("raw system call").says("use `syscall`");
    selected.says("a C function that the recorder does not know");

    sandbox.write("data", "new").write("same", "new").write("childs", "new");
    fs_err::remove_file(sandbox.path("link")).unwrap();
    std::os::unix::fs::symlink("second", sandbox.path("link")).unwrap();
    assert_eq!(
        affected(&sandbox, "--changed"),
        format!("own own_elsewhere own_forked {past} reads resolves service writes_back")
    );
}

#[test]
fn without_the_kernels_watcher_our_build_is_still_as_a_fresh_one() {
    let mut sandbox = Sandbox::library(
        r#"#[test] fn by_child() { std::hint::black_box(env!("FROM_CHILD")); }
        #[test] fn by_macro() { std::hint::black_box(macros::has_file!()); }
        #[test] fn idle() {}"#,
    );
    sandbox.write("Cargo.toml", manifest("one") + "[dependencies]\nmacros.path = 'macros'\n");
    sandbox.write("macros/Cargo.toml", manifest("macros") + "[lib]\nproc-macro = true\n").write(
        "macros/src/lib.rs",
        r#"#[proc_macro] pub fn has_file(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
            std::path::Path::new("optional").exists().to_string().parse().unwrap()
        }"#,
    );
    sandbox.write("data", "1").write(
        "build.rs",
        r#"fn main() {
            let data = std::process::Command::new("cat").arg("data").output().unwrap().stdout;
            println!("cargo:rerun-if-changed=build.rs\ncargo:rustc-env=FROM_CHILD={}", data[0]);
        }"#,
    );
    sandbox.fail_system_call(libc::SYS_seccomp, libc::EPERM);
    sandbox.covrel("collect").succeeds();
    // The macro's reads are known, so this edit does not have everything compiled again.
    let selected = sandbox.write("data", "2").covrel("select --changed --format list");
    assert_eq!(selected.succeeds().never_says("afresh").lines(), ["one by_child"]);
    assert_eq!(affected(sandbox.write("optional", ""), "--changed"), "by_child by_macro");
}

/// A crate with one test, which passes. Its commands go by a self-check of their own.
struct Patient {
    sandbox: Sandbox,
    tools: Sandbox,
}

impl Patient {
    fn new(source: &str) -> Self {
        let mut sandbox = Sandbox::library(source);
        let tools = Sandbox::empty();
        sandbox.set("XDG_STATE_HOME", tools.root().to_str().unwrap());
        sandbox.unset("COVREL_IN_SELF_CHECK");
        sandbox.write("data", "1");
        Self { sandbox, tools }
    }

    fn compile_with(&mut self, script: &str) {
        self.tools.script("rustc", script);
        self.sandbox.set("RUSTC", self.tools.path("rustc").to_str().unwrap());
    }

    /// `doctor` must have this `finding`, and the test must run once the edit has made it fail.
    #[track_caller]
    fn check(&self, finding: &str, [file, old, new]: [&str; 3]) {
        let doctor = self.sandbox.covrel("doctor");
        assert!(doctor.stdout.contains(finding), "{}{}", doctor.stdout, doctor.stderr);
        self.sandbox.covrel("run --changed").succeeds();
        self.sandbox.edit(file, old, new).covrel("run --changed").exits(100);
    }
}

#[test]
fn the_self_check_notices_that_libtests_table_is_not_found() {
    let mut patient = Patient::new(
        r#"#[test] #[should_panic(expected = "one")] fn any() { panic!("{}ne", 'o') }"#,
    );
    // The harness starts under a name that we take for that of any other function.
    let linker = r#"for word; do case $word in *.rcgu.o)
            objcopy --redefine-sym main=_ZN7harness5startE "$word" ;; esac; done
        PATH=${PATH#*:} exec cc "$@" -Wl,--defsym=main=_ZN7harness5startE"#;
    patient.tools.script("bin/cc", linker);
    patient.compile_with(r#"PATH=${0%/*}/bin:$PATH exec rustc "$@""#);
    patient.check("MISSED  attributes of tests", ["src/lib.rs", "\"one\"", "\"two\""]);
}

#[test]
fn the_self_check_notices_a_recorder_that_drops_calls() {
    let mut patient =
        Patient::new(r#"#[test] fn any() { assert_eq!(std::fs::read("data").unwrap(), b"1") }"#);
    patient.compile_with(
        r#"for word; do case $word in */program.rs)
            sed -i 's/journal::add_or_lose(kind, found,.*//' "${word%/*}/linux/files.rs" ;; esac; done
        exec rustc "$@""#,
    );
    patient.check("MISSED  files that tests read", ["data", "1", "2"]);
}

#[test]
fn tests_run_without_a_recorder_that_crashes() {
    let mut patient = Patient::new("#[test] fn any() { assert_eq!(1 + 1, 2) }");
    patient.compile_with(
        r#"for word; do case $word in */program.rs)
            sed -i 's/^unsafe extern "C" fn start(.*/& core::arch::asm!("ud2");/' "${word%/*}/linux/start.rs" ;;
        esac; done
        exec rustc "$@""#,
    );
    for _ in 0..2 {
        let run = patient.sandbox.covrel("run --changed");
        run.succeeds().says("the self-check cannot run here").says("1 test run");
    }
    patient.sandbox.edit("src/lib.rs", "1 + 1", "1 + 2").covrel("run --changed").exits(100);
}

#[test]
fn the_self_check_notices_a_watcher_that_cannot_read_paths() {
    let mut patient = Patient::new(
        r#"#[test] fn any() {
            assert_eq!(std::process::Command::new("cat").arg("data").output().unwrap().stdout, b"1")
        }"#,
    );
    // That is the error for a bad path, with which the call itself would fail.
    patient.sandbox.fail_system_call(libc::SYS_process_vm_readv, libc::EFAULT);
    patient.check("MISSED  files that other programs read", ["data", "1", "2"]);
}

#[test]
fn the_self_check_notices_a_compiler_that_goes_past_the_linkers_stand_in() {
    let mut patient = Patient::new("#[test] fn any() { assert_eq!(1 + 1, 2) }");
    // It does so only for a program that was linked before, whose prints are still there.
    patient.compile_with(
        r#"for word; do [ "$last" = --out-dir ] && out=$word; last=$word; done
        ls "$out"/*.pieces >/dev/null 2>&1 && PATH=${PATH#*/linker:}
        exec rustc "$@""#,
    );
    patient.check("covered  compiled code", ["src/lib.rs", "1 + 1", "1 + 2"]);
}
