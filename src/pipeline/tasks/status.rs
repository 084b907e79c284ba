//! `status`.

use crate::error::Result;
use crate::events::Stage;
use crate::model::{Compilation, History, Origin};
use crate::pipeline::compare::SourceDiff;
use crate::pipeline::estimate::estimate;
use crate::pipeline::{Changes, Project, SuiteOptions, folders, load};
use crate::selecting::status::{Status, StoredBuild};

pub fn status(
    project: &Project,
    compilation: Option<&Compilation>,
    changes: &Changes,
) -> Result<Status> {
    let timer = Stage::Load.start();
    // `status` is where a user looks for what is wrong, so it reports a mistake in covrel.toml.
    project.config()?;
    folders::take_in(project, &SuiteOptions::default())?;
    let store = project.store()?;
    let snapshot = project.existing_store()?;
    let chosen = load::position(project, &snapshot, compilation)?;
    let stored = snapshot.load(chosen)?;
    let history = match stored.origin.request() {
        Some(request) => snapshot.history(&request.build.compilation)?,
        None => History::default(),
    };
    let builds = snapshot.labels.iter().enumerate().filter_map(|(at, label)| {
        Some(StoredBuild {
            flags: label.origin.request()?.build.shown(&label.members),
            on_demand: label.origin.is_on_demand(),
            described: at == chosen,
        })
    });
    let builds = builds.collect();
    drop(snapshot);
    drop(timer);

    let _timer = Stage::Refresh.start();
    let mut needs_build = None;
    let mut edits = None;
    if let Some(mut diff) = SourceDiff::find(project, &stored, changes, None)? {
        let revision = diff.revision(changes)?;
        let (estimated, judgement) = estimate(&mut diff, revision.as_ref())?;
        needs_build = Some(diff.reason_to_build().is_some() || judgement.needs_build());
        edits = Some(estimated);
    }
    let tests = &stored.suite.tests;
    Ok(Status {
        store: store.path().to_owned(),
        bytes: fs_err::metadata(store.path())?.len(),
        imported: stored.origin == Origin::Imported,
        entities: stored.kinds(),
        tests: tests.len(),
        tests_failed: tests.iter().filter(|test| test.failed()).count(),
        missing_shards: stored.origin.missing_shards(),
        collected_at: stored.collected_at(),
        tests_affected: edits.as_ref().map(|edits| edits.impact.reach()),
        needs_build,
        changes: edits.map(|edits| edits.impact.causes),
        builds,
        runs: history.0.values().map(Vec::len).sum(),
    })
}
