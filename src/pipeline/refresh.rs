//! Refresh: collecting what is missing, and dealing with edits as the command needs.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use super::compare::{self, Building, Changes, Comparison, Edits, SourceDiff};
use super::estimate::estimate;
use super::execute::{self, Ran};
use super::load::{Asked, Held};
use super::project::Project;
use super::record;
use crate::error::{Error, Result};
use crate::events::{self, Stage};
use crate::measuring::collect::{CollectOptions, Due, Prover, Session};
use crate::model::{SourceTree, Suite, TestName, Urgency};
use crate::passes::judgement::{Case, Judgement};
use crate::store::{Rank, Stored};
use crate::text;
use crate::toolchain::nextest;

/// What a command does about edits since the collection.
#[derive(Clone, Copy)]
pub enum Freshness<'a> {
    /// It runs tests, so it allows for them: new and affected tests come first.
    Allowing(&'a Changes, Building),
    /// It describes the suite. What was collected on demand is renewed, and of the rest it warns.
    Describing,
    /// It reports on the present source, so it runs the tests that have no spectrum of that.
    Reporting,
}

pub struct Fresh {
    pub stored: Stored,
    /// Only if the command allows for them.
    pub edits: Option<Edits>,
    /// The tests that exist now, if they may be others than the stored ones.
    pub listed: Option<Suite>,
    /// Only if the command allows for edits.
    pub verdicts: Option<Verdicts>,
    /// Why the spectra may not be of the code that the user sees.
    pub caveats: Vec<String>,
}

/// What a command that may run tests has found out about them.
pub struct Verdicts {
    pub judgement: Judgement,
    /// The instrumented build, if it took one.
    pub session: Option<Session>,
    /// What has decided on the binaries that are not built, if some are not.
    pub prover: Option<Prover>,
    pub source: Arc<SourceTree>,
    /// The tests that had no pass until this command collected them. `--changed` takes those too.
    pub just_collected: BTreeSet<TestName>,
}

impl Verdicts {
    /// For each test of a suite, whether `--changed` takes it.
    pub fn taken(&self, suite: &Suite) -> Vec<bool> {
        let is_taken = |name| {
            self.judgement.find(name).is_some_and(Case::must_run)
                || self.just_collected.contains(name)
        };
        suite.tests.iter().map(|test| is_taken(&test.name)).collect()
    }
}

pub fn refresh(
    project: &Project,
    asked: &Asked,
    held: Held,
    freshness: Freshness<'_>,
) -> Result<Fresh> {
    let _timer = Stage::Refresh.start();
    let (stored, just_collected) = match held {
        Held::Found(stored) => (stored, None),
        Held::New(stored, tests) => (stored, Some(tests)),
        missing => {
            let (stored, ran) = complete(project, asked, missing, Due::WithoutPassOrSpectrum)?;
            (stored, Some(ran.names()))
        }
    };
    let fresh = match freshness {
        Freshness::Allowing(changes, building) => {
            allow_for_edits(project, asked, stored, changes, Start::Anew(building), just_collected)?
        }
        _ if just_collected.is_some() => Fresh::new(stored, &[]),
        _ => renew(project, asked, stored, matches!(freshness, Freshness::Reporting))?,
    };
    fresh.caveats.iter().for_each(events::warn);
    Ok(fresh)
}

/// For the next wave of a run: builds what the prover wants, and gives the verdicts that follow.
pub fn resume(
    project: &Project,
    asked: &Asked,
    stored: Stored,
    changes: &Changes,
    prover: Prover,
) -> Result<Fresh> {
    let _timer = Stage::Refresh.start();
    allow_for_edits(project, asked, stored, changes, Start::From(Box::new(prover)), None)
}

