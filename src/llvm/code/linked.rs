//! Inspects the code that we take no prints of: build scripts, procedural macros and std.

use std::collections::BTreeSet;

use object::read::archive::ArchiveFile;
use object::{Architecture, BinaryFormat, Object, ObjectSection, ObjectSymbol, SectionKind};

use super::{instructions, lasting_name, layout};

type Result<T> = object::read::Result<T>;

/// A program or a shared library. The linker has dropped all that it cannot reach.
pub struct LinkedFile<'a>(object::File<'a>);

impl<'a> LinkedFile<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        object::File::parse(bytes).map(Self)
    }

    /// The symbols that the loader must find for it.
    pub fn imports(&self) -> Result<BTreeSet<&'a str>> {
        let undefined = self.0.dynamic_symbols().filter(ObjectSymbol::is_undefined);
        undefined.map(|symbol| symbol.name()).collect()
    }

    /// Whether the code may contain a system call instruction. To be safe, this is true if we
    /// cannot read the code or do not know the processor.
    pub fn may_call_kernel(&self) -> bool {
        let mut sections = self.0.sections().filter(|section| section.kind() == SectionKind::Text);
        sections.any(|section| match (self.0.architecture(), section.data()) {
            (Architecture::X86_64, Ok(code)) => instructions::has_system_call(code),
            (Architecture::Aarch64, Ok(code)) => instructions::has_supervisor_call(code),
            _ => true,
        })
    }
}

/// The C symbols that the objects in a library use and do not define.
pub fn imports_of_archive(bytes: &[u8]) -> Result<BTreeSet<String>> {
    let mut used = BTreeSet::new();
    let mut defined = BTreeSet::new();
    for member in ArchiveFile::parse(bytes)?.members() {
        let member = member?;
        let member_bytes = member.data(bytes)?;
        if member.name().starts_with(b"lib.rmeta") || layout::is_import(member_bytes) {
            continue;
        }
        let file = object::File::parse(member_bytes)?;
        // Mach-O puts an underscore before each name.
        let prefix = if file.format() == BinaryFormat::MachO { "_" } else { "" };
        for symbol in file.symbols() {
            let name = layout::imported_name(symbol.name()?);
            let names = if symbol.is_undefined() { &mut used } else { &mut defined };
            names.insert(name.strip_prefix(prefix).unwrap_or(name));
        }
    }
    let is_unmangled = |name: &&&str| lasting_name(name).as_deref() == Some(name);
    let imports = used.difference(&defined).filter(is_unmangled);
    Ok(imports.map(|&name| name.to_owned()).collect())
}
