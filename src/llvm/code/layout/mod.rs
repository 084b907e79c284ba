//! Describes an object file as atoms, symbols and relocations. No code outside this module needs to
//! know whether it was ELF, Mach-O or COFF.

mod coff;
mod elf;
mod macho;

use object::pe::{AnonObjectHeaderBigobj, ImageFileHeader};
use object::{FileKind, Object, ObjectSection};

use super::mix;

pub struct Layout<'a> {
    pub atoms: Vec<Atom<'a>>,
    pub symbols: Vec<Symbol<'a>>,
    /// The hash in profiles of each function whose counters are in this file.
    pub counted: Vec<u64>,
    pub maker: Maker,
    pub processor: Processor,
}

/// A piece of code or data that a linker keeps or drops as a whole. In rustc's output it is one
/// function or one constant.
#[derive(Default)]
pub struct Atom<'a> {
    /// False for what no program runs or reads, such as debug information. Nothing else is then set.
    pub is_loaded: bool,
    pub bytes: &'a [u8],
    /// In Mach-O, `bytes` and the zeros after them. Those may be padding, or part of the atom.
    pub padded: Option<&'a [u8]>,
    /// See [`shape`].
    pub shape: u64,
    pub is_code: bool,
    /// Whether it is data that the program cannot write.
    pub is_constant: bool,
    pub pool: Option<Pool>,
    /// Set if the linker gathers the atom into a list, which the program can walk without referring
    /// to its members. It is the digest of the list's name.
    pub list: Option<u64>,
    /// The digest of the atom's table of landing pads, where unwinding resumes after a panic.
    pub landings: u64,
    /// The atom's relocations, in the order of their offsets.
    pub relocations: Vec<Relocation>,
}

/// How to split an atom that holds many constants, which the linker merges. Each variant has the
/// size of one element in bytes.
#[derive(Clone, Copy)]
pub enum Pool {
    /// Each constant is one element.
    Fixed(usize),
    /// Each constant ends in its only zero element. It can be a table as well as a string.
    Terminated(usize),
}

#[derive(Clone, Copy)]
pub struct Relocation {
    /// The offset within the atom of the address to fill in.
    pub offset: usize,
    /// A position in [`Layout::symbols`].
    pub symbol: Option<usize>,
    /// This is 0 if the format keeps the addend in the atom's bytes.
    pub addend: i64,
}

#[derive(Clone, Copy, Default)]
pub struct Symbol<'a> {
    /// The name as it would be in ELF. It is empty for a label that ELF would not have.
    pub name: &'a str,
    /// A position in [`Layout::atoms`]. `None` if another file is to define it.
    pub atom: Option<usize>,
    /// The symbol's offset within its atom.
    pub offset: u64,
    pub kind: SymbolKind,
    pub is_global: bool,
    pub is_weak: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum SymbolKind {
    /// A function or a variable.
    Entity,
    /// The symbol stands for a whole section, and a relocation's addend gives the offset in it.
    Section,
    #[default]
    Other,
}

/// The program that wrote an object file.
#[derive(Clone, Copy, PartialEq)]
pub enum Maker {
    Rustc {
        /// Whether it ends the paths of panic locations in a NUL, as it does since Rust 1.89.
        has_nul: bool,
    },
    /// Another program, such as a C compiler or an assembler.
    Other,
    /// The file does not say. Each rule then assumes the maker for which more tests run.
    Unknown,
}

#[derive(Clone, Copy)]
pub enum Processor {
    X86_64,
    Aarch64,
}

/// The file is damaged, or has something whose meaning we have not checked.
pub struct Unreadable;

impl From<object::Error> for Unreadable {
    fn from(_: object::Error) -> Self {
        Self
    }
}

impl From<std::str::Utf8Error> for Unreadable {
    fn from(_: std::str::Utf8Error) -> Self {
        Self
    }
}

pub type Result<T> = std::result::Result<T, Unreadable>;

