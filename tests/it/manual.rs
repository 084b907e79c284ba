//! The README and docs/: each example is run as written, and prints what its page shows.
//!
//! A block right after a shell example is all that the example prints: stdout and stderr if its
//! language is `text`, and otherwise stdout. In it, `...` stands for any text within a line, such as
//! a time or a path, and a line of only `...` for any number of lines.

use std::path::Path;

use serde_json::Value;

use crate::support::{Ran, Sandbox};

/// The languages of what people write. A block in any other is output, and must be checked.
/// A `console` block has commands for a project that only the reader has.
const WRITTEN: [&str; 6] = ["sh", "console", "toml", "csv", "yaml", "diagram"];
const LEFT_OUT: &str = "...";
const EVALUATE: &str = include_str!("../../docs/evaluate.md");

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

struct Block<'a> {
    language: &'a str,
    text: &'a str,
    /// Whether it is output, with no prose between it and the block before.
    is_attached: bool,
}

fn all_blocks(page: &str) -> impl Iterator<Item = Block<'_>> {
    let (prose, fenced) = (page.split("```").step_by(2), page.split("```").skip(1).step_by(2));
    prose.zip(fenced).map(|(prose, block)| {
        let (language, text) = block.split_once('\n').unwrap();
        let is_attached = prose.trim().is_empty() && !WRITTEN.contains(&language);
        Block { language, text, is_attached }
    })
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    all_blocks(page).filter(move |block| block.language == language).map(|block| block.text)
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
    let is_for_users = |script: &str| {
        !["cargo install", "scripts/", "bench/"].iter().any(|own| script.contains(own))
    };
    let mut blocks = all_blocks(page).peekable();
    while let Some(Block { language, text, .. }) = blocks.next() {
        println!("{name}.md:\n{text}");
        match language {
            "sh" if is_for_users(text) => {
                run_script(&sandbox, text, blocks.next_if(|next| next.is_attached));
            }
            "json" if text.starts_with(r#"{"covrel_spectra""#) => check_spectra(text),
            _ => assert!(WRITTEN.contains(&language), "no example that is run prints:\n{text}"),
        }
    }
}

fn run_script(sandbox: &Sandbox, script: &str, shown: Option<Block<'_>>) {
    let has_stderr = shown.as_ref().is_some_and(|shown| shown.language == "text");
    let script = format!("{}{script}", if has_stderr { "exec 2>&1\n" } else { "" });
    let ran = Ran::of(sandbox.command("bash").args(["-e", "-o", "pipefail", "-c", &script]));
    let shows_failure = shown.as_ref().is_some_and(|shown| shown.text.contains(" FAIL ["));
    let printed = &ran.exits(if shows_failure { 100 } else { 0 }).stdout;
    if let Some(Block { text, .. }) = shown {
        assert!(fits(text, printed), "the page shows:\n{text}\nbut the example prints:\n{printed}");
    }
}

/// Spectra come back from the store as they are shown, with any optional keys beside them.
fn check_spectra(shown: &str) {
    let sandbox = Sandbox::empty();
    sandbox.write("shown.jsonl", shown).covrel("import shown.jsonl").succeeds();
    let printed = sandbox.covrel("export").succeeds().lines();
    assert_eq!(printed.len(), shown.lines().count());
    for (shown, printed) in shown.lines().zip(&printed) {
        let [shown, printed] =
            [shown, printed].map(|line| serde_json::from_str::<Value>(line).unwrap());
        for (key, value) in shown.as_object().unwrap() {
            assert_eq!(printed[key], *value, "`{key}` in {printed}");
        }
    }
}

fn fits(shown: &str, printed: &str) -> bool {
    lines_fit(&Vec::from_iter(shown.lines()), &Vec::from_iter(printed.lines()))
}

fn lines_fit(shown: &[&str], printed: &[&str]) -> bool {
    match (shown, printed) {
        ([LEFT_OUT, rest @ ..], _) => (0..=printed.len()).any(|n| lines_fit(rest, &printed[n..])),
        ([line, shown @ ..], [first, printed @ ..]) => {
            line_fits(line, first) && lines_fit(shown, printed)
        }
        _ => shown.is_empty() && printed.is_empty(),
    }
}

fn line_fits(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once(LEFT_OUT) else { return shown == printed };
    printed.strip_prefix(start).is_some_and(|tail| {
        (0..=tail.len()).filter_map(|n| tail.get(n..)).any(|end| line_fits(rest, end))
    })
}

/// The manual quotes `evaluate --mutants` on a published crate, so only the words can be compared.
#[track_caller]
pub fn check_quoted_conclusion(printed: &str) {
    let quoted = Vec::from_iter(EVALUATE.lines().filter_map(|line| line.strip_prefix("> ")));
    let words = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    assert_eq!(words(&quoted.join(" ")), words(printed));
}

#[test]
fn the_examples_run_and_print_what_is_shown() {
    let is_quick = |line: &&str| !(line.starts_with("cargo ") && line.contains("mutants"));
    for (name, page) in pages() {
        run_examples(&name, &String::from_iter(page.split_inclusive('\n').filter(is_quick)));
    }
}

#[test]
#[ignore = "tests every mutant of a crate three times"]
fn the_examples_of_evaluate_run_as_written() {
    run_examples("evaluate", EVALUATE);
}

#[test]
fn only_what_is_marked_as_left_out_may_differ() {
    let printed = "Ran 3 tests in 25µs\n\nfirst\nlast\n";
    for shown in [printed, "Ran 3 ... in ...\n...\nlast", "...\nfirst\n...\nlast...\n..."] {
        assert!(fits(shown, printed), "{shown}");
    }
    for shown in [
        "",
        "Ran 4 tests in ...\n...",
        "Ran 3 tests\n...",
        "Ran ...\nfirst\nlast",
        "Ran ... last",
        "...\nfirst",
        "first\n...",
        "...\nlast\n...\nfirst\n...",
        "...\nlast\nmore",
    ] {
        assert!(!fits(shown, printed), "{shown}");
    }
}

#[test]
#[should_panic = "but the example prints:\nerror: unrecognized subcommand 'choose'"]
fn a_page_that_has_drifted_fails() {
    run_examples("drifted", "```sh\n! cargo covrel choose\n```\n\n```text\nSelected ...\n```");
}

#[test]
#[should_panic = "no example that is run prints:\nSelected"]
fn output_that_follows_no_example_fails() {
    run_examples("apart", "It prints:\n\n```text\nSelected ...\n```");
}
