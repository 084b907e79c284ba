//! Holding the workspace against what a collection describes.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;

use super::load::Asked;
use super::project::Project;
use crate::error::{Error, Result};
use crate::measuring::collect::Session;
use crate::model::{
    Access, EntityKind, Evidence, Ground, Place, Request, SourceTree, Subject, Suite,
};
use crate::selecting::changes::{self, Impact, InputRule, Present};
use crate::selecting::rules;
use crate::store::Stored;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::git;
use crate::toolchain::nextest_config::NextestConfig;
use crate::toolchain::workspace::Workspace;

/// Stands for a path, among the causes of an estimate.
pub const BUILD_SETTINGS: &str = "cargo's settings and variables";

/// Which edits narrow a selection, if any do.
#[derive(Clone, Default)]
pub struct Changes {
    /// Those since each test last passed.
    pub changed: bool,
    /// Also those since this git revision.
    pub since: Option<String>,
}

impl Changes {
    pub fn narrows(&self) -> bool {
        self.changed || self.since.is_some()
    }
}

/// The workspace as it is now, beside a collection.
pub struct Drift<'a> {
    project: &'a Project,
    workspace: &'a Workspace,
    stored: &'a Stored,
    then: &'a SourceTree,
    ground: Ground,
    present: Present,
    pub now: SourceTree,
}

pub struct Edits {
    /// How many files differ from the collection's.
    pub files: usize,
    pub impact: Impact,
    /// Whether only a build can tell which tests exist, and which are affected.
    pub needs_build: bool,
}

/// What [`Drift::compare`] finds.
pub struct Comparison {
    pub edits: Edits,
    /// If a build was needed.
    pub session: Option<Session>,
    pub evidence: Evidence,
    /// For each fact, whether it makes its tests run.
    pub broken: Vec<bool>,
}

