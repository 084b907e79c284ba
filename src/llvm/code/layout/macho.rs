//! Mach-O for AArch64. One section holds all functions, and the linker splits it into atoms at its
//! symbols. We split it in the same way.
//! <https://github.com/apple-oss-distributions/xnu/blob/main/EXTERNAL_HEADERS/mach-o/loader.h>

use std::ops::Range;

use object::read::macho::{MachHeader, MachOFile64, MachOSection64, Nlist, Section as _};
use object::{LittleEndian as LE, Object, ObjectSection, macho};

use super::{
    Atom, Layout, Maker, Processor, Relocation, Result, Symbol, SymbolKind, Unreadable, counted_at,
    shape,
};
use crate::model::digest;

const POINTER_SIZE: usize = 8;
/// An entry of `__compact_unwind` starts with its function's address, and ends with that of its
/// table of landing pads.
const UNWIND_ENTRY_SIZE: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Bookkeeping,
    Code,
    Constant,
    /// Strings that each end in their only NUL.
    Strings,
    /// Constants that all have the size that the section's name gives.
    Literals,
    Variable {
        is_thread_local: bool,
    },
    /// See [`Atom::list`].
    List(u64),
}

struct Section<'a> {
    name: &'a [u8],
    kind: Kind,
    address: u64,
    alignment: u64,
    /// The section's bytes. It has none if the loader fills it with zeros.
    contents: &'a [u8],
    /// The section's relocations, in the order of their offsets.
    relocations: Vec<macho::RelocationInfo>,
    /// The offset at which each of its atoms starts, in order and from 0.
    starts: Vec<u64>,
    /// The position of its first atom among those of the file.
    first_atom: usize,
}

pub fn read(bytes: &[u8]) -> Result<Layout<'_>> {
    let file = MachOFile64::<LE>::parse(bytes)?;
    let header = file.macho_header();
    // On x86-64, relocations can name their target by its address, and many constants have no symbol.
    if header.cputype(LE) != macho::CPU_TYPE_ARM64
        || !header.flags(LE).contains(macho::MH_SUBSECTIONS_VIA_SYMBOLS)
    {
        return Err(Unreadable);
    }
    let mut sections = file.sections().map(Section::new).collect::<Result<Vec<_>>>()?;
    let symbols = split_at_symbols(&file, &mut sections)?;
    let mut atoms = Vec::new();
    let mut counted = Vec::new();
    for section in &sections {
        atoms.extend(section.atoms()?);
        if section.name == b"__llvm_prf_data" {
            let records = section.starts.iter();
            counted.extend(records.filter_map(|&start| counted_at(section.contents, start)));
        }
    }
    add_landings(&sections, &symbols, &mut atoms)?;
    add_alignment_of_statics(&sections, &symbols, &mut atoms);
    let maker = Maker::by_symbols(&symbols);
    Ok(Layout { atoms, symbols, counted, maker, processor: Processor::Aarch64 })
}

