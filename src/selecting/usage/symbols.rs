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
pub struct SymbolName {
    /// The last segment of its path.
    pub last: String,
    /// The words of its crate, modules, type and trait.
    qualifiers: BTreeSet<String>,
    /// Its first word, unless it starts with a type.
    crate_name: Option<String>,
    /// Whether its type is hidden: debug information calls an `impl` by a number, or once did by
    /// nothing.
    hides_owner: bool,
    impl_number: Option<u32>,
    /// Whether it is a bare name with generic arguments.
    pub has_arguments: bool,
    is_method: bool,
    /// Whether it named a closure in the function.
    pub is_closure: bool,
}

impl SymbolName {
    pub fn of(written: &str) -> Self {
        let mut name = format!("{:#}", rustc_demangle::demangle(without_remarks(written)));
        if name.contains('$') {
            for (escape, character) in ESCAPES {
                name = name.replace(escape, character);
            }
        }
        // `a::<impl b::C for D>::e` would lose its type as a generic argument.
        let path = symbol::path(&name.replace("::<impl ", ":: <"));
        let whole = without_hash(&path).trim_end_matches("()");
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

/// Profilers put the program before a name, and an offset or a remark after it.
fn without_remarks(written: &str) -> &str {
    let mut name = written.rsplit('`').next().unwrap_or(written);
    for remark in ["_[", "+0x", " + 0x", " (", " [", ".llvm."] {
        // Within generic arguments, these are part of a type.
        if let Some(start) = name.rfind(remark)
            && !name[start..].contains('>')
        {
            name = &name[..start];
        }
    }
    name
}

/// rustc's older mangling ends a path with a hash, as in `::h0123456789abcdef`.
fn without_hash(path: &str) -> &str {
    let is_hash = |last: &str| {
        last.len() == 17 && last.starts_with('h') && u64::from_str_radix(&last[1..], 16).is_ok()
    };
    match path.rsplit_once("::") {
        Some((rest, last)) if is_hash(last) => rest,
        _ => path,
    }
}

/// Our functions, by their bare names.
pub struct FunctionIndex<'a> {
    code: &'a Code,
    by_name: FxHashMap<&'a str, Vec<FunctionId<'a>>>,
}

impl<'a> FunctionIndex<'a> {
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
    pub fn find(&self, name: &SymbolName) -> Option<FunctionId<'a>> {
        let named = self.named(&name.last).iter().copied();
        self.best(name, named.filter(|&id| self.is_in_crate(name, id)))
    }

    /// As [`Self::find`], for a name that is known to be in the file `path`. Tools that say so may
    /// leave out the crate, the modules and the type.
    pub fn find_in(&self, path: &str, name: &SymbolName) -> Option<FunctionId<'a>> {
        let in_file = self.named(&name.last).iter().copied().filter(|id| id.path == path);
        if name.is_bare() { only(in_file) } else { self.best(name, in_file) }
    }

    /// Whether a name that [`Self::find`] does not find is still of our code.
    pub fn may_be_ours(&self, name: &SymbolName) -> bool {
        let mut crates = self.code.packages.iter().flat_map(|package| &package.crates);
        // A derive makes methods that the source does not have.
        let starts_with_ours =
            !name.hides_owner && crates.any(|ours| name.crate_name.as_ref() == Some(ours));
        let fits =
            |&id: &FunctionId<'a>| self.is_in_crate(name, id) && self.fit(name, id).is_some();
        starts_with_ours || self.named(&name.last).iter().any(fits)
    }

    fn is_in_crate(&self, name: &SymbolName, id: FunctionId<'a>) -> bool {
        let package = self.code.package_of(id.path);
        package.is_some_and(|(package, _)| {
            package.crates.iter().any(|ours| name.qualifiers.contains(ours))
        })
    }

    fn best(
        &self,
        name: &SymbolName,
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

    /// Scores how well a name fits a function's path: each word that it has counts for it, and each
    /// that it lacks against it. Returns `None` if its type or trait rules the function out.
    fn fit(&self, name: &SymbolName, id: FunctionId<'a>) -> Option<isize> {
        let has = |word: &str| name.qualifiers.contains(word);
        let function = self.code.function(id);
        let has_holders = match (&function.owner, &function.implemented) {
            (None, None) => {
                // A space in the key shows an item such as a macro, which can make methods too.
                (!name.is_method && !name.hides_owner) || unnumbered(&function.key).contains(' ')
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
    let path = code.package_of(id.path).map_or(id.path, |(_, path)| path);
    let modules =
        text::words(path).filter(|word| !["src", "rs", "lib", "main", "mod"].contains(word));
    modules.chain(text::words(unnumbered(&code.function(id).key)))
}

/// Whether source code could call a free function as `module::name`.
pub fn is_reached_through(module: &str, id: FunctionId<'_>, code: &Code) -> bool {
    let package = code.package_of(id.path);
    ["crate", "self", "super"].contains(&module)
        || package.is_some_and(|(package, _)| package.crates.iter().any(|name| name == module))
        || path_words(id, code).any(|word| word == module)
}

/// The item, if there is exactly one.
pub fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    match (items.next(), items.next()) {
        (first, None) => first,
        _ => None,
    }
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
        let index = FunctionIndex::new(&code);
        for (symbol, expected) in [
            ("app::{impl#0}::parse", Some("A::parse")),
            ("app::{impl#1}::parse::{closure#0}", Some("<B as Parse>::parse")),
            ("app::{impl#2}::parse<u8>", Some("C::parse")),
            ("app::inner::{impl#0}::parse", Some("inner::F::parse")),
            ("app::{impl#4}::parse", None),
            ("app::{{impl}}::parse", None),
            ("app::{impl#6}::fmt", None),
        ] {
            let found =
                index.find(&SymbolName::of(symbol)).map(|id| code.function(id).key.as_str());
            assert_eq!(found, expected, "{symbol}");
        }
    }

    #[test]
    fn each_tool_s_spelling_finds_the_function() {
        let code = Code::of_app(&[
            ("src/lib.rs", "fn parse() {} impl<T> Stack<T> { fn push() {} }"),
            ("src/lex.rs", "fn parse() {} impl Iterator for Lexer { fn next() {} }"),
        ]);
        let index = FunctionIndex::new(&code);
        let found = |symbol: &str| {
            let found = index.find(&SymbolName::of(symbol)).into_iter();
            found.map(|id| format!("{} {}", id.path, code.function(id).name)).collect::<String>()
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
