use std::io::{self, Write};

use super::flags::ProjectFlags;
use super::output::{Output, TextOrJson};
use crate::error::{Exit, Result};
use crate::pipeline::tasks::doctor::{self, Diagnosis};
use crate::text;

/// Check that edits are noticed on this machine, and say what can be observed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel doctor")]
pub struct Doctor {
    /// How to print the findings
    #[arg(long, default_value = "text", help_heading = "Output")]
    format: TextOrJson,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Doctor {
    pub fn execute(self) -> Result<Exit> {
        let diagnosis = doctor::doctor(&self.project.into())?;
        self.output.write(|out| match self.format {
            TextOrJson::Text => write_text(out, &diagnosis),
            TextOrJson::Json => text::write_json(out, &diagnosis),
        })?;
        Ok(if diagnosis.passed { Exit::Success } else { Exit::Unfinished })
    }
}

fn write_text(out: &mut dyn Write, diagnosis: &Diagnosis) -> io::Result<()> {
    let findings = &diagnosis.findings;
    for observation in &findings.observations {
        let verdict = match (observation.is_noticed, observation.is_only_covered) {
            (false, _) => "MISSED",
            (true, true) => "covered",
            (true, false) => "observed",
        };
        writeln!(out, "{verdict:>8}  {}", observation.of)?;
    }
    writeln!(out)?;
    if !diagnosis.passed {
        writeln!(out, "Some edits go unnoticed here, so `--changed` runs every test, every time.")?;
    } else if !findings.takes_all_because.is_empty() {
        writeln!(out, "No edit goes unnoticed here, but each takes tests that it cannot affect:")?;
        for reason in &findings.takes_all_because {
            writeln!(out, "  {reason}")?;
        }
    } else if !findings.takes_some_because.is_empty() {
        writeln!(
            out,
            "No edit goes unnoticed here, but each takes the tests that get past the recorder:"
        )?;
        for reason in &findings.takes_some_because {
            writeln!(out, "  {reason}")?;
        }
    } else {
        writeln!(out, "`--changed` takes only the tests that an edit can affect.")?;
    }
    writeln!(
        out,
        "The check took {:.1}s. It runs by itself once for each toolchain.",
        diagnosis.seconds
    )
}
