//! The linker's stand-in. Only a linker sees all of a program's object files, and rustc removes them
//! afterwards. So this takes their prints while the real linker runs, and leaves those beside the
//! program.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{MAIN_SEPARATOR, Path, PathBuf, is_separator};
use std::process::{Command, Stdio};

use object::read::archive::ArchiveFile;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::probe::{Host, Probe};
use super::{arguments, inlined, process, secret, side_file};
use crate::error::{Error, Exit, Result};
use crate::llvm::code::{Contents, Graph, Roots, Unit, imports_of_archive};
use crate::model::{Abilities, Expectation, Part, Prints, digest};
use crate::platform::shim::HAS_RECORDER;
use crate::platform::{self, LinkerLine, SYSTEM, System};

/// Holds the [`Orders`], and tells `main` to act as the linker if it has that one's name.
const VARIABLE: &str = "COVREL_LINKER";
const CONTENTS: &str = "contents";
const PRINTS: &str = "prints";
const OWN_CODE: &str = "code";
/// See [`Graph::pieces`]; and those of the program as it was when its tests last passed.
const PIECES: &str = "pieces";
const PASSED: &str = "passed";

/// What the wrapper knows of a whole build.
#[derive(Clone, Serialize, Deserialize)]
pub struct Linking {
    /// See [`Roots`].
    pub roots: Vec<String>,
    /// For the probe, and the code of libraries.
    pub cache: PathBuf,
    /// Lasts as long as this command.
    pub scratch: PathBuf,
    /// A directory whose libraries will never be linked again.
    pub fleeting: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Orders {
    linking: Linking,
    linker: PathBuf,
    probe: Option<Probe>,
    /// Only a program needs prints.
    host: Host,
    is_optimized: bool,
    /// A file with the [`Expectation`] under which the program need not be linked.
    expectation: Option<PathBuf>,
}

/// A program's code apart from its libraries, and which those are.
#[derive(Serialize, Deserialize)]
struct OwnCode {
    libraries: Vec<PathBuf>,
    unit: Unit,
}

impl Linking {
    /// Makes the compiler call us for its linker. We go by the linker's own name, from which rustc
    /// tells what kind it is.
    pub(super) fn intercept(
        &self,
        rustc: &mut Command,
        words: &[OsString],
        host: Host,
        expectation: Option<PathBuf>,
    ) -> Result<()> {
        let target = arguments::after(words, "--target");
        // If the compiler goes past us, those of the last link must not pass for the new program's.
        let output = arguments::output(words).map(|output| platform::program_file(&output));
        output.iter().try_for_each(|output| forget(output))?;
        if !target.is_none_or(platform::knows_linker_for) {
            return Ok(());
        }
        let is_optimized = arguments::setting(words, "opt-level").is_some_and(|level| level != "0");
        let words = || words.iter().filter_map(|word| word.to_str());
        let mut given =
            words().filter_map(|word| word.trim_start_matches("-C").strip_prefix("linker="));
        let linker = match (given.next_back(), SYSTEM) {
            (Some(given), _) => platform::program_file(given.as_ref()),
            // We would have to name the linker that rustc takes for that flavor.
            (None, System::Windows) if words().any(|word| word.contains("linker-flavor")) => {
                return Ok(());
            }
            (None, System::Windows) => "link.exe".into(),
            (None, _) => "cc".into(),
        };
        let directory = self.scratch.join("linker");
        let name = linker.file_name().unwrap_or_default();
        fs_err::create_dir_all(&directory)?;
        // Another crate's wrapper may have made it. If none can, the program has no prints.
        let _ = platform::link_program(process::own_executable()?.as_ref(), &directory.join(name));
        if !directory.join(name).exists() {
            return Ok(());
        }
        // On Windows rustc finds Visual Studio's linker without `PATH`. It gives any linker the
        // variables for that one, so we find it there. See `get_linker` in
        // <https://github.com/rust-lang/rust/blob/1.95.0/compiler/rustc_codegen_ssa/src/back/linker.rs>.
        if linker == name && SYSTEM != System::Windows {
            let path = std::env::var_os("PATH").unwrap_or_default();
            let path = [directory].into_iter().chain(std::env::split_paths(&path));
            rustc.envs(std::env::join_paths(path).ok().map(|path| ("PATH", path)));
        } else {
            rustc.arg(format!("-Clinker={}", directory.join(name).display()));
        }
        // Without a probe, tests depend on every variable and their lines are in doubt.
        let compiler = words().next().unwrap_or_default();
        let probe = Probe::new(SYSTEM, host, compiler, target, &self.cache).ok();
        let orders =
            Orders { linking: self.clone(), linker, probe, host, is_optimized, expectation };
        rustc.env(VARIABLE, serde_json::to_string(&orders).map_err(Error::unfinished)?);
        Ok(())
    }

