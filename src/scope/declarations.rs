//! What compiled code does not tell: the traits and types in a function's signature, and the names
//! in its body. This works on tokens, so it also sees inside macros.

use std::collections::BTreeSet;

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use rustc_hash::FxHashMap;

use crate::model::Place;
use crate::syntax::{is_punct, is_word};

/// Stands among the traits for a function pointer type.
pub const FUNCTION_POINTER: &str = "fn";
/// Stands among the traits for `dyn Fn` and its kin.
pub const CLOSURE_OBJECT: &str = "dyn Fn";
/// Stands among the traits of a name that `use … as` gives to another.
const RENAMING: &str = "as";

/// std's traits whose bound lets code call another trait: supertraits and blanket implementations.
const IMPLIED: [(&str, &[&str]); 17] = [
    ("BufRead", &["Read"]),
    ("BorrowMut", &["Borrow"]),
    ("Copy", &["Clone"]),
    ("DerefMut", &["Deref"]),
    ("DoubleEndedIterator", &["Iterator"]),
    ("Eq", &["PartialEq"]),
    ("Error", &["Debug", "Display"]),
    ("ExactSizeIterator", &["Iterator"]),
    ("IndexMut", &["Index"]),
    ("Into", &["From"]),
    ("IntoFuture", &["Future"]),
    ("IntoIterator", &["Iterator"]),
    ("Ord", &["Eq", "PartialOrd"]),
    ("PartialOrd", &["PartialEq"]),
    ("ToOwned", &["Clone"]),
    ("ToString", &["Display"]),
    ("TryInto", &["TryFrom", "From"]),
];

/// Names, each the last segment of its path.
#[derive(Clone, Debug, Default)]
pub struct Mentions {
    /// Those in bounds, and after `dyn` or `impl`.
    pub traits: BTreeSet<String>,
    pub names: BTreeSet<String>,
}

pub struct Declaration {
    /// The line of its `fn`.
    line: u32,
    name: String,
    /// With the header of the `impl` or `trait` around it.
    pub signature: Mentions,
    pub body: Mentions,
}

#[derive(Default)]
pub struct Declarations {
    functions: FxHashMap<String, Vec<Declaration>>,
    /// What each type, trait and renaming import is made of. Those of one name are merged.
    definitions: FxHashMap<String, Mentions>,
    /// Names that stand as a whole expression somewhere, as a function does to become a pointer.
    pub values: BTreeSet<String>,
}

impl Declarations {
    pub fn add_file(&mut self, path: &str, source: &str) {
        if let Ok(tokens) = source.parse() {
            self.scan(path, tokens, &Mentions::default());
        }
        // Otherwise proc-macro2 keeps every file that it has seen.
        proc_macro2::extra::invalidate_current_thread_spans();
    }

    /// The declaration of the function `name` whose first region is `place`.
    pub fn of(&self, place: &Place, name: &str) -> Option<&Declaration> {
        let functions = self.functions.get(&*place.path)?.iter();
        // A macro may give the name, and an attribute macro may move the first region.
        let named = functions.filter(|function| function.name == name || function.name.is_empty());
        named.min_by_key(|function| function.line.abs_diff(place.span.start.line))
    }

    /// Adds what the mentioned types and traits are made of, to any depth.
    pub fn expand(&self, mut all: Mentions) -> Mentions {
        let mut size = 0;
        while size < all.names.len() + all.traits.len() {
            size = all.names.len() + all.traits.len();
            for name in all.names.clone() {
                let Some(parts) = self.definitions.get(&name) else { continue };
                all.extend(parts);
                if parts.traits.contains(RENAMING) && all.traits.contains(&name) {
                    all.traits.extend(parts.names.iter().cloned());
                }
            }
            for (bound, implied) in IMPLIED {
                if all.traits.contains(bound) {
                    all.traits.extend(implied.iter().map(ToString::to_string));
                }
            }
        }
        all
    }

