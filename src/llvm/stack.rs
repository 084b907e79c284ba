//! Reads the stacks that `toolchain/probe/linux/unwinding.rs` notes when a test panics or exits,
//! and finds the functions that their addresses are in. That file describes the format.

use std::sync::Arc;

use camino::Utf8Path;
use gimli::{EndianArcSlice, LittleEndian};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadRef, SymbolKind};
use rustc_hash::FxHashMap;

use super::{Result, Unreadable, hash, symbol, without_lto_suffix};
use crate::model::Position;

/// Why a call never returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// The program panicked or aborted.
    Panic,
    Exit,
}

/// Calls that never returned, from the innermost outwards.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stack<'a> {
    pub program: &'a Utf8Path,
    pub ending: Ending,
    /// The address of each call, counted from the program's first byte.
    pub offsets: Vec<u64>,
    /// Whether the last address is in the function that caught the panic.
    pub is_caught: bool,
}

pub fn read(notes: &[u8]) -> Result<Vec<Stack<'_>>> {
    stacks(notes).ok_or_else(|| Unreadable::damaged("a note of a panic is cut short"))
}

fn stacks(notes: &[u8]) -> Option<Vec<Stack<'_>>> {
    let fields: Vec<&str> = str::from_utf8(notes).ok()?.split('\0').collect();
    // Each field ends in a NUL, so whole notes leave just an empty string after the last pair.
    let (pairs, [""]) = fields.as_chunks() else { return None };
    pairs.iter().map(|[calls, program]| stack(calls, program)).collect()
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
    /// The hash of the function's symbol, as in a [`FunctionKey`](super::FunctionKey).
    pub name_hash: u64,
    /// The function's path, as [`symbol::path`] gives it.
    pub path: String,
    /// The file's name and the position in it. The directory is left out, as it can be remapped.
    pub location: Option<(String, Position)>,
}

/// Finds the functions at the addresses of one program.
pub struct DebugInfo {
    first_address: u64,
    /// `None` if the program has no usable debug information. Inlined functions then cannot be
    /// seen.
    dwarf: Option<addr2line::Context<EndianArcSlice<LittleEndian>>>,
    /// Each function's address, size and name, sorted by address. It is filled only without
    /// `dwarf`.
    symbols: Vec<(u64, u64, String)>,
    /// A cache of the frames at each offset.
    frames_by_offset: FxHashMap<u64, Vec<Frame>>,
}

impl DebugInfo {
    pub fn read<'a>(program: impl ReadRef<'a>) -> Result<Self> {
        let file = object::File::parse(program).map_err(Unreadable::damaged)?;
        let dwarf = gimli::Dwarf::load(|id| {
            use gimli::SectionId::{DebugLoc, DebugLocLists};
            // The locations of variables are a large part of the data, and we do not need them.
            let section = file.section_by_name(id.name());
            let section = section.filter(|_| !matches!(id, DebugLoc | DebugLocLists));
            let data = section.map(|section| section.uncompressed_data()).transpose()?;
            let data = Arc::from(data.unwrap_or_default());
            Ok::<_, object::Error>(EndianArcSlice::new(data, LittleEndian))
        });
        let has_lines = file.section_by_name(".debug_line").is_some();
        let dwarf = match dwarf {
            Ok(dwarf) if has_lines => addr2line::Context::from_dwarf(dwarf).ok(),
            _ => None,
        };

        let mut symbols = Vec::new();
        if dwarf.is_none() {
            let functions = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
            symbols.extend(functions.filter_map(|function| {
                Some((function.address(), function.size(), function.name().ok()?.to_owned()))
            }));
            symbols.sort();
        }
        let first_address = file.segments().map(|segment| segment.address()).min().unwrap_or(0);
        Ok(Self { first_address, dwarf, symbols, frames_by_offset: FxHashMap::default() })
    }

    /// Whether [`Self::frames`] has inlined functions, and locations.
    pub fn is_complete(&self) -> bool {
        self.dwarf.is_some()
    }

    /// The functions that are under way at `offset`, the innermost first. An address in a shared
    /// library has none.
    pub fn frames(&mut self, offset: u64) -> Result<&[Frame]> {
        if !self.frames_by_offset.contains_key(&offset) {
            let frames = self.look_up(offset.wrapping_add(self.first_address));
            self.frames_by_offset.insert(offset, frames.map_err(Unreadable::damaged)?);
        }
        Ok(&self.frames_by_offset[&offset])
    }

    fn look_up(&self, address: u64) -> gimli::Result<Vec<Frame>> {
        let Some(dwarf) = &self.dwarf else {
            let frame = self.symbol_at(address).map(|name| Frame::new(name, None));
            return Ok(frame.into_iter().collect());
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

    fn symbol_at(&self, address: u64) -> Option<&str> {
        let first_later = self.symbols.partition_point(|(start, ..)| *start <= address);
        let (start, size, name) = self.symbols[..first_later].last()?;
        (address - start < *size).then_some(name)
    }
}

impl Frame {
    fn new(symbol: &str, location: Option<(String, Position)>) -> Self {
        let symbol = without_lto_suffix(symbol);
        Self { name_hash: hash(symbol.as_bytes()), path: symbol::path(symbol), location }
    }

    /// Whether the function is part of `catch_unwind`, so that its callers go on after the panic.
    pub fn catches(&self) -> bool {
        ["std::panicking::try", "std::panicking::catch_unwind", "std::panic::catch_unwind"]
            .iter()
            .any(|start| self.path.starts_with(start))
    }

    /// Whether this is a function that `panic!`, `assert!` and similar macros call. A failed bounds
    /// check or overflow check calls other functions.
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
