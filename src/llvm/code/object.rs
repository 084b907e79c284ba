//! Turns an object file of any format into the nodes and edges of a [`Unit`].

use std::borrow::Cow;
use std::cell::OnceCell;

use rustc_hash::FxHashSet;

use super::constants::{self, PathPrefixes, Pointer};
use super::layout::{self, Atom, Layout, Maker, Processor, Relocation, SymbolKind};
use super::{Edge, Node, Unit, abilities, instructions, lasting_name, mix};
use crate::llvm::home::{self, Home};
use crate::llvm::without_lto_suffix;
use crate::model::{Abilities, digest};

struct Object<'a> {
    layout: Layout<'a>,
    /// For each atom that is loaded, its node in the unit.
    nodes: Vec<Option<u32>>,
    /// For each atom, the positions of its symbols that have a lasting name.
    named: Vec<Vec<usize>>,
    /// Each symbol's lasting name, once it is needed.
    names: Vec<OnceCell<Option<String>>>,
    roots: &'a PathPrefixes,
}

/// What an atom says about a position in the source. Such a position must not count in a digest, or
/// a new line would rerun the tests of all the code below it.
#[derive(Clone, Copy, PartialEq)]
enum SourceInfo {
    None,
    /// The atom is a panic's `Location`, and holds nothing else.
    PanicLocation,
    /// The atom is the static in which a macro of `tracing` describes itself.
    TracingSite,
    /// The atom looks like the test harness's entry for a test.
    TestEntry {
        has_one_path: bool,
    },
}

impl SourceInfo {
    fn is_test_entry(self) -> bool {
        matches!(self, Self::TestEntry { .. })
    }

    /// Whether `text`, which the atom points to, only says where the source is.
    fn is_position(self, text: &[u8]) -> bool {
        match self {
            Self::TracingSite => {
                constants::is_source_path(text) || constants::is_tracing_name(text)
            }
            // A test's expected panic message can look like a path too. Then both strings count.
            Self::TestEntry { has_one_path } => has_one_path && constants::is_source_path(text),
            Self::None | Self::PanicLocation => false,
        }
    }
}

impl Unit {
    /// Adds object files. If one cannot be parsed, every test depends on all of its bytes.
    pub fn add_objects<'a>(
        &mut self,
        objects: impl IntoIterator<Item = &'a [u8]>,
        roots: &PathPrefixes,
    ) {
        let mut counted = FxHashSet::<u64>::default();
        let mut functions = Vec::new();
        for bytes in objects {
            // A member of an import library only says which DLL has a function. It must not count
            // as the function's definition.
            if layout::is_import(bytes) {
                self.add_opaque(bytes);
                continue;
            }
            let Ok(layout) = Layout::read(bytes) else {
                self.add_opaque(bytes);
                self.has_unread_code = true;
                continue;
            };
            counted.extend(&layout.counted);
            let object = Object::new(layout, self.nodes.len() as u32, roots);
            object.add_nodes(self, &mut functions);
            object.add_exports(self);
        }
        if counted.is_empty() {
            return;
        }
        // This waits for all objects, since optimization can put a function's counters in another
        // object than its code.
        for node in functions {
            let symbol = without_lto_suffix(self.symbol(node as usize));
            let hash = crate::llvm::hash(symbol.as_bytes());
            if counted.contains(&hash) {
                self.counted.push((hash, node));
            }
        }
    }

    pub(super) fn symbol(&self, node: usize) -> &str {
        let start = if node == 0 { 0 } else { self.nodes[node - 1].symbol_end };
        let end = self.nodes[node].symbol_end;
        &self.symbols[start as usize..end as usize]
    }
}

