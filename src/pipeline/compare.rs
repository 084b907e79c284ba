//! Compares the workspace with the log of passes: builds if that is needed, then asks for verdicts.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::load::Invocation;
use super::project::Project;
use super::since::Revision;
use super::suite_options::SuiteOptions;
use super::terms::{self, SelfCheck};
use crate::error::{Error, Result};
use crate::events;
use crate::measuring::collect::{Postponing, Prover, Session};
use crate::model::{EntityKind, Place, Request, SourceTree, Suite};
use crate::passes::Present;
use crate::passes::inventory::{BuildStamp, Checks};
use crate::passes::judgement::{Judgement, VerdictInputs};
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
    /// Take the tests that edits since their last pass can affect.
    pub changed: bool,
    /// Also take the tests that edits since this git revision can affect.
    pub since: Option<String>,
    /// The tests of this shard, if it records passes. Only their binaries are built.
    pub ownership: Option<Arc<Ownership>>,
    /// The present source, if an earlier step has scanned it already.
    pub scanned: Option<Arc<SourceTree>>,
}

impl Changes {
    /// Whether unaffected tests are left out.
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
    /// The source that the collection describes.
    pub(super) then: SourceTree,
    pub now: Arc<SourceTree>,
    pub(super) present: Present,
    /// The inputs of the build that differ between the two.
    pub changed_inputs: Vec<String>,
}

/// What has been edited since the collection, and how that ranks the tests.
pub struct EditSummary {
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
pub enum BuildMode {
    Everything,
    /// Only what it takes to give each test its verdict.
    ForVerdicts,
    /// What the verdicts need, and the binaries whose tests are sure to run. The other test
    /// binaries may be left to the run, which builds them in waves.
    ForRun(Postponing),
}

pub struct ComparisonOutcome {
    /// The verdicts on the `listed` suite, or else on the stored one.
    pub judgement: Judgement,
    /// The tests that exist now, if they may differ from the stored ones.
    pub listed: Option<Suite>,
    /// The instrumented build, if cargo was called.
    pub session: Option<Session>,
    /// The prover, if an input of the build has changed and binaries may be skipped.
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
        let Some(mut then) = stored.source.clone() else {
            if changes.narrows() {
                return Err(Error::usage("imported spectra do not say which source they describe")
                    .hint("`--changed` and `--since` need `cargo covrel collect`"));
            }
            return Ok(None);
        };
        if !changes.narrows() && project.find_workspace()?.is_none() {
            return Ok(None);
        }
        let workspace = project.workspace()?;
        let stamp = stored.stamp()?;
        let now = match &changes.scanned {
            Some(source) => Arc::clone(source),
            None => {
                let paths = then.hashes.keys().map(String::as_str);
                Arc::new(project.scan(paths.filter(|path| stamp.names(path)))?)
            }
        };
        then.unseal(&now, secret::key());
        let nextest = match nextest {
            Some(nextest) => nextest.clone(),
            None => SuiteOptions::default().nextest(project)?,
        };

        let mut present = Present::new(workspace, &now, &nextest.config);
        let mut changed = present.changed_inputs(&stamp);
        let edited = then.paths_that_differ(&now);
        changed.extend(edited.into_iter().filter(|path| stamp.depends_on(path)));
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

