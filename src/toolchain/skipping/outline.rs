//! A library's source after macro expansion, split into its surface and its bodies.
//!
//! A *body* can matter to a program only by being linked into it, under a symbol that we can tell.
//! All else is *surface*: private items and imports too, as they decide what a body means, and the
//! bodies that a dependent can see into.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::ToTokens;
use serde::{Deserialize, Serialize};
use syn::ext::IdentExt;
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Signature, Token, Visibility};
use xxhash_rust::xxh3::Xxh3Default;

/// A function with any other attribute may run without its symbol, as by `no_mangle`.
const HARMLESS_ATTRIBUTES: [&str; 11] = [
    "allow",
    "cold",
    "deny",
    "deprecated",
    "doc",
    "expect",
    "inline",
    "must_use",
    "rustfmt",
    "track_caller",
    "warn",
];

/// An item within a body can reach beyond it, as an `impl` does. A `const` block is evaluated even
/// for an instance that is never linked, and can fail there.
const ITEM_KEYWORDS: [&str; 11] = [
    "const",
    "enum",
    "extern",
    "fn",
    "impl",
    "macro",
    "macro_rules",
    "mod",
    "static",
    "struct",
    "trait",
];

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    surface: u64,
    /// In the order of the source.
    bodies: Vec<Body>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Body {
    /// Its crate and modules, as its symbols spell them. Empty for a trait's own method, whose
    /// symbols start with the type that implements it.
    module: String,
    /// As its symbols spell it.
    name: String,
    digest: u64,
}

impl Outline {
    /// `expanded` is what `rustc -Zunpretty=expanded,hygiene` prints for the crate `name`.
    pub fn new(expanded: &str, name: &str) -> syn::Result<Self> {
        let mut reader = Reader::default();
        let place = Place { module: &mangled(name), container: Container::Module };
        let read_file = |input: ParseStream<'_>| reader.items(input, place);
        read_file.parse_str(expanded)?;

        let Reader { mut surface, functions, generic_constants } = reader;
        let fallible = with_generic_users(generic_constants, &functions);
        let mut bodies = Vec::new();
        for function in functions {
            let can_fail = function.is_generic && !function.words.is_disjoint(&fallible);
            if function.is_surface || can_fail {
                (bodies.len(), function.body.digest).hash(&mut surface);
            } else {
                bodies.push(function.body);
            }
        }
        Ok(Self { surface: surface.finish(), bodies })
    }

    /// The bodies that differ from those of an `earlier` outline. `None` if the surface differs.
    pub fn edits_since<'a>(&'a self, earlier: &Self) -> Option<Vec<&'a Body>> {
        let is_same = self.surface == earlier.surface && self.bodies.len() == earlier.bodies.len();
        let pairs = self.bodies.iter().zip(&earlier.bodies);
        is_same.then(|| pairs.filter(|(now, then)| now != then).map(|(now, _)| now).collect())
    }
}

impl Body {
    /// Whether a program may have this function or an instance of it. `symbols` is an ELF string table.
    pub fn may_be_among(&self, symbols: &[u8]) -> bool {
        memchr::memmem::find_iter(symbols, &self.name).any(|at| {
            let start = memchr::memrchr(0, &symbols[..at]).unwrap_or(0);
            let end = memchr::memchr(0, &symbols[at..]).map_or(symbols.len(), |rest| at + rest);
            memchr::memmem::find(&symbols[start..end], self.module.as_bytes()).is_some()
        })
    }
}

/// A constant in generic code is evaluated for each instance, also one that is never linked, and can
/// fail there. Adds to the `names` of such constants those of the generic functions that lead to one.
fn with_generic_users(mut names: BTreeSet<String>, functions: &[Function]) -> BTreeSet<String> {
    loop {
        let known = names.len();
        for function in functions.iter().filter(|function| function.is_generic) {
            if !function.words.is_disjoint(&names) {
                names.insert(function.name.clone());
            }
        }
        if names.len() == known {
            return names;
        }
    }
}

/// <https://doc.rust-lang.org/rustc/symbol-mangling/v0.html#identifier>
fn mangled(name: &str) -> String {
    match name {
        // Such a name is in Punycode. The empty text is part of every symbol.
        _ if !name.is_ascii() => String::new(),
        _ if name.starts_with('_') => format!("{}_{name}", name.len()),
        _ => format!("{}{name}", name.len()),
    }
}

#[derive(Clone, Copy)]
struct Place<'a> {
    /// See [`Body::module`].
    module: &'a str,
    container: Container,
}

#[derive(Clone, Copy, PartialEq)]
enum Container {
    Module,
    ConcreteImpl,
    GenericImplOrTrait,
}

