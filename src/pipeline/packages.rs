//! Which packages the flags choose.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::text;

#[derive(Clone, Default)]
pub struct PackageChoice {
    /// Names or globs, as are `excluded`.
    pub named: Vec<String>,
    pub workspace: bool,
    pub excluded: Vec<String>,
}

impl PackageChoice {
    pub fn is_given(&self) -> bool {
        self.workspace || !self.named.is_empty()
    }

    /// `None` if no flag chooses packages.
    pub fn choose(&self, members: &BTreeSet<String>) -> Result<Option<BTreeSet<String>>> {
        let matching = |specs: &[String]| {
            let mut chosen = BTreeSet::new();
            for spec in specs {
                let pattern = spec.split_once('@').map_or(spec.as_str(), |(name, _)| name);
                let matches = members.iter().filter(|name| text::matches_glob(pattern, name));
                let matches = Vec::from_iter(matches.cloned());
                if matches.is_empty() {
                    return Err(Error::usage(format!("the workspace has no package `{spec}`"))
                        .hint(format!("the nearest are {}", text::nearest(spec, members))));
                }
                chosen.extend(matches);
            }
            Ok(chosen)
        };
        let named = matching(&self.named)?;
        let excluded = matching(&self.excluded)?;
        Ok(self.is_given().then(|| if self.workspace { members - &excluded } else { named }))
    }
}
