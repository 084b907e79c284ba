use std::process::Command;

use super::outline::Outline;

const LIBRARY: &str = r#"
    //! A crate.
    macro_rules! shadowing { ($value:expr) => {{ let x = 2; $value }} }
    macro_rules! items { ($($item:item)*) => { $($item)* } }
    use std::cmp::min as pick;
    items! {
        /// A shop.
        pub struct Shop { /** Its size. */ size: u8 }
    }
    pub mod till {
        pub fn sum(a: u8) -> u8 { let _ = std::pin::pin!(a); a + 10 }
        impl crate::Shop { pub fn _open<T>(&self, _: &'static T) -> u8 { 11 } }
    }
    pub trait Price { fn price(&self) -> u8 { 12 } }
    pub struct Sized<const N: usize>;
    impl<const N: usize> Sized<N> { const FITS: () = assert!(N > 0); }
    pub fn hygienic() -> u8 { let x = 1; shadowing!(x) }
    pub fn least() -> u8 { pick(1, 2) }
    pub fn checked<const N: usize>() { let _ = 13; }
    fn asserting<const N: usize>() { const { assert!(N > 0) } }
    fn indirect<const N: usize>() { asserting::<N>() }
    pub const fn width() -> u8 { 20 }
    pub async fn job() -> u8 { 21 }
    pub fn opaque() -> Option<impl Copy> { Some(22) }
    #[inline(always,)] pub fn inlined() -> u8 { 23 }
    #[no_mangle] pub fn exported() -> u8 { 24 }
    pub fn nesting() { impl Price for Shop { fn price(&self) -> u8 { 25 } } }
    pub static LIMIT: u8 = 26;
"#;

fn outline(source: &str) -> Outline {
    let directory = tempfile::tempdir().unwrap();
    fs_err::write(directory.path().join("app.rs"), source).unwrap();
    let mut rustc = Command::new("rustc");
    rustc.args(["app.rs", "--edition=2021", "--crate-type=lib", "-Zunpretty=expanded,hygiene"]);
    let output = rustc.env("RUSTC_BOOTSTRAP", "1").current_dir(&directory).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let expanded = String::from_utf8(output.stdout).unwrap();
    Outline::new(&expanded, "app").unwrap()
}

fn edited(from: &str, to: &str) -> Outline {
    assert!(LIBRARY.contains(from), "{from}");
    outline(&LIBRARY.replacen(from, to, 1))
}

#[test]
fn comments_and_layout_are_no_edit() {
    let before = outline(LIBRARY);
    for (from, to) in [
        ("//! A crate.", "// Remark.\n//! A library.\n//! More."),
        ("/// A shop.", "/// A store.\n/// More."),
        ("/** Its size. */", ""),
        ("a + 10", "a // Remark.\n +\n 10"),
    ] {
        assert_eq!(edited(from, to).edits_since(&before), Some(vec![]), "{to}");
    }
}

#[test]
fn an_edited_body_is_found_by_its_symbols_alone() {
    let before = outline(LIBRARY);
    let symbols = [
        "_RNvNtCs1_3app4till3sum",
        "_RINvMNtCs1_3app4tillNtB5_4Shop5__openhEB5_",
        "_RNvYNtCs2_5other4ItemNtCs1_3app5Price5price",
        "_RNvCs1_3app8hygienic",
        "_RNvNtCs2_5other4till3sum",
    ];
    let edits = [
        ("a + 10", "{ println!(); a }"),
        ("{ 11 }", "{ 0 }"),
        ("{ 12 }", "{ 0 }"),
        // This expands to the same text, in which `x` is another variable.
        ("shadowing!(x)", "({ let x = 2; x })"),
    ];
    for ((from, to), expected) in edits.into_iter().zip(symbols) {
        let after = edited(from, to);
        let [body] = after.edits_since(&before).unwrap()[..] else { panic!("{to}") };
        let has_body = |symbol: &&str| body.may_be_among(format!("\0{symbol}\0").as_bytes());
        assert_eq!(symbols.into_iter().filter(has_body).collect::<Vec<_>>(), [expected]);
    }
}

#[test]
fn what_a_dependent_can_see_is_surface() {
    let before = outline(LIBRARY);
    let numbers = ["20", "21", "22", "23", "24", "25", "26"].map(|number| (number, "0"));
    let others = [
        ("size: u8", "size: u16"),
        ("min as", "max as"),
        ("let x = 2", "let y = 2"),
        ("/// A shop.", "#[deprecated]"),
        ("let _ = 13;", "const { assert!(N > 0) }"),
        ("let _ = 13;", "Sized::<N>::FITS"),
        ("let _ = 13;", "impl Drop for Shop { fn drop(&mut self) {} }"),
        ("let _ = 13;", "indirect::<N>()"),
    ];
    for (from, to) in numbers.into_iter().chain(others) {
        assert_eq!(edited(from, to).edits_since(&before), None, "{from} to {to}");
    }
}
