//! An object file as atoms, symbols and relocations. All that differs between ELF, Mach-O and COFF
//! ends here.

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

/// What a linker keeps or drops as a whole. From rustc, it is one function or one constant.
#[derive(Default)]
pub struct Atom<'a> {
    /// False for what no program runs or reads, such as debug information. Nothing else is then set.
    pub is_loaded: bool,
    pub bytes: &'a [u8],
    /// In Mach-O, `bytes` with the zeros that follow them, which may or may not be the atom's own.
    pub padded: Option<&'a [u8]>,
    /// See [`shape`].
    pub shape: u64,
    pub is_code: bool,
    /// Whether it is data that the program cannot write.
    pub is_constant: bool,
    pub pool: Option<Pool>,
    /// The digest of the list that the linker gathers it into, though nothing may refer to it.
    pub list: Option<u64>,
    /// The digest of the table that says where a panic lands in it.
    pub landings: u64,
    /// In the order of their offsets.
    pub relocations: Vec<Relocation>,
}

/// The list of the functions that run before or after `main`.
const AROUND_MAIN: u64 = 0;

/// An atom of many constants, which the linker merges. Each has the size of one element.
#[derive(Clone, Copy)]
pub enum Pool {
    Fixed(usize),
    /// Any constant that ends in its only zero element can be in one, be it text or a table.
    Terminated(usize),
}

#[derive(Clone, Copy)]
pub struct Relocation {
    /// In its atom.
    pub offset: usize,
    /// A position in [`Layout::symbols`].
    pub symbol: Option<usize>,
    /// 0 where the format keeps it in the atom's bytes.
    pub addend: i64,
}

#[derive(Clone, Copy, Default)]
pub struct Symbol<'a> {
    /// As it would be in ELF. It is empty for a label that only this format needs.
    pub name: &'a str,
    /// A position in [`Layout::atoms`]. `None` if another file is to define it.
    pub atom: Option<usize>,
    /// In that atom.
    pub offset: u64,
    pub kind: SymbolKind,
    pub is_global: bool,
    pub is_weak: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum SymbolKind {
    /// A function or a variable.
    Entity,
    /// It stands for its whole atom, and a relocation's addend says where in that.
    Section,
    #[default]
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Maker {
    Rustc {
        /// Whether it ends the paths of panic locations in a NUL, as it does since Rust 1.89.
        has_nul: bool,
    },
    /// Such as a C compiler or an assembler.
    Other,
    /// Each rule then takes the side that runs more tests.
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

pub type Result<T> = std::result::Result<T, Unreadable>;

impl<'a> Layout<'a> {
    /// Every position in what it returns is in bounds.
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
            object::File::parse(bytes).is_ok_and(|it| it.sections().any(is_table))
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

    /// Outside ELF, only debug information names the compiler. We have rustc write v0 symbols, so
    /// those tell. With a compiler that writes no NUL, a function then changes when its lines move.
    fn by_symbols(symbols: &[Symbol<'_>]) -> Self {
        let is_rusts = |symbol: &Symbol<'_>| {
            symbol.name.starts_with("_R") && rustc_demangle::try_demangle(symbol.name).is_ok()
        };
        if symbols.iter().any(is_rusts) { Self::Rustc { has_nul: true } } else { Self::Unknown }
    }
}

impl Pool {
    /// The constant at the start of `bytes`.
    pub fn first(self, bytes: &[u8]) -> Option<&[u8]> {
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

/// A digest of what an atom's bytes do not say. `zeros` are those that the loader adds. Other data
/// has its size in its bytes, which may lose a path.
fn shape(zeros: u64, is_writable: bool, is_thread_local: bool, alignment: u64) -> u64 {
    let kind = u64::from(is_writable) + 2 * u64::from(is_thread_local);
    mix(mix(zeros, kind), alignment)
}

/// The hash of a function's name, with which its record of profile data starts.
/// <https://github.com/llvm/llvm-project/blob/main/llvm/include/llvm/ProfileData/InstrProfData.inc>
fn counted_at(profile_data: &[u8], offset: u64) -> Option<u64> {
    let record = profile_data.get(usize::try_from(offset).ok()?..)?;
    record.first_chunk().copied().map(u64::from_le_bytes)
}
