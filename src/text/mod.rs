//! Text in and out: reading what users write, and the phrases, tables and pages that they read.

pub mod html;
pub mod markdown;
mod path_set;
pub mod plot;
mod stack;
pub mod table;

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read, Write};

use camino::Utf8Path;
use encoding_rs_io::DecodeReaderBytesBuilder;
use md5::{Digest, Md5};
pub use path_set::PathSet;
use serde::Serialize;
pub use stack::isolated;

use crate::error::{Error, Result};
use crate::limits;

/// Turns bytes into UTF-8, as their byte-order mark says if they have one.
pub fn decode(bytes: impl Read) -> impl BufRead {
    BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// Reads a whole file that a person wrote.
pub fn read(path: &Utf8Path) -> Result<String> {
    read_at_most(path, limits::FILE_BYTES)
}

pub fn read_at_most(path: &Utf8Path, bytes: u64) -> Result<String> {
    let file = fs_err::File::open(path).map_err(Error::usage)?;
    let mut within = file.take(bytes + 1);
    let text = io::read_to_string(decode(&mut within));
    if within.limit() == 0 {
        return Err(limits::too_large(path, bytes));
    }
    text.map_err(|error| unreadable(path, error))
}

/// Explains an error from reading what [`decode`] returned.
pub fn unreadable(origin: impl Display, error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::InvalidData {
        Error::usage(format!("{origin} is not UTF-8 text")).hint("save it as plain text in UTF-8")
    } else {
        error.into()
    }
}

/// Writes an object with the `schema` key that all our JSON carries. Keys are only ever added.
pub fn write_json(out: &mut dyn Write, body: impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        schema: u32,
        #[serde(flatten)]
        body: T,
    }
    serde_json::to_writer_pretty(&mut *out, &Versioned { schema: 1, body })?;
    writeln!(out)
}

/// Quotes `word` for a POSIX shell, if it needs quoting.
pub fn for_shell(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=/.,:@+".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Defuses anything in `text` that the runner of GitHub Actions would take for a workflow command:
/// `::name::` at the start of a line, and `##[name]` anywhere.
pub fn without_commands(text: &str) -> String {
    let harmless = |line: &str| {
        if line.trim_start().starts_with("::") {
            line.replacen("::", "./::", 1)
        } else {
            line.to_owned()
        }
    };
    text.replace("##[", "##\u{fffd}[").split_inclusive(['\n', '\r']).map(harmless).collect()
}

/// Whether `name` is `pattern`, or matches it as a glob.
pub fn matches_glob(pattern: &str, name: &str) -> bool {
    if pattern == name {
        return true;
    }
    let is_glob = pattern.contains(['*', '?', '[']);
    is_glob && globset::Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(name))
}

/// The runs of letters, digits and underscores in some text.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Thirty-two hexadecimal digits that tell contents apart. They are no defence against forgery.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hexadecimal(Md5::new_with_prefix(bytes))
}

/// The [`digest`] of all that is left to read.
pub fn digest_all(mut bytes: impl BufRead) -> io::Result<String> {
    let mut hasher = Md5::new();
    loop {
        let chunk = bytes.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hexadecimal(hasher));
        }
        let length = chunk.len();
        hasher.update(chunk);
        bytes.consume(length);
    }
}

fn hexadecimal(hasher: Md5) -> String {
    format!("{:032x}", u128::from_be_bytes(hasher.finalize().into()))
}

/// A path from the system as text. One that is not UTF-8 has its bytes escaped.
pub fn name_of(path: &[u8]) -> String {
    str::from_utf8(path).map_or_else(|_| path.escape_ascii().to_string(), str::to_owned)
}

/// Replaces control characters, for formats that cannot carry one or would take it for the end of a
/// record.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}

/// Makes `text` a single line that is safe to print in a CI log.
pub fn for_log(text: &str) -> String {
    without_commands(&printable(text))
}

/// A number with its noun in the right form: `1 test`, `2 tests`, `3 branches`.
pub fn count(n: usize, noun: impl Display) -> String {
    let noun = noun.to_string();
    match (n, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{n} {stem}ies"),
        _ if noun.ends_with("ch") => format!("{n} {noun}es"),
        _ => format!("{n} {noun}s"),
    }
}

/// A fraction as a percentage that is never rounded to all or to nothing.
pub fn percent(fraction: f64) -> String {
    let partial = fraction > 0.0 && fraction < 1.0;
    let value = if partial { (fraction * 100.0).clamp(0.1, 99.9) } else { fraction * 100.0 };
    format!("{value:.1}%")
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..0.9995 => format!("{:.0}ms", seconds * 1000.0),
        ..59.95 => format!("{seconds:.1}s"),
        _ => format!("{}m {:02}s", seconds.round() as u64 / 60, seconds.round() as u64 % 60),
    }
}

/// How long ago `time` was, in words. `time` is in seconds since the Unix epoch.
pub fn age(time: u64) -> String {
    let now = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    match now.saturating_sub(time) as usize / 60 {
        0 => "just now".to_owned(),
        minutes @ ..120 => count(minutes, "minute") + " ago",
        minutes @ ..2880 => count(minutes / 60, "hour") + " ago",
        minutes => format!("{} days ago", minutes / 1440),
    }
}

/// The first few items on indented lines, and how many are left out.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 10;
    let mut items = items.into_iter();
    let shown: String = items.by_ref().take(SHOWN).map(|item| format!("\n    {item}")).collect();
    let shown = without_commands(&shown);
    match items.count() {
        0 => shown,
        rest => format!("{shown}\n    and {rest} more"),
    }
}

/// The few `known` names that are most like `wanted`, quoted, for a hint.
pub fn nearest(wanted: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut scored: Vec<(f64, String)> = known
        .into_iter()
        .map(|name| (strsim::sorensen_dice(wanted, name.as_ref()), format!("`{}`", name.as_ref())))
        .collect();
    scored.sort_by(|(a_score, a_name), (b_score, b_name)| {
        b_score.total_cmp(a_score).then_with(|| a_name.cmp(b_name))
    });
    scored.dedup();
    scored.into_iter().take(4).map(|(_, name)| name).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentages_do_not_flatter() {
        assert_eq!(percent(0.99999), "99.9%");
        assert_eq!(percent(0.00001), "0.1%");
        assert_eq!([percent(0.0), percent(1.0)], ["0.0%", "100.0%"]);
    }

    #[test]
    fn durations_change_unit_where_rounding_would() {
        assert_eq!(
            [0.004, 0.9999, 59.96, 125.0].map(duration),
            ["4ms", "1.0s", "1m 00s", "2m 05s"]
        );
    }
}
