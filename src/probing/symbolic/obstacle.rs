//! What keeps a search from proving that the code it did not reach is unreachable.

use serde::Serialize;

pub const CLOCK: &str = "the clock";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Time,
    Solver,
    Unsupported,
    Environment,
    State,
    Limit,
    Mismatch,
    Panic,
    Build,
    Refused,
    Program,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Obstacle {
    pub cause: Cause,
    pub detail: String,
}

impl Obstacle {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self { cause, detail: detail.into() }
    }

    pub fn out_of_time() -> Self {
        Self::new(Cause::Time, "the time ran out with paths left; `explore --time` gives more")
    }

    pub fn reading(what: &str) -> Self {
        Self::new(Cause::Environment, format!("the code reads {what}"))
    }

    pub fn no_counts() -> Self {
        Self::new(Cause::Panic, "an input aborts or hangs, which leaves no counts")
    }

    pub fn refused(attempt: &str) -> Self {
        let detail =
            format!("a call tried to {attempt}, which was refused; `--unconfined` allows it");
        Self::new(Cause::Refused, detail)
    }

    pub fn mismatch() -> Self {
        Self::new(Cause::Mismatch, "an input did not run as the interpreter predicted")
    }
}
