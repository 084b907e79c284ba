//! The only code that prints on stderr: events, conclusions and errors, in cargo's style.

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

pub fn fail(error: &Error) -> Exit {
    print(error.render());
    error.exit()
}

fn print(line: impl Display) {
    // A closed stderr is no reason to abandon the work.
    let _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
}
