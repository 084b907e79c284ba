//! The function paths, file paths and globs in `entry` and `exclude`.

use std::collections::BTreeSet;

use crate::llvm::symbol;
use crate::text::PathSet;

/// The function paths among `known` that `pattern` names. `*` stands for any text.
///
/// A whole path is tried first, then the end of one. Last, modules may be missing after the crate's
/// name, because people know an item by the path that re-exports it.
pub fn functions<'a>(pattern: &str, known: &BTreeSet<&'a str>) -> BTreeSet<&'a str> {
    let pattern = symbol::path(pattern.trim().trim_end_matches("()"));
    let (first, rest) = pattern.split_at(pattern.find("::").unwrap_or(0));
    // Cargo turns a package's hyphens into underscores.
    let first = first.replace('-', "_");
    let mut forms = vec![format!("{first}{rest}"), format!("*::{first}{rest}")];
    if !first.is_empty() {
        forms.push(format!("{first}::*{rest}"));
    }
    let matching = |form: &String| -> BTreeSet<&str> {
        let matches =
            |path: &&str| symbol::spellings(path).iter().any(|spelling| is_match(form, spelling));
        known.iter().copied().filter(matches).collect()
    };
    forms.iter().map(matching).find(|found| !found.is_empty()).unwrap_or_default()
}

/// Function paths hold brackets and braces, so only `*` is special.
fn is_match(pattern: &str, text: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(mut between) = text.strip_prefix(prefix).and_then(|text| text.strip_suffix(suffix))
    else {
        return false;
    };
    for part in middle.split('*') {
        let Some((_, after)) = between.split_once(part) else { return false };
        between = after;
    }
    true
}

/// The files that `pattern` names, with slashes of either kind.
pub fn files(pattern: &str) -> PathSet {
    PathSet::of(&pattern.trim().replace('\\', "/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_goes_by_its_path_its_end_or_its_reexport() {
        let known = ["my_app::main", "my_app::io::Parser::new", "<my_app::io::Parser as a::B>::c"];
        let found = |pattern| functions(pattern, &known.into()).into_iter().collect::<Vec<_>>();
        assert_eq!(found("my-app::main"), [known[0]]);
        for pattern in ["Parser::new", "my_app::Parser::new", "my_app::Parser<T>::new()"] {
            assert_eq!(found(pattern), [known[1]], "{pattern}");
        }
        assert_eq!(found("my_app::io::*"), [known[2], known[1]]);
        assert_eq!(found("*::P*r::c"), [known[2]]);
        assert!(["ain", "my_app::io", "other::main", ""].iter().all(|p| found(p).is_empty()));
    }

    #[test]
    fn a_file_goes_by_its_path_its_directory_or_a_glob() {
        for pattern in ["src/debug/**", "./src/debug/", "src\\debug\\a.rs", "**/a.rs"] {
            assert!(files(pattern).is_match("src/debug/a.rs"), "{pattern}");
        }
        assert!(
            ["src/*.rs", "src/deb", "debug", ""]
                .iter()
                .all(|p| !files(p).is_match("src/debug/a.rs"))
        );
    }
}
