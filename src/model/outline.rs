//! A library's source after macro expansion, as digests that tell who can notice an edit.
//!
//! Each item has a *header*, which is all that other code compiles against, and may have a *body*,
//! which matters only to a program that runs it.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Key, digest};

/// A short digest of an identifier. If two share one, we only build more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Word(#[serde(with = "postcard::fixint::le")] u32);

impl Word {
    pub fn new(identifier: &str) -> Self {
        Self(digest(identifier) as u32)
    }

    /// Stands among the words of code that has a `use …::*` of another crate than std.
    pub fn glob() -> Self {
        Self::new("*")
    }
}

/// A short digest of a crate, its modules and an item's name: what source and symbols have in common.
/// A method goes by the module of its `impl`, so namesakes in one module share a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ItemPath(#[serde(with = "postcard::fixint::le")] u32);

impl ItemPath {
    pub fn of_crate(name: &str) -> Self {
        Self(0).join(name)
    }

    /// Symbols have names beyond ASCII in Punycode, so all of those count as the empty name.
    pub fn join(self, name: &str) -> Self {
        let name = if name.is_ascii() { name } else { "" };
        Self(xxh3_64_with_seed(name.as_bytes(), self.0.into()) as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ItemKind {
    /// A macro, a glob import, a member of a trait or of its `impl` that has no body, or the head of a
    /// module, a trait or a trait's `impl`.
    Declaration,
    /// One name that a `pub use` gives.
    Reexport,
    /// Code that can take effect though nothing names it, such as an exported symbol, or a body with
    /// an `impl` in it. All of it is header.
    Unbounded,
    /// A function of a trait or of its `impl`. Operators and generic code call it without its name.
    TraitMethod,
    /// A free function or an inherent method.
    Function,
    /// One whose callers see into it, so that all of it is header: it is `async`, returns
    /// `impl Trait`, or is always inlined.
    Transparent,
    /// A constant, a static or a `const fn`. All of it is header, and a type can depend on it.
    Constant,
    /// One name that a private `use` gives.
    Import,
    /// A struct, an enum or a union.
    Type,
    /// A module's `type Name = …`.
    Alias,
}

impl ItemKind {
    /// Whether other code can come to depend on it only by mentioning its name.
    pub fn is_named(self) -> bool {
        !matches!(self, Self::Declaration | Self::Reexport | Self::Unbounded | Self::TraitMethod)
    }

    /// Whether it is a `use` that gives a name.
    pub fn is_import(self) -> bool {
        matches!(self, Self::Import | Self::Reexport)
    }

    /// Whether a type can be written with its name.
    pub fn is_for_types(self) -> bool {
        matches!(self, Self::Constant | Self::Type | Self::Alias)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub kind: ItemKind,
    pub name: Word,
    pub module: ItemPath,
    pub path: ItemPath,
    /// For an `impl` block and its members: the name of the type that it is for, if that is certain to be
    /// a [`Type`](ItemKind::Type) of the same module.
    pub owner: Option<Word>,
    /// The digest of its header, which covers its name and its place too.
    #[serde(with = "postcard::fixint::le")]
    pub header: u64,
    pub body: u64,
    /// Such as `pub` or `pub(crate)`, as one word.
    pub visibility: Word,
    pub is_generic: bool,
    /// Whether a dependent compiles it to code, as it does a generic or an `#[inline]` function.
    pub is_instantiated: bool,
}

impl Item {
    pub fn is_public(&self) -> bool {
        self.visibility == Word::new("pub")
    }

    /// The type for which it helps to implement a trait. Operators and generic code use it without its
    /// name, but only with that type, so a change to it counts as a change to the type.
    pub fn part_of(&self) -> Option<Word> {
        self.owner.filter(|_| matches!(self.kind, ItemKind::Declaration | ItemKind::TraitMethod))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    /// The crate's name.
    pub name: Word,
    /// What tells it from other builds of the same library, such as one with other features.
    pub variant: String,
    /// The crates that it really uses, at any depth. Once a body uses one, that one's impls and
    /// constructors reach every dependent.
    pub loaded: BTreeSet<Word>,
    /// A digest of what decides how a dependent's macro calls expand: macros, and re-exports.
    pub macros: u64,
    /// The items, in the order of the source.
    pub items: Vec<Item>,
    pub is_sealed: bool,
}

impl Outline {
    /// Seals every digest, for a library that may have a private value compiled in.
    pub fn sealed(&self, key: &Key) -> Self {
        let seal = |digest| key.seal("an outline", digest);
        let items = self.items.iter().map(|item| Item {
            header: seal(item.header),
            body: seal(item.body),
            ..item.clone()
        });
        Self { macros: seal(self.macros), items: items.collect(), is_sealed: true, ..self.clone() }
    }
}

/// An outline, with what it takes to follow an edit through the library. Only the outline is stored.
#[derive(Debug, Serialize, Deserialize)]
pub struct Survey {
    pub outline: Outline,
    /// The identifiers in each item.
    pub mentions: Vec<Mentions>,
    pub modules: Vec<Module>,
    /// Whether it may declare a function of C.
    pub has_foreign_items: bool,
    /// Whether it uses a crate by `#[no_link]`, of which no linker is told.
    pub has_unlinked_crate: bool,
}

impl Survey {
    /// The modules and blocks around the item at this position, from the innermost outwards.
    pub fn scopes_around(&self, position: usize) -> impl Iterator<Item = &Module> {
        // A module is listed after those within it.
        self.modules.iter().filter(move |module| module.items.contains(&position))
    }

    /// The module that has the item at this position, also if that is a member of a trait.
    pub fn module_of(&self, position: usize) -> ItemPath {
        let innermost = self.scopes_around(position).next();
        innermost.map_or(self.outline.items[position].module, |module| module.path)
    }

    pub fn reexports_any_glob(&self) -> bool {
        self.modules.iter().any(|module| module.reexports_glob)
    }

    /// A block such as a derive's counts as a module of its own, with the path of the one around it.
    pub fn imports_glob(&self, path: ItemPath) -> bool {
        self.modules.iter().any(|module| module.path == path && module.imports_glob)
    }
}

/// The identifiers in one item.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Mentions {
    pub header: Vec<Word>,
    /// Those of the header that are in an expression, and so can name a function.
    pub header_code: Vec<Word>,
    pub body: Vec<Word>,
    /// Whether it has a `.name(…)`, whose meaning depends on which traits are imported.
    pub has_method_call: bool,
    /// Whether an instance of it may fail to compile, through a generic constant of this library that
    /// it has or leads to.
    pub may_fail_in_instance: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Module {
    pub path: ItemPath,
    /// The positions of its items, and of those in the modules within it.
    pub items: Range<usize>,
    /// Whether it has a `pub use …::*`, from which even a private name can take something away.
    pub reexports_glob: bool,
    /// Whether it has any `use …::*`, at its top or in a body. That can bring in its parents' imports.
    /// The prelude does not count, as its traits stay in scope whatever hides their names.
    pub imports_glob: bool,
}
