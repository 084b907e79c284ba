//! Our side of the test shim: its command line, and the directories that it leaves.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use camino::Utf8Path;

use super::observer::{SEEN, Seen};
use super::wrapper::PROFILE_NAME;
use super::{process, secret};
use crate::error::{Error, Result};
use crate::model::TestName;
use crate::platform;
use crate::platform::shim::{CALL, FINISHED, LABEL, LISTING, PROTOCOL, SPARED, UNWATCHED};

/// The first argument that tells `main` to act as the shim.
pub const ROLE: &str = "__shim";
const IDLE: &str = "idle";
/// What `probe/linux/unwinding.rs` leaves: its notes, and a directory if it could not write one.
const UNFINISHED: &str = "unfinished";
const UNFINISHED_LOST: &str = "unfinished-lost";

/// The command line that nextest is to use as its target runner. The shim makes a directory for each
/// attempt under `attempts`. The caller appends the user's runner.
pub fn runner(attempts: &Utf8Path, socket: Option<&Path>) -> Result<Vec<String>> {
    let main_program = process::own_executable()?;
    // Prefer the small `covrel-shim` beside us. Without arguments, it exits with its protocol's number.
    let small_shim =
        main_program.with_file_name(format!("covrel-shim{}", std::env::consts::EXE_SUFFIX));
    let status = Command::new(&small_shim).status();
    let has_our_protocol = status.is_ok_and(|status| status.code() == Some(PROTOCOL.into()));
    let socket = socket.and_then(Path::to_str).unwrap_or_default();
    let program = if has_our_protocol { small_shim } else { main_program };
    Ok([program.as_str(), ROLE, attempts.as_str(), PROFILE_NAME, socket].map(str::to_owned).into())
}

/// Has the shim start these tests without watching them.
pub fn leave_unwatched<'a>(
    attempts: &Utf8Path,
    tests: impl IntoIterator<Item = &'a TestName>,
) -> Result<()> {
    let labels: String =
        tests.into_iter().map(|name| format!("\n{}\n{}\n", name.binary, name.test)).collect();
    if !labels.is_empty() {
        fs_err::write(attempts.join(SPARED), labels)?;
    }
    Ok(())
}

/// Marks the current attempt as one that runs none of the user's code, and so leaves no profile.
pub fn mark_idle() {
    let profile = PathBuf::from(std::env::var_os("LLVM_PROFILE_FILE").unwrap_or_default());
    if profile.with_file_name(LABEL).exists() && profile.ends_with(PROFILE_NAME) {
        let _ = fs_err::write(profile.with_file_name(IDLE), "");
    }
}

/// One attempt at one test, as the shim recorded it.
pub struct Attempt {
    directory: PathBuf,
    process: i32,
    /// When the attempt started, as the time since the Unix epoch.
    pub started: Duration,
}

impl Attempt {
    pub fn all(profiles: &Utf8Path) -> Result<Vec<Self>> {
        let attempts = entries(profiles.as_ref())?.into_iter().filter_map(|directory| {
            let (process, started) = directory.file_name()?.to_str()?.split_once('-')?;
            let process = process.parse().ok()?;
            let started = Duration::from_nanos(started.parse().ok()?);
            Some(Self { directory, process, started })
        });
        Ok(attempts.collect())
    }

    /// Whether the attempt has ended. A watched test has ended once the observer has written its notes,
    /// which waits for the test's children too. An unwatched one ends with the shim's process, because
    /// on Unix the shim becomes the test.
    pub fn is_finished(&self) -> bool {
        let has = |name| self.directory.join(name).exists();
        if has(SEEN) {
            return true;
        }
        has(UNWATCHED) && platform::has_ended(self.process).unwrap_or_else(|| has(FINISHED))
    }

    /// What the observer saw the test read. Without its notes, [`Seen::hidden`] says why.
    pub fn seen(&self) -> Seen {
        secret::load(&self.directory.join(SEEN)).unwrap_or_else(|| {
            let reason = fs_err::read_to_string(self.directory.join(UNWATCHED));
            let hidden = reason.unwrap_or_else(|_| "what they read was not recorded".to_owned());
            Seen { hidden: Some(hidden), ..Seen::default() }
        })
    }

    /// The test and the number of the attempt. A child that outlives its test can make the
    /// directory again after we removed it; then there is no label.
    pub fn label(&self) -> Option<(TestName, u32)> {
        let label = fs_err::read_to_string(self.directory.join(LABEL)).ok()?;
        let mut lines = label.splitn(3, '\n');
        let number = lines.next()?.parse().ok()?;
        let binary = lines.next()?;
        let test = lines.next()?;
        Some((TestName::new(binary, test), number))
    }

    /// See [`mark_idle`].
    pub fn was_idle(&self) -> bool {
        self.directory.join(IDLE).exists()
    }

    /// The probe's notes of the calls that never returned. Most tests have none.
    pub fn unfinished_calls(&self) -> Result<Vec<u8>> {
        if self.directory.join(UNFINISHED_LOST).exists() {
            return Err(Error::unfinished("it panicked or exited where that could not be noted"));
        }
        match fs_err::read(self.directory.join(UNFINISHED)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
            notes => Ok(notes?),
        }
    }

    pub fn profiles(&self) -> Result<Vec<PathBuf>> {
        profiles_in(&self.directory)
    }

    pub fn remove(self) {
        // A child that outlives its test can be writing here. The last sweep tries again.
        let _ = fs_err::remove_dir_all(self.directory);
    }
}

/// One call by which nextest has listed a binary's tests.
pub struct ListingCall {
    pub words: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// What it has read, if it was watched.
    pub seen: Option<Seen>,
}

/// Reads the calls that the shim has recorded while nextest listed the tests. They are encrypted with
/// `secret`, which the listing was given as [`CALL_SECRET`](platform::shim::CALL_SECRET).
pub fn listing_calls(attempts: &Utf8Path, secret: &str) -> Vec<ListingCall> {
    let files = entries(attempts.join(LISTING).as_ref()).unwrap_or_default();
    let calls = files.iter().filter(|file| file.extension().is_some_and(|end| end == CALL));
    calls.filter_map(|file| read_listing_call(file, secret)).collect()
}

fn read_listing_call(file: &Path, secret: &str) -> Option<ListingCall> {
    let mut bytes = fs_err::read(file).ok()?;
    let key = platform::shim::call_key(secret, file.file_stem()?.to_str()?);
    platform::shim::mask(&key, &mut bytes);
    let text = String::from_utf8_lossy(&bytes);
    let (variables, words) = text.split_once("\0\0")?;
    let variables = variables.split('\0').filter_map(|pair| pair.split_once('='));
    Some(ListingCall {
        words: words.split('\0').map(str::to_owned).collect(),
        variables: variables
            .map(|(name, value)| (platform::variable_name(name), value.to_owned()))
            .collect(),
        seen: secret::load(&file.with_extension("").join(SEEN)),
    })
}

/// The profiles that listing the tests left. They show the format before any test has run.
pub fn listing_profiles(profiles: &Utf8Path) -> Vec<PathBuf> {
    profiles_in(profiles.join(LISTING).as_ref()).unwrap_or_default()
}

fn profiles_in(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = entries(directory)?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "profraw"));
    Ok(files)
}

fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    fs_err::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect()
}
