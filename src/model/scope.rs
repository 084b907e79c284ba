//! Scopes: which entities one use of the code can reach, and whose code they are.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Coverage, Entity, EntityId, EntityKind, Spectrum};

/// A store's entities, for each kind that it has.
pub type Entities = BTreeMap<EntityKind, Vec<Entity>>;

/// A standing for each of [`Entities`].
pub type ScopeStatuses = BTreeMap<EntityKind, Vec<ScopeStatus>>;

/// Where an entity stands. Of two findings about one entity, the greater holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScopeStatus {
    /// In a package that is not measured, so not even traditional coverage counts it.
    Unmeasured,
    Outside,
    /// Neither reached nor ruled out. It counts as in scope.
    Unknown,
    Inside,
}

impl ScopeStatus {
    pub fn is_in_scope(self) -> bool {
        self >= Self::Unknown
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    /// The scope's name, or `None` for the workspace's own code, which counts when no scope is
    /// named.
    pub name: Option<String>,
    /// Every entity of a kind that is not here is inside.
    pub standings: ScopeStatuses,
    /// What a reader of the figures should know about how they were found.
    pub notes: Vec<String>,
    /// How the entries reach each function that they reach. Callers come before their callees.
    pub steps: Vec<Step>,
}

/// The last step of a path from an entry to a function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub function: String,
    /// The function's position among the store's functions, if it is there.
    pub entity: Option<usize>,
    /// The position of the step before this one. An entry has none.
    pub previous: Option<usize>,
    /// How that step leads here, in words for the user.
    pub link: String,
}

impl Scope {
    pub fn standing(&self, kind: EntityKind, entity: usize) -> ScopeStatus {
        self.standings.get(&kind).map_or(ScopeStatus::Inside, |standings| standings[entity])
    }

    /// The steps from an entry to the function at this position in the store.
    pub fn path_to(&self, function: usize) -> Vec<&Step> {
        let last = self.steps.iter().find(|step| step.entity == Some(function));
        let before = |step: &&Step| self.steps.get(step.previous?);
        let mut path: Vec<_> = std::iter::successors(last, before).collect();
        path.reverse();
        path
    }

    /// For each test, how many measured entities it executes outside a named scope.
    pub fn count_outside(&self, coverage: &Coverage) -> Option<Vec<usize>> {
        self.name.as_ref()?;
        let standings = self.standings.get(&coverage.kind)?;
        let count = |spectrum: &Option<Spectrum>| {
            let entities = spectrum.iter().flat_map(Spectrum::entities);
            entities.filter(|entity| standings[entity.index()] == ScopeStatus::Outside).count()
        };
        Some(coverage.spectra.iter().map(count).collect())
    }

    /// Leaves only the entities in scope, and numbers them afresh.
    pub fn restrict(&self, mut coverage: Coverage) -> Coverage {
        let Some(standings) = self.standings.get(&coverage.kind) else { return coverage };
        let mut ids = vec![None; standings.len()];
        for (old, entity) in std::mem::take(&mut coverage.entities).into_iter().enumerate() {
            if standings[old].is_in_scope() {
                ids[old] = Some(EntityId::new(coverage.entities.len()));
                coverage.entities.push(entity);
            }
        }
        for spectrum in coverage.spectra.iter_mut().flatten() {
            let kept =
                spectrum.counts().filter_map(|(old, count)| Some((ids[old.index()]?, count)));
            *spectrum = Spectrum::new(kept);
        }
        coverage
    }
}

/// The packages whose code a store measures. Each map has their names by their directories, which
/// are written as entities' paths are.
#[derive(Clone, Debug, Default)]
pub struct Packages {
    pub members: BTreeMap<String, String>,
    /// Dependencies that a scope's `packages` names.
    pub reused: BTreeMap<String, String>,
}

impl Packages {
    /// The directory and the name of the innermost package that holds a file.
    fn holding(&self, path: &str) -> Option<(&String, &String)> {
        let holds = |directory: &str| match directory {
            "" => !path.starts_with("../"),
            _ => path.strip_prefix(directory).is_some_and(|rest| rest.starts_with('/')),
        };
        self.members
            .iter()
            .chain(&self.reused)
            .filter(|(directory, _)| holds(directory))
            .max_by_key(|(directory, _)| directory.len())
    }

    pub fn name_of(&self, path: &str) -> Option<&str> {
        self.holding(path).map(|(_, name)| name.as_str())
    }

    pub fn is_reused(&self, path: &str) -> bool {
        self.holding(path).is_some_and(|(directory, _)| self.reused.contains_key(directory))
    }

    /// The path of a dependency's file, starting with the package's name. If two versions of the
    /// package are measured, it starts with the name of the directory.
    pub fn by_name(&self, path: &str) -> Option<String> {
        if !self.is_reused(path) {
            return None;
        }
        let (directory, name) = self.holding(path)?;
        let is_unique = self.reused.values().filter(|other| *other == name).count() == 1;
        let versioned = directory.rsplit('/').next().unwrap_or(name);
        Some(format!("{}{}", if is_unique { name } else { versioned }, &path[directory.len()..]))
    }

    /// A path as reports show it. For a dependency outside the workspace, it starts at the
    /// package's name rather than somewhere in cargo's cache.
    pub fn shown(&self, path: &str) -> String {
        let by_name = if path.starts_with("../") { self.by_name(path) } else { None };
        by_name.unwrap_or_else(|| path.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::ScopeStatus::*;
    use super::*;

    #[test]
    fn restricting_keeps_the_counts_of_what_is_in_scope() {
        let standings = [(EntityKind::Line, vec![Outside, Inside, Unmeasured, Unknown])].into();
        let scope = Scope { name: Some("a".to_owned()), standings, ..Scope::default() };
        let coverage = crate::testing::coverage(&[[1, 2, 3, 4], [0, 0, 7, 0]]);
        assert_eq!(scope.count_outside(&coverage), Some(vec![1, 0]));
        let kept = scope.restrict(coverage);
        assert_eq!(kept.entities, ["lib.rs:2", "lib.rs:4"].map(Entity::from_name));
        assert_eq!(kept.spectra, crate::testing::coverage(&[[2, 4], [0, 0]]).spectra);
    }

    #[test]
    fn a_file_belongs_to_the_innermost_package() {
        let map = |pairs: &[(&str, &str)]| {
            pairs.iter().map(|(a, b)| (a.to_string(), b.to_string())).collect()
        };
        let packages = Packages {
            members: map(&[("", "app"), ("core", "app-core")]),
            reused: map(&[("../cache/dep-1.0.0", "dep"), ("vendor/near", "near")]),
        };
        let names = ["core/a.rs", "core2/a.rs", "../b.rs"].map(|path| packages.name_of(path));
        assert_eq!(names, [Some("app-core"), Some("app"), None]);
        assert_eq!(packages.shown("../cache/dep-1.0.0/src/a.rs"), "dep/src/a.rs");
        assert_eq!(packages.shown("vendor/near/a.rs"), "vendor/near/a.rs");
        assert_eq!(packages.by_name("vendor/near/a.rs").unwrap(), "near/a.rs");
    }
}
