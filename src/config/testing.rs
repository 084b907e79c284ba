//! What the tests of the tables share.

use anstream::adapter::strip_str;

use super::Config;
use crate::error::{Error, Exit};
use crate::model::operation::Input;

const PATH: &str = "covrel.toml";

/// Reads a file, less any `«` and `»` in it.
#[track_caller]
pub fn parsed(marked: &str) -> Config {
    Config::parse(PATH.into(), unmarked(marked)).unwrap()
}

/// Checks that each file is refused, as [`check_error`] describes.
#[track_caller]
pub fn check_refused(cases: &[(impl AsRef<str>, &str)]) {
    for (marked, expected) in cases {
        let marked = marked.as_ref();
        let result = Config::parse(PATH.into(), unmarked(marked));
        check_error(&result.err().expect(marked), marked, expected);
    }
}

/// Checks that an error underlines what stands between `«` and `»` in the file, or else nothing.
/// `expected` is the message, and on a second line the hint if there is one.
#[track_caller]
pub fn check_error(error: &Error, marked: &str, expected: &str) {
    let mut wanted = match expected.split_once('\n') {
        Some((message, hint)) => Error::usage(message).hint(hint),
        None => Error::usage(expected),
    };
    if let Some((start, end)) = marked.find('«').zip(marked.find('»')) {
        wanted = wanted.at(PATH, &unmarked(marked), start..end - '«'.len_utf8());
    }
    let [shown, wanted] = [error, &wanted].map(|error| strip_str(&error.render()).to_string());
    assert!(shown == wanted, "expected:\n{wanted}\nfound:\n{shown}");
    assert_eq!(error.exit(), Exit::Usage);
}

fn unmarked(marked: &str) -> String {
    marked.replace(['«', '»'], "")
}

/// A file whose one operation has the input `x`, of these keys.
fn with_input(keys: &str) -> String {
    format!("[operations.go]\ncall = 'f(x)'\ninputs.x = {{ {keys} }}")
}

#[track_caller]
pub fn input(keys: &str) -> Input {
    parsed(&with_input(keys)).operations().unwrap().list.remove(0).inputs.remove(0)
}

/// As [`check_refused`], for the keys of `x`. Where they have no mark, the name is underlined.
#[track_caller]
pub fn check_inputs_refused(cases: &[(&str, &str)]) {
    for (keys, expected) in cases {
        let name = if keys.contains('«') { ".x" } else { ".«x»" };
        check_refused(&[(with_input(keys).replacen(".x", name, 1), expected)]);
    }
}