impl<'a> Layout<'a> {
    /// Parses an object file. Every position of an atom or a symbol in the result is in bounds.
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let layout = match FileKind::parse(bytes)? {
            FileKind::Elf64 => elf::read(bytes)?,
            FileKind::MachO64 => macho::read(bytes)?,
            FileKind::Coff => coff::read::<ImageFileHeader>(bytes)?,
            FileKind::CoffBig => coff::read::<AnonObjectHeaderBigobj>(bytes)?,
            _ => return Err(Unreadable),
        };
        let relocations = layout.atoms.iter().flat_map(|atom| &atom.relocations);
        let mut symbols = relocations.filter_map(|relocation| relocation.symbol);
        let mut atoms = layout.symbols.iter().filter_map(|symbol| symbol.atom);
        let is_sound = symbols.all(|symbol| symbol < layout.symbols.len())
            && atoms.all(|atom| atom < layout.atoms.len());
        if is_sound { Ok(layout) } else { Err(Unreadable) }
    }
}

/// Whether a member of an archive is a part of a Windows import library.
/// <https://learn.microsoft.com/en-us/windows/win32/debug/pe-format#import-library-format>
pub fn is_import(bytes: &[u8]) -> bool {
    let is_table = |section: object::Section<'_, '_>| {
        section.name_bytes().is_ok_and(|name| name.starts_with(b".idata$"))
    };
    match FileKind::parse(bytes) {
        Ok(FileKind::CoffImport) => true,
        Ok(FileKind::Coff) => {
            object::File::parse(bytes).is_ok_and(|file| file.sections().any(is_table))
        }
        _ => false,
    }
}

/// In COFF, code calls a function of a DLL through a pointer that is named after it.
pub fn imported_name(symbol: &str) -> &str {
    symbol.strip_prefix("__imp_").unwrap_or(symbol)
}

impl Maker {
    pub fn is_rustc(self) -> bool {
        matches!(self, Self::Rustc { .. })
    }

    /// Guesses the maker of a Mach-O or COFF file, in which only debug information names the
    /// compiler. We have rustc write v0 symbols, so those identify it.
    ///
    /// The version is unknown, and we assume one that writes the NUL. With an older compiler panic
    /// locations go unrecognized, so a function's print also changes when its lines move.
    fn by_symbols(symbols: &[Symbol<'_>]) -> Self {
        let is_v0 = |symbol: &Symbol<'_>| {
            symbol.name.starts_with("_R") && rustc_demangle::try_demangle(symbol.name).is_ok()
        };
        if symbols.iter().any(is_v0) { Self::Rustc { has_nul: true } } else { Self::Unknown }
    }
}

impl Pool {
    /// The constant at the start of `bytes`.
    pub fn first(self, bytes: &[u8]) -> Option<&[u8]> {
        let length = match self {
            Self::Fixed(size) => size,
            Self::Terminated(size) => {
                let is_zero = |element: &[u8]| element.iter().all(|&byte| byte == 0);
                let terminator = bytes.chunks_exact(size).position(is_zero)?;
                (terminator + 1) * size
            }
        };
        bytes.get(..length)
    }
}

/// A digest of the properties of an atom that its bytes do not show. `zeros` is the number of bytes
/// that the loader adds. The size of other data is left out, as it can depend on the length of the
/// checkout's path.
fn shape(zeros: u64, is_writable: bool, is_thread_local: bool, alignment: u64) -> u64 {
    let kind = match (is_writable, is_thread_local) {
        (false, false) => 0,
        (true, false) => 1,
        (false, true) => 2,
        (true, true) => 3,
    };
    mix(mix(zeros, kind), alignment)
}

/// Reads the hash of a function's name, the first field of the profile record at `offset`.
/// <https://github.com/llvm/llvm-project/blob/main/llvm/include/llvm/ProfileData/InstrProfData.inc>
fn counted_at(profile_data: &[u8], offset: u64) -> Option<u64> {
    let record = profile_data.get(usize::try_from(offset).ok()?..)?;
    record.first_chunk().copied().map(u64::from_le_bytes)
}
