//! The test shim: nextest's target runner, which gives each test a directory for its profiles.
//!
//! The test's child processes inherit the directory, so their counts are the test's.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use camino::Utf8Path;

use super::process;
use super::wrapper::PROFILE_NAME;
use crate::error::{Error, Exit, Result};
use crate::model::TestName;

/// The first argument that tells `main` to act as the shim.
pub const ROLE: &str = "__shim";

const LISTING: &str = "listing";
const LABEL: &str = "test";
const FINISHED: &str = "finished";

/// The runner's command line, for profiles under `profiles`, chained to the user's runner.
pub fn runner(profiles: &Utf8Path, user_runner: Vec<String>) -> Result<Vec<String>> {
    let mut words =
        vec![process::own_executable()?.into_string(), ROLE.to_owned(), profiles.to_string()];
    words.extend(user_runner);
    Ok(words)
}

pub fn main(args: &[OsString]) -> Result<Exit> {
    let (profiles, test) =
        args.split_first().ok_or_else(|| Error::usage("the shim is not for direct use"))?;
    let variable = |name| std::env::var(name).unwrap_or_default();
    let mut command = process::command(test)?;
    if variable("NEXTEST_TEST_PHASE") != "run" {
        command.env("LLVM_PROFILE_FILE", Path::new(profiles).join(LISTING).join("%m.profraw"));
        return process::replace_with(command, || ());
    }

    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let directory = Path::new(profiles).join(format!("{}-{now}", std::process::id()));
    let label = ["NEXTEST_ATTEMPT", "NEXTEST_BINARY_ID", "NEXTEST_TEST_NAME"].map(variable);
    // A full disk must not fail the test. Without a label, its coverage is reported as unknown.
    let _ = fs_err::create_dir(&directory)
        .and_then(|()| fs_err::write(directory.join(LABEL), label.join("\n")));
    command.env("LLVM_PROFILE_FILE", directory.join(PROFILE_NAME));
    process::replace_with(command, || drop(fs_err::write(directory.join(FINISHED), "")))
}

/// One attempt at one test, as the shim recorded it.
pub struct Attempt {
    directory: PathBuf,
    process: i32,
}

impl Attempt {
    pub fn all(profiles: &Utf8Path) -> Result<Vec<Self>> {
        let attempts = entries(profiles.as_ref())?.into_iter().filter_map(|directory| {
            let process = directory.file_name()?.to_str()?.split_once('-')?.0.parse().ok()?;
            Some(Self { directory, process })
        });
        Ok(attempts.collect())
    }

    /// On Unix the shim has become the test, so the test ends when the shim's process does.
    pub fn is_finished(&self) -> bool {
        #[cfg(unix)]
        {
            use rustix::process::{Pid, test_kill_process};
            Pid::from_raw(self.process)
                .is_some_and(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
        }
        #[cfg(not(unix))]
        {
            let _ = self.process;
            self.directory.join(FINISHED).exists()
        }
    }

    /// The test and the number of the attempt. A child that outlives its test can make the
    /// directory again after we removed it; then there is no label.
    pub fn label(&self) -> Option<(TestName, u32)> {
        let label = fs_err::read_to_string(self.directory.join(LABEL)).ok()?;
        let mut lines = label.splitn(3, '\n');
        let number = lines.next()?.parse().ok()?;
        Some((TestName::new(lines.next()?, lines.next()?), number))
    }

    pub fn profiles(&self) -> Result<Vec<PathBuf>> {
        profiles_in(&self.directory)
    }

    pub fn remove(self) {
        // A child that outlives its test can be writing here. The next sweep tries again.
        let _ = fs_err::remove_dir_all(self.directory);
    }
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
