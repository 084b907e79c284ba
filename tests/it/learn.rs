//! `learn` in a workspace: from commands, and from what LLVM's tools write.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::{Value, json};

use crate::llvm_cov::tool;
use crate::support::{COVREL, Ran, Sandbox};

const FILE: &str = "covrel-usage.json";

const LIBRARY: &str = "
pub fn sum(numbers: &[u32]) -> u32 { numbers.iter().sum() }

pub fn shout(text: &str, is_loud: bool) -> String {
    if is_loud {
        return text.to_uppercase();
    }
    text.to_owned()
}

pub fn widest<T: Ord + Copy>(items: &[T]) -> Option<T> { items.iter().copied().max() }

#[test] fn sums() { sum(&[1]); }
#[test] fn shouts() { shout(\"a\", false); }
#[test] fn widens() { widest(&[1]); }
";

const PROGRAM: &str = r#"
fn main() {
    for word in std::env::args().skip(1) {
        match word.as_str() {
            "sum" => println!("{}", one::sum(&[1, 2])),
            "widest" => println!("{:?}", (one::widest(&[1]), one::widest(&['a']))),
            "wait" => std::thread::park(),
            _ => println!("{}", one::shout(&word, true)),
        }
    }
}
"#;

fn package() -> Sandbox {
    let sandbox = Sandbox::library(LIBRARY);
    sandbox.write("src/main.rs", PROGRAM);
    sandbox
}

/// How often `sum`, `shout` and `widest` were called, by the first part of a usage.
fn calls(usage: &str) -> [u64; 3] {
    let usage: Value = serde_json::from_str(usage).unwrap();
    ["sum", "shout", "widest"].map(|function| {
        let counts = usage["parts"][0]["files"]["src/lib.rs"][function].as_str();
        counts.map_or(0, |counts| counts.split(' ').nth(1).unwrap().parse().unwrap())
    })
}

fn first_test(sandbox: &Sandbox, flags: &str) -> String {
    sandbox.covrel(&format!("order --format list {flags}")).succeeds().lines().remove(0)
}

#[test]
fn a_command_counts_however_it_starts_the_program() {
    let sandbox = package();
    let learned = |command: &[&str]| {
        let ran = sandbox.covrel_with(&[&["learn", "--output=-", "--"], command].concat());
        ran.succeeds().says("Matched the run").stdout.clone()
    };
    let by_cargo = learned(&["cargo", "run", "sum", "secret", "sum", "widest"]);
    assert_eq!(calls(&by_cargo), [2, 1, 2]);
    assert_eq!(learned(&["target/release/one", "sum", "secret", "sum", "widest"]), by_cargo);
    let root = sandbox.root().to_str().unwrap();
    assert!(!by_cargo.to_lowercase().contains("secret") && !by_cargo.contains(root));
    assert_eq!(calls(&learned(&["sh", "-c", "one sum; cargo run sum; exit 3"])), [2, 0, 0]);

    sandbox.covrel("learn -- true").exits(1).says("no program of this workspace ran");
    sandbox.covrel("learn -F x -- cargo run").exits(2).says("move the feature flags");
    assert!(!sandbox.path(FILE).exists() && sandbox.profiles().is_empty());
}

#[test]
fn a_command_that_fails_leaves_the_old_usage() {
    let sandbox = package();
    let learn =
        |flag: &str, script: &str| sandbox.covrel_with(&["learn", flag, "--", "sh", "-c", script]);
    learn("--quiet", "one sum").succeeds();
    let good = sandbox.read(FILE);
    for flag in ["--quiet", "--add"] {
        learn(flag, "one --hlep; exit 2").exits(1).says("(exit status: 2)").says("stays as it was");
        assert_eq!(sandbox.read(FILE), good);
    }
    assert_eq!(calls(&sandbox.read("target/covrel/failed-usage.json")), [1, 1, 0]);
    // A server may be stopped from another terminal.
    for stop in ["kill -TERM $$", "exit 130"] {
        learn("--add", &format!("one widest; {stop}")).succeeds().never_says("failed");
    }
    assert_eq!(calls(&sandbox.read(FILE)), [1, 0, 4]);
}

#[test]
fn a_server_that_is_interrupted_counts() {
    let sandbox = package();
    let to_group = |covrel| kill_process_group(covrel, Signal::INT);
    let to_us_alone = |covrel| kill_process(covrel, Signal::TERM);
    for (interrupt, expected) in [(&to_group as &dyn Fn(Pid) -> _, 1), (&to_us_alone, 2)] {
        let mut command = sandbox.command(COVREL);
        command.args(["learn", "--add", "--", "one", "sum", "wait"]).process_group(0);
        let mut covrel = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let mut printed = BufReader::new(covrel.stdout.take().unwrap()).lines();
        assert_eq!(printed.next().unwrap().unwrap(), "3");
        interrupt(Pid::from_child(&covrel)).unwrap();
        assert!(covrel.wait().unwrap().success());
        // The pipe closes only once the server is gone too.
        assert!(printed.next().is_none());
        assert_eq!(calls(&sandbox.read(FILE)), [expected, 0, 0]);
    }
}

