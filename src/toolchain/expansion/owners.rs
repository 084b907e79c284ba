//! Which of the library's own types each `impl` block is for. We resolve no names, so a block gets an
//! [owner](crate::model::outline::Item::owner) only where its type can be nothing else.

use proc_macro2::TokenTree;
use quote::quote;
use rustc_hash::FxHashMap;
use syn::ext::IdentExt;

use crate::model::outline::{ItemKind, ItemPath, Survey, Word};

/// `None` if the tokens before a block are not those of an `impl`.
pub fn parse_impl(head: &[TokenTree]) -> Option<syn::ItemImpl> {
    syn::parse2(quote!(#(#head)* {})).ok()
}

/// The `Name` in `impl … Name<…>` or `impl … for Name<…>`, unless it is a parameter.
pub fn named_in(block: &syn::ItemImpl) -> Option<Word> {
    let syn::Type::Path(self_type) = &*block.self_ty else { return None };
    let path = &self_type.path;
    if self_type.qself.is_some() || path.leading_colon.is_some() || path.segments.len() != 1 {
        return None;
    }
    let name = path.segments[0].ident.unraw();
    let is_parameter = block.generics.type_params().any(|other| other.ident.unraw() == name);
    (!is_parameter).then(|| Word::new(&name.to_string()))
}

/// Clears each item's owner, unless the item's module declares a type of that name. Any other name may
/// be an alias of a type from another crate.
pub fn keep_certain(survey: &mut Survey) {
    let mut namesakes = FxHashMap::<(ItemPath, Word), Vec<usize>>::default();
    for (position, item) in survey.outline.items.iter().enumerate() {
        namesakes.entry((item.module, item.name)).or_default().push(position);
    }
    for position in 0..survey.outline.items.len() {
        let item = &survey.outline.items[position];
        let candidates = item.owner.and_then(|owner| namesakes.get(&(item.module, owner)));
        if !candidates.is_some_and(|candidates| sees_type(survey, position, candidates)) {
            survey.outline.items[position].owner = None;
        }
    }
}

/// Whether the name that the `candidates` share refers to a declared type, as seen from the item at
/// `position`. All are in one module, but a block such as a derive's `const _: () = { … }` is its own scope.
fn sees_type(survey: &Survey, position: usize, candidates: &[usize]) -> bool {
    let kind = |&candidate: &usize| survey.outline.items[candidate].kind;
    let is_other_name = |candidate: &usize| {
        matches!(kind(candidate), ItemKind::Import | ItemKind::Reexport | ItemKind::Alias)
    };
    if candidates.iter().any(is_other_name) {
        return false;
    }
    for scope in survey.scopes_around(position) {
        let is_declared_here = |candidate: &usize| {
            let innermost = survey.scopes_around(*candidate).next();
            kind(candidate) == ItemKind::Type
                && innermost.is_some_and(|innermost| innermost.items == scope.items)
        };
        if candidates.iter().any(is_declared_here) {
            return true;
        }
        if scope.imports_glob {
            return false;
        }
    }
    false
}
