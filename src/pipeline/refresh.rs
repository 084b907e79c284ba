//! Refresh: collecting what is missing, and dealing with edits as the command needs.

use super::edits::{BUILD_SETTINGS, Changes, Drift, Edits};
use super::execute::Ran;
use super::load::{Asked, Held};
use super::project::Project;
use super::{execute, record};
use crate::error::{Error, Result};
use crate::events::{self, Stage};
use crate::measuring::collect::{CollectOptions, Earlier, Session};
use crate::model::{Request, Suite, Urgency};
use crate::store::{Rank, Stored};
use crate::text;
use crate::toolchain::nextest;

/// What a command does about edits since the collection.
#[derive(Clone, Copy)]
pub enum Freshness<'a> {
    /// It runs tests, so it allows for them: new and affected tests come first.
    Allowing(&'a Changes),
    /// It describes the suite. What was collected on demand is renewed, and of the rest it warns.
    Describing,
    /// It passes or fails, so it must not rest on stale spectra.
    Gating,
}

pub struct Fresh {
    pub stored: Stored,
    /// Only if the command allows for them.
    pub edits: Option<Edits>,
    /// The tests that exist now, if they may be others than the stored ones.
    pub listed: Option<Suite>,
    /// The instrumented build, if it took one to find the edits.
    pub session: Option<Session>,
    /// Of the source as it is now, if that has been read.
    pub version: Option<String>,
    /// Why the spectra may not be of the code that the user sees.
    pub caveats: Vec<String>,
}

pub fn refresh(
    project: &Project,
    asked: &Asked,
    held: Held,
    freshness: Freshness<'_>,
) -> Result<Fresh> {
    let _timer = Stage::Refresh.start();
    let is_new = !matches!(held, Held::Found(_));
    let (stored, _) = complete(project, asked, held)?;
    let fresh = match freshness {
        Freshness::Allowing(changes) => allow_for_edits(project, asked, stored, changes, is_new)?,
        _ if is_new => Fresh::new(stored, &[]),
        _ => renew(project, asked, stored, matches!(freshness, Freshness::Gating))?,
    };
    fresh.caveats.iter().for_each(events::warn);
    Ok(fresh)
}

/// Warns a command that only reads of what [`Fresh::caveats`] would hold.
pub fn warn_if_stale(project: &Project, stored: &Stored) -> Result<()> {
    let _timer = Stage::Refresh.start();
    let edited =
        Drift::find(project, stored, &Changes::default(), None)?.map(|mut drift| drift.code());
    caveats(stored, &edited.unwrap_or_default()).iter().for_each(events::warn);
    Ok(())
}

pub fn caveats(stored: &Stored, edited: &[String]) -> Vec<String> {
    let shards = text::some_of(stored.origin.missing_shards());
    let caveats = [
        ("the store lacks these shards; `cargo covrel merge` joins them", shards),
        (
            "lines and counts are those of the last collection; \
             `cargo covrel collect --changed` takes in the edits to",
            text::some_of(edited),
        ),
        (
            "these tests have not run since edits that affect them; `cargo covrel collect --changed` runs them",
            text::some_of(stored.outdated()),
        ),
    ];
    let caveats = caveats.into_iter().filter(|(_, list)| !list.is_empty());
    caveats.map(|(text, list)| format!("{text}:{list}")).collect()
}

impl Fresh {
    fn new(stored: Stored, edited: &[String]) -> Self {
        Self {
            caveats: caveats(&stored, edited),
            stored,
            edits: None,
            listed: None,
            session: None,
            version: None,
        }
    }
}

/// Collects what the store lacks, and keeps the rest. Also returns what has run for that.
pub fn complete(project: &Project, asked: &Asked, held: Held) -> Result<(Stored, Ran)> {
    let store = project.store()?;
    let earlier = match held {
        Held::Found(stored) | Held::New(stored) => return Ok((stored, Ran::NOTHING)),
        // A path that was typed and is not there is more likely a slip than a wish to collect.
        Held::Nothing if project.names_store() => return Err(store.missing()),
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
            seed.map(|seed| earlier(project, &seed, &asked.request)).transpose()?.flatten()
        }
    };
    let options =
        CollectOptions { on_demand: true, earlier: earlier.as_ref(), ..Default::default() };
    let collected = execute::measured(project, &asked.request, &asked.nextest, options)?;
    let ran = Ran::of(&collected);
    Ok((record::collection(project, collected, Rank::Latest)?, ran))
}

