//! The stacks that `toolchain/probe/linux/unwinding.rs` notes, and the functions that their addresses are in.

use std::sync::Arc;

use camino::Utf8Path;
use gimli::{EndianArcSlice, LittleEndian};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadRef, SymbolKind};
use rustc_hash::FxHashMap;

use super::{Result, Unreadable, hash, symbol};
use crate::model::Position;

/// Why a call never returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// Or an abort.
    Panic,
    Exit,
}

/// Calls that never returned, from the innermost outwards.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stack<'a> {
    pub program: &'a Utf8Path,
    pub ending: Ending,
    /// From the program's first byte.
    pub offsets: Vec<u64>,
    /// Whether the last of them is in the function that caught the panic.
    pub is_caught: bool,
}

pub fn read(notes: &[u8]) -> Result<Vec<Stack<'_>>> {
    let stacks = || {
        let fields: Vec<&str> = str::from_utf8(notes).ok()?.split('\0').collect();
        let (pairs, [""]) = fields.as_chunks() else { return None };
        pairs.iter().map(|[calls, program]| stack(calls, program)).collect()
    };
    stacks().ok_or_else(|| Unreadable::damaged("a note of a panic is cut short"))
}

fn stack<'a>(calls: &str, program: &'a str) -> Option<Stack<'a>> {
    let mut words = calls.trim_end_matches('!').split(' ');
    let ending = match words.next()? {
        "p" => Ending::Panic,
        "e" => Ending::Exit,
        _ => return None,
    };
    let offsets = words.map(|word| u64::from_str_radix(word, 16).ok()).collect::<Option<_>>()?;
    Some(Stack { program: program.into(), ending, offsets, is_caught: calls.ends_with('!') })
}

/// One function that is under way at an address. There are several where calls were inlined.
#[derive(Clone, Debug)]
pub struct Frame {
    /// As in a [`FunctionKey`](super::FunctionKey).
    pub name_hash: u64,
    /// As [`symbol::path`] gives it.
    pub path: String,
    /// The file's name without its directory, which can be remapped, and the place in it.
    pub location: Option<(String, Position)>,
}

/// What a program says of its own addresses.
pub struct DebugInfo {
    first_address: u64,
    /// `None` if it was stripped. Then inlined functions cannot be seen.
    dwarf: Option<addr2line::Context<EndianArcSlice<LittleEndian>>>,
    /// Each function's address, size and name, in order.
    symbols: Vec<(u64, u64, String)>,
    known: FxHashMap<u64, Vec<Frame>>,
}

impl DebugInfo {
    pub fn read<'a>(program: impl ReadRef<'a>) -> Result<Self> {
        let file = object::File::parse(program).map_err(Unreadable::damaged)?;
        let dwarf = gimli::Dwarf::load(|id| {
            use gimli::SectionId::{DebugLoc, DebugLocLists};
            // Where variables are kept is much of the whole, and of no use here.
            let section = file.section_by_name(id.name());
            let section = section.filter(|_| !matches!(id, DebugLoc | DebugLocLists));
            let data = section.map(|section| section.uncompressed_data()).transpose()?;
            let data = Arc::from(data.unwrap_or_default());
            Ok::<_, object::Error>(EndianArcSlice::new(data, LittleEndian))
        });
        let dwarf = dwarf.ok().filter(|_| file.section_by_name(".debug_line").is_some());
        let dwarf = dwarf.and_then(|dwarf| addr2line::Context::from_dwarf(dwarf).ok());

        let mut symbols = Vec::new();
        if dwarf.is_none() {
            let functions = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
            symbols.extend(functions.filter_map(|function| {
                Some((function.address(), function.size(), function.name().ok()?.to_owned()))
            }));
            symbols.sort();
        }
        let first_address = file.segments().map(|segment| segment.address()).min().unwrap_or(0);
        Ok(Self { first_address, dwarf, symbols, known: FxHashMap::default() })
    }

    /// Whether [`Self::frames`] has inlined functions, and locations.
    pub fn is_complete(&self) -> bool {
        self.dwarf.is_some()
    }

    /// The innermost first. There are none in a shared library.
    pub fn frames(&mut self, offset: u64) -> Result<&[Frame]> {
        if !self.known.contains_key(&offset) {
            let frames = self.look_up(offset.wrapping_add(self.first_address));
            self.known.insert(offset, frames.map_err(Unreadable::damaged)?);
        }
        Ok(&self.known[&offset])
    }

    fn look_up(&self, address: u64) -> gimli::Result<Vec<Frame>> {
        let Some(dwarf) = &self.dwarf else {
            let begun = self.symbols.partition_point(|(start, ..)| *start <= address);
            let last = self.symbols[..begun].last();
            let around = last.filter(|(start, size, _)| address - start < *size);
            return Ok(around.map(|(.., name)| Frame::new(name, None)).into_iter().collect());
        };
        let mut frames = Vec::new();
        let mut found = dwarf.find_frames(address).skip_all_loads()?;
        while let Some(addr2line::Frame { function, location, .. }) = found.next()? {
            let Some(function) = function else { continue };
            let location = location.and_then(|location| {
                let file = Utf8Path::new(location.file?).file_name()?.to_owned();
                let column = location.column.filter(|&column| column > 0)?;
                Some((file, Position { line: location.line?, column }))
            });
            frames.push(Frame::new(&function.raw_name()?, location));
        }
        Ok(frames)
    }
}

impl Frame {
    fn new(symbol: &str, location: Option<(String, Position)>) -> Self {
        // ThinLTO adds a suffix to the symbols that it exports.
        let symbol = symbol.split_once(".llvm.").map_or(symbol, |(plain, _)| plain);
        Self { name_hash: hash(symbol.as_bytes()), path: symbol::path(symbol), location }
    }

    /// Whether it belongs to `catch_unwind`, so that its callers go on after the panic.
    pub fn catches(&self) -> bool {
        ["std::panicking::try", "std::panicking::catch_unwind", "std::panic::catch_unwind"]
            .iter()
            .any(|start| self.path.starts_with(start))
    }

    /// Whether it is what `panic!`, `assert!` and their kin call. Failed checks of bounds and of
    /// arithmetic call other functions.
    pub fn is_called_by_panic_macro(&self) -> bool {
        const IN_CORE: [&str; 7] = [
            "panic",
            "panic_fmt",
            "panic_display",
            "panic_explicit",
            "panic_str_2015",
            "unreachable_display",
            "assert_failed",
        ];
        let in_core = self.path.strip_prefix("core::panicking::");
        in_core.is_some_and(|name| IN_CORE.contains(&name))
            || self.path == "std::panicking::begin_panic"
            || symbol::last_segment(&self.path).starts_with("panic_cold_")
    }

    /// Whether it is one of the functions that users call to panic or to exit.
    pub fn never_returns(&self) -> bool {
        [
            "std::panic::resume_unwind",
            "std::panic::panic_any",
            "std::process::exit",
            "std::process::abort",
        ]
        .contains(&self.path.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_are_read_whole_or_not_at_all() {
        let notes = b"p 1f 20!\0/a b\0e 3\0/c\0";
        let stack = |program: &'static str, ending, offsets: &[u64], is_caught| Stack {
            program: program.into(),
            ending,
            offsets: offsets.to_vec(),
            is_caught,
        };
        let expected =
            [stack("/a b", Ending::Panic, &[31, 32], true), stack("/c", Ending::Exit, &[3], false)];
        assert_eq!(read(notes).unwrap(), expected);
        assert!((15..notes.len()).all(|length| read(&notes[..length]).is_err()));
    }
}
