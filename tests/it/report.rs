//! `report` in each format but HTML.

mod builds;
mod left_out;
mod outcomes;
mod since;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use crate::support::{Ran, Sandbox};

/// Each `PATH:LINE` of a tracefile, with its count.
pub fn lcov_lines(lcov: &str, sandbox: &Sandbox) -> BTreeMap<String, u64> {
    let (root, mut file, mut counts) =
        (sandbox.root().canonicalize().unwrap(), "", BTreeMap::new());
    for record in lcov.lines() {
        if let Some(path) = record.strip_prefix("SF:") {
            file = Path::new(path).strip_prefix(&root).map_or(path, |path| path.to_str().unwrap());
        } else if let Some((line, count)) =
            record.strip_prefix("DA:").and_then(|r| r.split_once(','))
        {
            counts.insert(format!("{file}:{line}"), count.parse().unwrap());
        }
    }
    counts
}

/// The paper's triangle: 7 of 9 lines are covered, and one of the others is out of scope.
fn triangle(file: &str) -> Sandbox {
    let mut entities: Vec<_> = (1..=8).map(|line| format!("{file}:{line}")).collect();
    entities.push("src/impossible.rs:1".to_owned());
    let rows = [
        json!({ "covrel_spectra": 1, "entity": "line", "entities": entities }),
        json!({ "binary": "t", "test": "isosceles_1", "covered": [0, 1, 3, 4, 7] }),
        json!({ "binary": "t", "test": "isosceles_2", "covered": [0, 1, 3, 4, 7] }),
        json!({ "binary": "t", "test": "isosceles_3", "covered": [0, 1, 3, 4, 7] }),
        json!({ "binary": "t", "test": "scalene", "covered": [0, 1, 3, 5, 6, 7] }),
    ];
    let sandbox = Sandbox::empty();
    sandbox.write("in.jsonl", rows.map(|row| row.to_string()).join("\n"));
    sandbox.covrel("import in.jsonl").succeeds();
    sandbox.write(
        "covrel.toml",
        "[scopes.gui]\nexclude = ['src/impossible.rs']
        [partitions.scalene]\nusage = 80\ntests = 'test(scalene)'
        [partitions.rest]\nusage = 20\ntests = 'all()'",
    );
    sandbox
}

#[test]
fn the_papers_triangle_has_its_two_figures_and_its_gaps() {
    let sandbox = triangle("src/a.rs");
    let text = sandbox.covrel("report --scope gui").succeeds().lines();
    assert_eq!(
        text.last().unwrap().split_whitespace().collect::<Vec<_>>().join(" "),
        "lines 77.8% 7 of 9 87.5% 7 of 8"
    );
    let report = sandbox.covrel("report --scope gui --format json").succeeds().json();
    let missed = json!({ "path": "src/a.rs", "first_line": 3, "last_line": 3, "function": null });
    assert_eq!(report["missed"], json!([missed]));
    let thin = |name| json!({ "name": name, "usage": 0.8, "tests": 1, "effort": 0.25 });
    assert_eq!(report["thinly_tested"], json!([thin("src/a.rs:6"), thin("src/a.rs:7")]));
    let scalene = &report["partitions"][0];
    assert_eq!((&scalene["usage"], &scalene["effort"]), (&json!(0.8), &json!(0.25)));
    assert_eq!(scalene["coverage"]["line"]["relevant"], json!({ "covered": 6, "total": 8 }));
    assert_eq!(report["files"][1]["coverage"]["line"]["relevant"]["total"], 0);

    let filtered = sandbox.covrel("report -E test(isosceles) --format json").succeeds().json();
    assert_eq!(filtered["totals"]["line"]["traditional"]["covered"], 5);
    assert_eq!(filtered["missed"][1]["last_line"], 7);
}

#[test]
fn the_threshold_is_held_against_relevant_coverage() {
    let sandbox = triangle("src/a.rs");
    sandbox.covrel("report --scope gui --fail-under 87.5%").succeeds();
    let under = sandbox.covrel("report --scope gui --fail-under 87.51 --format json");
    assert_eq!(under.exits(100).says("relevant line coverage is under 87.51%").json()["schema"], 1);
    sandbox.covrel("report --fail-under 80").exits(100);
    for wrong in ["101", "-1", "NaN", "8,5"] {
        sandbox.covrel(&format!("report --fail-under {wrong}")).exits(2).says("from 0 to 100");
    }
    sandbox.covrel("report --why f").exits(2).says("--scope");
    sandbox.covrel("report --why f --scope gui").exits(2).says("needs function spectra");
}

