//! Traditional and relevant coverage of a set of entities (Miranda and Bertolino's
//! relevant-coverage paper, equation 1).

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Serialize;

use crate::model::EntityKind;
use crate::model::scope::ScopeStatus;
use crate::text;

pub type ByKind = BTreeMap<EntityKind, Figures>;

/// How many of some entities are covered.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Share {
    pub covered: usize,
    pub total: usize,
}

impl Share {
    pub fn add(&mut self, is_covered: bool) {
        if is_covered {
            self.covered += 1;
        }
        self.total += 1;
    }

    pub fn missed(self) -> usize {
        self.total - self.covered
    }

    /// The share as a percentage, or `-` if there is nothing to cover.
    pub fn percent(self) -> String {
        match self.total {
            0 => "-".to_owned(),
            total => text::percent(self.covered as f64 / total as f64),
        }
    }
}

impl Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.covered, self.total)
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Figures {
    pub traditional: Share,
    /// The share of the entities in scope. It is `None` if the report has no scope.
    pub relevant: Option<Share>,
    /// The part of `relevant` that was neither reached nor ruled out.
    pub unknown: Share,
}

impl Figures {
    pub fn new(has_scope: bool) -> Self {
        Self { relevant: has_scope.then(Share::default), ..Self::default() }
    }

    pub fn add(&mut self, standing: ScopeStatus, is_covered: bool) {
        self.shares(standing).for_each(|share| share.add(is_covered));
    }

    /// Counts as covered an entity that was added as missed.
    pub fn cover(&mut self, standing: ScopeStatus) {
        self.shares(standing).for_each(|share| share.covered += 1);
    }

    /// The shares that count an entity of this standing.
    fn shares(&mut self, standing: ScopeStatus) -> impl Iterator<Item = &mut Share> {
        let relevant = self.relevant.as_mut().filter(|_| standing.is_in_scope());
        let unknown = (standing == ScopeStatus::Unknown).then_some(&mut self.unknown);
        [Some(&mut self.traditional), relevant, unknown].into_iter().flatten()
    }

    /// Relevant coverage if there is a scope, and otherwise traditional coverage.
    pub fn headline(&self) -> Share {
        self.relevant.unwrap_or(self.traditional)
    }

    /// The least and the most that relevant coverage could be, were the unknown entities decided.
    pub fn range(&self) -> Option<[Share; 2]> {
        let Share { covered, total } = self.relevant.filter(|_| self.unknown.total > 0)?;
        let hit = self.unknown.covered;
        let missed = self.unknown.total - self.unknown.covered;
        Some([
            Share { covered: covered - hit, total: total - hit },
            Share { covered, total: total - missed },
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::ScopeStatus::*;
    use super::*;

    #[test]
    fn unknown_entities_count_as_in_scope_and_give_a_range() {
        let mut figures = Figures::new(true);
        for (standing, is_covered) in [(Inside, true), (Inside, false), (Outside, true)] {
            figures.add(standing, is_covered);
        }
        assert!(figures.range().is_none());
        [true, false, false].into_iter().for_each(|is_covered| figures.add(Unknown, is_covered));
        assert_eq!(
            [figures.traditional, figures.headline()].map(Share::percent),
            ["50.0%", "40.0%"]
        );
        assert_eq!(figures.range().unwrap().map(Share::percent), ["25.0%", "66.7%"]);
    }
}