    /// Adds the name behind each that an import has renamed.
    pub fn with_originals(&self, names: &BTreeSet<String>) -> BTreeSet<String> {
        let definitions = names.iter().filter_map(|name| self.definitions.get(name));
        let renamed = definitions.filter(|parts| parts.traits.contains(RENAMING));
        renamed.flat_map(|parts| &parts.names).chain(names).cloned().collect()
    }

    fn scan(&mut self, path: &str, tokens: TokenStream, context: &Mentions) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let mut index = 0;
        while let Some(token) = tokens.get(index) {
            let (before, rest) = (tokens[..index].last(), &tokens[index + 1..]);
            index += 1;
            let word = match token {
                TokenTree::Group(group) => {
                    self.scan(path, group.stream(), context);
                    continue;
                }
                TokenTree::Ident(word) => word.to_string(),
                _ => continue,
            };
            match (word.as_str(), rest.first()) {
                ("fn", Some(TokenTree::Group(_))) => {}
                ("fn", _) => index += self.function(path, token, rest, context),
                ("impl" | "trait", _) => index += self.block(path, &word, rest),
                ("struct" | "enum" | "union" | "type", Some(TokenTree::Ident(name))) => {
                    let (header, body) = split_item(rest);
                    let parts = self.definitions.entry(name.to_string()).or_default();
                    parts.add(header, true);
                    parts.add(&Vec::from_iter(body.unwrap_or_default()), false);
                }
                // `use<'a>` is a bound.
                ("use", Some(next)) if !is_punct(next, '<') => {
                    let import = rest.split(|token| is_punct(token, ';')).next().unwrap_or(rest);
                    self.renamings(import);
                    index += import.len();
                }
                (_, next) => {
                    let ends = |next: &TokenTree| {
                        is_punct(next, ',') || is_punct(next, ';') || is_word(next, "as")
                    };
                    if next.is_none_or(ends) && !before.is_some_and(|before| is_punct(before, '.'))
                    {
                        self.values.insert(word);
                    }
                }
            }
        }
    }

    fn renamings(&mut self, import: &[TokenTree]) {
        for index in 0..import.len() {
            match &import[index..] {
                [TokenTree::Group(group), ..] => self.renamings(&Vec::from_iter(group.stream())),
                [original, keyword, alias, ..] if is_word(keyword, "as") => {
                    let parts = self.definitions.entry(alias.to_string()).or_default();
                    parts.names.insert(original.to_string());
                    parts.traits.insert(RENAMING.to_owned());
                }
                _ => {}
            }
        }
    }

    /// Takes the tokens after `fn`, and returns how many belong to the function.
    fn function(
        &mut self,
        path: &str,
        keyword: &TokenTree,
        rest: &[TokenTree],
        context: &Mentions,
    ) -> usize {
        let (header, tokens) = split_item(rest);
        let Some(tokens) = tokens else { return header.len() };
        let (mut signature, mut body) = (context.clone(), Mentions::default());
        signature.add(header, true);
        body.add(&Vec::from_iter(tokens.clone()), false);
        let name = match header.first() {
            Some(TokenTree::Ident(name)) => name.to_string().trim_start_matches("r#").to_owned(),
            _ => String::new(),
        };
        let line = keyword.span().start().line as u32;
        let declaration = Declaration { line, name, signature, body };
        self.functions.entry(path.to_owned()).or_default().push(declaration);
        self.scan(path, tokens, &Mentions::default());
        header.len() + 1
    }

    /// Takes the tokens after `impl` or `trait`, and returns how many belong to the block.
    fn block(&mut self, path: &str, keyword: &str, rest: &[TokenTree]) -> usize {
        let (header, Some(items)) = split_item(rest) else { return 0 };
        let mut context = Mentions::default();
        context.add(header, true);
        if let ("trait", Some(name)) = (keyword, header.first()) {
            let parts = self.definitions.entry(name.to_string()).or_default();
            parts.extend(&context);
            parts.add(&Vec::from_iter(items.clone()), true);
            // A provided method is generic over `Self`.
            context.traits.insert(name.to_string());
        }
        self.scan(path, items, &context);
        header.len() + 1
    }
}

