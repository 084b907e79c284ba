//! Works out what code can learn that no watcher sees, such as a file's size, from the functions of
//! std and of C that it calls.

use crate::model::Abilities;

/// The crates whose calls of `Location::caller` do not count. std passes the location to a panic,
/// which we observe. The `log` crate passes it to a logger in each of its macros: if that counted,
/// any new line would rerun most tests of a program that logs.
const STD_AND_LOG: [&str; 4] = ["std::", "core::", "alloc::", "log::"];

/// What the function `caller` can learn by calling or naming `callee`. The names are demangled.
pub fn gained(caller: Option<&str>, callee: &str) -> Abilities {
    let is_caller_in = |crates: &[&str]| {
        let path = caller.unwrap_or_default().trim_start_matches('<');
        crates.iter().any(|prefix| path.starts_with(prefix))
    };
    match callee {
        "std::env::vars" | "std::env::vars_os" | "environ" | "__environ" => Abilities::VARIABLES,
        "_NSGetEnviron" | "GetEnvironmentStringsW" => Abilities::VARIABLES,
        "std::env::current_dir" | "getcwd" | "GetCurrentDirectoryW" => Abilities::WORKING_DIRECTORY,
        _ if callee.starts_with("std::path::absolute") => Abilities::WORKING_DIRECTORY,
        // The offset in a file that is opened for appending is its size.
        _ if callee.contains("std::fs::File as std::io::Seek>") => Abilities::METADATA,
        "GetFileAttributesW" | "GetFileSizeEx" => Abilities::METADATA,
        "FindFirstFileExW"
        | "FindNextFileW"
        | "GetFileInformationByHandle"
        | "GetFileInformationByHandleEx" => Abilities::METADATA | Abilities::DATES,
        "stat" | "stat64" | "lstat" | "lstat64" | "fstat" | "fstat64" | "fstatat" | "fstatat64"
        | "statx" | "__xstat" | "__fxstat" => Abilities::METADATA | Abilities::DATES,
        // std then starts the child by a weak symbol, which the recorder cannot stand in for.
        _ if callee.ends_with("CommandExt>::create_pidfd") => Abilities::UNKNOWN_CODE,
        "std::panicking::set_hook" => Abilities::PANICS,
        "<core::panic::location::Location>::caller" => {
            if is_caller_in(&STD_AND_LOG) {
                Abilities::default()
            } else {
                Abilities::CALLERS
            }
        }
        _ if callee.starts_with("<core::panic::location::Location")
            && !is_caller_in(&["log::"]) =>
        {
            Abilities::PLACES
        }
        _ => match callee.trim_start_matches('<').strip_prefix("std::") {
            Some(path) => in_std(path),
            None => Abilities::default(),
        },
    }
}

/// What a caller can learn from the function of std with this path, given without `std::`.
fn in_std(path: &str) -> Abilities {
    if path.starts_with("panicking::update_hook") {
        return Abilities::PANICS;
    }
    if !["fs::", "path::", "sys::"].iter().any(|module| path.starts_with(module)) {
        return Abilities::default();
    }
    let path = path.split_once("::<").map_or(path, |(path, _)| path);
    let function = path.rsplit("::").next().unwrap_or(path);
    let is_date =
        ["modified", "accessed", "created"].contains(&function) || function.contains("time");
    if function.ends_with("metadata") || ["stat", "lstat", "file_attr"].contains(&function) {
        Abilities::METADATA
    } else if is_date && (path.contains("Metadata") || path.contains("FileAttr")) {
        Abilities::DATES
    } else {
        Abilities::default()
    }
}

/// The abilities that the callers of `function` do not inherit. `Path::exists`, for example, reads
/// a file's metadata, but tells its caller nothing of the size or the dates.
pub fn withheld_by(function: &str) -> Abilities {
    match function.strip_prefix("<std::path::Path>::") {
        Some("exists" | "is_file" | "is_dir" | "is_symlink") => Abilities::METADATA,
        _ => Abilities::default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_counts_by_its_function_and_not_by_its_type_arguments() {
        let gained = |callee| gained(Some("app::main"), callee);
        assert_eq!(gained("std::fs::metadata::<&std::path::Path>"), Abilities::METADATA);
        assert_eq!(gained("<std::fs::DirEntry>::metadata"), Abilities::METADATA);
        let date = "<std::fs::Metadata as std::os::unix::fs::MetadataExt>::mtime";
        assert_eq!(gained(date), Abilities::DATES);
        assert_eq!(gained("std::fs::read::<app::metadata>"), Abilities::default());
        assert_eq!(gained("app::fs::metadata"), Abilities::default());
    }
}
