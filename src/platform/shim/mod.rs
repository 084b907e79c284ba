//! The test shim: nextest's target runner, which gives each test a directory for its profiles, hands
//! it to the observer, and becomes it. Its children inherit all that.
//!
//! This module is also the whole of the `covrel-shim` binary, so it must import nothing else of ours.

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub mod announce;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub mod filter;
pub mod layout;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod watch;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::SystemTime;

/// The version of the interface between the shim and covrel. Raise it whenever that changes.
pub const PROTOCOL: u8 = 45;

/// The folder, beside the attempts, for what a binary leaves when nextest lists its tests.
pub const LISTING: &str = "listing";
/// The extension of the file in that folder with a listing's variables, an empty string, and its command.
/// The file is [masked](mask), as any variable can hold a secret.
pub const CALL: &str = "call";
/// The variable with the secret that masks those files. It is new for each listing, and never written to disk.
pub const CALL_SECRET: &str = "COVREL_LISTING_SECRET";
/// The file in an attempt's directory with its number, binary and test, a line each.
pub const LABEL: &str = "test";
/// The file in an attempt's directory that says why the test is not watched.
pub const UNWATCHED: &str = "unwatched";
/// The file in an attempt's directory that is its [journal](layout).
pub const JOURNAL: &str = "journal";
/// The file that marks an attempt as over, on systems where the shim outlives the test.
pub const FINISHED: &str = "finished";
/// The file, beside the attempts, that lists the tests not to watch, each by its binary and name as in a label.
pub const SPARED: &str = "spared";
/// The extension of an empty file beside each program that has a recorder.
pub const HAS_RECORDER: &str = "recorder";

/// The arguments are a directory for attempts, the name of a profile, the observer's socket or
/// nothing, and the test's command. Without any, the exit code is [`PROTOCOL`].
pub fn main(args: &[OsString]) -> ExitCode {
    let [attempts, profile, socket, program, arguments @ ..] = args else { return PROTOCOL.into() };
    let variable = |name| std::env::var(name).unwrap_or_default();
    let attempts = Path::new(attempts);
    let mut command = Command::new(program);
    // A test of another run may have started this one.
    command.args(arguments).env_remove(layout::VARIABLE);
    if variable("NEXTEST_TEST_PHASE") != "run" {
        let directory = attempts.join(LISTING);
        let _ = note_call(&directory, &args[3..]);
        // A listing is watched too, because a custom harness can make a test of each file in a folder.
        let name = format!("{LISTING}/{}", std::process::id());
        let notes = attempts.join(&name);
        let _ = fs_err::create_dir(&notes)
            .and_then(|()| watch(&mut command, socket.as_ref(), &notes, &name));
        command.env_remove(CALL_SECRET);
        return become_(command.env("LLVM_PROFILE_FILE", directory.join("%m.profraw")), None);
    }

    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let name = format!("{}-{now}", std::process::id());
    let directory = attempts.join(&name);
    let label = ["NEXTEST_ATTEMPT", "NEXTEST_BINARY_ID", "NEXTEST_TEST_NAME"].map(variable);
    // A full disk must not fail the test. Without a label, its coverage is reported as unknown.
    let _ = fs_err::create_dir(&directory)
        .and_then(|()| fs_err::write(directory.join(LABEL), label.join("\n")));
    let spared_entry = format!("\n{}\n{}\n", label[1], label[2]);
    let is_spared = fs_err::read_to_string(attempts.join(SPARED))
        .is_ok_and(|spared| spared.contains(&spared_entry));
    let watched = if socket.is_empty() {
        Err("this system cannot show what a test reads".to_owned())
    } else if is_spared {
        Err(DISTURBED.to_owned())
    } else {
        watch(&mut command, socket.as_ref(), &directory, &name)
            .map_err(|error| format!("{REFUSED}: {error}"))
    };
    if let Err(reason) = watched {
        let _ = fs_err::write(directory.join(UNWATCHED), reason);
    }
    become_(command.env("LLVM_PROFILE_FILE", directory.join(profile)), Some(&directory))
}

/// Saves a listing's variables and command. They show which variables cargo and nextest set for the tests.
fn note_call(directory: &Path, words: &[OsString]) -> std::io::Result<()> {
    fs_err::create_dir_all(directory)?;
    // Without a secret, this is the listing that nextest makes before a run, which we do not need.
    let Ok(secret) = std::env::var(CALL_SECRET) else { return Ok(()) };
    let variables = std::env::vars_os().filter(|(name, _)| name != CALL_SECRET);
    let pairs = variables.map(|(name, value)| [name, value].join("=".as_ref()));
    let strings: Vec<_> = pairs.chain([OsString::new()]).chain(words.iter().cloned()).collect();
    let mut bytes = strings.join("\0".as_ref()).into_encoded_bytes();
    let process = std::process::id().to_string();
    mask(&call_key(&secret, &process), &mut bytes);
    fs_err::write(directory.join(process).with_extension(CALL), bytes)
}

/// The key of the [`CALL`] file that this process has written.
pub fn call_key(secret: &str, process: &str) -> [u8; 32] {
    blake3::derive_key("cargo-covrel: a listing's call", format!("{secret} {process}").as_bytes())
}

/// Encrypts `bytes` with BLAKE3's key stream, and a second call decrypts them. A key must serve only
/// one content.
pub fn mask(key: &[u8; 32], bytes: &mut [u8]) {
    let mut stream = vec![0; bytes.len()];
    blake3::Hasher::new_keyed(key).finalize_xof().fill(&mut stream);
    for (byte, noise) in bytes.iter_mut().zip(stream) {
        *byte ^= noise;
    }
}

/// Why a test is [`SPARED`].
pub const DISTURBED: &str = "watching what they read would change what they can do";
/// Why a test has no filter.
pub const REFUSED: &str = "the system refuses to show what a test reads";

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
use watch::watch;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
use announce::watch;

/// Replaces this process with `command` on Unix, so that signals and the exit status pass through
/// untouched. Elsewhere it runs the command, and exits with its code.
fn become_(command: &mut Command, attempt: Option<&Path>) -> ExitCode {
    #[cfg(unix)]
    let status: std::io::Result<std::process::ExitStatus> =
        Err(std::os::unix::process::CommandExt::exec(command));
    #[cfg(not(unix))]
    let status = command.status();
    if let Some(directory) = attempt {
        let _ = fs_err::write(directory.join(FINISHED), "");
    }
    match status {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => {
            let program = command.get_program().display();
            let _ = writeln!(std::io::stderr(), "error: cannot start `{program}`: {error}");
            ExitCode::FAILURE
        }
    }
}
