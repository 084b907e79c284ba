//! The README and docs/: what they show is run as written.

use std::path::Path;

use crate::support::{Ran, Sandbox};

/// Each page's name and text.
fn pages() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs_err::read_dir(root.join("docs")).unwrap().map(|page| page.unwrap().path());
    let pages = docs.chain([root.join("README.md")]);
    let pages = pages.filter(|path| path.extension() == Some("md".as_ref())).map(|path| {
        (path.file_stem().unwrap().display().to_string(), fs_err::read_to_string(path).unwrap())
    });
    pages.collect()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Every example of a `covrel.toml`.
pub fn configurations() -> Vec<String> {
    pages().iter().flat_map(|(_, page)| blocks(page, "toml").map(str::to_owned)).collect()
}

/// Runs each shell example of a page, in a copy of the crate that the page is written for.
fn run_examples(name: &str, page: &str) {
    let mut sandbox = Sandbox::of(match name {
        "assess" => "plant",
        "explore" => "triangle",
        "reports" | "scopes" => "versions",
        _ => "example",
    });
    sandbox.install();
    sandbox.set("GITHUB_STEP_SUMMARY", "target/summary.md");
    sandbox
        .write(".gitignore", "target")
        .write("faults.csv", String::from_iter(blocks(page, "csv")));
    sandbox.git("init --initial-branch=main").git("add .").git("commit --message=first");
    // The others install this package, or run its own tests and benchmarks.
    let is_for_users = |script: &&str| {
        !["cargo install", "scripts/", "bench/"].iter().any(|own| script.contains(own))
    };
    for script in blocks(page, "sh").filter(is_for_users) {
        println!("{name}.md:\n{script}");
        Ran::of(sandbox.command("bash").args(["-e", "-o", "pipefail", "-c", script])).succeeds();
    }
}

#[test]
fn the_examples_run_as_written() {
    let pages = pages().into_iter().filter(|(name, _)| name != "evaluate");
    pages.for_each(|(name, page)| run_examples(&name, &page));
}

#[test]
#[ignore = "tests every mutant of a crate three times"]
fn the_examples_of_evaluate_run_as_written() {
    run_examples("evaluate", include_str!("../../docs/evaluate.md"));
}
