//! Taking one object file apart into nodes, whatever its format.

use std::borrow::Cow;
use std::cell::OnceCell;

use rustc_hash::FxHashSet;

use super::constants::{self, Pointer, Roots};
use super::layout::{self, Atom, Layout, Maker, Processor, Relocation, SymbolKind};
use super::{Edge, Node, Unit, abilities, instructions, lasting_name, mix};
use crate::llvm::home::{self, Home};
use crate::model::{Abilities, digest};

struct Object<'a> {
    layout: Layout<'a>,
    /// For each atom that is loaded, its node in the unit.
    nodes: Vec<Option<u32>>,
    /// For each atom, its symbols that have a lasting name.
    named: Vec<Vec<usize>>,
    /// Each symbol's lasting name, once it is needed.
    names: Vec<OnceCell<Option<String>>>,
    roots: &'a Roots,
}

impl Unit {
    /// Adds object files. One that cannot be taken apart counts as a whole.
    pub fn add_objects<'a>(&mut self, objects: impl IntoIterator<Item = &'a [u8]>, roots: &Roots) {
        let mut counted = FxHashSet::<u64>::default();
        let mut functions = Vec::new();
        for bytes in objects {
            // It only says which DLL has a function. That stays an import, which no unit defines.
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
        // Optimization can leave a function's counters in another object than its code.
        for node in functions.into_iter().filter(|_| !counted.is_empty()) {
            let symbol = self.symbol(node as usize);
            let symbol = symbol.split_once(".llvm.").map_or(symbol, |(symbol, _)| symbol);
            let hash = crate::llvm::hash(symbol.as_bytes());
            self.counted.extend(counted.contains(&hash).then_some((hash, node)));
        }
    }

    pub(super) fn symbol(&self, node: usize) -> &str {
        let start = node.checked_sub(1).map_or(0, |before| self.nodes[before].symbol_end);
        &self.symbols[start as usize..self.nodes[node].symbol_end as usize]
    }
}

