//! How far edits reach, from the real compiler's expansions.

use std::ffi::OsString;

use super::libraries::{ChangedNames, Edits};
use crate::llvm::code::PathPrefixes;
use crate::model::Key;
use crate::model::outline::{Survey, Word};
use crate::toolchain::expansion;

const LIBRARY: &str = r#"
    //! A crate.
    macro_rules! shadowing { ($value:expr) => {{ let x = 2; $value }} }
    macro_rules! items { ($($item:item)*) => { $($item)* } }
    items! {
        /// A shop.
        #[derive(Clone, Debug)]
        pub struct Shop { /** Its size. */ size: u8 }
    }
    pub mod till {
        use std::cmp::min as pick;
        pub fn sum(a: u8) -> u8 { let _ = std::pin::pin!(a); a + 10 }
        pub fn least() -> u8 { pick(1, 2) }
        pub const FEE: u8 = 16;
        pub fn spend(a: u8) { drop(a) }
        pub fn rounded(a: &u8) -> u8 { a.clone() }
        pub mod drawer { pub fn count(a: &u8) -> u8 { a.clone() } }
        pub mod safe { pub fn locked() { use super::{*}; } }
        impl crate::Shop { pub fn open<T>(&self, _: &'static T) -> u8 { 11 } }
    }
    pub trait Price { fn price(&self) -> u8 { 12 } }
    pub struct Sized<const N: usize>;
    impl<const N: usize> Sized<N> { const FITS: () = assert!(N > 0); }
    pub fn hygienic() -> u8 { let x = 1; shadowing!(x) }
    pub fn checked<const N: usize>() { let _ = 13; }
    pub fn total() -> u8 { Shop { size: LIMIT }.price() }
    impl Price for Shop {}
    const LIMIT: u8 = 14;
    const ROWS: usize = 15;
    pub struct Table([u8; ROWS]);
    pub const fn width() -> u8 { 20 }
    pub static DOUBLE: u8 = 2 * width();
    pub async fn job() -> u8 { 21 }
    pub use job as task;
    pub async fn shift() { job().await; }
    pub fn opaque() -> Option<impl Copy> { Some(22) }
    #[inline(always,)] pub fn inlined() -> u8 { 23 }
    #[no_mangle] pub fn exported() -> u8 { 24 }
    pub fn nesting() { impl From<Table> for u8 { fn from(_: Table) -> u8 { 25 } } }
    pub trait Service { async fn call(&self) -> u8 { 26 } }
    impl<const N: usize> Sized<N> { const IS_LARGE: bool = size_of::<[u8; N]>() > 64; }
    pub fn boxes<const N: usize>() -> bool { Sized::<N>::IS_LARGE && true }
    const _: () = { impl Shop { pub fn derived() -> u8 { 27 } } };
"#;

const NAMES: [&str; 22] = [
    "sum", "least", "open", "price", "hygienic", "total", "LIMIT", "width", "DOUBLE", "job",
    "task", "shift", "opaque", "inlined", "derived", "boxes", "fresh", "FEE", "spend", "rounded",
    "count", "locked",
];

fn survey(source: &str) -> Survey {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("app.rs");
    fs_err::write(&file, source).unwrap();
    let words = ["rustc", "--crate-name", "app", "--edition=2021", "--crate-type=lib"];
    let rustc: Vec<OsString> = words.into_iter().map(Into::into).chain([file.into()]).collect();
    expansion::survey(&rustc, &PathPrefixes::default()).unwrap()
}

/// The items that an edit makes compile to other code, then `/`, then the names that reach dependents.
fn reach(before: &Survey, from: &str, to: &str) -> Option<String> {
    assert!(LIBRARY.contains(from), "{from}");
    reach_among(&NAMES, before, &LIBRARY.replacen(from, to, 1))
}

fn reach_among(names: &[&str], before: &Survey, edited_source: &str) -> Option<String> {
    let after = survey(edited_source);
    let key = Key::from_secret(b"a key");
    let [then, now] = [before, &after].map(|survey| survey.outline.sealed(&key));
    let edits = Edits::between(&then, &now, &after, &ChangedNames::default()).ok()?;
    let all = then.items.iter().map(|_| true).collect();
    let edited: Vec<Word> = edits.among(&all).map(|at| then.items[at].name).collect();
    let edited = names.iter().copied().filter(|name| edited.contains(&Word::new(name)));
    let named = names.iter().copied().filter(|name| edits.names.any_among(&[Word::new(name)]));
    Some(edited.chain(["/"]).chain(named).collect::<Vec<_>>().join(" "))
}

fn check(cases: &[(&str, &str, &str)]) {
    let before = survey(LIBRARY);
    for (from, to, expected) in cases {
        assert_eq!(reach(&before, from, to).as_deref(), Some(*expected), "{from} to {to}");
    }
}

#[test]
fn comments_and_layout_are_no_edit() {
    check(&[
        ("//! A crate.", "// Remark.\n//! A library.\n//! More.", "/"),
        ("/// A shop.", "/// A store.\n/// More.", "/"),
        ("/** Its size. */", "", "/"),
        ("a + 10", "a // Remark.\n +\n 10", "/"),
    ]);
}

#[test]
fn an_edited_body_reaches_only_those_who_run_it() {
    check(&[
        ("a + 10", "{ const ONE: u8 = 1; fn inner() {} println!(); a }", "sum /"),
        ("{ 11 }", "{ 0 }", "open /"),
        ("{ 12 }", "{ 0 }", "price /"),
        ("&& true", "&& false", "boxes /"),
        ("{ 27 }", "{ 0 }", "derived /"),
        // This expands to the same text, in which `x` is another variable.
        ("shadowing!(x)", "({ let x = 2; x })", "hygienic /"),
    ]);
}

#[test]
fn what_callers_can_see_into_reaches_those_who_name_it() {
    check(&[
        ("= 14", "= 0", "total LIMIT /"),
        ("{ 20 }", "{ 0 }", "width DOUBLE / width DOUBLE"),
        ("{ 21 }", "{ 0 }", "job task shift / job task shift"),
        ("(22)", "(0)", "opaque / opaque"),
        ("{ 23 }", "{ 0 }", "inlined / inlined"),
        ("sum(a: u8)", "sum(mut a: u8)", "sum / sum"),
    ]);
}

#[test]
fn a_new_name_reaches_those_who_mention_it() {
    check(&[
        ("const LIMIT", "pub fn fresh() {} const LIMIT", "/ fresh"),
        ("const LIMIT", "impl Shop { fn price(&self) -> u8 { 2 } } const LIMIT", "total /"),
    ]);
}

#[test]
fn an_import_reaches_what_names_it_and_what_a_trait_could_change() {
    check(&[
        ("use std::cmp::min", "use std::borrow::Borrow; use std::cmp::min", "rounded locked /"),
        (
            "use std::cmp::min",
            "use std::mem::forget as drop; use std::cmp::min",
            "spend rounded locked /",
        ),
        ("min as", "max as", "sum least open FEE spend rounded locked / FEE"),
    ]);
}

#[test]
fn anything_else_reaches_everyone() {
    let before = survey(LIBRARY);
    let numbers = ["15", "24", "25", "26"].map(|number| (number, "1"));
    let others = [
        ("let x = 2", "let y = 2"),
        ("job as task", "shift as task"),
        ("use std::cmp::min", "use std::cmp::*; use std::cmp::min"),
        ("impl Price for Shop {}", "impl Price for Shop {} impl Price for u8 {}"),
        ("let _ = 13;", "const { assert!(N > 0) }"),
        ("let _ = 13;", "Sized::<N>::FITS"),
        ("let _ = 13;", "impl Drop for Shop { fn drop(&mut self) {} }"),
        ("a + 10", "#[used] #[link_section = \".init_array\"] static HOOK: usize = 0; a"),
    ];
    for (from, to) in numbers.into_iter().chain(others) {
        assert_eq!(reach(&before, from, to), None, "{from} to {to}");
    }
}

const TYPES: &str = r#"
    #[derive(Clone)]
    pub struct Coin { pub value: u8 }
    impl Coin { pub fn new() -> Self { Self { value: 1 } } }
    pub struct Purse(Option<Coin>);
    impl Default for Purse { fn default() -> Self { Self(None) } }
    pub struct Mint;
    impl Iterator for Mint { type Item = Money; fn next(&mut self) -> Option<Self::Item> { None } }
    pub type Money = Coin;
    pub use Purse as Wallet;
    pub fn earn() -> Money { Coin::new() }
    pub fn spend() { earn(); }
    pub enum Side { Heads }
    pub use Side::Heads;
    pub struct Bank(u16);
    impl Bank { pub fn open() {} }
    pub fn idle() {}
    /* more */
"#;

/// Like [`reach`], for [`TYPES`] with `more` items both before and after the edit.
fn reach_of_type(more: &str, from: &str, to: &str) -> Option<String> {
    const NAMES: &str = "Coin new clone Purse default Mint next Money Wallet earn spend Side Heads \
        Bank open idle Note";
    let source = TYPES.replace("/* more */", more);
    assert!(source.contains(from), "{from}");
    let names: Vec<&str> = NAMES.split(' ').collect();
    reach_among(&names, &survey(&source), &source.replacen(from, to, 1))
}

#[test]
fn a_changed_type_reaches_all_that_can_hold_a_value_of_it() {
    let of_coin = "Coin new clone Purse default Mint next Money Wallet earn spend / \
        Coin Purse Mint Money Wallet earn";
    let new_type = "pub struct Note; impl Note { pub fn new() {} } impl Default for Note { \
        fn default() -> Self { Note } } pub fn idle";
    for (from, to, expected) in [
        ("value: u8", "value: u16", of_coin),
        ("#[derive(Clone)]", "#[derive(Clone, Copy)]", of_coin),
        ("{ Heads }", "{ Heads, Tails }", "Side Heads / Side Heads"),
        ("pub struct Bank", "#[deprecated] pub struct Bank", "Bank open / Bank"),
        (
            "pub fn idle",
            "impl Drop for Bank { fn drop(&mut self) {} } pub fn idle",
            "Bank open / Bank",
        ),
        // Namesakes in one module share a path, so the old `new` and `default` count as edited too.
        ("pub fn idle", new_type, "new default / Note"),
    ] {
        assert_eq!(reach_of_type("", from, to).as_deref(), Some(expected), "{from} to {to}");
    }
}

#[test]
fn a_type_that_code_can_get_without_a_changed_name_reaches_everyone() {
    for more in [
        "pub trait Lend { fn lend() -> Bank; }",
        "pub trait Lend<T> {} impl Lend<Bank> for u8 {}",
        "pub trait Lend<T> {} impl<Mint> Lend<Bank> for Mint {}",
        "pub trait Lend<T> {} type Byte = u8; impl Lend<Bank> for Byte {}",
        "pub trait Lend<T> {} use std::io::Error; impl Lend<Bank> for Error {} mod other { struct Error; }",
        "pub trait Lend<T> {} const _: () = { struct String; }; impl Lend<Bank> for String {}",
        "pub trait Lend<T> {} struct Error; const _: () = { use std::io::*; impl Lend<Bank> for Error {} };",
        "pub enum Vault { Full(Bank) } pub use Vault::*;",
        "#[used] static HOOK: Option<Bank> = None;",
        "impl Bank { #[no_mangle] fn exported() {} }",
    ] {
        assert_eq!(reach_of_type(more, "Bank(u16)", "Bank(u32)"), None, "{more}");
    }
    let with_impl = "Bank([u8; { impl Drop for Mint { fn drop(&mut self) {} } 1 }])";
    assert_eq!(reach_of_type("", "Bank(u16)", with_impl), None);
}

#[test]
fn a_generic_method_is_followed_by_its_own_name_only_while_its_type_is_the_same() {
    let source =
        "pub struct Jar<T>(T, u8); impl<T> Jar<T> { pub fn new(it: T) -> Self { Self(it, 1) } }";
    let before = survey(source);
    let reaches_callers_of_any_new = |edited: &str| {
        let after = survey(edited);
        let edits =
            Edits::between(&before.outline, &after.outline, &after, &ChangedNames::default());
        edits.unwrap().may_have_dead_instance(&[Word::new("new")], &Default::default())
    };
    let with_other_body = source.replace("it, 1", "it, 2");
    assert!(reaches_callers_of_any_new(&with_other_body));
    assert!(!reaches_callers_of_any_new(&with_other_body.replace("u8", "u16")));
}

/// The edits between two versions of a whole library.
fn edits_between(before: &str, after: &str) -> Edits {
    let after = survey(after);
    Edits::between(&survey(before).outline, &after.outline, &after, &ChangedNames::default())
        .unwrap()
}

#[test]
fn a_new_type_can_hide_a_trait_that_a_glob_gives() {
    let source = "trait Far { fn not(&self) {} } impl Far for u8 {} pub fn elsewhere() { 0u8.not() }
        pub mod bits { use {crate::Far, std::ops::*}; pub fn flip() { 0u8.not(); } pub fn idle() {} /* more */ }";
    let with = |more: &str| source.replace("/* more */", more);
    let reach = |before: &str, after: &str| {
        reach_among(&["flip", "idle", "elsewhere", "*"], &survey(&with(before)), &with(after))
    };
    assert_eq!(reach("", "struct Not;").unwrap(), "flip /");
    assert_eq!(reach("pub type Not = u8;", "").unwrap(), "flip / *");
    assert_eq!(reach("struct Other;", "pub(crate) struct Other;").unwrap(), "flip /");
    assert_eq!(reach("pub struct Other;", "pub struct Other(u8);").unwrap(), "/");
}

#[test]
fn a_name_that_is_not_public_can_clash_in_a_reexported_glob() {
    let source = "mod a { pub fn f() {} pub mod c { pub use super::*; } /* in a */ }
        mod b { pub struct B; /* in b */ } pub use {a::*, b::*};";
    for (place, more, is_exported) in [
        ("/* in b */", "pub(crate) fn max() {}", true),
        ("/* in a */", "use std::cmp::max;", true),
        ("/* in b */", "impl B { fn max() {} }", false),
    ] {
        let edits = edits_between(source, &source.replace(place, more));
        assert_eq!(edits.names.any_among(&[Word::new("max")]), is_exported, "{more}");
    }
}

#[test]
fn a_body_is_read_for_what_it_is_however_it_is_written() {
    let source = "pub struct W<F>(F);
        impl<F> W<F> where F: for<'a> Fn(&'a str) { pub const fn width() -> u8 { 11 } }
        pub fn inlined() -> u8 { #![inline(always)] 12 }
        macro_rules! first { ($a:expr, $b:expr) => { $a } }
        macro_rules! second { ($a:expr, $b:expr) => { $b } }
        macro_rules! define { ($a:ident, $pick:ident) => {
            pub fn picked($a: u8, x: u8) -> u8 { $pick!($a, x) }
            pub const PICKED: fn(u8, u8) -> u8 = |$a, x| $pick!($a, x);
        } }
        define!(x, first);";
    let before = survey(source);
    for (from, to, expected) in [
        ("11", "1", Some("width / width")),
        ("12", "1", Some("inlined / inlined")),
        ("x, first", "x, second", Some("picked PICKED / PICKED")),
        ("12", "fn hook() { #![no_mangle] } 12", None),
    ] {
        let names = ["width", "inlined", "picked", "PICKED"];
        let found = reach_among(&names, &before, &source.replace(from, to));
        assert_eq!(found.as_deref(), expected, "{from} to {to}");
    }
}

#[test]
fn an_edited_function_whose_instance_can_fail_reaches_all_that_name_it() {
    let source = "fn check<const N: usize>() { const { assert!(N < 4) } }
        fn step<const N: usize>() { check::<N>() }
        #[inline] pub fn inlined() { step::<1>() }
        mod inner { pub fn make<const N: usize>() { 2; } } pub use inner::make as build;";
    for (from, to, name, is_exported) in [
        ("<1>", "<9>", "inlined", true),
        ("2;", "crate::step::<N>()", "build", true),
        ("2;", "3;", "build", false),
    ] {
        let edits = edits_between(source, &source.replace(from, to));
        assert_eq!(edits.names.any_among(&[Word::new(name)]), is_exported, "{to}");
    }
}

#[test]
fn an_import_counts_among_the_macros_only_if_a_reexport_can_lead_through_it() {
    let source =
        "pub mod old { pub use std::vec as get; } pub mod new { pub use std::format as get; }
        use old as inner; use inner as backend; pub use backend::get; use std::cmp::min as pick;";
    let macros = |from, to| survey(&source.replace(from, to)).outline.macros;
    let before = macros("min", "min");
    assert_ne!(macros("use old as", "use new as"), before);
    assert_eq!(macros("min", "max"), before);
}
