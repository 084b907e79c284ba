//! One collection as the store has it. Its large parts stay packed until a command asks for them.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::Serialize;

use super::blob::{self, Allowance};
use super::{Fault, Store, findings};
use crate::error::{Error, Result};
use crate::model::{
    Collection, Coverage, Entity, EntityKind, Evidence, Ground, Label, Origin, SourceTree,
    Spectrum, Suite, Test, TestName,
};

pub struct Stored {
    pub origin: Origin,
    pub suite: Suite,
    /// Without its texts. Imported spectra have none.
    pub source: Option<SourceTree>,
    pub(super) texts: Vec<u8>,
    /// See [`crate::model::BuildStamp::commit`].
    pub(super) commit: Option<String>,
    pub(super) packed: BTreeMap<EntityKind, Packed>,
    /// The ground, and each test's facts.
    pub(super) evidence: Packed,
    pub(super) allowance: Allowance,
    pub(super) store: Store,
}

/// The entities of one kind, and the spectra over them.
pub(super) struct Packed {
    pub names: Vec<u8>,
    pub blocks: Vec<Vec<u8>>,
}

impl Packed {
    pub fn new(names: &impl Serialize, spectra: &[Option<Spectrum>]) -> Self {
        let blocks = spectra.par_chunks(blob::SPECTRA_PER_BLOCK).map(blob::from_spectra).collect();
        Self { names: blob::from_value(names), blocks }
    }
}

impl Store {
    /// Makes a collection ready for [`Self::write`].
    pub fn pack(&self, collection: Collection) -> Stored {
        let Collection { origin, suite, coverage, mut source, evidence } = collection;
        let texts = source.as_mut().map(|source| std::mem::take(&mut source.texts));
        let packed =
            coverage.par_iter().map(|own| (own.kind, Packed::new(&own.entities, &own.spectra)));
        Stored {
            origin,
            suite,
            source,
            texts: blob::from_value(&texts.unwrap_or_default()),
            packed: packed.collect(),
            evidence: Packed::new(&evidence.ground, &evidence.of_tests),
            commit: evidence.ground.build.commit,
            allowance: Allowance::UNLIMITED,
            store: self.clone(),
        }
    }
}

impl Stored {
    pub fn label(&self) -> Label {
        Label::new(&self.origin, &self.suite)
    }

    /// Those that a user can ask for.
    pub fn kinds(&self) -> Vec<EntityKind> {
        self.packed.keys().copied().filter(|&kind| kind != EntityKind::TestFunction).collect()
    }

    /// Whether the workspace had tests that the collection left out.
    pub fn is_partial(&self) -> bool {
        let Origin::Collected { request, shards, .. } = &self.origin else { return false };
        !request.build.packages.iter().eq(self.suite.packages.keys())
            || !request.is_whole()
            || shards.is_some()
    }

    /// When the oldest spectrum was recorded, in seconds since 1970. `None` if they are imported.
    pub fn collected_at(&self) -> Option<u64> {
        let measured = self.suite.tests.iter().flat_map(|test| &test.measured);
        let oldest = measured.map(|measured| measured.occasion.at / 1000).min();
        self.source.as_ref().map(|source| oldest.unwrap_or(source.read_at))
    }

    /// The kind that a user asked for, if it is there. The default is regions, or the only kind.
    pub fn kind(&self, wanted: Option<EntityKind>) -> Result<EntityKind> {
        let kinds = self.kinds();
        let kind = wanted.unwrap_or(if let [only] = kinds[..] { only } else { EntityKind::Region });
        if kinds.contains(&kind) {
            return Ok(kind);
        }
        let error = Error::usage(format!("the store `{}` has no {kind} spectra", self.store.path));
        Err(match (&self.origin, kinds.first()) {
            (Origin::Imported, Some(only)) => {
                error.hint(format!("it was imported with {only} spectra; leave out `--entity`"))
            }
            _ => error.hint("collect them with `cargo covrel collect --branch`"),
        })
    }

    pub fn coverage(&self, kind: EntityKind) -> Result<Coverage> {
        self.store.attach(self.unpack(kind, &mut self.allowance.clone()))
    }

