//! Only the test binaries are built that an edit can affect, and nothing else shows that.

use super::log::ran;
use crate::support::{Sandbox, manifest};

const LIBRARY: &str = "pub fn one() -> u8 {\n    1\n}\n\
    pub fn twice<T: std::ops::Add<Output = T> + Copy>(x: T) -> T {\n    x + x\n}\n\
    #[cfg(not(test))]\npub fn outside() -> u8 {\n    3\n}\n\
    pub struct Unused(pub u8);\n";

/// From here on, [`compiled`] tells which crates the compiler is called for.
fn count_builds(sandbox: &mut Sandbox) {
    let log = sandbox.path("target/compiled");
    let script = format!(
        "case \"$*\" in *--emit=dep-info*) echo $CARGO_CRATE_NAME >> {};; esac\nexec \"$@\"",
        log.display()
    );
    sandbox.script("rustc-log", &script);
    sandbox.set("RUSTC_WRAPPER", sandbox.path("rustc-log").to_str().unwrap());
}

/// Since the last call.
fn compiled(sandbox: &Sandbox) -> String {
    let log = fs_err::read_to_string(sandbox.path("target/compiled")).unwrap_or_default();
    sandbox.write("target/compiled", "");
    let names: std::collections::BTreeSet<&str> = log.lines().collect();
    Vec::from_iter(names).join(" ")
}

fn collected() -> Sandbox {
    let mut sandbox = Sandbox::library(LIBRARY);
    let first = r#"#[test] fn of_one() {
        assert_eq!(one::one() + one::outside(), 4);
        assert!(!std::path::Path::new("poison").exists());
    }"#;
    let second = "#[test] fn of_twice() {
        assert_eq!(one::twice(2), 4);
        if std::hint::black_box(false) { one::one(); }
    }";
    sandbox.write("tests/first.rs", first).write("tests/second.rs", second);
    count_builds(&mut sandbox);
    assert_eq!(ran(&sandbox, "", 0), "of_one of_twice");
    compiled(&sandbox);
    sandbox
}

/// Leaves only the store, as on another machine.
fn remove_builds(sandbox: &Sandbox) {
    let store = sandbox.store_bytes();
    fs_err::remove_dir_all(sandbox.path("target")).unwrap();
    sandbox.write("target/covrel/store.db", store);
}

fn package(sandbox: &Sandbox, name: &str, more: &str, source: &str) {
    sandbox.write(&format!("{name}/Cargo.toml"), manifest(name) + more);
    sandbox.write(&format!("{name}/src/lib.rs"), source);
}

#[test]
fn only_a_binary_whose_tests_can_have_run_an_edited_body_is_built() {
    let sandbox = collected();
    sandbox.edit("src/lib.rs", "pub fn one", "/// One.\npub fn one");
    let run = sandbox.covrel("run --changed");
    run.succeeds().says("built 1 test binary and skipped 2; ran 0 tests and left out 2");
    assert_eq!(compiled(&sandbox), "one");

    assert_eq!(ran(sandbox.edit("src/lib.rs", "x + x", "x + x + x"), "", 100), "of_twice");
    assert_eq!(compiled(&sandbox), "one second");
    assert_eq!(ran(sandbox.edit("src/lib.rs", "x + x + x", "x + x"), "", 0), "");
    assert_eq!(compiled(&sandbox), "");

    // The other binary has this function too, but its test does not execute it.
    remove_builds(&sandbox);
    assert_eq!(ran(sandbox.edit("src/lib.rs", "    1\n", "    2\n"), "", 100), "of_one");
    assert_eq!(compiled(&sandbox), "first one");
}

#[test]
fn a_changed_type_builds_the_binaries_that_can_have_a_value_of_it() {
    let sandbox = collected();
    let holder =
        "pub struct Holder(Unused); pub fn make() -> Option<Holder> { None } pub struct Unused";
    sandbox.edit("src/lib.rs", "pub struct Unused", holder);
    sandbox
        .write("tests/third.rs", "#[test] fn sizes() { assert_eq!(size_of_val(&one::make()), 2) }");
    assert_eq!(ran(&sandbox, "", 0), "sizes");
    assert_eq!(compiled(&sandbox), "one third");

    assert_eq!(ran(sandbox.edit("src/lib.rs", "(pub u8)", "(pub u64)"), "", 100), "sizes");
    assert_eq!(compiled(&sandbox), "one third");
}

