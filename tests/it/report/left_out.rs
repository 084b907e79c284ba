//! The code that a report does not count.

use serde_json::{Value, json};

use super::lcov_lines;
use crate::support::{Sandbox, manifest};

/// The lines that end in `// counts` are all that do.
const SOURCE: &str = r#"#![allow(unexpected_cfgs, dead_code)]
#[cfg_attr(coverage_nightly, coverage(off))]
mod off;
mod generated;
mod tarpaulin;
pub fn kept(n: u8) -> u8 { // counts
    if n == 0 { // counts
        unreachable!("LCOV_EXCL_START"); // LCOV_EXCL_LINE
    } // counts
    // COVREL_EXCL_START
    if n == 9 {
        return 1;
    }
    // COVREL_EXCL_STOP
    n // counts
} // counts
#[cfg_attr(coverage_nightly, coverage(off))]
pub fn debug() {
    (0..2).for_each(|n| drop(vec![n]));
}
#[test] fn t() { kept(1); }
"#;

#[test]
fn paths_attributes_and_markers_leave_code_out_and_the_report_says_how_much() {
    let sandbox = Sandbox::library(SOURCE);
    sandbox.write("src/off.rs", "mod inner;\nfn a() {}").write("src/off/inner.rs", "fn b() {}");
    sandbox.write("src/generated.rs", "fn c() {\n}");
    sandbox.write("src/tarpaulin.rs", "#[cfg(not(tarpaulin_include))]\nfn d() {\n}");
    sandbox.covrel("report --fail-under 100").exits(100);

    let lcov = sandbox.covrel("report --lcov --ignore-filename-regex gen.*d --fail-under 100");
    lcov.succeeds().says("2 lines by path; 7 lines by attributes; 4 lines by comment markers");
    let counted = SOURCE.lines().zip(1..).filter(|(line, _)| line.ends_with("// counts"));
    let counted = counted.map(|(_, number)| (format!("src/lib.rs:{number}"), 1));
    assert_eq!(lcov_lines(&lcov.stdout, &sandbox), counted.collect());

    sandbox.write("covrel.toml", "[report]\nexclude = ['**/generated.rs', 'src/generatd']");
    let report = sandbox.covrel("report --format json --fail-uncovered-functions 0");
    let excluded =
        &report.succeeds().says("`src/generatd` in `[report]` excludes nothing").json()["excluded"];
    assert_eq!(excluded["path"]["line"], 2);
    assert_eq!(excluded["attribute"]["function"], 5);
    let nothing = sandbox.covrel("report --ignore-filename-regex . --fail-uncovered-lines 0");
    nothing.exits(100).says("no line is left to measure");
    sandbox.covrel("report --ignore-filename-regex (").exits(2).says("unclosed group");
}

#[test]
fn packages_narrow_the_code_and_a_proc_macro_is_not_measured() {
    let mut sandbox = Sandbox::empty();
    let needs = "[dependencies]\nbase = { path = '../base' }\nderive = { path = '../derive' }";
    sandbox
        .write("Cargo.toml", "[workspace]\nmembers = ['app', 'base', 'derive']\nresolver = '2'")
        .write("app/Cargo.toml", manifest("app") + needs)
        .write(
            "app/src/lib.rs",
            "derive::none!();\npub fn run() { base::used() }\n#[test] fn t() { run() }",
        )
        .write("base/Cargo.toml", manifest("base"))
        .write("base/src/lib.rs", "pub fn used() {}\npub fn unused() {}")
        .write("derive/Cargo.toml", manifest("derive") + "[lib]\nproc-macro = true")
        .write(
            "derive/src/lib.rs",
            "use proc_macro::TokenStream as T;\n#[proc_macro] pub fn none(t: T) -> T { t }",
        );
    let counted = |sandbox: &Sandbox, flags: &str| {
        let report = sandbox.covrel(&format!("report --format json {flags}")).succeeds().json();
        let packages = report["packages"].as_array().unwrap().iter();
        let covered = |package: &Value| {
            let lines = &package["coverage"]["line"]["traditional"];
            format!("{} {}/{}", package["name"].as_str().unwrap(), lines["covered"], lines["total"])
        };
        (Vec::from_iter(packages.map(covered)).join(", "), report["not_measured"].clone())
    };
    assert_eq!(counted(&sandbox, ""), ("app 1/1, base 1/2".into(), json!(["derive"])));
    assert_eq!(counted(&sandbox, "-p app --fail-under 100"), ("app 1/1".into(), json!([])));
    assert_eq!(counted(&sandbox, "--exclude-from-report app").0, "base 1/2");
    assert_eq!(counted(&sandbox, "--workspace --exclude base").0, "app 1/1");
    assert_eq!(counted(&sandbox, "--workspace --exclude-from-test base").0, "app 1/1, base 1/2");
    sandbox.covrel("report --exclude-from-report bas").exits(2).says("`base`");
    let text = sandbox.covrel("report -p derive");
    assert!(
        text.succeeds().stdout.contains("Not measured") && text.stderr.contains("Covered - of"),
        "{text:?}"
    );
    sandbox.run_in("app");
    assert_eq!(counted(&sandbox, "").0, "app 1/1");
}
