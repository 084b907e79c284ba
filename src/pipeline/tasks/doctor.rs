//! `doctor`.

use std::time::Instant;

use serde::Serialize;

use crate::error::Result;
use crate::pipeline::Project;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::self_check::{self, Findings};

#[derive(Serialize)]
pub struct Diagnosis {
    /// Whether no edit went unnoticed.
    pub passed: bool,
    #[serde(flatten)]
    pub findings: Findings,
    pub seconds: f64,
}

/// Runs the self-check, even if its result is already known.
pub fn doctor(project: &Project) -> Result<Diagnosis> {
    // Finding the workspace tells the debug log where it belongs.
    project.find_workspace()?;
    let started = Instant::now();
    let findings = self_check::run(&CargoConfig::load()?.tools()?)?;
    let seconds = started.elapsed().as_secs_f64();
    Ok(Diagnosis { passed: findings.missed().is_empty(), findings, seconds })
}