    /// The code of a library, which is read once for each time that it is built.
    fn library(&self, path: &Path, roots: &Roots) -> Result<Unit> {
        let file = fs_err::metadata(path)?;
        let version = (file.len(), file.modified()?);
        let cached = self.cache.join(format!("{:x}", digest(path.as_os_str().as_encoded_bytes())));
        if let Some((_, unit)) =
            side_file::load::<(_, Unit)>(&cached).filter(|(known, _)| version == *known)
        {
            return Ok(unit);
        }
        let bytes = object::ReadCache::new(fs_err::File::open(path)?);
        let mut unit = Unit::default();
        let members = ArchiveFile::parse(&bytes).and_then(|archive| {
            let code = archive.members().filter(|member| {
                !member.as_ref().is_ok_and(|one| {
                    one.name().starts_with(b"lib.rmeta") || one.name().ends_with(b".dwo")
                })
            });
            code.collect::<Result<Vec<_>, _>>()
        });
        match members {
            // A thin archive has only the paths of its members, which can change without it.
            Ok(members) if members.iter().any(|member| member.is_thin()) => {
                let names = members.iter().map(|member| String::from_utf8_lossy(member.name()));
                let objects = names.map(|name| fs_err::read(path.with_file_name(&*name)));
                let objects = objects.collect::<io::Result<Vec<_>>>()?;
                unit.add_objects(objects.iter().map(Vec::as_slice), roots);
                return Ok(unit);
            }
            Ok(members) => {
                let objects = members.iter().map(|member| member.data(&bytes));
                let objects = objects.collect::<Result<Vec<_>, _>>().map_err(Error::unfinished)?;
                unit.add_objects(objects, roots);
            }
            Err(_) => unit.add_opaque(&fs_err::read(path)?),
        }
        if !self.fleeting.as_ref().is_some_and(|directory| path.starts_with(directory)) {
            fs_err::create_dir_all(&self.cache)?;
            side_file::save(&cached, &(version, &unit))?;
        }
        Ok(unit)
    }

    fn libraries(&self, paths: &[PathBuf]) -> Result<Vec<Unit>> {
        let roots = Roots::new(&self.roots);
        paths.par_iter().map(|path| self.library(path, &roots)).collect()
    }

