//! What a killed command leaves behind.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use crate::support::Sandbox;

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let mut tries = (0..2400).inspect(|_| std::thread::sleep(Duration::from_millis(50)));
    assert!(tries.any(|_| condition()));
}

#[test]
fn a_killed_collection_leaves_the_old_store_and_no_test_running() {
    let sandbox = Sandbox::library(
        r#"pub fn f() {}
        #[test] fn waits() {
            f();
            std::fs::write("target/pid", std::process::id().to_string()).unwrap();
            while std::path::Path::new("target/wait").exists() { std::thread::sleep(std::time::Duration::from_millis(50)) }
        }"#,
    );
    sandbox.covrel("collect").succeeds();
    let before = sandbox.store_bytes();
    sandbox.write("target/wait", "").write("target/pid", "");
    let mut collect = sandbox.command(env!("CARGO_BIN_EXE_cargo-covrel"));
    let mut collect = collect.arg("collect").stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| !sandbox.read("target/pid").is_empty());
    collect.kill().unwrap();
    collect.wait().unwrap();
    // A process that has ended has no working directory, even before it is reaped.
    wait_until(|| !Path::new("/proc").join(sandbox.read("target/pid")).join("cwd").exists());
    assert_eq!(sandbox.store_bytes(), before);

    fs_err::remove_file(sandbox.path("target/wait")).unwrap();
    sandbox.covrel("collect").succeeds().says("Stored 1 test");
}
