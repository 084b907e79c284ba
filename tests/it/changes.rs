//! Selecting and collecting while the source changes.

use crate::support::{Sandbox, manifest, sorted};

const ALL: &str = "adds answers compares describes doubles generated greets names negative positive reads shouts squares";

fn collected() -> Sandbox {
    let sandbox = Sandbox::of("edits");
    sandbox.covrel("collect --branch").succeeds();
    sandbox
}

/// The tests that a command lists, in its order, without their binary.
fn listed(sandbox: &Sandbox, command: &str) -> Vec<String> {
    let lines = sandbox.covrel(&format!("{command} --format list")).succeeds().lines();
    lines.iter().map(|line| line.split_once(' ').unwrap().1.to_owned()).collect()
}

fn affected(sandbox: &Sandbox, flag: &str) -> String {
    sorted(listed(sandbox, &format!("select {flag}"))).join(" ")
}

/// Makes each edit alone, and checks the tests that `--changed` selects.
fn check(edits: &[(&str, &str, &str, &str)]) {
    let sandbox = collected();
    for (file, old, new, expected) in edits {
        let before = sandbox.read(file);
        assert_eq!(
            affected(sandbox.edit(file, old, new), "--changed"),
            *expected,
            "{file}: {old} to {new}"
        );
        sandbox.write(file, before);
    }
}

#[test]
fn what_cannot_change_behaviour_selects_nothing_and_builds_nothing() {
    let sandbox = collected();
    sandbox.covrel("select --changed").succeeds().says("Fresh spectra");
    sandbox.edit("src/lib.rs", "    a + b", "    // The sum.\n    a\n+ b").edit(
        "src/limits.rs",
        "pub const fn",
        "/// Twice.\n#[inline]\npub const fn",
    );
    sandbox.write(
        "src/words.rs",
        format!("\u{feff}{}", sandbox.read("src/words.rs").replace('\n', "\r\n")),
    );
    sandbox
        .edit("Cargo.toml", "publish = false", "keywords = ['a'] # Why.")
        .write("README.md", "# New")
        .write("chosen.txt", "");
    let selected = sandbox.covrel("select --changed");
    assert_eq!(
        selected.succeeds().says("Stale spectra: 6 files changed").never_says("Finished").stdout,
        "none()\n"
    );
}

#[test]
fn an_edit_to_a_function_selects_the_tests_that_execute_it() {
    check(&[
        ("src/lib.rs", "a + b", "a * b", "adds positive"),
        ("src/lib.rs", "return -1", "return -2", "negative positive"),
        ("src/limits.rs", "x * 2", "x * 3", "doubles shouts"),
        ("tests/all.rs", "    3\n", "    4\n", "adds"),
        ("tests/all.rs", "fn squares", "#[should_panic] fn squares", "squares"),
        (
            "src/shapes.rs",
            "for Circle {}",
            "for Circle { fn name(&self) -> &'static str { \"circle\" } }",
            "names",
        ),
    ]);
}

#[test]
fn an_edit_to_code_without_counters_selects_the_tests_that_can_depend_on_it() {
    check(&[
        ("src/limits.rs", "= 10", "= 11", "describes shouts"),
        ("src/words.rs", "= 1;", "= 2;", "shouts"),
        ("src/shapes.rs", "Small,\n    Large", "Large,\n    Small", "compares"),
        ("src/lib.rs", "$x * $x", "$x + $x", "squares"),
        ("src/lib.rs", "seven = 7", "seven = 8", "generated"),
        ("src/words.rs", "crate::limits::LIMIT", "std::u32::MIN", "greets shouts"),
        ("src/greeting.txt", "hello", "bye", "greets"),
    ]);
}

#[test]
fn an_edit_to_the_build_selects_everything() {
    check(&[
        ("build.rs", "{}", "{ println!(); }", ALL),
        ("derive/src/lib.rs", "42", "43", ALL),
        ("Cargo.toml", "[workspace]", "[workspace]\n[profile.test]\noverflow-checks = false", ALL),
    ]);
    let mut sandbox = collected();
    sandbox.set("RUSTFLAGS", "-D unused");
    assert_eq!(affected(&sandbox, "--changed"), "");
    sandbox.set("RUSTFLAGS", "--cfg other");
    sandbox
        .covrel("select --changed")
        .succeeds()
        .says("the toolchain has another version or other flags: 13 tests");
}

#[test]
fn a_data_file_selects_its_package_until_a_rule_says_who_reads_it() {
    let sandbox = collected();
    sandbox
        .write("tests/data/sum.txt", "4")
        .covrel("select --changed")
        .succeeds()
        .says("tests/data/sum.txt may be read by any test");
    assert_eq!(affected(&sandbox, "--changed"), ALL);
    let rule = |tests: &str| {
        sandbox
            .write("covrel.toml", format!("[[inputs]]\npaths = ['tests/data']\ntests = '{tests}'"))
    };
    assert_eq!(affected(rule("test(reads)"), "--changed"), "reads");
    assert_eq!(affected(rule("none()"), "--changed"), "");
    rule("test(absent)").covrel("status").succeeds().says("`test(absent)` matches no test");
    let status = rule("test(reads)").covrel("status --format json").succeeds().json();
    assert_eq!(
        (&status["tests_affected"], &status["changes"][1]["path"]),
        (&1.into(), &"tests/data/sum.txt".into())
    );
    sandbox.covrel("collect --workspace").exits(100);
    rule("test(absent)").covrel("select").exits(2).says("covrel.toml:3:");
}