    /// See [`Graph::trace`]. Code is new if the program lacked it when its tests last passed.
    pub fn trace(&self, program: &Path, parts: &[&Part]) -> Vec<Vec<String>> {
        let traced = || {
            let record = record(program)?;
            let OwnCode { libraries, unit } = side_file::load(&beside(&record, OWN_CODE))?;
            let units: Vec<_> =
                [unit].into_iter().chain(self.libraries(&libraries).ok()?).collect();
            let passed = fs_err::read(beside(&record, PASSED)).unwrap_or_default();
            let passed =
                FxHashSet::from_iter(passed.as_chunks().0.iter().copied().map(u32::from_le_bytes));
            let graph = Graph::new(&units);
            let is_new = |piece| !passed.is_empty() && !passed.contains(&piece);
            Some(parts.iter().map(|part| graph.trace(part, is_new)).collect())
        };
        traced().unwrap_or_else(|| vec![Vec::new(); parts.len()])
    }
}

/// `None` unless this process was started as the linker.
pub fn main(own_name: &OsStr, args: &[OsString]) -> Option<Result<Exit>> {
    let orders: Orders = serde_json::from_str(&std::env::var(VARIABLE).ok()?).ok()?;
    (Path::new(own_name).file_name() == orders.linker.file_name()).then(|| orders.link(args))
}

impl Orders {
    fn link(&self, args: &[OsString]) -> Result<Exit> {
        let line = LinkerLine::new(SYSTEM, args);
        let Some(output) = line.output() else {
            return process::replace_with(self.linker(args));
        };
        forget(output)?;
        // A std that is a shared library panics past the probe.
        let words = &line.words;
        let is_static =
            words.iter().any(|word| word.contains("libstd-") && word.ends_with(".rlib"))
                || !words.iter().any(|word| word.contains("std-"));
        let probe = self.probe.as_ref().filter(|_| line.takes_probe());
        // Another crate's wrapper may look at a macro as soon as it is there, so this comes first.
        if probe.is_some_and(Probe::has_recorder) && self.is_followed(&line, output) {
            fs_err::write(beside(output, HAS_RECORDER), "")?;
        }
        let of_probe = probe.map(Probe::arguments).unwrap_or_default();
        let mut linker = self.linker(&line.with_probe(args, &of_probe));
        linker.stdout(Stdio::piped()).stderr(Stdio::piped());
        let is_program = self.host == Host::Program;
        let take_prints = || is_program.then(|| self.prints(&line, output).ok()).flatten();
        let save_prints = |prints, has_probe: bool| {
            let has_probe = has_probe && is_static && platform::HAS_ALL_PROBES;
            let is_optimized = self.is_optimized;
            side_file::save(&beside(output, PRINTS), &Prints { has_probe, is_optimized, ..prints })
        };

        let expectation = self.expectation.as_ref();
        let (linker, prints) =
            match expectation.and_then(|file| side_file::load::<Expectation>(file)) {
                None => (linker.spawn(), take_prints()),
                Some(expectation) => match take_prints() {
                    Some(prints) if expectation.is_met_by(&prints, secret::key()) => {
                        save_prints(prints, probe.is_some())?;
                        // With a file in its place, cargo knows that the prints are up to date.
                        side_file::replace(output, &[])?;
                        return Ok(Exit::Success);
                    }
                    prints => (linker.spawn(), prints),
                },
            };
        let linked = linker.and_then(|linker| linker.wait_with_output());
        let is_linked = linked.is_ok_and(|linked| linked.status.success());
        if let Some(prints) = prints {
            save_prints(prints, is_linked && probe.is_some())?;
        }
        if is_linked {
            return Ok(Exit::Success);
        }
        // The probe may be at fault. If not, the linker says what is.
        side_file::remove(&beside(output, HAS_RECORDER))?;
        process::replace_with(self.linker(args))
    }

    /// Whether the recorder sees all that a macro can read. Where there is a kernel's watcher, or for a
    /// program, that is decided later.
    fn is_followed(&self, line: &LinkerLine, output: &Path) -> bool {
        if self.host == Host::Program || platform::HAS_ALL_PROBES {
            return true;
        }
        let hidden = Abilities::UNKNOWN_CODE | Abilities::SYSTEM_CALLS | Abilities::VARIABLES;
        self.prints(line, output).is_ok_and(|prints| !prints.abilities().has(hidden))
    }

    fn linker(&self, args: &[OsString]) -> Command {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::split_paths(&path)
            .filter(|folder| !folder.starts_with(&self.linking.scratch));
        let mut command = Command::new(&self.linker);
        command.args(args).env_remove(VARIABLE);
        command.envs(std::env::join_paths(path).ok().map(|path| ("PATH", path)));
        command
    }

