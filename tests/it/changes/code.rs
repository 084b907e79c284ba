//! Edits that only the compiled code shows. In each crate a test depends on one thing, so many edits
//! can be made at once, and each must bring its own test and no other.

use super::affected;
use crate::support::{ADD, Sandbox, manifest};

/// A library with the procedural macros of [`MACROS`].
fn with_macros(source: &str) -> Sandbox {
    let sandbox = Sandbox::library(source);
    sandbox.write("Cargo.toml", manifest("one") + "[dependencies]\nmacros.path = 'macros'\n");
    sandbox.write("macros/Cargo.toml", manifest("macros") + "[lib]\nproc-macro = true\n");
    sandbox.write("macros/src/lib.rs", MACROS);
    sandbox
}

/// Each makes its output from text, so that no span leads back to the source.
const MACROS: &str = r##"use proc_macro::TokenStream as Tokens;
#[proc_macro_attribute] pub fn respan(_: Tokens, item: Tokens) -> Tokens { item.to_string().parse().unwrap() }
#[proc_macro_attribute] pub fn given(name: Tokens, item: Tokens) -> Tokens {
    format!("#[test] fn uses_{name}() {{ {item} case({name}()) }}").parse().unwrap()
}
#[proc_macro_derive(Says)] pub fn says(item: Tokens) -> Tokens {
    format!("const SAID: bool = {};", item.to_string().contains("kindly")).parse().unwrap()
}
#[proc_macro] pub fn count(_: Tokens) -> Tokens {
    std::fs::read_dir("pages").unwrap().count().to_string().parse().unwrap()
}
#[proc_macro] pub fn size(_: Tokens) -> Tokens {
    std::fs::read("size.txt").unwrap().len().to_string().parse().unwrap()
}"##;

fn edit_all(sandbox: &Sandbox, edits: &[(&str, &str)]) -> String {
    edits.iter().for_each(|(old, new)| _ = sandbox.edit("src/lib.rs", old, new));
    affected(sandbox, "--changed")
}

#[test]
fn code_that_macros_make_or_that_has_no_counters_is_compared() {
    let sandbox = with_macros(
        r#"#[macros::respan] async fn later() -> u8 { 10 }
        #[test] fn wrapped() { let _ = std::pin::pin!(later()).poll(&mut Context::from_waker(Waker::noop())); }
        use std::{future::Future, task::{Context, Waker}};
        struct Odd(u8);
        #[automatically_derived] impl Default for Odd { fn default() -> Self { Odd(21) } }
        #[test] fn derived() { Odd::default(); }
        fn fixture() -> u8 { 30 }
        #[macros::given(fixture)] fn case(_: u8) {}
        /// Asks kindly.
        #[derive(macros::Says)] struct Asker;
        #[test] fn documented() { assert!(std::hint::black_box(SAID)); }
        struct Guard; type Alias = Guard;
        #[test] fn dropped() { let _own = Guard; }
        #[test] fn attribute() {}
        static TABLE: [fn() -> u8; 2] = [left, right]; fn left() -> u8 { 1 } fn right() -> u8 { 2 }
        #[test] fn table() { TABLE[std::hint::black_box(0)](); }
        #[test] fn other_entry() { TABLE[std::hint::black_box(1)](); }
        #[repr(u8)] #[derive(Clone, Copy)] enum Level { Low = 40 }
        #[test] fn discriminant() { std::hint::black_box(Level::Low); }
        struct Packet { _tag: u16 }
        #[test] fn layout() { std::hint::black_box(size_of::<Packet>()); }
        #[test] fn line() { std::hint::black_box(line!()); }
        #[test] fn spared() { assert_eq!(1 + 1, 2); }"#,
    );
    sandbox.write("pages/a", "").write("size.txt", "").covrel("collect").succeeds();
    let edits = [
        ("{ 10 }", "{ 11 }"),
        ("Odd(21)", "Odd(22)"),
        ("{ 30 }", "{ 31 }"),
        ("kindly", "rudely"),
        (
            "type Alias = Guard;",
            "type Alias = Guard; impl Drop for Alias { fn drop(&mut self) {} }",
        ),
        ("fn attribute", "#[should_panic]\nfn attribute"),
        ("left() -> u8 { 1 }", "left() -> u8 { 3 }"),
        ("Low = 40", "Low = 41"),
        ("u16", "u32"),
    ];
    assert_eq!(
        edit_all(&sandbox, &edits),
        "attribute derived discriminant documented dropped layout line table uses_fixture wrapped"
    );
    let why = sandbox.covrel("why derived").succeeds().stdout.clone();
    assert!(
        why.contains(
            "runs `one::derived`, which uses `<one::Odd as core::default::Default>::default`"
        ),
        "{why}"
    );
    assert!(sandbox.covrel("why spared").succeeds().stdout.contains("is left out"));
    sandbox.covrel("why sparred").exits(2).says("the nearest are `spared`");
}

