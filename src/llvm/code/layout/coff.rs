//! COFF for x86-64, in which each section is an atom.
//! <https://learn.microsoft.com/en-us/windows/win32/debug/pe-format>

use object::read::coff::{CoffHeader, Symbol as _, SymbolTable};
use object::{LittleEndian as LE, SymbolIndex, pe};

use super::{
    Atom, Layout, Maker, Processor, Relocation, Result, Symbol, SymbolKind, Unreadable, counted_at,
    shape,
};
use crate::llvm::code::mix;
use crate::model::digest;

/// Prefixes of the sections that get no node: debug information, unwind tables, coverage data and
/// linker directives.
const BOOKKEEPING: [&str; 7] =
    [".debug", ".pdata", ".xdata", ".lprf", ".lcov", ".llvm", ".drectve"];
/// The sections that compilers put functions and variables in.
const USUAL: [&str; 5] = [".text", ".rdata", ".data", ".bss", ".tls"];
/// Prefixes of the symbols that ELF would not have. They label a function's landing pads, constants
/// that are named after their value, and the pointers through which one crate reaches another's
/// statics.
const LABELS: [&str; 10] = [
    "?dtor$",
    "?catch$",
    "$",
    "__real@",
    "__xmm@",
    "__ymm@",
    "__zmm@",
    "__imp__R",
    "__imp__ZN",
    ".refptr.",
];

pub fn read<Header: CoffHeader>(bytes: &[u8]) -> Result<Layout<'_>> {
    let mut offset = 0;
    let header = Header::parse(bytes, &mut offset)?;
    if header.machine() != pe::IMAGE_FILE_MACHINE_AMD64 {
        return Err(Unreadable);
    }
    let table = header.symbols(bytes)?;
    let mut sections = Vec::new();
    for header in header.sections(bytes, offset)?.iter() {
        let contents = header.coff_data(bytes).map_err(|()| Unreadable)?;
        sections.push(Section { header, name: header.name(table.strings())?, contents });
    }
    let mut atoms =
        sections.iter().map(|section| section.atom(bytes)).collect::<Result<Vec<_>>>()?;

    // A relocation's symbol index counts auxiliary records too, so those get empty symbols.
    let mut symbols = vec![Symbol::default(); table.len()];
    let mut counted = Vec::new();
    // For each section, whether the linker may take another file's copy in its place.
    let mut is_replaceable = vec![false; sections.len()];
    for (index, entry) in table.iter() {
        let mut symbol = symbol(&table, index)?;
        if let Some(atom) = symbol.atom {
            let section = sections.get(atom).ok_or(Unreadable)?;
            if symbol.kind == SymbolKind::Section && section.has(pe::IMAGE_SCN_LNK_COMDAT) {
                let group = table.aux_section(index)?;
                is_replaceable[atom] = group.selection != pe::IMAGE_COMDAT_SELECT_NODUPLICATES;
                // A function's unwind tables are tied to its section.
                if group.selection == pe::IMAGE_COMDAT_SELECT_ASSOCIATIVE
                    && section.name.starts_with(b".xdata")
                {
                    // The function's section has a number that counts from 1.
                    let high = if Header::is_type_bigobj() { group.high_number.get(LE) } else { 0 };
                    let low = group.number.get(LE);
                    let number = usize::from(high) << 16 | usize::from(low);
                    let function = atoms.get_mut(number.wrapping_sub(1)).ok_or(Unreadable)?;
                    function.landings = mix(function.landings, digest(section.contents));
                }
            }
            // One section can have the records of many functions, each under a symbol.
            if section.name.starts_with(b".lprfd") {
                counted.extend(counted_at(section.contents, entry.value().into()));
            }
            symbol.is_weak |= is_replaceable[atom];
        }
        symbols[index.0] = symbol;
    }

    let maker = Maker::by_symbols(&symbols);
    if !maker.is_rustc() {
        // C code can give the linker directives, such as `/alternatename`, so every test depends on
        // them. rustc's directives only repeat its symbols.
        let directives = sections.iter().filter(|section| section.name == b".drectve");
        atoms.extend(directives.map(|section| Atom {
            is_loaded: true,
            bytes: section.contents,
            list: Some(digest(section.name)),
            ..Atom::default()
        }));
    }
    Ok(Layout { atoms, symbols, counted, maker, processor: Processor::X86_64 })
}