impl<'a> Object<'a> {
    fn new(layout: Layout<'a>, first_node: u32, roots: &'a Roots) -> Self {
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

    /// `functions` gets the nodes that are one function each.
    fn add_nodes(&self, unit: &mut Unit, functions: &mut Vec<u32>) {
        let Layout { atoms, symbols, .. } = &self.layout;
        for ((atom, named), node) in atoms.iter().zip(&self.named).zip(&self.nodes) {
            let Some(node) = *node else { continue };
            let (own, abilities) = self.digest(atom, named, node, unit);
            let name = named.first().and_then(|&first| self.name(first));
            unit.symbols += named.first().map_or("", |&first| symbols[first].name);
            unit.nodes.push(Node {
                own,
                name: name.map_or(0, digest),
                edges_end: unit.edges.len() as u32,
                symbol_end: unit.symbols.len() as u32,
                abilities,
                withheld: name.map(abilities::withheld_by).unwrap_or_default(),
            });
            if atom.is_code {
                functions.extend((named.len() == 1).then_some(node));
                let homes = named.iter().map(|&symbol| home::of(symbols[symbol].name));
                unit.homes
                    .extend(homes.filter(|home| *home != Home::None).map(|home| (home, node)));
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
            // std, the C library and the loader can call these: `main`, the allocator, `no_mangle`.
            let Some(name) = self.name(index) else { continue };
            let is_plain = name == raw && !raw.starts_with("DW.ref.");
            if is_plain && !symbol.is_weak {
                unit.provides = unit.provides.wrapping_add(digest(raw));
            }
            if *maker != Maker::Other
                && !raw.starts_with("__rustc_debug")
                && (is_plain || name.starts_with("__rustc::"))
            {
                unit.roots.push(node);
            }
        }
    }

    /// The digest of an atom's own contents, and what it can learn itself. Adds its edges to `unit`.
    fn digest(
        &self,
        atom: &Atom<'a>,
        named: &[usize],
        node: u32,
        unit: &mut Unit,
    ) -> (u64, Abilities) {
        let Layout { symbols, maker, .. } = &self.layout;
        let targets: Vec<_> =
            atom.relocations.iter().map(|relocation| self.target(relocation)).collect();
        let name = named.first().and_then(|&first| self.name(first));
        let mut bytes = Cow::Borrowed(atom.bytes);
        let is_tracing = name.is_some_and(constants::is_tracing_site);
        let mut is_entry = false;
        if is_tracing {
            constants::blank_tracing_line(bytes.to_mut());
        } else if !atom.is_code && name.is_none() && !targets.is_empty() {
            let pointers: Vec<_> = targets.iter().map(|target| target.pointer).collect();
            if constants::is_location(&bytes, &pointers, *maker == Maker::Rustc { has_nul: true }) {
                return (0, Abilities::default());
            }
            is_entry = constants::blank_test_entry(bytes.to_mut(), &pointers);
        }

        let texts = || targets.iter().filter_map(|target| target.pointer.bytes);
        // A test's expected message can look like a path too. Then both count.
        let has_one_path =
            is_entry && texts().filter(|it| constants::is_source_path(it)).count() == 1;
        if is_entry {
            let texts = texts().map(|text| digest(self.roots.strip(text)));
            unit.unblanked.push((texts.fold(digest(atom.bytes), mix), node));
        }

        let mut state = atom.shape;
        let mut abilities = Abilities::default();
        let has_system_call = match self.layout.processor {
            Processor::X86_64 => instructions::has_system_call,
            Processor::Aarch64 => instructions::has_supervisor_call,
        };
        if atom.is_code && has_system_call(atom.bytes) {
            abilities |= Abilities::SYSTEM_CALLS;
        }
        for Target { pointer, padded, edge, identity, import, symbol } in targets {
            if let Some(callee) = symbol.and_then(|symbol| self.name(symbol)) {
                abilities |= abilities::gained(name, layout::imported_name(callee));
            }
            // Another object's definition can take the place of a weak one.
            if let Some(symbol) = symbol.filter(|_| !maker.is_rustc() && import.is_none())
                && symbols[symbol].is_weak
            {
                unit.edges.push(Edge::Symbol(digest(symbols[symbol].name)));
            }
            unit.imports.extend(import.map(|symbol| (symbol, node)));
            if let Some(name) = import.and(symbol).map(|symbol| symbols[symbol].name)
                && !unit.import_names.contains(name)
            {
                unit.import_names.insert(name.to_owned());
            }
            let mut contents = identity;
            if let Some(text) = pointer.bytes {
                let is_place = (has_one_path || is_tracing) && constants::is_source_path(text)
                    || is_tracing && constants::is_tracing_name(text);
                let mut stripped =
                    if is_place { Cow::Owned(Vec::new()) } else { self.roots.strip(text) };
                if matches!(stripped, Cow::Owned(_)) {
                    let template = constants::stripped_template(padded.unwrap_or(text), self.roots);
                    match template.filter(|_| !is_place) {
                        Some(template) => stripped = Cow::Owned(template),
                        None => self.blank_length(atom, bytes.to_mut(), pointer.offset, text.len()),
                    }
                }
                contents = mix(contents, digest(&stripped));
                unit.tests.extend((is_entry && !is_place).then(|| (digest(text), node)));
            }
            state = mix(mix(state, pointer.offset as u64), contents);
            unit.edges.extend(edge);
        }
        for &symbol in named {
            let name = self.name(symbol).map_or(0, digest);
            state = state.wrapping_add(mix(name ^ atom.landings, symbols[symbol].offset));
        }
        let is_text = atom.relocations.is_empty() && !atom.is_code;
        let contents = if is_text { digest(self.roots.strip(&bytes)) } else { digest(bytes) };
        (mix(state, contents), abilities)
    }

    /// Blanks the length of the string that `bytes`, a copy of the atom's, point to at `pointer`.
    fn blank_length(&self, atom: &Atom<'_>, bytes: &mut [u8], pointer: usize, length: usize) {
        match (atom.is_code, self.layout.processor) {
            (false, _) => constants::blank_length_in_data(bytes, pointer, length),
            (true, Processor::Aarch64) => {
                constants::blank_length_in_aarch64(bytes, pointer, length)
            }
            (true, Processor::X86_64) => {
                let relocations: Vec<_> = atom.relocations.iter().map(|one| one.offset).collect();
                constants::blank_length_in_x86_64(bytes, pointer, length, &relocations);
            }
        }
    }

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
            let name = self.name(index);
            target.pointer.is_to_code = name.is_some();
            target.edge = Some(Edge::Symbol(digest(symbol.name)));
            target.identity = mix(name.map_or(0, digest), addend as u64);
            target.import = (name == Some(symbol.name)).then(|| digest(symbol.name));
            return target;
        };
        let home = &self.layout.atoms[position];
        let is_section = symbol.kind == SymbolKind::Section;
        let address = symbol.offset.wrapping_add_signed(addend);
        target.pointer.is_to_code = home.is_code;
        if is_section {
            target.symbol = self.named[position].first().copied();
        }
        let Some(node) = self.nodes[position] else { return Target { identity: 0, ..target } };

        let is_plain_constant = home.is_constant
            && !home.is_code
            && !home.bytes.is_empty()
            && home.relocations.is_empty()
            && self.named[position].is_empty();
        if let Some(pool) = home.pool {
            let start = if is_section { address } else { symbol.offset };
            let rest = usize::try_from(start).ok().and_then(|start| home.bytes.get(start..));
            target.pointer.bytes = rest.and_then(|rest| pool.first(rest));
            if is_section {
                target.identity = 0;
            }
        } else if is_plain_constant && self.layout.maker.is_rustc() {
            // Constants are pooled or not by their length, and must count the same either way.
            target.pointer.bytes = Some(home.bytes);
            target.padded = home.padded;
            target.identity = address;
        } else {
            target.identity = match target.symbol.and_then(|symbol| self.name(symbol)) {
                Some(name) => mix(digest(name), addend as u64),
                None => mix(0, address),
            };
        }
        target.edge = target.pointer.bytes.is_none().then_some(Edge::Node(node));
        target
    }
}

struct Target<'a> {
    pointer: Pointer<'a>,
    /// See [`Atom::padded`].
    padded: Option<&'a [u8]>,
    /// `None` if its bytes say all about it.
    edge: Option<Edge>,
    /// Its name, and the place within it.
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
        unit.add_objects([&object[..]], &Roots::new(&[root]));
        let named = unit.nodes.iter().filter(|node| node.name != 0);
        let mut digests: Vec<u64> = named.map(|node| node.own).collect();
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
        let roots = Roots::new(&["/checkout"]);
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
