//! The linker's stand-in. Only a linker sees all of a program's object files, and rustc removes them
//! afterwards. So this takes their prints while the real linker runs, and leaves those beside the
//! program.

mod files;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{MAIN_SEPARATOR, Path, PathBuf, is_separator};
use std::process::{Command, Stdio};

use object::read::archive::ArchiveFile;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use self::files::{CONTENTS, OWN_CODE, PASSED, PIECES, PRINTS, beside, forget};
pub use self::files::{
    contents, is_unlinked, linked_path, mark_empty, mark_passed, prints, rename,
};
use super::probe::{Host, Probe};
use super::{arguments, inlined, process, secret, side_file};
use crate::error::{Error, Exit, Result};
use crate::llvm::code::{Graph, PathPrefixes, Unit, imports_of_archive};
use crate::model::{Abilities, Expectation, Part, Prints, digest};
use crate::platform::shim::HAS_RECORDER;
use crate::platform::{self, LinkerLine, SYSTEM, System};

/// Holds the [`LinkOrders`] as JSON. With it set, we act as the linker if we are started under its name.
const VARIABLE: &str = "COVREL_LINKER";

/// The stand-in's settings that are the same for a whole build.
#[derive(Clone, Serialize, Deserialize)]
pub struct Linking {
    /// The directories that are stripped from paths, starting with the build directory. See [`PathPrefixes`].
    pub roots: Vec<String>,
    /// Where the compiled probe and the code of libraries are cached.
    pub cache: PathBuf,
    /// A directory that is removed when this command ends.
    pub scratch: PathBuf,
    /// A directory whose libraries will never be linked again, and so are not worth caching.
    pub uncached_dir: Option<PathBuf>,
}

/// What the wrapper tells the stand-in about one link.
#[derive(Serialize, Deserialize)]
struct LinkOrders {
    linking: Linking,
    linker: PathBuf,
    probe: Option<Probe>,
    /// What is being linked. Only a program needs prints.
    host: Host,
    is_optimized: bool,
    /// A file with the [`Expectation`] under which the program need not be linked.
    expectation: Option<PathBuf>,
}

/// The code of a program's own crate, and the paths of the libraries that it is linked with.
#[derive(Serialize, Deserialize)]
struct OwnCode {
    libraries: Vec<PathBuf>,
    unit: Unit,
}

impl Linking {
    /// Makes the compiler call us as its linker. We take the real linker's name, because rustc infers the
    /// linker's flavor from it: <https://doc.rust-lang.org/rustc/codegen-options/index.html#linker-flavor>
    pub(super) fn intercept(
        &self,
        rustc: &mut Command,
        words: &[OsString],
        host: Host,
        expectation: Option<PathBuf>,
    ) -> Result<()> {
        let target = arguments::after(words, "--target");
        // If the compiler bypasses us, the prints of the last link must not pass for the new program's.
        if let Some(output) = arguments::output(words) {
            forget(&platform::program_file(&output))?;
        }
        if !target.is_none_or(platform::knows_linker_for) {
            return Ok(());
        }
        let is_optimized = arguments::is_optimized(words);
        let Some(linker) = real_linker(words) else { return Ok(()) };

        let directory = self.scratch.join("linker");
        let name = linker.file_name().unwrap_or_default();
        let stand_in = directory.join(name);
        fs_err::create_dir_all(&directory)?;
        // Another crate's wrapper may have made the link already. If none can, the program has no prints.
        let _ = platform::link_program(process::own_executable()?.as_ref(), &stand_in);
        if !stand_in.exists() {
            return Ok(());
        }
        // On Windows rustc finds Visual Studio's linker without `PATH`. It gives any linker the
        // variables for that one, so we find it there. See `get_linker` in
        // <https://github.com/rust-lang/rust/blob/1.95.0/compiler/rustc_codegen_ssa/src/back/linker.rs>.
        let is_found_on_path = linker == name && SYSTEM != System::Windows;
        if is_found_on_path {
            let path = std::env::var_os("PATH").unwrap_or_default();
            let folders = [directory].into_iter().chain(std::env::split_paths(&path));
            if let Ok(path) = std::env::join_paths(folders) {
                rustc.env("PATH", path);
            }
        } else {
            rustc.arg(format!("-Clinker={}", stand_in.display()));
        }

        // Without a probe, tests depend on every variable and their line counts are in doubt.
        let compiler = words.iter().find_map(|word| word.to_str()).unwrap_or_default();
        let probe = Probe::new(SYSTEM, host, compiler, target, &self.cache).ok();
        let orders =
            LinkOrders { linking: self.clone(), linker, probe, host, is_optimized, expectation };
        rustc.env(VARIABLE, serde_json::to_string(&orders).map_err(Error::unfinished)?);
        Ok(())
    }

