//! Why one test is selected, or is not.

use std::io::{self, Write};

use serde::Serialize;

use crate::model::TestName;
use crate::text;

/// More would bury the first.
const REASONS_SHOWN: usize = 12;

#[derive(Serialize)]
pub struct Why {
    #[serde(flatten)]
    pub name: TestName,
    pub selected: bool,
    pub reasons: Vec<Reason>,
    /// How many compiled functions it ran when it last passed, and how many files it used.
    pub functions: usize,
    pub files: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Reason {
    /// For people.
    pub why: String,
    /// From the function that the test ran to the code that has changed.
    pub chain: Vec<String>,
    /// Where that function is, if the source has it.
    pub place: Option<String>,
}

impl Reason {
    pub fn plain(why: impl Into<String>) -> Self {
        Self { why: why.into(), chain: Vec::new(), place: None }
    }

    /// For a function that the test ran. `chain` is empty if the function is gone.
    pub fn of_function(chain: Vec<String>, place: Option<String>) -> Self {
        let at = place.as_ref().map(|place| format!(" ({place})")).unwrap_or_default();
        let why = match &chain[..] {
            [] => "it ran a function that is gone".to_owned(),
            [only] => format!("it runs `{only}`{at}, which compiles to other code"),
            [first, rest @ ..] => {
                let rest = rest.join("`, which uses `");
                format!("it runs `{first}`{at}, which uses `{rest}`, which has changed")
            }
        };
        Self { why, chain, place }
    }
}

impl Why {
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { name, reasons, .. } = self;
        if !self.selected {
            let functions = text::count(self.functions, "compiled function");
            let files = text::count(self.files, "file");
            writeln!(out, "{name} is left out:")?;
            return writeln!(
                out,
                "    it has passed on the same {functions} and {files} as it would meet now"
            );
        }
        writeln!(out, "{name} is selected:")?;
        for reason in reasons.iter().take(REASONS_SHOWN) {
            writeln!(out, "    {}", reason.why)?;
        }
        match reasons.len().saturating_sub(REASONS_SHOWN) {
            0 => Ok(()),
            more => writeln!(out, "    and {more} more; `--format json` has them all"),
        }
    }
}
