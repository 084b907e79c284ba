//! Recordings of real use, as they come from other tools: bytes in, counts or stacks out.

mod folded;
mod lcov;
mod pprof;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::Read;

use camino::Utf8Path;
use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::model::Span;
use crate::{limits, text};

const FORMATS: &str = "`learn` reads lcov, .profraw, .profdata, folded stacks and pprof";

pub enum Recording {
    /// The counts of each file, by its path as it was recorded.
    Counted(BTreeMap<String, CountedFile>),
    Sampled(Stacks),
}

#[derive(Default)]
pub struct CountedFile {
    pub counts: FxHashMap<Span, u64>,
    /// The first line and the symbol of each function, if the recording has them.
    pub functions: BTreeSet<(u32, String)>,
}

#[derive(Default)]
pub struct Stacks {
    pub frames: Vec<Frame>,
    /// Each stack as indexes into `frames` from the outermost on, with how often it was seen.
    pub samples: Vec<(Vec<usize>, u64)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frame {
    pub symbol: String,
    /// A path as it was recorded, and a line.
    pub place: Option<(String, u32)>,
}

impl CountedFile {
    pub fn add(&mut self, span: Span, count: u64) {
        let sum = self.counts.entry(span).or_default();
        *sum = sum.saturating_add(count);
    }
}

/// A binary file that makes sense only together with others, and is not read here.
#[derive(Clone, Copy, PartialEq)]
pub enum Compiled {
    Program,
    RawProfile,
    IndexedProfile,
}

impl Compiled {
    /// Recognizes one by a file's first bytes. Programs are ELF, Mach-O or PE.
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x81, b'r' | b'R', b'f', b'o', b'r', b'p', b'l', 0xff, ..]
            | [0xff, b'l', b'p', b'r', b'o', b'f', b'r' | b'R', 0x81, ..] => Some(Self::RawProfile),
            [0xff, b'l', b'p', b'r', b'o', b'f', b'i', 0x81, ..] => Some(Self::IndexedProfile),
            [0x7f, b'E', b'L', b'F', ..]
            | [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..]
            | [b'M', b'Z', 0x78 | 0x90, 0, ..] => Some(Self::Program),
            _ => None,
        }
    }
}

impl Recording {
    /// Reads a recording, whose format is told by its content. Any of them may be compressed with
    /// gzip.
    pub fn parse(path: &Utf8Path, mut bytes: Vec<u8>) -> Result<Self> {
        let wrong = |problem: &dyn Display| Error::usage(format!("`{path}` {problem}"));
        if bytes.starts_with(&[0x1f, 0x8b]) {
            let mut plain = Vec::new();
            let unpacked = flate2::read::MultiGzDecoder::new(&bytes[..]);
            unpacked.take(limits::DATA_BYTES + 1).read_to_end(&mut plain).map_err(|error| {
                wrong(&format!("cannot be unpacked: {error}")).hint("copy or download it again")
            })?;
            bytes = plain;
        }
        if bytes.len() as u64 > limits::DATA_BYTES {
            return Err(limits::too_large(path, limits::DATA_BYTES));
        }
        if Compiled::of(&bytes).is_some() {
            return Err(
                wrong(&"is a compressed profile or program").hint("unpack it with `gunzip`")
            );
        }
        if bytes.starts_with(b"PERFILE2") {
            return Err(wrong(&"is perf's own data")
                .hint("fold it, as in `perf script | inferno-collapse-perf > use.folded`"));
        }
        let mut decoded = Vec::new();
        text::decode(&bytes[..]).read_to_end(&mut decoded)?;
        let is_binary = decoded.iter().take(1024).any(|byte| matches!(byte, 0..=8 | 0x0e..=0x19));
        if is_binary {
            let stacks = pprof::read(&bytes)
                .ok_or_else(|| wrong(&"is neither text nor a whole pprof profile").hint(FORMATS))?;
            return Ok(Self::Sampled(stacks));
        }
        // Only names and paths can hold bytes that are not UTF-8, and they would not match ours
        // anyway.
        let source = String::from_utf8_lossy(&decoded);
        let lines = || source.split('\n').flat_map(|line| line.trim().split('\r')).zip(1..);
        let lines = || lines().filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        let read = match lines().next() {
            None => return Err(wrong(&"is empty").hint(FORMATS)),
            Some((first, _))
                if lcov::is_record(first) || lines().any(|(line, _)| line.starts_with("SF:")) =>
            {
                lcov::read(lines()).map(Self::Counted)
            }
            Some((first, _)) if first.starts_with(['{', '[']) && !folded::is_stack(first) => {
                return Err(wrong(&"is JSON").hint(format!(
                    "{FORMATS}; llvm-cov writes lcov with `--format=lcov`, and `--add` adds to usage"
                )));
            }
            Some((first, _)) if first.starts_with("<?xml") || first.starts_with("<svg") => {
                return Err(wrong(&"is XML or SVG").hint(FORMATS));
            }
            Some(_) => folded::read(lines()).map(Self::Sampled),
        };
        read.map_err(|LineMistake { line, problem, hint }| {
            Error::usage(format!("`{path}`, line {line}: {problem}")).hint(hint)
        })
    }
}

