//! Refresh: collecting what is missing, and dealing with edits as the command needs.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use super::compare::{self, BuildMode, Changes, ComparisonOutcome, EditSummary, SourceDiff};
use super::estimate::estimate;
use super::execute::{self, RunOutcome};
use super::load::{Invocation, Lookup};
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
    /// The command selects tests, and allows for edits: new and affected tests come first.
    Selection(&'a Changes, BuildMode),
    /// The command describes the suite. It renews a collection that was made on demand, and only
    /// warns if any other is stale.
    Description,
    /// The command reports on the present source, so it runs the tests that have no spectrum of
    /// that.
    Report,
}

/// A collection that is as fresh as the command needs.
pub struct FreshCollection {
    pub stored: Stored,
    /// What has been edited since the collection. Only [`Freshness::Selection`] finds that out.
    pub edits: Option<EditSummary>,
    /// The tests that exist now, if they may differ from the stored ones.
    pub listed: Option<Suite>,
    /// Which tests must run. Only [`Freshness::Selection`] finds that out.
    pub verdicts: Option<Verdicts>,
    /// Why the spectra may not be of the code that the user sees.
    pub caveats: Vec<String>,
}

/// What a command that may run tests has found out about them.
pub struct Verdicts {
    pub judgement: Judgement,
    /// The instrumented build, if the verdicts took one.
    pub session: Option<Session>,
    /// The prover that has decided on the binaries that are not built, if there are any.
    pub prover: Option<Prover>,
    /// The source that the verdicts are about.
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
    invocation: &Invocation,
    lookup: Lookup,
    freshness: Freshness<'_>,
) -> Result<FreshCollection> {
    let _timer = Stage::Refresh.start();
    let (stored, just_collected) = match lookup {
        Lookup::Found(stored) => (stored, None),
        Lookup::JustCollected(stored, tests) => (stored, Some(tests)),
        missing => {
            let (stored, outcome) =
                complete(project, invocation, missing, Due::WithoutPassOrSpectrum)?;
            (stored, Some(outcome.names()))
        }
    };
    let fresh = match freshness {
        Freshness::Selection(changes, build_mode) => allow_for_edits(
            project,
            invocation,
            stored,
            changes,
            ComparisonStart::Anew(build_mode),
            just_collected,
        )?,
        _ if just_collected.is_some() => FreshCollection::new(stored, &[]),
        Freshness::Description => renew(project, invocation, stored, false)?,
        Freshness::Report => renew(project, invocation, stored, true)?,
    };
    fresh.caveats.iter().for_each(events::warn);
    Ok(fresh)
}

/// Prepares the next wave of a run: builds what the prover wants, and gives the verdicts that
/// follow.
pub fn resume(
    project: &Project,
    invocation: &Invocation,
    stored: Stored,
    changes: &Changes,
    prover: Prover,
) -> Result<FreshCollection> {
    let _timer = Stage::Refresh.start();
    // All waves of a run are about the same source, whatever has been saved since.
    let changes = Changes { scanned: Some(Arc::clone(&prover.source)), ..changes.clone() };
    allow_for_edits(
        project,
        invocation,
        stored,
        &changes,
        ComparisonStart::Resume(Box::new(prover)),
        None,
    )
}

/// Warns if the collection is out of date. This is for a command that only reads it.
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

/// Lists the ways in which a collection is out of date. `edited` are the inputs that have changed.
pub fn caveats(stored: &Stored, edited: &[String]) -> Vec<String> {
    let of_edits = "lines and counts are those of the last collection; \
        `cargo covrel collect --changed` takes in the edits to";
    let of_tests = "these tests have not run since edits that affect them; \
        `cargo covrel collect --changed` runs them";
    [shards_caveat(stored), caveat(of_edits, edited), caveat(of_tests, &stored.outdated())]
        .into_iter()
        .flatten()
        .collect()
}

fn shards_caveat(stored: &Stored) -> Option<String> {
    let text = "the store lacks these shards; `cargo covrel merge` joins them";
    caveat(text, &stored.origin.missing_shards())
}

fn caveat(text: &str, items: &[impl Display]) -> Option<String> {
    (!items.is_empty()).then(|| format!("{text}:{}", text::some_of(items)))
}

