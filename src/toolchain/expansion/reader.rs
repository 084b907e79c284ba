//! From a library's expanded source to its [`Survey`].

use std::collections::BTreeSet;

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Ident, Signature, Token, UseTree, Visibility};

use super::tokens::{self, Docs, Scan, is_mark};
use super::{instances, macro_paths, owners};
use crate::model::digest;
use crate::model::outline::{Item, ItemKind, ItemPath, Mentions, Module, Outline, Survey, Word};

/// Items that start with one of these contain no code, except in constant expressions.
const DECLARING_KEYWORDS: [&str; 9] =
    ["enum", "extern", "fn", "impl", "mod", "struct", "trait", "type", "union"];

/// `source` is what `rustc -Zunpretty=expanded,hygiene` prints for the crate `name`.
pub fn read(source: &str, name: &str) -> syn::Result<Survey> {
    let mut reader = Reader::default();
    let place = Place {
        path: ItemPath::of_crate(name),
        digest: 0,
        container: Container::Module,
        is_generic: false,
        head: &[],
        owner: None,
    };
    let read_crate = |input: ParseStream<'_>| reader.module(input, place);
    read_crate.parse_str(source)?;
    reader.mark_users_of_generic_constants();
    instances::mark_callers_of_failing(&reader.items, &mut reader.mentions);
    let outline = Outline {
        name: Word::new(name),
        variant: String::new(),
        loaded: BTreeSet::new(),
        macros: reader.macros.wrapping_add(macro_paths::digest(reader.imports)),
        items: reader.items,
        is_sealed: false,
    };
    let mut survey = Survey {
        outline,
        mentions: reader.mentions,
        modules: reader.modules,
        has_foreign_items: source.contains("extern \"") || source.contains("extern {"),
        has_unlinked_crate: source.contains("#[no_link"),
    };
    owners::keep_certain(&mut survey);
    Ok(survey)
}

/// Where in the crate an item stands.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// The path of the module, or of the trait that is being declared.
    path: ItemPath,
    /// A digest of the heads of all the blocks around the item.
    digest: u64,
    container: Container,
    is_generic: bool,
    /// The head of the enclosing inherent `impl`. It is not an item itself, but counts as a part of each
    /// item in its block.
    head: &'a [TokenTree],
    /// See [`Item::owner`]. It is only a candidate until the whole crate has been read.
    owner: Option<Word>,
}

#[derive(Clone, Copy, PartialEq)]
enum Container {
    Module,
    InherentImpl,
    TraitOrItsImpl,
}

/// An item, as far as it has been read.
struct Draft<'a> {
    place: Place<'a>,
    /// The item's tokens from its attributes on, without a function's body.
    header: Vec<TokenTree>,
    visibility: &'a Visibility,
    attributes: Scan,
}

#[derive(Default)]
struct Reader {
    items: Vec<Item>,
    mentions: Vec<Mentions>,
    modules: Vec<Module>,
    /// The sum of the digests of the macros.
    macros: u64,
    imports: Vec<macro_paths::Import>,
    /// Whether the module that is being read has a `pub use …::*`.
    reexports_glob: bool,
    /// See [`Module::imports_glob`].
    imports_glob: bool,
    /// The names of the generic constants that can fail.
    generic_constants: BTreeSet<Word>,
}

impl Reader {
    fn module(&mut self, input: ParseStream<'_>, place: Place<'_>) -> syn::Result<()> {
        let start = self.items.len();
        let parent_reexports_glob = std::mem::take(&mut self.reexports_glob);
        let parent_imports_glob = std::mem::take(&mut self.imports_glob);
        self.block(input, place)?;
        let reexports_glob = std::mem::replace(&mut self.reexports_glob, parent_reexports_glob);
        let imports_glob = std::mem::replace(&mut self.imports_glob, parent_imports_glob);
        let items = start..self.items.len();
        self.modules.push(Module { path: place.path, items, reexports_glob, imports_glob });
        Ok(())
    }

    fn block(&mut self, input: ParseStream<'_>, place: Place<'_>) -> syn::Result<()> {
        let inner_attributes = input.call(Attribute::parse_inner)?;
        let inner = Draft::new(place, &inner_attributes, &Visibility::Inherited);
        if !inner.header.is_empty() {
            self.add(&inner, ItemKind::Declaration, "");
        }
        while !input.is_empty() {
            let attributes = input.call(Attribute::parse_outer)?;
            let visibility: Visibility = input.parse()?;
            let draft = Draft::new(place, &attributes, &visibility);
            let ahead = input.fork();
            match ahead.parse::<Signature>() {
                Ok(signature) if ahead.peek(syn::token::Brace) => {
                    input.advance_to(&ahead);
                    self.function(draft, &signature, input.parse()?)?;
                }
                Err(_) if input.peek(Token![const]) || input.peek(Token![static]) => {
                    self.constant(draft, input)?;
                }
                _ if input.peek(Token![use]) => self.imports(&draft, &input.parse()?),
                _ => self.other_item(draft, input)?,
            }
        }
        Ok(())
    }

