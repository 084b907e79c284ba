//! Holding the workspace against the log of passes: build if that is needed, then ask for verdicts.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::load::Asked;
use super::project::Project;
use super::since::Revision;
use super::terms::terms;
use super::wanted::Wanted;
use crate::error::{Error, Result};
use crate::events;
use crate::measuring::collect::{Postponing, Prover, Session};
use crate::model::{EntityKind, Place, Request, SourceTree, Suite};
use crate::passes::Present;
use crate::passes::inventory::{BuildStamp, Checks};
use crate::passes::judgement::{Judgement, Question};
use crate::passes::log::{Log, Logs, Record};
use crate::passes::terms::Terms;
use crate::selecting::budget::Ownership;
use crate::selecting::changes::{self, Impact};
use crate::store::Stored;
use crate::toolchain::nextest::NextestOptions;
use crate::toolchain::secret;
use crate::toolchain::workspace::Workspace;

/// Which edits narrow a selection, if any do.
#[derive(Clone, Default)]
pub struct Changes {
    /// Those since each test last passed.
    pub changed: bool,
    /// Also those since this git revision.
    pub since: Option<String>,
    /// In a shard that records passes, only its own binaries are built.
    pub ownership: Option<Arc<Ownership>>,
}

impl Changes {
    pub fn narrows(&self) -> bool {
        self.changed || self.since.is_some()
    }
}

/// The workspace as it is now, beside the source that a collection describes.
pub struct SourceDiff<'a> {
    pub(super) project: &'a Project,
    pub(super) workspace: &'a Workspace,
    pub(super) stored: &'a Stored,
    nextest: NextestOptions,
    ownership: Option<Arc<Ownership>>,
    pub(super) stamp: BuildStamp,
    pub(super) then: SourceTree,
    pub now: Arc<SourceTree>,
    pub(super) present: Present,
    /// The inputs of the build that differ.
    pub changed_inputs: Vec<String>,
}

/// How the edits rank the tests.
pub struct Edits {
    /// How many files differ from the collection's.
    pub files: usize,
    /// The inputs of the build that differ.
    pub inputs: Vec<String>,
    /// Whether the hunks of the `impact` are all that makes the build differ.
    pub is_all_in_hunks: bool,
    pub impact: Impact,
    /// Whether only a build can tell which tests exist, and which are affected.
    pub needs_build: bool,
    /// Whether test binaries are still waiting to be built, so that all their tests count as affected.
    pub is_provisional: bool,
}

/// What a comparison builds, if it must build.
#[derive(Clone, Copy, PartialEq)]
pub enum Building {
    Everything,
    /// What it takes to give each test its verdict.
    ForVerdicts,
    /// The same, and the binaries whose tests are sure to run. The other test binaries may be left to
    /// the run, which builds them in waves.
    ForRun(Postponing),
}

pub struct Comparison {
    /// On the listed suite, or else on the stored one.
    pub judgement: Judgement,
    /// The tests that exist now, if they may be others than the stored ones.
    pub listed: Option<Suite>,
    /// If cargo was called.
    pub session: Option<Session>,
    /// If builds may be skipped, and an input of the build has changed.
    pub prover: Option<Prover>,
}

impl<'a> SourceDiff<'a> {
    /// Returns `None` if there is nothing to compare: the spectra are imported, or the source is
    /// away. That is an error if `changes` are asked for.
    pub fn find(
        project: &'a Project,
        stored: &'a Stored,
        changes: &Changes,
        nextest: Option<&NextestOptions>,
    ) -> Result<Option<Self>> {
        Self::find_in(project, stored, changes, nextest, None)
    }

    /// Like [`Self::find`], for source that may have been `scanned` already.
    pub fn find_in(
        project: &'a Project,
        stored: &'a Stored,
        changes: &Changes,
        nextest: Option<&NextestOptions>,
        scanned: Option<Arc<SourceTree>>,
    ) -> Result<Option<Self>> {
        let Some(mut then) = stored.source.clone() else {
            let error = Error::usage("imported spectra do not say which source they describe")
                .hint("`--changed` and `--since` need `cargo covrel collect`");
            return if changes.narrows() { Err(error) } else { Ok(None) };
        };
        let workspace = match changes.narrows() {
            true => Some(project.workspace()?),
            false => project.find_workspace()?,
        };
        let Some(workspace) = workspace else { return Ok(None) };
        let stamp = stored.stamp()?;
        let inputs = then.hashes.keys().map(String::as_str).filter(|path| stamp.names(path));
        let now = scanned.map_or_else(|| project.scan(inputs).map(Arc::new), Ok)?;
        then.unseal(&now, secret::key());
        let nextest = nextest.cloned().map_or_else(|| Wanted::default().nextest(project), Ok)?;
        let mut present = Present::new(workspace, &now, &nextest.config);
        let mut changed = present.changed_inputs(&stamp);
        changed
            .extend(then.paths_that_differ(&now).into_iter().filter(|path| stamp.depends_on(path)));
        let changed_inputs = changed.into_iter().map(str::to_owned).collect();
        Ok(Some(Self {
            project,
            workspace,
            stored,
            nextest,
            ownership: changes.ownership.clone(),
            stamp,
            then,
            now,
            present,
            changed_inputs,
        }))
    }

