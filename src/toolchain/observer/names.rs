//! Whether a test will use a name in a temporary folder again. docs/promise.md prints these rules.

use std::path::Path;

/// Whether a part of this path looks generated for a single run: the id of the test's `process`, a long
/// number, or the name of a temporary file. Mistaking such a name for a fixed one only reruns its test.
pub fn is_for_one_run(path: &Path, process: u32) -> bool {
    let path = path.to_string_lossy();
    let process = process.to_string();
    let is_made_up = |word: &str| {
        let is_number = word.len() >= 5 && word.bytes().all(|byte| byte.is_ascii_digit());
        let is_hex = word.len() >= 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        word == process || is_number || is_hex
    };
    // The tempfile crate makes names like `.tmpAb3xYz`, and mktemp(1) like `tmp.a1B2c3D4e5`.
    let is_temporary_name = |name: &str| {
        let has_form =
            |prefix, length| name.strip_prefix(prefix).is_some_and(|random| random.len() == length);
        has_form(".tmp", 6) || has_form("tmp.", 10)
    };
    path.split(std::path::is_separator).any(is_temporary_name)
        || path.split(|letter: char| !letter.is_ascii_alphanumeric()).any(is_made_up)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_with_a_process_a_long_number_or_a_tools_mark_is_for_one_run() {
        let is_for_one_run = |name: &&str| is_for_one_run(name.as_ref(), 77);
        let made_up =
            ["app-77", "run_1735682400/a", "3f2a9c1e-77aa", ".tmpAb3xYz", "tmp.a1B2c3D4e5"];
        assert!(made_up.iter().all(is_for_one_run));
        assert!(!["app.lock", "sqlite3/0", "port-8080", ".tmp"].iter().any(is_for_one_run));
    }
}