impl<'a> Object<'a> {
    fn new(layout: Layout<'a>, first_node: u32, roots: &'a PathPrefixes) -> Self {
        let mut numbers = first_node..;
        let nodes =
            layout.atoms.iter().map(|atom| if atom.is_loaded { numbers.next() } else { None });
        let mut object = Self {
            nodes: nodes.collect(),
            named: vec![Vec::new(); layout.atoms.len()],
            names: vec![OnceCell::new(); layout.symbols.len()],
            layout,
            roots,
        };
        for (index, symbol) in object.layout.symbols.iter().enumerate() {
            if let Some(atom) = symbol.atom
                && (symbol.kind == SymbolKind::Entity || symbol.is_global)
                && object.nodes[atom].is_some()
                && object.name(index).is_some()
            {
                object.named[atom].push(index);
            }
        }
        object
    }

    fn name(&self, symbol: usize) -> Option<&str> {
        self.names[symbol].get_or_init(|| lasting_name(self.layout.symbols[symbol].name)).as_deref()
    }

    /// Adds a node for each loaded atom. The nodes that are exactly one function are also added to
    /// `functions`.
    fn add_nodes(&self, unit: &mut Unit, functions: &mut Vec<u32>) {
        let Layout { atoms, symbols, .. } = &self.layout;
        for ((atom, named), node) in atoms.iter().zip(&self.named).zip(&self.nodes) {
            let Some(node) = *node else { continue };
            let (local_digest, abilities) = self.digest(atom, named, node, unit);
            let name = named.first().and_then(|&first| self.name(first));
            unit.symbols += named.first().map_or("", |&first| symbols[first].name);
            unit.nodes.push(Node {
                local_digest,
                name: name.map_or(0, digest),
                edges_end: unit.edges.len() as u32,
                symbol_end: unit.symbols.len() as u32,
                abilities,
                withheld: name.map(abilities::withheld_by).unwrap_or_default(),
            });
            if atom.is_code {
                if named.len() == 1 {
                    functions.push(node);
                }
                for &symbol in named {
                    let home = home::of(symbols[symbol].name);
                    if home != Home::None {
                        unit.homes.push((home, node));
                    }
                }
            }
            if let Some(list) = atom.list {
                unit.roots.push(node);
                unit.gathered.push((list, node));
            }
        }
    }

    fn add_exports(&self, unit: &mut Unit) {
        let Layout { symbols, maker, .. } = &self.layout;
        for (index, symbol) in symbols.iter().enumerate().filter(|(_, symbol)| symbol.is_global) {
            let Some(node) = symbol.atom.and_then(|atom| self.nodes[atom]) else { continue };
            let raw = symbol.name;
            unit.exports.push((digest(raw), node));
            if !maker.is_rustc() {
                unit.rivals.push((digest(raw), node));
            }
            let Some(name) = self.name(index) else { continue };
            let is_unmangled = name == raw && !raw.starts_with("DW.ref.");
            if is_unmangled && !symbol.is_weak {
                unit.provides = unit.provides.wrapping_add(digest(raw));
            }
            // std, the C library and the loader can call `main`, the allocator and any `no_mangle`
            // function, without a relocation that we see.
            let is_called_from_outside = is_unmangled || name.starts_with("__rustc::");
            if is_called_from_outside && *maker != Maker::Other && !raw.starts_with("__rustc_debug")
            {
                unit.roots.push(node);
            }
        }
    }

