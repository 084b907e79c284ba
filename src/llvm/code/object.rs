//! Taking one ELF object file apart into nodes.

use std::borrow::Cow;
use std::cell::OnceCell;

use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex};
use rustc_hash::{FxHashMap, FxHashSet};

use super::constants::{self, Pointer, Roots};
use super::{Edge, Node, Unit, abilities, instructions, lasting_name, mix};
use crate::llvm::home::{self, Home};
use crate::model::{Abilities, digest};

type Header = FileHeader64<LE>;
type Result<T> = object::read::Result<T>;

const RUN_AROUND_MAIN: [&str; 6] =
    [".init", ".fini", ".preinit_array", ".ctors", ".dtors", ".CRT$"];

#[derive(Default)]
struct Section<'a> {
    name: &'a [u8],
    bytes: &'a [u8],
    /// Its size, alignment and kind.
    shape: u64,
    is_code: bool,
    pooled: Option<Pool>,
    relocations: &'a [elf::Rela64<LE>],
    /// Those that have a lasting name.
    symbols: Vec<SymbolIndex>,
    /// `None` for what no program runs or reads, such as debug information.
    node: Option<u32>,
}

/// A section of constants that the linker merges. Each has the size of one element.
#[derive(Clone, Copy)]
enum Pool {
    Fixed(usize),
    /// Any constant that ends in its only zero element can be in one, be it text or a table.
    Terminated(usize),
}

impl Pool {
    /// The constant at the start of `bytes`.
    fn first(self, bytes: &[u8]) -> Option<&[u8]> {
        let length = match self {
            Self::Fixed(size) => size,
            Self::Terminated(size) => {
                let is_zero = |element: &[u8]| element.iter().all(|&byte| byte == 0);
                (bytes.chunks_exact(size).position(is_zero)? + 1) * size
            }
        };
        bytes.get(..length)
    }
}

impl Section<'_> {
    /// Blanks the length of the string that `bytes`, a copy of its own, point to at `pointer`.
    fn blank_length(&self, bytes: &mut [u8], pointer: usize, length: usize) {
        if !self.is_code {
            return constants::blank_length_in_data(bytes, pointer, length);
        }
        let relocations = self.relocations.iter().map(|one| one.r_offset(LE) as usize);
        constants::blank_length_in_code(bytes, pointer, length, &relocations.collect::<Vec<_>>());
    }
}

struct Object<'a> {
    sections: Vec<Section<'a>>,
    /// By a function's symbol, the digest of the table that says where a panic lands in it.
    landings: FxHashMap<&'a [u8], u64>,
    symbols: SymbolTable<'a, Header>,
    /// Each symbol's lasting name, once it is needed.
    names: Vec<OnceCell<Option<String>>>,
    roots: &'a Roots,
    /// By rustc; and whether by one that ends the paths of panic locations in a NUL.
    is_rust: bool,
    has_nul: bool,
}

