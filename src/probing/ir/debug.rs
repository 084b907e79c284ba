//! Debug information: where an instruction comes from, and what variables are called.

use super::Module;
use super::cursor::{Cursor, unescape};

/// The number of a metadata node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MetadataId(pub u32);

/// A node such as `!DILocalVariable(name: "x", arg: 1, line: 7, type: !9)`.
#[derive(Clone, Copy)]
pub struct Node<'t>(&'t str);

#[derive(Debug, PartialEq, Eq)]
pub struct Location {
    /// The path as the compiler saw it, behind the directory that it ran in.
    pub file: String,
    pub line: u32,
    pub column: u32,
    /// The `DISubprogram` of the function that the code was written in.
    pub subprogram: MetadataId,
    /// The location of the call, if that function was inlined.
    pub inlined_at: Option<MetadataId>,
}

impl<'t> Node<'t> {
    /// `DISubprogram`, `DILocation` and so on.
    pub fn kind(self) -> &'t str {
        Cursor::new(self.0.split_once('!').map_or("", |(_, rest)| rest)).word()
    }

    /// The text of a field. LLVM leaves out those that are zero or empty.
    pub fn field(self, name: &str) -> Option<&'t str> {
        let (_, fields) = self.0.split_once('(')?;
        let mut cursor = Cursor::new(fields);
        loop {
            let key = cursor.word();
            cursor.expect(":").ok()?;
            let value = cursor.skip_item();
            if key == name {
                return Some(value);
            }
            cursor.expect(",").ok()?;
        }
    }

    pub fn number(self, name: &str) -> Option<u32> {
        self.field(name)?.parse().ok()
    }

    pub fn string(self, name: &str) -> Option<String> {
        String::from_utf8(unescape(Cursor::new(self.field(name)?).quoted().ok()?)).ok()
    }

    /// The nodes of a tuple such as `!{!1, null, !2}`.
    pub fn elements(self) -> impl Iterator<Item = MetadataId> {
        let inner = self.0.split_once("!{").map_or("", |(_, inner)| inner.trim_end_matches('}'));
        inner.split(", ").filter_map(|item| item.strip_prefix('!')?.parse().ok()).map(MetadataId)
    }

    pub fn link(self, name: &str) -> Option<MetadataId> {
        self.field(name)?.strip_prefix('!')?.parse().ok().map(MetadataId)
    }
}

impl<'t> Module<'t> {
    /// A number that names no node gives one without fields.
    pub fn node(&self, id: MetadataId) -> Node<'t> {
        Node(self.metadata.get(id.0 as usize).copied().unwrap_or_default())
    }

    /// Reads a `DILocation`.
    pub fn location(&self, id: MetadataId) -> Option<Location> {
        let node = self.node(id);
        let scope = node.link("scope")?;
        let scopes = std::iter::successors(Some(scope), |&id| self.node(id).link("scope"));
        // A longer chain is a cycle.
        let mut scopes = scopes.take(self.metadata.len());
        Some(Location {
            file: self.file(scope)?,
            line: node.number("line").unwrap_or(0),
            column: node.number("column").unwrap_or(0),
            subprogram: scopes.find(|&id| self.node(id).kind() == "DISubprogram")?,
            inlined_at: node.link("inlinedAt"),
        })
    }

    /// The file of a subprogram, a lexical block or a variable.
    pub fn file(&self, id: MetadataId) -> Option<String> {
        let file = self.node(self.node(id).link("file")?);
        let directory = camino::Utf8PathBuf::from(file.string("directory").unwrap_or_default());
        Some(directory.join(file.string("filename")?).into())
    }
}
