//! `watch`, with saves and keys that come while it works.

use std::io::Write;
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::support::{COVREL, Ran, Sandbox};

struct Watching<'a> {
    sandbox: &'a Sandbox,
    child: Child,
    read: usize,
}

impl<'a> Watching<'a> {
    fn start(sandbox: &'a Sandbox) -> Self {
        let log = fs_err::File::create(sandbox.path("log")).unwrap().into_file();
        let mut command = sandbox.command(COVREL);
        let child =
            command.args(["watch", "-j1"]).stdin(Stdio::piped()).stderr(log).spawn().unwrap();
        Self { sandbox, child, read: 0 }
    }

    /// What it has printed since the last call, once that has `text` in it.
    #[track_caller]
    fn until(&mut self, text: &str) -> String {
        for _ in 0..2400 {
            let log = self.sandbox.read("log").split_off(self.read);
            if let Some(at) = log.find(text) {
                self.read += at + text.len();
                return log[..at].to_owned();
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        panic!("no {text:?} in:\n{}", self.sandbox.read("log"))
    }

    #[track_caller]
    fn ends_with(&mut self, text: &str) {
        let log = self.until("Watching");
        assert!(log.contains(text), "no {text:?} in:\n{log}");
    }

    fn press(&mut self, key: &str) {
        self.child.stdin.as_ref().unwrap().write_all(key.as_bytes()).unwrap();
    }
}

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn a_watch_follows_saves_through_errors_renames_and_cancelled_runs() {
    let sandbox = Sandbox::with_tests(
        r#"#[test] fn adds() { assert_eq!(add(1, 1), 2); }
        #[test] fn reads() { assert_eq!(std::fs::read("data").unwrap(), b"good"); }
        #[test] fn waits() { while std::fs::read("gate").unwrap() == b"shut" { std::thread::yield_now() } }
        #[test] fn writes() { let old = std::fs::read("count").unwrap_or_default(); std::fs::write("count", [&old[..], b"1"].concat()).unwrap(); }"#,
    );
    sandbox.write(".gitignore", "data").write("data", "good").write("gate", "open");
    let mut watch = Watching::start(&sandbox);
    watch.ends_with("4 tests run: 4 passed");
    sandbox.edit("src/lib.rs", "a + b", "a +");
    watch.ends_with("could not be built");
    sandbox.edit("src/lib.rs", "a +", r#"a + include!("term.in")"#);
    watch.ends_with("could not be built");
    sandbox.write("src/term.in", "b");
    watch.ends_with("Finished");
    sandbox.write("new", sandbox.read("src/lib.rs").replace(r#"+ include!("term.in")"#, "* b"));
    fs_err::rename(sandbox.path("new"), sandbox.path("src/lib.rs")).unwrap();
    watch.ends_with("Suspect src/lib.rs:2 in one::add");
    watch.press("f");
    watch.ends_with("1 test run: 0 passed");
    sandbox.edit("src/lib.rs", "a * b", "b + a").write("gate", "shut");
    watch.until("t::adds");

    // `adds` has passed, and `waits` is ended without having failed.
    sandbox.edit("src/lib.rs", "shut", "barred");
    watch.until("Changed src/lib.rs");
    let last = watch.until("Watching");
    assert!(
        last.contains("t::waits") && !last.contains("t::adds") && !last.contains("FAIL"),
        "{last}"
    );
    sandbox.write("data", "bad");
    watch.ends_with("Changed data");
    // `reads` has passed on this before.
    sandbox.write("data", "good");
    watch.until("Changed data");
    let last = watch.until("Watching");
    assert!(!last.contains("t::reads") && !last.contains("leaves out"), "{last}");
    watch.press("a");
    watch.ends_with("4 tests run: 4 passed");
    watch.press("q");
    assert_eq!(watch.child.wait().unwrap().code(), Some(0));
    let history = sandbox.covrel("history waits --format json").succeeds().json();
    assert_eq!(history["tests"][0]["failures"], 0);
}

#[test]
fn the_terminal_is_left_as_it_was_however_a_watch_ends_or_stops() {
    // A build that fails at once is the quickest way to a watch that waits.
    let sandbox = Sandbox::library("(");
    let ran = Ran::of(sandbox.command("python3").args(["-c", include_str!("terminal.py"), COVREL]));
    let expected = [
        "interrupted twice: usual",
        "Ctrl-Backslash: SIGQUIT usual",
        "hung up: SIGHUP usual",
        "Ctrl-Z: usual",
        "fg: keys",
        "q: usual",
    ];
    assert_eq!(ran.succeeds().lines(), expected);
}

#[test]
fn a_save_in_another_member_lets_the_run_go_on() {
    let sandbox = Sandbox::empty();
    sandbox.write("Cargo.toml", "[workspace]\nmembers = ['near', 'far']\nresolver = '2'");
    // The test waits for a file outside the workspace, which is no save.
    let outside = Sandbox::empty();
    let gate = outside.write("gate", "").path("gate");
    let waits = format!(
        "#[test] fn waits() {{
            if false {{ std::fs::write({gate:?}.to_owned() + \"-reached\", \"\").unwrap() }}
            while !std::path::Path::new({gate:?}).exists() {{ std::thread::yield_now() }}
        }}"
    );
    for (name, source) in [("near", waits.as_str()), ("far", "#[test] fn idles() {}")] {
        sandbox.write(&format!("{name}/Cargo.toml"), crate::support::manifest(name));
        sandbox.write(&format!("{name}/src/lib.rs"), source);
    }
    let mut watch = Watching::start(&sandbox);
    watch.ends_with("2 tests run: 2 passed");
    fs_err::remove_file(&gate).unwrap();
    sandbox.edit("near/src/lib.rs", "false", "true");
    while !outside.path("gate-reached").exists() {
        std::thread::sleep(Duration::from_millis(20));
    }
    sandbox.edit("far/src/lib.rs", "{}", "{ assert!(std::hint::black_box(true)) }");
    std::thread::sleep(Duration::from_millis(500));
    outside.write("gate", "");
    let first = watch.until("far idles");
    assert!(first.contains("1 test run: 1 passed"), "{first}");
}