impl Unit {
    /// Adds object files. One that cannot be taken apart counts as a whole.
    pub fn add_objects<'a>(&mut self, objects: impl IntoIterator<Item = &'a [u8]>, roots: &Roots) {
        let (mut counted, first) = (FxHashSet::default(), self.nodes.len());
        let mut functions = Vec::new();
        for bytes in objects {
            let sizes = (self.nodes.len(), self.edges.len(), self.symbols.len());
            let added = Object::new(bytes, sizes.0 as u32, roots).and_then(|object| {
                object.map(|object| object.add_to(self, &mut counted, &mut functions)).transpose()
            });
            if !matches!(added, Ok(Some(()))) {
                self.nodes.truncate(sizes.0);
                self.edges.truncate(sizes.1);
                self.symbols.truncate(sizes.2);
                self.exports.retain(|&(_, node)| (node as usize) < sizes.0);
                self.tests.retain(|&(_, node)| (node as usize) < sizes.0);
                self.unblanked.retain(|&(_, node)| (node as usize) < sizes.0);
                self.gathered.retain(|&(_, node)| (node as usize) < sizes.0);
                self.rivals.retain(|&(_, node)| (node as usize) < sizes.0);
                self.roots.retain(|&node| (node as usize) < sizes.0);
                self.imports.retain(|&(_, node)| (node as usize) < sizes.0);
                self.homes.retain(|&(_, node)| (node as usize) < sizes.0);
                functions.retain(|&node| (node as usize) < sizes.0);
                self.add_opaque(bytes);
                self.has_unread_code = true;
            }
        }
        // Optimization can leave a function's counters in another object than its code.
        for node in functions.into_iter().filter(|_| !counted.is_empty()) {
            debug_assert!(node as usize >= first);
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
    /// `None` for an architecture whose relocations we have not checked.
    fn new(bytes: &'a [u8], mut next_node: u32, roots: &'a Roots) -> Result<Option<Self>> {
        let header = Header::parse(bytes)?;
        if !matches!(header.e_machine(header.endian()?), elf::EM_X86_64 | elf::EM_AARCH64) {
            return Ok(None);
        }
        let table: SectionTable<'_, Header> = header.sections(LE, bytes)?;
        let mut sections = Vec::with_capacity(table.len());
        let (mut compiler, mut landings) = (None, FxHashMap::default());
        for header in table.iter() {
            let (name, flags) = (table.section_name(LE, header)?, header.sh_flags(LE));
            let has = |flag| flags.contains(flag);
            let is_bookkeeping =
                [&b"__llvm"[..], b".eh_frame", b".gcc_except", b".note", b".debug"]
                    .iter()
                    .any(|prefix| name.starts_with(prefix));
            let is_node = has(elf::SHF_ALLOC) && !is_bookkeeping;
            if let Some(function) = name.strip_prefix(b".gcc_except_table.") {
                landings.insert(function, digest(header.data(LE, bytes)?));
            }
            let is_read = is_node || matches!(name, b"__llvm_prf_data" | b".comment");
            let contents = if is_read { header.data(LE, bytes)? } else { &[] };
            if name == b".comment" {
                compiler = str::from_utf8(contents).ok().and_then(|text| {
                    text.split_once("rustc version 1.")?.1.split('.').next()?.parse::<u32>().ok()
                });
            }
            let element = header.sh_entsize(LE).max(1) as usize;
            let pool = if has(elf::SHF_STRINGS) { Pool::Terminated } else { Pool::Fixed };
            let kind = u64::from(has(elf::SHF_WRITE)) + 2 * u64::from(has(elf::SHF_TLS));
            sections.push(Section {
                name,
                bytes: contents,
                // Plain data has its size in its bytes, which may lose a path.
                shape: mix(
                    mix(header.sh_size(LE) - contents.len() as u64, kind),
                    header.sh_addralign(LE),
                ),
                is_code: has(elf::SHF_EXECINSTR),
                pooled: has(elf::SHF_MERGE).then_some(pool(element)),
                node: is_node.then(|| (next_node, next_node += 1).0),
                ..Section::default()
            });
        }
        for header in table.iter() {
            let target = sections.get_mut(header.sh_info(LE) as usize);
            if let Some(target) = target.filter(|target| target.node.is_some())
                && let Some((relocations, _)) = header.rela(LE, bytes)?
            {
                target.relocations = relocations;
            }
        }
        let symbols = table.symbols(LE, bytes, elf::SHT_SYMTAB)?;
        let names = vec![OnceCell::new(); symbols.len()];
        let (is_rust, has_nul) = (compiler.is_some(), compiler.is_some_and(|minor| minor >= 89));
        let mut object = Self { sections, landings, symbols, names, roots, is_rust, has_nul };
        for (index, symbol) in symbols.enumerate() {
            let is_entity =
                matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_OBJECT | elf::STT_TLS);
            if let Some(at) = object.home(index, symbol)?
                && (is_entity || !symbol.is_local())
                && object.sections[at.0].node.is_some()
                && object.name(index).is_some()
            {
                object.sections[at.0].symbols.push(index);
            }
        }
        Ok(Some(object))
    }

    fn home(&self, index: SymbolIndex, symbol: &Sym64<LE>) -> Result<Option<SectionIndex>> {
        let section = self.symbols.symbol_section(LE, symbol, index)?;
        Ok(section.filter(|at| at.0 < self.sections.len()))
    }

    fn symbol(&self, index: SymbolIndex) -> &'a str {
        let name = self.symbols.symbol(index).and_then(|own| self.symbols.symbol_name(LE, own));
        name.ok().and_then(|name| str::from_utf8(name).ok()).unwrap_or_default()
    }

    fn name(&self, index: SymbolIndex) -> Option<&str> {
        self.names.get(index.0)?.get_or_init(|| lasting_name(self.symbol(index))).as_deref()
    }

    fn add_to(
        &self,
        unit: &mut Unit,
        counted: &mut FxHashSet<u64>,
        functions: &mut Vec<u32>,
    ) -> Result<()> {
        for section in &self.sections {
            if section.name == b"__llvm_prf_data" {
                counted.extend(section.bytes.first_chunk().copied().map(u64::from_le_bytes));
            }
            let Some(node) = section.node else { continue };
            let (own, abilities) = self.digest(section, node, unit)?;
            let first = section.symbols.first().copied();
            let name = first.and_then(|first| self.name(first));
            let withheld = name.map(abilities::withheld_by).unwrap_or_default();
            let name = name.map_or(0, digest);
            unit.symbols += first.map_or("", |first| self.symbol(first));
            let (edges_end, symbol_end) = (unit.edges.len() as u32, unit.symbols.len() as u32);
            unit.nodes.push(Node { own, name, edges_end, symbol_end, abilities, withheld });
            functions.extend((section.is_code && section.symbols.len() == 1).then_some(node));
            let symbols = section.symbols.iter().filter(|_| section.is_code);
            let homes = symbols.map(|&symbol| home::of(self.symbol(symbol)));
            unit.homes.extend(homes.filter(|home| *home != Home::None).map(|home| (home, node)));

            // A section that the user has named is found by the linker, or by its bounds.
            let is_named = !section.name.starts_with(b".");
            if is_named
                || RUN_AROUND_MAIN.iter().any(|own| section.name.starts_with(own.as_bytes()))
            {
                unit.roots.push(node);
                unit.gathered.push((if is_named { digest(section.name) } else { 0 }, node));
            }
        }
        for (index, symbol) in self.symbols.enumerate().filter(|(_, symbol)| !symbol.is_local()) {
            let Some(node) = self.home(index, symbol)?.and_then(|at| self.sections[at.0].node)
            else {
                continue;
            };
            let raw = self.symbol(index);
            unit.exports.push((digest(raw), node));
            unit.rivals.extend((!self.is_rust).then(|| (digest(raw), node)));
            // std, the C library and the loader can call these: `main`, the allocator, `no_mangle`.
            let is_plain = |name: &str| name == raw && !raw.starts_with("DW.ref.");
            if !symbol.is_weak() && self.name(index).is_some_and(is_plain) {
                unit.provides = unit.provides.wrapping_add(digest(raw));
            }
            if self.is_rust
                && !raw.starts_with("__rustc_debug")
                && self
                    .name(index)
                    .is_some_and(|name| is_plain(name) || name.starts_with("__rustc::"))
            {
                unit.roots.push(node);
            }
        }
        Ok(())
    }

    /// The digest of a section's own contents, and what it can learn itself. Adds its edges to `unit`.
    fn digest(
        &self,
        section: &Section<'a>,
        node: u32,
        unit: &mut Unit,
    ) -> Result<(u64, Abilities)> {
        let targets = section.relocations.iter().map(|relocation| self.target(relocation));
        let targets = targets.collect::<Result<Vec<_>>>()?;
        let name = section.symbols.first().and_then(|&first| self.name(first));
        let mut bytes = Cow::Borrowed(section.bytes);
        let (mut is_entry, is_tracing) = (false, name.is_some_and(constants::is_tracing_site));
        if is_tracing {
            constants::blank_tracing_line(bytes.to_mut());
        } else if !section.is_code && name.is_none() && !targets.is_empty() {
            let pointers = Vec::from_iter(targets.iter().map(|target| target.pointer));
            if constants::is_location(&bytes, &pointers, self.has_nul) {
                return Ok((0, Abilities::default()));
            }
            is_entry = constants::blank_test_entry(bytes.to_mut(), &pointers);
        }

        let texts = || targets.iter().filter_map(|target| target.pointer.bytes);
        // A test's expected message can look like a path too. Then both count.
        let has_one_path =
            is_entry && texts().filter(|it| constants::is_source_path(it)).count() == 1;
        if is_entry {
            let texts = texts().map(|text| digest(self.roots.strip(text)));
            unit.unblanked.push((texts.fold(digest(section.bytes), mix), node));
        }

        let mut state = section.shape;
        let mut abilities = Abilities::default();
        if section.is_code && instructions::has_system_call(section.bytes) {
            abilities |= Abilities::SYSTEM_CALLS;
        }
        for Target { pointer, edge, identity, import, symbol } in targets {
            if let Some(callee) = symbol.and_then(|symbol| self.name(symbol)) {
                abilities |= abilities::gained(name, callee);
            }
            // Another object's definition can take the place of a weak one.
            if let Some(symbol) = symbol.filter(|_| !self.is_rust && import.is_none())
                && self.symbols.symbol(symbol)?.is_weak()
            {
                unit.edges.push(Edge::Symbol(digest(self.symbol(symbol))));
            }
            unit.imports.extend(import.map(|symbol| (symbol, node)));
            if let Some(name) = import.and(symbol).map(|symbol| self.symbol(symbol))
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
                    match constants::stripped_template(text, self.roots).filter(|_| !is_place) {
                        Some(template) => stripped = Cow::Owned(template),
                        None => section.blank_length(bytes.to_mut(), pointer.offset, text.len()),
                    }
                }
                contents = mix(contents, digest(&stripped));
                unit.tests.extend((is_entry && !is_place).then(|| (digest(text), node)));
            }
            state = mix(mix(state, pointer.offset as u64), contents);
            unit.edges.extend(edge);
        }
        for &symbol in &section.symbols {
            let at = self.symbols.symbol(symbol)?.st_value(LE);
            let landings = self.landings.get(self.symbol(symbol).as_bytes()).unwrap_or(&0);
            state = state.wrapping_add(mix(self.name(symbol).map_or(0, digest) ^ landings, at));
        }
        let is_text = section.relocations.is_empty() && !section.is_code;
        let contents = if is_text { digest(self.roots.strip(&bytes)) } else { digest(bytes) };
        Ok((mix(state, contents), abilities))
    }

    fn target(&self, relocation: &elf::Rela64<LE>) -> Result<Target<'a>> {
        let (offset, addend) = (relocation.r_offset(LE) as usize, relocation.r_addend(LE));
        let mut pointer = Pointer { offset, is_to_code: false, bytes: None };
        let Some(index) = relocation.symbol(LE, false) else {
            return Ok(Target {
                pointer,
                edge: None,
                identity: addend as u64,
                import: None,
                symbol: None,
            });
        };
        let symbol = self.symbols.symbol(index)?;
        let Some(home) = self.home(index, symbol)?.map(|at| &self.sections[at.0]) else {
            let (raw, name) = (self.symbol(index), self.name(index));
            pointer.is_to_code = name.is_some();
            let edge = Edge::Symbol(digest(raw));
            let identity = mix(name.map_or(0, digest), addend as u64);
            let import = (name == Some(raw)).then(|| digest(raw));
            return Ok(Target { pointer, edge: Some(edge), identity, import, symbol: Some(index) });
        };
        pointer.is_to_code = home.is_code;
        let is_section = symbol.st_type() == elf::STT_SECTION;
        let address = symbol.st_value(LE).wrapping_add_signed(addend);
        let at = if is_section { address } else { symbol.st_value(LE) };
        let named = if is_section { home.symbols.first().copied() } else { Some(index) };
        let is_plain = !home.is_code && home.relocations.is_empty() && home.symbols.is_empty();
        let (identity, edge) = match (home.node, home.pooled) {
            (None, _) => (0, None),
            (Some(node), Some(pool)) => {
                let rest = usize::try_from(at).ok().and_then(|at| home.bytes.get(at..));
                pointer.bytes = rest.and_then(|rest| pool.first(rest));
                (
                    if is_section { 0 } else { addend as u64 },
                    pointer.bytes.is_none().then_some(node),
                )
            }
            // Constants are pooled or not by their length, and must count the same either way.
            (Some(_), None)
                if is_plain
                    && self.is_rust
                    && !home.bytes.is_empty()
                    && home.name.starts_with(b".rodata.") =>
            {
                pointer.bytes = Some(home.bytes);
                (address, None)
            }
            (Some(node), None) => {
                let identity = match named.and_then(|named| self.name(named)) {
                    Some(name) => mix(digest(name), addend as u64),
                    None => mix(0, address),
                };
                (identity, Some(node))
            }
        };
        Ok(Target { pointer, edge: edge.map(Edge::Node), identity, import: None, symbol: named })
    }
}

struct Target<'a> {
    pointer: Pointer<'a>,
    /// `None` if its bytes say all about it.
    edge: Option<Edge>,
    /// Its name, and the place within it.
    identity: u64,
    /// See [`Unit::imports`].
    import: Option<u64>,
    symbol: Option<SymbolIndex>,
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
                let (mut damaged, mut unit) = (whole.clone(), Unit::default());
                damaged[at..at + 8].copy_from_slice(&extreme.to_le_bytes());
                unit.add_objects([&damaged[..]], &roots);
                let is_dangling = |edge: &Edge| matches!(*edge, Edge::Node(to) if to as usize >= unit.nodes.len());
                assert!(!unit.edges.iter().any(is_dangling), "{extreme} at {at}");
            }
        }
    }
}
