//! A reader for the LLVM IR text that rustc writes.
//!
//! A module with the standard library in it has tens of megabytes, of which an analysis visits
//! little. So [`Module::new`] only notes where things are, and each is parsed when asked for.

mod body;
mod cursor;
mod debug;
mod function;
mod instruction;
#[cfg(test)]
mod tests;
mod types;
mod value;

use std::fmt::{self, Display};

pub use body::BlockId;
use cursor::Cursor;
pub use debug::{MetadataId, Node};
pub use function::{Function, Instruction};
pub use instruction::{Binary, Call, Callee, Cast, Op, Predicate};
use rustc_hash::FxHashMap;
pub use types::Type;
pub use value::{Address, Local, Operand, Value};

/// A position in [`Module::symbols`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolId(pub u32);

impl SymbolId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// A function with a body.
    Function,
    /// A function that is defined elsewhere, or an intrinsic.
    Declaration,
    Variable,
    Alias,
}

#[derive(Debug)]
pub struct Symbol<'t> {
    /// The name, without the `@` and any quotes.
    pub name: &'t str,
    pub kind: SymbolKind,
    /// A function from `define` up to its closing brace; otherwise what follows the `=`.
    text: &'t str,
}

/// A global variable or constant.
#[derive(Debug)]
pub struct Variable {
    pub ty: Type,
    /// This is `None` if the variable is defined elsewhere.
    pub initializer: Option<Value>,
    pub constant: bool,
    pub align: u64,
    /// Its `DIGlobalVariableExpression`.
    pub debug: Option<MetadataId>,
}

/// Text that this reader does not understand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unparsed(String);

impl Display for Unparsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LLVM IR that the reader does not know, at `{}`", self.0)
    }
}

type Result<T> = std::result::Result<T, Unparsed>;

#[derive(Default)]
pub struct Module<'t> {
    pub symbols: Vec<Symbol<'t>>,
    by_name: FxHashMap<&'t str, SymbolId>,
    named_types: FxHashMap<&'t str, &'t str>,
    /// The text of each metadata node, by its number. It is empty where a number is not used.
    metadata: Vec<&'t str>,
}

impl<'t> Module<'t> {
    /// Fails for targets that are not little-endian with 64-bit pointers, whose layout differs.
    pub fn new(text: &'t str) -> Result<Self> {
        let mut module = Self::default();
        let mut rest = text;
        while !rest.is_empty() {
            let end = if rest.starts_with("define ") { rest.find("\n}") } else { rest.find('\n') };
            let item = &rest[..end.unwrap_or(rest.len())];
            module.note(item, text.len())?;
            rest = rest.get(item.len() + 1..).unwrap_or_default();
        }
        Ok(module)
    }

    /// `size` is that of the whole text, which cannot hold more nodes than it has bytes.
    fn note(&mut self, item: &'t str, size: usize) -> Result<()> {
        let definition = |sigil| {
            let mut cursor = Cursor::new(item);
            let name = cursor.name(sigil)?;
            cursor.expect("=").map(|()| (name, cursor.rest()))
        };
        let function = || Cursor::new(&item[item.find('@').unwrap_or(0)..]).name('@');
        match item.as_bytes() {
            [b'!', b'0'..=b'9', ..] => {
                let (number, node) = definition('!')?;
                let number = number.parse().ok().filter(|&number: &usize| number < size);
                let number = number.ok_or_else(|| Cursor::new(item).unparsed())?;
                self.metadata.resize(self.metadata.len().max(number + 1), "");
                self.metadata[number] = node;
            }
            [b'%', ..] => {
                let (name, ty) = definition('%')?;
                self.named_types.insert(name, ty);
            }
            [b'@', ..] => {
                let (name, text) = definition('@')?;
                let keyword = text.split(' ').find(|word| Self::KEYWORDS.contains(word));
                let alias = keyword == Some("alias");
                self.add(name, if alias { SymbolKind::Alias } else { SymbolKind::Variable }, text);
            }
            _ if item.starts_with("define ") => self.add(function()?, SymbolKind::Function, item),
            _ if item.starts_with("declare ") => {
                self.add(function()?, SymbolKind::Declaration, item);
            }
            _ if item.starts_with("target datalayout")
                && (item.contains("\"E") || item.contains("-p:32") || item.contains("-p:16")) =>
            {
                return Err(Cursor::new(item).unparsed());
            }
            _ => {}
        }
        Ok(())
    }

    /// The words that end the linkage and visibility of a global.
    const KEYWORDS: [&'static str; 3] = ["global", "constant", "alias"];

    fn add(&mut self, name: &'t str, kind: SymbolKind, text: &'t str) {
        self.by_name.insert(name, SymbolId(self.symbols.len() as u32));
        self.symbols.push(Symbol { name, kind, text });
    }

    pub fn symbol(&self, name: &str) -> Option<SymbolId> {
        self.by_name.get(name).copied()
    }

    pub fn ids(&self) -> impl Iterator<Item = SymbolId> + use<> {
        (0..self.symbols.len() as u32).map(SymbolId)
    }

    /// Parses the body of a [`SymbolKind::Function`].
    pub fn function(&self, id: SymbolId) -> Result<Function<'t>> {
        function::parse(self, self[id].text)
    }

    /// Parses a [`SymbolKind::Variable`]. For an alias, the initializer is what it stands for.
    pub fn variable(&self, id: SymbolId) -> Result<Variable> {
        let text = self[id].text;
        let mut cursor = Cursor::new(text);
        let mut external = false;
        let keyword = loop {
            match cursor.word() {
                "" => return Err(cursor.unparsed()),
                "external" | "extern_weak" => external = true,
                word if Self::KEYWORDS.contains(&word) => break word,
                _ => cursor.skip_parentheses(),
            }
        };
        if keyword == "alias" {
            cursor.skip_item();
            cursor.expect(",")?;
        }
        let ty = self.ty(&mut cursor)?;
        let mut scope = value::Scope::new(self);
        let initializer = if external { None } else { Some(scope.value(&mut cursor, &ty)?) };
        let align = cursor.number_after(", align ").unwrap_or_else(|| ty.align());
        let debug = function::attachment(cursor.rest());
        Ok(Variable { ty, initializer, constant: keyword == "constant", align, debug })
    }

    /// Whether a variable is defined in another module.
    pub fn is_external(&self, id: SymbolId) -> bool {
        self[id].text.trim_start().starts_with("extern")
    }

    /// Those of [`Self::references`] whose address is taken, which is all but plain calls.
    pub fn addresses_taken(&self, id: SymbolId) -> impl Iterator<Item = SymbolId> {
        let text = self[id].text;
        text.match_indices('@').filter_map(|(offset, _)| {
            let mut cursor = Cursor::new(&text[offset..]);
            self.symbol(cursor.name('@').ok()?).filter(|_| !cursor.rest().starts_with('('))
        })
    }

    /// The symbols that a body or an initializer names, found without parsing it. A string that
    /// looks like a name may add one; none is ever missed.
    pub fn references(&self, id: SymbolId) -> impl Iterator<Item = SymbolId> {
        let text = self[id].text;
        let names =
            text.match_indices('@').map(|(offset, _)| Cursor::new(&text[offset..]).name('@'));
        names.filter_map(|name| self.symbol(name.ok()?))
    }
}

impl<'t> std::ops::Index<SymbolId> for Module<'t> {
    type Output = Symbol<'t>;

    fn index(&self, id: SymbolId) -> &Symbol<'t> {
        &self.symbols[id.index()]
    }
}
