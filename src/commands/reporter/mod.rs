//! The only code that prints on stderr: events, conclusions and errors, in cargo's style.

mod debug_log;
mod progress;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anstream::ColorChoice;
use anstyle::{AnsiColor, Style};
use progress::MessageLine;

use crate::error::{Error, Exit};
use crate::events::{ChildOutput, Event, Listener};

const STATUS: Style = AnsiColor::Green.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const NOTE: Style = AnsiColor::Cyan.on_default().bold();

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

pub struct Reporter {
    verbosity: Verbosity,
    /// The warnings and notes printed so far. Several stages can find the same thing, and we say it
    /// once.
    remarks: Mutex<BTreeSet<String>>,
}

impl Reporter {
    pub fn new(verbosity: Verbosity) -> Self {
        Self { verbosity, remarks: Mutex::default() }
    }

    fn remarks(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.remarks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn remark(&self, style: Style, kind: &str, message: &str) {
        let line = format!("{style}{kind}{style:#}: {message}");
        let is_new = self.remarks().insert(line.clone());
        if is_new {
            print(line);
        }
    }

    fn shows(&self, event: &Event<'_>) -> bool {
        let least_verbosity = match event {
            // On a terminal, nextest draws a progress bar.
            Event::Collected { .. } if std::io::stderr().is_terminal() => return false,
            Event::ChildFailed(_) | Event::Failed(_) => Verbosity::Quiet,
            Event::StageEnded { .. } | Event::Spawning(_) => Verbosity::Verbose,
            _ => Verbosity::Normal,
        };
        self.verbosity >= least_verbosity
    }

    fn print_line(&self, line: MessageLine<'_>) {
        match line {
            MessageLine::Status(verb, message) => {
                print(format_args!("{STATUS}{verb:>12}{STATUS:#} {message}"));
            }
            MessageLine::Detail(text) => {
                for line in text.lines() {
                    print(format_args!("{:13}{line}", ""));
                }
            }
            MessageLine::Warning(message) => self.remark(WARNING, "warning", message),
            MessageLine::Note(message) => self.remark(NOTE, "note", message),
            MessageLine::Verbatim(text) => print(text.trim_end()),
        }
    }
}

impl Listener for Reporter {
    fn hear(&self, event: Event<'_>) {
        log(&event);
        // Each run of `watch` gets its warnings again.
        if matches!(event, Event::Woken { .. }) {
            self.remarks().clear();
        }
        if self.shows(&event) {
            progress::describe(event, &mut |line| self.print_line(line));
        }
    }

    fn child_output(&self) -> ChildOutput {
        ChildOutput {
            has_color: anstream::stderr().current_choice() != ColorChoice::Never,
            is_quiet: self.verbosity == Verbosity::Quiet,
        }
    }
}

fn log(event: &Event<'_>) {
    match event {
        Event::Located(directory) => debug_log::locate(directory),
        Event::Debug(message) => debug_log::write(message),
        Event::Warning(message) => debug_log::write(&format!("warning: {message}")),
        Event::Note(message) => debug_log::write(&format!("note: {message}")),
        Event::Failed(error) => log_error(error),
        Event::Spawning(command) => {
            debug_log::write(&format!("starting {}", debug_log::command_line(command)));
        }
        Event::StageEnded { stage, took } => {
            let seconds = took.as_secs_f64();
            debug_log::write(&format!("stage {} took {seconds:.3} s", progress::name(*stage)));
        }
        _ => {}
    }
}

/// Logs only the first line. Later ones are another program's output, which can hold secrets.
fn log_error(error: &Error) {
    debug_log::write(&format!("error: {}", error.to_string().lines().next().unwrap_or_default()));
}

/// Starts the debug log for a `command`, and installs a panic hook that says where the log is.
pub fn start_log(command: &str) {
    let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now());
    debug_log::write(&format!("cargo-covrel {} {command}, at {now}", env!("CARGO_PKG_VERSION")));
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        default_hook(panic);
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let message = format!("internal error at {place}");
        debug_log::write(&message);
        let hint = match debug_log::path() {
            Some(path) => format!("this is a bug; please report it, with the debug log `{path}`"),
            None => "this is a bug; please report it".to_owned(),
        };
        print(Error::unfinished(message).hint(hint).render());
    }));
}

/// Prints the error that ends the command, and returns its exit code.
pub fn fail(error: &Error) -> Exit {
    log_error(error);
    print(error.render());
    error.exit()
}

fn print(line: impl Display) {
    // A closed stderr is no reason to abandon the work.
    let _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
}