    /// Returns an atom's [`Node::local_digest`], and the abilities that it has without its callees.
    /// Its edges, imports and possible test names are added to `unit`.
    fn digest(
        &self,
        atom: &Atom<'a>,
        named: &[usize],
        node: u32,
        unit: &mut Unit,
    ) -> (u64, Abilities) {
        let targets: Vec<_> =
            atom.relocations.iter().map(|relocation| self.target(relocation)).collect();
        let name = named.first().and_then(|&first| self.name(first));
        let mut bytes = Cow::Borrowed(atom.bytes);
        let source_info = self.blank_lines(atom, name, &targets, &mut bytes);
        if source_info == SourceInfo::PanicLocation {
            return (0, Abilities::default());
        }
        if source_info.is_test_entry() {
            let texts = targets.iter().filter_map(|target| target.pointer.bytes);
            let digests = texts.map(|text| digest(self.roots.strip(text)));
            unit.unblanked.push((digests.fold(digest(atom.bytes), mix), node));
        }

        let mut state = atom.shape;
        let mut abilities = Abilities::default();
        if self.calls_kernel(atom) {
            abilities |= Abilities::SYSTEM_CALLS;
        }
        for target in &targets {
            if let Some(callee) = target.symbol.and_then(|symbol| self.name(symbol)) {
                abilities |= abilities::gained(name, layout::imported_name(callee));
            }
            self.add_references(target, node, unit);
            let mut contents = target.identity;
            if let Some(text) = target.pointer.bytes {
                let stripped = if source_info.is_position(text) {
                    self.blank_length(atom, bytes.to_mut(), target.pointer.offset, text.len());
                    Cow::Owned(Vec::new())
                } else {
                    if source_info.is_test_entry() {
                        unit.tests.push((digest(text), node));
                    }
                    self.strip_checkout(text, target, atom, &mut bytes)
                };
                contents = mix(contents, digest(&stripped));
            }
            state = mix(state, target.pointer.offset as u64);
            state = mix(state, contents);
        }
        // These are summed, so that the order of the symbol table does not matter.
        for &symbol in named {
            let name = self.name(symbol).map_or(0, digest);
            let offset = self.layout.symbols[symbol].offset;
            state = state.wrapping_add(mix(name ^ atom.landings, offset));
        }
        let is_text = atom.relocations.is_empty() && !atom.is_code;
        let contents = if is_text { digest(self.roots.strip(&bytes)) } else { digest(bytes) };
        (mix(state, contents), abilities)
    }