/// Mach-O records only the alignment of a section, which is the largest of its atoms'. We count it
/// for statics alone. Otherwise one new vector constant would change every function with a string.
fn add_alignment_of_statics(
    sections: &[Section<'_>],
    symbols: &[Symbol<'_>],
    atoms: &mut [Atom<'_>],
) {
    for symbol in symbols.iter().filter(|symbol| symbol.name.starts_with("_R")) {
        let Some(atom) = symbol.atom else { continue };
        let next_section = sections.partition_point(|section| section.first_atom <= atom);
        let section = &sections[next_section - 1];
        if !matches!(section.kind, Kind::Bookkeeping | Kind::Code) {
            atoms[atom].shape = section.shape(section.alignment);
        }
    }
}

/// Gives each section its atoms, and returns the symbols.
fn split_at_symbols<'a>(
    file: &MachOFile64<'a, LE>,
    sections: &mut [Section<'_>],
) -> Result<Vec<Symbol<'a>>> {
    let table = file.macho_symbol_table();
    // For each symbol that this file defines, its section and its offset there.
    let mut places = Vec::with_capacity(table.len());
    for entry in table.iter() {
        if entry.n_type().is_stab() || entry.n_type().typ() != macho::N_SECT {
            places.push(None);
            continue;
        }
        let number = usize::from(entry.n_sect()).wrapping_sub(1);
        let section = sections.get_mut(number).ok_or(Unreadable)?;
        let offset = entry.n_value(LE).checked_sub(section.address).ok_or(Unreadable)?;
        // An alternative entry starts no atom: code can reach it from the symbol before it, with no
        // relocation.
        if !entry.n_desc(LE).contains(macho::N_ALT_ENTRY) {
            section.starts.push(offset);
        }
        places.push(Some((number, offset)));
    }
    let mut first_atom = 0;
    for section in sections.iter_mut() {
        section.starts.sort_unstable();
        section.starts.dedup();
        section.first_atom = first_atom;
        first_atom += section.starts.len();
    }

    let symbols = table.iter().zip(places).map(|(entry, place)| {
        let name = str::from_utf8(entry.name(LE, table.strings())?)?;
        let is_global = !entry.n_type().is_stab() && entry.n_type().contains(macho::N_EXT);
        let place = place.map(|(number, offset)| sections[number].locate(offset));
        Ok(Symbol {
            name: name_in_elf(name, is_global),
            atom: place.map(|(atom, _)| atom),
            offset: place.map_or(0, |(_, offset)| offset),
            kind: SymbolKind::Entity,
            is_global,
            is_weak: entry.n_desc(LE).contains(macho::N_WEAK_DEF),
        })
    });
    symbols.collect()
}

/// The name that a symbol would have in ELF. Mach-O puts an underscore before each name from the
/// source, but not before the compiler's labels, for which this returns an empty name.
fn name_in_elf(name: &str, is_global: bool) -> &str {
    let is_generated = name.ends_with("$tlv$init") || name.starts_with("__MergedGlobals");
    match name.strip_prefix('_') {
        Some(plain) if is_global || !is_generated => plain,
        None if is_global => name,
        _ => "",
    }
}

/// Sets [`Atom::landings`]. Only the unwind tables say which function a table of landing pads is
/// for. If a table is left without a function, the file counts as unreadable.
fn add_landings(
    sections: &[Section<'_>],
    symbols: &[Symbol<'_>],
    atoms: &mut [Atom<'_>],
) -> Result<()> {
    let Some(tables) = sections.iter().find(|section| section.name == b"__gcc_except_tab") else {
        return Ok(());
    };
    let mut has_function = vec![false; tables.starts.len()];
    for unwinding in sections {
        let is_compact = unwinding.name == b"__compact_unwind";
        if !is_compact && unwinding.name != b"__eh_frame" {
            continue;
        }
        // Both kinds of entry name the function first, and its table after that.
        let mut function = None;
        for pointer in &unwinding.relocations {
            if pointer.r_type != macho::ARM64_RELOC_UNSIGNED {
                continue;
            }
            let Some(target) = unwinding.target(pointer, sections, symbols) else { continue };
            let starts_entry = (pointer.r_address as usize).is_multiple_of(UNWIND_ENTRY_SIZE);
            if let Some(table) = target.checked_sub(tables.first_atom)
                && table < has_function.len()
            {
                let function: usize = function.take().ok_or(Unreadable)?;
                atoms[function].landings = digest(without_zeros(tables.bytes_of(table)?));
                has_function[table] = true;
            } else if !is_compact || starts_entry {
                function = Some(target);
            }
        }
    }
    if has_function.contains(&false) { Err(Unreadable) } else { Ok(()) }
}

impl<'a> Section<'a> {
    fn new(section: MachOSection64<'a, '_, LE>) -> Result<Self> {
        let header = section.macho_section();
        let name = header.name();
        let kind = kind_of(header);
        let needs_relocations =
            kind != Kind::Bookkeeping || matches!(name, b"__compact_unwind" | b"__eh_frame");
        let mut relocations = Vec::new();
        if needs_relocations {
            relocations.extend(section.macho_relocations()?.iter().map(|entry| entry.info(LE)));
            // The sort is stable, so an addend stays before the relocation that it is for.
            relocations.sort_by_key(|relocation| relocation.r_address);
        }
        Ok(Self {
            name,
            kind,
            address: section.address(),
            alignment: section.align(),
            contents: section.data()?,
            relocations,
            starts: vec![0],
            first_atom: 0,
        })
    }

    fn shape(&self, alignment: u64) -> u64 {
        match self.kind {
            Kind::Variable { is_thread_local } => shape(0, true, is_thread_local, alignment),
            _ => shape(0, false, false, alignment),
        }
    }

    /// The position in the file of the atom that has this offset, and the offset within that atom.
    fn locate(&self, offset: u64) -> (usize, u64) {
        let atom = self.starts.partition_point(|&start| start <= offset) - 1;
        (self.first_atom + atom, offset - self.starts[atom])
    }

    fn range_of(&self, atom: usize) -> Range<usize> {
        let end = self.starts.get(atom + 1).map_or(self.contents.len(), |&next| next as usize);
        self.starts[atom] as usize..end
    }

    fn bytes_of(&self, atom: usize) -> Result<&'a [u8]> {
        if self.contents.is_empty() {
            return Ok(&[]);
        }
        self.contents.get(self.range_of(atom)).ok_or(Unreadable)
    }

    /// The atom that a pointer in an unwind table leads to, if this file has it.
    fn target(
        &self,
        pointer: &macho::RelocationInfo,
        sections: &[Section<'_>],
        symbols: &[Symbol<'_>],
    ) -> Option<usize> {
        if pointer.r_extern {
            return symbols.get(pointer.r_symbolnum as usize)?.atom;
        }
        let section = sections.get((pointer.r_symbolnum as usize).checked_sub(1)?)?;
        let address = self.contents.get(pointer.r_address as usize..)?.first_chunk()?;
        let offset = u64::from_le_bytes(*address).checked_sub(section.address)?;
        Some(section.locate(offset).0)
    }

    fn atoms(&self) -> Result<Vec<Atom<'a>>> {
        let mut atoms: Vec<_> = self.starts.iter().map(|_| Atom::default()).collect();
        if self.kind == Kind::Bookkeeping {
            return Ok(atoms);
        }
        let mut addend = 0;
        for relocation in &self.relocations {
            if relocation.r_type == macho::ARM64_RELOC_ADDEND {
                // The field holds the next relocation's addend, as a signed number of 24 bits.
                addend = i64::from((relocation.r_symbolnum << 8).cast_signed() >> 8);
                continue;
            }
            if !relocation.r_extern {
                return Err(Unreadable);
            }
            let (atom, offset) = self.locate(relocation.r_address.into());
            atoms[atom - self.first_atom].relocations.push(Relocation {
                offset: offset as usize,
                symbol: Some(relocation.r_symbolnum as usize),
                addend: std::mem::take(&mut addend),
            });
        }
        for (number, atom) in atoms.iter_mut().enumerate() {
            let padded = self.bytes_of(number)?;
            atom.is_loaded = true;
            atom.bytes = self.without_padding(padded, &atom.relocations);
            atom.padded = Some(padded);
            atom.shape = self.shape(1);
            atom.is_code = self.kind == Kind::Code;
            atom.is_constant = matches!(self.kind, Kind::Constant | Kind::Strings | Kind::Literals);
            if let Kind::List(list) = self.kind {
                atom.list = Some(list);
            }
        }
        Ok(atoms)
    }

    /// Drops the zeros at the end of an atom. A symbol has no size, so an atom includes the padding
    /// that aligns the next one, and that changes with any neighbour. It is safe to drop zeros that
    /// belong to the value too: code that reads more or fewer of them has a different digest.
    fn without_padding(&self, padded: &'a [u8], relocations: &[Relocation]) -> &'a [u8] {
        let filled = without_zeros(padded).len();
        let length = match (self.kind, relocations.last()) {
            (Kind::Code | Kind::Literals | Kind::List(_), _) => padded.len(),
            (Kind::Strings, _) => filled + 1,
            (_, None) => filled,
            // A pointer is zeros until it is linked, and a value that has one is made of whole words.
            (_, Some(last)) => {
                filled.max(last.offset + POINTER_SIZE).next_multiple_of(POINTER_SIZE)
            }
        };
        &padded[..length.min(padded.len())]
    }
}

fn kind_of(section: &macho::Section64<LE>) -> Kind {
    let segment = section.segment_name();
    let name = section.name();
    let is_unwinding = matches!(name, b"__eh_frame" | b"__gcc_except_tab" | b"__compact_unwind");
    if is_unwinding
        || segment == b"__DWARF"
        || segment.starts_with(b"__LLVM")
        || name.starts_with(b"__llvm")
    {
        return Kind::Bookkeeping;
    }
    match name {
        b"__text" => Kind::Code,
        b"__const" => Kind::Constant,
        b"__cstring" => Kind::Strings,
        b"__literal4" | b"__literal8" | b"__literal16" => Kind::Literals,
        b"__data" | b"__bss" | b"__common" => Kind::Variable { is_thread_local: false },
        b"__thread_data" | b"__thread_bss" | b"__thread_vars" => {
            Kind::Variable { is_thread_local: true }
        }
        // The loader, or code that knows its bounds, can find any other section.
        _ => Kind::List(digest([segment, b",", name].concat())),
    }
}

fn without_zeros(bytes: &[u8]) -> &[u8] {
    let last = bytes.iter().rposition(|&byte| byte != 0);
    &bytes[..last.map_or(0, |last| last + 1)]
}
