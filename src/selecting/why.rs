//! Why one test is selected, or is not.

use std::io::{self, Write};

use serde::Serialize;

use crate::model::{Occasion, Outcome, TestName};
use crate::passes::log::Record;
use crate::text;

/// The most reasons that the text shows. More would bury the first.
const REASONS_SHOWN: usize = 12;

#[derive(Serialize)]
pub struct Why {
    #[serde(flatten)]
    pub name: TestName,
    pub selected: bool,
    pub reasons: Vec<Reason>,
    /// How many compiled functions it ran when it last passed.
    pub functions: usize,
    /// How many files it used then.
    pub files: usize,
    /// The pass that lets it be left out.
    pub pass: Option<RecordedRun>,
    pub last_run: Option<RecordedRun>,
}

/// One recorded run of the test.
#[derive(PartialEq, Serialize)]
pub struct RecordedRun {
    /// When it ran, in seconds since 1970.
    at: u64,
    /// A digest of the source, as `history` shows it.
    version: String,
    outcome: Outcome,
    /// Why the test was run then, in words for the user.
    causes: Vec<String>,
}

impl RecordedRun {
    pub fn of(record: &Record) -> Self {
        let Occasion { at, version } = record.occasion.clone();
        Self { at: at / 1000, version, outcome: record.outcome, causes: record.causes.clone() }
    }

    fn when(&self) -> String {
        let version = self.version.get(..8).unwrap_or(&self.version);
        format!("{}, on source {version}", text::age(self.at))
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Reason {
    /// The reason in words for the user.
    pub why: String,
    /// The functions that lead from the one that the test ran to the code that has changed.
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
        if let Some(pass) = &self.pass {
            let functions = text::count(self.functions, "compiled function");
            let files = text::count(self.files, "file");
            writeln!(out, "{name} is left out:")?;
            writeln!(
                out,
                "    it has passed on the same {functions} and {files} as it would meet now"
            )?;
            writeln!(out, "    that pass was recorded {}", pass.when())?;
        } else {
            writeln!(out, "{name} is selected:")?;
            for reason in reasons.iter().take(REASONS_SHOWN) {
                writeln!(out, "    {}", reason.why)?;
            }
            if let Some(more @ 1..) = reasons.len().checked_sub(REASONS_SHOWN) {
                writeln!(out, "    and {more} more; `--format json` has them all")?;
            }
        }
        let Some(last) = self.last_run.as_ref().filter(|run| !run.causes.is_empty()) else {
            return Ok(());
        };
        writeln!(out, "It last ran {}, and was taken then because:", last.when())?;
        last.causes.iter().try_for_each(|cause| writeln!(out, "    {cause}"))
    }
}