    /// Whether a word names a library or a tool that comes with the compiler.
    fn is_compilers(&self, word: &str) -> bool {
        let name = word.rsplit(is_separator).next().unwrap_or(word);
        let is_in = |folder: &String| word.contains(&format!("{folder}{MAIN_SEPARATOR}"));
        let is_ours = || self.linking.roots.iter().any(is_in);
        ["libstd-", "libcompiler_builtins-"].iter().any(|start| name.starts_with(start))
            || is_in(&format!("{MAIN_SEPARATOR}rustlib")) && !is_ours()
    }

    fn prints(&self, line: &LinkerLine, output: &Path) -> Result<Prints> {
        let words = &line.words;
        let mut objects = Vec::new();
        let mut libraries = Vec::new();
        let mut unit = Unit::default();
        let roots = Roots::new(&self.linking.roots);
        let mut others: Vec<_> = words.iter().filter(|word| Path::new(word) != output).collect();
        // The compiler's version stands for its own libraries.
        others.retain(|word| !self.is_compilers(word));
        let mut seen = std::collections::BTreeSet::new();
        for word in others.into_iter().filter(|word| seen.insert(*word)) {
            for file in line.inputs_in(word).into_iter().filter(|file| file.is_file()) {
                match file.extension().and_then(OsStr::to_str) {
                    Some("o" | "obj") if !objects.contains(&file) => objects.push(file),
                    Some("rlib" | "a" | "lib") if !libraries.contains(&file) => {
                        libraries.push(file)
                    }
                    Some("o" | "obj" | "rlib" | "a" | "lib") => {}
                    // Such as a shared library or a linker script.
                    _ => unit.add_opaque(&fs_err::read(file)?),
                }
            }
            if !line.has_path(word) {
                unit.add_opaque(word.as_bytes());
            }
        }
        if objects.is_empty() {
            return Err(Error::unfinished("the linker was given no object file"));
        }
        let read_own = || -> io::Result<_> {
            let bytes = objects.iter().map(fs_err::read).collect::<io::Result<Vec<_>>>()?;
            unit.add_objects(bytes.iter().map(Vec::as_slice), &roots);
            Ok(unit)
        };
        let (unit, others) = rayon::join(read_own, || self.linking.libraries(&libraries));
        let own = OwnCode { libraries, unit: unit? };
        side_file::save(&beside(output, OWN_CODE), &own)?;
        let units: Vec<_> = [own.unit].into_iter().chain(others?).collect();
        let mut graph = Graph::new(&units);
        graph.mark_unknown_imports(|name| self.probe.as_ref().is_some_and(|it| it.knows(name)));
        let Linking { roots, cache, .. } = &self.linking;
        let is_optimized = self.is_optimized;
        let stem = platform::program_stem(output);
        let program = inlined::Program { output: &stem, is_optimized, libraries: &own.libraries };
        let hides_dates = program.may_hide_dates(roots[0].as_ref(), cache);
        side_file::save(&beside(output, CONTENTS), &(graph.contents(), own.libraries))?;
        side_file::replace(
            &beside(output, PIECES),
            &graph.pieces().flat_map(u32::to_le_bytes).collect::<Vec<_>>(),
        )?;
        let mut prints = graph.prints();
        if hides_dates {
            if SYSTEM == System::Windows {
                prints.startup.abilities |= Abilities::METADATA;
            }
            prints.let_metadata_give_dates();
        }
        if !self.knows_std(words) {
            prints.startup.abilities |= Abilities::UNKNOWN_CODE;
        }
        Ok(prints)
    }

