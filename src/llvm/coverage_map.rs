//! Reads the coverage map that rustc embeds in an instrumented binary. The format is described in
//! <https://llvm.org/docs/CoverageMappingFormat.html>.

use std::sync::Arc;

use camino::Utf8Path;
use object::{Object, ObjectSection, ReadRef};
use rustc_hash::FxHashMap;

use super::bytes::{Bytes, Room};
use super::{Branch, Formulas, FunctionKey, Mapping, Region, Result, Term, Unreadable, hash};
use crate::limits;
use crate::model::Span;

/// We read formats 6 and 7. The header stores the format's number minus one.
const VERSIONS: [u32; 2] = [5, 6];

/// The section with the functions' names, as it is called in ELF and Mach-O, and in COFF.
const NAME_SECTIONS: [&str; 2] = ["__llvm_prf_names", ".lprfn"];

/// Reads the mappings in an executable, skipping those that `wanted` declines.
pub fn read<'a>(
    binary: impl ReadRef<'a>,
    wanted: impl FnMut(FunctionKey) -> bool,
) -> Result<Vec<Mapping>> {
    let file = object::File::parse(binary).map_err(Unreadable::damaged)?;
    if !file.is_little_endian() {
        return Err(Unreadable::Unsupported("a big-endian coverage map".to_owned()));
    }
    let section = |names: [&str; 2]| {
        let found = names.iter().find_map(|name| file.section_by_name(name));
        match found {
            Some(section) => section.data().map_err(Unreadable::damaged),
            None => Ok(&[][..]),
        }
    };
    read_sections(
        section(["__llvm_covmap", ".lcovmap"])?,
        section(["__llvm_covfun", ".lcovfun"])?,
        section(NAME_SECTIONS)?,
        wanted,
    )
}

/// The packed names of an executable's instrumented functions. Its profiles hold the same bytes.
pub fn name_table<'a>(binary: impl ReadRef<'a>) -> Option<&'a [u8]> {
    let file = object::File::parse(binary).ok()?;
    let section = NAME_SECTIONS.iter().find_map(|name| file.section_by_name(name))?;
    let table = section.data().ok()?;
    // On Windows the section starts and ends with zeros, which a profile leaves out.
    let first = table.iter().position(|&byte| byte != 0)?;
    let last = table.iter().rposition(|&byte| byte != 0)?;
    Some(&table[first..=last])
}

/// Like [`read`], from the contents of the three sections.
pub fn read_sections(
    files: &[u8],
    functions: &[u8],
    names: &[u8],
    mut wanted: impl FnMut(FunctionKey) -> bool,
) -> Result<Vec<Mapping>> {
    let room = &mut Room::for_input(files.len() + functions.len() + names.len());
    let files = file_tables(files, room)?;
    let symbols = symbols(names, room)?;
    let mut functions = Bytes::new(functions);
    let mut mappings = Vec::new();
    while !functions.is_empty() {
        let name_hash = functions.u64()?;
        let size = functions.u32()?;
        let body_hash = functions.u64()?;
        let file_table = functions.u64()?;
        let data = functions.take(size.into())?;
        functions.align();
        let key = FunctionKey { name_hash, body_hash };
        if wanted(key) {
            let files = files.get(&file_table).ok_or_else(no_such_file)?;
            let symbol = symbols.get(&name_hash).cloned().unwrap_or_default();
            room.claim(symbol.len() as u64)?;
            mappings.push(mapping(key, symbol, files, data)?);
        }
    }
    Ok(mappings)
}

/// Each compilation unit's source paths, by the hash that its functions refer to.
fn file_tables(section: &[u8], room: &mut Room) -> Result<FxHashMap<u64, Vec<Arc<str>>>> {
    let mut section = Bytes::new(section);
    let mut tables = FxHashMap::default();
    while !section.is_empty() {
        // Two fields of the header are always 0, since functions have a separate section.
        // <https://llvm.org/docs/CoverageMappingFormat.html#llvm-ir-representation>
        let _function_count = section.u32()?;
        let size = section.u32()?;
        let _mappings_size = section.u32()?;
        let version = section.u32()?;
        if !VERSIONS.contains(&version) {
            let format = u64::from(version) + 1;
            return Err(Unreadable::Unsupported(format!("coverage map format {format}")));
        }
        let encoded = section.take(size.into())?;
        section.align();
        tables.insert(hash(encoded), paths(encoded, room)?);
    }
    Ok(tables)
}

/// Decodes one compilation unit's table of source paths.
fn paths(encoded: &[u8], room: &mut Room) -> Result<Vec<Arc<str>>> {
    let mut table = Bytes::new(encoded);
    let count = table.leb128()?;
    let block = table.compressed_block(room)?;
    let mut block = Bytes::new(&block);
    let mut paths: Vec<Arc<str>> = Vec::new();
    for _ in 0..count {
        let length = block.leb128()?;
        let path = String::from_utf8_lossy(block.take(length)?);
        // The first entry is the directory that the others are relative to.
        let directory = paths.first().map_or("", |directory| directory);
        let path = Utf8Path::new(directory).join(&*path);
        room.claim((path.as_str().len() + size_of::<Arc<str>>()) as u64)?;
        paths.push(path.as_str().into());
    }
    Ok(paths)
}