#[test]
fn new_edited_failed_and_affected_tests_come_first_and_deleted_ones_go() {
    let sandbox = collected();
    sandbox.write("tests/data/sum.txt", "4").covrel("run -E test(reads)").exits(100);
    sandbox.write("tests/data/sum.txt", "3").edit("src/lib.rs", "return -1", "return 0 - 1");
    sandbox.edit("tests/all.rs", "fn answers", "fn asks").edit(
        "tests/all.rs",
        "square(3), 9",
        "square(2), 4",
    );
    sandbox.write("tests/more.rs", "#[test] #[ignore] fn also_ignored() {}");
    let order = listed(&sandbox, "order");
    assert_eq!(order[..5], ["asks", "squares", "reads", "negative", "positive"]);
    assert_eq!(sorted(order).join(" "), ALL.replace("answers", "asks"));
    assert_eq!(listed(&sandbox, "select --changed"), ["asks", "squares", "negative", "positive"]);
    sandbox
        .covrel("select --changed --budget 20%")
        .succeeds()
        .says("3 tests affected, 1 new")
        .says("leaves out 1 test");
    for strategy in [
        "covrel",
        "operational",
        "greedy-total",
        "greedy-additional",
        "relevant",
        "fastest",
        "random",
    ] {
        assert_eq!(listed(&sandbox, &format!("select --budget 1 --strategy {strategy}")), ["asks"]);
    }
    sandbox.covrel("run").succeeds().says("13 tests run");
    assert!(sandbox.covrel("status").succeeds().stdout.contains("0 failed last time"));
    sandbox.edit("src/lib.rs", "a + b", "a +").covrel("select --changed").exits(101);
}

#[test]
fn a_new_member_brings_its_tests() {
    let sandbox = collected();
    sandbox.edit("Cargo.toml", "[workspace]", "[workspace]\nmembers = ['extra']");
    sandbox
        .write("extra/Cargo.toml", manifest("extra"))
        .write("extra/src/lib.rs", "#[test] fn fresh() {}");
    assert_eq!(listed(&sandbox, "select --budget 1"), ["fresh"]);
}

#[test]
fn without_earlier_spectra_everything_has_changed() {
    assert_eq!(affected(&Sandbox::of("edits"), "--changed"), ALL);
    Sandbox::imported(1, &[("a b", 1.0, &[0])])
        .covrel("select --changed")
        .exits(2)
        .says("imported spectra");
}

#[test]
fn since_counts_from_a_revision_wherever_the_store_was_collected() {
    let sandbox = collected();
    sandbox.covrel("select --since HEAD").exits(2).says("git repository");
    sandbox.write(".gitignore", "target").git("init").git("add .").git("commit -m one");
    sandbox.covrel("select --since nowhere").exits(2).says("`nowhere`");
    // After this, `squares` reaches `add`, which the store does not know; `greets` still cannot.
    sandbox
        .edit("src/lib.rs", "squared!(x)", "add(squared!(x), 0)")
        .write("src/greeting.txt", "hi")
        .git("commit -am two");
    sandbox.edit("src/lib.rs", "a + b", "b + a");
    assert_eq!(affected(&sandbox, "--since HEAD"), "adds positive squares");
    assert_eq!(affected(&sandbox, "--since HEAD~"), "adds greets positive squares");

    sandbox.covrel("collect").exits(100);
    assert_eq!(affected(&sandbox, "--changed"), "");
    assert_eq!(affected(&sandbox, "--since HEAD"), "adds positive squares");

    let elsewhere = Sandbox::copy_of(sandbox.root());
    elsewhere.write("target/covrel/store.db", sandbox.store_bytes()).edit(
        "src/lib.rs",
        "return -1",
        "return -2",
    );
    assert_eq!(affected(&elsewhere, "--changed"), "negative positive");
}

#[test]
fn collecting_only_what_changed_gives_a_full_collections_spectra() {
    let sandbox = collected();
    sandbox
        .edit("src/lib.rs", "pub fn add", "// Moves every line.\npub fn unused() {}\npub fn add")
        .edit("src/lib.rs", "a + b", "if a > 0 { a + b } else { b }");
    sandbox.edit("src/lib.rs", "{\n        return -1;\n    }", "{ return -1; }").edit(
        "tests/all.rs",
        "fn answers",
        "fn asks",
    );
    sandbox
        .covrel("collect --changed")
        .succeeds()
        .says("Collecting 3 tests; no edit affects the other 10");
    let export = || ["function", "line", "region", "branch"].map(|kind| sandbox.export(kind));
    let carried = export();
    assert_eq!(
        affected(sandbox.edit("tests/all.rs", "square(3), 9", "square(2), 4"), "--changed"),
        "squares"
    );
    sandbox
        .edit("tests/all.rs", "square(2), 4", "square(3), 9")
        .covrel("collect --branch")
        .succeeds();
    assert_eq!(carried, export());
    sandbox.covrel("collect --changed").succeeds().says("Collecting 0 tests");
    sandbox.covrel("collect --changed --release").succeeds().says("the whole suite runs");
}

#[test]
fn clean_removes_only_what_is_ours() {
    let sandbox = collected();
    sandbox.covrel("clean --store README.md").exits(1).says("not a covrel store");
    sandbox.covrel("clean --keep-store").succeeds();
    assert_eq!(fs_err::read_dir(sandbox.path("target/covrel")).unwrap().count(), 1);
    sandbox.covrel("clean").succeeds();
    sandbox.covrel("status").exits(1).says("no store");
    assert_eq!(sandbox.read("README.md"), "# Edits\n");
}
