//! The kinds of edit by which a failing test could be left out. In each crate a test depends on one
//! thing, so many edits can be made at once, and each must bring its own test and no other.

use std::os::unix::fs::PermissionsExt;
use std::time::SystemTime;

use super::affected;
use crate::support::{Ran, Sandbox, manifest};

#[test]
fn a_variable_counts_whoever_reads_it() {
    let mut sandbox = Sandbox::library(
        r#"use std::{env, process::Command};
        extern "C" { fn tzset(); }
        #[test] fn libc() { unsafe { tzset() } }
        #[test] fn listing() { env::vars_os().count(); }
        #[test] fn foreign() { Command::new("true").status().unwrap(); }
        #[test] fn profile() { env::var("NEXTEST_PROFILE").unwrap(); }
        #[test] fn temporary() { std::fs::write(env::temp_dir().join("file"), "").unwrap(); }
        #[test] fn in_a_loop() { for _ in 0..100_000 { env::var_os("ONE_OFTEN"); } env::var_os("ONE_LAST"); }"#,
    );
    let jobs = [Sandbox::empty(), Sandbox::empty()];
    sandbox.set("TMPDIR", jobs[0].root().to_str().unwrap());
    sandbox.write(".config/nextest.toml", "profile.ci.fail-fast = false");
    sandbox.covrel("collect").succeeds();
    sandbox.set("TMPDIR", jobs[1].root().to_str().unwrap());
    sandbox.set("GITHUB_RUN_ID", "2");
    assert_eq!(affected(&sandbox, "--changed"), "");
    assert_eq!(affected(&sandbox, "--changed --profile ci"), "foreign listing profile");

    sandbox.set("ONE_NEW", "");
    assert_eq!(affected(&sandbox, "--changed"), "foreign listing");
    sandbox.set("TZ", "JST-9");
    sandbox.set("ONE_LAST", "");
    assert_eq!(affected(&sandbox, "--changed"), "foreign in_a_loop libc listing");
    sandbox.write("covrel.toml", "passes.ignore_variables = ['ONE_*', 'TZ']");
    assert_eq!(affected(&sandbox, "--changed"), "");
}

