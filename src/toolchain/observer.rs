//! The observer's notes: which files, programs and variables each attempt at a test depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::paths::tidied;
use super::process;
use crate::error::{Error, Exit, Result};
use crate::model::Access;
use crate::platform::{self, Call, Use, Witness};

/// The first argument that tells `main` to act as the observer.
pub const ROLE: &str = "__observer";
/// In an attempt's directory, once its last process has gone.
pub const SEEN: &str = "seen";

/// Where `getenv_probe.rs` looks for a variable.
pub(super) const VARIABLES: &str = "/proc/covrel";
/// Rust's test harness reads these to find the terminal, which would tie every test to one. It does so
/// before it asks for the other, and that before it starts the test.
pub const TERMINAL: [&str; 4] = ["TERM", "TERMINFO", "TERMINFO_DIRS", "HOME"];
const HARNESS_IS_READY: &str = "RUST_TEST_THREADS";
/// What belongs to the machine, and would differ on every other.
const SYSTEM: [&str; 14] = [
    "/proc", "/sys", "/dev", "/run", "/etc", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/opt",
    "/var", "/nix", "/snap",
];

/// Those of them in which users keep things, and so links to what we follow.
const HOSTS: [&str; 3] = ["/run", "/opt", "/var"];

/// How the names start of the folders in which glibc's loader looks for libraries that suit the processor.
const LOADERS_FOLDERS: [&str; 9] = [
    "glibc-hwcaps",
    "x86-64-v",
    "tls",
    "x86_64",
    "haswell",
    "xeon_phi",
    "avx512_1",
    "aarch64",
    "atomics",
];

/// Which paths are followed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bounds {
    pub socket: PathBuf,
    pub attempts: PathBuf,
    /// The repository, and the target directory. All in them counts, even what is not there.
    pub homes: Vec<PathBuf>,
    /// Cargo's, where nothing is the user's source.
    pub target_dir: PathBuf,
    /// Those of cargo and of the toolchain, which count as the system's do.
    pub tools: Vec<PathBuf>,
    /// The directories that nextest has the loader search for shared libraries.
    pub library_paths: Vec<PathBuf>,
    /// The file names of the workspace's shared libraries.
    pub own_libraries: BTreeSet<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    /// How each file was used, and whether it was there at the time.
    pub files: BTreeMap<PathBuf, (Access, bool)>,
    /// Each program that was started, and whether it opened a profile each time.
    pub programs: BTreeMap<PathBuf, bool>,
    pub variables: BTreeSet<String>,
    /// What it has written, made or removed in the repository.
    pub written: BTreeSet<PathBuf>,
    /// Why this may not be all.
    pub hidden: Option<String>,
    /// Whether being watched may have changed the outcome.
    pub is_disturbed: bool,
    /// Whether it may have by chance, through a signal at the wrong moment.
    pub was_interrupted: bool,
}

struct Notes<'a> {
    bounds: &'a Bounds,
    directory: PathBuf,
    seen: Seen,
    /// What the test has made itself, and all that is under it; and whether it has cleared that away.
    own: FxHashMap<PathBuf, bool>,
    noted: FxHashSet<(PathBuf, Use)>,
    /// The regular files that it has opened.
    read: FxHashSet<PathBuf>,
    /// The programs that have not opened a profile yet, by their first thread.
    starting: BTreeMap<u32, PathBuf>,
}

/// A path for the observer's socket, in a directory that the observer removes. `None` if tests cannot
/// be watched here. The path of a socket must be short, as one in the workspace may not be.
pub fn socket() -> Option<PathBuf> {
    let directory = platform::can_observe().then(|| tempfile::tempdir().ok())??;
    Some(directory.keep().join("covrel"))
}

/// The arguments are the [`Bounds`], and nextest's command.
pub fn main(args: &[OsString]) -> Result<Exit> {
    let bounds = args.first().and_then(|json| serde_json::from_str(json.to_str()?).ok());
    let bounds: &Bounds =
        &bounds.ok_or_else(|| Error::usage("the observer is not for direct use"))?;
    let code =
        platform::observe(&bounds.socket, &mut process::command(&args[1..])?, |name| Notes {
            bounds,
            directory: bounds.attempts.join(name),
            seen: Seen::default(),
            own: FxHashMap::default(),
            noted: FxHashSet::default(),
            read: FxHashSet::default(),
            starting: BTreeMap::new(),
        });
    let _ = fs_err::remove_dir_all(bounds.socket.with_file_name(""));
    std::process::exit(code?)
}

