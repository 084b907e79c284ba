//! What a command leaves behind when it is killed, runs out of disk, or meets another.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::{COVREL, Ran, Sandbox};

/// Rust that starts a child with no environment, writes the child's id and its own, and waits for it.
const WAIT: &str = r#"if std::path::Path::new("target/wait").exists() {
    let mut child = std::process::Command::new("/bin/sleep").arg("300").env_clear().spawn().unwrap();
    std::fs::write("target/ids", format!("{} {}", child.id(), std::process::id())).unwrap();
    child.wait().unwrap();
}"#;

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let mut tries = (0..2400).inspect(|_| std::thread::sleep(Duration::from_millis(50)));
    assert!(tries.any(|_| condition()));
}

fn start(sandbox: &Sandbox, args: &str) -> Child {
    let mut command = sandbox.command(COVREL);
    command.args(args.split(' ')).process_group(0).stdin(Stdio::null());
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// Runs a command until [`WAIT`] is reached, ends it with `kill`, and waits for those two to end.
fn interrupt(sandbox: &Sandbox, args: &str, kill: impl Fn(Pid) -> rustix::io::Result<()>) {
    sandbox.write("target/wait", "").write("target/ids", "");
    let mut command = start(sandbox, args);
    wait_until(|| !sandbox.read("target/ids").is_empty());
    kill(Pid::from_child(&command)).unwrap();
    assert!(!command.wait().unwrap().success());
    for id in sandbox.read("target/ids").split(' ') {
        // A process that has ended has no working directory, even before it is reaped.
        wait_until(|| !Path::new("/proc").join(id).join("cwd").exists());
    }
    fs_err::remove_file(sandbox.path("target/wait")).unwrap();
}

#[test]
fn a_killed_command_leaves_the_old_store_and_no_test_running() {
    let sandbox = Sandbox::with_tests(&format!("#[test] fn waits() {{ add(1, 1); {WAIT} }}"));
    sandbox.covrel("collect").succeeds();
    let before = sandbox.store_bytes();
    interrupt(&sandbox, "collect", |covrel| kill_process(covrel, Signal::KILL));
    interrupt(&sandbox, "collect", |covrel| kill_process_group(covrel, Signal::INT));
    interrupt(&sandbox, "run", |covrel| kill_process_group(covrel, Signal::KILL));
    assert_eq!(sandbox.store_bytes(), before);
    sandbox.covrel("collect").succeeds().says("Stored 1 test");
}

#[test]
fn a_killed_command_leaves_no_build_running() {
    let sandbox = Sandbox::with_tests("#[test] fn a() { add(1, 1); }");
    sandbox.write("build.rs", format!("fn main() {{ {WAIT} }}"));
    interrupt(&sandbox, "collect", |covrel| kill_process(covrel, Signal::KILL));
    sandbox.covrel("collect").succeeds().says("Stored 1 test");
}

#[test]
fn a_write_that_finds_no_room_leaves_the_old_store() {
    let sandbox = Sandbox::imported(1, &[("a old", 1.0, &[0])]);
    let before = sandbox.export("line");
    // Names that do not compress.
    let names = (1..9000u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_pow(3));
    let rows = names.map(|n| format!(r#"{{"binary":"a","test":"new_{n}","covered":[0]}}"#));
    let rows = rows.collect::<Vec<_>>().join("\n");
    sandbox.write("more.jsonl", sandbox.read("spectra.jsonl") + "\n" + &rows);
    // Past this many blocks a write fails, as on a full disk.
    let script = "ulimit -f 120; exec \"$0\" import more.jsonl";
    Ran::of(sandbox.command("sh").args(["-c", script, COVREL])).exits(1).says("a disk with room");
    assert_eq!(sandbox.export("line"), before);
}

#[test]
fn commands_that_run_at_once_all_finish() {
    let sandbox = Sandbox::of("example");
    let commands = ["collect", "select", "run --budget 50%", "collect", "report"];
    for mut command in commands.map(|args| start(&sandbox, args)) {
        assert!(command.wait().unwrap().success());
    }
    let together = sandbox.export("region");
    sandbox.covrel("collect").succeeds();
    assert_eq!(sandbox.export("region"), together);
}

#[test]
fn clean_waits_for_a_collection() {
    let sandbox = Sandbox::with_tests(
        r#"#[test] fn a() {
            std::fs::write("target/ready", "").unwrap();
            while !std::path::Path::new("target/go").exists() { std::thread::yield_now() }
            add(1, 1);
        }"#,
    );
    let mut collect = start(&sandbox, "collect");
    wait_until(|| sandbox.path("target/ready").exists());
    let log = fs_err::File::create(sandbox.path("target/log")).unwrap().into_file();
    let mut clean =
        sandbox.command(COVREL).args(["clean", "--keep-store"]).stderr(log).spawn().unwrap();
    wait_until(|| !sandbox.read("target/log").is_empty());
    sandbox.write("target/go", "");
    assert!(collect.wait().unwrap().success() && clean.wait().unwrap().success());
    assert_eq!(fs_err::read_dir(sandbox.path("target/covrel")).unwrap().count(), 1);
    assert_eq!(sandbox.who("add"), ["one t::a 1"]);
}

#[test]
fn a_migration_that_is_cut_at_any_size_loses_nothing() {
    let (sandbox, old) = (Sandbox::empty(), include_bytes!("../../testdata/stores/format-1.db"));
    let export = || sandbox.covrel("export --store old.db").succeeds().stdout.clone();
    sandbox.write("old.db", old);
    let whole = export();
    let mut cut = 0;
    // The first write past this many blocks fails, to the store or to its journal.
    for blocks in (1..200).step_by(7) {
        sandbox.write("old.db", old);
        let script = format!("ulimit -f {blocks}; exec \"$0\" export --store old.db");
        let _ = Ran::of(sandbox.command("sh").args(["-c", &script, COVREL]));
        cut += u32::from(fs_err::read(sandbox.path("old.db")).unwrap() == old);
        assert_eq!(export(), whole, "{blocks}");
    }
    assert!(cut > 5, "{cut}");
}

#[test]
fn ctrl_c_lets_a_test_clean_up() {
    let script = "trap 'sleep 1; echo > target/cleaned; exit' INT; echo > target/ready; while :; do sleep 0.1; done";
    let sandbox = Sandbox::with_tests(&format!(
        r#"#[test] fn a() {{ add(1, 1); panic!("{{}}", std::os::unix::process::CommandExt::exec(std::process::Command::new("sh").args(["-c", "{script}"]))) }}"#
    ));
    let mut collect = start(&sandbox, "collect");
    wait_until(|| sandbox.path("target/ready").exists());
    kill_process_group(Pid::from_child(&collect), Signal::INT).unwrap();
    assert!(!collect.wait().unwrap().success());
    wait_until(|| sandbox.path("target/cleaned").exists());
    assert!(!sandbox.path("target/covrel/store.db").exists());
}
