//! The counts of tests that leave calls unfinished.

mod generated;

use std::collections::{BTreeMap, BTreeSet};

use crate::support::Sandbox;

/// The count of each line of src/lib.rs, and the lines in doubt.
fn reported(sandbox: &Sandbox, flags: &str) -> (BTreeMap<usize, u64>, BTreeSet<usize>) {
    let lcov = sandbox.covrel(&format!("report --lcov {flags}")).succeeds().lines();
    let library = lcov.iter().skip_while(|record| !record.ends_with("src/lib.rs"));
    let counts = library.take_while(|record| *record != "end_of_record").filter_map(|record| {
        let (line, count) = record.strip_prefix("DA:")?.split_once(',')?;
        Some((line.parse().unwrap(), count.parse().unwrap()))
    });
    let report = sandbox.covrel(&format!("report --format json {flags}")).succeeds().json();
    let ranges = report["doubtful"].as_array().unwrap().iter();
    let in_doubt = ranges.filter(|range| range["path"] == "src/lib.rs").flat_map(|range| {
        let [first, last] = ["first_line", "last_line"].map(|key| range[key].as_u64().unwrap());
        first as usize..=last as usize
    });
    (counts.collect(), in_doubt.collect())
}

/// The lines that do not have the count in their comment, each with the count that it has.
fn miscounted(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    let (counts, in_doubt) = reported(sandbox, flags);
    let source = sandbox.read("src/lib.rs");
    let wrong = source.lines().zip(1..).filter_map(|(line, number)| {
        let (code, expected) = line.rsplit_once(" // ")?;
        let mark = if in_doubt.contains(&number) { "?" } else { "" };
        let found = format!("{}{mark}", counts.get(&number)?);
        (found != expected).then(|| format!("{} {found}", code.trim()))
    });
    wrong.collect()
}

#[test]
fn only_the_lines_before_a_panic_count_wherever_it_is_caught() {
    let sandbox = Sandbox::of("panics");
    sandbox.covrel("collect").succeeds().never_says("warning").never_says("doubt");
    assert_eq!(miscounted(&sandbox, ""), [""; 0]);
    assert_eq!(sandbox.who("recurses"), ["panics::t under_a_hook_and_without_variables 501"]);

    // What the probe does is none of a test's inputs, and its findings move with their lines. Two
    // tests can learn where a panic is.
    sandbox.edit("src/lib.rs", "fn check", "pub fn unused() {}\nfn check");
    sandbox.covrel("collect --changed").succeeds().says("Collecting 2 tests");
    assert_eq!(miscounted(&sandbox, ""), [""; 0]);
}

#[test]
fn inlining_and_stripping_hide_no_panic() {
    let sandbox = Sandbox::of("panics");
    sandbox.write(".cargo/config.toml", "profile.release.strip = true");
    sandbox.covrel("collect --release").succeeds().never_says("doubt");
    let wrong = miscounted(&sandbox, "--release");
    assert!(wrong.iter().all(|line| line.ends_with(" 0?")), "{wrong:?}");
}

#[test]
fn without_the_probe_lines_are_in_doubt() {
    let mut sandbox = Sandbox::with_tests("#[test] fn adds() { add(1, 1); }");
    sandbox.set("RUSTFLAGS", "-Cprefer-dynamic");
    sandbox.covrel("collect").succeeds().says("panics cannot be observed");
    let (counts, in_doubt) = reported(&sandbox, "");
    assert_eq!((counts[&2], in_doubt), (1, [2, 3].into()));
}
