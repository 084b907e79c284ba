//! The command line that rustc gives a linker: that of a C compiler on Unix, and that of MSVC's
//! `link.exe` on Windows.
//! <https://github.com/rust-lang/rust/blob/1.95.0/compiler/rustc_codegen_ssa/src/back/linker.rs>

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::System;

/// The options of `link.exe` that name what it writes, or what goes only into debug information.
const NO_INPUTS: [&str; 4] = ["OUT", "IMPLIB", "PDB", "NATVIS"];

pub struct LinkerLine {
    system: System,
    /// The arguments, with each `@file` replaced by those in it. rustc uses one if the line is too long.
    pub words: Vec<String>,
}

impl LinkerLine {
    pub fn new(system: System, args: &[OsString]) -> Self {
        let words = args.iter().map(|word| word.to_string_lossy());
        let words = words.flat_map(|word| match word.strip_prefix('@').map(fs_err::read) {
            Some(Ok(bytes)) => words_of_file(system, &bytes),
            _ => vec![word.into_owned()],
        });
        Self { system, words: words.collect() }
    }

    pub fn output(&self) -> Option<&Path> {
        self.values("-o", "OUT").next().map(Path::new)
    }

    /// Whether the linker takes a probe's object file and flags.
    pub fn takes_probe(&self) -> bool {
        self.system == System::Windows || self.words.iter().any(|word| word.starts_with("-Wl,"))
    }

    /// Adds a probe's arguments to `args`.
    pub fn with_probe(&self, args: &[OsString], probe: &[OsString]) -> Vec<OsString> {
        match self.system {
            // `rust-lld` takes `-flavor` only as its first argument, so ours go last.
            System::Windows => [args, probe].concat(),
            // A linker searches a library only for symbols that are missing by then, so ours go first.
            _ => [probe, args].concat(),
        }
    }

    /// The paths that an argument could refer to. Most of them do not exist.
    pub fn inputs_in(&self, word: &str) -> Vec<PathBuf> {
        let folders = || self.values("-L", "LIBPATH").map(Path::new);
        let in_folders = |names: &[String]| {
            folders().flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
        };
        let mut paths: Vec<PathBuf> = match (self.system, word.strip_prefix("-l")) {
            (System::Windows, _) => {
                let (name, value) = option_of_msvc(word).unwrap_or(("", word));
                if NO_INPUTS.iter().any(|other| other.eq_ignore_ascii_case(name)) {
                    return Vec::new();
                }
                [in_folders(&[value.to_owned()]), vec![value.into()]].concat()
            }
            (system, Some(name)) => {
                let shared = if system == System::MacOs { "dylib" } else { "so" };
                let exact = name.replacen(':', "", 1);
                in_folders(&[format!("lib{name}.a"), format!("lib{name}.{shared}"), exact])
            }
            (_, None) => {
                word.split([',', '=']).map(|part| part.trim_start_matches("-T").into()).collect()
            }
        };
        paths.push(word.into());
        paths.dedup();
        paths
    }

    /// Whether a word holds a path, which differs from one checkout to the next.
    pub fn has_path(&self, word: &str) -> bool {
        match self.system {
            System::Windows => word.strip_prefix('/').unwrap_or(word).contains(['/', '\\']),
            _ => word.contains('/'),
        }
    }

    /// The values of an option that a C compiler calls `flag`, and `link.exe` calls `option`.
    fn values(&self, flag: &'static str, option: &'static str) -> impl Iterator<Item = &str> {
        let following = self.words.iter().skip(1).map(String::as_str).chain([""]);
        self.words.iter().zip(following).filter_map(move |(word, next)| match self.system {
            System::Windows => {
                let (name, value) = option_of_msvc(word)?;
                name.eq_ignore_ascii_case(option).then_some(value)
            }
            _ if word == flag => Some(next),
            // `-L` can have its value attached. We do not accept that for `-o`.
            _ => word.strip_prefix(flag).filter(|_| flag == "-L"),
        })
    }
}

/// `/NAME:VALUE` or `-NAME:VALUE`.
fn option_of_msvc(word: &str) -> Option<(&str, &str)> {
    word.strip_prefix(['/', '-'])?.split_once(':')
}

/// Parses a response file, which has one argument on each line. See `exec_linker` in
/// <https://github.com/rust-lang/rust/blob/1.95.0/compiler/rustc_codegen_ssa/src/back/link.rs>.
fn words_of_file(system: System, bytes: &[u8]) -> Vec<String> {
    if system != System::Windows {
        let unescaped = |line: &str| line.replace("\\ ", " ").replace("\\\\", "\\");
        return String::from_utf8_lossy(bytes).lines().map(unescaped).collect();
    }
    let text = match bytes.strip_prefix(b"\xff\xfe") {
        Some(rest) => {
            let units = rest.as_chunks().0.iter().copied().map(u16::from_le_bytes);
            String::from_utf16_lossy(&units.collect::<Vec<_>>())
        }
        None => String::from_utf8_lossy(bytes).into_owned(),
    };
    let unquoted = |line: &str| {
        let within = line.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        within.unwrap_or(line).replace("\\\"", "\"")
    };
    text.lines().map(unquoted).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(system: System, words: &[&str]) -> LinkerLine {
        LinkerLine::new(system, &words.iter().map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn a_response_file_for_msvc_is_in_utf_16_with_quotes() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "\u{feff}\"/OUT:C:\\a b\\é.exe\"\n\"/DEF:\\\"x\\\"\"\n";
        let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        fs_err::write(file.path(), bytes).unwrap();
        let line = line(System::Windows, &[&format!("@{}", file.path().display())]);
        assert_eq!(line.words, [r"/OUT:C:\a b\é.exe", "/DEF:\"x\""]);
        assert_eq!(line.output(), Some(r"C:\a b\é.exe".as_ref()));
    }

    #[test]
    fn a_library_is_looked_for_in_each_folder_under_the_systems_names() {
        let has = |line: &LinkerLine, word, folder: &str, file| {
            line.inputs_in(word).contains(&Path::new(folder).join(file))
        };
        let msvc = line(System::Windows, &["/libpath:one", "/LIBPATH:two", "/OUT:a.exe"]);
        assert!(has(&msvc, "z.lib", "one", "z.lib"));
        assert!(has(&msvc, "/WHOLEARCHIVE:z.lib", "two", "z.lib"));
        assert!(msvc.inputs_in("/OUT:a.exe").is_empty());
        assert!(!msvc.has_path("/STACK:8000000") && msvc.has_path(r"/DEF:C:\a.def"));

        let apple = line(System::MacOs, &["-L", "one", "-Ltwo", "-o", "a"]);
        assert!(has(&apple, "-lz", "one", "libz.dylib") && has(&apple, "-lz", "two", "libz.a"));
        assert!(has(&apple, "-Wl,-force_load,two/libz.a", "two", "libz.a"));
        assert_eq!(apple.output(), Some("a".as_ref()));
    }
}
