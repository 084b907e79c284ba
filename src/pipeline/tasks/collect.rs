//! `collect` and `archive`.

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Result};
use crate::events::{self, Stage};
use crate::measuring::collect::{self, CollectOptions, Due, ReaderChoice, Session};
use crate::model::{Request, Shard};
use crate::pipeline::load::{self, Asked};
use crate::pipeline::{Project, Wanted, execute, folders, record};
use crate::store::{Rank, Stored};

pub struct Collecting {
    pub wanted: Wanted,
    /// Whether to keep the spectra of the tests that no edit affects.
    pub changed: bool,
    pub shard: Option<Shard>,
    pub archive: Option<Utf8PathBuf>,
    pub reader: ReaderChoice,
    /// For `cargo nextest run`, as they are.
    pub flags: Vec<String>,
}

/// Returns whether the tests passed.
pub fn collect(project: &Project, collecting: Collecting) -> Result<bool> {
    let Collecting { wanted, changed, shard, archive, reader, flags } = collecting;
    // Mistakes should show before the suite has run, not after.
    let workspace = project.workspace()?;
    let store = project.store()?;
    if store.open()?.is_some() && !store.is_writable() {
        return Err(store.unwritable());
    }
    folders::take_in(project, &wanted)?;
    let (Asked { request, mut nextest, .. }, earlier) = match changed {
        true => with_earlier(project, &wanted)?,
        false => (load::afresh(project, &wanted)?, None),
    };
    nextest.run_flags.extend(flags);

    let shard = shard.as_ref();
    let session = match archive {
        Some(archive) => Session::of_archive(&archive, workspace, request, &nextest, shard)?,
        None => {
            Session::build(workspace, &request, &nextest, project.scan([])?, shard, store.shelf()?)?
        }
    };
    let due = if changed { Due::WithoutPassOrSpectrum } else { Due::Everything };
    let options = CollectOptions { reader, ..Default::default() };
    let collected = execute::collection(project, session, earlier.as_ref(), due, options)?;
    if collected.results.is_empty() {
        nextest.config.report_no_tests()?;
    }
    let passed = collected.passed;
    match shard {
        Some(shard) => record::shard(project, collected.update, shard)?,
        None => drop(record::collection(project, &collected.update, Rank::Latest)?),
    }
    Ok(passed)
}

fn with_earlier(project: &Project, wanted: &Wanted) -> Result<(Asked, Option<Stored>)> {
    let (asked, stored) = load::to_update(project, wanted)?;
    if let Some(held) = stored.as_ref().and_then(|stored| stored.origin.request()) {
        let mut held = Request { measures: asked.request.measures.clone(), ..held.clone() };
        held.build.packages = &held.build.packages & &project.workspace()?.member_names();
        if let Some(gap) = asked.request.lacks(&held) {
            return Err(Error::usage(format!("collecting {gap} would drop tests from the store"))
                .hint("`--changed` keeps a whole build up to date; leave out the flags that narrow it"));
        }
    } else {
        events::note("the store has no build with these flags, so each test without a pass runs");
    }
    Ok((asked, stored))
}

pub fn archive(project: &Project, wanted: &Wanted, file: &Utf8Path) -> Result<()> {
    let Asked { mut request, nextest, .. } = load::afresh(project, wanted)?;
    if std::mem::take(&mut request.build.doctests) {
        crate::events::warn("an archive cannot hold doctests, so its shards will run none");
    }
    let _timer = Stage::Execute.start();
    collect::create_archive(file, project.workspace()?, &request, &nextest, project.scan([])?)
}
