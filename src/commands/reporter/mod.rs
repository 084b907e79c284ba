//! The only code that prints on stderr: events, conclusions and errors, in cargo's style.

mod debug_log;
mod progress;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::{Mutex, PoisonError};

use anstream::ColorChoice;
use anstyle::{AnsiColor, Style};
use progress::Line;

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
    /// Several stages can find the same thing.
    remarks: Mutex<BTreeSet<String>>,
}

impl Reporter {
    pub fn new(verbosity: Verbosity) -> Self {
        Self { verbosity, remarks: Mutex::default() }
    }

    fn remark(&self, style: Style, kind: &str, message: &str) {
        let line = format!("{style}{kind}{style:#}: {message}");
        if self.remarks.lock().unwrap_or_else(PoisonError::into_inner).insert(line.clone()) {
            print(line);
        }
    }
}

impl Listener for Reporter {
    fn hear(&self, event: Event<'_>) {
        log(&event);
        let needed = match event {
            Event::ChildFailed(_) | Event::Failed(_) => Verbosity::Quiet,
            Event::StageEnded { .. } | Event::Spawning(_) => Verbosity::Verbose,
            _ => Verbosity::Normal,
        };
        if matches!(event, Event::Woken { .. }) {
            self.remarks.lock().unwrap_or_else(PoisonError::into_inner).clear();
        }
        match event {
            _ if self.verbosity < needed => {}
            // On a terminal, nextest draws a progress bar.
            Event::Collected { .. } if std::io::stderr().is_terminal() => {}
            event => progress::describe(event, &mut |line| match line {
                Line::Status(verb, message) => {
                    print(format_args!("{STATUS}{verb:>12}{STATUS:#} {message}"))
                }
                Line::Detail(lines) => {
                    lines.lines().for_each(|line| print(format_args!("{:13}{line}", "")))
                }
                Line::Warning(message) => self.remark(WARNING, "warning", message),
                Line::Note(message) => self.remark(NOTE, "note", message),
                Line::Verbatim(text) => print(text.trim_end()),
            }),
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

/// Later lines are what another program has printed, which can be anything.
fn log_error(error: &Error) {
    debug_log::write(&format!("error: {}", error.to_string().lines().next().unwrap_or_default()));
}

/// Opens the debug log for a `command`, and has a panic say where that is.
pub fn start_log(command: &str) {
    let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now());
    debug_log::write(&format!("cargo-covrel {} {command}, at {now}", env!("CARGO_PKG_VERSION")));
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        usual(panic);
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        debug_log::write(&format!("internal error at {place}"));
        let log = debug_log::path().map(|path| format!(", with the debug log `{path}`"));
        let error = Error::unfinished(format!("internal error at {place}"));
        print(
            error
                .hint(format!("this is a bug; please report it{}", log.unwrap_or_default()))
                .render(),
        );
    }));
}

pub fn fail(error: &Error) -> Exit {
    log_error(error);
    print(error.render());
    error.exit()
}

fn print(line: impl Display) {
    // A closed stderr is no reason to abandon the work.
    let _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
}