impl<'a> Drift<'a> {
    /// Returns `None` if there is nothing to compare: the spectra are imported, or the source is
    /// away. That is an error if `changes` are asked for.
    pub fn find(
        project: &'a Project,
        stored: &'a Stored,
        changes: &Changes,
        nextest: Option<&NextestConfig>,
    ) -> Result<Option<Self>> {
        let Some(then) = &stored.source else {
            let error = Error::usage("imported spectra do not say which source they describe")
                .hint("`--changed` and `--since` need `cargo covrel collect`");
            return if changes.narrows() { Err(error) } else { Ok(None) };
        };
        let workspace = match changes.narrows() {
            true => Some(project.workspace()?),
            false => project.find_workspace()?,
        };
        let Some(workspace) = workspace else { return Ok(None) };
        let (now, ground) = std::thread::scope(|scope| {
            let ground = scope.spawn(|| stored.ground());
            (project.scan(Some(then)), ground.join())
        });
        let (now, ground) =
            (now?, ground.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        let present = match nextest {
            Some(config) => Present::new(workspace, &now, config),
            None => {
                Present::new(workspace, &now, &NextestConfig::load(workspace.root(), None, None)?)
            }
        };
        Ok(Some(Self { project, workspace, stored, then, ground, present, now }))
    }

    /// The inputs of the build that differ.
    pub fn code(&mut self) -> Vec<String> {
        let (stamp, files) = (&self.ground.build, &mut self.present.files);
        let edited = self.then.paths_that_differ(&self.now).into_iter();
        let untold = stamp
            .untold
            .iter()
            .filter(|(path, state)| files.state(path.as_ref(), Access::Opened) != **state);
        let all = edited
            .filter(|path| stamp.depends_on(path))
            .chain(untold.map(|(path, _)| path.as_str()));
        BTreeSet::from_iter(all).into_iter().map(str::to_owned).collect()
    }

    /// Whether a build may give other programs, though its files are the same.
    pub fn builds_otherwise(&self) -> bool {
        self.then.toolchain != self.now.toolchain
            || !self.ground.build.is_settled
            || !self.present.has_settings_of(&self.ground.build, CargoConfig::digest())
    }

    /// Which tests the edits seem to affect, as far as that shows without a build.
    pub fn estimate(mut self, since: Option<&str>) -> Result<Edits> {
        let (stored, code) = (self.stored, self.code());
        let mut impact = Impact::new(&stored.suite);
        let mut broken = self.present.broken(&self.ground);
        // These would take every test of their kind for any edit, which ranks nothing.
        let is_blind =
            |subject: &Subject| matches!(subject, Subject::Source(_) | Subject::Repository);
        let facts = self.ground.facts.iter().zip(&mut broken);
        let blind = Vec::from_iter(
            facts.map(|(fact, broken)| is_blind(&fact.subject) && std::mem::take(broken)),
        );
        let has_any = |facts: &[bool]| facts.contains(&true);
        if has_any(&broken) || has_any(&blind) || since.is_some() {
            let evidence = stored.evidence(self.ground.clone())?;
            since.map_or(Ok(()), |revision| {
                self.add_since(revision, None, &mut broken, &mut impact)
            })?;
            impact.add_facts(&evidence, &broken);
            let mut unseen = Impact::new(&stored.suite);
            unseen.add_facts(&evidence, &blind);
            unseen.causes.into_iter().for_each(|own| {
                impact.explain(&own.path, &own.why, true, Vec::from_iter(own.reached))
            });
        }

        let mut hunks = self.hunks(&code, &mut impact)?;
        let functions = (!hunks.is_empty()).then(|| stored.functions()).transpose()?;
        // A doc comment is no code, but can hold a new doctest.
        let has_doctests = stored.origin.request().is_some_and(|own| own.build.doctests);
        let mut needs_listing = !stored.origin.missing_shards().is_empty()
            || self.then.toolchain != self.now.toolchain
            || has_doctests && !code.is_empty();
        if !self.present.has_settings_of(&self.ground.build, CargoConfig::digest()) {
            needs_listing = true;
            let why = "are not those of the collection; it takes a build to tell what that changes";
            impact.explain(BUILD_SETTINGS, why, true, stored.suite.ids().collect());
        }
        for path in &code {
            let own = hunks.remove(path);
            let is_same =
                self.then.meaning(path).is_some_and(|then| Some(then) == self.now.meaning(path));
            if is_same || own.as_ref().is_some_and(Vec::is_empty) {
                impact.explain(path, "has other comments or layout", false, Vec::new());
                continue;
            }
            needs_listing = true;
            let found =
                own.as_ref().zip(functions.as_ref()).map(|(own, all)| Impact::executing(all, own));
            let (tests, is_inside) = found.unwrap_or_default();
            // A build script may be watching the directory that it is in, and most never read it.
            if !self.ground.build.names(path) {
                continue;
            }
            if !is_inside {
                impact.is_open = true;
                let why = "can change any code; it takes a build to tell which";
                impact.explain(path, why, true, stored.suite.ids().collect());
            }
            impact.add(path, "has edits in functions", false, tests);
            impact.hunks.extend(own.into_iter().flatten());
        }
        functions.iter().for_each(|[_, of_tests]| impact.mark_edited(of_tests));

        let changed = self.then.paths_that_differ(&self.now);
        impact.add_rules(&stored.suite, &self.rules(None, needs_listing)?, &changed);
        for path in &changed {
            let is_input = self.ground.build.depends_on(path);
            let why = if is_input { "may be read by a build script" } else { "is read by no test" };
            impact.explain(path, why, false, Vec::new());
        }
        Ok(Edits { files: changed.len(), impact, needs_build: needs_listing })
    }

    /// Which tests would meet other code or files than when they last passed. It builds with
    /// instrumentation, unless nothing that a build reads has changed.
    pub fn compare(mut self, asked: &Asked, since: Option<&str>) -> Result<Comparison> {
        let (stored, code) = (self.stored, self.code());
        let needs_build = !code.is_empty()
            || !stored.origin.missing_shards().is_empty()
            || self.builds_otherwise()
            || self.workspace.has_unrun_script()
                && !self.then.paths_that_differ(&self.now).is_empty();
        // A wrong revision should show before a build is spent on it.
        since.map(|revision| git::commit(self.workspace.root(), revision)).transpose()?;
        let request = to_build(stored, asked);
        let session = needs_build
            .then(|| Session::build(self.workspace, &request, &asked.nextest, self.now.clone()));
        let mut session = session.transpose()?;

        let mut broken =
            session.as_mut().map_or(&mut self.present, |own| &mut own.present).broken(&self.ground);
        let mut impact = Impact::new(&stored.suite);
        if let Some(revision) = since {
            self.add_since(
                revision,
                session.as_mut().map(|own| &mut own.present),
                &mut broken,
                &mut impact,
            )?;
        }
        let changed = self.then.paths_that_differ(&self.now);
        let rules = self.rules(session.as_ref().map(|own| &own.suite), false)?;
        impact.hunks = self.hunks(&code, &mut impact)?.into_values().flatten().collect();
        let mut evidence = stored.evidence(self.ground)?;
        if let Some(listed) = session.as_ref().map(|session| &session.suite) {
            // What is gone, or was not built, is no cause of anything.
            let tests = stored.suite.tests.iter().zip(&mut evidence.of_tests);
            tests
                .filter(|(test, _)| listed.find(&test.name).is_none())
                .for_each(|(_, own)| *own = None);
        }
        impact.add_facts(&evidence, &broken);
        impact.add_unproven(&stored.suite, &evidence);
        impact.add_rules(&stored.suite, &rules, &changed);
        if !impact.hunks.is_empty() {
            impact.mark_edited(&stored.coverage(EntityKind::TestFunction)?);
        }
        let edits = Edits { files: changed.len(), impact, needs_build: false };
        Ok(Comparison { edits, session, evidence, broken })
    }

    /// The edits to each of these files that is Rust, and was compiled. `impact` gets their words.
    fn hunks(&self, files: &[String], impact: &mut Impact) -> Result<BTreeMap<String, Vec<Place>>> {
        let texts = if files.is_empty() { BTreeMap::new() } else { self.stored.texts()? };
        let hunks = files.iter().filter_map(|path| {
            Some((path.clone(), changes::hunks(path, texts.get(path)?, self.now.texts.get(path)?)?))
        });
        let hunks = BTreeMap::from_iter(hunks);
        impact.words.extend(hunks.values().flat_map(|own| changes::edited_words(&texts, own)));
        Ok(hunks)
    }

    /// A rule can be about tests that are new, or that a part of the suite lacks.
    fn rules(&self, listed: Option<&Suite>, may_lack_tests: bool) -> Result<Vec<InputRule>> {
        let config = self.project.config()?;
        if config.inputs()?.is_empty() {
            return Ok(Vec::new());
        }
        let mut suite = self.stored.suite.clone();
        suite.tests.extend(listed.iter().flat_map(|own| own.tests.clone()));
        suite.tests.sort_by(|a, b| a.name.cmp(&b.name));
        suite.tests.dedup_by(|a, b| a.name == b.name);
        suite.binaries.extend(self.workspace.binaries());
        let suite = Suite::new(suite.tests, suite.binaries, suite.packages);
        rules::inputs(config, &suite, may_lack_tests || self.stored.is_partial())
    }

    /// Adds the edits since `revision` that tests have already passed on.
    fn add_since(
        &mut self,
        revision: &str,
        built: Option<&mut Present>,
        broken: &mut [bool],
        impact: &mut Impact,
    ) -> Result<()> {
        let (root, stored) = (self.workspace.root(), self.stored);
        let commit = git::commit(root, revision)?;
        if self.ground.build.commit.as_ref().is_some_and(|own| git::is_ancestor(root, own, &commit))
        {
            return Ok(());
        }
        let older = git::older_files(root, &commit)?;
        let paths = Vec::from_iter(older.iter().map(|(path, _)| path.clone()));
        let paths = Vec::from_iter(paths.iter().map(String::as_str));
        impact.add_rules(&stored.suite, &self.rules(None, true)?, &paths);
        let base = changes::with_older_files(&self.now, older)?;
        let facts = self.ground.facts.iter().zip(broken);

        if let Some(past) = stored.ground_at(&commit)? {
            let held = past.facts.iter().enumerate().filter(|(at, _)| !past.outdated.contains(at));
            let held = BTreeSet::from_iter(held.map(|(_, fact)| (&fact.subject, fact.state)));
            let present = built.unwrap_or(&mut self.present);
            for (fact, broken) in facts {
                let state = present.state(&fact.subject).unwrap_or(fact.state);
                *broken |= !held.contains(&(&fact.subject, state));
            }
            return Ok(());
        }
        let is_edited = |path: &str| paths.iter().any(|own| Utf8Path::new(own).starts_with(path));
        for (fact, broken) in facts {
            *broken |= match &fact.subject {
                Subject::File { path, access: Access::Opened } => is_edited(path),
                Subject::File { path, .. } => paths.contains(&path.as_str()),
                Subject::Source(_) => !paths.is_empty(),
                _ => false,
            };
        }
        let is_unseen = |path: &&str| base.hashes.get(*path) != self.then.hashes.get(*path);
        for path in
            paths.into_iter().filter(is_unseen).filter(|path| self.ground.build.depends_on(path))
        {
            let why =
                format!("has changed since `{revision}`, whose code the store has never seen");
            impact.add(path, &why, true, stored.suite.ids().collect());
        }
        Ok(())
    }
}

/// What is built for `asked`, with all of its tests that the collection is about.
pub fn to_build(stored: &Stored, asked: &Asked) -> Request {
    let own = stored.origin.request().unwrap_or(&asked.request);
    Request { build: asked.request.build.clone(), ..own.clone() }
}
