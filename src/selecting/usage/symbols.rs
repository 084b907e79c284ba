//! Finding our functions by the names that compilers, debuggers and profilers give them.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::code::{Code, FunctionId};
use super::outline::unnumbered;
use crate::llvm::symbol;
use crate::text;

/// What is left of rustc's older mangling in a name that a C++ demangler has read.
const ESCAPES: [(&str, &str); 14] = [
    ("_$LT$", "<"),
    ("$LT$", "<"),
    ("$GT$", ">"),
    ("$RF$", "&"),
    ("$BP$", "*"),
    ("$LP$", "("),
    ("$RP$", ")"),
    ("$C$", ","),
    ("$u20$", " "),
    ("_$u7b$", "{"),
    ("$u7b$", "{"),
    ("$u7d$", "}"),
    ("$u5b$", "["),
    ("..", "::"),
];

/// A function's name, free of generic arguments and closures.
#[derive(Debug)]
pub struct Name {
    pub last: String,
    /// The words of its crate, modules, type and trait.
    qualifiers: BTreeSet<String>,
    /// Its first word, unless it starts with a type.
    crate_name: Option<String>,
    /// Debug information calls an `impl` by a number, or once did by nothing.
    hides_owner: bool,
    impl_number: Option<u32>,
    /// Whether it is a bare name with generic arguments.
    pub has_arguments: bool,
    is_method: bool,
    /// Whether it named a closure in the function.
    pub is_closure: bool,
}

impl Name {
    pub fn of(written: &str) -> Self {
        // Profilers put the program before a name, and an offset or a remark after it.
        let mut name = written.rsplit('`').next().unwrap_or(written);
        for remark in ["_[", "+0x", " + 0x", " (", " [", ".llvm."] {
            let at = name.rfind(remark).filter(|&at| !name[at..].contains('>'));
            name = at.map_or(name, |at| &name[..at]);
        }
        let mut name = format!("{:#}", rustc_demangle::demangle(name));
        if name.contains('$') {
            name = ESCAPES.iter().fold(name, |name, (from, to)| name.replace(from, to));
        }
        // `a::<impl b::C for D>::e` would lose its type as a generic argument.
        let path = symbol::path(&name.replace("::<impl ", ":: <"));
        let is_hash = |last: &str| {
            last.len() == 17 && last.starts_with('h') && u64::from_str_radix(&last[1..], 16).is_ok()
        };
        let path = path.rsplit_once("::").filter(|(_, last)| is_hash(last)).map_or(&*path, |p| p.0);
        let whole = path.trim_end_matches("()");
        let path = symbol::outside_closures(whole);
        let (before, last) = path.rsplit_once("::").unwrap_or(("", path));
        let parent = symbol::last_segment(before);
        Self {
            last: last.trim_start_matches("r#").to_owned(),
            qualifiers: text::words(before).map(str::to_owned).collect(),
            crate_name: path
                .split_once("::")
                .map(|(first, _)| first.to_owned())
                .filter(|first| !first.starts_with('<')),
            impl_number: parent
                .strip_prefix("{impl#")
                .and_then(|rest| rest.strip_suffix('}')?.parse().ok()),
            has_arguments: name.contains('<') && !path.contains("::"),
            hides_owner: parent.starts_with("{impl") || parent.starts_with("{{impl"),
            is_method: parent.ends_with('>') || parent.starts_with(char::is_uppercase),
            is_closure: path != whole,
        }
    }

    /// As for a function that was inlined, of which a profiler knows no more than the last name.
    pub fn is_bare(&self) -> bool {
        self.qualifiers.is_empty()
    }
}

pub struct Index<'a> {
    code: &'a Code,
    by_name: FxHashMap<&'a str, Vec<FunctionId<'a>>>,
}