#[test]
fn a_test_that_links_std_dynamically_tells_of_its_variables() {
    let mut sandbox =
        Sandbox::library(r#"#[test] fn asks() { std::env::var_os("ONE"); } #[test] fn idle() {}"#);
    sandbox.write("Cargo.toml", manifest("one") + "[lib]\nproc-macro = true\n");
    sandbox.covrel("collect").succeeds();
    sandbox.set("ONE", "");
    assert_eq!(affected(&sandbox, "--changed"), "asks");
}

#[test]
fn only_what_a_test_can_learn_of_a_file_counts() {
    let sandbox = Sandbox::library(
        r#"use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};
        #[test] fn exists() { assert!(Path::new("exists").exists() && Path::new("exists").is_file()); }
        #[test] fn mode() { fs::metadata("mode").unwrap().permissions().mode(); }
        #[test] fn open_mode() { fs::File::open("mode").unwrap().metadata().unwrap(); }
        #[test] fn date() { fs::metadata("date").unwrap().modified().unwrap(); }
        #[test] fn contents() { fs::read("date").unwrap(); fs::read("mode").unwrap(); }
        #[test] fn passing() { fs::read("passed/../date").unwrap(); }
        #[test] fn writes_back() { fs::write("same", fs::read("same").unwrap()).unwrap(); }
        #[test] fn links() { fs::hard_link("linked", "link").unwrap(); fs::remove_file("link").unwrap(); }
        #[test] fn copies() { Command::new("cp").args(["source", "copy"]).status().unwrap(); }
        #[test] fn clears() { fs::remove_dir_all("target/last").unwrap(); }
        #[test] fn spoils() { fs::create_dir("left").unwrap(); }
        #[test] fn live() { fs::read("/proc/sys/kernel/random/uuid").unwrap(); }"#,
    );
    for file in ["exists", "mode", "date", "passed/a", "same", "linked", "source", "copy"] {
        sandbox.write(file, "old");
    }
    sandbox.write("target/last/first/a", "").write("target/last/second/a", "");
    sandbox.covrel("collect").succeeds();
    assert_eq!(affected(&sandbox, "--changed"), "live spoils");

    sandbox.write("covrel.toml", "passes.ignore_paths = ['/proc/sys', 'left']");
    sandbox.write("exists", "longer").write("same", "new");
    fs_err::set_permissions(sandbox.path("mode"), PermissionsExt::from_mode(0o606)).unwrap();
    let dated = fs_err::File::open(sandbox.path("date")).unwrap();
    dated.file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    fs_err::remove_dir_all(sandbox.path("passed")).unwrap();
    assert_eq!(affected(&sandbox, "--changed"), "date mode open_mode passing writes_back");
}

#[test]
fn what_a_test_inherits_or_finds_in_the_place_of_a_file_counts() {
    let mut sandbox = Sandbox::library(
        r#"use std::{fs, io::Seek};
        #[test] fn new_mode() { fs::write("target/new", "").unwrap(); fs::metadata("target/new").unwrap(); }
        #[test] fn moved() { fs::rename("key", "old").unwrap(); fs::metadata("old").unwrap(); fs::rename("old", "key").unwrap(); }
        #[test] fn offset() { fs::File::options().append(true).open("log").unwrap().stream_position().unwrap(); }
        #[test] fn saves() { fs::write("report", "").unwrap(); }
        #[test] fn lists() { fs::read_dir("fixtures").unwrap(); }
        #[test] fn pipe() { fs::File::options().read(true).write(true).open("pipe").unwrap(); }"#,
    );
    sandbox.write("key", "").write("log", "").write("fixtures/a", "");
    sandbox.install();
    let shell = |script: &str| Ran::of(sandbox.command("sh").args(["-ec", script]));
    shell("mkfifo pipe; umask 022; cargo covrel collect").succeeds();
    let select = "cargo covrel select --changed --format list";
    assert_eq!(shell(&format!("umask 022; {select}")).succeeds().lines(), ["one pipe"]);

    let edits =
        "chmod 600 key; echo more > log; ln -sf gone/report report; touch fixtures/b.profraw";
    assert_eq!(shell(&format!("{edits}; umask 027; {select}")).succeeds().lines().len(), 6);
}

#[test]
fn a_test_that_connects_to_what_it_did_not_start_is_never_left_out() {
    let mut sandbox = Sandbox::library(
        r#"use std::{env::var, net::*, os::unix::net::*};
        #[test] fn tcp() { TcpStream::connect(var("ONE_ADDRESS").unwrap()).unwrap(); }
        #[test] fn udp() { UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"", var("ONE_ADDRESS").unwrap()).unwrap(); }
        #[test] fn unix() { UnixStream::connect("socket").unwrap(); }
        #[test] fn absent() { UnixStream::connect("no-socket").unwrap_err(); }
        #[test] fn tries_first() { TcpListener::bind(var("ONE_ADDRESS").unwrap()).unwrap_err(); tcp() }
        #[test] fn named() {}
        #[test] fn batch() {
            unsafe extern "C" { fn sendmmsg(socket: i32, headers: *mut [usize; 8], count: u32, flags: i32) -> i32; }
            let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
            let peers = [socket.local_addr().unwrap(), var("ONE_ADDRESS").unwrap().parse().unwrap()];
            let addresses = peers.map(|peer| [2, peer.port().to_be(), 127, 256, 0, 0, 0, 0]);
            let mut headers = addresses.each_ref().map(|address| [address.as_ptr() as usize, 16, 0, 0, 0, 0, 0, 0]);
            assert_eq!(unsafe { sendmmsg(std::os::fd::AsRawFd::as_raw_fd(&socket), headers.as_mut_ptr(), 2, 0) }, 2);
        }
        #[test] fn replies() {
            let server = UdpSocket::bind("127.0.0.1:0").unwrap();
            UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"", server.local_addr().unwrap()).unwrap();
            server.send_to(b"", server.recv_from(&mut []).unwrap().1).unwrap();
        }
        #[test] fn itself() {
            let server = TcpListener::bind("127.0.0.1:0").unwrap();
            TcpStream::connect(server.local_addr().unwrap()).unwrap();
            let _server = UnixListener::bind("target/own").unwrap();
            UnixStream::connect("target/own").unwrap();
        }"#,
    );
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let _unix = std::os::unix::net::UnixListener::bind(sandbox.path("socket")).unwrap();
    sandbox.set("ONE_ADDRESS", &server.local_addr().unwrap().to_string());
    sandbox.write("covrel.toml", "passes.always = 'test(named)'").covrel("collect").succeeds();
    assert_eq!(affected(&sandbox, "--changed"), "batch named tcp tries_first udp unix");
    let run = sandbox.covrel("run --changed");
    run.succeeds().says("they connect to a port of this machine").says("never left out");
    assert_eq!(affected(&sandbox, "--changed"), "batch named tcp tries_first udp unix");
}

