//! Scopes: what entries reach, what workloads execute, and what both mean for a selection.

use std::collections::BTreeSet;

use crate::select::from_the_store_alone;
use crate::support::{Sandbox, manifest};

/// The paths of the functions in a scope, as its lcov has them.
fn functions(sandbox: &Sandbox, flags: &str) -> BTreeSet<String> {
    let lcov = sandbox.covrel(&format!("report --format lcov --scope {flags}")).succeeds().lines();
    lcov.iter()
        .filter_map(|line| Some(line.strip_prefix("FN:")?.split_once(',')?.1.into()))
        .collect()
}

fn lines(sandbox: &Sandbox, scope: &str) -> BTreeSet<String> {
    let lcov = sandbox.covrel(&format!("report --format lcov --scope {scope}"));
    crate::report::lcov_lines(&lcov.succeeds().stdout, sandbox).into_keys().collect()
}

/// The paths of the functions that a test executes.
fn executed(sandbox: &Sandbox, test: &str) -> BTreeSet<String> {
    let (_, spectra) = sandbox.export("function");
    spectra[test].keys().map(|name| name.split_once(' ').unwrap().1.to_owned()).collect()
}

fn only_in(a: &BTreeSet<String>, b: &BTreeSet<String>) -> Vec<String> {
    a.difference(b).cloned().collect()
}

#[test]
fn an_entry_reaches_all_that_it_can_run_and_nothing_else() {
    let sandbox = Sandbox::of("reach");
    let (scope, ran) = (functions(&sandbox, "run"), executed(&sandbox, "reach::uses run"));
    assert_eq!(only_in(&ran, &scope), [""; 0]);
    assert_eq!(only_in(&scope, &ran), ["reach::rare"]);
    let lines = lines(&sandbox, "run");
    assert!(sandbox.export("line").1["reach::uses run"].keys().all(|line| lines.contains(line)));
    assert!(!sandbox.export("line").1["reach::uses run"].is_empty());

    let why = sandbox.covrel("report --scope run --why behind_inlined");
    let line_of =
        |text| 1 + sandbox.read("src/lib.rs").lines().position(|l| l.contains(text)).unwrap();
    assert_eq!(
        why.succeeds().lines()[1..],
        [
            "     reach::run (an entry)".to_owned(),
            format!("  -> reach::inlined (used at src/lib.rs:{})", line_of("+ inlined(n)")),
            format!(
                "  -> reach::behind_inlined (used at src/lib.rs:{})",
                line_of("    behind_inlined")
            ),
        ]
    );
    let why = sandbox.covrel("report --scope run --why never_run --format json").succeeds().json();
    assert_eq!(why["matches"][0]["standing"], "outside");
    sandbox.covrel("who never_run --scope run").exits(2).says("is outside scope `run`");
    assert!(sandbox.covrel("who shared --scope run").succeeds().stdout.contains("2 tests"));

    let quiet = functions(&sandbox, "quiet");
    assert_eq!(only_in(&scope, &quiet), ["reach::debug::dump", "reach::only_for_dump"]);
    // Optimization would inline the calls away.
    assert_eq!(functions(&sandbox, "run --release --test uses"), scope);
}

#[test]
fn an_entry_reaches_what_it_could_be_given_and_what_it_hands_back() {
    let sandbox = Sandbox::of("reach");
    let (scope, ran) = (functions(&sandbox, "given"), executed(&sandbox, "reach::uses given"));
    // The test calls these two itself.
    assert_eq!(only_in(&ran, &scope), ["reach::block_on", "reach::given::never_called_maker"]);
    for untested in
        ["<reach::given::Untested as reach::given::Codec>::code", "reach::given::by_name"]
    {
        assert!(scope.contains(untested), "{untested} is not in {scope:#?}");
    }
    // Only a test's closure leads from an entry to this one.
    assert!(!scope.contains("reach::never_run"));
    sandbox
        .covrel("report --scope given")
        .succeeds()
        .says("followed by name")
        .says("entry_without_instance");
}

