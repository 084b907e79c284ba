//! `collect` and `archive`.

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Result};
use crate::events::{self, Stage};
use crate::measuring::collect::{self, CollectOptions, Due, ReaderChoice, Session};
use crate::model::{Request, Shard};
use crate::pipeline::load::{self, Invocation};
use crate::pipeline::{Project, SuiteOptions, execute, folders, record};
use crate::store::{Rank, Stored};

pub struct CollectArgs {
    pub suite_options: SuiteOptions,
    /// Whether to keep the spectra of the tests that no edit affects.
    pub changed: bool,
    pub shard: Option<Shard>,
    pub archive: Option<Utf8PathBuf>,
    pub reader: ReaderChoice,
    /// More flags for `cargo nextest run`, which are passed on unchanged.
    pub flags: Vec<String>,
}

/// Runs the suite with instrumentation, and stores the collection. Returns whether the tests
/// passed.
pub fn collect(project: &Project, args: CollectArgs) -> Result<bool> {
    let CollectArgs { suite_options, changed, shard, archive, reader, flags } = args;
    // Mistakes should show before the suite has run, not after.
    let workspace = project.workspace()?;
    let store = project.store()?;
    if store.open()?.is_some() && !store.is_writable() {
        return Err(store.unwritable());
    }
    folders::take_in(project, &suite_options)?;
    let (invocation, earlier) = if changed {
        load_for_update(project, &suite_options)?
    } else {
        (load::afresh(project, &suite_options)?, None)
    };
    let Invocation { request, mut nextest, .. } = invocation;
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
    if let Some(shard) = shard {
        record::shard(project, collected.update, shard)?;
    } else {
        record::collection(project, &collected.update, Rank::Latest)?;
    }
    Ok(passed)
}

/// Loads the collection that `--changed` updates. Fails if the flags would make it smaller.
fn load_for_update(
    project: &Project,
    suite_options: &SuiteOptions,
) -> Result<(Invocation, Option<Stored>)> {
    let (invocation, stored) = load::to_update(project, suite_options)?;
    let Some(collected) = stored.as_ref().and_then(|stored| stored.origin.request()) else {
        events::note("the store has no build with these flags, so each test without a pass runs");
        return Ok((invocation, stored));
    };
    // Neither other measures nor a package that has left the workspace drop a test that exists.
    let mut to_keep =
        Request { measures: invocation.request.measures.clone(), ..collected.clone() };
    to_keep.build.packages = &to_keep.build.packages & &project.workspace()?.member_names();
    if let Some(gap) = invocation.request.lacks(&to_keep) {
        return Err(Error::usage(format!("collecting {gap} would drop tests from the store"))
            .hint(
                "`--changed` keeps a whole build up to date; leave out the flags that narrow it",
            ));
    }
    Ok((invocation, stored))
}

pub fn archive(project: &Project, suite_options: &SuiteOptions, file: &Utf8Path) -> Result<()> {
    let Invocation { mut request, nextest, .. } = load::afresh(project, suite_options)?;
    if request.build.doctests {
        request.build.doctests = false;
        events::warn("an archive cannot hold doctests, so its shards will run none");
    }
    let _timer = Stage::Execute.start();
    collect::create_archive(file, project.workspace()?, &request, &nextest, project.scan([])?)
}
