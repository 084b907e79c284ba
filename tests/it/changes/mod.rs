//! Selecting and collecting while the source changes.

mod code;
mod log;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod observers;
#[cfg(target_os = "linux")]
mod promise;
#[cfg(target_os = "linux")]
mod reading;
mod sequences;
#[cfg(target_os = "linux")]
mod skipping;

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
fn check(sandbox: &Sandbox, edits: &[(&str, &str, &str, &str)]) {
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
fn what_cannot_change_behaviour_selects_nothing() {
    let sandbox = collected();
    sandbox.covrel("select --changed").succeeds().says("Unchanged since");
    sandbox.edit("src/lib.rs", "    a + b", "    // The sum.\n    a\n+ b").edit(
        "src/limits.rs",
        "pub const fn",
        "/// Twice.\n#[must_use]\npub const fn",
    );
    sandbox.write(
        "src/words.rs",
        format!("\u{feff}{}", sandbox.read("src/words.rs").replace('\n', "\r\n")),
    );
    sandbox
        .edit("Cargo.toml", "publish = false", "keywords = ['a'] # Why.")
        .write("README.md", "# New")
        .write("chosen.txt", "");
    sandbox.write("src/lib.rs~", "").write("src/.DS_Store", "");
    let selected = sandbox.covrel("select --changed");
    assert_eq!(selected.succeeds().says("Edited 6 files").stdout, "none()\n");
    sandbox.covrel("run --changed").succeeds().never_says("Starting");
    sandbox.covrel("select --changed").succeeds().says("Unchanged since").never_says("Finished");
    sandbox.covrel("report --fail-under 100").succeeds().never_says("Collecting");
}

#[test]
fn an_edit_to_a_function_selects_the_tests_that_execute_it() {
    check(
        &collected(),
        &[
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
        ],
    );
}

#[test]
fn an_edit_to_code_without_counters_selects_the_tests_that_can_depend_on_it() {
    check(
        &collected(),
        &[
            ("src/limits.rs", "= 10", "= 11", "describes shouts"),
            ("src/words.rs", "= 1;", "= 2;", "shouts"),
            ("src/shapes.rs", "Small,\n    Large", "Large,\n    Small", "compares"),
            ("src/lib.rs", "$x * $x", "$x + $x", "squares"),
            ("src/lib.rs", "seven = 7", "seven = 8", "generated"),
            ("src/words.rs", "crate::limits::LIMIT", "std::u32::MIN", "shouts"),
            ("src/greeting.txt", "hello", "bye", "greets"),
        ],
    );
}

#[test]
fn an_edit_to_the_build_selects_the_tests_whose_code_it_changes() {
    let unchecked = "[workspace]\n[profile.test]\noverflow-checks = false";
    check(
        &collected(),
        &[
            ("build.rs", "{}", "{ println!(); }", ""),
            ("derive/src/lib.rs", "42", "43", "answers"),
            ("Cargo.toml", "[workspace]", unchecked, "adds doubles positive shouts squares"),
        ],
    );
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
fn a_data_file_selects_its_readers_and_a_rule_adds_to_them() {
    let sandbox = collected();
    assert_eq!(affected(sandbox.write("tests/data/sum.txt", "4"), "--changed"), "reads");
    let rule = |tests: &str| {
        sandbox
            .write("covrel.toml", format!("[[inputs]]\npaths = ['tests/data']\ntests = '{tests}'"))
    };
    assert_eq!(affected(rule("test(adds)"), "--changed"), "adds reads");
    assert_eq!(affected(rule("none()"), "--changed"), "reads");
    sandbox.write("tests/later.rs", "#[test] fn late() {}");
    assert_eq!(affected(rule("binary(later)"), "--changed"), "late reads");
    fs_err::remove_file(sandbox.path("tests/later.rs")).unwrap();
    rule("test(absent)").covrel("status").succeeds().says("`test(absent)` matches no test");
    let status = rule("test(reads)").covrel("status --format json").succeeds().json();
    assert_eq!(
        (&status["tests_affected"], &status["changes"][1]["path"]),
        (&1.into(), &"tests/data/sum.txt".into())
    );
    sandbox.covrel("collect --workspace").exits(100);
    rule("test(absent)").covrel("select --changed").exits(2).says("covrel.toml:3:");
}

#[test]
fn a_rule_can_name_what_git_ignores_or_what_is_outside_the_workspace() {
    let mut sandbox = Sandbox::empty();
    let rules = "inputs = [{ paths = ['.env'], tests = 'test(secret)' },
        { paths = ['../schema/*.sql'], tests = 'test(tables)' }]";
    sandbox.write("ws/Cargo.toml", manifest("one")).write("ws/covrel.toml", rules);
    sandbox.write(
        "ws/src/lib.rs",
        "#[test] fn secret() {} #[test] fn tables() {} #[test] fn idle() {}",
    );
    sandbox.write("ws/.gitignore", ".env").write("ws/.env", "").write("schema/a.sql", "");
    sandbox.run_in("ws");
    sandbox.covrel("collect").succeeds();
    assert_eq!(affected(sandbox.write("schema/notes", ""), "--changed"), "");
    assert_eq!(affected(sandbox.write("ws/.env", "A=1"), "--changed"), "secret");
    assert_eq!(affected(sandbox.write("schema/b.sql", ""), "--changed"), "secret tables");
    sandbox.covrel("run --changed").succeeds().says("2 tests run");
    assert_eq!(affected(&sandbox, "--changed"), "");
}

#[test]
fn an_untracked_test_is_an_edit_since_any_revision() {
    let sandbox = Sandbox::library("#[test] fn old() {}");
    sandbox
        .write(".gitignore", "target\nCargo.lock")
        .git("init")
        .git("add .")
        .git("commit -m first");
    sandbox.covrel("collect").succeeds();
    sandbox.write("tests/more.rs", "#[test] fn new() {}").covrel("run --changed").succeeds();
    assert_eq!(affected(&sandbox, "--since HEAD"), "new");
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
    // `reads` has failed on other data, and its pass on this data holds.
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
    sandbox.covrel("collect --branch").succeeds();
    // After this, `squares` reaches `add`, which the store does not know.
    sandbox
        .edit("src/lib.rs", "squared!(x)", "add(squared!(x), 0)")
        .write("src/greeting.txt", "hi")
        .git("commit -am two");
    sandbox.edit("src/lib.rs", "a + b", "b + a");
    // `greets` has not passed on its new text, whichever commit brought that.
    assert_eq!(affected(&sandbox, "--since HEAD"), "adds greets positive squares");
    assert_eq!(affected(&sandbox, "--since HEAD~"), "adds greets positive squares");

    sandbox.covrel("collect").exits(100);
    assert_eq!(affected(&sandbox, "--changed"), "greets");
    sandbox
        .write("src/greeting.txt", "hello")
        .git("commit src/greeting.txt -m three")
        .covrel("collect")
        .succeeds();
    // The store has passed the edits by now. It remembers the first commit, and never saw the last.
    assert_eq!(affected(&sandbox, "--since HEAD~2"), "adds positive squares");
    assert_eq!(affected(&sandbox, "--since HEAD"), ALL);
    sandbox.covrel("select --since HEAD").succeeds().says("the store has never seen: 13 tests");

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
    sandbox.covrel("collect --changed -E test(adds)").exits(2).says("would drop tests");
    sandbox.covrel("collect --changed --release").succeeds().says("Collecting 13 tests");
}

#[test]
fn clean_removes_only_what_is_ours() {
    let sandbox = collected();
    sandbox.covrel("clean --store README.md").exits(1).says("not a covrel store");
    sandbox.covrel("export --output target/covrel/store.db").exits(2).says("is a covrel store");
    let other = Sandbox::library("");
    for command in ["clean", "status", "init", "export", "who add", "select"] {
        let shared = format!("{command} --target-dir {}", sandbox.path("target").display());
        other.covrel(&shared).exits(1).says("describes another workspace");
    }
    sandbox
        .edit("src/lib.rs", "pub fn add", "\npub fn add")
        .covrel("who add")
        .succeeds()
        .says("those of the last collection");
    sandbox.covrel("clean --keep-store").succeeds();
    assert_eq!(fs_err::read_dir(sandbox.path("target/covrel")).unwrap().count(), 1);
    sandbox.covrel("clean").succeeds();
    sandbox.covrel("status").exits(1).says("no store");
    assert_eq!(sandbox.read("README.md"), "# Edits\n");
}

#[test]
fn edits_are_followed_through_aliases_macros_and_generic_code() {
    let sandbox = Sandbox::library(
        r#"pub mod wrapped;
        pub mod v1 { pub fn rate() -> u8 { 1 } }
        pub mod v2 { pub fn rate() -> u8 { 2 } }
        pub mod aliased { use crate::v1 as chosen; pub use chosen::rate as speed; }
        pub mod globbed { pub use crate::v1::*; }
        macro_rules! table { ($(struct $n:ident;)*) => { pub const NAMES: &[&str] = &[$(stringify!($n)),*]; } }
        table! { struct Get; struct Put; }
        macro_rules! help { (#[doc = $text:literal] $n:ident) => { pub const $n: &str = $text; } }
        help! { /** Go. */ HELP }
        type Word = u16;
        pub trait Codec { type Sample; fn label() {} }
        pub struct Pcm;
        impl Codec for Pcm { type Sample = Word; fn label() {} }
        pub fn width<C: Codec>() -> usize { std::mem::size_of::<C::Sample>() }
        pub const fn cap() -> usize { 4 }
        pub fn get<T, const N: usize>() -> usize { N }"#,
    );
    sandbox.write("src/wrapped.rs", "macro_rules! wrap { ($v:vis fn $n:ident() { $b:expr }) => { $v fn $n() -> u8 { $b } } } wrap! { pub fn seven() { 7 } }");
    sandbox.write("examples/demo.rs", "fn main() {}").write(
        "tests/all.rs",
        r#"macro_rules! cases { ($(fn $n:ident() { $($b:tt)* })*) => { $(#[test] fn $n() { $($b)* })* } }
        cases! { fn cased() { assert_eq!(2, 2); } }
        #[test] fn alias() { one::aliased::speed(); }
        #[test] fn constant() { one::get::<u8, { one::cap() }>(); }
        #[test] fn docs() { assert!(one::HELP.contains("Go")); }
        #[test] fn example() { let own = std::env::current_exe().unwrap(); std::process::Command::new(own.with_file_name("../examples/demo")).status().unwrap(); }
        #[test] fn table() { assert_eq!(one::NAMES.len(), 2); }
        #[test] fn width() { one::width::<one::Pcm>(); }
        #[test] fn wrapped() { one::wrapped::seven(); }"#,
    );
    sandbox.covrel("collect").succeeds();
    check(
        &sandbox,
        &[
            ("src/lib.rs", "v1 as chosen", "v2 as chosen", "alias"),
            ("src/lib.rs", "v1::*", "v2::*", ""),
            ("src/lib.rs", "struct Put;", "struct Put; struct Del;", "table"),
            ("src/lib.rs", "Go.", "Stop.", "docs"),
            ("src/lib.rs", "= u16", "= u32", "width"),
            ("src/lib.rs", "{ 4 }", "{ 5 }", "constant"),
            (
                "src/lib.rs",
                "type Word",
                "#[cfg(test)] mod t { use super::*; #[test] fn get() { cap(); } } type Word",
                "t::get",
            ),
            ("src/wrapped.rs", "{ 7 }", "{ 8 }", "wrapped"),
            ("tests/all.rs", "2, 2", "2, 3", "cased"),
            ("examples/demo.rs", "{}", "{ panic!() }", "example"),
        ],
    );
}

#[test]
fn edits_are_followed_across_packages() {
    let mut sandbox = Sandbox::empty();
    let dependencies = "dependencies = { base.path = '../base', outer.path = '../../outer' }\n";
    sandbox
        .write("ws/Cargo.toml", "workspace = { members = ['app', 'base', 'gen'], resolver = '2' }");
    sandbox.write("ws/app/Cargo.toml", dependencies.to_owned() + &manifest("app"));
    for (directory, name) in [("ws/base", "base"), ("ws/gen", "maker"), ("outer", "outer")] {
        sandbox.write(&format!("{directory}/Cargo.toml"), manifest(name));
    }
    sandbox
        .write("outer/src/lib.rs", "pub const N: u8 = 1;")
        .write("ws/base/data/a.txt", "a")
        .write("ws/base/n.txt", "1");
    sandbox.write(
        "ws/base/src/lib.rs",
        "pub trait Limits { const TOP: u8; } pub fn top<T: Limits>() -> u8 { T::TOP }",
    );
    sandbox.write("ws/app/src/lib.rs", "const LIMIT: u8 = outer::N + 3; struct S; impl base::Limits for S { const TOP: u8 = LIMIT; } #[test] fn limit() { base::top::<S>(); }");
    sandbox.write("ws/gen/build.rs", r#"fn main() { std::fs::read("../base/n.txt").unwrap(); }"#);
    sandbox.write("ws/gen/src/lib.rs", r#"#[test] fn built() {} #[test] fn lists() { std::fs::read_dir("../base/data").unwrap(); }"#);
    sandbox.run_in("ws");
    sandbox.covrel("collect").succeeds();
    check(
        &sandbox,
        &[
            ("ws/app/src/lib.rs", "+ 3", "+ 4", "limit"),
            ("ws/base/n.txt", "1", "2", ""),
            ("ws/base/data/a.txt", "a", "b", ""),
        ],
    );
    assert_eq!(affected(sandbox.write("ws/base/data/b.txt", ""), "--changed"), "lists");
    fs_err::remove_file(sandbox.path("ws/base/data/b.txt")).unwrap();
    sandbox.write(".gitignore", "target").git("init ..").git("add ..").git("commit -m one");
    assert_eq!(affected(sandbox.edit("outer/src/lib.rs", "1", "2"), "--since HEAD"), "limit");
}

#[test]
fn a_test_that_builds_with_cargo_goes_with_an_edit_to_what_it_builds() {
    let sandbox = Sandbox::with_tests(
        r#"#[test] fn builds() { std::process::Command::new(env!("CARGO")).arg("check").output().unwrap(); }
        #[test] fn idle() {}"#,
    );
    // The second time, cargo only looks at the dates of the files.
    for edit in ["b + a", "1 + a"] {
        sandbox.covrel("collect").succeeds();
        let text = sandbox.read("src/lib.rs").replace("a + b", edit).replace("b + a", edit);
        assert_eq!(affected(sandbox.write("src/lib.rs", text), "--changed"), "t::builds");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_whose_name_is_not_utf_8_is_followed() {
    use std::os::unix::ffi::OsStrExt;
    let sandbox = Sandbox::with_tests(
        r#"#[test] fn a() { for own in std::fs::read_dir("src").unwrap() { std::fs::read(own.unwrap().path()).unwrap(); } }"#,
    );
    let file = sandbox.path("src").join(std::ffi::OsStr::from_bytes(b"caf\xe9.txt"));
    fs_err::write(&file, "old").unwrap();
    sandbox.write(".gitignore", "target").covrel("collect").succeeds();
    sandbox.git("init").git("add .").git("commit --message=first").covrel("collect").succeeds();
    let selected =
        |flag| sandbox.covrel(&format!("select --format list {flag}")).succeeds().lines().len();
    assert_eq!(["--changed", "--since HEAD"].map(selected), [0, 0]);
    fs_err::write(&file, "new").unwrap();
    assert_eq!(["--changed", "--since HEAD"].map(selected), [1, 1]);
}
