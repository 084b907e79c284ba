//! `history`.

use crate::error::{Error, Result};
use crate::events::Stage;
use crate::model::{Compilation, History};
use crate::pipeline::{Project, load};

/// The runs of each test that still exists, or of those that `name` means.
pub fn history(
    project: &Project,
    compilation: Option<&Compilation>,
    name: Option<&str>,
) -> Result<History> {
    let _timer = Stage::Load.start();
    let snapshot = project.existing_store()?;
    let stored = snapshot.load(load::position(project, &snapshot, compilation)?)?;
    let request = stored.origin.request().ok_or_else(|| {
        Error::usage("an imported store keeps no runs").hint("run `cargo covrel collect` first")
    })?;
    let mut history = snapshot.history(&request.build.compilation)?;
    let mut tests: Vec<_> = stored.suite.tests.iter().map(|test| &test.name).collect();
    if let Some(name) = name {
        tests = super::named(&tests, name)?;
    }
    let runs = tests
        .into_iter()
        .map(|test| (test.clone(), history.0.remove(test).unwrap_or_default()))
        .collect();
    Ok(History(runs))
}
