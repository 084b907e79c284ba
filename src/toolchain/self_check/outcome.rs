//! What follows from the self-check for the command that is running.

use std::sync::{Mutex, PoisonError};

use super::{VARIABLE, remembered_or_run};
use crate::error::Result;
use crate::events;
use crate::toolchain::cancel;
use crate::toolchain::cargo_config::CargoConfig;

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Passed,
    /// Some kind of edit goes unnoticed, so no test is skipped.
    MissesEdits,
    /// The tiny crate does not build, or its tests fail. What we link into programs may be the cause,
    /// so builds also go without that.
    CannotRun,
}

static KNOWN: Mutex<Option<Outcome>> = Mutex::new(None);

/// The first call runs the check if this machine is new, and warns if it has not passed.
pub fn outcome() -> Result<Outcome> {
    // The self-check runs our own commands, which must not start it again.
    if std::env::var_os(VARIABLE).is_some() {
        return Ok(Outcome::Passed);
    }
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    match *known {
        Some(outcome) => Ok(outcome),
        None => Ok(*known.insert(find_and_warn()?)),
    }
}

/// Makes the next call of [`outcome`] look again. `watch` needs that, as the toolchain can change while it runs.
pub fn forget_outcome() {
    *KNOWN.lock().unwrap_or_else(PoisonError::into_inner) = None;
}

fn find_and_warn() -> Result<Outcome> {
    let (outcome, problem) = match remembered_or_run(&CargoConfig::load()?.tools()?) {
        Ok(findings) if findings.missed().is_empty() => return Ok(Outcome::Passed),
        Ok(findings) => {
            let missed = findings.missed().join(", ");
            (Outcome::MissesEdits, format!("edits to {missed} go unnoticed here"))
        }
        Err(error) => {
            cancel::check()?;
            events::debug(error);
            (Outcome::CannotRun, "the self-check cannot run here".to_owned())
        }
    };
    events::warn(format!("{problem}, so no test is left out; `cargo covrel doctor` says more"));
    Ok(outcome)
}
