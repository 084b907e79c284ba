//! Keeping what an earlier collection knows of the tests that do not run again.

use std::collections::BTreeMap;

use super::session::Session;
use crate::config::Config;
use crate::error::Result;
use crate::llvm::catalog::Catalog;
use crate::model::{
    Collection, Continuity, Coverage, EntityKind, Evidence, Fact, Ledger, Origin, Request,
    SourceTree, Spectrum, Subject, Suite, Test, TestName,
};
use crate::platform::shim::DISTURBED;
use crate::selecting::changes::{Entities, Renumbering};
use crate::selecting::rules;

pub struct Earlier<'a> {
    suite: Suite,
    pub source: SourceTree,
    coverage: BTreeMap<EntityKind, Coverage>,
    evidence: Evidence,
    config: &'a Config,
}

/// One test of an earlier collection, in the terms of the new one.
pub struct Kept {
    pub test: Test,
    /// In the order of the catalog's kinds.
    pub spectra: Option<Vec<Spectrum>>,
    pub facts: Option<Spectrum>,
    /// Whether it would meet the same code and files as when it was measured.
    pub is_same: bool,
}

impl Kept {
    /// For a run on this build.
    pub fn continuity(&self) -> Continuity {
        match (&self.facts, &self.test.measured) {
            (Some(_), Some(measured)) if self.is_same => Continuity::SameAs(measured.occasion.at),
            (Some(_), Some(_)) => Continuity::Changed,
            _ => Continuity::Unknown,
        }
    }

    /// Whether running the test again would tell us nothing.
    pub fn is_fresh(&self) -> bool {
        self.is_same && self.spectra.is_some() && !self.test.failed() && !self.test.is_cut_short()
    }
}

impl<'a> Earlier<'a> {
    /// Returns `None` if `collection` did not measure what `request` does, or not of the same code.
    pub fn new(collection: Collection, config: &'a Config, request: &Request) -> Option<Self> {
        let Collection { origin, suite, coverage, source, evidence } = collection;
        let Origin::Collected { request: stored, .. } = origin else { return None };
        let coverage = BTreeMap::from_iter(coverage.into_iter().map(|own| (own.kind, own)));
        let kinds = [EntityKind::Function, EntityKind::Region, EntityKind::TestFunction];
        let fits = stored.build.compilation == request.build.compilation
            && stored.measures == request.measures
            && kinds.iter().all(|kind| coverage.contains_key(kind));
        fits.then_some(Self { suite, source: source?, coverage, evidence, config })
    }

    /// The tests that watching has been found to disturb.
    pub(super) fn disturbed(&self) -> Vec<TestName> {
        let facts = &self.evidence.ground.facts;
        let is_mark =
            |fact: usize| matches!(&facts[fact].subject, Subject::Source(why) if why == DISTURBED);
        if !(0..facts.len()).any(is_mark) {
            return Vec::new();
        }
        let tests =
            self.suite.ids().filter(|test| self.evidence.facts_of(test.index()).any(is_mark));
        tests.map(|test| self.suite[test].name.clone()).collect()
    }

    /// Each of its tests that `session` has too.
    pub(super) fn carry_over(
        &self,
        session: &mut Session,
        catalog: &Catalog,
        ledger: &mut Ledger,
    ) -> Result<BTreeMap<TestName, Kept>> {
        let broken = session.present.broken(&self.evidence.ground);
        let rules = rules::inputs(self.config, &session.suite, true)?;
        let changed = self.source.paths_that_differ(&session.source);
        let new = Entities::from_iter(catalog.counted());
        let old =
            Entities::from_iter(new.keys().map(|kind| (*kind, &self.coverage[kind].entities[..])));
        let renumbering = Renumbering::new([&self.source, &session.source], [&old, &new]);
        let (translate, mut tally) = (ledger.adopt(&self.evidence.ground), catalog.tally());

        let stored = session.suite.tests.iter().filter_map(|test| self.suite.find(&test.name));
        let kept = stored.map(|id| {
            let mut test = self.suite[id].clone();
            // Nothing else would remember that a rule has taken it.
            let is_taken = rules.iter().any(|rule| rule.takes(&test.name, &changed));
            let facts = self.evidence.of_tests[id.index()].as_ref().filter(|_| !is_taken);
            let differs = |at: usize| broken[at] && self.evidence.ground.facts[at] != Fact::FAILURE;
            let is_same = facts.is_some() && !self.evidence.facts_of(id.index()).any(differs);
            let mut is_whole = is_same && self.evidence.has_passed(id.index());
            let known = new.keys().try_for_each(|kind| {
                let (counts, has_all) = renumbering.apply(*kind, self.coverage[kind].spectrum(id)?);
                tally.add_known(*kind, &counts);
                // The tests' own functions only serve to rank.
                is_whole &= has_all || *kind == EntityKind::TestFunction;
                Some(())
            });
            test.measured.iter_mut().for_each(|measured| measured.is_whole &= is_whole);
            let spectra = known.and(Some(tally.take()));
            (test.name.clone(), Kept { test, spectra, facts: facts.map(&translate), is_same })
        });
        Ok(kept.collect())
    }
}