struct Function {
    name: String,
    body: Body,
    /// The identifiers in its body.
    words: BTreeSet<String>,
    is_generic: bool,
    is_surface: bool,
}

/// It parses no expression, as those of expanded macros use syntax that only the compiler knows.
#[derive(Default)]
struct Reader {
    surface: Xxh3Default,
    functions: Vec<Function>,
    /// The names of generic associated constants, and of generic functions with a `const` block.
    generic_constants: BTreeSet<String>,
}

impl Reader {
    fn items(&mut self, input: ParseStream<'_>, place: Place<'_>) -> syn::Result<()> {
        self.add_attributes(&input.call(Attribute::parse_inner)?);
        while !input.is_empty() {
            let attributes = input.call(Attribute::parse_outer)?;
            self.add_attributes(&attributes);
            self.add_surface(input.parse::<Visibility>()?.to_token_stream(), Docs::Dropped);
            let ahead = input.fork();
            match ahead.parse::<Signature>() {
                Ok(signature) if ahead.peek(syn::token::Brace) => {
                    input.advance_to(&ahead);
                    self.function(&attributes, &signature, &input.parse()?, place);
                }
                _ => self.other_item(input, place)?,
            }
        }
        Ok(())
    }

    fn function(
        &mut self,
        attributes: &[Attribute],
        signature: &Signature,
        block: &Group,
        place: Place<'_>,
    ) {
        self.add_surface(signature.to_token_stream(), Docs::Dropped);
        let mut hasher = Xxh3Default::new();
        hash_tokens([block.clone().into()], Docs::Dropped, &mut hasher);
        hash_hygiene(block, &mut hasher);
        let digest = hasher.finish();

        let mut words = BTreeSet::new();
        let has_item = scan(block.stream(), &mut words);
        let mut result = BTreeSet::new();
        scan(signature.output.to_token_stream(), &mut result);
        // A dependent evaluates a `const fn`, and knows the size and auto traits of an opaque result.
        let is_transparent = signature.constness.is_some()
            || signature.asyncness.is_some()
            || result.contains("impl");
        let is_surface = has_item || is_transparent || !attributes.iter().all(is_harmless);
        let mut parameters = BTreeSet::new();
        scan(signature.inputs.to_token_stream(), &mut parameters);
        let is_generic = place.container == Container::GenericImplOrTrait
            || signature.generics.lifetimes().count() < signature.generics.params.len()
            || parameters.contains("impl");

        let name = signature.ident.unraw().to_string();
        if is_generic && has_item && words.contains("const") {
            self.generic_constants.insert(name.clone());
        }
        let body = Body { module: place.module.to_owned(), name: mangled(&name), digest };
        self.functions.push(Function { name, body, words, is_generic, is_surface });
    }

    /// Reads up to the next `;` or block. If that cuts an item in two, both halves are surface.
    fn other_item(&mut self, input: ParseStream<'_>, place: Place<'_>) -> syn::Result<()> {
        let mut head = Vec::new();
        while !input.is_empty() && !input.peek(syn::token::Brace) && !input.peek(Token![;]) {
            head.push(input.parse::<TokenTree>()?);
        }
        let end: Option<TokenTree> = input.parse()?;
        let words: Vec<String> = head.iter().take(3).map(ToString::to_string).collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let module;
        let inner = match words.strip_prefix(&["unsafe"]).unwrap_or(&words) {
            // Below a module that symbols spell otherwise, only the function's own name is left.
            ["mod", name] => {
                let is_spelled = name.is_ascii() && !place.module.is_empty();
                module = [place.module, &mangled(name.trim_start_matches("r#"))].concat();
                let module = if is_spelled { &module } else { "" };
                Some(Place { module, container: Container::Module })
            }
            ["impl", "<", ..] => Some(Place { container: Container::GenericImplOrTrait, ..place }),
            ["impl", ..] => Some(Place { container: Container::ConcreteImpl, ..place }),
            ["trait", ..] => Some(Place { module: "", container: Container::GenericImplOrTrait }),
            ["const", name, ..] if place.container == Container::GenericImplOrTrait => {
                self.generic_constants.insert(name.trim_start_matches("r#").to_owned());
                None
            }
            _ => None,
        };
        // A macro can hand a doc comment to another as data.
        let is_macro = matches!(words.first(), Some(&("macro_rules" | "macro")));
        let docs = if is_macro { Docs::Kept } else { Docs::Dropped };
        self.add_surface(head, docs);
        match (inner, &end) {
            (Some(inner), Some(TokenTree::Group(block))) => {
                "{".hash(&mut self.surface);
                let read_block = |input: ParseStream<'_>| self.items(input, inner);
                read_block.parse2(block.stream())?;
                "}".hash(&mut self.surface);
            }
            _ => self.add_surface(end, docs),
        }
        Ok(())
    }