#[test]
fn a_setting_counts_for_the_tests_that_it_applies_to() {
    let sandbox = Sandbox::library(
        r#"#[test] fn retried() { assert_ne!(std::env::var("NEXTEST_ATTEMPT").unwrap(), "1") }
        #[test] fn grouped() {} #[test] fn limited() {} #[test] fn other() {}"#,
    );
    let config = "test-groups.db.max-threads = 1\nprofile.default.test-threads = 2\n\
        [[profile.default.overrides]]\nfilter = 'test(grouped)'\ntest-group = 'db'\n";
    sandbox.write(".config/nextest.toml", config).covrel("collect --retries 1").succeeds();
    assert_eq!(affected(&sandbox, "--changed --retries 1"), "");
    assert_eq!(affected(&sandbox, "--changed"), "retried");
    let limit = "[[profile.default.overrides]]\nfilter = 'test(limited)'\nslow-timeout = '9s'";
    sandbox.write(
        ".config/nextest.toml",
        config.replace("max-threads = 1", "max-threads = 2") + limit,
    );
    assert_eq!(affected(&sandbox, "--changed --retries 1"), "grouped limited");

    sandbox.covrel("run --changed --retries 1 -j1").succeeds().says("2 tests run");
    assert_eq!(affected(&sandbox, "--changed --retries 1"), "grouped limited");
    sandbox.covrel("run --changed --retries 1 -j1 -- --stress-count 1").succeeds().says("4 tests");
}

#[test]
fn where_code_is_counts_for_a_test_that_can_learn_it() {
    let sandbox = Sandbox::library(
        r#"use std::panic::{self, Location};
        #[track_caller] fn place() -> u32 { Location::caller().line() }
        #[test] fn caller() { place(); }
        #[test] fn unread() { std::hint::black_box(Location::caller()); }
        #[test] fn hook() { panic::set_hook(Box::new(|_| ())); let _ = panic::catch_unwind(|| panic!()); }
        #[test] #[should_panic] fn expected() { panic!() }"#,
    );
    sandbox.write("src/main.rs", "fn main() { assert!(std::env::args().count() > 1) }").write(
        "tests/cli.rs",
        r#"fn own() -> std::process::Command { std::process::Command::new(env!("CARGO_BIN_EXE_one")) }
        #[test] fn child_panics() { own().output().unwrap(); }
        #[test] fn child_succeeds() { own().arg("a").output().unwrap(); }"#,
    );
    sandbox.covrel("collect").succeeds();
    for file in ["src/lib.rs", "src/main.rs"] {
        sandbox.write(file, sandbox.read(file) + "\n// Below.\n");
    }
    sandbox.covrel("run --changed").succeeds();
    for file in ["src/lib.rs", "src/main.rs"] {
        sandbox.write(file, "// Above.\n".to_owned() + &sandbox.read(file));
    }
    assert_eq!(affected(&sandbox, "--changed"), "caller child_panics hook");
}

