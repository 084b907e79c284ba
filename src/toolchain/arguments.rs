//! Reading the command lines that cargo gives the compiler, and the compiler its linker.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The word after the first `flag`.
pub fn after<'a>(words: &'a [impl AsRef<OsStr>], flag: &str) -> Option<&'a str> {
    words.iter().map(AsRef::as_ref).skip_while(|word| *word != flag).nth(1)?.to_str()
}

/// The value of `-C name=…`.
pub fn setting<'a>(words: &'a [impl AsRef<OsStr>], name: &str) -> Option<&'a str> {
    words.iter().find_map(|word| word.as_ref().to_str()?.strip_prefix(name)?.strip_prefix('='))
}

/// The path after which rustc names all that it writes.
pub fn output(words: &[impl AsRef<OsStr>]) -> Option<PathBuf> {
    let name =
        [after(words, "--crate-name")?, setting(words, "extra-filename").unwrap_or_default()];
    Some(Path::new(after(words, "--out-dir")?).join(name.concat()))
}