    fn add_attributes(&mut self, attributes: &[Attribute]) {
        for attribute in attributes {
            self.add_surface(attribute.to_token_stream(), Docs::Dropped);
        }
    }

    fn add_surface(&mut self, tokens: impl IntoIterator<Item = TokenTree>, docs: Docs) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        for token in &tokens {
            if let TokenTree::Group(block) = token
                && block.delimiter() == Delimiter::Brace
            {
                hash_hygiene(block, &mut self.surface);
            }
        }
        hash_tokens(tokens, docs, &mut self.surface);
    }
}

fn is_harmless(attribute: &Attribute) -> bool {
    let mut words = BTreeSet::new();
    scan(attribute.to_token_stream(), &mut words);
    let first = attribute.path().segments.first();
    !words.contains("always")
        && first.is_some_and(|first| HARMLESS_ATTRIBUTES.iter().any(|name| first.ident == name))
}

/// Adds the identifiers to `words`, and says whether the tokens may declare an item.
fn scan(tokens: TokenStream, words: &mut BTreeSet<String>) -> bool {
    let mut has_item = false;
    let mut previous = String::new();
    for token in tokens {
        previous = match token {
            TokenTree::Group(group) => {
                has_item |= scan(group.stream(), words);
                String::new()
            }
            TokenTree::Ident(word) => {
                let word = word.unraw().to_string();
                let is_pointer = word == "const" && matches!(&*previous, "*" | "raw");
                has_item |= previous != "'" && !is_pointer && ITEM_KEYWORDS.contains(&&*word);
                words.insert(word.clone());
                word
            }
            other => other.to_string(),
        };
    }
    has_item
}

#[derive(Clone, Copy, PartialEq)]
enum Docs {
    Kept,
    Dropped,
}

fn hash_tokens(tokens: impl IntoIterator<Item = TokenTree>, docs: Docs, hasher: &mut Xxh3Default) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let mut rest = &tokens[..];
    while let Some((token, after)) = rest.split_first() {
        rest = match after_doc_comment(rest).filter(|_| docs == Docs::Dropped) {
            Some(after_comment) => after_comment,
            None => {
                hash_token(token, docs, hasher);
                after
            }
        };
    }
}

fn hash_token(token: &TokenTree, docs: Docs, hasher: &mut Xxh3Default) {
    match token {
        TokenTree::Group(group) => {
            (group.delimiter() as u8).hash(hasher);
            hash_tokens(group.stream(), docs, hasher);
            "".hash(hasher);
        }
        // `a & &b` is not `a && b`.
        TokenTree::Punct(mark) => (mark.as_char(), mark.spacing() as u8).hash(hasher),
        word => word.to_string().hash(hasher),
    }
}

/// The rest, if the tokens start with `#[doc = …]` or `#![doc = …]`.
fn after_doc_comment(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    let is = |token: &TokenTree, mark| matches!(token, TokenTree::Punct(p) if p.as_char() == mark);
    let rest = match tokens {
        [hash, bang, rest @ ..] if is(hash, '#') && is(bang, '!') => rest,
        [hash, rest @ ..] if is(hash, '#') => rest,
        _ => return None,
    };
    let [TokenTree::Group(attribute), rest @ ..] = rest else { return None };
    let inside: Vec<TokenTree> = attribute.stream().into_iter().collect();
    let [TokenTree::Ident(name), equals, ..] = &inside[..] else { return None };
    (name == "doc" && is(equals, '=')).then_some(rest)
}

/// A macro's `x` and its caller's `x` print alike, but for a comment: `x /* NAME#CONTEXT */`. The
/// contexts are numbered through the crate, so we number those of a block anew.
fn hash_hygiene(block: &Group, hasher: &mut Xxh3Default) {
    let text = block.span().source_text().unwrap_or_default();
    let mut contexts = Vec::new();
    for (at, opening) in text.match_indices("/*") {
        let mark = text[at + opening.len()..].split_whitespace().next();
        let Some((name, context)) = mark.and_then(|mark| mark.split_once('#')) else { continue };
        if name.parse::<u32>().is_err() || text[..at].trim_end().ends_with("[doc") {
            continue;
        }
        let known = contexts.iter().position(|&known| known == context);
        known.hash(hasher);
        contexts.extend(known.is_none().then_some(context));
    }
}
