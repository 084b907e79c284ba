//! What can be told of code that we take no prints of: build scripts, procedural macros and std.

use std::collections::BTreeSet;

use object::read::archive::ArchiveFile;
use object::{Architecture, Object, ObjectSection, ObjectSymbol, SectionKind};

use super::{instructions, lasting_name};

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

    /// It is true for a processor whose instructions we do not know.
    pub fn may_call_kernel(&self) -> bool {
        /// `svc #0`.
        const ON_AARCH64: [u8; 4] = 0xd400_0001u32.to_le_bytes();
        let mut sections = self.0.sections().filter(|it| it.kind() == SectionKind::Text);
        sections.any(|section| match (self.0.architecture(), section.data()) {
            (Architecture::X86_64, Ok(code)) => instructions::has_system_call(code),
            (Architecture::Aarch64, Ok(code)) => code.as_chunks().0.contains(&ON_AARCH64),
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
        if member.name().starts_with(b"lib.rmeta") {
            continue;
        }
        for symbol in object::File::parse(member.data(bytes)?)?.symbols() {
            let names = if symbol.is_undefined() { &mut used } else { &mut defined };
            names.insert(symbol.name()?);
        }
    }
    let is_plain = |name: &&&str| lasting_name(name).as_deref() == Some(name);
    Ok(used.difference(&defined).filter(is_plain).map(|&name| name.to_owned()).collect())
}
