//! From a collection of an earlier format to an inventory and records, with every private digest sealed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::format_2::{FactTable, OldFact, OldStamp, OldSubject};
use super::{Commits, OldCollection};
use crate::events;
use crate::model::{
    Access, Collection, Measured, Occasion, Outcome, Part, RunId, SourceTree, Test, TestId, digest,
};
use crate::passes::code;
use crate::passes::fact::{self, Fact, FactSet, MISSING, State, Subject};
use crate::passes::inventory::{BuildStamp, Check, Checks, Inventory};
use crate::passes::log::{Logs, Record, RecordKey, RecordTag};
use crate::passes::privacy::Privacy;
use crate::passes::spectra::Layout;
use crate::passes::writer::LogWriter;
use crate::store::{StoreError, WorkspaceInfo};
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::{git, secret, tracking};

/// Converts collections, with what the workspace tells of which values are private.
pub struct Converter<'a> {
    workspace: Option<&'a WorkspaceInfo>,
    tracked: Arc<BTreeSet<String>>,
    /// What git does not ignore, if there is a repository.
    unignored: Option<BTreeSet<String>>,
    /// The digest of the present compiler and flags, if that needs no key.
    public_toolchain: Option<String>,
}

pub struct Converted {
    pub inventory: Inventory,
    pub records: Logs,
    pub commits: Commits,
    pub has_private_source: bool,
}

/// The state of one collection's conversion.
struct Conversion<'a> {
    old: &'a OldCollection,
    /// When the source was read, and its plain digest.
    collected: Occasion,
    privacy: Privacy,
    layout: Layout,
    rules: Vec<Fact>,
    /// Whether cargo's configuration is still the one that the collection was built with.
    has_same_configuration: bool,
    has_private_source: bool,
}

impl<'a> Converter<'a> {
    pub fn new(workspace: Option<&'a WorkspaceInfo>) -> Self {
        let mut converter =
            Self { workspace, tracked: Arc::default(), unignored: None, public_toolchain: None };
        let Some(WorkspaceInfo { root, .. }) = workspace else { return converter };
        converter.tracked = Arc::new(tracking::tracked(root));
        if !converter.tracked.is_empty() {
            converter.unignored = events::survive("list the repository's files", git::files(root));
        }
        if let Some(config) = events::survive("read cargo's configuration", CargoConfig::load())
            && !config.has_private_flags(|_| false)
        {
            converter.public_toolchain =
                events::survive("identify the compiler", config.toolchain());
        }
        converter
    }