#[test]
fn a_binary_that_uses_a_librarys_macro_is_skipped_like_any_other() {
    // For the needless `mut`, the compiler opens the library's source as it builds the test.
    let checks =
        "#[macro_export] macro_rules! check { ($it:expr) => { let mut x = $it; assert!(x) } }\n";
    let mut sandbox = Sandbox::library(&format!("{checks}{LIBRARY}"));
    let test = "#[test] fn checks() { one::check!(one::one() > 0); }";
    count_builds(&mut sandbox);
    assert_eq!(ran(sandbox.write("tests/first.rs", test), "", 0), "checks");
    assert_eq!(ran(sandbox.edit("src/lib.rs", "    1\n", "    2\n"), "", 0), "checks");
    compiled(&sandbox);

    sandbox.edit("src/lib.rs", "pub struct", "pub fn fresh() {}\npub struct");
    assert_eq!(ran(&sandbox, "", 0), "");
    assert_eq!(compiled(&sandbox), "one");
}

#[test]
fn a_skipped_or_unlinked_binary_is_built_before_it_runs_or_is_reported() {
    let sandbox = collected();
    sandbox.edit("src/lib.rs", "pub fn one", "\n\npub fn one").write("poison", "");
    assert_eq!(ran(&sandbox, "", 100), "of_one");
    fs_err::remove_file(sandbox.path("poison")).unwrap();

    sandbox.edit("src/lib.rs", "pub struct", "pub trait Fresh {}\npub struct");
    assert_eq!(ran(&sandbox, "", 0), "");
    assert!(
        sandbox.read("target/covrel/debug.log").contains("second: proved by its compiled code")
    );
    assert_eq!(ran(sandbox.write("poison", ""), "", 100), "of_one");
    fs_err::remove_file(sandbox.path("poison")).unwrap();

    assert_eq!(ran(sandbox.edit("src/lib.rs", "pub fn one", "\npub fn one"), "", 0), "");
    let report = || sandbox.covrel("report --format lcov").succeeds().stdout.clone();
    let after_skips = report();
    sandbox.covrel("clean").succeeds();
    assert_eq!(after_skips, report());
}

#[test]
fn another_member_and_its_dependencies_are_not_compiled_on_a_new_machine() {
    let mut sandbox = Sandbox::empty();
    sandbox.write("Cargo.toml", "[workspace]\nmembers = ['near', 'far']\nresolver = '2'");
    let near = "#[test] fn sees() { assert_eq!(shared::WIDE as u8, 1) }";
    package(&sandbox, "near", "[dependencies]\nshared.path = '../shared'", near);
    let far = "[dependencies]\nshared = { path = '../shared', features = ['wide'] }\nonly.path = '../only'";
    package(&sandbox, "far", far, "#[test] fn elsewhere() { only::run() }");
    package(&sandbox, "only", "", "pub fn run() {}");
    package(
        &sandbox,
        "shared",
        "[features]\nwide = []",
        "pub const WIDE: bool = cfg!(feature = \"wide\");",
    );
    count_builds(&mut sandbox);
    assert_eq!(ran(&sandbox, "", 0), "elsewhere sees");
    let report = || sandbox.covrel("report --format lcov").succeeds().stdout.clone();
    let before = report();

    // The test passes only with the feature that the other member asks for.
    remove_builds(&sandbox);
    assert_eq!(ran(sandbox.edit("near/src/lib.rs", "as u8", "as u16"), "", 0), "sees");
    assert_eq!(report(), before);
    assert_eq!(compiled(&sandbox), "near shared");

    assert_eq!(ran(sandbox.edit("far/Cargo.toml", "['wide']", "[]"), "", 100), "sees");
    assert_eq!(
        ran(sandbox.edit("only/src/lib.rs", "{}", "{ panic!() }"), "", 100),
        "elsewhere sees"
    );
}