#[test]
fn an_entry_reaches_what_only_other_callers_would_make_it_run() {
    let sandbox = Sandbox::of("reach");
    let holds = |scope: &str| {
        let paths = functions(&sandbox, scope).into_iter();
        Vec::from_iter(paths.map(|path| path.rsplit("::").next().unwrap().to_owned()))
    };
    assert_eq!(
        holds("constants"),
        ["by_associated_constant", "by_constant", "choose", "padding", "slow"]
    );
    assert_eq!(holds("digest"), ["finish", "write", "write_u8", "digest"]);
    assert_eq!(holds("lazily"), ["from", "double", "doubles", "lazily"]);
}

#[test]
fn a_library_with_only_unit_tests_reaches_what_they_turn_off() {
    let sandbox = Sandbox::library(
        "pub fn now() -> u8 { if cfg!(test) { 0 } else { clock() } }
        fn clock() -> u8 { 1 }
        #[test] fn t() { now(); }",
    );
    sandbox.write("covrel.toml", "scopes.a.entry = ['now']");
    assert_eq!(Vec::from_iter(functions(&sandbox, "a")), ["one::clock", "one::now"]);
}

#[test]
fn a_program_reaches_what_the_runtime_calls() {
    let sandbox = Sandbox::library(
        "pub trait Unused { fn provided(&self) {} }
        impl Unused for Count {}
        pub struct Count;
        impl std::str::FromStr for Count { type Err = (); fn from_str(_: &str) -> Result<Self, ()> { Ok(Count) } }
        fn generic<T>(_: &str) -> Result<Count, ()> { Err(()) }
        fn original(_: &str) -> Result<Count, ()> { Err(()) }
        use original as renamed;
        type Reader = fn(&str) -> Result<Count, ()>;
        pub static READERS: [Reader; 3] = [str::parse, generic::<u8>, renamed];
        pub fn read(reader: Reader) -> bool { reader(\"\").is_ok() }",
    );
    sandbox.write(
        "src/main.rs",
        "use std::{alloc::*, fmt};
        struct Own;
        impl fmt::Debug for Own { fn fmt(&self, _: &mut fmt::Formatter) -> fmt::Result { Ok(()) } }
        unsafe impl GlobalAlloc for Own {
            unsafe fn alloc(&self, layout: Layout) -> *mut u8 { System.alloc(layout) }
            unsafe fn dealloc(&self, at: *mut u8, layout: Layout) { System.dealloc(at, layout) }
        }
        #[global_allocator] static ALLOCATOR: Own = Own;
        fn main() -> Result<(), Own> { Err(Own) }
        #[test] fn t() {}",
    );
    sandbox.write("covrel.toml", "scopes.main.entry = ['main']\nscopes.read.entry = ['read']");
    let mut scope = functions(&sandbox, "main");
    scope.retain(|path| !path.starts_with("__rustc"));
    assert_eq!(
        Vec::from_iter(scope),
        [
            "<one::Own as core::alloc::global::GlobalAlloc>::alloc",
            "<one::Own as core::alloc::global::GlobalAlloc>::dealloc",
            "<one::Own as core::fmt::Debug>::fmt",
            "one::main"
        ]
    );
    let scope = functions(&sandbox, "read");
    for given in ["::from_str", "::generic", "::original"] {
        assert!(scope.iter().any(|path| path.ends_with(given)), "{given} is not in {scope:#?}");
    }
}

#[test]
fn a_saved_scope_lasts_until_the_source_or_the_config_changes() {
    let sandbox = Sandbox::of("reach");
    sandbox.covrel("select --scope run").succeeds().says("call graph");
    sandbox.covrel("collect").succeeds();
    from_the_store_alone(&sandbox, "select --scope run").succeeds().never_says("call graph");
    let before = functions(&sandbox, "run");

    // Every function moves, and the store still has them at their old places.
    sandbox.edit("src/lib.rs", "pub mod debug;", "\n\n\n\npub mod debug;");
    sandbox.edit("src/lib.rs", "    99\n", "    never_applied(1)\n");
    assert_eq!(only_in(&functions(&sandbox, "run"), &before), ["reach::never_applied"]);
    sandbox.edit("covrel.toml", "reach::run", "reach::rare");
    assert_eq!(Vec::from_iter(functions(&sandbox, "run")), ["reach::never_applied", "reach::rare"]);

    sandbox.edit("covrel.toml", "reach::rare", "reach::rnu");
    let wrong = sandbox.covrel("report --scope run");
    wrong
        .exits(2)
        .says("entry `reach::rnu` matches no function")
        .says("covrel.toml:2")
        .says("`reach::run`");
    assert_eq!(wrong.stdout, "");
}

#[test]
fn a_workload_puts_in_scope_what_it_executes() {
    let sandbox = Sandbox::of("reach");
    let (scope, ran) = (functions(&sandbox, "sample"), executed(&sandbox, "reach::uses run"));
    assert_eq!(
        (only_in(&scope, &ran), only_in(&ran, &scope)),
        (vec!["reach::main".into()], vec![])
    );
    let quiet = functions(&sandbox, "quiet-sample");
    assert_eq!(only_in(&scope, &quiet), ["reach::debug::dump", "reach::only_for_dump"]);
    assert_eq!(Vec::from_iter(functions(&sandbox, "quiet-example")), ["reach::shared"]);
    let (observed, reachable) = (lines(&sandbox, "sample"), lines(&sandbox, "run"));
    let idle = only_in(&reachable, &observed);
    assert_eq!(idle.len(), 5, "{idle:?} are not `unreachable!()`, the call of `rare` and its body");
    let source = sandbox.read("src/lib.rs");
    let text = |name: &String| {
        let number: usize = name.strip_prefix("src/lib.rs:").unwrap().parse().unwrap();
        source.lines().nth(number - 1).unwrap().trim()
    };
    assert_eq!(
        BTreeSet::from_iter(idle.iter().map(text)),
        ["Poll::Pending => unreachable!(),", "return rare();", "fn rare() -> u32 {", "99", "}"]
            .into()
    );

    from_the_store_alone(&sandbox, "select --scope sample").succeeds().never_says("Running");
    sandbox.write("sample.txt", "99");
    assert!(functions(&sandbox, "sample").contains("reach::rare"));
    sandbox.edit("src/lib.rs", "pub mod debug;", "\npub mod debug;");
    sandbox.covrel("select --scope sample").exits(1).says("another version").says("covrel collect");

    let with = |command: &str| {
        sandbox.write("covrel.toml", format!("[scopes.a]\nworkload = [{command}]"));
        sandbox.covrel("report --scope a")
    };
    with(r#"["cargo", "run", "fail"]"#)
        .exits(1)
        .says("`cargo run fail` failed")
        .says("the sample is missing");
    with(r#"["cargo", "--version"]"#).exits(2).says("ran no instrumented program");
    with(r#"["no-such-program"]"#).exits(1).says("cannot start `no-such-program`");
    with(r#""cargo run""#).exits(2).says("each command is a list of strings");
}

#[test]
fn a_dependency_is_measured_only_in_the_scopes_that_name_it() {
    let (sandbox, dependency) = (Sandbox::of("versions"), Sandbox::of("example"));
    let report = sandbox.covrel("report --scope parse --format json");
    let report = report.succeeds().says("in scope, and").json();
    let (scope, regions) = (functions(&sandbox, "parse"), &report["totals"]["region"]);
    for inside in ["semver::Version::parse", "<semver::parse::Error as core::fmt::Display>::fmt"] {
        assert!(scope.contains(inside), "{inside} is not in {scope:#?}");
    }
    let others = ["VersionReq", "Comparator", "comparator", "eval", "versions::"];
    assert!(
        !scope.iter().any(|path| others.iter().any(|other| path.contains(other))),
        "{scope:#?}"
    );
    assert_eq!(regions["relevant"]["covered"], regions["traditional"]["covered"]);
    let total = |kind: &str| regions[kind]["total"].as_u64().unwrap();
    assert!(total("traditional") > 2 * total("relevant"));
    assert!(
        sandbox
            .covrel("report --scope parse --full")
            .succeeds()
            .stdout
            .contains("\nsemver/src/eval.rs ")
    );
    let unscoped = sandbox.covrel("report --format json").succeeds().json();
    assert_eq!(unscoped["files"].as_array().unwrap().len(), 1);

    // A path dependency outside the workspace, whose function is the entry.
    dependency.edit("src/lib.rs", "mod parse;", "mod parse; pub mod unlinked { pub fn f() {} }");
    let path = dependency.root().display();
    sandbox.edit("Cargo.toml", "[dependencies]", &format!("[dependencies]\ncalc.path = '{path}'"));
    sandbox.edit("src/main.rs", "fn plain() {", "fn plain() { calc::evaluate(\"1\").unwrap();");
    sandbox.write("covrel.toml", "[scopes.a]\npackages = ['calc']\nentry = ['token::split']");
    let scope = functions(&sandbox, "a");
    assert!(
        !scope.is_empty() && scope.iter().all(|path| path.contains("calc::token::")),
        "{scope:#?}"
    );
    let report = sandbox.covrel("report --scope a --format json").succeeds().json();
    assert_eq!(report["totals"]["function"]["traditional"]["total"], 9);
    sandbox.edit("Cargo.toml", "[dependencies]", "[dependencies]\nidle.path = 'idle'");
    sandbox.write("idle/Cargo.toml", manifest("idle")).write("idle/src/lib.rs", "pub fn f() {}");
    sandbox.write("covrel.toml", "[scopes.a]\npackages = ['calc', 'idle']");
    let report = sandbox.covrel("report --scope a --format json");
    let report = report.succeeds().says("no figure counts them:\n    idle\n").json();
    assert_eq!(report["totals"]["function"]["traditional"]["total"], 9);
    sandbox.edit("covrel.toml", "'calc'", "'clac'");
    sandbox.covrel("collect").exits(2).says("`clac` is neither in the workspace nor a dependency");
}

#[test]
fn relevant_prefers_the_test_that_strays_least() {
    let sandbox = Sandbox::empty();
    let header = r#"{"covrel_spectra":1,"entity":"line","entities":["src/a.rs:1","src/debug/b.rs:1","src/debug/b.rs:2"]}"#;
    let tests = [("strays", "0,1"), ("tight", "0"), ("unrelated", "2")].map(|(test, covered)| {
        format!(r#"{{"binary":"b","test":"{test}","covered":[{covered}]}}"#)
    });
    sandbox.write("in.jsonl", format!("{header}\n{}", tests.join("\n")));
    sandbox.covrel("import in.jsonl").succeeds();
    let with = |keys: &str, flags: &str| {
        sandbox.write("covrel.toml", format!("[scopes.a]\n{keys}"));
        sandbox.covrel(&format!("select --format list {flags}"))
    };
    let select = |flags| with("exclude = ['src/debug/**']", flags).succeeds().lines();
    assert_eq!(select("--strategy greedy-additional"), ["b strays", "b unrelated"]);
    assert_eq!(select("--strategy greedy-additional --scope a"), ["b strays"]);
    assert_eq!(select("--strategy relevant --scope a"), ["b tight"]);

    with("", "--scope b").exits(2).says("there is no scope `b`").says("`a`");
    let misspelt = with("exclude = ['src/debgu']", "--strategy greedy-additional --scope a");
    misspelt.succeeds().says("excludes nothing").says("`src/debug/b.rs`");
    assert_eq!(misspelt.lines(), ["b strays", "b unrelated"]);
    with("exclude = ['src']", "--scope a").exits(2).says("holds no measured code");
    with("exclude = ['a::f']", "--scope a").exits(2).says("has no functions to exclude");
    with("entry = ['a::f']", "--scope a").exits(2).says("needs collected spectra");
    with("entry = []", "").exits(2).says("`entry` of scope `a` is empty");
    with("entries = ['a']", "").exits(2).says("unknown field `entries`");
}