/// Warns a command that only reads of what [`Fresh::caveats`] would hold.
pub fn warn_if_stale(project: &Project, stored: &Stored) -> Result<()> {
    let _timer = Stage::Refresh.start();
    let diff = SourceDiff::find(project, stored, &Changes::default(), None)?;
    let edited = diff.map(|diff| diff.changed_inputs).unwrap_or_default();
    caveats(stored, &edited).iter().for_each(events::warn);
    if edited.is_empty() && stored.source.is_some() && stored.stamp()?.has_skipped_binaries {
        events::warn(
            "some test binaries were not built after the last edit, so code that only they have is \
             missing; `cargo covrel collect --changed` builds them",
        );
    }
    Ok(())
}

pub fn caveats(stored: &Stored, edited: &[String]) -> Vec<String> {
    let edits = "lines and counts are those of the last collection; \
        `cargo covrel collect --changed` takes in the edits to";
    let tests = "these tests have not run since edits that affect them; \
        `cargo covrel collect --changed` runs them";
    let caveats = [caveat(edits, edited), caveat(tests, &stored.outdated())];
    shards_caveat(stored).into_iter().chain(caveats.into_iter().flatten()).collect()
}

fn shards_caveat(stored: &Stored) -> Option<String> {
    let text = "the store lacks these shards; `cargo covrel merge` joins them";
    caveat(text, &stored.origin.missing_shards())
}

fn caveat(text: &str, items: &[impl Display]) -> Option<String> {
    (!items.is_empty()).then(|| format!("{text}:{}", text::some_of(items)))
}

impl Fresh {
    fn new(stored: Stored, edited: &[String]) -> Self {
        Self {
            caveats: caveats(&stored, edited),
            stored,
            edits: None,
            listed: None,
            verdicts: None,
        }
    }
}

/// Makes the collection that the store lacks. Of its tests only those run that are `due`.
pub fn complete(project: &Project, asked: &Asked, held: Held, due: Due) -> Result<(Stored, Ran)> {
    let store = project.store()?;
    let seed = match held {
        Held::Found(stored) | Held::New(stored, _) => return Ok((stored, Ran::NOTHING)),
        // A path that was typed and is not there is more likely a slip than a wish to collect.
        Held::Nothing if project.names_store() => return Err(store.missing()),
        Held::Nothing if store.path().exists() => {
            events::note("this worktree has no collection yet, so what has no pass runs once");
            None
        }
        Held::Nothing => {
            events::note("nothing is recorded yet, so the whole suite runs once");
            None
        }
        Held::Other { gap, .. } if project.find_workspace()?.is_none() || !store.is_writable() => {
            return Err(Error::usage(format!("the store `{}` was collected {gap}", store.path()))
                .hint("leave out the flags that differ; to collect what is missing takes a workspace, and a store that can be written"));
        }
        Held::Other { gap, seed } => {
            events::note(format!("the store was collected {gap}, so what is missing runs once"));
            seed
        }
    };
    let source = project.scan([])?;
    let workspace = project.workspace()?;
    let session =
        Session::build(workspace, &asked.request, &asked.nextest, source, None, store.shelf()?)?;
    let options = CollectOptions { on_demand: true, ..Default::default() };
    let collected = execute::collection(project, session, seed.as_ref(), due, options)?;
    let ran = Ran::of(&collected);
    Ok((record::collection(project, &collected.update, Rank::Latest)?, ran))
}

enum Start {
    Anew(Building),
    From(Box<Prover>),
}