    /// Recognizes an atom that describes a position in the source. If the atom holds other data
    /// too, this blanks the lines and columns in `bytes`, a copy of the atom's.
    fn blank_lines(
        &self,
        atom: &Atom<'_>,
        name: Option<&str>,
        targets: &[Target<'_>],
        bytes: &mut Cow<'_, [u8]>,
    ) -> SourceInfo {
        if name.is_some_and(constants::is_tracing_site) {
            constants::blank_tracing_line(bytes.to_mut());
            return SourceInfo::TracingSite;
        }
        // The other kinds are anonymous constants that point to a path.
        if atom.is_code || name.is_some() || targets.is_empty() {
            return SourceInfo::None;
        }
        let pointers: Vec<_> = targets.iter().map(|target| target.pointer).collect();
        let has_nul = self.layout.maker == Maker::Rustc { has_nul: true };
        if constants::is_location(bytes, &pointers, has_nul) {
            return SourceInfo::PanicLocation;
        }
        if !constants::blank_test_entry(bytes.to_mut(), &pointers) {
            return SourceInfo::None;
        }
        let texts = pointers.iter().filter_map(|pointer| pointer.bytes);
        let path_count = texts.filter(|text| constants::is_source_path(text)).count();
        SourceInfo::TestEntry { has_one_path: path_count == 1 }
    }

    fn calls_kernel(&self, atom: &Atom<'_>) -> bool {
        if !atom.is_code {
            return false;
        }
        match self.layout.processor {
            Processor::X86_64 => instructions::has_system_call(atom.bytes),
            Processor::Aarch64 => instructions::has_supervisor_call(atom.bytes),
        }
    }

    /// Adds to `unit` the edges and the import that follow from one relocation of `node`.
    fn add_references(&self, target: &Target<'_>, node: u32, unit: &mut Unit) {
        let Some(symbol) = target.symbol else {
            unit.edges.extend(target.edge);
            return;
        };
        let symbol = &self.layout.symbols[symbol];
        if let Some(import) = target.import {
            unit.imports.push((import, node));
            if !unit.import_names.contains(symbol.name) {
                unit.import_names.insert(symbol.name.to_owned());
            }
        } else if symbol.is_weak && !self.layout.maker.is_rustc() {
            // Another object's definition can take the place of a weak one.
            unit.edges.push(Edge::Symbol(digest(symbol.name)));
        }
        unit.edges.extend(target.edge);
    }

    /// Returns `text`, the data at `target`, without the path of the checkout. If it had that path,
    /// its length depends on the checkout too, and is blanked in `bytes`, a copy of the atom's.
    fn strip_checkout<'t>(
        &self,
        text: &'t [u8],
        target: &Target<'_>,
        atom: &Atom<'_>,
        bytes: &mut Cow<'_, [u8]>,
    ) -> Cow<'t, [u8]> {
        let stripped = self.roots.strip(text);
        if matches!(stripped, Cow::Borrowed(_)) {
            return stripped;
        }
        // A format template holds its lengths itself, so the atom has none to blank.
        let padded = target.padded.unwrap_or(text);
        if let Some(template) = constants::stripped_template(padded, self.roots) {
            return Cow::Owned(template);
        }
        self.blank_length(atom, bytes.to_mut(), target.pointer.offset, text.len());
        stripped
    }

    /// Blanks the length of the string that `bytes`, a copy of the atom's, point to at `pointer`.
    fn blank_length(&self, atom: &Atom<'_>, bytes: &mut [u8], pointer: usize, length: usize) {
        match (atom.is_code, self.layout.processor) {
            (false, _) => constants::blank_length_in_data(bytes, pointer, length),
            (true, Processor::Aarch64) => {
                constants::blank_length_in_aarch64(bytes, pointer, length)
            }
            (true, Processor::X86_64) => {
                let relocations: Vec<_> =
                    atom.relocations.iter().map(|relocation| relocation.offset).collect();
                constants::blank_length_in_x86_64(bytes, pointer, length, &relocations);
            }
        }
    }

    /// Works out what a relocation points at, in terms that do not depend on addresses.
    fn target(&self, relocation: &Relocation) -> Target<'a> {
        let Relocation { offset, symbol: index, addend } = *relocation;
        let mut target = Target {
            pointer: Pointer { offset, is_to_code: false, bytes: None },
            padded: None,
            edge: None,
            identity: addend as u64,
            import: None,
            symbol: index,
        };
        let Some(index) = index else { return target };
        let symbol = &self.layout.symbols[index];
        let Some(position) = symbol.atom else {
            // Another object file defines the symbol. It is an import if its name is not mangled.
            let name = self.name(index);
            target.pointer.is_to_code = name.is_some();
            target.edge = Some(Edge::Symbol(digest(symbol.name)));
            target.identity = mix(name.map_or(0, digest), addend as u64);
            target.import = (name == Some(symbol.name)).then(|| digest(symbol.name));
            return target;
        };
        let atom = &self.layout.atoms[position];
        let is_section = symbol.kind == SymbolKind::Section;
        let address = symbol.offset.wrapping_add_signed(addend);
        target.pointer.is_to_code = atom.is_code;
        if is_section {
            target.symbol = self.named[position].first().copied();
        }
        // An atom that is not loaded, such as debug information, cannot affect a test.
        let Some(node) = self.nodes[position] else { return Target { identity: 0, ..target } };

        let is_plain_constant = atom.is_constant
            && !atom.is_code
            && !atom.bytes.is_empty()
            && atom.relocations.is_empty()
            && self.named[position].is_empty();
        if let Some(pool) = atom.pool {
            // Only the one constant counts, and not its neighbours or its offset in the pool.
            let start = if is_section { address } else { symbol.offset };
            let rest = usize::try_from(start).ok().and_then(|start| atom.bytes.get(start..));
            target.pointer.bytes = rest.and_then(|rest| pool.first(rest));
            if is_section {
                target.identity = 0;
            }
        } else if is_plain_constant && self.layout.maker.is_rustc() {
            // A constant's length decides whether it is pooled. Its digest must not depend on that.
            target.pointer.bytes = Some(atom.bytes);
            target.padded = atom.padded;
            target.identity = address;
        } else {
            target.identity = match target.symbol.and_then(|symbol| self.name(symbol)) {
                Some(name) => mix(digest(name), addend as u64),
                None => mix(0, address),
            };
        }
        if target.pointer.bytes.is_none() {
            target.edge = Some(Edge::Node(node));
        }
        target
    }
}