#[test]
fn every_missed_region_is_listed_and_a_new_feature_counts() {
    let sandbox = Sandbox::library(
        "pub fn next(text: &str) -> Option<u8> {
            let number = text.parse::<u8>().ok()?;
            Some(number + 1)
        }
        #[cfg(feature = \"extra\")] pub fn extra() {}
        #[test] fn t() { next(\"1\"); }",
    );
    let report = |flags| sandbox.covrel(&format!("report --format json {flags}")).succeeds().json();
    let line =
        json!({ "path": "src/lib.rs", "first_line": 2, "last_line": 2, "function": "one::next" });
    assert_eq!((&report("")["missed"], &report("")["partly_run"]), (&json!([]), &json!([line])));
    assert_eq!(report("--entity line")["partly_run"], json!([]));

    let features = "[features]\ndefault = ['extra']\nextra = []\n[package]";
    sandbox.edit("Cargo.toml", "[package]", features);
    let renewed = report("");
    assert_eq!(
        (&renewed["missed"][0]["function"], &renewed["notes"]),
        (&json!("one::extra"), &json!([]))
    );
}

#[test]
fn a_files_name_stays_text_in_every_format() {
    let sandbox = triangle("a|`<b>\"&\nDA:9,9.rs");
    let format = |name| {
        sandbox.covrel(&format!("report --scope gui --format {name}")).succeeds().stdout.clone()
    };
    let lcov = format("lcov");
    assert_eq!(lcov.lines().filter(|line| line.starts_with("DA:")).count(), 8, "{lcov}");
    let markdown = format("markdown");
    assert!(markdown.contains("| `` a\\|`<b>\"&\u{fffd}DA:9,9.rs:3 `` |"), "{markdown}");

    let script = "import xml.etree.ElementTree as T; r = T.parse('c.xml').getroot()
print(r.get('line-rate'), [ascii(c.get('filename')) for c in r.iter('class')][0], [l.get('hits') for l in r.iter('line')])";
    sandbox.write("c.xml", format("cobertura"));
    assert_eq!(
        Ran::of(sandbox.command("python3").args(["-c", script])).succeeds().stdout.trim(),
        r#"0.875 'a|`<b>"&\ufffdDA:9,9.rs' ['4', '4', '0', '4', '3', '1', '1', '4']"#
    );
}

#[test]
fn lcov_has_llvm_covs_counts_for_the_whole_suite_and_genhtml_reads_it() {
    // One test makes the loop's body the line's busiest region, and the other its entry.
    let sandbox = Sandbox::library(
        "pub fn sum(n: u32) -> u32 { let mut s = 0; for i in 0..n { s += i } s }
        pub struct A;
        impl From<u8> for A { fn from(_: u8) -> A { A } }
        impl From<(u8, u8)> for A { fn from(x: (u8, u8)) -> A { if x.0 > 1 { A } else { A } } }
        pub fn guarded(a: Option<u8>) -> u8 { match a { Some(x) if x > 0 => 1, _ => 0 } }",
    );
    let tests = "#[test] fn long() { one::sum(5); one::guarded(None); }
         #[test] fn short() { for _ in 0..3 { one::sum(0); } }";
    sandbox.write("tests/t.rs", tests).covrel("collect --branch").succeeds();
    let ours = sandbox.covrel("report --format lcov").succeeds().stdout.clone();

    let mut build = sandbox.command("cargo");
    build.args(["test", "--test=t", "--target-dir=target/reference"]);
    build.env("RUSTFLAGS", "-Cinstrument-coverage").env("LLVM_PROFILE_FILE", "all.profraw");
    let log = Ran::of(&mut build).succeeds().stderr.clone();
    let program = log.rsplit_once('(').unwrap().1.split_once(')').unwrap().0;
    let llvm = |variable, args: &[&str]| {
        let tool = std::env::var(variable).expect("scripts/test.sh names LLVM's tools");
        Ran::of(sandbox.command(tool).args(args)).succeeds().stdout.clone()
    };
    llvm("LLVM_PROFDATA", &["merge", "all.profraw", "-o", "all.profdata"]);
    let theirs =
        llvm("LLVM_COV", &["export", program, "--format=lcov", "--instr-profile=all.profdata"]);
    let mut theirs = lcov_lines(&theirs, &sandbox);
    theirs.retain(|line, _| line.starts_with("src/"));
    assert_eq!(theirs["src/lib.rs:1"], 5);
    assert_eq!(lcov_lines(&ours, &sandbox), theirs);

    // genhtml 2.3 and later refuse a line that ran if none of its branches did.
    let branches: Vec<_> = ours.lines().filter(|line| line.starts_with("BRDA:5,")).collect();
    assert_eq!(branches, ["BRDA:5,0,0,-", "BRDA:5,0,1,-", "BRDA:5,1,0,1"]);

    sandbox.write("ours.info", ours);
    let read =
        Ran::of(sandbox.command("genhtml").args(["--branch-coverage", "-o", "pages", "ours.info"]));
    for figure in ["(2 of 4 lines)", "(2 of 4 functions)", "(1 of 5 branches)"] {
        assert!(read.succeeds().stdout.contains(figure), "{figure} is not in {read:?}");
    }
}

