//! `--doctests`, beside `cargo test --doc`.

use serde_json::Value;

use crate::support::{Sandbox, sorted};

const SOURCE: &str = r#"#![doc = include_str!("../README.md")]
/// ```
/// assert_eq!(one::add(1, 2), 3);
/// ```
/// ```should_panic
/// one::add(255, 2);
/// ```
/// ```no_run
/// one::same(1_u8); loop {}
/// ```
/// ```compile_fail
/// one::add(1_u16, 2);
/// ```
/// ```ignore
/// no Rust
/// ```
pub fn add(a: u8, b: u8) -> u8 {
    a + b
}
/// ```
/// struct Own;
/// impl Own { fn size() -> usize { std::fs::read("data").unwrap().len() } }
/// fn main() { assert_eq!(one::same(Own::size()), 4); }
/// ```
pub fn same<T>(value: T) -> T {
    value
}
#[cfg(doctest)]
#[doc = include_str!("../GUIDE.md")]
struct Guide;
#[test] fn unit() {}
"#;

fn sandbox(edition: &str) -> Sandbox {
    let sandbox = Sandbox::library(SOURCE);
    sandbox
        .write("Cargo.toml", format!("[package]\nname = 'one'\nedition = '{edition}'"))
        .write("README.md", "```\nassert_eq!(one::add(0, 0), 0);\n```\n")
        .write("GUIDE.md", "Nothing yet.\n")
        .write("data", "four");
    sandbox
}

/// The tests of a run, with `!` before those that have failed.
fn run(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    let json = sandbox.covrel(&format!("run --no-fail-fast --format json {flags}")).json();
    let shown = |test: &Value| {
        let name = test["test"].as_str().unwrap().trim_start_matches("src/lib.rs - ");
        format!("{}{name}", if test["outcome"] == "failed" { "!" } else { "" })
    };
    sorted(json["tests"].as_array().unwrap().iter().map(shown).collect())
}

/// Rustdoc's names for the included files differ by edition.
fn follows_edits(edition: &str, [readme, guide]: [&str; 2]) {
    let sandbox = sandbox(edition);
    let all = ["add", "add #2", "add #3", "add #4", "same", readme, "unit"];
    sandbox.covrel("collect --doctests").succeeds().never_says("unknown");
    assert_eq!(sandbox.covrel("who add").succeeds().stdout.matches("::doctest/").count(), 3);
    let exported = sandbox.covrel("export --entity function").succeeds().lines();
    let entities = &serde_json::from_str::<Value>(&exported[0]).unwrap()["entities"];
    assert_eq!(entities.as_array().unwrap().len(), 2, "{entities}");
    assert!(sandbox.covrel("who same").succeeds().stdout.contains("src/lib.rs - same"));
    assert!(run(&sandbox, "--changed").is_empty());

    sandbox.edit("src/lib.rs", "a + b", "a.wrapping_add(b)");
    assert_eq!(run(&sandbox, "--changed"), ["!add #2", "add", readme]);
    sandbox.edit("src/lib.rs", "a.wrapping_add(b)", "b + a").write("data", "three");
    assert_eq!(run(&sandbox, "--changed"), ["!same", "add", "add #2", readme]);
    sandbox.write("data", "four").edit("src/lib.rs", "<T>", "<T: From<u16>>");
    assert!(run(&sandbox, "--changed").contains(&"!add #3".to_owned()));
    sandbox.edit("src/lib.rs", "<T: From<u16>>", "<T>").edit(
        "src/lib.rs",
        "pub fn add",
        "\n\npub fn add",
    );
    assert_eq!(run(&sandbox, "--changed").iter().find(|name| name.starts_with('!')), None);
    assert_eq!(run(&sandbox, ""), all);

    sandbox.write("GUIDE.md", "```\nassert!(false);\n```\n");
    assert!(run(&sandbox, "--changed").contains(&format!("!{guide}")));
    let theirs = sandbox.cargo(&["test", "--doc"]);
    assert!(theirs.exits(101).stdout.contains("; 1 failed;"));
    let selected = sandbox.covrel("select --budget 100%");
    selected.succeeds().says("leaves out 7 selected doctests");
    assert_eq!(selected.lines(), ["binary_id(=one) & test(/^unit$/)"]);
}

#[test]
fn doctests_of_their_own_programs_follow_edits() {
    follows_edits("2021", ["src/lib.rs", "Guide"]);
}

#[test]
fn merged_doctests_follow_edits() {
    follows_edits("2024", ["src/../README.md", "src/../GUIDE.md - Guide"]);
}

#[test]
fn the_configuration_asks_for_doctests_unless_a_flag_names_targets() {
    let sandbox = Sandbox::library(
        "/// ```\n/// one::absent();\n/// ```\npub fn f() {}\n#[test] fn unit() {}",
    );
    sandbox.write("covrel.toml", "doctests = true");
    let ran = sandbox.covrel("run --changed --no-fail-fast");
    ran.exits(100).says("doctest src/lib.rs - f (line 1)").says("cannot find function `absent`");
    assert_eq!(run(&sandbox, "--lib"), ["unit"]);
}

#[test]
fn twins_missing_files_and_variables_count() {
    let mut sandbox = Sandbox::library(
        r#"pub struct S<T>(T);
        macro_rules! two { () => {
            #[doc = "```\nassert!(!cfg!(later));\n```"] impl S<u8> {}
            #[doc = "```\nassert!(true);\n```"] impl S<u8> {}
        } }
        two!();
        /// ```compile_fail
        /// include_str!("../later.txt");
        /// ```
        /// ```
        /// assert_eq!(option_env!("SOON"), None);
        /// ```
        pub fn f() {}"#,
    );
    let failed = |sandbox: &Sandbox| {
        Vec::from_iter(
            run(sandbox, "--changed --doctests").into_iter().filter(|own| own.starts_with('!')),
        )
    };
    assert_eq!(run(&sandbox, "--changed --doctests"), ["S<u8>", "S<u8> #2", "f", "f #2"]);
    assert_eq!(failed(sandbox.write("later.txt", "")), ["!f"]);
    sandbox.set("SOON", "1");
    assert_eq!(failed(&sandbox), ["!f", "!f #2"]);
    sandbox.set("RUSTDOCFLAGS", "--cfg later");
    assert_eq!(failed(&sandbox), ["!S<u8>", "!f", "!f #2"]);
}

#[test]
fn a_run_finds_a_doctest_that_is_all_that_is_new() {
    let sandbox = Sandbox::library("/// Nothing.\npub fn f() {}\n#[test] fn unit() {}");
    sandbox.covrel("collect --doctests").succeeds();
    sandbox.edit("src/lib.rs", "/// Nothing.", "/// ```\n/// panic!();\n/// ```");
    sandbox.covrel("run --doctests").exits(100);
}
