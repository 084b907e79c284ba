//! Progress and warnings on stderr, in cargo's style.

use std::fmt::Display;
use std::io::Write;

use anstream::ColorChoice;
use anstyle::{AnsiColor, Style};

const STATUS: Style = AnsiColor::Green.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const NOTE: Style = AnsiColor::Cyan.on_default().bold();

/// A right-aligned verb, then what it applies to.
pub fn status(verb: &str, message: impl Display) {
    print(format_args!("{STATUS}{verb:>12}{STATUS:#} {message}"));
}

pub fn warn(message: impl Display) {
    print(format_args!("{WARNING}warning{WARNING:#}: {message}"));
}

pub fn note(message: impl Display) {
    print(format_args!("{NOTE}note{NOTE:#}: {message}"));
}

/// Lines that belong to the status above them.
pub fn detail(lines: &str) {
    for line in lines.lines() {
        print(format_args!("{:13}{line}", ""));
    }
}

/// Whether stderr takes colour, as the value of cargo's `--color`.
pub fn color_choice() -> &'static str {
    match anstream::stderr().current_choice() {
        ColorChoice::Never => "never",
        _ => "always",
    }
}

fn print(line: impl Display) {
    // A closed stderr is no reason to abandon the work.
    let _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
}