#[derive(Debug)]
struct LineMistake {
    line: usize,
    problem: &'static str,
    hint: &'static str,
}

/// Parses a count. Tools write large or scaled ones as `1.2e+06` and `3.5`.
fn count(text: &str) -> Option<u64> {
    let text = text.trim();
    if let Ok(whole) = text.parse() {
        return Some(whole);
    }
    let scaled: f64 = text.parse().ok()?;
    scaled.is_finite().then(|| scaled.ceil() as u64)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn shown(bytes: impl Into<Vec<u8>>) -> String {
        match Recording::parse("r".into(), bytes.into()) {
            Ok(Recording::Counted(files)) => {
                let files = files.iter().map(|(path, file)| {
                    let counts: BTreeMap<_, _> =
                        file.counts.iter().map(|(span, count)| (span.start.line, count)).collect();
                    format!("{path} {counts:?} {:?}", file.functions)
                });
                files.collect()
            }
            Ok(Recording::Sampled(Stacks { frames, samples })) => {
                format!("{:?} {samples:?}", frames.iter().map(|f| &f.symbol).collect::<Vec<_>>())
            }
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn text_reads_alike_however_it_was_saved() {
        let lcov = "TN:\nSF:a b.rs\nFN:1,4,f\nDA:1,2,sum\nDA:2,-1\nDA:3,18446744073709551615\n\
                    end_of_record\nSF:a b.rs\nDA:1,1e1\nend_of_record\n";
        let folded = "# perf\nmain;<a as b>::f 3\nmain\t1.5\n";
        for (clean, expected) in [
            (lcov, r#"a b.rs {1: 12, 2: 0, 3: 0} {(1, "f")}"#),
            (
                "SF:a.rs\nFNL:0,4,6\nFNA:0,1,f<a, b>\nFNA:0,0,g\nFNL:1,9\nFNA:1,0,h\nend_of_record\n",
                r#"a.rs {} {(4, "f<a, b>"), (4, "g"), (9, "h")}"#,
            ),
            (folded, r#"["main", "<a as b>::f"] [([0, 1], 3), ([0], 2)]"#),
        ] {
            let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            packed.write_all(clean.as_bytes()).unwrap();
            let marked = format!("\u{feff}{clean}");
            let wide: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let ends =
                ["\n", "\r\n", "\r", " \n\n"].map(|end| clean.replace('\n', end).into_bytes());
            for saved in ends.into_iter().chain([marked.into(), wide, packed.finish().unwrap()]) {
                assert_eq!(shown(saved), expected);
            }
        }
    }

    #[test]
    fn other_content_is_named() {
        for (bytes, message) in [
            (&b" \n"[..], "`r` is empty"),
            (b"{\"data\":[]}", "`r` is JSON"),
            (b"PERFILE2\0", "`r` is perf's own data"),
            (b"\x1f\x8b\x08", "`r` cannot be unpacked"),
            (b"PK\x03\x04", "`r` is neither text nor a whole pprof profile"),
            (b"SF:a.rs\nDA:1,1\n", "`r`, line 2: the file ends in the middle of a record"),
            (b"TN:\nDA:1,1\n", "`r`, line 2: this count belongs to no `SF:` line"),
            (b"SF:a.rs\r\nDA:1;1\r\n", "`r`, line 2: expected `DA:LINE,COUNT`"),
            (b"SF:a.rs\nFNA:0,1,f\n", "`r`, line 2: this name belongs to no `FNL:` line"),
            (b"a;b 1\n\na;b\n", "`r`, line 3: expected a stack and its count"),
        ] {
            assert!(shown(bytes).starts_with(message), "{}", shown(bytes));
        }
    }
}