#[test]
fn data_is_what_the_linker_makes_of_it() {
    let sandbox = Sandbox::library(
        r#"extern "C" { fn thin() -> i32; fn through_weak() -> i32; fn wide() -> *const i32; }
        #[test] fn archived() { unsafe { thin() }; }
        #[test] fn overridden() { unsafe { through_weak() }; }
        #[test] fn table() { unsafe { wide() }; }
        #[test] #[should_panic(expected = "main.rs")] fn message() { panic!("main.rs lib.rs") }
        #[test] fn idle() {}
        macro_rules! entry { () => { const _: () = { #[used] #[link_section = "listed"] static ENTRY: u8 = 1; }; } }
        entry!();"#,
    );
    let weak = "__attribute__((weak)) int weak(void) { return 0; }\n\
        int through_weak(void) { return weak(); }\n\
        const int *wide(void) { return L\"ab\"; }";
    sandbox
        .write("a.c", weak)
        .write("b.c", "int thin(void) { return 1; }\nint weak(void) { return 2; }");
    sandbox.write(
        "build.rs",
        r#"fn main() {
            let script = "D=$PWD; cd $OUT_DIR; cc -c -O1 -fPIC -ffunction-sections $D/a.c $D/b.c && rm -f libn.a && ar rcsT libn.a a.o b.o";
            assert!(std::process::Command::new("sh").args(["-c", script]).status().unwrap().success());
            println!("cargo:rustc-link-search={}\ncargo:rustc-link-lib=static=n", std::env::var("OUT_DIR").unwrap());
        }"#,
    );
    sandbox.covrel("collect").succeeds();
    sandbox.edit("b.c", "return 1", "return 3").edit("b.c", "return 2", "return 4");
    sandbox.edit("a.c", "\"ab\"", "\"ac\"").edit("src/lib.rs", "\"main.rs\"", "\"lib.rs\"");
    assert_eq!(affected(&sandbox, "--changed"), "archived message overridden table");
    assert!(
        affected(sandbox.edit("src/lib.rs", "entry!();", "entry!(); entry!();"), "--changed")
            .contains("idle")
    );
}

#[test]
fn our_build_is_as_a_fresh_one_whatever_scripts_and_macros_look_at() {
    let sandbox = Sandbox::library(
        r#"#[test] fn unnamed() { std::hint::black_box(env!("PORT")); }
        #[test] fn git() { std::hint::black_box(env!("HEAD")); }
        #[test] fn checked() { std::hint::black_box(macros::has_file!()); }
        #[test] fn folder() { std::hint::black_box(env!("VENDORED")); }
        #[test] fn default() { std::hint::black_box(env!("DEFAULT")); }
        #[test] fn configured() { std::hint::black_box(env!("CONFIGURED")); }
        #[test] fn typed() { std::hint::black_box(std::any::TypeId::of::<Marker>()); }
        pub struct Marker;"#,
    );
    let rest = "[dependencies]\nmacros.path = 'macros'\n[features]\ndefault = []\n";
    sandbox.write("Cargo.toml", manifest("one") + rest);
    sandbox.write("macros/Cargo.toml", manifest("macros") + "[lib]\nproc-macro = true\n").write(
        "macros/src/lib.rs",
        r#"#[proc_macro] pub fn has_file(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
            std::path::Path::new("optional").exists().to_string().parse().unwrap()
        }"#,
    );
    sandbox.write(
        "build.rs",
        r#"fn main() {
            let head = std::process::Command::new("git").args(["rev-parse", "HEAD"]).output().unwrap();
            println!("cargo:rerun-if-changed=build.rs\ncargo:rustc-env=HEAD={}", String::from_utf8(head.stdout).unwrap());
            println!("cargo:rustc-env=PORT={}", std::fs::read_to_string("link").unwrap());
            println!("cargo:rustc-env=VENDORED={}", std::path::Path::new("vendor").exists());
            if !std::path::Path::new("default").exists() { std::fs::write("default", "1").unwrap() }
            println!("cargo:rustc-env=DEFAULT={}", std::fs::read_to_string("default").unwrap());
            println!("cargo:rustc-env=CONFIGURED={:?}", std::env::var("ONE_SETTING"));
        }"#,
    );
    std::os::unix::fs::symlink("port", sandbox.path("link")).unwrap();
    sandbox
        .write("vendor/a", "")
        .write("port", "80")
        .write(".gitignore", "target")
        .git("init")
        .git("add .")
        .git("commit -m one");
    sandbox.covrel("collect").succeeds();
    assert_eq!(affected(sandbox.write("default", "2"), "--changed"), "default");
    sandbox.write(".cargo/config.toml", "env.ONE_SETTING = 'a'");
    assert_eq!(affected(&sandbox, "--changed"), "configured default");
    sandbox.covrel("run --changed").succeeds();
    sandbox.covrel("select --changed").succeeds().never_says("Finished");
    assert_eq!(affected(sandbox.write("port", "81"), "--changed"), "unnamed");
    assert_eq!(affected(sandbox.git("commit -am two"), "--changed"), "git unnamed");
    sandbox.write("optional", "").edit("Cargo.toml", "default = []", "default = ['a']\na = []");
    fs_err::remove_dir_all(sandbox.path("vendor")).unwrap();
    assert_eq!(affected(&sandbox, "--changed"), "checked folder git unnamed");
    sandbox.covrel("run --changed").succeeds();
    fs_err::remove_file(sandbox.path("link")).unwrap();
    std::os::unix::fs::symlink("other", sandbox.write("other", "82").path("link")).unwrap();
    assert_eq!(affected(&sandbox, "--changed"), "unnamed");
}