/// The symbol of each instrumented function, by its hash.
/// <https://llvm.org/docs/InstrProfileFormat.html#names>
fn symbols(section: &[u8], room: &mut Room) -> Result<FxHashMap<u64, String>> {
    const SEPARATOR: u8 = 1;
    let mut section = Bytes::new(section);
    let mut symbols = FxHashMap::default();
    loop {
        section.skip_zeros();
        if section.is_empty() {
            return Ok(symbols);
        }
        for name in section.compressed_block(room)?.split(|&byte| byte == SEPARATOR) {
            symbols.insert(hash(name), String::from_utf8_lossy(name).into_owned());
        }
    }
}

/// Decodes one function's files, expressions and regions.
fn mapping(key: FunctionKey, symbol: String, table: &[Arc<str>], data: &[u8]) -> Result<Mapping> {
    let mut data = Bytes::new(data);
    let files = (0..data.leb128()?)
        .map(|_| table.get(data.leb128_u32()? as usize).ok_or_else(no_such_file))
        .collect::<Result<Vec<_>>>()?;
    let expressions = (0..data.leb128()?)
        .map(|_| Ok([term(data.leb128_u32()?), term(data.leb128_u32()?)]))
        .collect::<Result<Vec<_>>>()?;
    let mut regions = Vec::new();
    let mut branches = Vec::new();
    for file in files {
        let mut line = 0u32;
        for _ in 0..data.leb128()? {
            let counts = counts(&mut data)?;
            line = line.saturating_add(data.leb128_u32()?);
            let column = data.leb128_u32()?;
            let height = data.leb128_u32()?;
            let end_column = data.leb128_u32()?;
            // The top bit marks a gap region, which only covers the space between two pieces of code.
            let is_gap = end_column >> 31 == 1;
            let span = Span::new([line, column, line.saturating_add(height), end_column]);
            if span.end.line > limits::SOURCE_LINES {
                return Err(Unreadable::damaged("a line number is beyond the limit"));
            }
            let region = |count| Region { file: file.clone(), span, count };
            match counts {
                Counts::Code(count) if !is_gap => regions.push(region(count)),
                Counts::Branch(taken, not_taken) => {
                    branches.push(Branch { taken: region(taken), not_taken });
                }
                Counts::Code(_) | Counts::None => {}
            }
        }
    }
    Ok(Mapping { key, symbol, formulas: Formulas::new(&expressions)?, regions, branches })
}

enum Counts {
    Code(Term),
    Branch(Term, Term),
    None,
}

/// Reads the header of a region. A code region starts with its counter. For other kinds the
/// counter's tag is 0, and its remaining bits give the kind.
fn counts(data: &mut Bytes<'_>) -> Result<Counts> {
    const EXPANSION_BIT: u32 = 4;
    const SKIPPED: u32 = 2 << 3;
    const BRANCH: u32 = 4 << 3;
    match data.leb128_u32()? {
        head if head == 0 || head & TAG_MASK != 0 => Ok(Counts::Code(term(head))),
        head if head & EXPANSION_BIT != 0 || head == SKIPPED => Ok(Counts::None),
        BRANCH => Ok(Counts::Branch(term(data.leb128_u32()?), term(data.leb128_u32()?))),
        head => Err(Unreadable::Unsupported(format!("coverage region kind {}", head >> 3))),
    }
}

/// The low two bits of an encoded counter are its tag, and the others are an index.
const TAG_MASK: u32 = 0b11;

fn term(encoded: u32) -> Term {
    let index = encoded >> 2;
    match encoded & TAG_MASK {
        0 => Term::Zero,
        1 => Term::Counter(index),
        2 => Term::Difference(index),
        _ => Term::Sum(index),
    }
}