    fn function(
        &mut self,
        mut draft: Draft<'_>,
        signature: &Signature,
        block: Group,
    ) -> syn::Result<()> {
        let name = signature.ident.unraw().to_string();
        // `fn f() { #![inline] … }` means the same as `#[inline] fn f() { … }`.
        let inner_attributes = |input: ParseStream<'_>| {
            let attributes = input.call(Attribute::parse_inner)?;
            input.parse::<TokenStream>().map(|_| attributes)
        };
        draft.add_attributes(&inner_attributes.parse2(block.stream())?);
        let hygiene = tokens::hygiene(signature.paren_token.span.open(), block.span());
        let body = [TokenTree::Group(block)];
        let code = Scan::of(body.clone());
        let is_opaque = signature.asyncness.is_some()
            || Scan::of(signature.output.to_token_stream()).has("impl");
        let is_generic = draft.place.is_generic
            || signature.generics.lifetimes().count() < signature.generics.params.len()
            || Scan::of(signature.inputs.to_token_stream()).has("impl");
        let can_fail = |block: &Group| tokens::can_fail(block.stream());
        let has_generic_constant = is_generic && code.const_blocks.iter().any(can_fail);

        // `always` is that of `#[inline(always)]`.
        let is_transparent = is_opaque || draft.attributes.has("always");
        let is_const = signature.constness.is_some();
        let kind = match draft.place.container {
            _ if code.reaches_outside || draft.attributes.reaches_outside => ItemKind::Unbounded,
            _ if has_generic_constant => ItemKind::Unbounded,
            Container::TraitOrItsImpl if is_transparent || is_const => ItemKind::Unbounded,
            Container::TraitOrItsImpl => ItemKind::TraitMethod,
            _ if is_const => ItemKind::Constant,
            _ if is_transparent => ItemKind::Transparent,
            _ => ItemKind::Function,
        };
        draft.header.extend(signature.to_token_stream());
        let body = tokens::digest(hygiene, &body, Docs::Dropped);
        if code.has("macro_export") {
            self.macros = self.macros.wrapping_add(body);
        }
        self.imports_glob |= code.has_glob_import;
        let (item, mentions) = self.add(&draft, kind, &name);
        mentions.has_method_call |= code.has_method_call;
        mentions.may_fail_in_instance = has_generic_constant;
        item.is_generic = is_generic;
        item.is_instantiated = is_generic || is_opaque || draft.attributes.has("inline");
        item.body = body;
        mentions.body = code.words;
        if !matches!(kind, ItemKind::Function | ItemKind::TraitMethod) {
            move_body_to_header(item, mentions);
        }
        Ok(())
    }

    fn constant(&mut self, mut draft: Draft<'_>, input: ParseStream<'_>) -> syn::Result<()> {
        let mut item = Vec::new();
        let start = input.span();
        while !input.is_empty() && !input.peek(Token![;]) {
            item.push(input.parse::<TokenTree>()?);
        }
        let end = input.parse::<Token![;]>()?.span;
        let name = item.iter().skip(1).find_map(|token| match token {
            TokenTree::Ident(name) if name != "mut" => Some(name.unraw().to_string()),
            _ => None,
        });
        let name = name.unwrap_or_default();
        // Derives put their items in a `const _: () = { … }`.
        if let [_, _, _, _, _, TokenTree::Group(block)] = &item[..]
            && name == "_"
            && block.delimiter() == Delimiter::Brace
        {
            let (opening, _) = self.add(&draft, ItemKind::Declaration, "");
            let place = Place { digest: opening.header, owner: None, ..draft.place };
            let read_block = |input: ParseStream<'_>| self.module(input, place);
            read_block.parse2(block.stream())?;
            self.add(&draft, ItemKind::Declaration, "");
            return Ok(());
        }

        draft.header.extend(item);
        // A closure's variables need not be in any block.
        draft.place.digest ^= tokens::hygiene(start, end);
        let code = Scan::of(draft.header.clone());
        let Place { container, is_generic, .. } = draft.place;
        let value = draft.header.iter().skip_while(|token| !is_mark(token, '=')).cloned();
        if is_generic && tokens::can_fail(value) {
            self.generic_constants.insert(Word::new(&name));
        }
        let is_unbounded = code.reaches_outside
            || is_generic
            || container == Container::TraitOrItsImpl
            || name == "_";
        let kind = if is_unbounded { ItemKind::Unbounded } else { ItemKind::Constant };
        let (item, mentions) = self.add(&draft, kind, &name);
        item.is_generic = is_generic;
        item.is_instantiated = true;
        mentions.header_code = code.words;
        Ok(())
    }

    /// Each name that a `use` gives is an item, so that the others stay as they are when one is added.
    fn imports(&mut self, draft: &Draft<'_>, item: &syn::ItemUse) {
        let mut leaves = Vec::new();
        flatten(&item.tree, &mut Vec::new(), &mut leaves);
        for (path, name) in leaves {
            let mut header = draft.header.clone();
            header.extend(item.leading_colon.to_token_stream());
            header.extend(path.into_iter().chain(name.clone()).map(TokenTree::Ident));
            let is_private = matches!(draft.visibility, Visibility::Inherited);
            let kind = match name {
                None => ItemKind::Declaration,
                Some(_) if is_private => ItemKind::Import,
                Some(_) => ItemKind::Reexport,
            };
            self.imports_glob |= name.is_none() && !draft.attributes.has("prelude_import");
            self.reexports_glob |= name.is_none() && !is_private;
            let name = name.map(|name| name.unraw().to_string()).unwrap_or_default();
            let leaf = Draft { header, attributes: Scan::default(), ..*draft };
            let (item, mentions) = self.add(&leaf, kind, &name);
            // Without this, `use a::*` would have the same digest as `use a`.
            if name.is_empty() {
                item.header ^= 1;
            }
            let import = (item.clone(), mentions.header.clone());
            self.imports.push(import);
        }
    }

    /// Reads up to the next `;` or block. If that cuts an item in two, the second half is unbounded.
    fn other_item(&mut self, mut draft: Draft<'_>, input: ParseStream<'_>) -> syn::Result<()> {
        let mut head = Vec::new();
        while !input.is_empty() && !input.peek(syn::token::Brace) && !input.peek(Token![;]) {
            head.push(input.parse::<TokenTree>()?);
        }
        let end: Option<TokenTree> = input.parse()?;
        let words: Vec<String> = head.iter().take(3).map(ToString::to_string).collect();
        let words: Vec<&str> = words.iter().map(|word| word.trim_start_matches("r#")).collect();
        let words = words.strip_prefix(&["unsafe"]).unwrap_or(&words);
        draft.header.extend(head);
        match (words, end) {
            (["mod" | "impl" | "trait", ..], Some(TokenTree::Group(block))) => {
                return self.container(&draft, words, &block);
            }
            (_, end) => draft.header.extend(end),
        }
        match words.first() {
            Some(&("macro_rules" | "macro")) => {
                // A macro can hand a doc comment to another as data.
                let header = tokens::digest(draft.place.digest, &draft.header, Docs::Kept);
                self.macros = self.macros.wrapping_add(header);
                let (item, mentions) = self.add(&draft, ItemKind::Declaration, "");
                item.header = header;
                // The names in a macro count at the places where it is expanded.
                *mentions = Mentions::default();
            }
            Some(first) if !DECLARING_KEYWORDS.contains(first) => {
                let (_, mentions) = self.add(&draft, ItemKind::Unbounded, "");
                mentions.header_code = mentions.header.clone();
            }
            _ => self.declaration(&draft, words),
        }
        Ok(())
    }

    /// `words` are the first few of the item, after its visibility.
    fn declaration(&mut self, draft: &Draft<'_>, words: &[&str]) {
        // The length of an array can be a block with an `impl` in it.
        let is_named = draft.place.container == Container::Module
            && !Scan::of(draft.header.clone()).reaches_outside;
        match words {
            ["struct" | "enum" | "union", name, ..] if is_named => {
                self.add(draft, ItemKind::Type, name)
            }
            ["type", name, ..] if is_named => self.add(draft, ItemKind::Alias, name),
            ["extern", "crate", ..] => {
                // A re-export of a macro can go through the name that it gives.
                let header = tokens::digest(draft.place.digest, &draft.header, Docs::Dropped);
                self.macros = self.macros.wrapping_add(header);
                self.add(draft, ItemKind::Declaration, "")
            }
            _ => self.add(draft, ItemKind::Declaration, ""),
        };
    }

    /// `words` are the first few of the head of a module, a trait or an `impl`.
    fn container(&mut self, draft: &Draft<'_>, words: &[&str], block: &Group) -> syn::Result<()> {
        let outer = draft.place;
        let digest = tokens::digest(outer.digest, &draft.header, Docs::Dropped);
        let as_impl = owners::parse_impl(&draft.header);
        let owner = as_impl.as_ref().and_then(owners::named_in);
        let mut place = Place { digest, head: &[], is_generic: false, owner, ..outer };
        place.container = match words {
            ["mod", ..] => Container::Module,
            _ if as_impl.is_some_and(|head| head.trait_.is_none()) => Container::InherentImpl,
            _ => Container::TraitOrItsImpl,
        };
        if let ["mod" | "trait", name, ..] = words {
            place.path = outer.path.join(name);
        }
        place.is_generic = matches!(words, ["impl", "<", ..] | ["trait", ..]);
        if place.container == Container::InherentImpl {
            place.head = &draft.header;
        } else {
            let (head, _) = self.add(draft, ItemKind::Declaration, "");
            head.owner = owner;
        }
        let read = |input: ParseStream<'_>| match place.container {
            Container::Module => self.module(input, place),
            _ => self.block(input, place),
        };
        read.parse2(block.stream())
    }

    fn add(&mut self, draft: &Draft<'_>, kind: ItemKind, name: &str) -> (&mut Item, &mut Mentions) {
        let Draft { place, header, visibility, .. } = draft;
        let scan = Scan::of([place.head, header].concat());
        self.imports_glob |= scan.has_glob_import;
        self.mentions.push(Mentions {
            header: scan.words,
            header_code: scan.in_expressions,
            body: Vec::new(),
            has_method_call: scan.has_method_call,
            may_fail_in_instance: false,
        });
        self.items.push(Item {
            kind,
            name: Word::new(name),
            module: place.path,
            path: place.path.join(name),
            owner: place.owner,
            header: tokens::digest(place.digest, header, Docs::Dropped),
            body: 0,
            visibility: Word::new(&visibility.to_token_stream().to_string()),
            is_generic: false,
            is_instantiated: false,
        });
        let last = self.items.len() - 1;
        (&mut self.items[last], &mut self.mentions[last])
    }

    /// The compiler evaluates a constant in generic code for each instance, even one for which it emits no
    /// code, and that can fail the build. So symbols do not show which binaries are affected by a generic
    /// function that mentions such a constant, and it must count as unbounded.
    fn mark_users_of_generic_constants(&mut self) {
        for (item, mentions) in self.items.iter_mut().zip(&mut self.mentions) {
            let mut words = mentions.body.iter().chain(&mentions.header_code);
            if item.is_generic && words.any(|word| self.generic_constants.contains(word)) {
                item.kind = ItemKind::Unbounded;
                mentions.may_fail_in_instance = true;
                move_body_to_header(item, mentions);
            }
        }
    }
}

