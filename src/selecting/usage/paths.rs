//! Finding our files among paths from another machine.
//!
//! Every crate has a `src/lib.rs`, so no path is matched alone. A directory of the recording stands
//! for one of ours if it has no more strange files beside ours than it has of ours.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::code::Code;

/// Where cargo and rustc keep the code of others.
const FOREIGN: [&str; 4] = ["/registry/src/", "/git/checkouts/", "/rustc/", "/vendor/"];

/// A guess that a directory of the recording is one of ours. Each is empty or has a closing slash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Roots<'a> {
    theirs: &'a str,
    ours: &'a str,
}

/// Our path for each recorded one.
type PathMap<'a, 'c> = BTreeMap<&'a str, &'c str>;

/// A guess that is likely, with the files that it matches.
struct Guess<'a, 'c, 'r> {
    roots: Roots<'r>,
    files: PathMap<'a, 'c>,
    /// Whether the recording's directory has the name of our package.
    is_named: bool,
}

/// Our path for each of `recorded` that has one.
pub fn resolve<'a, 'c>(
    recorded: impl IntoIterator<Item = &'a str>,
    code: &'c Code,
) -> PathMap<'a, 'c> {
    let recorded: BTreeMap<_, _> = recorded.into_iter().map(|path| (path, normal(path))).collect();
    let mut siblings = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (&written, path) in &recorded {
        siblings.entry(directory(path)).or_default().insert(written);
    }

    let mut guesses = Vec::new();
    for (roots, files) in matches_by_roots(&recorded, code) {
        let package = files.values().next().and_then(|path| code.package_of(path));
        let is_named =
            package.is_some_and(|(package, _)| is_directory_of(roots.theirs, &package.name));
        let directories: BTreeSet<_> =
            files.keys().map(|path| directory(&recorded[path])).collect();
        let strangers = directories
            .into_iter()
            .flat_map(|directory| &siblings[directory])
            .filter(|path| path.ends_with(".rs") && !files.contains_key(*path))
            .count();
        let is_foreign = FOREIGN.iter().any(|part| format!("/{}", roots.theirs).contains(part));
        if strangers <= files.len() && (is_named || !is_foreign) {
            guesses.push(Guess { roots, files, is_named });
        }
    }
    guesses.sort_by_key(|Guess { roots, files, is_named }| {
        (Reverse((files.len(), *is_named)), roots.ours.len(), roots.theirs.len())
    });

    let mut found = PathMap::new();
    let Some(best) = guesses.first() else { return found };
    for guess in &guesses {
        // Recordings from several machines can be joined in one file.
        let is_twin = guess.files.len() == best.files.len()
            && guess.files.len() > 1
            && guess.roots.ours == best.roots.ours
            && !guess.roots.theirs.starts_with(best.roots.theirs);
        if guess.roots == best.roots || guess.is_named || is_twin {
            for (&written, &ours) in &guess.files {
                found.entry(written).or_insert(ours);
            }
        }
    }
    found
}

/// Finds every way in which a recorded path ends as one of ours. `recorded` has each path as it was
/// written, and in its normal form.
fn matches_by_roots<'a, 'c: 'r, 'r>(
    recorded: &'r BTreeMap<&'a str, String>,
    code: &'c Code,
) -> BTreeMap<Roots<'r>, PathMap<'a, 'c>> {
    // Each of our files is known by its path from the workspace root, and from its package.
    let mut files_by_tail = BTreeMap::<&str, BTreeSet<&str>>::new();
    for path in code.files.keys() {
        let in_package = code.package_of(path).map_or(path.as_str(), |(_, rest)| rest);
        files_by_tail.entry(path).or_default().insert(path);
        files_by_tail.entry(in_package).or_default().insert(path);
    }
    let mut matches = BTreeMap::<_, PathMap<'a, 'c>>::new();
    for (&written, path) in recorded {
        let after_slashes = path.match_indices('/').map(|(slash, _)| slash + 1);
        for start in std::iter::once(0).chain(after_slashes) {
            let (theirs, tail) = path.split_at(start);
            for &file in files_by_tail.get(tail).into_iter().flatten() {
                let ours = &file[..file.len() - tail.len()];
                matches.entry(Roots { theirs, ours }).or_default().insert(written, file);
            }
        }
    }
    matches
}

/// Writes a path with forward slashes, and without `.` and `..` where they can be resolved.
fn normal(path: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "." => {}
            "" if !parts.is_empty() => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => {
                parts.pop();
            }
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

fn directory(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(directory, _)| directory)
}

/// Whether the last part of `directory` is the package's name, perhaps with a version.
fn is_directory_of(directory: &str, package: &str) -> bool {
    let name = directory.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let is_version = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit());
    name.strip_prefix(package)
        .is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-').is_some_and(is_version))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selecting::usage::code::Package;

    /// Each recorded path's match, or `-`.
    fn matched(recorded: &str) -> String {
        let mut code =
            Code::of_app(&["src/lib.rs", "src/a.rs", "core/src/lib.rs"].map(|path| (path, "")));
        let name = "app-core".into();
        let directory = "core".into();
        code.packages.push(Package { name, directory, crates: Vec::new() });
        let found = resolve(recorded.split(' '), &code);
        recorded
            .split(' ')
            .map(|path| *found.get(path).unwrap_or(&"-"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn other_roots_and_separators_are_matched() {
        assert_eq!(matched("./src/x/../a.rs core/src/lib.rs"), "src/a.rs core/src/lib.rs");
        assert_eq!(
            matched(r"C:\ci\src\lib.rs C:\ci\core\src\lib.rs"),
            "src/lib.rs core/src/lib.rs"
        );
        assert_eq!(matched("/ci/core/src/lib.rs"), "core/src/lib.rs");
        let twice = matched("/a/src/lib.rs /a/src/a.rs /b/src/lib.rs /b/src/a.rs");
        assert_eq!(twice, "src/lib.rs src/a.rs src/lib.rs src/a.rs");
    }

    #[test]
    fn only_our_packages_are_found_in_the_registry() {
        let paths = ["dep-1.0.0/src/lib.rs", "dep-1.0.0/src/a.rs", "app-core-0.1.0/src/lib.rs"];
        let paths = paths.map(|path| format!("/c/registry/src/index/{path}")).join(" ");
        assert_eq!(matched(&paths), "- - core/src/lib.rs");
    }

    #[test]
    fn another_crate_does_not_match_by_its_root_file() {
        assert_eq!(matched("src/lib.rs src/x.rs src/y.rs"), "- - -");
        assert_eq!(matched("/w/src/lib.rs /w/src/a.rs /dep/src/lib.rs"), "src/lib.rs src/a.rs -");
    }
}
