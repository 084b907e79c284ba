//! Writing a filterset that matches exactly some tests.
//!
//! nextest takes quadratic time over thousands of `test(=…)` terms, so each binary gets a few
//! anchored regexes, with each module's path written once.
//! <https://nexte.st/docs/filtersets/reference/>

use std::fmt::Write;

use crate::model::TestName;

/// Bytes of names in one regex, well within the regex crate's limit on compiled size.
const REGEX_SIZE: usize = 20_000;

pub fn write<'a>(tests: impl IntoIterator<Item = &'a TestName>) -> String {
    let mut tests: Vec<_> = tests.into_iter().collect();
    if tests.is_empty() {
        return "none()".to_owned();
    }
    tests.sort();
    let binaries: Vec<_> =
        tests.chunk_by(|a, b| a.binary == b.binary).map(within_one_binary).collect();
    binaries.join(" | ")
}

/// A filterset for these sorted tests of one binary.
fn within_one_binary(tests: &[&TestName]) -> String {
    let mut chunks = Vec::new();
    let mut chunk = Vec::new();
    let mut size = 0;
    for name in tests {
        if size > REGEX_SIZE {
            chunks.push(std::mem::take(&mut chunk));
            size = 0;
        }
        size += name.test.len();
        chunk.push(name.test.as_str());
    }
    chunks.push(chunk);
    let regexes: Vec<_> =
        chunks.iter().map(|names| format!("test(/^{}$/)", pattern(names, 0))).collect();
    format!("{} & {}", binary_of(tests[0]), grouped(regexes, "(", " | "))
}

/// A filterset for the tests whose names contain one of `parts`.
pub fn containing(parts: &[String]) -> String {
    parts
        .iter()
        .map(|part| format!("test(/(?:{})/)", regex_for(part)))
        .collect::<Vec<_>>()
        .join(" | ")
}

/// Replaces each `default()` in the filterset `source` with `meaning`.
pub fn with_default_as(source: &str, meaning: &str) -> String {
    let call = regex::Regex::new(r"(^|[\s!&|+(-])default\s*\(\s*\)").expect("it is valid");
    call.replace_all(source, |found: &regex::Captures<'_>| found[1].to_owned() + meaning).into()
}

/// A filterset for the binary that holds a test.
pub fn binary_of(test: &TestName) -> String {
    format!("binary_id(={})", escape(test.binary.as_str(), 'u'))
}

/// A filterset for just this test.
pub fn of_one(test: &TestName) -> String {
    format!("({} & test(={}))", binary_of(test), escape(&test.test, 'u'))
}

/// A filterset for the top-level module that holds a test, or for its binary's tests outside any.
pub fn module_of(test: &TestName) -> String {
    let binary = binary_of(test);
    match test.module() {
        Some(module) => format!("{binary} & test(/^{}::/)", regex_for(module)),
        None if test.is_doctest() => binary,
        None => format!("{binary} - test(/::/)"),
    }
}

/// A regex for exactly these sorted names, `depth` modules down.
fn pattern(names: &[&str], depth: usize) -> String {
    // Deeper nesting saves little, and regexes have a limit on it.
    const DEEPEST: usize = 8;
    // The length of a name's first module with its `::`.
    let module_length =
        |name: &str| if depth < DEEPEST { name.find("::").map(|colons| colons + 2) } else { None };
    let siblings =
        names.chunk_by(|a, b| module_length(a).is_some_and(|length| b.starts_with(&a[..length])));
    let choices = siblings.map(|names| match module_length(names[0]) {
        Some(length) => {
            let inner: Vec<_> = names.iter().map(|name| &name[length..]).collect();
            regex_for(&names[0][..length]) + &pattern(&inner, depth + 1)
        }
        None => regex_for(names[0]),
    });
    grouped(choices.collect(), "(?:", "|")
}

fn grouped(parts: Vec<String>, open: &str, separator: &str) -> String {
    if parts.len() == 1 { parts.concat() } else { format!("{open}{})", parts.join(separator)) }
}

/// A regular expression that matches this text.
pub fn regex_for(text: &str) -> String {
    escape(text, 'x')
}

/// Escapes every character that could be special to nextest or to a shell. `letter` is `x` in a regex,
/// as in `\x{20}`, and `u` in a name matcher.
fn escape(text: &str, letter: char) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if c.is_ascii_alphanumeric() || matches!(c, '_' | ':' | '-') {
            escaped.push(c);
        } else {
            let _ = write!(escaped, "\\{letter}{{{:x}}}", u32::from(c));
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::selecting::filterset::Matcher;

    #[test]
    fn modules_are_written_once() {
        let names = [("a", "m::x"), ("a", "m::y z"), ("a", "top"), ("a::bin/b", "top")]
            .map(|(b, t)| TestName::new(b, t));
        assert_eq!(
            write(&names),
            r"binary_id(=a) & test(/^(?:m::(?:x|y\x{20}z)|top)$/) | binary_id(=a::bin\u{2f}b) & test(/^top$/)"
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn nextest_reads_back_exactly_the_chosen_tests(
            tests in proptest::collection::btree_map(("p(::t)?", r"(a|b|::|:|[ ,()/\\.*$|é-]){1,5}"), any::<bool>(), 1..12),
        ) {
            let suite = crate::testing::suite(tests.keys().map(|(binary, test)| format!("{binary} {test}")));
            let chosen: Vec<bool> = tests.into_values().collect();
            let names = suite.tests.iter().zip(&chosen).filter(|(_, chosen)| **chosen).map(|(test, _)| &test.name);
            prop_assert_eq!(Matcher::new(&suite).unwrap().matches(&write(names)).unwrap(), chosen);
        }
    }
}
