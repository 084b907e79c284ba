//! What refers to what in an object file. rustc gives each function, vtable and static a section
//! of its own, so every call and every address that is taken is a relocation between two.

use object::read::archive::ArchiveFile;
use object::{
    BinaryFormat, File, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind,
};

use super::call_sites::{CallSites, SourceLine};
use crate::error::{Error, Result};
use crate::llvm::{Mapping, coverage_map};

/// One object file.
#[derive(Default)]
pub struct ObjectFile {
    /// The sections, by their index in the file.
    pub sections: Vec<Section>,
    pub mappings: Vec<Mapping>,
}

#[derive(Default)]
pub struct Section {
    /// The symbols that it defines.
    pub symbols: Vec<String>,
    /// Whether other object files can refer to those.
    pub is_shared: bool,
    /// Whether it lists functions that run before or after `main`.
    pub is_constructor: bool,
    pub references: Vec<(Referent, Option<SourceLine>)>,
}

pub enum Referent {
    Section(usize),
    Symbol(String),
}

/// Reads an object file, or each one in an archive.
pub fn read(bytes: &[u8]) -> Result<Vec<ObjectFile>> {
    let Ok(archive) = ArchiveFile::parse(bytes) else {
        return Ok(vec![unit(&File::parse(bytes).map_err(Error::unfinished)?)?]);
    };
    let mut units = Vec::new();
    for member in archive.members() {
        let member = member.map_err(Error::unfinished)?;
        match File::parse(member.data(bytes).map_err(Error::unfinished)?) {
            Ok(file) => units.push(unit(&file)?),
            // As when flags ask for LLVM's bitcode. Skipping it would lose calls.
            Err(error) if member.name().ends_with(b".rcgu.o") => {
                return Err(Error::unfinished(error));
            }
            // An rlib also holds members that are no objects, such as the crate's metadata.
            Err(_) => {}
        }
    }
    Ok(units)
}

fn unit(file: &File<'_>) -> Result<ObjectFile> {
    if file.format() != BinaryFormat::Elf {
        return Err(Error::unfinished("only ELF objects, as on Linux, are understood"));
    }
    let mappings = mappings(file)?;
    let sites = if mappings.is_empty() { CallSites::default() } else { CallSites::read(file) };
    let count = file.sections().map(|section| section.index().0 + 1).max().unwrap_or(0);
    let mut sections: Vec<Section> = std::iter::repeat_with(Section::default).take(count).collect();
    for symbol in file.symbols() {
        let section = symbol.section_index().and_then(|index| sections.get_mut(index.0));
        if let (Some(section), Ok(name)) = (section, symbol.name())
            && (symbol.is_global() || symbol.kind() == object::SymbolKind::Text)
        {
            section.symbols.push(name.to_owned());
            section.is_shared |= symbol.is_global();
        }
    }
    for section in file.sections() {
        let name = section.name().unwrap_or_default();
        let starts_with_any =
            |prefixes: &[&str]| prefixes.iter().any(|start| name.starts_with(start));
        let is_bookkeeping = starts_with_any(&[".debug", ".eh_frame", "__llvm"]);
        if is_bookkeeping || section.kind() == SectionKind::Metadata {
            continue;
        }
        let entry = &mut sections[section.index().0];
        entry.is_constructor = starts_with_any(&[".init_array", ".ctors", ".fini_array", ".dtors"]);
        if !name.starts_with('.') {
            // The linker defines this symbol, by which crates such as linkme find their tables.
            entry.symbols.push(format!("__start_{name}"));
            entry.is_shared = true;
        }
        for (offset, relocation) in section.relocations() {
            let RelocationTarget::Symbol(index) = relocation.target() else { continue };
            let symbol = file.symbol_by_index(index).map_err(Error::unfinished)?;
            let referent = match symbol.section_index() {
                Some(index) if index.0 < count => Referent::Section(index.0),
                _ => Referent::Symbol(symbol.name().unwrap_or_default().to_owned()),
            };
            entry.references.push((referent, sites.at(section.index(), offset)));
        }
    }
    Ok(ObjectFile { sections, mappings })
}

/// Joins the pieces of the coverage map, as a linker would.
fn mappings(file: &File<'_>) -> Result<Vec<Mapping>> {
    let joined = |name: &str| -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for section in file.sections().filter(|section| section.name() == Ok(name)) {
            bytes.extend(section.data().map_err(Error::unfinished)?);
            bytes.resize(bytes.len().next_multiple_of(8), 0);
        }
        Ok(bytes)
    };
    let files = joined("__llvm_covmap")?;
    let functions = joined("__llvm_covfun")?;
    coverage_map::read_sections(&files, &functions, &joined("__llvm_prf_names")?, |_| true)
        .map_err(Error::unfinished)
}