#[cfg(target_os = "linux")]
#[test]
fn what_a_macro_reads_without_telling_cargo_is_built_again() {
    let sandbox = with_macros(
        "#[test] fn counts() { assert_eq!(macros::count!(), 1); }
        #[test] fn sizes() { assert_eq!(macros::size!(), 0); }",
    );
    sandbox.write("pages/a", "").write("size.txt", "").covrel("collect").succeeds();
    sandbox.covrel("select --changed").succeeds().never_says("Finished");
    sandbox
        .write("pages/b", "")
        .covrel("select --changed")
        .succeeds()
        .says("without telling cargo");
    assert_eq!(affected(&sandbox, "--changed"), "counts");
    assert_eq!(affected(sandbox.write("size.txt", "more"), "--changed"), "counts sizes");
}

#[cfg(target_os = "linux")]
#[test]
fn a_macro_that_a_dependency_passes_on_is_watched_too() {
    let sandbox = with_macros("#[test] fn counts() { assert_eq!(facade::count!(), 1); }");
    sandbox.edit("Cargo.toml", "macros.path = 'macros'", "facade.path = 'facade'");
    sandbox.write(
        "facade/Cargo.toml",
        manifest("facade") + "[dependencies]\nmacros.path = '../macros'",
    );
    sandbox.write("facade/src/lib.rs", "pub use macros::count;");
    sandbox.write("pages/a", "").covrel("collect").succeeds();
    assert_eq!(affected(sandbox.write("pages/b", ""), "--changed"), "counts");
}

#[test]
fn a_workspace_in_folders_named_like_the_compilers_is_compared() {
    let (mut sandbox, root) = (Sandbox::empty(), "libstd-mine/lib/rustlib");
    let (source, tests) =
        (format!("{root}/src/lib.rs"), "#[test] fn adds() { add(1, 1); } #[test] fn idle() {}");
    sandbox
        .write(&format!("{root}/Cargo.toml"), manifest("one"))
        .write(&source, format!("{ADD}{tests}"));
    sandbox.run_in(root);
    sandbox.covrel("collect").succeeds();
    assert_eq!(affected(sandbox.edit(&source, "a + b", "a * b"), "--changed"), "adds");
}

