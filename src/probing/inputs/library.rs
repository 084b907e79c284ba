//! The public functions of a library, as its source shows them.

use camino::Utf8Path;
use syn::ext::IdentExt;
use syn::{Attribute, Expr, ExprLit, ImplItem, Item, Lit, Signature, UseTree, Visibility};

use crate::model::Declaration;
use crate::text;

/// Modules that lie deeper name each other in a circle.
const DEEPEST: usize = 32;

pub struct Function {
    /// From the crate's name, as another crate writes it.
    pub path: String,
    /// Through the module that defines it.
    pub defined_as: String,
    /// The expression that names it in a call.
    pub callee: String,
    pub signature: Signature,
}

#[derive(Clone)]
struct Module {
    path: Vec<String>,
    /// Whether it and all above it are.
    is_public: bool,
}

#[derive(Default)]
struct Library {
    /// Each with its module, and the name of its type if it has one.
    functions: Vec<(Module, Option<String>, Signature)>,
    /// Each public type and free function, with its module.
    items: Vec<(Module, String)>,
    exports: Vec<Export>,
}

/// One name of a `pub use`, in a public module.
struct Export {
    module: String,
    /// The last module in the path that is used.
    from: String,
    /// The item's name and its new one. `None` for a glob.
    names: Option<(String, String)>,
}

/// Those that macros make are not found.
pub fn functions(name: &str, root_file: &Utf8Path) -> Vec<Function> {
    let mut library = Library::default();
    let root = Module { path: vec![name.to_owned()], is_public: true };
    library.file(root_file, true, &root);
    let functions = library.functions.iter().filter_map(|(module, owner, signature)| {
        let name = signature.ident.to_string();
        let item = owner.as_ref().unwrap_or(&name);
        let defined = module.path.join("::");
        let public = library.public_path(item, module)?;
        let method = owner.as_ref().map(|_| format!("::{name}")).unwrap_or_default();
        let callee = match &*method {
            "::from_str" => format!("{{ use std::str::FromStr as _; {public}::from_str }}"),
            _ => format!("{public}{method}"),
        };
        Some(Function {
            path: format!("{public}{method}"),
            defined_as: format!("{defined}::{item}{method}"),
            callee,
            signature: signature.clone(),
        })
    });
    functions.collect()
}

fn path_of(attribute: &Attribute) -> Option<String> {
    let pair = attribute.meta.require_name_value().ok().filter(|own| own.path.is_ident("path"))?;
    let Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) = &pair.value else { return None };
    Some(path.value())
}

impl Library {
    /// `owns_directory` is as in [`Declaration::files`].
    fn file(&mut self, file: &Utf8Path, owns_directory: bool, module: &Module) {
        let parsed = text::read(file).ok().and_then(|source| syn::parse_file(&source).ok());
        let place = (file, owns_directory, "".as_ref());
        parsed.iter().for_each(|parsed| self.add(&parsed.items, place, module));
    }

    /// The last of `place` is [`Declaration::within`].
    fn add(&mut self, items: &[Item], place: (&Utf8Path, bool, &Utf8Path), module: &Module) {
        let (file, owns_directory, within) = place;
        let is_public = |visibility: &Visibility| matches!(visibility, Visibility::Public(_));
        for item in items {
            match item {
                Item::Fn(own) if is_public(&own.vis) => {
                    self.functions.push((module.clone(), None, own.sig.clone()));
                    self.items.push((module.clone(), own.sig.ident.to_string()));
                }
                Item::Struct(syn::ItemStruct { vis, ident, .. })
                | Item::Enum(syn::ItemEnum { vis, ident, .. })
                    if is_public(vis) =>
                {
                    self.items.push((module.clone(), ident.to_string()));
                }
                Item::Impl(block) => {
                    let syn::Type::Path(ty) = &*block.self_ty else { continue };
                    let owner = ty.path.segments.last().map(|last| last.ident.to_string());
                    for item in &block.items {
                        if let ImplItem::Fn(own) = item
                            && (is_public(&own.vis)
                                || block.trait_.is_some() && own.sig.ident == "from_str")
                        {
                            self.functions.push((module.clone(), owner.clone(), own.sig.clone()));
                        }
                    }
                }
                Item::Use(own) if is_public(&own.vis) && module.is_public => {
                    self.export(&own.tree, &module.path.join("::"), "");
                }
                Item::Mod(own) if module.path.len() < DEEPEST => {
                    let path = [&module.path[..], &[own.ident.to_string()]].concat();
                    let inner = Module { path, is_public: module.is_public && is_public(&own.vis) };
                    let name = own.ident.unraw().to_string();
                    let paths: Vec<_> = own.attrs.iter().filter_map(path_of).collect();
                    if let Some((_, items)) = &own.content {
                        let within = within.join(paths.first().unwrap_or(&name));
                        self.add(items, (file, owns_directory, &within), &inner);
                        continue;
                    }
                    let declared =
                        Declaration { within: within.into(), name, paths, is_test: false };
                    let mut files = declared.files(file, owns_directory).into_iter();
                    if let Some((file, owns_directory)) = files.find(|(file, _)| file.is_file()) {
                        self.file(&file, owns_directory, &inner);
                    }
                }
                _ => {}
            }
        }
    }

    fn export(&mut self, tree: &UseTree, module: &str, from: &str) {
        let names = match tree {
            UseTree::Path(path) => return self.export(&path.tree, module, &path.ident.to_string()),
            UseTree::Group(all) => {
                return all.items.iter().for_each(|item| self.export(item, module, from));
            }
            UseTree::Name(own) => Some((own.ident.to_string(), own.ident.to_string())),
            UseTree::Rename(own) => Some((own.ident.to_string(), own.rename.to_string())),
            UseTree::Glob(_) => None,
        };
        self.exports.push(Export { module: module.to_owned(), from: from.to_owned(), names });
    }

    /// The shortest path by which another crate names an item, as `user` knows it.
    fn public_path(&self, item: &str, user: &Module) -> Option<String> {
        let homes = self.items.iter().filter(|(_, name)| name == item).map(|(home, _)| home);
        let home = homes.min_by_key(|home| home.path != user.path)?;
        let exports = self.exports.iter().filter(|export| home.path.contains(&export.from));
        let exported = exports.filter_map(|Export { module, names, .. }| match names {
            Some((old, new)) => (old == item).then(|| format!("{module}::{new}")),
            None => Some(format!("{module}::{item}")),
        });
        let direct = home.is_public.then(|| format!("{}::{item}", home.path.join("::")));
        direct.into_iter().chain(exported).min_by_key(|path| path.matches("::").count())
    }
}