#[test]
fn a_skip_hides_no_error_of_the_compiler_or_the_linker() {
    let library = "pub async fn job() { let held = 1; async {}.await; _ = &held }
        extern \"C\" { fn nowhere(); }
        pub fn idle() { /* idle */ }
        pub fn shown() {}
        pub fn put<T>() { /* put */ }
        pub fn deeper<T>() { deeper::<(T, T)>() }
        #[cfg(not(test))] fn _outside() { /* outside */ }";
    let sandbox = Sandbox::library(library);
    let test = "fn _check() { fn send(_: impl Send) {} send(one::job()) }
        #[test] fn idles() { if std::hint::black_box(false) { one::idle() } }
        #[test] fn is_dead() { if cfg!(target_os = \"none\") { one::put::<u8>() } }";
    let provider = "#[no_mangle] extern \"C\" fn nowhere() {} #[test] fn runs() { one::idle() }";
    sandbox.write("tests/provider.rs", provider);
    sandbox.write("tests/first.rs", test).write("examples/show.rs", "fn main() { one::shown() }");
    sandbox.covrel("run --changed").succeeds();
    for (from, to, error) in [
        ("held = 1", "held = std::rc::Rc::new(1)", "cannot be sent between threads"),
        ("/* idle */", "unsafe { nowhere() }", "undefined"),
        ("/* put */", "deeper::<T>()", "limit"),
        ("shown()", "hidden()", "cannot find function `shown`"),
        ("/* outside */", "missing()", "cannot find function `missing`"),
    ] {
        sandbox.write("src/lib.rs", library.replace(from, to));
        sandbox.covrel("run --changed").exits(101).says(error);
    }
}

#[test]
fn an_edit_is_followed_through_other_libraries_and_their_macros() {
    let source = "pub use maker::number; pub fn get<T>() -> u8 { base::get::<T>() }
        pub const WIDTH: usize = base::WIDTH;";
    let mut sandbox = Sandbox::library(source);
    let dependencies = "\n[dependencies]\nbase.path = 'base'\nmaker.path = 'maker'\n";
    sandbox.write("Cargo.toml", manifest("one") + dependencies);
    package(&sandbox, "base", "", "pub fn get<T>() -> u8 { 1 } pub const WIDTH: usize = 4;");
    let maker = r#"use proc_macro::TokenStream;
        #[proc_macro] pub fn number(_: TokenStream) -> TokenStream {
            std::env::var("NUMBER").unwrap_or("1".into()).parse().unwrap()
        }"#;
    package(&sandbox, "maker", "[lib]\nproc-macro = true", maker);
    sandbox.write("tests/first.rs", "#[test] fn gets() { assert_eq!(one::get::<()>(), 1) }");
    sandbox.write("tests/second.rs", "#[test] fn expands() { assert_eq!(one::number!(), 1) }");
    sandbox.write("tests/third.rs", "#[test] fn sizes() { assert_eq!([0; one::WIDTH].len(), 4) }");
    assert_eq!(ran(&sandbox, "", 0), "expands gets sizes");
    for (file, from, to, failing) in [
        ("base/src/lib.rs", "{ 1 }", "{ 2 }", "gets"),
        ("base/src/lib.rs", "= 4", "= 5", "sizes"),
        ("maker/src/lib.rs", "\"1\"", "\"2\"", "expands"),
    ] {
        assert_eq!(ran(sandbox.edit(file, from, to), "", 100), failing);
        sandbox.edit(file, to, from);
    }
    // Cargo is not told that the macro reads this.
    remove_builds(&sandbox);
    sandbox.set("NUMBER", "3");
    assert_eq!(ran(&sandbox, "", 100), "expands");
}

#[test]
fn a_build_script_runs_on_a_new_machine_whatever_it_names() {
    let sandbox = Sandbox::library("pub fn one() -> &'static str { env!(\"ONE\") }");
    let script = r#"fn main() {
        println!("cargo:rerun-if-changed=build.rs");
        println!("cargo:rustc-env=ONE={}", std::fs::read_to_string("one.txt").unwrap());
    }"#;
    sandbox.write("build.rs", script).write("one.txt", "1");
    sandbox.write("tests/first.rs", "#[test] fn of_one() { assert_eq!(one::one(), \"1\") }");
    assert_eq!(ran(&sandbox, "", 0), "of_one");
    remove_builds(&sandbox);
    assert_eq!(ran(sandbox.write("one.txt", "2"), "", 100), "of_one");
}

#[test]
fn what_a_build_script_writes_into_the_source_counts() {
    let sandbox = Sandbox::library("pub mod made; #[test] fn is_one() { assert_eq!(made::N, 1) }");
    let script = r#"fn main() {
        println!("cargo:rerun-if-changed=one.txt");
        let text = format!("pub const N: u8 = {};", std::fs::read_to_string("one.txt").unwrap());
        if std::fs::read_to_string("src/made.rs").unwrap() != text {
            std::fs::write("src/made.rs", text).unwrap();
        }
    }"#;
    sandbox.write("build.rs", script).write("one.txt", "1");
    assert_eq!(ran(sandbox.write("src/made.rs", "pub const N: u8 = 1;"), "", 0), "is_one");
    assert_eq!(ran(sandbox.write("one.txt", "2"), "", 100), "is_one");
}