fn no_such_file() -> Unreadable {
    Unreadable::damaged("a function refers to a file that the map lacks")
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;

    /// One file table, and one function with an `if` in it.
    fn sections(version: u8) -> (Vec<u8>, Vec<u8>) {
        let table = b"\x02\x08\x00\x02/w\x04a.rs";
        let files = [&[0, 0, 0, 0, 11, 0, 0, 0, 0, 0, 0, 0, version, 0, 0, 0], &table[..]].concat();
        let data = [1, 1, 1, 1, 5, 3, 1, 3, 1, 4, 2, 32, 5, 2, 1, 8, 0, 9, 2, 1, 5, 0, 7];
        let name = hash(b"f").to_le_bytes();
        let size = (data.len() as u32).to_le_bytes();
        (files, [&name[..], &size, &[9; 8], &hash(table).to_le_bytes(), &data].concat())
    }

    #[test]
    fn regions_and_branches_are_decoded() {
        let (files, functions) = sections(6);
        let mappings = read_sections(&files, &functions, b"\x01\x00f\0\0", |_| true).unwrap();
        let [Mapping { symbol, regions, branches, .. }] = &mappings[..] else { panic!() };
        assert_eq!((&**symbol, Utf8Path::new(&*regions[0].file)), ("f", "/w/a.rs".into()));
        assert_eq!(
            (regions[0].span, regions[0].count),
            (Span::new([3, 1, 7, 2]), Term::Counter(0))
        );
        assert_eq!(
            (regions[1].span, regions[1].count),
            (Span::new([5, 5, 5, 7]), Term::Difference(0))
        );
        assert_eq!(
            (branches[0].taken.count, branches[0].not_taken),
            (Term::Counter(1), Term::Difference(0))
        );
    }

    /// A crate that needs no standard library, so that any compiler can build it for any system.
    const BARE: &str = r#"#![feature(no_core, lang_items)] #![no_core]
        #[lang = "pointee_sized"] trait PointeeSized {}
        #[lang = "meta_sized"] trait MetaSized: PointeeSized {}
        #[lang = "sized"] trait Sized: MetaSized {}
        #[lang = "copy"] trait Copy {}
        impl Copy for bool {}
        #[no_mangle] pub fn choose(first: bool) -> u8 { if first { 1 } else { 2 } }
        #[no_mangle] pub fn second() -> u8 { choose(false) }"#;

    /// Compiles and links [`BARE`], without LLVM's runtime, and reads the program.
    fn mappings_for(target: &str, linker_flags: &str, directory: &Path) -> Vec<Mapping> {
        let run = |program: &Path, flags: &str| {
            let mut command = Command::new(program);
            command.args(flags.split(' ')).current_dir(directory).env("RUSTC_BOOTSTRAP", "1");
            let output = command.output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            String::from_utf8(output.stdout).unwrap()
        };
        let flags = "--crate-type=lib --emit=obj -Cinstrument-coverage -Zno-profiler-runtime";
        run("rustc".as_ref(), &format!("bare.rs {flags} --target={target}"));
        let libraries = run("rustc".as_ref(), "--print=target-libdir");
        let linker = Path::new(libraries.trim()).with_file_name("bin").join("rust-lld");
        run(&linker, &format!("-flavor {linker_flags} bare.o"));
        let mut all = read(&*fs_err::read(directory.join("out")).unwrap(), |_| true).unwrap();
        all.sort_by(|a, b| a.symbol.cmp(&b.symbol));
        all
    }

    #[test]
    fn programs_of_the_three_systems_give_the_same_regions() {
        let directory = tempfile::tempdir().unwrap();
        fs_err::write(directory.path().join("bare.rs"), BARE).unwrap();
        let systems = [
            ("x86_64-unknown-linux-gnu", "gnu -shared -o out"),
            (
                "aarch64-apple-darwin",
                "darwin -dylib -arch arm64 -platform_version macos 11 11 -undefined dynamic_lookup -o out",
            ),
            ("x86_64-pc-windows-msvc", "link /dll /noentry /force:unresolved /out:out"),
        ];
        let [linux, macos, windows] = systems.map(|(target, flags)| {
            let mut functions = Vec::new();
            for mapping in mappings_for(target, flags, directory.path()) {
                let regions: Vec<_> = mapping
                    .regions
                    .into_iter()
                    .map(|region| (region.file, region.span, region.count))
                    .collect();
                functions.push((mapping.symbol, regions));
            }
            functions
        });
        let sizes: Vec<_> =
            linux.iter().map(|(name, regions)| (name.as_str(), regions.len())).collect();
        assert_eq!(sizes, [("choose", 5), ("second", 3)]);
        assert_eq!((&macos, &windows), (&linux, &linux));
    }

    #[test]
    fn a_later_format_is_unsupported_rather_than_damaged() {
        let (files, functions) = sections(7);
        let error = read_sections(&files, &functions, &[], |_| true).unwrap_err();
        assert_eq!(error, Unreadable::Unsupported("coverage map format 8".to_owned()));
    }

    #[test]
    fn a_small_map_cannot_claim_much_memory() {
        let names = [0xff, 0xff, 0xff, 0xff, 0x0f, 1, 0];
        let error = read_sections(&[], &[], &names, |_| true).unwrap_err();
        assert_eq!(error, Unreadable::damaged("its names expand beyond the limit"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn a_damaged_map_yields_no_more_than_its_bytes_hold(at in 0..51usize, byte: u8) {
            let (files, mut functions) = sections(6);
            functions[at] = byte;
            for mapping in read_sections(&files, &functions, &[], |_| true).unwrap_or_default() {
                prop_assert!(mapping.regions.len() <= functions.len() / 5);
            }
        }
    }
}