impl Mentions {
    pub fn extend(&mut self, other: &Self) {
        self.traits.extend(other.traits.iter().cloned());
        self.names.extend(other.names.iter().cloned());
    }

    /// In an item's header, a colon outside any bracket starts a bound. Elsewhere it starts a type.
    fn add(&mut self, tokens: &[TokenTree], is_header: bool) {
        for (index, token) in tokens.iter().enumerate() {
            let rest = &tokens[index + 1..];
            let starts_bound = match token {
                TokenTree::Group(group) => {
                    self.add(&Vec::from_iter(group.stream()), false);
                    false
                }
                TokenTree::Ident(word) => {
                    if word == "fn" && matches!(rest.first(), Some(TokenTree::Group(_))) {
                        self.traits.insert(FUNCTION_POINTER.to_owned());
                    }
                    if word == "dyn" && bound(rest).is_some_and(|name| name.starts_with("Fn")) {
                        self.traits.insert(CLOSURE_OBJECT.to_owned());
                    }
                    self.names.insert(word.to_string().trim_start_matches("r#").to_owned());
                    word == "dyn" || word == "impl"
                }
                TokenTree::Punct(punct) if punct.as_char() == ':' => {
                    let in_path = tokens[..index].last().is_some_and(|last| is_punct(last, ':'))
                        || punct.spacing() == Spacing::Joint
                            && rest.first().is_some_and(|next| is_punct(next, ':'));
                    is_header && !in_path
                }
                other => is_punct(other, '+'),
            };
            self.traits.extend(starts_bound.then(|| bound(rest)).flatten());
        }
    }
}

/// The last segment of the path that `tokens` start with.
fn bound(tokens: &[TokenTree]) -> Option<String> {
    match tokens {
        [keyword, rest @ ..] if is_word(keyword, "for") => {
            bound(&rest[rest.iter().position(|token| is_punct(token, '>'))? + 1..])
        }
        [TokenTree::Ident(_), a, b, rest @ ..] if is_punct(a, ':') && is_punct(b, ':') => {
            bound(rest)
        }
        [mark, rest @ ..] if is_punct(mark, ':') || is_punct(mark, '$') => bound(rest),
        [TokenTree::Ident(name), ..] => Some(name.to_string()),
        _ => None,
    }
}

/// An item's tokens up to its `;` or its braces, and what is inside the braces.
fn split_item(tokens: &[TokenTree]) -> (&[TokenTree], Option<TokenStream>) {
    for (index, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                return (&tokens[..index], Some(group.stream()));
            }
            _ if is_punct(token, ';') => return (&tokens[..index], None),
            _ => {}
        }
    }
    (tokens, None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Span;

    fn traits_of(source: &str) -> Vec<String> {
        let mut declarations = Declarations::default();
        declarations.add_file("a.rs", source);
        let entry = declarations.of(&Place { path: "a.rs".into(), span: Span::line(1) }, "f");
        let all = declarations.expand(entry.unwrap().signature.clone());
        all.traits.into_iter().filter(|name| name.starts_with(char::is_uppercase)).collect()
    }

    #[test]
    fn bounds_are_told_from_types() {
        assert_eq!(
            traits_of("fn f<T: a::A + B>(x: Error, y: &dyn C) -> Error {}"),
            ["A", "B", "C"]
        );
        assert_eq!(traits_of("fn f<T>(x: impl A) where T: for<'a> B<'a> {}"), ["A", "B"]);
        assert_eq!(traits_of("impl<T: A> Display for W<T> { fn f(&self) {} }"), ["A"]);
    }

    #[test]
    fn fields_supertraits_and_renamings_are_followed() {
        let source = "struct S { a: Vec<E> } enum E { A(Box<dyn A>) } trait A: Ord { type X: B; }
            impl S { fn f(&self) {} }";
        assert_eq!(traits_of(source), ["A", "B", "Eq", "Ord", "PartialEq", "PartialOrd"]);
        assert_eq!(traits_of("use a::Write as W; fn f(x: impl W) {}"), ["W", "Write"]);
    }
}