#[test]
fn members_do_not_stand_in_for_each_other() {
    let sandbox = Sandbox::empty();
    sandbox
        .write("Cargo.toml", "[workspace]\nmembers = ['alloc', 'user', 'other']\nresolver = '2'");
    package(&sandbox, "alloc", "links = 'z'", "pub fn one() -> u8 { 1 }");
    sandbox.write("alloc/build.rs", "fn main() { println!(\"cargo:root=x\") }");
    package(&sandbox, "user", "[dependencies]\nalloc.path = '../alloc'", "");
    sandbox.write("user/build.rs", "fn main() { std::env::var(\"DEP_Z_ROOT\").unwrap(); }");
    sandbox.write("user/tests/all.rs", "#[test] fn uses() { assert_eq!(alloc::one(), 1) }");
    package(&sandbox, "other", "", "");
    let examples = ["alloc", "other"].map(|name| format!("{name}/examples/demo.rs"));
    examples.iter().for_each(|path| _ = sandbox.write(path, "fn main() {}"));
    assert_eq!(ran(&sandbox, "", 0), "uses");

    // Cargo runs both build scripts again, though nothing has changed for them.
    sandbox.write("alloc/build.rs", sandbox.read("alloc/build.rs"));
    assert_eq!(ran(sandbox.write("other/src/lib.rs", "#[test] fn new() {}"), "", 0), "new");
    for path in &examples {
        sandbox.write(path, "broken").covrel("run --changed").exits(101);
        sandbox.write(path, "fn main() {}").covrel("run --changed").succeeds();
    }
    assert_eq!(ran(sandbox.edit("alloc/src/lib.rs", "{ 1 }", "{ 2 }"), "", 100), "uses");
}

#[test]
fn a_test_that_starts_an_example_gets_it_built() {
    let sandbox = collected();
    sandbox.write("examples/show.rs", "fn main() { assert_eq!(one::one(), 1) }");
    assert_eq!(ran(&sandbox, "", 0), "");
    remove_builds(&sandbox);
    let test = r#"#[test] fn starts() {
        let example = std::env::current_exe().unwrap().with_file_name("../examples/show");
        assert!(std::process::Command::new(example).status().unwrap().success());
    }"#;
    assert_eq!(ran(sandbox.write("tests/third.rs", test), "", 0), "starts");
    assert_eq!(ran(sandbox.edit("examples/show.rs", "1)", "2)"), "", 100), "starts");
}

#[test]
fn slow_builds_come_in_waves_and_a_failure_or_a_budget_spares_the_rest() {
    let mut sandbox = Sandbox::library(LIBRARY);
    for number in 0..5 {
        let call = if number == 3 {
            "assert_eq!(one::one(), 1)"
        } else {
            "std::hint::black_box(one::Unused(1));"
        };
        sandbox
            .write(&format!("tests/t{number}.rs"), format!("#[test] fn t{number}() {{ {call} }}"));
    }
    // The first build is slow, and that is what later ones go by.
    let script =
        "case \"$*\" in *--emit=dep-info*--test*) echo $CARGO_CRATE_NAME >> target/compiled
        [ -e target/quick ] || sleep 2;; esac\nexec \"$@\"";
    sandbox.script("rustc-log", script);
    sandbox.set("RUSTC_WRAPPER", sandbox.path("rustc-log").to_str().unwrap());
    sandbox.covrel("run --changed --build-jobs=8").succeeds();
    let store = sandbox.store_bytes();
    sandbox.write("target/quick", "").edit("src/lib.rs", "pub u8", "pub u16");
    compiled(&sandbox);

    sandbox.edit("src/lib.rs", "    1\n", "    2\n");
    assert_eq!(ran(&sandbox, "--test-threads=1 --budget=1", 100), "t3");
    assert_eq!(compiled(&sandbox), "one t3");
    sandbox.write("target/covrel/store.db", &store);
    let stopped = sandbox.covrel("run --changed --test-threads=1");
    stopped.exits(100).says("built 1 test binary and skipped 5");

    sandbox.write("target/covrel/store.db", &store);
    assert_eq!(ran(&sandbox, "--test-threads=1", 100), "t0 t1 t2 t3 t4");
    assert_eq!(ran(&sandbox, "--test-threads=1", 100), "t3");
}

