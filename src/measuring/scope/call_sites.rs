//! The source line of each instruction in an object file, from DWARF's line tables.

use std::sync::Arc;

use gimli::{DwarfSections, EndianSlice, RunTimeEndian, SectionId};
use object::{
    File, Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SectionIndex,
    SectionKind,
};
use rustc_hash::FxHashMap;

use crate::events;

#[derive(Clone)]
pub struct SourceLine {
    /// The file's name, without its directory.
    pub file: Arc<str>,
    pub line: u64,
}

#[derive(Default)]
pub struct CallSites {
    /// Where each section of code would start if they were laid end to end.
    starts: FxHashMap<SectionIndex, u64>,
    /// The rows of the line tables, sorted by address. `None` ends a sequence.
    rows: Vec<(u64, Option<SourceLine>)>,
}

impl CallSites {
    /// Lines only explain a path, and never decide one, so tables that cannot be read give none.
    pub fn read(file: &File<'_>) -> Self {
        let mut sites = Self::default();
        // Address 0 marks code that a linker has discarded.
        let mut next = 1;
        for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
            sites.starts.insert(section.index(), next);
            next += section.size() + 1;
        }
        sites.rows =
            events::survive("read a line table", sites.read_rows(file)).unwrap_or_default();
        sites.rows.sort_by_key(|(address, _)| *address);
        sites
    }

    pub fn at(&self, section: SectionIndex, offset: u64) -> Option<SourceLine> {
        let wanted = self.starts.get(&section)? + offset;
        let up_to_wanted = self.rows.partition_point(|(address, _)| *address <= wanted);
        let (_, site) = self.rows[..up_to_wanted].last()?;
        site.clone()
    }

    fn read_rows(&self, file: &File<'_>) -> gimli::Result<Vec<(u64, Option<SourceLine>)>> {
        let sections = DwarfSections::load(|id| {
            Ok::<_, gimli::Error>(self.relocated(file, id).unwrap_or_default())
        })?;
        let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, RunTimeEndian::Little));
        let mut found = Vec::new();
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            let unit = dwarf.unit(header)?;
            let Some(program) = unit.line_program.clone() else { continue };
            let mut rows = program.rows();
            let mut names = FxHashMap::<u64, Arc<str>>::default();
            while let Some((header, row)) = rows.next_row()? {
                if row.end_sequence() {
                    found.push((row.address(), None));
                } else if let (Some(line), Some(entry)) = (row.line(), row.file(header)) {
                    let name = dwarf.attr_string(&unit, entry.path_name())?;
                    let file = names.entry(row.file_index());
                    let file = file.or_insert_with(|| name.to_string_lossy().into()).clone();
                    found.push((row.address(), Some(SourceLine { file, line: line.get() })));
                }
            }
        }
        Ok(found)
    }

    /// The bytes of a debug section, with the addresses that [`Self::starts`] gives to the code.
    fn relocated(&self, file: &File<'_>, id: SectionId) -> Option<Vec<u8>> {
        let section = file.section_by_name(id.name())?;
        let mut bytes = section.data().ok()?.to_vec();
        for (offset, relocation) in section.relocations() {
            let (RelocationKind::Absolute, RelocationTarget::Symbol(index)) =
                (relocation.kind(), relocation.target())
            else {
                continue;
            };
            let symbol = file.symbol_by_index(index).ok()?;
            let start = symbol.section_index().and_then(|index| self.starts.get(&index));
            let value = start.unwrap_or(&0) + symbol.address();
            let value = value.wrapping_add_signed(relocation.addend()).to_le_bytes();
            let size = usize::from(relocation.size() / 8);
            bytes.get_mut(offset as usize..)?.get_mut(..size)?.copy_from_slice(value.get(..size)?);
        }
        Some(bytes)
    }
}