/// What a collection for `request` can keep of `stored`.
pub fn earlier<'a>(
    project: &'a Project,
    stored: &Stored,
    request: &Request,
) -> Result<Option<Earlier<'a>>> {
    Ok(Earlier::new(stored.collection()?, project.config()?, request))
}

fn allow_for_edits(
    project: &Project,
    asked: &Asked,
    stored: Stored,
    changes: &Changes,
    is_new: bool,
) -> Result<Fresh> {
    let Some(drift) = Drift::find(project, &stored, changes, Some(&asked.nextest.config))? else {
        return Ok(Fresh::new(stored, &[]));
    };
    let version = Some(drift.now.version());
    let (mut edits, session) = match changes.narrows() {
        true => {
            drift.compare(asked, changes.since.as_deref()).map(|own| (own.edits, own.session))?
        }
        // The ordinary build is the one that will run, and a ranking is not worth a second.
        false => (drift.estimate(None)?, None),
    };
    if is_new && changes.changed && changes.since.is_none() {
        events::note("there was no earlier run to count edits from, so every test is affected");
        edits.impact.tests.fill(Some(Urgency::AFFECTED));
    }
    let list = || nextest::list(project.workspace()?, &asked.request, &asked.nextest);
    let listed = edits.needs_build.then(list).transpose()?;
    let listed = listed.or_else(|| session.as_ref().map(|session| session.suite.clone()));
    let mut fresh =
        Fresh { edits: Some(edits), listed, session, version, ..Fresh::new(stored, &[]) };
    // Those that are behind are among the affected.
    fresh.caveats.truncate(usize::from(!fresh.stored.origin.missing_shards().is_empty()));
    Ok(fresh)
}

fn renew(project: &Project, asked: &Asked, stored: Stored, is_gate: bool) -> Result<Fresh> {
    let Some(mut drift) =
        Drift::find(project, &stored, &Changes::default(), Some(&asked.nextest.config))?
    else {
        let is_unchecked = is_gate && stored.source.is_some();
        let mut fresh = Fresh::new(stored, &[]);
        fresh.caveats.extend(is_unchecked.then(|| {
            "there is no workspace here, so the threshold holds for the source that was collected".into()
        }));
        return Ok(fresh);
    };
    let (on_demand, store) = (stored.origin.is_on_demand(), project.store()?);
    let mut edited = drift.code();
    // Where the store cannot be renewed, another machine's settings are no reason to fail.
    let is_doubtful = is_gate && store.is_writable() && drift.builds_otherwise();
    if is_gate && edited.is_empty() {
        let causes = drift.estimate(None)?.impact.causes.into_iter();
        let causes = causes.filter(|cause| cause.tests > 0 && cause.path != BUILD_SETTINGS);
        edited.extend(causes.map(|cause| cause.path));
    } else {
        drop(drift);
    }
    let is_stale = is_doubtful || !edited.is_empty() || !stored.outdated().is_empty();
    if !is_stale || !(is_gate || on_demand && store.is_writable()) {
        return Ok(Fresh::new(stored, &edited));
    }
    edited.extend(stored.outdated().into_iter().map(|test| format!("the code of {test}")));
    if !store.is_writable() {
        return Err(Error::unfinished(format!(
            "the threshold needs fresh spectra, the store `{}` cannot be written, and these have changed:{}",
            store.path(),
            text::some_of(edited)
        ))
        .hint("give `--store` the path of a copy that can be written"));
    }
    events::note("the source has changed, so the tests that this can affect run again");
    let members = project.workspace()?.member_names();
    let request = stored.label().request_among(&members).unwrap_or_else(|| asked.request.clone());
    let earlier = earlier(project, &stored, &request)?;
    let options = CollectOptions { on_demand, earlier: earlier.as_ref(), ..Default::default() };
    let collected = execute::measured(project, &request, &asked.nextest, options)?;
    Ok(Fresh::new(record::collection(project, collected, Rank::Renewal)?, &[]))
}
