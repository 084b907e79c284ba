//! What compiled code does not tell: the traits and types in a function's signature, and the names
//! in its body. This works on tokens, so it also sees inside macros.

use std::collections::BTreeSet;

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::events;
use crate::model::Place;
use crate::selecting::syntax::{is_punct, is_word};
use crate::text::isolated;

/// Stands among the traits for a function pointer type.
pub const FUNCTION_POINTER: &str = "fn";
/// Stands among the traits for `dyn Fn` and its kin.
pub const CLOSURE_OBJECT: &str = "dyn Fn";
/// Stands among the traits for a const parameter or an associated constant.
const CONSTANT: &str = "const";

/// std's and serde's traits whose bound lets code call another trait: supertraits, at any depth,
/// and blanket implementations.
const IMPLIED: [(&str, &[&str]); 18] = [
    ("BufRead", &["Read"]),
    ("BorrowMut", &["Borrow"]),
    ("Copy", &["Clone"]),
    ("DerefMut", &["Deref"]),
    ("DeserializeOwned", &["Deserialize"]),
    ("DoubleEndedIterator", &["Iterator"]),
    ("Eq", &["PartialEq"]),
    ("Error", &["Debug", "Display"]),
    ("ExactSizeIterator", &["Iterator"]),
    ("IndexMut", &["Index"]),
    ("Into", &["From"]),
    ("IntoFuture", &["Future"]),
    ("IntoIterator", &["Iterator"]),
    ("Ord", &["Eq", "PartialEq", "PartialOrd"]),
    ("PartialOrd", &["PartialEq"]),
    ("ToOwned", &["Clone"]),
    ("ToString", &["Display"]),
    ("TryInto", &["TryFrom", "From"]),
];

/// std's functions that only call a trait's method of another name.
const FORWARDED: [(&str, &str); 5] = [
    ("into", "from"),
    ("parse", "from_str"),
    ("to_owned", "clone"),
    ("to_string", "fmt"),
    ("try_into", "try_from"),
];

/// The names that some code mentions. Each is the last segment of its path.
#[derive(Clone, Debug, Default)]
pub struct MentionedNames {
    /// The names in bounds, and after `dyn` or `impl`.
    pub traits: BTreeSet<String>,
    pub names: BTreeSet<String>,
}

pub struct FunctionDeclaration {
    /// The line of its `fn`.
    line: u32,
    name: String,
    /// What its signature mentions, with the header of the `impl` or `trait` around it.
    pub signature: MentionedNames,
    pub body: MentionedNames,
    /// Its body's part of [`Declarations::values`].
    pub values: BTreeSet<String>,
    /// Whether its result has an `impl Trait`.
    pub is_opaque: bool,
}

#[derive(Default)]
pub struct Declarations {
    functions: FxHashMap<String, Vec<FunctionDeclaration>>,
    /// What each type, trait and renaming import is made of. Those of one name are merged.
    definitions: FxHashMap<String, MentionedNames>,
    /// The names in what each `use … as` and `type` gives another name to.
    originals: FxHashMap<String, BTreeSet<String>>,
    /// Names that stand as a whole expression somewhere, as a function does to become a pointer.
    pub values: BTreeSet<String>,
}

impl Declarations {
    pub fn add_file(&mut self, path: &str, source: &str) {
        let problem = isolated(|| match source.parse::<TokenStream>() {
            Ok(tokens) => {
                self.scan(path, tokens, &MentionedNames::default());
                None
            }
            Err(error) => Some(error.to_string()),
        });
        if let Some(problem) = problem {
            events::debug(format_args!("cannot read the declarations in `{path}`: {problem}"));
        }
    }

    /// The declaration of the function `name` whose first region is `place`.
    pub fn of(&self, place: &Place, name: &str) -> Option<&FunctionDeclaration> {
        let functions = self.functions.get(&*place.path)?.iter();
        // A macro may give the name, and an attribute macro may move the first region.
        let named = functions.filter(|function| function.name == name || function.name.is_empty());
        named.min_by_key(|function| function.line.abs_diff(place.span.start.line))
    }

    /// Adds what the mentioned types and traits are made of, to any depth. Those that have been
    /// `seen` are passed over, and the others join them.
    pub fn expand(
        &self,
        mentions: &MentionedNames,
        seen: &mut FxHashSet<String>,
    ) -> MentionedNames {
        let mut traits = mentions.traits.clone();
        let names = transitive(&mentions.names, |name| {
            let parts = self.definitions.get(name)?;
            if !seen.insert(name.to_owned()) {
                return None;
            }
            traits.extend(parts.traits.iter().cloned());
            Some(&parts.names)
        });
        let mut traits = self.with_originals(&traits);
        for (bound, implied) in IMPLIED {
            if traits.contains(bound) {
                traits.extend(implied.iter().map(ToString::to_string));
            }
        }
        MentionedNames { traits, names }
    }

    /// Whether a caller chooses constants for a function: as parameters, or through its bounds.
    pub fn takes_constants(&self, declaration: &FunctionDeclaration) -> bool {
        let bounds = self.with_originals(&declaration.signature.traits);
        transitive(&bounds, |name| Some(&self.definitions.get(name)?.traits)).contains(CONSTANT)
    }

    /// Adds the names behind each that an import or an alias has renamed.
    pub fn with_originals(&self, names: &BTreeSet<String>) -> BTreeSet<String> {
        transitive(names, |name| self.originals.get(name))
    }

    /// The names of the functions that run when these values are called.
    pub fn behind_values(&self, values: &BTreeSet<String>) -> BTreeSet<String> {
        let mut names = self.with_originals(values);
        let forwarded = FORWARDED.iter().filter(|(name, _)| values.contains(*name));
        names.extend(forwarded.map(|(_, method)| method.to_string()));
        names
    }