impl FreshCollection {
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

/// Makes the collection that the store lacks, and runs those of its tests that are `due`.
pub fn complete(
    project: &Project,
    invocation: &Invocation,
    lookup: Lookup,
    due: Due,
) -> Result<(Stored, RunOutcome)> {
    let store = project.store()?;
    let seed = match lookup {
        Lookup::Found(stored) | Lookup::JustCollected(stored, _) => {
            return Ok((stored, RunOutcome::NOTHING));
        }
        // A path that was typed and is not there is more likely a slip than a wish to collect.
        Lookup::Empty if project.names_store() => return Err(store.missing()),
        Lookup::Empty if store.path().exists() => {
            events::note("this worktree has no collection yet, so what has no pass runs once");
            None
        }
        Lookup::Empty => {
            events::note("nothing is recorded yet, so the whole suite runs once");
            None
        }
        Lookup::Mismatch { gap, .. }
            if project.find_workspace()?.is_none() || !store.is_writable() =>
        {
            return Err(Error::usage(format!("the store `{}` was collected {gap}", store.path()))
                .hint("leave out the flags that differ; to collect what is missing takes a workspace, and a store that can be written"));
        }
        Lookup::Mismatch { gap, seed } => {
            events::note(format!("the store was collected {gap}, so what is missing runs once"));
            seed
        }
    };
    let source = project.scan([])?;
    let workspace = project.workspace()?;
    let session = Session::build(
        workspace,
        &invocation.request,
        &invocation.nextest,
        source,
        None,
        store.shelf()?,
    )?;
    let options = CollectOptions { on_demand: true, ..Default::default() };
    let collected = execute::collection(project, session, seed.as_ref(), due, options)?;
    let outcome = RunOutcome::of(&collected);
    let stored = record::collection(project, &collected.update, Rank::Latest)?;
    Ok((stored, outcome))
}

/// Where a comparison starts.
enum ComparisonStart {
    Anew(BuildMode),
    /// With the prover of the wave before.
    Resume(Box<Prover>),
}

fn allow_for_edits(
    project: &Project,
    invocation: &Invocation,
    stored: Stored,
    changes: &Changes,
    start: ComparisonStart,
    just_collected: Option<BTreeSet<TestName>>,
) -> Result<FreshCollection> {
    let Some(mut diff) = SourceDiff::find(project, &stored, changes, Some(&invocation.nextest))?
    else {
        return Ok(FreshCollection::new(stored, &[]));
    };
    let revision = diff.revision(changes)?;
    let revision = revision.as_ref();
    let (mut edits, comparison) = if changes.narrows() {
        let request = compare::to_build(&stored, invocation);
        let must_list = !stored.origin.missing_shards().is_empty();
        let comparison = match start {
            ComparisonStart::Anew(build_mode) => {
                diff.compare(&request, &invocation.nextest, revision, must_list, build_mode)?
            }
            ComparisonStart::Resume(prover) => diff.resume(*prover, revision)?,
        };
        (diff.edits(&comparison.judgement, revision)?, comparison)
    } else {
        // The tests will run on the ordinary build, and a ranking is not worth a second build.
        let (edits, judgement) = estimate(&mut diff, None)?;
        (edits, ComparisonOutcome { judgement, listed: None, session: None, prover: None })
    };
    let ComparisonOutcome { judgement, mut listed, session, prover } = comparison;
    edits.is_provisional = prover.as_ref().is_some_and(|prover| !prover.waiting().is_empty());
    let source = diff.now;

    // With `--since`, the revision alone says which tests are affected.
    let just_collected = match just_collected {
        Some(tests) if changes.changed && revision.is_none() => tests,
        _ => BTreeSet::new(),
    };
    if !just_collected.is_empty() {
        events::note("the tests that have just been collected had no pass, so they are affected");
        for test in just_collected.iter().filter_map(|name| stored.suite.find(name)) {
            edits.impact.tests[test.index()] = Some(Urgency::AFFECTED);
        }
    }
    if listed.is_none() && edits.needs_build {
        listed =
            Some(nextest::list(project.workspace()?, &invocation.request, &invocation.nextest)?);
    }
    // The tests whose spectra are out of date are among the affected, so they need no caveat.
    let caveats = shards_caveat(&stored).into_iter().collect();
    let verdicts = Some(Verdicts { judgement, session, prover, source, just_collected });
    Ok(FreshCollection { stored, edits: Some(edits), listed, verdicts, caveats })
}

/// Gives each test its spectrum of the present source: from the log, or else by running it. Unless
/// this `is_report`, a collection that the user has made is left as it is, with a caveat.
fn renew(
    project: &Project,
    invocation: &Invocation,
    mut stored: Stored,
    is_report: bool,
) -> Result<FreshCollection> {
    let nextest = Some(&invocation.nextest);
    let Some(mut diff) = SourceDiff::find(project, &stored, &Changes::default(), nextest)? else {
        let mut fresh = FreshCollection::new(stored, &[]);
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
    let is_owed = on_demand || (diff.stamp.has_skipped_binaries && diff.changed_inputs.is_empty());
    let renews = is_report || (is_owed && store.is_writable());
    if !renews {
        let edited = diff.changed_inputs;
        return Ok(FreshCollection::new(stored, &edited));
    }

    let workspace = project.workspace()?;
    let request = stored.label().request_among(&workspace.member_names());
    let request = request.unwrap_or_else(|| invocation.request.clone());
    let ComparisonOutcome { judgement, session, .. } =
        diff.compare(&request, &invocation.nextest, None, false, BuildMode::Everything)?;
    let source = diff.now;
    let options = CollectOptions { on_demand, earlier: Some(&stored), ..Default::default() };
    let due = Due::WithoutSpectrum;
    let collected = match session {
        Some(session) => execute::judged_collection(project, session, judgement, due, options)?,
        None => {
            // Nothing had to be built. The log may have every spectrum that we need.
            let tests = judgement.tests(stored.layout()?, &stored.suite);
            let is_any_due =
                judgement.cases().iter().zip(&tests).any(|(case, test)| due.takes(case, test));
            if !is_any_due {
                record::tests(project, &stored, &tests);
                stored.suite.tests = tests;
                return Ok(FreshCollection::new(stored, &[]));
            }
            let source = SourceTree::clone(&source);
            let session = Session::build(
                workspace,
                &request,
                &invocation.nextest,
                source,
                None,
                stored.shelf(),
            )?;
            execute::collection(project, session, Some(&stored), due, options)?
        }
    };
    if !store.is_writable() {
        events::note(format!(
            "the store `{}` cannot be written, so this is not kept",
            store.path()
        ));
        return Ok(FreshCollection::new(store.preview(&collected.update)?, &[]));
    }
    let renewed = record::collection(project, &collected.update, Rank::Renewal)?;
    Ok(FreshCollection::new(renewed, &[]))
}