#[test]
fn a_build_script_counts_with_its_childrens_variables_and_without_its_earlier_output() {
    let mut sandbox = Sandbox::library(
        r#"#[test] fn by_child() { std::hint::black_box(env!("FROM_CHILD")); }
        #[test] fn cached() { std::hint::black_box(include_str!(concat!(env!("OUT_DIR"), "/copy"))); }"#,
    );
    sandbox.write("data", "1").write(
        "build.rs",
        r#"fn main() {
            let value = std::process::Command::new("printenv").arg("ONE").output().unwrap().stdout;
            println!("cargo:rerun-if-changed=build.rs\ncargo:rustc-env=FROM_CHILD={value:?}");
            let copy = std::env::var("OUT_DIR").unwrap() + "/copy";
            if !std::path::Path::new(&copy).exists() { std::fs::copy("data", copy).unwrap(); }
        }"#,
    );
    sandbox.covrel("collect").succeeds();
    sandbox.set("ONE", "1");
    assert_eq!(affected(&sandbox, "--changed"), "by_child");
    // The script's last run has not read this file.
    assert_eq!(affected(sandbox.write("data", "2"), "--changed"), "by_child cached");
}

#[test]
fn a_date_counts_that_an_optimized_dependency_gets_with_no_call() {
    let sandbox = Sandbox::library(
        r#"#[test] fn date() { dates::of(&std::fs::metadata("data").unwrap()); }
        #[test] fn contents() { std::fs::read("data").unwrap(); }"#,
    );
    let rest = "[dependencies]\ndates.path = 'dates'\n[profile.dev.package.dates]\nopt-level = 3\n";
    sandbox.write("Cargo.toml", manifest("one") + rest).write("data", "");
    sandbox.write("dates/Cargo.toml", manifest("dates")).write(
        "dates/src/lib.rs",
        r#"use std::os::unix::fs::MetadataExt;
        #[inline(never)] pub fn of(file: &std::fs::Metadata) -> i64 { file.mtime() }"#,
    );
    sandbox.covrel("collect").succeeds();
    let dated = fs_err::File::open(sandbox.path("data")).unwrap();
    dated.file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(affected(&sandbox, "--changed"), "date");
}