    /// The revision of `--since`, if there is one.
    pub fn revision(&self, changes: &Changes) -> Result<Option<Revision>> {
        let Some(name) = &changes.since else { return Ok(None) };
        Revision::find(name, self.workspace.root(), self.stored, &self.then, &self.now).map(Some)
    }

    /// Why a build may give other programs than the collection's, if it may.
    pub fn reason_to_build(&self) -> Option<String> {
        let reason = if let Some(path) = self.changed_inputs.first() {
            return Some(format!("`{path}` has changed"));
        } else if self.then.toolchain != self.now.toolchain {
            "the compiler or its flags have changed"
        } else if !self.stamp.is_settled {
            "the inputs of the last build are not all known"
        } else if !self.present.has_settings_of(&self.stamp) {
            "cargo's settings or a variable have changed"
        } else {
            return None;
        };
        Some(reason.to_owned())
    }

    /// The verdicts on the tests of `request`. It builds with instrumentation, unless nothing that a
    /// build reads has changed and the collection knows what the code is.
    pub fn compare(
        &mut self,
        request: &Request,
        nextest: &NextestOptions,
        revision: Option<&Revision>,
        must_list: bool,
        building: Building,
    ) -> Result<Comparison> {
        // A build script that runs for the first time can read a file that it does not name.
        let has_unrun_script =
            self.workspace.has_unrun_script() && !self.then.paths_that_differ(&self.now).is_empty();
        match self.reason_to_build() {
            Some(reason) => events::debug(format!("building, as {reason}")),
            None if must_list || has_unrun_script => events::debug("building, to list the tests"),
            None if self.stamp.has_skipped_binaries && building == Building::Everything => {
                events::debug("building, as test binaries were skipped");
            }
            None => {
                let judgement = self.judge_as_collected(&self.terms(None, false)?, revision)?;
                if !judgement.needs_build() {
                    return Ok(Comparison { judgement, listed: None, session: None, prover: None });
                }
                events::debug("building, to check passes that the collection has not seen");
            }
        }
        let prover = match building {
            Building::Everything => None,
            _ => Prover::new(self.workspace, request, nextest, self.stored, &mut self.present)?,
        };
        let Some(mut prover) = prover else {
            let source = SourceTree::clone(&self.now);
            let shelf = self.stored.shelf();
            let session = Session::build(self.workspace, request, nextest, source, None, shelf)?;
            return self.judge_session(session, None, revision);
        };
        if let Some(ownership) = &self.ownership {
            prover.leave_to_other_shards(|root| !ownership.has_binary(root));
        }
        let postponing = match building {
            Building::ForRun(postponing) => postponing,
            _ => Postponing::Never,
        };
        if let Building::ForRun(_) = building {
            let failed = self.stored.suite.tests.iter().filter(|test| test.failed());
            prover.expect_to_run(failed.map(|test| &test.name));
        }
        match prover.settle(self.workspace, postponing)? {
            Some(session) => self.judge_session(session, Some(prover), revision),
            None => {
                let (programs, suite) = prover.without_session(&self.stored.suite);
                self.present.programs = Some(programs);
                let terms = self.terms(Some(&suite), false)?;
                let logs = self.stored.logs()?;
                let judgement =
                    ask(&suite, logs, &Checks::new(), &terms, revision, &mut self.present);
                Ok(Comparison {
                    judgement,
                    listed: Some(suite),
                    session: None,
                    prover: Some(prover),
                })
            }
        }
    }

    /// The verdicts once a prover has built what it wants.
    pub fn resume(
        &mut self,
        mut prover: Prover,
        revision: Option<&Revision>,
    ) -> Result<Comparison> {
        let session = prover.build(self.workspace)?;
        self.judge_session(session, Some(prover), revision)
    }

