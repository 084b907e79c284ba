//! `collect --changed`: keeping the spectra of the tests that no edit affects.

use std::collections::BTreeMap;

use super::catalog::Catalog;
use crate::changes::{Analysis, InputRule, Layout, Renumbering};
use crate::model::{
    Collection, Coverage, EntityKind, Origin, Request, Source, Spectrum, Suite, TestId, TestName,
};
use crate::toolchain::workspace::Workspace;

pub struct Earlier {
    suite: Suite,
    source: Source,
    coverage: BTreeMap<EntityKind, Coverage>,
    rules: Vec<InputRule>,
}

impl Earlier {
    /// Returns `None` if `collection` is not of a build that `request` and `branch` would repeat.
    pub fn new(
        collection: Collection,
        rules: Vec<InputRule>,
        request: &Request,
        branch: bool,
    ) -> Option<Self> {
        let Collection {
            origin: Origin::Collected { request: stored, .. },
            suite,
            coverage,
            source: Some(source),
        } = collection
        else {
            return None;
        };
        let coverage: BTreeMap<_, _> =
            coverage.into_iter().map(|coverage| (coverage.kind, coverage)).collect();
        // Cargo unifies the features of whatever it builds together.
        let is_same_build =
            stored.packages == request.packages && stored.build_flags == request.build_flags;
        let has_kinds = [EntityKind::Function, EntityKind::Region, EntityKind::TestFunction]
            .iter()
            .all(|kind| coverage.contains_key(kind));
        (is_same_build && has_kinds && coverage.contains_key(&EntityKind::Branch) == branch)
            .then_some(Self { suite, source, coverage, rules })
    }

    /// The spectra, over `catalog`, of those tests of `suite` that need not run. Those tests also get
    /// back their outcome and duration. A test that failed always runs again.
    pub(super) fn carry_over(
        &self,
        workspace: &Workspace,
        current: &Source,
        catalog: &Catalog,
        suite: &mut Suite,
    ) -> BTreeMap<TestName, Result<Vec<Spectrum>, String>> {
        let (sources, layout) = ([&self.source, current], Layout::new(workspace));
        let functions =
            [EntityKind::Function, EntityKind::TestFunction].map(|kind| &self.coverage[&kind]);
        let impact =
            Analysis::new(sources, &layout, &self.suite, functions, &self.rules).since_collection();
        let kinds = catalog.counted().map(|(kind, entities)| {
            let old = &self.coverage[&kind];
            (old, Renumbering::new(sources, kind, &old.entities, entities))
        });
        let kinds: Vec<_> = kinds.collect();
        let renumbered = |test: TestId| -> Option<Vec<_>> {
            kinds
                .iter()
                .map(|(old, renumbering)| Some((old.kind, renumbering.apply(old.spectrum(test)?)?)))
                .collect()
        };

        let (mut kept, mut tally) = (BTreeMap::new(), catalog.tally());
        for test in &mut suite.tests {
            let Some(id) = self.suite.find(&test.name) else { continue };
            if impact.tests[id.index()].is_none()
                && !self.suite[id].failed()
                && let Some(counts) = renumbered(id)
            {
                counts.iter().for_each(|(kind, counts)| tally.add_known(*kind, counts));
                kept.insert(test.name.clone(), Ok(tally.take()));
                test.clone_from(&self.suite[id]);
            }
        }
        kept
    }
}