#[test]
fn a_build_script_can_build_a_member_that_has_no_std() {
    let sandbox = Sandbox::library("#[test] fn any() {}");
    let workspace = "[workspace]\nmembers = ['guest']\ndefault-members = ['.']\n[profile.dev]\npanic = 'abort'\n";
    sandbox
        .write("Cargo.toml", manifest("one") + workspace)
        .write("guest/Cargo.toml", manifest("guest"));
    sandbox
        .write("guest/build.rs", r#"fn main() { println!("cargo:rustc-link-arg-bins=-nostdlib") }"#)
        .write(
            "guest/src/main.rs",
            r#"#![no_std] #![no_main]
        #[panic_handler] fn stop(_: &core::panic::PanicInfo) -> ! { loop {} }
        #[no_mangle] pub extern "C" fn _start() -> ! { loop {} }"#,
        );
    sandbox.write(
        "build.rs",
        r#"fn main() {
            let mut cargo = std::process::Command::new(env!("CARGO"));
            cargo.args(["build", "-p", "guest", "--target-dir", &std::env::var("OUT_DIR").unwrap()]);
            assert!(cargo.status().unwrap().success());
        }"#,
    );
    sandbox.covrel("run --changed").succeeds();
    assert_eq!(affected(&sandbox, "--changed"), "");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn no_signal_fails_a_call_that_would_not_wait_unwatched() {
    let sandbox = Sandbox::library(
        r#"use std::{fs, io::ErrorKind, process::Command};
        extern "C" {
            fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
            fn siginterrupt(number: i32, interrupts: i32) -> i32;
            fn gettid() -> i32;
            fn tgkill(process: u32, thread: i32, number: i32) -> i32;
            fn open(path: *const u8, flags: i32, ...) -> i32;
        }
        extern "C" fn ignore(_: i32) {}
        fn pester() {
            let thread = unsafe { signal(10, ignore); siginterrupt(10, 1); gettid() };
            std::thread::spawn(move || loop {
                unsafe { tgkill(std::process::id(), thread, 10) };
                std::thread::sleep(std::time::Duration::from_micros(200));
            });
        }
        #[test] fn pestered() { pester(); for _ in 0..2000 { fs::canonicalize("Cargo.toml").unwrap(); } }
        #[test] fn sends() {
            let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
            let own = socket.local_addr().unwrap();
            pester();
            for _ in 0..2000 { socket.send_to(b"", own).unwrap(); }
        }
        #[test] fn really_waits() {
            Command::new("mkfifo").arg("target/pipe").status().unwrap();
            pester();
            assert_eq!(unsafe { open(b"/proc/self/cwd/target/pipe\0".as_ptr(), 0) }, -1);
            assert_eq!(std::io::Error::last_os_error().kind(), ErrorKind::Interrupted);
        }
        #[test] fn jobs() {
            let script = "for i in $(seq 300); do true & [ -f Cargo.toml ] || exit 1; done; wait";
            assert!(Command::new("sh").args(["-c", script]).status().unwrap().success());
        }"#,
    );
    sandbox.write(
        "build.rs",
        r#"fn main() {
            let script = "for i in $(seq 300); do true & [ -f Cargo.toml ] || exit 1; done; wait";
            let _ = std::os::unix::process::CommandExt::exec(std::process::Command::new("sh").args(["-c", script]));
        }"#,
    );
    sandbox.covrel("collect").succeeds().never_says("run again");
}

#[test]
fn the_self_check_runs_once_and_notices_a_broken_observer() {
    let mut sandbox = Sandbox::library("#[test] fn any() {}");
    let state = Sandbox::empty();
    sandbox.set("XDG_STATE_HOME", state.root().to_str().unwrap());
    sandbox.unset("COVREL_IN_SELF_CHECK");
    sandbox.covrel("run --changed").succeeds().never_says("warning");
    assert!(sandbox.read("target/covrel/debug.log").contains("running the self-check"));
    assert_eq!(affected(&sandbox, "--changed"), "");
    assert_eq!(
        sandbox.read("target/covrel/debug.log").matches("running the self-check").count(),
        1
    );

    // This compiler does not tell of the files that it includes.
    let forgetful = r#"rustc "$@" || exit
        while [ $# -gt 1 ]; do [ "$1" = --out-dir ] && sed -i 's/ included.txt//; /^included.txt:/d' "$2"/*.d; shift; done; true"#;
    state.script("rustc", forgetful);
    sandbox.set("RUSTC", state.path("rustc").to_str().unwrap());
    let doctor = sandbox.covrel("doctor");
    assert!(
        doctor.exits(1).stdout.contains("MISSED  files that are compiled in"),
        "{}",
        doctor.stdout
    );
    sandbox.covrel("run --changed").succeeds().says("so no test is left out").says("1 test run");
}