struct Section<'a> {
    header: &'a pe::ImageSectionHeader,
    name: &'a [u8],
    contents: &'a [u8],
}

impl<'a> Section<'a> {
    fn has(&self, flag: pe::SectionFlags) -> bool {
        self.header.characteristics.get(LE).contains(flag)
    }

    fn atom(&self, file: &[u8]) -> Result<Atom<'a>> {
        if BOOKKEEPING.iter().any(|start| self.name.starts_with(start.as_bytes())) {
            return Ok(Atom::default());
        }
        // The linker joins `.a$x` and `.a$y` into `.a`, in that order, which is how lists are made.
        // <https://learn.microsoft.com/en-us/windows/win32/debug/pe-format#grouped-sections-object-only>
        // For MinGW the suffix is only the name of the function or variable, and the section is a
        // COMDAT.
        let mut parts = self.name.splitn(2, |&byte| byte == b'$');
        let base = parts.next().unwrap_or_default();
        let is_ordered = parts.next().is_some_and(|suffix| !suffix.is_empty())
            && !self.has(pe::IMAGE_SCN_LNK_COMDAT);
        let is_usual = USUAL.iter().any(|usual| base == usual.as_bytes()) && !is_ordered;

        let size = u64::from(self.header.size_of_raw_data.get(LE));
        let zeros = size.saturating_sub(self.contents.len() as u64);
        let is_writable = self.has(pe::IMAGE_SCN_MEM_WRITE);
        let relocations = self.header.coff_relocations(file)?.iter().map(|relocation| Relocation {
            offset: relocation.virtual_address.get(LE) as usize,
            symbol: Some(relocation.symbol_table_index.get(LE) as usize),
            addend: 0,
        });
        Ok(Atom {
            is_loaded: true,
            bytes: self.contents,
            shape: shape(zeros, is_writable, base == b".tls", self.header.coff_alignment()),
            is_code: self.has(pe::IMAGE_SCN_CNT_CODE),
            is_constant: is_usual && base == b".rdata",
            list: (!is_usual).then(|| digest(self.name)),
            relocations: relocations.collect(),
            ..Atom::default()
        })
    }
}

fn symbol<'a, Header: CoffHeader>(
    table: &SymbolTable<'a, &'a [u8], Header>,
    index: SymbolIndex,
) -> Result<Symbol<'a>> {
    let entry = table.symbol(index)?;
    let name = str::from_utf8(entry.name(table.strings())?)?;
    let is_weak = entry.has_aux_weak_external();
    // A weak symbol is undefined, and names the definition to use if no other file has one.
    // <https://learn.microsoft.com/en-us/windows/win32/debug/pe-format#auxiliary-format-3-weak-externals>
    let definition = if is_weak {
        let fallback = table.aux_weak_external(index)?.default_symbol();
        table.symbol(fallback)?
    } else {
        entry
    };
    let atom = definition.section().map(|section| section.0 - 1);
    let unnamed = Symbol { atom, offset: definition.value().into(), ..Symbol::default() };
    if entry.has_aux_section() {
        return Ok(Symbol { kind: SymbolKind::Section, ..unnamed });
    }
    if atom.is_some() && LABELS.iter().any(|start| name.starts_with(start)) {
        return Ok(unnamed);
    }
    // std's own symbols can be mangled in the older way.
    let is_mangled = |name: &&str| name.starts_with("_R") || name.starts_with("_ZN");
    Ok(Symbol {
        // The pointer to another crate's static stands for the static.
        name: name.strip_prefix("__imp_").filter(is_mangled).unwrap_or(name),
        kind: SymbolKind::Entity,
        is_global: is_weak || entry.storage_class() == pe::IMAGE_SYM_CLASS_EXTERNAL,
        is_weak,
        ..unnamed
    })
}