#[test]
fn edits_that_change_no_executed_code_select_only_new_tests() {
    let sandbox = Sandbox::library(
        r#"pub struct Tall; impl Tall { pub fn new() -> Self { Tall } }
        pub struct Wide;
        macro_rules! case { ($name:ident) => { #[test] fn $name() { Tall::new(); } } }
        case!(first);
        #[test] fn typed() { assert!((&Tall as &dyn std::any::Any).is::<Tall>()); }
        #[test] fn depends() { dep::kept(); }
        #[test] fn located() { assert!(std::hint::black_box(Some(env!("CARGO_MANIFEST_DIR"))).unwrap().len() > 1); }
        struct Site(&'static str, Option<u32>, &'static str);
        #[test] fn traced() {
            static __CALLSITE: &Site = { static META: Site = Site(concat!("event ", file!(), ":", line!()), Some(line!()), file!()); &META };
            std::hint::black_box(&__CALLSITE);
        }"#,
    );
    sandbox.write("Cargo.toml", manifest("one") + "[dependencies]\ndep.path = 'dep'\n");
    sandbox.write("dep/Cargo.toml", manifest("dep"));
    sandbox.write("dep/src/lib.rs", "pub fn kept() {} pub fn edited() -> u8 { 1 }");
    sandbox.write("Makefile", "all:").covrel("collect").succeeds();

    let elsewhere = Sandbox::empty();
    let moved = Sandbox::copy_of(sandbox.root());
    fs_err::rename(moved.root(), elsewhere.path("a longer path")).unwrap();
    let mut elsewhere = elsewhere;
    elsewhere.write("a longer path/target/covrel/store.db", sandbox.store_bytes());
    elsewhere.edit("a longer path/src/lib.rs", "pub struct Tall", "\npub struct Tall");
    elsewhere.run_in("a longer path");
    assert_eq!(affected(&elsewhere, "--changed"), "");

    sandbox.edit("Cargo.toml", "0.1.0", "0.2.0").edit("dep/Cargo.toml", "0.1.0", "1.0.0");
    sandbox.edit("dep/src/lib.rs", "{ 1 }", "{ 2 }").write("Makefile", "all: more");
    let edits = [
        (
            "pub struct Wide;",
            "// Why.\npub struct Wide(u8);\nimpl Wide { pub fn new() -> Self { Wide(0) } }",
        ),
        ("case!(first);", "use std::io::Read as _; case!(second); case!(first);"),
    ];
    assert_eq!(edit_all(&sandbox, &edits), "second");
}

#[cfg(target_os = "linux")]
#[test]
fn what_runs_around_every_test_selects_them_all() {
    let sandbox = Sandbox::library(
        r#"extern "C" fn first() {}
        #[used] static HOOK: extern "C" fn() = first;
        #[test] fn any() {}"#,
    );
    sandbox.covrel("collect").succeeds();
    let hook = ("#[used]", "#[used] #[link_section = \".init_array\"]");
    let allocator =
        "#[global_allocator] static A: std::alloc::System = std::alloc::System; #[test]";
    for edit in
        [hook, ("first() {}", "first() { std::hint::black_box(1); }"), ("#[test]", allocator)]
    {
        assert_eq!(edit_all(&sandbox, &[edit]), "any", "{edit:?}");
        sandbox.covrel("run --changed").succeeds();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn native_code_and_all_else_that_the_build_reads_is_compared() {
    let mut sandbox = Sandbox::empty();
    sandbox.write("ws/Cargo.toml", manifest("one") + "[package.metadata]\nmark = 'a'\n");
    sandbox.write("ws/native.c", "int one(void) { return 1; }\nint two(void) { return 2; }\n");
    sandbox.write(
        "ws/build.rs",
        r#"fn main() {
            let script = "cc -c -fPIC -ffunction-sections native.c -o $OUT_DIR/n.o && ar rcs $OUT_DIR/libn.a $OUT_DIR/n.o";
            assert!(std::process::Command::new("sh").args(["-c", script]).status().unwrap().success());
            println!("cargo:rustc-link-search={}\ncargo:rustc-link-lib=static=n", std::env::var("OUT_DIR").unwrap());
            println!("cargo:rustc-env=MARKED={}", include_str!("Cargo.toml").contains("'a'"));
        }"#,
    );
    sandbox.write("above.txt", "a").write("above.rs", "pub fn three() -> u8 { 3 }").write(
        "ws/src/lib.rs",
        r#"extern "C" { fn one() -> i32; fn two() -> i32; }
        #[path = "../../above.rs"] mod above;
        #[test] fn native() { unsafe { one() }; }
        #[test] fn other_native() { unsafe { two() }; }
        #[test] fn module() { above::three(); }
        #[test] fn included() { std::hint::black_box(include_str!("../../above.txt")); }
        #[test] fn scripted() { std::hint::black_box(env!("MARKED")); }
        #[test] fn compiled_variable() { std::hint::black_box(option_env!("ONE_MODE")); }
        #[test] fn version() { std::env::var("CARGO_PKG_VERSION").unwrap(); }
        #[test] fn all_variables() { std::env::vars_os().count(); }
        #[test] fn configured() { let _ = std::env::var("ONE_SET"); }"#,
    );
    sandbox.run_in("ws");
    sandbox.covrel("collect").succeeds();
    sandbox.set("ONE_MODE", "other");
    assert_eq!(affected(&sandbox, "--changed"), "all_variables compiled_variable");
    sandbox.covrel("run --changed").succeeds();
    sandbox.write("above.txt", "b").edit("above.rs", "3", "4");
    assert_eq!(affected(&sandbox, "--changed"), "included module");
    sandbox.covrel("run --changed").succeeds();
    sandbox.edit("ws/native.c", "return 1", "return 5").edit("ws/Cargo.toml", "'a'", "'b'");
    sandbox
        .edit("ws/Cargo.toml", "0.1.0", "0.1.1")
        .write("ws/.cargo/config.toml", "env.ONE_SET = 'yes'");
    assert_eq!(affected(&sandbox, "--changed"), "all_variables configured native scripted version");
}

#[test]
fn an_optimized_build_is_followed_into_what_it_inlines() {
    let sandbox = Sandbox::library(
        "#[inline(always)] pub fn step(n: u32) -> u32 { n * 3 }
        pub struct Walk(u32);
        #[automatically_derived] impl Clone for Walk { #[inline(never)] fn clone(&self) -> Self { Walk(step(self.0)) } }
        #[test] fn inlined() { std::hint::black_box(std::hint::black_box(&Walk(1)).clone()); }
        #[test] fn folded() { assert_eq!(step(2), 6); }
        #[test] fn spared() { std::hint::black_box(1); }",
    );
    sandbox.write("Cargo.toml", manifest("one") + "[profile.test]\nopt-level = 3\n");
    sandbox.covrel("collect").succeeds();
    assert_eq!(edit_all(&sandbox, &[("n * 3", "n * 5")]), "folded inlined");
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_without_counts_depends_on_all_of_its_program() {
    let sandbox = Sandbox::library("");
    sandbox.write(
        "src/main.rs",
        "fn rare() -> u8 { 1 } fn main() { if std::env::args().count() > 1 { rare(); } }",
    );
    sandbox.write(
        "tests/cli.rs",
        r#"fn own() -> std::process::Command { std::process::Command::new(env!("CARGO_BIN_EXE_one")) }
        #[test] fn counted() { own().arg("rare").status().unwrap(); }
        #[test] fn cleared() { own().env_clear().status().unwrap(); }
        #[test] fn spared() { own().status().unwrap(); }"#,
    );
    sandbox.covrel("collect").succeeds();
    assert_eq!(
        affected(sandbox.edit("src/main.rs", "{ 1 }", "{ 2 }"), "--changed"),
        "cleared counted"
    );
}

#[test]
fn where_a_panic_lands_and_which_namesake_is_called_are_compared() {
    let sandbox = Sandbox::library(
        r#"use std::hint::black_box;
        struct Guard;
        impl Drop for Guard { #[inline(never)] fn drop(&mut self) { black_box(1); } }
        #[inline(never)] fn boom() { assert!(black_box(false)) }
        #[inline(never)] fn calm() { assert!(black_box(true)) }
        #[inline(never)] fn guarded() { let _guard = Guard; boom(); calm(); }
        #[test] fn unwinds() { let _ = std::panic::catch_unwind(guarded); }
        #[test] fn namesakes() {
            black_box({ #[inline(never)] fn own() -> &'static [&'static str] { &["x"] } own() });
            black_box({ #[inline(never)] fn own() -> &'static [&'static str] { &["y"] } own() });
        }"#,
    );
    sandbox.write("Cargo.toml", manifest("one") + "[profile.test]\nopt-level = 1\n");
    sandbox.covrel("collect").succeeds();
    let edits = [
        ("let _guard = Guard; boom();", "boom(); let _guard = Guard;"),
        (r#""y""#, r#""z""#),
        (r#""x""#, r#""y""#),
        (r#""z""#, r#""x""#),
    ];
    assert_eq!(edit_all(&sandbox, &edits), "namesakes unwinds");
}

#[test]
fn an_instance_that_moves_to_another_crate_selects_nothing() {
    let sandbox = Sandbox::library("fn own(n: u8) -> u8 { n } pub fn used() -> u8 { own(1) }\n");
    sandbox.write("tests/it.rs", "#[test] fn empty() {} #[test] fn uses() { one::used(); }");
    sandbox.covrel("collect").succeeds();
    let more = "pub fn unused(n: u32) -> String { format!(\"{n}\") } pub fn any<T>() { own(2); }\n";
    assert_eq!(edit_all(&sandbox, &[("\n", more)]), "");
}