#[test]
fn cargo_llvm_covs_gates_and_formats_go_by_its_names() {
    let sandbox = triangle("src/a.rs");
    for (gate, passing, failing, message) in [
        ("under-lines", 77, 78, "line coverage is under 78%: 7 of 9"),
        ("uncovered-lines", 2, 1, "no test runs 2 lines, and the limit is 1"),
        ("under-file-lines", 0, 1, "0 of 1 in src/impossible.rs"),
    ] {
        sandbox.covrel(&format!("report --fail-{gate} {passing}")).succeeds();
        sandbox.covrel(&format!("report --fail-{gate} {failing}")).exits(100).says(message);
    }
    sandbox.covrel("report --fail-under-regions 1").exits(2).says("needs region spectra");
    sandbox.covrel("report --lcov --codecov").exits(2).says("cannot be used with");
    sandbox.covrel("report --codecov --remap-path-prefix --output-path c.json").succeeds();
    let codecov: serde_json::Value = serde_json::from_str(&sandbox.read("c.json")).unwrap();
    let lines = &codecov["coverage"]["src/a.rs"];
    assert_eq!([&lines["2"], &lines["3"]], ["1/1", "0/1"]);
    sandbox.write("src/a.rs", "a\n".repeat(9));
    let source = sandbox.covrel("report --text").succeeds().lines();
    assert_eq!(
        [&source[0], &source[3], &source[9]],
        ["src/a.rs:", "    3|      0|a", "    9|       |a"]
    );
}

#[test]
fn a_large_report_fits_a_comment_and_two_screens_with_the_worst_first() {
    let path = |file: usize| format!("src/{}/{file}.rs", "deep/".repeat(70));
    let lines = (0..400).flat_map(|file| (1..=2 + file / 399).map(move |line| (file, line)));
    let entities = Vec::from_iter(lines.map(|(file, line)| format!("{}:{line}", path(file))));
    let mut rows = vec![json!({ "covrel_spectra": 1, "entity": "line", "entities": entities })];
    let test = |n: usize| json!({ "binary": "t", "test": format!("m{n}::t"), "covered": [2 * n] });
    rows.extend((0..400).map(test));
    let sandbox = Sandbox::empty();
    sandbox.write("in.jsonl", String::from_iter(rows.iter().map(|row| format!("{row}\n"))));
    sandbox.covrel("import in.jsonl").succeeds();
    let report = |flags: &str| sandbox.covrel(&format!("report {flags}")).succeeds().stdout.clone();

    let markdown = report("--format markdown");
    assert!(markdown.chars().count() <= 65_536 && markdown.contains("--full"), "{markdown}");
    assert!(report("--format markdown --full").len() > 65_536);
    let text = report("");
    assert!(text.lines().count() < 60 && text.contains("`--full` shows every row"), "{text}");
    assert!(text.lines().nth(2).unwrap().starts_with(&path(399)), "{text}");
    let rows = |flags| report(flags).lines().filter(|line| line.contains(".rs")).count();
    assert_eq!(["--summary-only", "--show-missing-lines", "--full"].map(rows), [0, 410, 800]);
}
