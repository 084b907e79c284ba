//! ELF, in which each section is an atom. <https://gabi.xinuos.com/>

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, Rela, SectionHeader, Sym};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Atom, Layout, Maker, Pool, Processor, Relocation, Result, Symbol, SymbolKind, Unreadable,
    counted_at, shape,
};
use crate::model::digest;

/// Prefixes of the sections that get no node: coverage data, unwind tables, notes and debug
/// information.
const BOOKKEEPING: [&str; 4] = ["__llvm", ".eh_frame", ".note", ".debug"];
/// Prefixes of the sections that are used though no code refers to them: the lists of functions that run
/// around `main`, whose names can end in a priority, and the tables of landing pads.
const USED_BY_RUNTIME: [&str; 6] =
    [".init", ".fini", ".preinit_array", ".ctors", ".dtors", ".gcc_except_table"];

pub fn read(bytes: &[u8]) -> Result<Layout<'_>> {
    let header = FileHeader64::<LE>::parse(bytes)?;
    let processor = match header.e_machine(header.endian()?) {
        elf::EM_X86_64 => Processor::X86_64,
        elf::EM_AARCH64 => Processor::Aarch64,
        _ => return Err(Unreadable),
    };
    let sections = header.sections(LE, bytes)?;
    // In a section of relocations, `sh_info` is the section that they apply to.
    let mut relocated = FxHashSet::default();
    for section in sections.iter() {
        match section.sh_type(LE) {
            elf::SHT_RELA => {
                relocated.insert(section.sh_info(LE) as usize);
            }
            // Without its relocations, a function would seem to call nothing.
            elf::SHT_REL | elf::SHT_CREL => return Err(Unreadable),
            _ => {}
        }
    }

    let mut atoms = Vec::with_capacity(sections.len());
    let mut counted = Vec::new();
    let mut maker = Maker::Other;
    // The digest of each table of landing pads, by the symbol of its function.
    let mut landings = FxHashMap::default();
    for (position, section) in sections.iter().enumerate() {
        let name = sections.section_name(LE, section)?;
        // rustc gives each function a table of plain bytes. One of C++ can serve several functions, or
        // point to the types that they catch. It then stays an atom, and counts for every test.
        if let Some(function) = name.strip_prefix(b".gcc_except_table.")
            && !relocated.contains(&position)
        {
            landings.insert(function, digest(section.data(LE, bytes)?));
            atoms.push(Atom::default());
            continue;
        }
        if name == b"__llvm_prf_data" {
            counted.extend(counted_at(section.data(LE, bytes)?, 0));
        } else if name == b".comment" {
            maker = maker_named_in(section.data(LE, bytes)?);
        }
        atoms.push(atom(section, name, bytes)?);
    }
    for section in sections.iter() {
        let atom = atoms.get_mut(section.sh_info(LE) as usize);
        if let Some(atom) = atom.filter(|atom| atom.is_loaded)
            && let Some((relocations, _)) = section.rela(LE, bytes)?
        {
            atom.relocations = relocations.iter().map(relocation).collect();
        }
    }

    let table = sections.symbols(LE, bytes, elf::SHT_SYMTAB)?;
    let mut symbols = Vec::with_capacity(table.len());
    for (index, symbol) in table.enumerate() {
        let name = table.symbol_name(LE, symbol)?;
        let atom = table.symbol_section(LE, symbol, index)?.map(|section| section.0);
        if let Some(landings) = landings.get(name)
            && let Some(function) = atom.and_then(|atom| atoms.get_mut(atom))
        {
            function.landings = function.landings.wrapping_add(*landings);
        }
        symbols.push(Symbol {
            name: str::from_utf8(name)?,
            atom,
            offset: symbol.st_value(LE),
            kind: match symbol.st_type() {
                elf::STT_FUNC | elf::STT_OBJECT | elf::STT_TLS => SymbolKind::Entity,
                elf::STT_SECTION => SymbolKind::Section,
                _ => SymbolKind::Other,
            },
            is_global: !symbol.is_local(),
            is_weak: symbol.is_weak(),
        });
    }
    Ok(Layout { atoms, symbols, counted, maker, processor })
}

fn atom<'a>(section: &SectionHeader64<LE>, name: &[u8], file: &'a [u8]) -> Result<Atom<'a>> {
    let has = |flag| section.sh_flags(LE).contains(flag);
    let is_among =
        |prefixes: &[&str]| prefixes.iter().any(|start| name.starts_with(start.as_bytes()));
    if !has(elf::SHF_ALLOC) || is_among(&BOOKKEEPING) {
        return Ok(Atom::default());
    }
    let bytes = section.data(LE, file)?;
    let zeros = section.sh_size(LE) - bytes.len() as u64;
    let element = section.sh_entsize(LE).max(1) as usize;
    let pool = if has(elf::SHF_STRINGS) { Pool::Terminated(element) } else { Pool::Fixed(element) };
    // Code can walk a section that the user has named, from `__start_NAME` to `__stop_NAME`.
    // <https://lld.llvm.org/ELF/start-stop-gc>
    let is_list = !name.starts_with(b".") || is_among(&USED_BY_RUNTIME);
    Ok(Atom {
        is_loaded: true,
        bytes,
        shape: shape(zeros, has(elf::SHF_WRITE), has(elf::SHF_TLS), section.sh_addralign(LE)),
        is_code: has(elf::SHF_EXECINSTR),
        is_constant: name.starts_with(b".rodata."),
        pool: has(elf::SHF_MERGE).then_some(pool),
        list: is_list.then(|| digest(name)),
        ..Atom::default()
    })
}

fn relocation(relocation: &elf::Rela64<LE>) -> Relocation {
    Relocation {
        offset: relocation.r_offset(LE) as usize,
        symbol: relocation.symbol(LE, false).map(|index| index.0),
        addend: relocation.r_addend(LE),
    }
}

fn maker_named_in(comment: &[u8]) -> Maker {
    let minor_version = || {
        let (_, version) = str::from_utf8(comment).ok()?.split_once("rustc version 1.")?;
        version.split('.').next()?.parse::<u32>().ok()
    };
    minor_version().map_or(Maker::Other, |minor| Maker::Rustc { has_nul: minor >= 89 })
}
