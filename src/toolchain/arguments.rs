//! Reading the command lines that cargo gives the compiler, and the compiler its linker.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The word after the first `flag`.
pub fn after<'a>(words: &'a [impl AsRef<OsStr>], flag: &str) -> Option<&'a str> {
    words.iter().map(AsRef::as_ref).skip_while(|word| *word != flag).nth(1)?.to_str()
}

/// The value of rustc's first `-C name=…`, which cargo passes as two words.
pub fn setting<'a>(words: &'a [impl AsRef<OsStr>], name: &str) -> Option<&'a str> {
    words.iter().find_map(|word| word.as_ref().to_str()?.strip_prefix(name)?.strip_prefix('='))
}

/// The path of rustc's outputs, without their `lib` prefix and extension.
/// <https://doc.rust-lang.org/rustc/codegen-options/index.html#extra-filename>
pub fn output(words: &[impl AsRef<OsStr>]) -> Option<PathBuf> {
    let crate_name = after(words, "--crate-name")?;
    let suffix = setting(words, "extra-filename").unwrap_or_default();
    let out_dir = after(words, "--out-dir")?;
    Some(Path::new(out_dir).join(format!("{crate_name}{suffix}")))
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

/// Each `-C` option as its name and its value, in any spelling that rustflags can have.
pub fn codegen_options(words: &[impl AsRef<OsStr>]) -> impl Iterator<Item = (&str, &str)> {
    let options = values(words, "-C").chain(values(words, "--codegen"));
    options.map(|option| option.split_once('=').unwrap_or((option, "")))
}

/// Whether the compiler optimizes. It goes by the last level, and rustflags come after the profile's.
/// <https://doc.rust-lang.org/rustc/command-line-arguments.html#-o-optimize-your-code>
pub fn is_optimized(words: &[impl AsRef<OsStr>]) -> bool {
    let mut levels = words.iter().filter_map(|word| match word.as_ref().to_str()? {
        "-O" => Some("3"),
        word => {
            let option = word.trim_start_matches("-C").trim_start_matches("--codegen=");
            option.strip_prefix("opt-level=").or(option.strip_prefix("opt_level="))
        }
    });
    levels.next_back().is_some_and(|level| level != "0")
}

/// The same call with the compiler's default backend, LLVM. Cargo passes a profile's choice as two
/// words, and rustflags can have it as one.
///
/// Cranelift refuses `-Cinstrument-coverage`, and we compare the objects of dependencies too.
/// <https://github.com/rust-lang/rustc_codegen_cranelift/blob/main/src/lib.rs>, at `fn init`.
pub fn with_default_backend(words: &[OsString]) -> Vec<OsString> {
    let is_backend = |option: &str| {
        // rustc takes either a hyphen or an underscore in an option's name.
        option.starts_with("codegen-backend=") || option.starts_with("codegen_backend=")
    };
    let mut kept: Vec<OsString> = Vec::new();
    for word in words {
        let text = word.to_str().unwrap_or_default();
        if is_backend(text) && kept.last().is_some_and(|flag| flag == "-Z") {
            kept.pop();
        } else if !text.strip_prefix("-Z").is_some_and(is_backend) {
            kept.push(word.clone());
        }
    }
    kept
}

/// Whether the crate `name` that cargo is compiling is a build script. A program of the user's can have
/// such a name too, but cargo sets `CARGO_BIN_NAME` for it.
pub fn is_build_script(words: &[impl AsRef<OsStr>], name: &str) -> bool {
    name.starts_with("build_script_")
        && after(words, "--crate-type") == Some("bin")
        && std::env::var_os("CARGO_BIN_NAME").is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_optimization_is_seen() {
        let optimizes = |line: &str| is_optimized(&line.split(' ').collect::<Vec<_>>());
        let spellings =
            ["-O", "-C opt-level=1", "-Copt-level=s", "-Copt_level=3", "--codegen=opt-level=2"];
        for flags in spellings {
            assert!(optimizes(&format!("rustc -C opt-level=0 {flags} a.rs")), "{flags}");
        }
        assert!(!optimizes("rustc -C opt-level=3 -Copt-level=0 -C debuginfo=2 a.rs"));
    }

    #[test]
    fn each_spelling_of_a_backend_is_dropped() {
        let words = |line: &str| line.split(' ').map(OsString::from).collect::<Vec<_>>();
        let call = "rustc -Z codegen-backend=cranelift -Z threads=8 -Zcodegen_backend=gcc a.rs";
        assert_eq!(with_default_backend(&words(call)), words("rustc -Z threads=8 a.rs"));
    }
}