    fn scan(&mut self, path: &str, tokens: TokenStream, context: &MentionedNames) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let mut index = 0;
        while let Some(token) = tokens.get(index) {
            let before = tokens[..index].last();
            let rest = &tokens[index + 1..];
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
                    parts.add(&token_list(body.unwrap_or_default()), false);
                    if word == "type" {
                        self.originals.insert(name.to_string(), parts.names.clone());
                    }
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
                    let has_arguments =
                        matches!(rest, [a, _, b, ..] if is_punct(a, ':') && is_punct(b, '<'));
                    if (has_arguments || next.is_none_or(ends))
                        && !before.is_some_and(|before| is_punct(before, '.'))
                    {
                        self.values.insert(word.trim_start_matches("r#").to_owned());
                    }
                }
            }
        }
    }

    fn renamings(&mut self, import: &[TokenTree]) {
        for index in 0..import.len() {
            match &import[index..] {
                [TokenTree::Group(group), ..] => self.renamings(&token_list(group.stream())),
                [original, keyword, alias, ..] if is_word(keyword, "as") => {
                    let parts = self.definitions.entry(alias.to_string()).or_default();
                    parts.names.insert(original.to_string());
                    let originals = self.originals.entry(alias.to_string()).or_default();
                    originals.insert(original.to_string());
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
        context: &MentionedNames,
    ) -> usize {
        let (header, tokens) = split_item(rest);
        let Some(tokens) = tokens else { return header.len() };
        let mut signature = context.clone();
        let mut body = MentionedNames::default();
        signature.add(header, true);
        body.add(&token_list(tokens.clone()), false);
        let name = match header.first() {
            Some(TokenTree::Ident(name)) => name.to_string().trim_start_matches("r#").to_owned(),
            _ => String::new(),
        };
        let line = keyword.span().start().line as u32;
        let arrow =
            header.windows(2).position(|pair| is_punct(&pair[0], '-') && is_punct(&pair[1], '>'));
        let mut result = MentionedNames::default();
        result.add(&header[arrow.unwrap_or(header.len())..], false);
        let is_opaque = result.names.contains("impl");

        let outer = std::mem::take(&mut self.values);
        self.scan(path, tokens, &MentionedNames::default());
        let values = std::mem::replace(&mut self.values, outer);
        self.values.extend(values.iter().cloned());
        let declaration = FunctionDeclaration { line, name, signature, body, values, is_opaque };
        self.functions.entry(path.to_owned()).or_default().push(declaration);
        header.len() + 1
    }

    /// Takes the tokens after `impl` or `trait`, and returns how many belong to the block.
    fn block(&mut self, path: &str, keyword: &str, rest: &[TokenTree]) -> usize {
        let (header, Some(items)) = split_item(rest) else { return 0 };
        let mut context = MentionedNames::default();
        context.add(header, true);
        if let ("trait", Some(name)) = (keyword, header.first()) {
            let parts = self.definitions.entry(name.to_string()).or_default();
            parts.extend(&context);
            parts.add(&token_list(items.clone()), true);
            // A provided method is generic over `Self`.
            context.traits.insert(name.to_string());
        }
        self.scan(path, items, &context);
        header.len() + 1
    }
}

impl MentionedNames {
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
                    self.add(&token_list(group.stream()), false);
                    false
                }
                TokenTree::Ident(word) => {
                    if word == "fn" && matches!(rest.first(), Some(TokenTree::Group(_))) {
                        self.traits.insert(FUNCTION_POINTER.to_owned());
                    }
                    if word == "dyn" && bound(rest).is_some_and(|name| name.starts_with("Fn")) {
                        self.traits.insert(CLOSURE_OBJECT.to_owned());
                    }
                    // Neither `*const a::B` nor `const fn`.
                    if let [TokenTree::Ident(_), colon, next, ..] = rest
                        && word == "const"
                        && is_punct(colon, ':')
                        && !is_punct(next, ':')
                    {
                        self.traits.insert(CONSTANT.to_owned());
                    }
                    self.names.insert(word.to_string().trim_start_matches("r#").to_owned());
                    word == "dyn" || word == "impl"
                }
                TokenTree::Punct(punct) if punct.as_char() == ':' => {
                    let is_second = tokens[..index].last().is_some_and(|last| is_punct(last, ':'));
                    let is_first = punct.spacing() == Spacing::Joint
                        && rest.first().is_some_and(|next| is_punct(next, ':'));
                    let is_path_separator = is_first || is_second;
                    is_header && !is_path_separator
                }
                other => is_punct(other, '+'),
            };
            if starts_bound {
                self.traits.extend(bound(rest));
            }
        }
    }
}

fn token_list(stream: TokenStream) -> Vec<TokenTree> {
    stream.into_iter().collect()
}

/// `names`, and all that `next` leads to from them.
fn transitive<'a>(
    names: &'a BTreeSet<String>,
    mut next: impl FnMut(&str) -> Option<&'a BTreeSet<String>>,
) -> BTreeSet<String> {
    let mut reached = BTreeSet::new();
    let mut pending: Vec<_> = names.iter().collect();
    while let Some(name) = pending.pop() {
        if reached.insert(name.clone()) {
            pending.extend(next(name).into_iter().flatten());
        }
    }
    reached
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
        let mentions = declarations.expand(&entry.unwrap().signature, &mut FxHashSet::default());
        mentions.traits.into_iter().filter(|name| name.starts_with(char::is_uppercase)).collect()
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
        assert_eq!(traits_of("use a::A as B; use b::B as C; fn f(x: impl C) {}"), ["A", "B", "C"]);
    }
}
