//! Which packages the flags choose.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::text;

#[derive(Clone, Default)]
pub struct PackageChoice {
    /// The names or globs of `--package`.
    pub named: Vec<String>,
    pub workspace: bool,
    /// The names or globs of `--exclude`.
    pub excluded: Vec<String>,
}

impl PackageChoice {
    pub fn is_given(&self) -> bool {
        self.workspace || !self.named.is_empty()
    }

    /// The `members` that the flags choose, or `None` if no flag chooses packages.
    pub fn choose(&self, members: &BTreeSet<String>) -> Result<Option<BTreeSet<String>>> {
        let named = matching(&self.named, members)?;
        let excluded = matching(&self.excluded, members)?;
        if self.workspace {
            return Ok(Some(members - &excluded));
        }
        Ok(self.is_given().then_some(named))
    }
}

/// The members that match any of these specs. Each spec must match one.
fn matching(specs: &[String], members: &BTreeSet<String>) -> Result<BTreeSet<String>> {
    let mut chosen = BTreeSet::new();
    for spec in specs {
        // Names are unique in a workspace, so the version in `name@version` adds nothing.
        let pattern = spec.split_once('@').map_or(spec.as_str(), |(name, _)| name);
        let matches: Vec<_> =
            members.iter().filter(|name| text::matches_glob(pattern, name)).cloned().collect();
        if matches.is_empty() {
            return Err(Error::usage(format!("the workspace has no package `{spec}`"))
                .hint(format!("the nearest are {}", text::nearest(spec, members))));
        }
        chosen.extend(matches);
    }
    Ok(chosen)
}
