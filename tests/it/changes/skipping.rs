//! A test binary that contains no edited code is not built, and nothing else shows that.

use super::log::ran;
use crate::support::{Sandbox, manifest};

const LIBRARY: &str = "pub fn one() -> u8 {\n    1\n}\n\
    pub fn twice<T: std::ops::Add<Output = T> + Copy>(x: T) -> T {\n    x + x\n}\n\
    #[cfg(not(test))]\npub fn outside() -> u8 {\n    3\n}\n";

fn collected() -> Sandbox {
    let sandbox = Sandbox::library(LIBRARY);
    let first = r#"#[test] fn of_one() {
        assert_eq!(one::one() + one::outside(), 4);
        assert!(!std::path::Path::new("poison").exists());
    }"#;
    sandbox.write("tests/first.rs", first);
    sandbox.write("tests/second.rs", "#[test] fn of_twice() { assert_eq!(one::twice(2), 4) }");
    assert_eq!(ran(&sandbox, "", 0), "of_one of_twice");
    sandbox
}

#[test]
fn only_a_binary_with_an_edited_body_is_built() {
    let sandbox = collected();
    sandbox.edit("src/lib.rs", "pub fn one", "/// One.\npub fn one");
    sandbox.covrel("run --changed").succeeds().says("the build of 2 of 3 test binaries");

    sandbox.edit("src/lib.rs", "x + x", "x + x + x");
    sandbox.covrel("run --changed").exits(100).says("the build of 1 of 3").says("of_twice");

    // Each binary is compared with the library that it was built from, however many edits ago.
    sandbox.edit("src/lib.rs", "x + x + x", "x + x").edit("src/lib.rs", "    1\n", "    2\n");
    assert_eq!(ran(&sandbox, "", 100), "of_one");
}

#[test]
fn a_skipped_binary_is_built_before_it_runs_or_is_reported() {
    let sandbox = collected();
    sandbox.edit("src/lib.rs", "pub fn one", "\n\npub fn one").write("poison", "");
    sandbox.covrel("run --changed").exits(100).says("the build of 1 of 3").says("of_one");
    fs_err::remove_file(sandbox.path("poison")).unwrap();

    sandbox.edit("src/lib.rs", "pub fn one", "\npub fn one");
    sandbox.covrel("run --changed").succeeds().says("the build of 2 of 3");
    let report = || sandbox.covrel("report --format lcov").succeeds().stdout.clone();
    let after_skips = report();
    sandbox.covrel("clean").succeeds();
    assert_eq!(after_skips, report());
}

#[test]
fn a_skip_hides_no_error_of_the_compiler() {
    let sandbox =
        Sandbox::library("pub async fn job() { let held = 1; async {}.await; _ = &held }");
    let test = "fn _check() { fn send(_: impl Send) {} send(one::job()) }\n#[test] fn idle() {}";
    sandbox.write("tests/first.rs", test).covrel("run --changed").succeeds();
    sandbox.edit("src/lib.rs", "held = 1", "held = std::rc::Rc::new(1)");
    sandbox.covrel("run --changed").exits(101).says("cannot be sent between threads");
}

#[test]
fn an_edit_is_followed_through_other_libraries_and_their_macros() {
    let sandbox =
        Sandbox::library("pub use maker::number; pub fn get<T>() -> u8 { base::get::<T>() }");
    let dependencies = "\n[dependencies]\nbase.path = 'base'\nmaker.path = 'maker'\n";
    sandbox.write("Cargo.toml", manifest("one") + dependencies);
    sandbox.write("base/Cargo.toml", "package = { name = 'base', edition = '2021' }");
    sandbox.write("base/src/lib.rs", "pub fn get<T>() -> u8 { 1 }");
    let maker = "package = { name = 'maker', edition = '2021' }\nlib.proc-macro = true";
    sandbox.write("maker/Cargo.toml", maker).write(
        "maker/src/lib.rs",
        r#"use proc_macro::TokenStream;
        #[proc_macro] pub fn number(_: TokenStream) -> TokenStream { "1".parse().unwrap() }"#,
    );
    sandbox.write("tests/first.rs", "#[test] fn gets() { assert_eq!(one::get::<()>(), 1) }");
    sandbox.write("tests/second.rs", "#[test] fn expands() { assert_eq!(one::number!(), 1) }");
    assert_eq!(ran(&sandbox, "", 0), "expands gets");
    assert_eq!(ran(sandbox.edit("base/src/lib.rs", "{ 1 }", "{ 2 }"), "", 100), "gets");
    assert_eq!(ran(sandbox.edit("maker/src/lib.rs", "\"1\"", "\"2\""), "", 100), "expands gets");
}

#[test]
fn an_optimized_build_skips_nothing() {
    let sandbox = collected();
    assert_eq!(ran(&sandbox, "--release", 0), "of_one of_twice");
    sandbox.edit("src/lib.rs", "    1\n", "    2\n");
    sandbox.covrel("run --changed --release").exits(100).never_says("the build of");
}

#[test]
fn the_first_use_of_a_dependency_reaches_every_binary() {
    let sandbox = Sandbox::library("pub fn bytes() -> Vec<u8> { vec![] }\npub fn idle() {}");
    sandbox.write("Cargo.toml", manifest("one") + "\n[dependencies]\njson.path = 'json'\n");
    sandbox.write("json/Cargo.toml", "package = { name = 'json', edition = '2021' }").write(
        "json/src/lib.rs",
        "pub struct Value; impl PartialEq<Value> for u8 { fn eq(&self, _: &Value) -> bool { true } }
        #[macro_export] macro_rules! nothing { () => {} }",
    );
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