#[test]
fn each_of_llvms_formats_gives_the_same_calls() {
    // The recording is made in another directory, as on another machine.
    let (mut there, here) = (package(), package());
    there.set("RUSTFLAGS", "-Cinstrument-coverage");
    there.set("LLVM_PROFILE_FILE", here.path("use.profraw").to_str().unwrap());
    there.cargo(&["run", "sum", "a", "b", "widest"]).succeeds();
    fs_err::copy(there.path("target/debug/one"), here.path("one")).unwrap();
    let llvm = |name, args: &str| {
        Ran::of(here.command(tool(name)).args(args.split(' '))).succeeds().stdout.clone()
    };
    llvm("LLVM_PROFDATA", "merge -sparse use.profraw -o use.profdata");
    here.write(
        "use.info",
        llvm("LLVM_COV", "export --format=lcov --instr-profile=use.profdata one"),
    );

    let learned = |files: &str| {
        let ran = here.covrel(&format!("learn -o - {files}"));
        ran.succeeds().says("in 2 of 2 files").never_says("warning").stdout.clone()
    };
    let raw = learned("use.profraw one");
    assert_eq!(calls(&raw), [1, 2, 2]);
    assert_eq!(learned("one use.profdata"), raw);
    assert_eq!(calls(&learned("use.info")), [1, 2, 2]);
    assert_eq!(calls(&learned("use.info use.profraw one")), [2, 4, 4]);

    let whole = fs_err::read(here.path("use.profraw")).unwrap();
    here.write("cut.profraw", &whole[..whole.len() / 2]);
    for (files, cause) in [
        ("use.profraw", "without the program that wrote it"),
        ("one", "none of its profiles is given"),
        ("use.profraw /bin/sh", "was written by another program"),
        ("cut.profraw one", "cannot read the profile `cut.profraw`"),
    ] {
        here.covrel(&format!("learn {files}")).exits(2).says(cause);
    }
}

#[test]
fn the_report_lists_what_is_used_and_untested() {
    let sandbox = package();
    sandbox.write("covrel.toml", "[report]\nexclude = ['src/main.rs']");
    sandbox.covrel("learn -- one a b c sum").succeeds();
    let report = |flags: &str| sandbox.covrel(&format!("report {flags}"));
    let json = report("--format json").succeeds().json();
    // `sum` has one line. Four of `shout` ran three times, and one of those is the loud one.
    let loud = json!({
        "path": "src/lib.rs", "first_line": 6, "last_line": 6, "function": "one::shout",
        "usage": json["used_but_untested"][0]["usage"],
    });
    assert_eq!(json["used_but_untested"], json!([loud]));
    assert!((loud["usage"].as_f64().unwrap() - 3.0 / 13.0).abs() < 1e-9, "{loud}");
    for format in ["text", "markdown", "html -o -"] {
        let printed = report(&format!("--format {format}")).succeeds().stdout.clone();
        let (_, section) = printed.split_once("Used, but run by no test").expect(format);
        assert!(section.contains("src/lib.rs:6") && section.contains("23.1%"), "{printed}");
        assert!(
            printed.contains("Tests cover 76.9% of real execution, and 4 of the 5 lines in use.")
        );
    }
    let without = report("--format json --no-usage").succeeds().json();
    assert_eq!([&without["real_use"], &without["used_but_untested"]], [&json!(null), &json!([])]);

    // A sample in `shout` does not tell which of its lines ran.
    sandbox.write("covrel.toml", "").write("use.folded", "one::main;one::shout 1\none::main 2");
    sandbox.covrel("learn use.folded").succeeds();
    let sampled = report("--format json").succeeds().json();
    let ranges = sampled["used_but_untested"].as_array().unwrap();
    assert_eq!(Vec::from_iter(ranges.iter().map(|range| &range["function"])), ["one::main"]);
}

#[test]
fn usage_steers_the_order_through_formatting_and_edits() {
    let sandbox = package();
    sandbox.covrel("learn -- one widest").succeeds();
    assert_eq!(first_test(&sandbox, "--no-usage --budget 3"), "one shouts");
    assert_eq!(first_test(&sandbox, ""), "one widens");
    sandbox.write("use.folded", "main;one::main;one::sum 70\nmain;libc 30\n");
    sandbox.covrel("learn use.folded -o sampled.json").succeeds().says("70.0% of the samples");
    assert_eq!(first_test(&sandbox, "--usage sampled.json"), "one sums");

    let shares = || {
        let order = sandbox.covrel("order --format json").succeeds().json();
        Vec::from_iter(order["tests"].as_array().unwrap().iter().map(|test| test["usage"].clone()))
    };
    let before = shares();
    sandbox.cargo(&["fmt", "--", "--config=max_width=40"]).succeeds();
    sandbox.covrel("learn --check").succeeds().says("2 functions that it ran, 0 edited and 0 gone");
    sandbox.covrel("collect").succeeds();
    assert_eq!(shares(), before);

    // Of two affected tests, the one that runs the new function comes first.
    sandbox.edit("src/lib.rs", "items.iter().copied().max()", "greatest(items)");
    let new = "fn greatest<T: Ord + Copy>(all: &[T]) -> Option<T> { all.iter().copied().max() }";
    sandbox.write("src/lib.rs", sandbox.read("src/lib.rs") + new).covrel("collect").succeeds();
    sandbox.edit("src/lib.rs", "iter().sum()", "iter().product()");
    sandbox.edit("src/lib.rs", "copied().max()", "copied().min()");
    let changed = sandbox.covrel("order --changed --format list");
    assert_eq!(changed.succeeds().says("is stale").lines(), ["one widens", "one sums"]);
    sandbox.covrel("learn --check").exits(100).says("1 edited and 0 gone");
}