    /// `past` are the facts that were known at earlier commits.
    pub(super) fn convert(
        &self,
        old: OldCollection,
        past: &[(String, FactTable)],
    ) -> Result<Converted, StoreError> {
        let Collection { origin, suite, coverage, source } = &old.collection;
        let mut source =
            source.clone().ok_or_else(|| StoreError::damaged("it lacks its source"))?;
        source.tracked = Arc::clone(&self.tracked);
        source.has_private_flags = self.public_toolchain.as_ref() != Some(&source.toolchain);
        let source = Arc::new(source);
        let root = self.workspace.map(|workspace| workspace.root.clone()).unwrap_or_default();
        let mut privacy = Privacy::new(root, &source);
        let stamp = stamp(&old.fact_table.build, &source, &privacy);
        privacy.has_private_input = stamp.has_private_input;

        let measures = origin.request().map(|request| request.measures.clone()).unwrap_or_default();
        let entities = coverage.iter().map(|coverage| (coverage.kind, &coverage.entities[..]));
        // A test lost its facts when a rule took it, so those that have any have met the rules' files.
        let rules = self.workspace.iter().flat_map(|workspace| &workspace.rules);
        let rules = rules.map(|rule| {
            let patterns = rule.patterns();
            privacy.fact(Subject::Rule(patterns.to_vec()), Some(source.digest_of(patterns)))
        });
        let conversion = Conversion {
            old: &old,
            layout: Layout::new(entities, &source.texts, &measures),
            rules: rules.collect(),
            has_same_configuration: old.fact_table.build.configuration
                == Some(CargoConfig::digest()),
            has_private_source: source.has_private_part(),
            collected: Occasion {
                at: source.read_at.saturating_mul(1000),
                version: source.digest(),
            },
            privacy,
        };

        let mut suite = suite.clone();
        let mut writers = BTreeMap::<String, LogWriter>::new();
        let mut checks = Checks::new();
        let mut passes = Vec::new();
        for (id, test) in (0..).map(TestId::new).zip(&mut suite.tests) {
            let writer = writers.entry(test.name.binary.to_string()).or_default();
            let check = checks.entry(test.name.binary.to_string()).or_default();
            passes.extend(conversion.add_test(id, test, writer, check).map(|tag| (id, tag)));
        }
        let present = stamp.commit.iter().map(|commit| (commit, &old.fact_table));
        let commits = past.iter().map(|(commit, fact_table)| (commit, fact_table)).chain(present);
        let commits =
            commits.map(|(commit, fact_table)| (commit.clone(), held(&old, &passes, fact_table)));

        let Conversion { layout, has_private_source, .. } = conversion;
        let source = self.sealed(SourceTree::clone(&source), &stamp);
        Ok(Converted {
            records: writers
                .into_iter()
                .map(|(binary, writer)| (binary, writer.finish()))
                .collect(),
            commits: commits.collect(),
            inventory: Inventory { origin: origin.clone(), suite, source, layout, stamp, checks },
            has_private_source,
        })
    }

    /// Seals a source, and drops the files that git ignores and that nothing is known to read.
    fn sealed(&self, mut source: SourceTree, stamp: &BuildStamp) -> SourceTree {
        let rules = || self.workspace.iter().flat_map(|workspace| &workspace.rules);
        let counts = |path: &String| {
            self.unignored.as_ref().is_none_or(|unignored| unignored.contains(path))
                || stamp.names(path)
                || path.starts_with(".cargo/")
                || rules().any(|rule| rule.is_match(path))
        };
        source.hashes.retain(|path, _| counts(path));
        source.meanings.retain(|path, _| counts(path));
        let texts: BTreeSet<String> = source.texts.keys().cloned().collect();
        source.seal(|path| path.ends_with(".rs") && texts.contains(path), secret::key());
        source
    }
}

fn stamp(old: &OldStamp, source: &SourceTree, privacy: &Privacy) -> BuildStamp {
    let states = |digests: &BTreeMap<String, u64>, subject: fn(String) -> Subject| {
        let state = |name: &String, digest| privacy.fact(subject(name.clone()), Some(digest)).state;
        digests.iter().map(|(name, &digest)| (name.clone(), state(name, digest))).collect()
    };
    let mut stamp = BuildStamp {
        files: old.files.clone(),
        untold: states(&old.untold, |path| Subject::File { path, access: Access::Opened }),
        variables: states(&old.variables, Subject::Variable),
        configuration: old.configuration.map(|digest| State::new("", digest, true, secret::key())),
        included: BTreeMap::new(),
        has_skipped_binaries: false,
        has_private_input: false,
        is_settled: old.is_settled,
        commit: old.commit.clone(),
    };
    stamp.has_private_input = stamp.reads_private_input(source);
    stamp
}

/// The tags of those `passes` whose facts all held at the commit of `then`.
fn held(
    old: &OldCollection,
    passes: &[(TestId, RecordTag)],
    then: &FactTable,
) -> BTreeSet<RecordTag> {
    let held_then: BTreeSet<&OldFact> = then
        .facts
        .iter()
        .enumerate()
        .filter(|(position, _)| !then.outdated.contains(position))
        .map(|(_, fact)| fact)
        .collect();
    let did_hold: Vec<bool> =
        old.fact_table.facts.iter().map(|fact| held_then.contains(fact)).collect();
    passes
        .iter()
        .filter(|(test, _)| old.fact_sets[test.index()].iter().all(|&fact| did_hold[fact]))
        .map(|&(_, tag)| tag)
        .collect()
}

