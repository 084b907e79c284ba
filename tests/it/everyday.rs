//! `run NAME`, suspects, `history` and `watch`.

use std::io::Write;
use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::support::{COVREL, Sandbox};

const SOURCE: &str = "pub const LIMIT: u32 = 3;
pub fn shared(n: u32) -> u32 {
    n + 1
}
pub fn broken(n: u32) -> u32 {
    if n > LIMIT {
        return n * 2;
    }
    n
}
pub fn apart() -> u32 {
    5
}
#[test] fn large_a() { assert_eq!(broken(shared(3)), 8); }
#[test] fn large_b() { assert_eq!(broken(shared(4)), 10); }
#[test] fn small() { assert_eq!(broken(shared(1)), 2); }
#[test] fn other() { apart(); }
";

#[test]
fn an_import_leaves_the_history_of_runs() {
    let sandbox = Sandbox::with_tests("#[test] fn adds() { add(1, 1); }");
    sandbox.covrel("collect").succeeds();
    sandbox.import(1, &[("other test", 1.0, &[0])]);
    sandbox.covrel("collect").succeeds();
    assert_eq!(
        sandbox.covrel("history adds --format json").succeeds().json()["tests"][0]["runs"],
        2
    );
}

#[test]
fn a_name_narrows_a_run_as_it_does_nextests() {
    let sandbox = Sandbox::library(SOURCE);
    sandbox.covrel("collect").succeeds();
    sandbox.covrel("run large oth").succeeds().says("3 tests run");
    sandbox.covrel("run large -E test(_a) -E test(small)").succeeds().says("1 test run");
    sandbox.covrel("run /)|all().").exits(2).says("no test has `/)|all().` in its name");
    sandbox.covrel("run --changed smal_").exits(2).says("the nearest are `small`");
}

#[test]
fn the_edit_that_only_failing_tests_run_is_the_first_suspect() {
    let sandbox = Sandbox::library(SOURCE);
    sandbox.covrel("collect").succeeds();
    sandbox.edit("src/lib.rs", "n + 1", "1 + n").edit("src/lib.rs", "    5", "    6");
    let ran =
        sandbox.edit("src/lib.rs", "n * 2", "n * 3").covrel("run --changed --nff --format json");
    ran.exits(100).says(
        "src/lib.rs:7 in one::broken (edited; run by all 2 failing tests and 0 of 2 passing)",
    );
    let functions = |json: serde_json::Value| {
        json["suspects"]
            .as_array()
            .unwrap()
            .iter()
            .map(|own| own["function"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(functions(ran.json()), ["one::broken", "one::shared"]);
    assert_eq!(ran.json()["tests"].as_array().unwrap().len(), 4);
    assert_eq!(
        functions(sandbox.covrel("run --changed --nff --format json").exits(100).json()).len(),
        2
    );

    sandbox
        .edit("src/lib.rs", "n * 3", "n * 2")
        .covrel("run --changed")
        .succeeds()
        .never_says("Suspect");
    let ran = sandbox.edit("src/lib.rs", "= 3", "= 4").covrel("run --changed --format json");
    ran.exits(100).says("src/lib.rs:1 (edited, outside any function)");
    assert_eq!(functions(ran.json()), [json!(null)]);
}

#[test]
fn a_test_that_fails_now_and_then_is_flaky_and_one_that_edits_break_and_mend_is_not() {
    // The attempt's number is one of the few things that we do not compare.
    let sandbox = Sandbox::with_tests(
        r#"#[test] fn sound() { assert_eq!(add(1, 1), 2); std::fs::read("data").unwrap(); }
        #[test] fn unlucky() { assert!(std::env::var("NEXTEST_UNLUCKY").is_err()); }"#,
    );
    let run = |is_unlucky: bool| {
        let mut command = sandbox.command(COVREL);
        command
            .args(["run", "--changed", "--nff"])
            .envs(is_unlucky.then_some(("NEXTEST_UNLUCKY", "")));
        command.output().unwrap().status.code().unwrap()
    };
    sandbox.write(".gitignore", "data").write("data", "");
    assert_eq!(run(true), 100);
    sandbox.edit("src/lib.rs", "a + b", "a * b");
    assert_eq!(run(false), 100);
    sandbox.edit("src/lib.rs", "a * b", "b + a");
    assert_eq!(run(false), 0);
    fs_err::remove_file(sandbox.path("data")).unwrap();
    assert_eq!(run(false), 100);

    let json = sandbox.covrel("history --format json").succeeds().json();
    let names =
        |key: &str| Vec::from_iter(json[key].as_array().unwrap().iter().map(|own| &own["test"]));
    assert_eq!([names("flaky"), names("failing")], [["t::unlucky"], ["t::sound"]]);
    assert!(sandbox.covrel("history").succeeds().stdout.contains("1 of 2  one t::unlucky"));
    assert!(
        sandbox
            .covrel("history unlucky")
            .succeeds()
            .stdout
            .contains("on code that it had failed on")
    );
    sandbox.covrel("history absent").exits(2).says("there is no test `absent`");
}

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

#[cfg(target_os = "linux")]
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
    sandbox.write("data", "good");
    watch.ends_with("t::reads");
    watch.press("a");
    watch.ends_with("4 tests run: 4 passed");
    watch.press("q");
    assert_eq!(watch.child.wait().unwrap().code(), Some(0));
    let history = sandbox.covrel("history waits --format json").succeeds().json();
    assert_eq!(history["tests"][0]["failures"], 0);
}