    /// The spectra of the product's functions and of the tests' own.
    pub fn functions(&self) -> Result<[Coverage; 2]> {
        Ok([self.coverage(EntityKind::Function)?, self.coverage(EntityKind::TestFunction)?])
    }

    /// The entities of each of [`Self::kinds`], without their spectra.
    pub fn entities(&self) -> Result<BTreeMap<EntityKind, Vec<Entity>>> {
        let mut allowance = self.allowance.clone();
        let kinds = self.kinds().into_iter();
        let all = kinds.map(|kind| Ok((kind, allowance.value(&self.packed[&kind].names)?)));
        self.store.attach(all.collect())
    }

    /// The text of the Rust files that the workspace compiles.
    pub fn texts(&self) -> Result<BTreeMap<String, String>> {
        self.store.attach(self.allowance.clone().value(&self.texts))
    }

    pub fn ground(&self) -> Result<Ground> {
        let ground = self.allowance.clone().value(&self.evidence.names).and_then(checked);
        self.store.attach(ground)
    }

    /// `ground` is this collection's.
    pub fn evidence(&self, ground: Ground) -> Result<Evidence> {
        let sets = self.spectra(&self.evidence, ground.facts.len(), &mut self.allowance.clone());
        Ok(Evidence { of_tests: self.store.attach(sets)?, ground })
    }

    /// What was known of this build when git had `commit` checked out, if that is remembered.
    pub fn ground_at(&self, commit: &str) -> Result<Option<Ground>> {
        let Some(request) = self.origin.request() else { return Ok(None) };
        self.store.recall(&findings::past_facts(&request.build), commit)
    }

    /// The tests whose spectra may not be of the collection's source.
    pub fn outdated(&self) -> Vec<&TestName> {
        let version = self.source.as_ref().map(SourceTree::version);
        let is_outdated = |test: &&Test| match &test.measured {
            Some(measured) if test.failed() => Some(&measured.occasion.version) != version.as_ref(),
            Some(measured) => !measured.is_whole,
            None => test.outcome.is_none() && version.is_some(),
        };
        self.suite.tests.iter().filter(is_outdated).map(|test| &test.name).collect()
    }

    pub fn collection(&self) -> Result<Collection> {
        let mut allowance = self.allowance.clone();
        let coverage = self.packed.keys().map(|&kind| self.unpack(kind, &mut allowance));
        let coverage = self.store.attach(coverage.collect())?;
        let texts = self.texts()?;
        let source = self.source.clone().map(|source| SourceTree { texts, ..source });
        let evidence = self.evidence(self.ground()?)?;
        Ok(Collection {
            origin: self.origin.clone(),
            suite: self.suite.clone(),
            coverage,
            source,
            evidence,
        })
    }

    pub(super) fn unpack(
        &self,
        kind: EntityKind,
        allowance: &mut Allowance,
    ) -> Result<Coverage, Fault> {
        let packed = self.packed.get(&kind);
        let packed =
            packed.ok_or_else(|| Fault::damaged(format!("it lacks its {kind} spectra")))?;
        let entities: Vec<Entity> = allowance.value(&packed.names)?;
        let spectra = self.spectra(packed, entities.len(), allowance)?;
        Ok(Coverage { kind, entities, spectra })
    }

    fn spectra(
        &self,
        packed: &Packed,
        entities: usize,
        allowance: &mut Allowance,
    ) -> Result<Vec<Option<Spectrum>>, Fault> {
        let mut spectra = Vec::with_capacity(self.suite.tests.len());
        for block in &packed.blocks {
            spectra.extend(allowance.spectra(block, entities)?);
        }
        match spectra.len() == self.suite.tests.len() {
            true => Ok(spectra),
            false => Err(Fault::damaged("its spectra do not match its tests")),
        }
    }
}

fn checked(ground: Ground) -> Result<Ground, Fault> {
    match ground.outdated.last().is_none_or(|&last| last < ground.facts.len()) {
        true => Ok(ground),
        false => Err(Fault::damaged("its facts are malformed")),
    }
}
