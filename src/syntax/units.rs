//! Cutting a source file into [`Unit`]s.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Attribute, Ident, ImplItem, Item, Signature, TraitItem, UseTree, Visibility};

use super::outline::marks_test;
use super::tokens::{self, Mentions, Token};
use super::{Audience, Kind, Lines, Unit, isolated};
use crate::model::Span;

/// Words that a macro's input is full of, and that it cannot be defining.
const COMMON_WORDS: &str = "_ as async const crate dyn else enum extern false fn for if impl in let loop match mod move mut pub \
    ref return self Self static struct super trait true type unsafe use where while bool char str f32 f64 i8 i16 i32 i64 i128 isize \
    u8 u16 u32 u64 u128 usize Box Err None Ok Option Result Some String Vec assert assert_eq cfg derive std test";

/// Macros that are known to make nothing of documentation. Any other may match on it.
const DOCS_PASS_THROUGH: [&str; 5] =
    ["bitflags", "lazy_static", "pin_project", "proptest", "thread_local"];

/// Returns `None` for text that is not a file of Rust items.
pub fn units(source: &str) -> Option<Vec<Unit>> {
    isolated(|| {
        let mut cutter = Cutter { lines: Lines::new(source), units: Vec::new() };
        let file = syn::parse_file(source).ok()?;
        let attributes = &file.attrs;
        cutter.add(&Context::default(), Kind::Structure, "#!", quote!(#(#attributes)*), None);
        cutter.items(&Context::default(), &file.items);
        Some(cutter.units)
    })
}

/// What surrounds an item: modules, an impl or a trait, macros that take items.
#[derive(Clone, Default)]
struct Context {
    key: String,
    mentions: Mentions,
    implementor: Vec<String>,
    is_conditional: bool,
    module: String,
    wrappers: Vec<String>,
    in_trait_impl: bool,
}

impl Context {
    /// An edit to `head` changes the key of everything inside.
    fn inside(&self, head: TokenStream) -> Self {
        let (head, mut inner) = (tokens::significant(head, false), self.clone());
        head.iter().for_each(|token| inner.key.extend([&token.text, " "]));
        inner.mentions.add(&head);
        inner.is_conditional |= inner.mentions.names.contains("cfg");
        inner
    }
}

struct Cutter<'a> {
    lines: Lines<'a>,
    units: Vec<Unit>,
}

impl Cutter<'_> {
    fn items(&mut self, context: &Context, items: &[Item]) {
        for item in items {
            let mut declare = |name: &Ident, visibility| {
                _ = self.declaration(context, item, name, Some(visibility))
            };
            match item {
                Item::Const(item) => declare(&item.ident, &item.vis),
                Item::Static(item) => declare(&item.ident, &item.vis),
                Item::Struct(item) => declare(&item.ident, &item.vis),
                Item::Type(item) => declare(&item.ident, &item.vis),
                Item::Union(item) => declare(&item.ident, &item.vis),
                Item::Enum(item) => {
                    // A `use` of the variants hides the enum's name from the code that needs it.
                    let unit = self.declaration(context, item, &item.ident, Some(&item.vis));
                    unit.defines.extend(item.variants.iter().map(|variant| plain(&variant.ident)));
                }
                Item::Fn(item) => {
                    self.function(context, item, &item.attrs, Some(&item.vis), &item.sig)
                }
                Item::Impl(item) => self.implementation(context, item),
                Item::Trait(item) => self.trait_items(context, item),
                Item::Macro(item) => self.macro_item(context, item),
                Item::Use(item) => {
                    self.imports(context, item, &item.tree, TokenStream::new(), None)
                }
                Item::Mod(syn::ItemMod {
                    attrs, vis, ident, content: Some((_, items)), ..
                }) => {
                    let mut inner = context.inside(quote!(#(#attrs)* #vis mod #ident));
                    inner.mentions.names.remove(&plain(ident));
                    inner.module += &format!("{ident}::");
                    self.items(&inner, items);
                }
                Item::Mod(item) => {
                    self.add(context, Kind::Structure, "mod", item.to_token_stream(), None)
                        .defines = vec![plain(&item.ident)]
                }
                Item::ExternCrate(_) => {
                    _ = self.add(context, Kind::Structure, "extern", item.to_token_stream(), None)
                }
                _ => self.opaque(context, item, String::new()),
            }
        }
    }

    fn implementation(&mut self, context: &Context, item: &syn::ItemImpl) {
        let head = syn::ItemImpl { items: Vec::new(), ..item.clone() }.into_token_stream();
        let mut inner = context.inside(head.clone());
        if item.trait_.is_some() {
            inner.in_trait_impl = true;
            let parameters: Vec<_> =
                item.generics.type_params().map(|parameter| plain(&parameter.ident)).collect();
            inner.implementor =
                own_names(&tokens::significant(item.self_ty.to_token_stream(), false));
            inner
                .implementor
                .retain(|name| name.starts_with(char::is_uppercase) && !parameters.contains(name));
            self.add(&inner, Kind::Declaration, "impl", head, None).mentions = Mentions::default();
        }
        // The methods use an associated type by its own name, and generic code by the implementor's.
        let mut methods = inner.clone();
        for member in &item.items {
            let ImplItem::Type(alias) = member else { continue };
            let target = tokens::significant(alias.ty.to_token_stream(), false);
            methods.mentions.add(&target);
            let name = plain(&alias.ident);
            let unit = self.add(&inner, Kind::Declaration, &name, alias.to_token_stream(), None);
            unit.mentions = Mentions::default();
            unit.mentions.add(&target);
            // Names such as `Item` and `Err` are everywhere, so they serve only if no other does.
            unit.defines.extend(unit.implementor.is_empty().then_some(name));
        }
        for member in &item.items {
            let own = |visibility| item.trait_.is_none().then_some(visibility);
            match member {
                ImplItem::Fn(method) => {
                    self.function(&methods, method, &method.attrs, own(&method.vis), &method.sig)
                }
                ImplItem::Const(constant) => {
                    _ = self.declaration(&methods, constant, &constant.ident, own(&constant.vis))
                }
                ImplItem::Macro(invocation) => {
                    self.opaque(&methods, invocation, last_name(&invocation.mac.path))
                }
                ImplItem::Type(_) => {}
                _ => self.opaque(&methods, member, String::new()),
            }
        }
    }

    fn trait_items(&mut self, context: &Context, item: &syn::ItemTrait) {
        let head = syn::ItemTrait { items: Vec::new(), ..item.clone() };
        self.declaration(context, &head, &item.ident, Some(&item.vis));
        let inner = context.inside(head.into_token_stream());
        for member in &item.items {
            match member {
                TraitItem::Fn(method) if method.default.is_some() => {
                    self.function(&inner, method, &method.attrs, None, &method.sig)
                }
                // Whatever the signature mentions, each implementation mentions too.
                TraitItem::Fn(method) => {
                    self.declaration(&inner, method, &method.sig.ident, None).mentions =
                        Mentions::default()
                }
                TraitItem::Const(constant) => {
                    _ = self.declaration(&inner, constant, &constant.ident, None)
                }
                TraitItem::Type(alias) => _ = self.declaration(&inner, alias, &alias.ident, None),
                TraitItem::Macro(invocation) => {
                    self.opaque(&inner, invocation, last_name(&invocation.mac.path))
                }
                _ => self.opaque(&inner, member, String::new()),
            }
        }
    }

    fn macro_item(&mut self, context: &Context, item: &syn::ItemMacro) {
        let (attributes, path) = (&item.attrs, &item.mac.path);
        if let Some(name) = &item.ident {
            let unit = self.add(
                context,
                Kind::Declaration,
                &format!("{name}!"),
                item.to_token_stream(),
                None,
            );
            let keywords = ["struct", "enum", "union", "type", "const", "static", "trait"];
            let declared = unit.head.windows(2).filter(|pair| keywords.contains(&&*pair[0].text));
            let declared: Vec<_> = declared.map(|pair| pair[1].clone()).collect();
            unit.kind = Kind::Macro { declares: own_names(&declared) };
            unit.defines = vec![plain(name)];
            return;
        }
        match syn::parse2::<syn::File>(item.mac.tokens.clone()) {
            // Such as `thread_local!`, or a macro that puts a `cfg` on each item.
            Ok(file) if !file.items.is_empty() => {
                let mut inner = context.inside(quote!(#(#attributes)* #path!));
                inner.wrappers.push(last_name(path));
                self.items(&inner, &file.items);
                // It stands for whatever else the macro makes of them, such as a table.
                let unit = self.invocation(context, item, last_name(path));
                (unit.span, unit.mentions) = (Span::line(0), Mentions::default());
            }
            _ => self.opaque(context, item, last_name(path)),
        }
    }

    /// Tokens whose items cannot be told apart: any name in them may be one that they define.
    fn opaque(&mut self, context: &Context, item: &dyn ToTokens, name: String) {
        let unit = self.invocation(context, item, name.clone());
        unit.defines = own_names(&unit.head);
        unit.defines.retain(|defined| *defined != name);
    }

    fn invocation(&mut self, context: &Context, item: &dyn ToTokens, name: String) -> &mut Unit {
        let ignores_docs = name.starts_with("cfg_") || DOCS_PASS_THROUGH.contains(&&*name);
        let unit = self.add(
            context,
            Kind::Invocation { name: name.clone() },
            &format!("{name}!()"),
            item.to_token_stream(),
            None,
        );
        if !ignores_docs {
            unit.head = tokens::significant(item.to_token_stream(), true);
        }
        unit
    }

    fn imports(
        &mut self,
        context: &Context,
        item: &syn::ItemUse,
        tree: &UseTree,
        prefix: TokenStream,
        parent: Option<&Ident>,
    ) {
        let (source, name) = match tree {
            UseTree::Path(syn::UsePath { ident, tree, .. }) => {
                return self.imports(context, item, tree, quote!(#prefix #ident::), Some(ident));
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|tree| self.imports(context, item, tree, prefix.clone(), parent));
            }
            UseTree::Name(leaf) => (Some(&leaf.ident), None),
            UseTree::Rename(leaf) => (Some(&leaf.ident), Some(&leaf.rename)),
            UseTree::Glob(_) => (None, None),
        };
        let source = source.map(|source| parent.filter(|_| source == "self").unwrap_or(source));
        let syn::ItemUse { attrs, vis, .. } = item;
        let key = quote!(use #prefix #tree).to_string();
        let kind = Kind::Import { source: source.map(plain) };
        let unit = self.add(context, kind, &key, quote!(#(#attrs)* #vis #tree), Some(vis));
        unit.defines = name.or(source).map(plain).into_iter().collect();
        // Under its own name, the imported item is found without the import.
        let renamed = name.and(source);
        unit.mentions = Mentions::default();
        unit.mentions.add(&tokens::significant(quote!(#prefix #renamed), false));
    }

    fn function(
        &mut self,
        context: &Context,
        item: &dyn ToTokens,
        attributes: &[Attribute],
        visibility: Option<&Visibility>,
        signature: &Signature,
    ) {
        let is_test = attributes.iter().any(|attribute| {
            !attribute.path().is_ident("cfg") && marks_test(attribute.meta.to_token_stream())
        });
        let kind = Kind::Function { is_const: signature.constness.is_some(), is_test };
        let unit = self.add(
            context,
            kind,
            &format!("fn {}", signature.ident),
            item.to_token_stream(),
            visibility,
        );
        unit.defines = vec![plain(&signature.ident)];
        unit.is_conditional |= attributes.iter().any(|attribute| attribute.path().is_ident("cfg"));
        let mut depth = 0;
        let opening = unit.head.iter().rposition(|token| {
            depth += i32::from(token.text == "}") - i32::from(token.text == "{");
            depth == 0
        });
        unit.body = unit.head.split_off(opening.unwrap_or(0));
    }

    fn declaration(
        &mut self,
        context: &Context,
        item: &dyn ToTokens,
        name: &Ident,
        visibility: Option<&Visibility>,
    ) -> &mut Unit {
        let unit =
            self.add(context, Kind::Declaration, &plain(name), item.to_token_stream(), visibility);
        // `const _` holds impls, for whatever it mentions.
        unit.defines = if name == "_" { own_names(&unit.head) } else { vec![plain(name)] };
        if name == "_" {
            unit.audience = Audience::Anyone;
        }
        unit
    }

    fn add(
        &mut self,
        context: &Context,
        kind: Kind,
        key: &str,
        item: TokenStream,
        visibility: Option<&Visibility>,
    ) -> &mut Unit {
        let spans: Vec<_> = item.clone().into_iter().map(|tree| tree.span()).collect();
        let span =
            spans.first().zip(spans.last()).map(|(first, last)| self.lines.span(*first, *last));
        let has_custom_derive = tokens::has_custom_derive(item.clone());
        let head = tokens::significant(item, has_custom_derive);
        let mut mentions = context.mentions.clone();
        mentions.add(&head);
        self.units.push(Unit {
            key: format!("{}{key}", context.key),
            kind,
            span: span.unwrap_or(Span::line(0)),
            defines: Vec::new(),
            implementor: context.implementor.clone(),
            module: context.module.clone(),
            wrappers: context.wrappers.clone(),
            audience: match visibility {
                _ if context.in_trait_impl => Audience::Anyone,
                Some(Visibility::Inherited) if context.wrappers.is_empty() => {
                    Audience::Module(context.module.clone())
                }
                _ => Audience::Dependents,
            },
            is_conditional: context.is_conditional,
            coins_names: has_custom_derive,
            mentions,
            head,
            body: Vec::new(),
        });
        self.units.last_mut().expect("one was just pushed")
    }
}

fn own_names(tokens: &[Token]) -> Vec<String> {
    let names = tokens
        .iter()
        .filter_map(Token::name)
        .filter(|name| !COMMON_WORDS.split(' ').any(|word| word == *name));
    names.map(str::to_owned).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

fn last_name(path: &syn::Path) -> String {
    path.segments.last().map(|segment| plain(&segment.ident)).unwrap_or_default()
}

fn plain(name: &Ident) -> String {
    name.to_string().trim_start_matches("r#").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::{Difference, differences};

    fn edits(old: &str, new: &str) -> Vec<Difference> {
        let mut all = differences(&units(old).unwrap(), &units(new).unwrap());
        all.retain(|difference| !matches!(difference, Difference::Same(..)));
        all
    }

    #[test]
    fn moving_items_and_regrouping_imports_is_no_edit() {
        assert_eq!(
            edits(
                "use a::{b, c}; fn f() {} t!(1); t!(2);",
                "//! Doc.\nt!(2); fn f() {} use a::c; use a::b; t!(1);"
            ),
            []
        );
    }

    #[test]
    fn a_body_is_told_from_a_head() {
        let old = "impl A { fn f() -> u8 { 1 } fn g() {} }";
        assert_eq!(edits(old, &old.replace('1', "2")), [Difference::Body(1, 1)]);
        assert_eq!(edits(old, &old.replace("u8", "u16")), [Difference::Head(1, 1)]);
        assert_eq!(
            edits(old, &old.replace("fn g", "fn h")),
            [Difference::Removed(2), Difference::Added(2)]
        );
    }

    #[test]
    fn generated_code_may_nest_deeply() {
        let nested = format!("{}1{}", "(".repeat(2_000), ")".repeat(2_000));
        for body in [nested, format!("1{}", " + x".repeat(20_000))] {
            let old = format!("fn f(x: u32) -> u32 {{ {body} }}");
            assert_eq!(edits(&old, &old.replace('1', "7")), [Difference::Body(1, 1)]);
        }
    }

    #[test]
    fn documentation_counts_where_a_derive_may_read_it() {
        assert_eq!(
            edits("#[derive(Debug)] struct A;", "/// Help.\n#[derive(Debug)] struct A;"),
            []
        );
        assert_eq!(
            edits(
                "#[derive(clap::Parser)] struct A;",
                "/// Help.\n#[derive(clap::Parser)] struct A;"
            )
            .len(),
            1
        );
    }
}