    /// Reads the code of a library. The result is cached until the library is rebuilt.
    fn library(&self, path: &Path, roots: &PathPrefixes) -> Result<Unit> {
        let file = fs_err::metadata(path)?;
        let version = (file.len(), file.modified()?);
        let cached = self.cache.join(format!("{:x}", digest(path.as_os_str().as_encoded_bytes())));
        if let Some((cached_version, unit)) = side_file::load::<(_, Unit)>(&cached)
            && version == cached_version
        {
            return Ok(unit);
        }
        let bytes = object::ReadCache::new(fs_err::File::open(path)?);
        let mut unit = Unit::default();
        let members = ArchiveFile::parse(&bytes).and_then(|archive| {
            let code = archive.members().filter(|member| match member {
                Ok(member) => !is_metadata_or_debug_info(member.name()),
                Err(_) => true,
            });
            code.collect::<Result<Vec<_>, _>>()
        });
        match members {
            // A thin archive has only the paths of its members. They can change while the archive does
            // not, so it is not cached.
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
        if !self.uncached_dir.as_ref().is_some_and(|directory| path.starts_with(directory)) {
            fs_err::create_dir_all(&self.cache)?;
            side_file::save(&cached, &(version, &unit))?;
        }
        Ok(unit)
    }

    fn libraries(&self, paths: &[PathBuf]) -> Result<Vec<Unit>> {
        let roots = PathPrefixes::new(&self.roots);
        paths.par_iter().map(|path| self.library(path, &roots)).collect()
    }

    /// See [`Graph::trace`]. Code is new if the program lacked it when its tests last passed. If the
    /// program's code cannot be read, each trace is empty.
    pub fn trace(&self, program: &Path, parts: &[&Part]) -> Vec<Vec<String>> {
        self.try_trace(program, parts).unwrap_or_else(|| vec![Vec::new(); parts.len()])
    }

    fn try_trace(&self, program: &Path, parts: &[&Part]) -> Option<Vec<Vec<String>>> {
        let linked = linked_path(program)?;
        let OwnCode { libraries, unit } = side_file::load(&beside(&linked, OWN_CODE))?;
        let mut units = vec![unit];
        units.extend(self.libraries(&libraries).ok()?);
        let passed = fs_err::read(beside(&linked, PASSED)).unwrap_or_default();
        let (passed, _) = passed.as_chunks();
        let passed: FxHashSet<u32> = passed.iter().copied().map(u32::from_le_bytes).collect();
        let graph = Graph::new(&units);
        let is_new = |piece| !passed.is_empty() && !passed.contains(&piece);
        Some(parts.iter().map(|part| graph.trace(part, is_new)).collect())
    }
}

/// The linker that this call of rustc would start, or `None` if we cannot tell.
fn real_linker(rustc: &[OsString]) -> Option<PathBuf> {
    let words = || rustc.iter().filter_map(|word| word.to_str());
    let mut given =
        words().filter_map(|word| word.trim_start_matches("-C").strip_prefix("linker="));
    match (given.next_back(), SYSTEM) {
        (Some(given), _) => Some(platform::program_file(given.as_ref())),
        // We would have to know which linker rustc takes for that flavor.
        (None, System::Windows) if words().any(|word| word.contains("linker-flavor")) => None,
        (None, System::Windows) => Some("link.exe".into()),
        (None, _) => Some("cc".into()),
    }
}

/// Whether the member of an archive with this name holds no code.
fn is_metadata_or_debug_info(name: &[u8]) -> bool {
    name.starts_with(b"lib.rmeta") || name.ends_with(b".dwo")
}

/// Links a program. Returns `None` unless this process was started as the linker.
pub fn main(own_name: &OsStr, args: &[OsString]) -> Option<Result<Exit>> {
    let orders: LinkOrders = serde_json::from_str(&std::env::var(VARIABLE).ok()?).ok()?;
    if Path::new(own_name).file_name() != orders.linker.file_name() {
        return None;
    }
    Some(orders.link(args))
}

impl LinkOrders {
    fn link(&self, args: &[OsString]) -> Result<Exit> {
        let line = LinkerLine::new(SYSTEM, args);
        let Some(output) = line.output() else {
            return process::replace_with(self.linker(args));
        };
        forget(output)?;
        // If std is a shared library, its panics bypass the probe.
        let words = &line.words;
        let has_static_std =
            words.iter().any(|word| word.contains("libstd-") && word.ends_with(".rlib"))
                || !words.iter().any(|word| word.contains("std-"));
        let probe = self.probe.as_ref().filter(|_| line.takes_probe());
        // Another crate's wrapper may look for this mark as soon as the macro exists, so write it first.
        if probe.is_some_and(Probe::has_recorder) && self.is_followed(&line, output) {
            fs_err::write(beside(output, HAS_RECORDER), "")?;
        }
        let probe_args = probe.map(Probe::arguments).unwrap_or_default();
        let mut linker = self.linker(&line.with_probe(args, &probe_args));
        linker.stdout(Stdio::piped()).stderr(Stdio::piped());
        let take_prints = || match self.host {
            Host::Program => self.prints(&line, output).ok(),
            _ => None,
        };
        let save_prints = |prints, has_probe: bool| {
            let has_probe = has_probe && has_static_std && platform::HAS_ALL_PROBES;
            let is_optimized = self.is_optimized;
            side_file::save(&beside(output, PRINTS), &Prints { has_probe, is_optimized, ..prints })
        };

        let expectation = self.expectation.as_deref().and_then(side_file::load::<Expectation>);
        let child;
        let prints;
        if let Some(expectation) = expectation {
            // The prints come first, because they can make the link needless.
            prints = match take_prints() {
                Some(prints) if expectation.is_met_by(&prints, secret::key()) => {
                    save_prints(prints, probe.is_some())?;
                    // An empty file in the program's place keeps cargo from rebuilding it.
                    side_file::replace(output, &[])?;
                    return Ok(Exit::Success);
                }
                prints => prints,
            };
            child = linker.spawn();
        } else {
            // Take the prints while the linker runs.
            child = linker.spawn();
            prints = take_prints();
        }
        let linked = child.and_then(|child| child.wait_with_output());
        let is_linked = linked.is_ok_and(|linked| linked.status.success());
        if let Some(prints) = prints {
            save_prints(prints, is_linked && probe.is_some())?;
        }
        if is_linked {
            return Ok(Exit::Success);
        }
        // The probe may be at fault, so link again without it. Any other error then reaches the user.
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

    /// A command for the real linker, with the stand-in taken off `PATH`.
    fn linker(&self, args: &[OsString]) -> Command {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::split_paths(&path)
            .filter(|folder| !folder.starts_with(&self.linking.scratch));
        let mut command = Command::new(&self.linker);
        command.args(args).env_remove(VARIABLE);
        if let Ok(path) = std::env::join_paths(path) {
            command.env("PATH", path);
        }
        command
    }

    /// Whether a word names a library or a tool that comes with the compiler.
    fn comes_with_compiler(&self, word: &str) -> bool {
        let name = word.rsplit(is_separator).next().unwrap_or(word);
        if name.starts_with("libstd-") || name.starts_with("libcompiler_builtins-") {
            return true;
        }
        let is_in = |folder: &String| word.contains(&format!("{folder}{MAIN_SEPARATOR}"));
        is_in(&format!("{MAIN_SEPARATOR}rustlib")) && !self.linking.roots.iter().any(is_in)
    }

    /// Sorts the linker's inputs by how we read them.
    fn inputs(&self, line: &LinkerLine, output: &Path) -> Result<LinkerInputs> {
        let mut objects = Vec::new();
        let mut libraries = Vec::new();
        let mut opaque = Unit::default();
        let mut seen = BTreeSet::new();
        for word in &line.words {
            // The compiler's version stands for its own libraries.
            if Path::new(word) == output || self.comes_with_compiler(word) || !seen.insert(word) {
                continue;
            }
            for file in line.inputs_in(word).into_iter().filter(|file| file.is_file()) {
                match file.extension().and_then(OsStr::to_str) {
                    Some("o" | "obj") if !objects.contains(&file) => objects.push(file),
                    Some("rlib" | "a" | "lib") if !libraries.contains(&file) => {
                        libraries.push(file)
                    }
                    Some("o" | "obj" | "rlib" | "a" | "lib") => {}
                    // Such as a shared library or a linker script.
                    _ => opaque.add_opaque(&fs_err::read(file)?),
                }
            }
            if !line.has_path(word) {
                opaque.add_opaque(word.as_bytes());
            }
        }
        if objects.is_empty() {
            return Err(Error::unfinished("the linker was given no object file"));
        }
        Ok(LinkerInputs { objects, libraries, opaque })
    }

    /// Takes the prints of what is being linked. This also saves the files from which
    /// [`Linking::trace`] and [`contents`] later answer.
    fn prints(&self, line: &LinkerLine, output: &Path) -> Result<Prints> {
        let LinkerInputs { objects, libraries, opaque: mut unit } = self.inputs(line, output)?;
        let roots = PathPrefixes::new(&self.linking.roots);
        let read_objects = || -> io::Result<_> {
            let bytes = objects.iter().map(fs_err::read).collect::<io::Result<Vec<_>>>()?;
            unit.add_objects(bytes.iter().map(Vec::as_slice), &roots);
            Ok(unit)
        };
        let (unit, library_units) =
            rayon::join(read_objects, || self.linking.libraries(&libraries));
        let own_code = OwnCode { libraries, unit: unit? };
        side_file::save(&beside(output, OWN_CODE), &own_code)?;

        let OwnCode { libraries, unit } = own_code;
        let mut units = vec![unit];
        units.extend(library_units?);
        let mut graph = Graph::new(&units);
        graph.mark_unknown_imports(|name| {
            self.probe.as_ref().is_some_and(|probe| probe.knows(name))
        });

        let program = inlined::Program {
            output: &platform::program_stem(output),
            is_optimized: self.is_optimized,
            libraries: &libraries,
        };
        let build_dir = Path::new(&self.linking.roots[0]);
        let hides_dates = program.may_hide_dates(build_dir, &self.linking.cache);

        side_file::save(&beside(output, CONTENTS), &(graph.contents(), libraries))?;
        let pieces: Vec<u8> = graph.pieces().flat_map(u32::to_le_bytes).collect();
        side_file::replace(&beside(output, PIECES), &pieces)?;

        let mut prints = graph.prints();
        if hides_dates {
            if SYSTEM == System::Windows {
                prints.startup.abilities |= Abilities::METADATA;
            }
            prints.let_metadata_give_dates();
        }
        if !self.knows_std(&line.words) {
            prints.startup.abilities |= Abilities::UNKNOWN_CODE;
        }
        Ok(prints)
    }

    /// Whether the recorder knows every C function that std calls. No print covers std's code, and a new
    /// release can call something new. If std is a shared library, it calls the C library directly.
    fn knows_std(&self, words: &[String]) -> bool {
        let mut std_libraries = words.iter().filter(|word| word.contains("libstd-"));
        let is_known = |library: &String| {
            let Ok(imports) = std_imports(library.as_ref(), &self.linking.cache) else {
                return false;
            };
            let Some(probe) = &self.probe else { return false };
            imports.iter().all(|name| probe.knows_in_std(name))
        };
        std_libraries.all(is_known) && !words.iter().any(|word| word.starts_with("-lstd-"))
    }
}

struct LinkerInputs {
    objects: Vec<PathBuf>,
    libraries: Vec<PathBuf>,
    /// The flags and all other files. We only compare their bytes.
    opaque: Unit,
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
