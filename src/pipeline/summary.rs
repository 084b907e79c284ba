//! All that is said of a run at its end: in the terminal, as JSON, or in Markdown.

use std::io::{self, Write};

use serde::Serialize;

use super::account::{Account, Omission};
use super::audit::Audit;
use super::execute::RunOutcome;
use crate::events;
use crate::model::TestName;
use crate::selecting::confidence::Assurance;
use crate::text::count;
use crate::text::markdown::code;

/// A step summary may have 1 MiB, and nobody reads a longer list.
const TESTS_LISTED: usize = 100;

#[derive(Serialize)]
pub struct RunSummary {
    #[serde(flatten)]
    pub outcome: RunOutcome,
    /// How sure the run makes us, if none has failed and it may have left out affected tests.
    pub assurance: Option<Assurance>,
    #[serde(skip)]
    pub account: Account,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit: Option<Audit>,
}

impl RunSummary {
    pub fn tell(&self) {
        if let Some(assurance) = &self.assurance {
            assurance.tell();
        }
        for suspect in &self.outcome.suspects {
            events::conclude("Suspect", suspect);
        }
        match &self.audit {
            Some(audit) => audit.tell(),
            None => events::conclude("Overall", self.account.in_words()),
        }
    }

    /// Writes the summary in Markdown, as for GitHub's step summary.
    pub fn markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { outcome, assurance, account, audit } = self;
        let failed: Vec<&TestName> =
            outcome.tests.iter().filter(|test| test.failed()).map(|test| &test.name).collect();
        let title = match (outcome.passed, failed.len()) {
            (true, _) => "Tests passed".to_owned(),
            (false, 0) => "The run was stopped".to_owned(),
            (false, failures) => format!("{} failed", count(failures, "test")),
        };
        writeln!(out, "### {title}\n")?;

        writeln!(out, "| Tests | Outcome |\n|--:|---|")?;
        writeln!(out, "| {} | Passed |", outcome.tests.len() - failed.len())?;
        writeln!(out, "| {} | Failed |", failed.len())?;
        for omission in Omission::ALL {
            let tests = account.left_out.iter().filter(|(_, why)| *why == omission).count();
            if tests > 0 {
                writeln!(out, "| {tests} | Left out: {} |", omission.in_words())?;
            }
        }
        match audit {
            Some(audit) => writeln!(out, "\nAudit: {}.", audit.in_words())?,
            None => writeln!(out, "\nOverall: {}.", account.in_words())?,
        }
        if let Some(words) = assurance.and_then(|assurance| assurance.in_words()) {
            writeln!(out, "\nConfidence: {words}.")?;
        }

        list(out, "Failed", failed.iter().map(ToString::to_string))?;
        list(out, "Suspects", outcome.suspects.iter().map(ToString::to_string))?;
        if let Some(audit) = audit {
            list(out, "Missed", audit.missed.iter().map(|miss| miss.name.to_string()))?;
        }
        Ok(())
    }
}

fn list(
    out: &mut dyn Write,
    heading: &str,
    items: impl ExactSizeIterator<Item = String>,
) -> io::Result<()> {
    let total = items.len();
    if total > 0 {
        writeln!(out, "\n#### {heading}\n")?;
    }
    for item in items.take(TESTS_LISTED) {
        writeln!(out, "- {}", code(&item))?;
    }
    if total > TESTS_LISTED {
        writeln!(out, "- and {} more", total - TESTS_LISTED)?;
    }
    Ok(())
}