    /// Whether std cannot get past the recorder. Its code is in no print, and a new release can call
    /// something new. One that is a shared library calls the C library directly.
    fn knows_std(&self, words: &[String]) -> bool {
        let mut of_std = words.iter().filter(|word| word.contains("libstd-"));
        let is_known = |library: &String| {
            let imports = std_imports(library.as_ref(), &self.linking.cache);
            let both = imports.ok().zip(self.probe.as_ref());
            both.is_some_and(|(all, probe)| all.iter().all(|name| probe.knows_in_std(name)))
        };
        of_std.all(is_known) && !words.iter().any(|word| word.starts_with("-lstd-"))
    }
}

/// The C functions that std's `rlib` calls. They are read once, and kept in `cache`.
fn std_imports(rlib: &Path, cache: &Path) -> Result<Vec<String>> {
    let version = digest(format!("{rlib:?} {:?}", platform::file_version(rlib)));
    let cached = cache.join(format!("imports-{version:x}"));
    if let Some(imports) = side_file::load(&cached) {
        return Ok(imports);
    }
    let imports = imports_of_archive(&fs_err::read(rlib)?).map_err(Error::unfinished)?;
    let imports: Vec<String> = imports.into_iter().collect();
    side_file::save(&cached, &imports)?;
    Ok(imports)
}

/// Removes what an earlier link has left beside a program.
fn forget(program: &Path) -> io::Result<()> {
    side_file::remove(&beside(program, PRINTS))?;
    side_file::remove(&beside(program, HAS_RECORDER))
}

fn beside(program: &Path, extension: &str) -> PathBuf {
    program.with_added_extension(extension)
}

/// The path that a program was linked under. Cargo gives it a second name, without a hash.
pub fn record(program: &Path) -> Option<PathBuf> {
    let program = &platform::program_file(program);
    let version = |path: &Path| path.metadata().ok().map(|file| (file.len(), file.modified().ok()));
    if beside(program, PRINTS).exists() {
        return Some(program.to_owned());
    }
    let name = platform::program_stem(program).file_name()?.to_str()?.replace('-', "_");
    version(program)?;
    let entries = |folder: &Path| fs_err::read_dir(folder).into_iter().flatten().flatten();
    let profile = program.ancestors().skip(1).find(|folder| !folder.ends_with("examples"))?;
    // In cargo's new layout, each unit has `build/PACKAGE/HASH/out`.
    let units = entries(&profile.join("build")).flat_map(|package| entries(&package.path()));
    let folders = ["deps", ""].map(|folder| program.with_file_name(folder));
    let folders = folders.into_iter().chain(units.map(|unit| unit.path().join("out")));
    let others = folders.flat_map(|folder| entries(&folder));
    let others = others.filter(|entry| entry.file_name().to_string_lossy().starts_with(&name));
    others
        .map(|entry| entry.path())
        .find(|other| version(other) == version(program) && beside(other, PRINTS).exists())
}

/// `None` if the program was not linked through us.
pub fn prints(program: &Path) -> Option<Prints> {
    side_file::load(&beside(&record(program)?, PRINTS))
}

/// What a program has code of, and the libraries that it was linked with.
pub fn contents(program: &Path) -> Option<(Contents, Vec<PathBuf>)> {
    side_file::load(&beside(&record(program)?, CONTENTS))
}

/// Whether a test binary has met its [`Expectation`], so that only an empty file is in its place.
pub fn is_unlinked(program: &Path) -> bool {
    platform::program_file(program).metadata().is_ok_and(|file| file.len() == 0)
}

/// Moves a program, with its prints.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let _ = fs_err::rename(beside(from, PRINTS), beside(to, PRINTS));
    Ok(fs_err::rename(from, to)?)
}

/// For a program that only starts others, and has no code of the user's.
pub fn mark_empty(program: &Path) -> Result<()> {
    side_file::save(&beside(program, PRINTS), &Prints { has_probe: true, ..Prints::default() })
}

/// Keeps a note of a program's code, for [`Linking::trace`] to tell what is new. It only explains.
pub fn mark_passed(program: &Path) {
    if let Some(record) = record(program) {
        let _ = fs_err::remove_file(beside(&record, PASSED));
        let _ = fs_err::hard_link(beside(&record, PIECES), beside(&record, PASSED));
    }
}