impl<'a> Index<'a> {
    pub fn new(code: &'a Code) -> Self {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for (id, function) in code.functions().filter(|(_, function)| !function.name.is_empty()) {
            by_name.entry(function.name.as_str()).or_default().push(id);
        }
        Self { code, by_name }
    }

    pub fn named(&self, last: &str) -> &[FunctionId<'a>] {
        self.by_name.get(last).map_or(&[], Vec::as_slice)
    }

    /// The function that fits a name best. A bare name has none, nor has a name of several that
    /// only their generic arguments or their `cfg` tell apart.
    pub fn find(&self, name: &Name) -> Option<FunctionId<'a>> {
        let named = self.named(&name.last).iter().copied();
        self.best(name, named.filter(|&id| self.is_in_crate(name, id)))
    }

    /// As [`Self::find`], for a name that is known to be in the file `path`. Tools that say so may
    /// leave out the crate, the modules and the type.
    pub fn find_in(&self, path: &str, name: &Name) -> Option<FunctionId<'a>> {
        let in_file = self.named(&name.last).iter().copied().filter(|id| id.0 == path);
        if name.is_bare() { only(in_file) } else { self.best(name, in_file) }
    }

    /// Whether a name that [`Self::find`] does not find is still of our code.
    pub fn may_be_ours(&self, name: &Name) -> bool {
        let mut crates = self.code.packages.iter().flat_map(|package| &package.crates);
        // A derive makes methods that the source does not have.
        let starts_with_ours =
            !name.hides_owner && crates.any(|ours| name.crate_name.as_ref() == Some(ours));
        let fits =
            |&id: &FunctionId<'a>| self.is_in_crate(name, id) && self.fit(name, id).is_some();
        starts_with_ours || self.named(&name.last).iter().any(fits)
    }

    fn is_in_crate(&self, name: &Name, id: FunctionId<'a>) -> bool {
        let package = self.code.package_of(id.0);
        package.is_some_and(|(package, _)| {
            package.crates.iter().any(|ours| name.qualifiers.contains(ours))
        })
    }

    fn best(
        &self,
        name: &Name,
        candidates: impl Iterator<Item = FunctionId<'a>>,
    ) -> Option<FunctionId<'a>> {
        let fits: Vec<_> = candidates.filter_map(|id| Some((self.fit(name, id)?, id))).collect();
        let most = fits.iter().map(|(fit, _)| *fit).max()?;
        let best = fits.iter().filter(|(fit, _)| *fit == most).map(|(_, id)| *id);
        let Some(number) = name.impl_number else { return only(best) };
        let number_of = |id| self.code.function(id).impl_number;
        let numbered = only(best.clone().filter(|&id| number_of(id) == Some(number)));
        let unnumbered = || only(best.clone().filter(|&id| number_of(id).is_none()));
        // With another number, a trait's method may be one that a derive made. Any other has moved.
        let moved =
            || only(best.clone()).filter(|&id| self.code.function(id).implemented.is_none());
        numbered.or_else(unnumbered).or_else(moved)
    }

    /// How many of the words of a function's path the name has, less those that it lacks.
    fn fit(&self, name: &Name, id: FunctionId<'a>) -> Option<isize> {
        let has = |word: &str| name.qualifiers.contains(word);
        let function = self.code.function(id);
        let has_holders = match (&function.owner, &function.implemented) {
            (None, None) => {
                !name.is_method && !name.hides_owner || unnumbered(&function.key).contains(' ')
            }
            _ if name.hides_owner => true,
            // The type of `impl<T> Trait for T` is any.
            (owner, Some(implemented)) => {
                has(implemented)
                    && owner.as_ref().is_none_or(|owner| owner.len() == 1 || has(owner))
            }
            (Some(owner), None) => has(owner),
        };
        let words = path_words(id, self.code).filter(|word| *word != name.last);
        // A name without its type cannot favour the function whose type has the fewest words.
        let is_holder = |word: &str| word == "as" || word.starts_with(char::is_uppercase);
        let words = words.filter(|word| !name.hides_owner || !is_holder(word));
        has_holders.then(|| words.map(|word| if has(word) { 2 } else { -1 }).sum())
    }
}