impl Conversion<'_> {
    /// Writes a test's records, and points the test to its spectrum. Returns the tag of its pass.
    fn add_test(
        &self,
        id: TestId,
        test: &mut Test,
        writer: &mut LogWriter,
        check: &mut Check,
    ) -> Option<RecordTag> {
        let outcome = test.outcome?;
        let facts = self.facts(id, writer, check);
        let has_failure_marker = self.old.fact_sets[id.index()]
            .iter()
            .any(|&fact| self.old.fact_table.facts[fact].subject == OldSubject::Failure);
        let has_failed = has_failure_marker || (facts.is_empty() && test.failed());

        let (mut occasion, is_current) = match test.measured.take() {
            Some(Measured { occasion, is_current, .. }) => {
                // A failure made the old spectrum count as not current, even on this very source.
                let has_failed_here = has_failed && occasion.version == self.collected.version;
                (occasion, is_current || has_failed_here)
            }
            None => (self.collected.clone(), false),
        };
        if self.has_private_source {
            occasion.version = SourceTree::sealed_version(&occasion.version, secret::key());
        }
        // The same file must give the same ids each time, and two collections must not share one.
        let run = RunId(digest(format!("{:?} {}", self.old.collection.origin, occasion.at)));
        check.records.insert(RecordKey::new(&test.name.test, run));

        let by_kind: Option<Vec<_>> = self
            .old
            .collection
            .coverage
            .iter()
            .map(|coverage| Some((coverage.kind, coverage.spectrum(id)?)))
            .collect();
        let spectra = by_kind.map(|by_kind| {
            let spectra = writer.spectra(&self.layout, by_kind);
            if is_current { spectra } else { spectra.incomplete() }
        });
        if spectra.is_some() {
            test.measured = Some(Measured { run, occasion: occasion.clone(), is_current });
        }
        let record = Record {
            test: test.name.test.clone(),
            run,
            occasion,
            seconds: test.seconds,
            outcome: match outcome {
                _ if has_failed => Outcome::Failed,
                Outcome::Failed => Outcome::Passed,
                passed => passed,
            },
            // It may have failed on the ordinary build since.
            is_retired: !has_failed && (facts.is_empty() || test.failed()),
            facts,
            spectra,
            causes: Vec::new(),
        };
        let tag = record.is_pass().then(|| record.tag());
        writer.push(record);
        tag
    }

    fn facts(&self, test: TestId, writer: &mut LogWriter, check: &mut Check) -> FactSet {
        let FactTable { facts, outdated, .. } = &self.old.fact_table;
        let positions = &self.old.fact_sets[test.index()];
        let is_set_by_user = |name: &str| {
            positions.iter().map(|&position| &facts[position]).any(|fact| {
                matches!(&fact.subject, OldSubject::Variable(known) if known == name)
                    && fact.state != MISSING
            })
        };
        let mut ids = Vec::new();
        for &position in positions {
            let Some(subject) = facts[position].subject.converted() else { continue };
            let digest = match &subject {
                // This was the value that the test got, and is now only cargo's in place of the user's.
                Subject::Code { part: Part::Variable(Some(name)), .. }
                    if self.has_same_configuration
                        && !code::is_public(name)
                        && is_set_by_user(name) =>
                {
                    MISSING
                }
                _ => facts[position].state,
            };
            let fact = self.privacy.fact(subject, Some(digest));
            if outdated.contains(&position) {
                check.broken.insert(fact::key(&fact.subject, fact.state));
            }
            ids.push(writer.fact(fact));
        }
        if !ids.is_empty() {
            ids.extend(self.rules.iter().map(|rule| writer.fact(rule.clone())));
        }
        ids.into_iter().collect()
    }
}
