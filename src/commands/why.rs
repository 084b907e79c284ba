use super::flags::{ChangeFlags, ProjectFlags, SuiteFlags};
use super::output::{Output, TextOrJson};
use crate::error::{Exit, Result};
use crate::pipeline::Changes;
use crate::pipeline::tasks::why;
use crate::text;

/// Print why `--changed` selects a test, or leaves it out
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel why parse::rejects_empty")]
pub struct Why {
    /// The test's name, or its end
    #[arg(id = "name", value_name = "TEST")]
    name: String,
    #[command(flatten)]
    changes: ChangeFlags,
    /// How to print the reasons
    #[arg(long, default_value = "text", help_heading = "Output")]
    format: TextOrJson,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Why {
    pub fn execute(self) -> Result<Exit> {
        // `why` always acts as if `--changed` were given.
        let since = Changes::from(self.changes).since;
        let tests = why::why(&self.project.into(), &self.suite.into(), since, &self.name)?;
        self.output.write(|out| match self.format {
            TextOrJson::Text => tests.iter().try_for_each(|test| test.write_text(out)),
            TextOrJson::Json => text::write_json(out, serde_json::json!({ "tests": tests })),
        })?;
        Ok(Exit::Success)
    }
}
