//! The debug log, which a bug report can include: each command that is started, each stage's time, each
//! verdict's reason, and each error that we chose to survive. It holds no values of variables.

use std::io::Write;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use camino::{Utf8Path, Utf8PathBuf};

use crate::events::DEBUG_LOG;
use crate::text;

/// A log that has grown past this is moved aside, in the place of the one before it.
const MOST_BYTES: u64 = 4 << 20;

static LOG: Mutex<DebugLog> = Mutex::new(DebugLog {
    started: None,
    path: None,
    file: None,
    bytes: 0,
    pending: String::new(),
});

struct DebugLog {
    started: Option<Instant>,
    path: Option<Utf8PathBuf>,
    file: Option<fs_err::File>,
    /// About how large the file is.
    bytes: u64,
    /// Lines that wait until the log's directory exists. We do not create it just for the log.
    pending: String,
}

fn log() -> MutexGuard<'static, DebugLog> {
    LOG.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Says which directory the log belongs in. Only the first call counts.
pub fn locate(directory: &Utf8Path) {
    log().path.get_or_insert_with(|| directory.join(DEBUG_LOG));
}

/// The log's path, once a line has reached the file.
pub fn path() -> Option<Utf8PathBuf> {
    let log = log();
    if log.file.is_some() { log.path.clone() } else { None }
}

/// Appends a line. Several commands can share the log at once, so each line names its process.
pub fn write(message: &str) {
    let mut log = log();
    let seconds = log.started.get_or_insert_with(Instant::now).elapsed().as_secs_f64();
    if (log.pending.len() as u64) < MOST_BYTES {
        log.pending += &format!("{} {seconds:9.3} {message}\n", std::process::id());
    }
    log.flush();
}

impl DebugLog {
    /// A log that cannot be written is no reason to abandon the work.
    fn flush(&mut self) {
        if self.file.is_none() || self.bytes > MOST_BYTES {
            self.open();
        }
        if let Some(file) = &mut self.file {
            let _ = file.write_all(self.pending.as_bytes());
            self.bytes += self.pending.len() as u64;
            self.pending.clear();
        }
    }

    fn open(&mut self) {
        let Some(path) = &self.path else { return };
        self.bytes = path.metadata().map_or(0, |file| file.len());
        if self.bytes > MOST_BYTES {
            let _ = fs_err::rename(path, path.with_added_extension("old"));
            self.bytes = 0;
        }
        self.file = fs_err::OpenOptions::new().append(true).create(true).open(path).ok();
    }
}

/// Formats a command without the words that can hold the value of a variable. Those are the values
/// of `--config`, such as a runner from `CARGO_TARGET_…_RUNNER`, and the arguments of the user's
/// programs.
pub fn command_line(command: &Command) -> String {
    let program = command.get_program().to_string_lossy();
    let name = Utf8Path::new(&*program).file_stem().unwrap_or_default();
    let is_tool = ["cargo", "git", "rustc", "llvm-"].iter().any(|tool| name.starts_with(tool));
    let mut words = vec![text::for_shell(&program)];
    let mut follows_config_flag = false;
    for word in command.get_args().map(|word| word.to_string_lossy()) {
        // After `--`, git takes paths, and cargo takes arguments for the user's program.
        let is_for_user_program = !is_tool || (word == "--" && name != "git");
        if is_for_user_program {
            words.push("...".to_owned());
            break;
        }
        let setting = match word.strip_prefix("--config=") {
            None if follows_config_flag => Some(&*word),
            setting => setting,
        };
        words.push(match setting.and_then(|setting| setting.split_once('=')) {
            Some((key, _)) => format!("--config={key}=..."),
            None => text::for_shell(&word),
        });
        follows_config_flag = word == "--config";
    }
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(line: &str) -> String {
        let mut words = line.split(' ');
        command_line(Command::new(words.next().unwrap()).args(words))
    }

    #[test]
    fn a_command_is_logged_without_what_a_shell_may_have_expanded() {
        assert_eq!(shown("cargo build --config=env.A=s3"), "cargo build --config=env.A=...");
        assert_eq!(shown("cargo run -q -- --token s3"), "cargo run -q ...");
        assert_eq!(shown("./server --token s3"), "./server ...");
        assert_eq!(shown("git ls-files -- :/"), "git ls-files -- :/");
    }
}