#[test]
fn an_optimized_build_is_proved_by_inputs_and_by_code_alone() {
    let sandbox = collected();
    assert_eq!(ran(&sandbox, "--release", 0), "of_one of_twice");
    compiled(&sandbox);
    assert_eq!(ran(sandbox.edit("src/lib.rs", "x + x", "x + x + x"), "--release", 100), "of_twice");
    assert_eq!(compiled(&sandbox), "first one second");
}

#[test]
fn the_first_use_of_a_dependency_reaches_every_binary() {
    let sandbox = Sandbox::library("pub fn bytes() -> Vec<u8> { vec![] }\npub fn idle() {}");
    sandbox.write("Cargo.toml", manifest("one") + "\n[dependencies]\njson.path = 'json'\n");
    let json = "pub struct Value;
        impl PartialEq<Value> for u8 { fn eq(&self, _: &Value) -> bool { true } }
        #[macro_export] macro_rules! nothing { () => {} }";
    package(&sandbox, "json", "", json);
    sandbox.write("tests/first.rs", "#[test] fn empty() { assert!(one::bytes() == []) }");
    sandbox.covrel("run --changed").succeeds();
    sandbox.edit("src/lib.rs", "idle() {}", "idle() { json::nothing!(); }");
    sandbox.covrel("run --changed").exits(101).says("type annotations needed");
}

#[test]
fn code_that_only_our_build_has_is_compared_too() {
    let sandbox = Sandbox::library("#[cfg(coverage)] pub fn one() -> u8 { 1 }");
    sandbox.write("tests/first.rs", "#[test] fn of_one() { assert_eq!(one::one(), 1) }");
    assert_eq!(ran(&sandbox, "--cfg-coverage", 0), "of_one");
    assert_eq!(ran(sandbox.edit("src/lib.rs", "{ 1 }", "{ 2 }"), "--cfg-coverage", 100), "of_one");
}

#[test]
fn a_compiler_whose_expansion_we_cannot_read_skips_less_and_says_so() {
    let mut sandbox = Sandbox::library(LIBRARY);
    sandbox.script("garbler", "case \"$*\" in *unpretty*) echo '} {'; exit;; esac\nexec \"$@\"");
    sandbox.set("RUSTC_WRAPPER", sandbox.path("garbler").to_str().unwrap());
    sandbox.write("tests/first.rs", "#[test] fn of_one() { assert_eq!(one::one(), 1) }");
    sandbox.covrel("run --changed").succeeds().says("we cannot read what this compiler prints");
    assert_eq!(ran(sandbox.edit("src/lib.rs", "    1\n", "    2\n"), "", 100), "of_one");
}

#[test]
fn a_dependency_counts_with_what_it_inherits_from_a_workspace_of_its_own() {
    let mut sandbox = Sandbox::empty();
    let dependency = "[dependencies]\nmid.path = '../other/mid'\n";
    package(&sandbox, "app", dependency, "#[test] fn one() { assert_eq!(mid::n(), 1) }");
    let header = |name| format!("package = {{ name = '{name}', edition = '2021' }}\n");
    sandbox
        .write(
            "other/mid/Cargo.toml",
            header("mid") + "lints.workspace = true\ndependencies.low.workspace = true",
        )
        .write("other/mid/src/lib.rs", "pub fn n() -> u8 { low::N } fn idle() {}")
        .write("other/low/Cargo.toml", header("low") + "features.two = []")
        .write("other/low/src/lib.rs", "pub const N: u8 = 1 + cfg!(feature = \"two\") as u8;")
        .write(
            "other/Cargo.toml",
            "[workspace]\nmembers = ['mid']\nlints.rust.dead_code = 'allow'\n\
            dependencies.low = { path = 'low', features = [] }",
        );
    sandbox.run_in("app");
    assert_eq!(ran(&sandbox, "", 0), "one");
    sandbox.edit("other/Cargo.toml", "[]", "['two']");
    assert_eq!(ran(&sandbox, "", 100), "one");
    sandbox.edit("other/Cargo.toml", "['two']", "[]").edit("other/Cargo.toml", "allow", "deny");
    sandbox.covrel("run --changed").exits(101).says("never used");
}

#[test]
fn a_second_file_for_one_module_fails_a_job_without_a_target_directory() {
    let sandbox = Sandbox::library("mod inner; #[test] fn one() {}");
    assert_eq!(ran(sandbox.write("src/inner.rs", ""), "", 0), "one");
    remove_builds(sandbox.write("src/inner/mod.rs", ""));
    sandbox.covrel("run --changed").exits(101).says("E0761");
}