impl Witness for Notes<'_> {
    fn see(&mut self, call: Call) {
        match call {
            Call::Disturbed => self.seen.is_disturbed = true,
            Call::Interrupted => self.seen.was_interrupted = true,
            Call::Hidden(reason) => self.seen.hidden = Some(reason.to_owned()),
            Call::Names { thread, path, .. } if is_under(&path, &self.bounds.attempts) => {
                let program =
                    path.starts_with(&self.directory).then(|| self.starting.remove(&thread));
                program
                    .flatten()
                    .into_iter()
                    .for_each(|own| _ = self.seen.programs.entry(own).or_insert(true));
            }
            Call::Names { path, .. } if is_under(&path, VARIABLES.as_ref()) => {
                let name = path.strip_prefix(VARIABLES).unwrap_or(&path);
                let is_first = self.seen.variables.insert(name.to_string_lossy().into_owned());
                if is_first && name == HARNESS_IS_READY {
                    self.seen.variables.retain(|name| !TERMINAL.contains(&name.as_str()));
                }
            }
            // The profile runtime makes each directory on the way to its file.
            Call::Names { path, how: Use::Create, .. }
                if self.bounds.attempts.starts_with(&path) => {}
            Call::Names { thread, path, how } => {
                let interpreter = (how == Use::Start).then(|| interpreter_of(&path)).flatten();
                interpreter.iter().for_each(|own| self.note(own.clone(), how));
                if how == Use::Start
                    && let Ok(program) = interpreter.as_ref().unwrap_or(&path).canonicalize()
                {
                    let earlier = self.starting.insert(thread, program);
                    self.seen.programs.extend(earlier.map(|program| (program, false)));
                }
                self.note(path, how);
            }
        }
    }

    fn finish(mut self) {
        self.seen.programs.extend(self.starting.into_values().map(|program| (program, false)));
        let notes = postcard::to_allocvec(&self.seen).or_else(|_| {
            let hidden = Some("they use a file whose name is not UTF-8".to_owned());
            postcard::to_allocvec(&Seen { hidden, ..Seen::default() })
        });
        // Without notes, the test counts as one that was not watched.
        let draft = self.directory.join("draft");
        let _ = fs_err::write(&draft, notes.unwrap_or_default())
            .and_then(|()| fs_err::rename(draft, self.directory.join(SEEN)));
    }
}

