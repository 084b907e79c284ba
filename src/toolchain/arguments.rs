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

/// The values of a flag, whether they are attached to it or follow it.
pub fn values<'a>(words: &'a [impl AsRef<OsStr>], flag: &'a str) -> impl Iterator<Item = &'a str> {
    let texts = words.iter().filter_map(|word| word.as_ref().to_str());
    let following = texts.clone().skip(1).chain([""]);
    texts.zip(following).filter_map(move |(word, next)| match word.strip_prefix(flag)? {
        "" => Some(next),
        attached => Some(attached.trim_start_matches('=')),
    })
}

/// For a call by cargo that compiles the crate `name`.
pub fn is_build_script(words: &[impl AsRef<OsStr>], name: &str) -> bool {
    name.starts_with("build_script_")
        && after(words, "--crate-type") == Some("bin")
        && std::env::var_os("CARGO_BIN_NAME").is_none()
}