    fn judge_session(
        &self,
        mut session: Session,
        prover: Option<Prover>,
        revision: Option<&Revision>,
    ) -> Result<Comparison> {
        let terms = self.terms(Some(&session.suite), false)?;
        let judgement = judge(self.project, &mut session, Some(self.stored), &terms, revision)?;
        let listed = Some(session.suite.clone());
        Ok(Comparison { judgement, listed, session: Some(session), prover })
    }

    /// The verdicts on the stored tests, if their code is still that of the collection.
    pub(super) fn judge_as_collected(
        &mut self,
        terms: &Terms,
        revision: Option<&Revision>,
    ) -> Result<Judgement> {
        let stored = self.stored;
        Ok(ask(
            &stored.suite,
            stored.logs()?,
            &stored.checks()?,
            terms,
            revision,
            &mut self.present,
        ))
    }

    /// Ranks the tests that the verdicts take, by where the source was edited.
    pub fn edits(&self, judgement: &Judgement, revision: Option<&Revision>) -> Result<Edits> {
        let suite = &self.stored.suite;
        let mut impact = Impact::new(suite);
        let hunks = self.hunks(&mut impact)?;
        let is_all_in_hunks = hunks.len() == self.changed_inputs.len()
            && self.then.toolchain == self.now.toolchain
            && self.stamp.is_settled
            && self.present.has_settings_of(&self.stamp);
        impact.hunks = hunks.into_values().flatten().collect();
        impact.add_verdicts(suite, judgement);
        revision.iter().for_each(|revision| revision.explain(suite, &mut impact));
        if !impact.hunks.is_empty() {
            impact.mark_edited(&self.stored.coverage(EntityKind::TestFunction)?);
        }
        let files = self.then.paths_that_differ(&self.now).len();
        let inputs = self.changed_inputs.clone();
        Ok(Edits {
            files,
            inputs,
            is_all_in_hunks,
            impact,
            needs_build: false,
            is_provisional: false,
        })
    }

    /// The edits to each changed input that is Rust, and was compiled. `impact` gets their words.
    pub(super) fn hunks(&self, impact: &mut Impact) -> Result<BTreeMap<String, Vec<Place>>> {
        let mut hunks = BTreeMap::new();
        for path in &self.changed_inputs {
            let Some((then, now)) = self.stored.text(path)?.zip(self.now.texts.get(path)) else {
                continue;
            };
            let Some(in_file) = changes::hunks(path, &then, now) else { continue };
            impact.words.extend(changes::edited_words(&[(path.clone(), then)].into(), &in_file));
            hunks.insert(path.clone(), in_file);
        }
        Ok(hunks)
    }

    /// For verdicts that may leave tests out.
    fn terms(&self, listed: Option<&Suite>, may_lack_tests: bool) -> Result<Terms> {
        let is_distrusted = self.project.is_distrusted()?;
        Ok(Terms { is_distrusted, ..self.unchecked_terms(listed, may_lack_tests)? })
    }

    /// Without the self-check, which builds.
    pub(super) fn unchecked_terms(
        &self,
        listed: Option<&Suite>,
        may_lack_tests: bool,
    ) -> Result<Terms> {
        let suites = [&self.stored.suite].into_iter().chain(listed);
        terms(self.project, &self.nextest, suites, may_lack_tests || self.stored.is_partial())
    }
}

/// The verdicts on the tests of a build. `stored` spares us reading the programs that it has checked.
pub fn judge(
    project: &Project,
    session: &mut Session,
    stored: Option<&Stored>,
    terms: &Terms,
    revision: Option<&Revision>,
) -> Result<Judgement> {
    let (logs, checks) = match stored {
        Some(stored) => (Arc::clone(stored.logs()?), stored.checks()?),
        None => (project.store()?.logs()?, Checks::new()),
    };
    Ok(ask(&session.suite, &logs, &checks, terms, revision, &mut session.present))
}

fn ask(
    suite: &Suite,
    logs: &Arc<Logs>,
    checks: &Checks,
    terms: &Terms,
    revision: Option<&Revision>,
    present: &mut Present,
) -> Judgement {
    let held = revision.map(|one| |log: &Log, record: &Record| one.held(log, record));
    let held_at_revision = held.as_ref().map(|held| held as _);
    Judgement::new(&Question { suite, logs, checks, terms, held_at_revision }, present)
}

/// What is built for `asked`, with all of its tests that the collection is about.
pub fn to_build(stored: &Stored, asked: &Asked) -> Request {
    let collected = stored.origin.request().unwrap_or(&asked.request);
    Request { build: asked.request.build.clone(), ..collected.clone() }
}