impl Notes<'_> {
    fn note(&mut self, path: PathBuf, how: Use) {
        let may_lead_home = || HOSTS.iter().any(|host| is_under(&path, host.as_ref()));
        if !(self.bounds.follows(&path) || may_lead_home()) || self.bounds.is_loaders_guess(&path) {
            return;
        }
        if matches!(how, Use::Create | Use::Replace | Use::Move) {
            // Any path may lead elsewhere from now on.
            self.noted.clear();
        } else if !self.noted.insert((path.clone(), how)) {
            return;
        }
        // A link can be pointed elsewhere, and can be gone by the end, so both ends count.
        let resolved = match (how, path.parent().zip(path.file_name())) {
            // These act on a link itself.
            (Use::Create | Use::Replace | Use::Remove | Use::Move, Some((parent, name))) => {
                resolved(parent).join(name)
            }
            _ => resolved(&path),
        };
        // A path that leaves the repository through `..` leads elsewhere from another checkout.
        let is_link = resolved != tidied(&path)
            || self.bounds.is_home(&path) && !self.bounds.is_home(&resolved);
        for path in [resolved].into_iter().chain(is_link.then_some(path)) {
            if self.bounds.follows(&path) && !self.is_own(&path, how) {
                self.note_one(path, how);
            }
        }
    }

    /// A folder in the repository that the test has only made if it was missing may hold something
    /// next time, such as a snapshot.
    fn is_own(&self, path: &Path, how: Use) -> bool {
        let owners = || path.ancestors().filter_map(|above| self.own.get(above));
        let may_come = || {
            matches!(how, Use::Read | Use::Look) && self.bounds.is_source(path) && !path.exists()
        };
        owners().next().is_some() && (owners().any(|&is_cleared| is_cleared) || !may_come())
    }

    fn note_one(&mut self, path: PathBuf, how: Use) {
        let kind = path.symlink_metadata().ok().map(|file| file.file_type());
        let is_source = self.bounds.is_source(&path);
        let is_write = match how {
            Use::Create => kind.is_none(),
            _ => !matches!(how, Use::Read | Use::Look | Use::Start),
        };
        self.seen.written.extend((is_source && is_write).then(|| path.clone()));
        let access = match how {
            Use::Move if kind.is_some_and(|kind| kind.is_dir()) => {
                return self.see(Call::Hidden("they move a directory that they did not make"));
            }
            Use::Read | Use::Update | Use::Move => Access::Opened,
            Use::Look | Use::Start => Access::LookedAt,
            Use::Create if kind.is_some() => Access::LookedAt,
            Use::Create | Use::Replace | Use::Append | Use::Remove => {
                // All that a write needs is the directory.
                path.parent()
                    .into_iter()
                    .for_each(|parent| self.note(parent.to_owned(), Use::Look));
                // What a test clears away is what its last run has left, unless it has read that.
                if how == Use::Remove || how != Use::Append && !is_source {
                    let was_read = |seen: &PathBuf| is_source && self.read.contains(seen);
                    self.seen.files.retain(|seen, _| !is_under(seen, &path) || was_read(seen));
                }
                if how != Use::Append || kind.is_none() {
                    *self.own.entry(path).or_default() |= how == Use::Remove;
                }
                return;
            }
        };
        let is_home = self.bounds.is_home(&path);
        let is_file = kind.is_some_and(|kind| kind.is_file());
        self.read.extend((is_file && access == Access::Opened).then(|| path.clone()));
        // Elsewhere, the directories on the way differ by machine.
        if is_home || is_file || kind.is_none_or(|kind| kind.is_dir() && access == Access::Opened) {
            let (known, _) = self.seen.files.entry(path).or_insert((access, kind.is_some()));
            *known = access.max(*known);
        }
    }
}

impl Bounds {
    /// The observer's command, for nextest's.
    pub fn around(&self, nextest: &Command) -> Result<Command> {
        let mut command = Command::new(process::own_executable()?);
        command.arg(ROLE).arg(serde_json::to_string(self).map_err(Error::unfinished)?);
        command.arg(nextest.get_program()).args(nextest.get_args());
        command.envs(nextest.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Ok(command)
    }

    fn is_home(&self, path: &Path) -> bool {
        self.homes.iter().any(|home| is_under(path, home))
    }

    fn is_source(&self, path: &Path) -> bool {
        self.is_home(path) && !is_under(path, &self.target_dir)
    }

    fn follows(&self, path: &Path) -> bool {
        let others = SYSTEM.iter().map(Path::new).chain(self.tools.iter().map(PathBuf::as_path));
        // The innermost decides, as a repository can be in /var, and cargo's home in a repository.
        let depth =
            |directory: &Path| is_under(path, directory).then_some(directory.as_os_str().len());
        self.homes.iter().filter_map(|home| depth(home)).max() >= others.filter_map(depth).max()
    }

    /// Every program starts with a hundred of these. A library that is found counts as any file does.
    fn is_loaders_guess(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_library = name.contains(".so") && !self.own_libraries.contains(&*name);
        let is_folder = LOADERS_FOLDERS.iter().any(|start| name.starts_with(start))
            || self.library_paths.iter().any(|directory| directory == path);
        self.library_paths.iter().any(|directory| is_under(path, directory))
            && (is_library || is_folder)
            && !path.exists()
    }
}

/// The program that the system starts for a script.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut head = [0; 256];
    let length =
        script.is_file().then(|| fs_err::File::open(script).ok())??.read(&mut head).ok()?;
    let line = String::from_utf8_lossy(head[..length].strip_prefix(b"#!")?);
    line.split_whitespace().next().map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Faster than [`Path::starts_with`], and the same for a `directory` in its usual spelling.
fn is_under(path: &Path, directory: &Path) -> bool {
    let rest =
        path.as_os_str().as_encoded_bytes().strip_prefix(directory.as_os_str().as_encoded_bytes());
    rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
}

/// Without links, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let found = path
        .ancestors()
        .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
    tidied(found.as_deref().unwrap_or(path))
}
