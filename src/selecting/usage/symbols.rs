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
    /// Debug information calls an `impl` by a number.
    hides_owner: bool,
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
        let fits = self.named(&name.last).iter().filter_map(|&id| Some((self.fit(name, id)?, id)));
        let mut fits = Vec::from_iter(fits);
        fits.sort_unstable();
        let (fit, best) = fits.pop()?;
        fits.last().is_none_or(|(second, _)| *second < fit).then_some(best)
    }

    /// How many of the words of a function's path the name has, less those that it lacks.
    fn fit(&self, name: &Name, id: FunctionId<'a>) -> Option<isize> {
        let has = |word: &str| name.qualifiers.contains(word);
        let (function, (package, path)) = (self.code.function(id), self.code.package_of(id.0)?);
        let has_holders = match (&function.owner, &function.implemented) {
            (None, None) => {
                !name.is_method && !name.hides_owner || unnumbered(&function.key).contains(' ')
            }
            _ if name.hides_owner => true,
            // The type of `impl<T> Trait for T` is any.
            (owner, Some(implemented)) => {
                has(implemented) && owner.as_ref().is_none_or(|own| own.len() == 1 || has(own))
            }
            (Some(owner), None) => has(owner),
        };
        let modules =
            text::words(path).filter(|w| !["src", "rs", "lib", "main", "mod"].contains(w));
        let words =
            modules.chain(text::words(unnumbered(&function.key))).filter(|word| *word != name.last);
        let fit = words.map(|word| if has(word) { 2 } else { -1 }).sum();
        (has_holders && package.crates.iter().any(|own| has(own))).then_some(fit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
