//! Finding our files among paths from another machine.
//!
//! Every crate has a `src/lib.rs`, so no path is matched alone. A directory of the recording stands
//! for one of ours if it has no more strange files beside ours than it has of ours.

use std::collections::{BTreeMap, BTreeSet};

use super::code::Code;

/// Where cargo and rustc keep the code of others.
const FOREIGN: [&str; 4] = ["/registry/src/", "/git/checkouts/", "/rustc/", "/vendor/"];

/// A directory of the recording and one of ours, each empty or with a closing slash.
type Roots<'a> = (&'a str, &'a str);

/// Our path for each of `recorded` that has one.
pub fn resolve<'a, 'c>(
    recorded: impl IntoIterator<Item = &'a str>,
    code: &'c Code,
) -> BTreeMap<&'a str, &'c str> {
    let recorded = BTreeMap::from_iter(recorded.into_iter().map(|path| (path, normal(path))));
    // Each file from the workspace's root, and from its package's.
    let mut tails = BTreeMap::<&str, BTreeSet<&str>>::new();
    for path in code.files.keys() {
        tails.entry(path).or_default().insert(path);
        tails.entry(code.package_of(path).map_or(path, |(_, rest)| rest)).or_default().insert(path);
    }
    let mut matches = BTreeMap::<Roots<'_>, BTreeMap<&'a str, &'c str>>::new();
    let mut siblings = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (&written, path) in &recorded {
        siblings.entry(directory(path)).or_default().insert(written);
        for start in [0].into_iter().chain(path.match_indices('/').map(|(slash, _)| slash + 1)) {
            let (theirs, tail) = path.split_at(start);
            for &own in tails.get(tail).into_iter().flatten() {
                let roots = (theirs, &own[..own.len() - tail.len()]);
                matches.entry(roots).or_default().insert(written, own);
            }
        }
    }

    let ranked = matches.iter().filter_map(|(&(theirs, ours), files)| {
        let package = code.package_of(files.values().next()?).map(|(package, _)| package);
        let is_named = package.is_some_and(|package| is_directory_of(theirs, &package.name));
        let directories: BTreeSet<_> =
            files.keys().map(|path| directory(&recorded[path])).collect();
        let beside = directories.into_iter().flat_map(|directory| &siblings[directory]);
        let strange = beside.filter(|path| path.ends_with(".rs") && !files.contains_key(*path));
        let is_foreign = FOREIGN.iter().any(|part| format!("/{theirs}").contains(part));
        let is_likely = strange.count() <= files.len() && (is_named || !is_foreign);
        is_likely.then_some((files.len(), is_named, theirs, ours, files))
    });
    let mut ranked = Vec::from_iter(ranked);
    ranked.sort_by_key(|&(size, is_named, theirs, ours, _)| {
        (std::cmp::Reverse((size, is_named)), ours.len(), theirs.len())
    });
    let mut found = BTreeMap::new();
    let Some(&(most, _, best, best_ours, _)) = ranked.first() else { return found };
    for (size, is_named, theirs, ours, files) in ranked {
        // Recordings from several machines can be joined in one file.
        let is_twin = size == most && size > 1 && ours == best_ours && !theirs.starts_with(best);
        if (theirs, ours) == (best, best_ours) || is_named || is_twin {
            files.iter().for_each(|(path, own)| _ = found.entry(*path).or_insert(*own));
        }
    }
    found
}

/// With forward slashes, and without `.` and `..` where they can be resolved.
fn normal(path: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "." => {}
            "" if !parts.is_empty() => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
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
