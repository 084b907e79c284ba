//! The public functions of a library, as its source shows them.

use camino::Utf8Path;
use syn::ext::IdentExt;
use syn::{Attribute, Expr, ExprLit, ImplItem, Item, Lit, Signature, UseTree, Visibility};

use crate::model::Declaration;
use crate::{events, text};

/// Modules that lie deeper name each other in a circle.
const DEEPEST: usize = 32;

pub struct PublicFunction {
    /// Its path from the crate's name, as another crate writes it.
    pub path: String,
    /// Its path through the module that defines it.
    pub defined_as: String,
    /// The expression that names it in a call.
    pub callee: String,
    pub signature: Signature,
}

#[derive(Clone)]
struct SourceModule {
    path: Vec<String>,
    /// Whether it and all modules above it are public.
    is_public: bool,
}

#[derive(Default)]
struct Library {
    /// Each with its module, and the name of its type if it has one.
    functions: Vec<(SourceModule, Option<String>, Signature)>,
    /// Each public type and free function, with its module.
    items: Vec<(SourceModule, String)>,
    exports: Vec<Reexport>,
}

/// One name of a `pub use`, in a public module.
struct Reexport {
    module: String,
    /// The last module in the path that is used.
    from: String,
    /// The item's name and its new one. `None` for a glob.
    names: Option<(String, String)>,
}

/// The public functions of the library `name`. Those that macros make are not found.
pub fn functions(name: &str, root_file: &Utf8Path) -> Vec<PublicFunction> {
    let mut library = Library::default();
    let root = SourceModule { path: vec![name.to_owned()], is_public: true };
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
        Some(PublicFunction {
            path: format!("{public}{method}"),
            defined_as: format!("{defined}::{item}{method}"),
            callee,
            signature: signature.clone(),
        })
    });
    functions.collect()
}

fn path_of(attribute: &Attribute) -> Option<String> {
    let pair =
        attribute.meta.require_name_value().ok().filter(|pair| pair.path.is_ident("path"))?;
    let Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) = &pair.value else { return None };
    Some(path.value())
}

impl Library {
    /// `owns_directory` is as in [`Declaration::files`].
    fn file(&mut self, file: &Utf8Path, owns_directory: bool, module: &SourceModule) {
        let attempt = format!("read the functions of `{file}`");
        let Some(source) = events::survive(&attempt, text::read(file)) else { return };
        let Some(parsed) = events::survive(&attempt, syn::parse_file(&source)) else { return };
        self.add(&parsed.items, (file, owns_directory, "".as_ref()), module);
    }

    /// The last of `place` is [`Declaration::within`].
    fn add(&mut self, items: &[Item], place: (&Utf8Path, bool, &Utf8Path), module: &SourceModule) {
        let (file, owns_directory, within) = place;
        let is_public = |visibility: &Visibility| matches!(visibility, Visibility::Public(_));
        for item in items {
            match item {
                Item::Fn(function) if is_public(&function.vis) => {
                    self.functions.push((module.clone(), None, function.sig.clone()));
                    self.items.push((module.clone(), function.sig.ident.to_string()));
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
                        let ImplItem::Fn(method) = item else { continue };
                        let is_from_str = block.trait_.is_some() && method.sig.ident == "from_str";
                        if is_public(&method.vis) || is_from_str {
                            self.functions.push((
                                module.clone(),
                                owner.clone(),
                                method.sig.clone(),
                            ));
                        }
                    }
                }
                Item::Use(import) if is_public(&import.vis) && module.is_public => {
                    self.export(&import.tree, &module.path.join("::"), "");
                }
                Item::Mod(child) if module.path.len() < DEEPEST => {
                    let path = [&module.path[..], &[child.ident.to_string()]].concat();
                    let inner =
                        SourceModule { path, is_public: module.is_public && is_public(&child.vis) };
                    let name = child.ident.unraw().to_string();
                    let paths: Vec<_> = child.attrs.iter().filter_map(path_of).collect();
                    if let Some((_, items)) = &child.content {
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
            UseTree::Group(group) => {
                for item in &group.items {
                    self.export(item, module, from);
                }
                return;
            }
            UseTree::Name(name) => Some((name.ident.to_string(), name.ident.to_string())),
            UseTree::Rename(alias) => Some((alias.ident.to_string(), alias.rename.to_string())),
            UseTree::Glob(_) => None,
        };
        self.exports.push(Reexport { module: module.to_owned(), from: from.to_owned(), names });
    }

    /// The shortest path by which another crate names an item, as `user` knows it.
    fn public_path(&self, item: &str, user: &SourceModule) -> Option<String> {
        let homes = self.items.iter().filter(|(_, name)| name == item).map(|(home, _)| home);
        let home = homes.min_by_key(|home| home.path != user.path)?;
        let exports = self.exports.iter().filter(|export| home.path.contains(&export.from));
        let exported = exports.filter_map(|Reexport { module, names, .. }| match names {
            Some((old, new)) => (old == item).then(|| format!("{module}::{new}")),
            None => Some(format!("{module}::{item}")),
        });
        let direct = home.is_public.then(|| format!("{}::{item}", home.path.join("::")));
        direct.into_iter().chain(exported).min_by_key(|path| path.matches("::").count())
    }
}