fn allow_for_edits(
    project: &Project,
    asked: &Asked,
    stored: Stored,
    changes: &Changes,
    start: Start,
    just_collected: Option<BTreeSet<TestName>>,
) -> Result<Fresh> {
    let nextest = Some(&asked.nextest);
    let scanned = match &start {
        Start::Anew(_) => None,
        Start::From(prover) => Some(Arc::clone(&prover.source)),
    };
    let Some(mut diff) = SourceDiff::find_in(project, &stored, changes, nextest, scanned)? else {
        return Ok(Fresh::new(stored, &[]));
    };
    let revision = diff.revision(changes)?;
    let revision = revision.as_ref();
    let (mut edits, Comparison { judgement, listed, session, prover }) = if changes.narrows() {
        let request = compare::to_build(&stored, asked);
        let must_list = !stored.origin.missing_shards().is_empty();
        let comparison = match start {
            Start::Anew(building) => {
                diff.compare(&request, &asked.nextest, revision, must_list, building)?
            }
            Start::From(prover) => diff.resume(*prover, revision)?,
        };
        (diff.edits(&comparison.judgement, revision)?, comparison)
    } else {
        // The ordinary build is the one that will run, and a ranking is not worth a second.
        let (edits, judgement) = estimate(&mut diff, None)?;
        (edits, Comparison { judgement, listed: None, session: None, prover: None })
    };
    edits.is_provisional = prover.as_ref().is_some_and(|prover| !prover.waiting().is_empty());
    let source = diff.now;

    let just_collected = just_collected.filter(|_| changes.changed && revision.is_none());
    let just_collected = just_collected.unwrap_or_default();
    if !just_collected.is_empty() {
        events::note("the tests that have just been collected had no pass, so they are affected");
        for test in just_collected.iter().filter_map(|name| stored.suite.find(name)) {
            edits.impact.tests[test.index()] = Some(Urgency::AFFECTED);
        }
    }
    let listed = match listed {
        None if edits.needs_build => {
            Some(nextest::list(project.workspace()?, &asked.request, &asked.nextest)?)
        }
        listed => listed,
    };
    // The tests whose spectra are out of date are among the affected, so they need no caveat.
    let caveats = shards_caveat(&stored).into_iter().collect();
    let verdicts = Some(Verdicts { judgement, session, prover, source, just_collected });
    Ok(Fresh { stored, edits: Some(edits), listed, verdicts, caveats })
}

/// Gives each test its spectrum of the present source: from the log, or else by running it.
fn renew(project: &Project, asked: &Asked, mut stored: Stored, is_report: bool) -> Result<Fresh> {
    let nextest = Some(&asked.nextest);
    let Some(mut diff) = SourceDiff::find(project, &stored, &Changes::default(), nextest)? else {
        let mut fresh = Fresh::new(stored, &[]);
        if is_report && fresh.stored.source.is_some() {
            let caveat =
                "there is no workspace here, so the report is of the source that was collected";
            fresh.caveats.push(caveat.to_owned());
        }
        return Ok(fresh);
    };
    let store = project.store()?;
    let on_demand = stored.origin.is_on_demand();
    // A collection that `run --changed` has renewed may lack entities until all its binaries are built.
    let is_owed = on_demand || diff.stamp.has_skipped_binaries && diff.changed_inputs.is_empty();
    if !(is_report || is_owed && store.is_writable()) {
        let edited = diff.changed_inputs;
        return Ok(Fresh::new(stored, &edited));
    }

    let workspace = project.workspace()?;
    let request = stored.label().request_among(&workspace.member_names());
    let request = request.unwrap_or_else(|| asked.request.clone());
    let Comparison { judgement, session, .. } =
        diff.compare(&request, &asked.nextest, None, false, Building::Everything)?;
    let source = diff.now;
    let options = CollectOptions { on_demand, earlier: Some(&stored), ..Default::default() };
    let due = Due::WithoutSpectrum;
    let collected = match session {
        Some(session) => execute::judged_collection(project, session, judgement, due, options)?,
        None => {
            let tests = judgement.tests(stored.layout()?, &stored.suite);
            if !judgement.cases().iter().zip(&tests).any(|(case, test)| due.takes(case, test)) {
                record::tests(project, &stored, &tests);
                stored.suite.tests = tests;
                return Ok(Fresh::new(stored, &[]));
            }
            let source = SourceTree::clone(&source);
            let session =
                Session::build(workspace, &request, &asked.nextest, source, None, stored.shelf())?;
            execute::collection(project, session, Some(&stored), due, options)?
        }
    };
    if !store.is_writable() {
        events::note(format!(
            "the store `{}` cannot be written, so this is not kept",
            store.path()
        ));
        return Ok(Fresh::new(store.preview(&collected.update)?, &[]));
    }
    Ok(Fresh::new(record::collection(project, &collected.update, Rank::Renewal)?, &[]))
}