/// What one relocation points at.
struct Target<'a> {
    pointer: Pointer<'a>,
    /// See [`Atom::padded`].
    padded: Option<&'a [u8]>,
    /// `None` if there is no node to follow, as for plain data, whose bytes are hashed directly.
    edge: Option<Edge>,
    /// A digest of the target's name and of the offset within it.
    identity: u64,
    /// See [`Unit::imports`].
    import: Option<u64>,
    symbol: Option<usize>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The digest of each function, in code that has the path of a checkout in all the usual ways.
    fn digests_in_checkout(length: usize) -> Vec<u64> {
        let source = r#"use std::path::{Path, PathBuf};
            static DATA: [&str; 2] = [env!("ROOT"), "other"];
            fn load(path: &Path) { std::hint::black_box(path); }
            pub fn joined() { load(&Path::new(env!("ROOT")).join("n.txt")) }
            pub fn pushed() { let mut path = PathBuf::from(env!("ROOT")); path.push("a"); load(&path) }
            pub fn concatenated() { load(concat!(env!("ROOT"), "/n.txt").as_ref()) }
            pub fn formatted() { load(format!("{}/n.txt", env!("ROOT")).as_ref()) }
            pub fn template(name: &str) { load(format!("{}/{name:>4}.txt", env!("ROOT")).as_ref()) }
            pub fn named(name: &str) { let root = env!("ROOT"); load(format!("{root}/{name}").as_ref()) }
            pub fn in_a_static() { load(DATA[0].as_ref()) }"#;
        let directory = tempfile::tempdir().unwrap();
        fs_err::write(directory.path().join("a.rs"), source).unwrap();
        let root = format!("/w/{}", "q".repeat(length - 3));
        let mut rustc = std::process::Command::new("rustc");
        rustc.args(["a.rs", "--edition=2021", "--crate-type=lib", "--emit=obj"]).env("ROOT", &root);
        rustc.arg("-Csymbol-mangling-version=v0");
        assert!(rustc.current_dir(&directory).status().unwrap().success());
        let mut unit = Unit::default();
        let object = fs_err::read(directory.path().join("a.o")).unwrap();
        unit.add_objects([&object[..]], &PathPrefixes::new(&[root]));
        let named = unit.nodes.iter().filter(|node| node.name != 0);
        let mut digests: Vec<u64> = named.map(|node| node.local_digest).collect();
        digests.sort();
        digests
    }

    #[test]
    fn no_digest_depends_on_how_long_the_path_of_the_checkout_is() {
        if std::env::consts::ARCH != "x86_64" || std::env::consts::OS != "linux" {
            return;
        }
        let usual = digests_in_checkout(27);
        // These are also the last byte of an instruction, an offset on the stack, or a size of pool.
        for length in [16, 21, 32, 53, 61, 136, 232] {
            assert_eq!(digests_in_checkout(length), usual, "{length}");
        }
    }

    #[test]
    fn an_extreme_number_anywhere_leaves_no_edge_dangling() {
        let directory = tempfile::tempdir().unwrap();
        let source = r#"pub static PAIR: (&str, &u8) = ("/checkout/a", &LAST[1]);
                        static LAST: [u8; 2] = [1, 2];"#;
        fs_err::write(directory.path().join("a.rs"), source).unwrap();
        let mut rustc = std::process::Command::new("rustc");
        rustc.args(["a.rs", "--crate-type=lib", "--emit=obj"]).current_dir(&directory);
        assert!(rustc.status().unwrap().success());
        let whole = fs_err::read(directory.path().join("a.o")).unwrap();
        let roots = PathPrefixes::new(&["/checkout"]);
        for at in (0..whole.len() - 8).step_by(8) {
            for extreme in [i64::MAX, i64::MIN, -1] {
                let mut damaged = whole.clone();
                let mut unit = Unit::default();
                damaged[at..at + 8].copy_from_slice(&extreme.to_le_bytes());
                unit.add_objects([&damaged[..]], &roots);
                let is_dangling = |edge: &Edge| matches!(*edge, Edge::Node(to) if to as usize >= unit.nodes.len());
                assert!(!unit.edges.iter().any(is_dangling), "{extreme} at {at}");
            }
        }
    }
}