/// The words of a function's modules, type, trait and name.
fn path_words<'a>(id: FunctionId<'a>, code: &'a Code) -> impl Iterator<Item = &'a str> {
    let path = code.package_of(id.0).map_or(id.0, |(_, path)| path);
    let modules =
        text::words(path).filter(|word| !["src", "rs", "lib", "main", "mod"].contains(word));
    modules.chain(text::words(unnumbered(&code.function(id).key)))
}

/// Whether source code could call a free function as `module::name`.
pub fn is_reached_through(module: &str, id: FunctionId<'_>, code: &Code) -> bool {
    let package = code.package_of(id.0);
    ["crate", "self", "super"].contains(&module)
        || package.is_some_and(|(package, _)| package.crates.iter().any(|name| name == module))
        || path_words(id, code).any(|word| word == module)
}

/// The item, if there is exactly one.
pub fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_impl_is_found_by_its_number() {
        let source = "#![allow(x)] #[derive(Debug)] struct A; impl A { fn parse() {} }
            #[allow(x)] impl Parse for B { fn parse() {} } impl C { fn parse() {} }
            impl Display for A { fn fmt() {} }
            #[cfg(x)] impl D { fn parse() {} } impl E { fn parse() {} }
            mod inner { impl F { fn parse() {} } }";
        let code = Code::of_app(&[("src/lib.rs", source)]);
        let index = Index::new(&code);
        for (symbol, expected) in [
            ("app::{impl#0}::parse", Some("A::parse")),
            ("app::{impl#1}::parse::{closure#0}", Some("<B as Parse>::parse")),
            ("app::{impl#2}::parse<u8>", Some("C::parse")),
            ("app::inner::{impl#0}::parse", Some("inner::F::parse")),
            ("app::{impl#4}::parse", None),
            ("app::{{impl}}::parse", None),
            ("app::{impl#6}::fmt", None),
        ] {
            let found = index.find(&Name::of(symbol)).map(|id| code.function(id).key.as_str());
            assert_eq!(found, expected, "{symbol}");
        }
    }

    #[test]
    fn each_tool_s_spelling_finds_the_function() {
        let code = Code::of_app(&[
            ("src/lib.rs", "fn parse() {} impl<T> Stack<T> { fn push() {} }"),
            ("src/lex.rs", "fn parse() {} impl Iterator for Lexer { fn next() {} }"),
        ]);
        let index = Index::new(&code);
        let found = |symbol: &str| {
            let found = index.find(&Name::of(symbol)).into_iter();
            String::from_iter(found.map(|id| format!("{} {}", id.0, code.function(id).name)))
        };
        for (expected, symbols) in [
            ("src/lib.rs parse", &["app::parse", "_ZN3app5parse17h0123456789abcdefE"][..]),
            ("src/lib.rs parse", &["app`app::parse::h0123456789abcdef+0x1f", "app::parse_[i]"]),
            ("src/lex.rs parse", &["app::lex::parse::{{closure}}", "app::lex::parse (lex.rs:3)"]),
            ("src/lex.rs parse", &["app::lex::parse::<[u8; 4]>::{closure#0}"]),
            ("src/lib.rs push", &["app::Stack<T>::push", "<app::Stack<(u8, [u8; 2])>>::push"]),
            (
                "src/lib.rs push",
                &["app::more::<impl app::Stack<T>>::push", "app::{impl#0}::push<u8>"],
            ),
            ("src/lex.rs next", &["<app::lex::Lexer as core::iter::Iterator>::next"]),
            ("src/lex.rs next", &["_$LT$app..lex..Lexer$u20$as$u20$core..Iterator$GT$::next"]),
            ("", &["other::parse", "parse", "alloc::vec::Vec<app::Stack>::push"]),
            ("", &["app::Made::parse", "<app::lex::Lexer as app::Other>::next"]),
        ] {
            symbols.iter().for_each(|symbol| assert_eq!(found(symbol), expected, "{symbol}"));
        }
    }
}