impl<'a> Draft<'a> {
    fn new(place: Place<'a>, attributes: &[Attribute], visibility: &'a Visibility) -> Self {
        let mut draft = Self { place, header: Vec::new(), visibility, attributes: Scan::default() };
        draft.add_attributes(attributes);
        draft.header.extend(visibility.to_token_stream());
        draft
    }

    /// This must come before the header gets anything but attributes and the visibility.
    fn add_attributes(&mut self, attributes: &[Attribute]) {
        for attribute in attributes {
            let tokens: Vec<TokenTree> = attribute.to_token_stream().into_iter().collect();
            if tokens::after_doc_comment(&tokens).is_none() {
                self.header.extend(tokens);
            }
        }
        self.attributes = Scan::of(self.header.clone());
    }
}

/// Makes an edit to the item's body count as one to its header, for an item whose body can affect code
/// that does not execute it.
fn move_body_to_header(item: &mut Item, mentions: &mut Mentions) {
    if item.body != 0 {
        let body = std::mem::take(&mut item.body);
        item.header = digest([item.header, body].map(u64::to_le_bytes).as_flattened());
        mentions.header.extend(&mentions.body);
        mentions.header_code.append(&mut mentions.body);
    }
}

/// Adds each path of a `use` to `leaves`, with the name that it gives. A glob gives none.
fn flatten(tree: &UseTree, path: &mut Vec<Ident>, leaves: &mut Vec<(Vec<Ident>, Option<Ident>)>) {
    let with = |last: &Ident| path.iter().chain([last]).cloned().collect();
    match tree {
        UseTree::Name(leaf) if leaf.ident == "self" => {
            leaves.push((with(&leaf.ident), path.last().cloned()));
        }
        UseTree::Name(leaf) => leaves.push((with(&leaf.ident), Some(leaf.ident.clone()))),
        UseTree::Rename(leaf) => leaves.push((with(&leaf.ident), Some(leaf.rename.clone()))),
        UseTree::Glob(_) => leaves.push((path.clone(), None)),
        UseTree::Group(group) => group.items.iter().for_each(|tree| flatten(tree, path, leaves)),
        UseTree::Path(step) => {
            path.push(step.ident.clone());
            flatten(&step.tree, path, leaves);
            path.pop();
        }
    }
}