    /// Why a build may give other programs than the collection's, or `None` if it cannot.
    pub fn reason_to_build(&self) -> Option<String> {
        if let Some(path) = self.changed_inputs.first() {
            return Some(format!("`{path}` has changed"));
        }
        let reason = if self.then.toolchain != self.now.toolchain {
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

    /// Gives the verdicts on the tests of `request`. That takes an instrumented build, unless
    /// nothing that a build reads has changed and the collection knows what the code is.
    /// `must_list` says that the collection may lack tests, which only a build can list.
    pub fn compare(
        &mut self,
        request: &Request,
        nextest: &NextestOptions,
        revision: Option<&Revision>,
        must_list: bool,
        build_mode: BuildMode,
    ) -> Result<ComparisonOutcome> {
        if let Some(judgement) = self.judge_without_build(revision, must_list, build_mode)? {
            return Ok(ComparisonOutcome { judgement, listed: None, session: None, prover: None });
        }
        let prover = match build_mode {
            BuildMode::Everything => None,
            _ => Prover::new(self.workspace, request, nextest, self.stored, &mut self.present)?,
        };
        if let Some(prover) = prover {
            return self.judge_with_prover(prover, revision, build_mode);
        }
        let source = SourceTree::clone(&self.now);
        let shelf = self.stored.shelf();
        let session = Session::build(self.workspace, request, nextest, source, None, shelf)?;
        self.judge_session(session, None, revision)
    }

    /// Returns `None`, and logs why, if the verdicts need a build.
    fn judge_without_build(
        &mut self,
        revision: Option<&Revision>,
        must_list: bool,
        build_mode: BuildMode,
    ) -> Result<Option<Judgement>> {
        // A build script that runs for the first time can read a file that it does not name.
        let has_unrun_script =
            self.workspace.has_unrun_script() && !self.then.paths_that_differ(&self.now).is_empty();
        if let Some(reason) = self.reason_to_build() {
            events::debug(format!("building, as {reason}"));
        } else if must_list || has_unrun_script {
            events::debug("building, to list the tests");
        } else if self.stamp.has_skipped_binaries && build_mode == BuildMode::Everything {
            events::debug("building, as test binaries were skipped");
        } else {
            let terms = self.terms(None, false, SelfCheck::Required)?;
            let judgement = self.judge_as_collected(&terms, revision)?;
            if !judgement.needs_build() {
                return Ok(Some(judgement));
            }
            events::debug("building, to check passes that the collection has not seen");
        }
        Ok(None)
    }

    /// Builds only the binaries that `prover` cannot prove unchanged.
    fn judge_with_prover(
        &mut self,
        mut prover: Prover,
        revision: Option<&Revision>,
        build_mode: BuildMode,
    ) -> Result<ComparisonOutcome> {
        if let Some(ownership) = &self.ownership {
            prover.leave_to_other_shards(|root| !ownership.has_binary(root));
        }
        let postponing = match build_mode {
            BuildMode::ForRun(postponing) => {
                let failed = self.stored.suite.tests.iter().filter(|test| test.failed());
                prover.expect_to_run(failed.map(|test| &test.name));
                postponing
            }
            BuildMode::Everything | BuildMode::ForVerdicts => Postponing::Never,
        };
        if let Some(session) = prover.settle(self.workspace, postponing)? {
            return self.judge_session(session, Some(prover), revision);
        }

        // Cargo had nothing to do, so the witnesses say which programs and tests there are.
        let (programs, suite) = prover.without_session(&self.stored.suite);
        self.present.programs = Some(programs);
        let terms = self.terms(Some(&suite), false, SelfCheck::Required)?;
        let logs = self.stored.logs()?;
        let judgement = ask(&suite, logs, &Checks::new(), &terms, revision, &mut self.present);
        Ok(ComparisonOutcome {
            judgement,
            listed: Some(suite),
            session: None,
            prover: Some(prover),
        })
    }

    /// Builds what `prover` wants for the next wave, and gives the verdicts that follow.
    pub fn resume(
        &mut self,
        mut prover: Prover,
        revision: Option<&Revision>,
    ) -> Result<ComparisonOutcome> {
        let session = prover.build(self.workspace)?;
        self.judge_session(session, Some(prover), revision)
    }

    fn judge_session(
        &self,
        mut session: Session,
        prover: Option<Prover>,
        revision: Option<&Revision>,
    ) -> Result<ComparisonOutcome> {
        let terms = self.terms(Some(&session.suite), false, SelfCheck::Required)?;
        let judgement = judge(self.project, &mut session, Some(self.stored), &terms, revision)?;
        let listed = Some(session.suite.clone());
        Ok(ComparisonOutcome { judgement, listed, session: Some(session), prover })
    }

    /// Gives the verdicts on the stored tests, assuming that their code is still that of the
    /// collection.
    pub(super) fn judge_as_collected(
        &mut self,
        terms: &Terms,
        revision: Option<&Revision>,
    ) -> Result<Judgement> {
        let logs = self.stored.logs()?;
        let checks = self.stored.checks()?;
        Ok(ask(&self.stored.suite, logs, &checks, terms, revision, &mut self.present))
    }

    /// Ranks the tests that the verdicts take, by where the source was edited.
    pub fn edits(&self, judgement: &Judgement, revision: Option<&Revision>) -> Result<EditSummary> {
        let suite = &self.stored.suite;
        let mut impact = Impact::new(suite);
        let hunks = self.hunks(&mut impact)?;
        let is_all_in_hunks = hunks.len() == self.changed_inputs.len()
            && self.then.toolchain == self.now.toolchain
            && self.stamp.is_settled
            && self.present.has_settings_of(&self.stamp);
        impact.hunks = hunks.into_values().flatten().collect();
        impact.add_verdicts(suite, judgement);
        if let Some(revision) = revision {
            revision.explain(suite, &mut impact);
        }
        if !impact.hunks.is_empty() {
            impact.mark_edited(&self.stored.coverage(EntityKind::TestFunction)?);
        }
        Ok(EditSummary {
            files: self.then.paths_that_differ(&self.now).len(),
            inputs: self.changed_inputs.clone(),
            is_all_in_hunks,
            impact,
            needs_build: false,
            is_provisional: false,
        })
    }

    /// The hunks of each changed input that is Rust and was compiled. The words in them are added
    /// to `impact`.
    pub(super) fn hunks(&self, impact: &mut Impact) -> Result<BTreeMap<String, Vec<Place>>> {
        let mut hunks = BTreeMap::new();
        for path in &self.changed_inputs {
            let Some(then) = self.stored.text(path)? else { continue };
            let Some(now) = self.now.texts.get(path) else { continue };
            let Some(in_file) = changes::hunks(path, &then, now) else { continue };
            impact.words.extend(changes::edited_words(&[(path.clone(), then)].into(), &in_file));
            hunks.insert(path.clone(), in_file);
        }
        Ok(hunks)
    }

    /// The terms for the stored tests and the `listed` ones. See [`terms::gather`].
    pub(super) fn terms(
        &self,
        listed: Option<&Suite>,
        may_lack_tests: bool,
        self_check: SelfCheck,
    ) -> Result<Terms> {
        let suites = std::iter::once(&self.stored.suite).chain(listed);
        let may_lack_tests = may_lack_tests || self.stored.is_partial();
        terms::gather(self.project, &self.nextest, suites, may_lack_tests, self_check)
    }
}

/// Gives the verdicts on the tests of a build. The programs that `stored` has checked are not read
/// again.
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
    let held = revision.map(|revision| |log: &Log, record: &Record| revision.held(log, record));
    let held_at_revision = held.as_ref().map(|held| held as _);
    Judgement::new(&VerdictInputs { suite, logs, checks, terms, held_at_revision }, present)
}

/// The request to build: the build that the command asks for, with the filter and measures of the
/// collection. A narrower filter on the command line must not drop tests from the store.
pub fn to_build(stored: &Stored, invocation: &Invocation) -> Request {
    let collected = stored.origin.request().unwrap_or(&invocation.request);
    Request { build: invocation.request.build.clone(), ..collected.clone() }
}
