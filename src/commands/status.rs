use super::flags::{BuildFlags, ChangeFlags, ProjectFlags};
use super::output::{Output, TextOrJson};
use crate::error::{Exit, Result};
use crate::pipeline::tasks::status;
use crate::text;

/// Print what the store holds, and what has changed since; builds nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel status --since main")]
pub struct Status {
    #[command(flatten)]
    changes: ChangeFlags,
    /// How to print the status
    #[arg(long, default_value = "text", help_heading = "Output")]
    format: TextOrJson,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    build: BuildFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Status {
    pub fn execute(self) -> Result<Exit> {
        let compilation = self.build.named();
        let status =
            status::status(&self.project.into(), compilation.as_ref(), &self.changes.into())?;
        self.output.write(|out| match self.format {
            TextOrJson::Text => status.write_text(out),
            TextOrJson::Json => text::write_json(out, &status),
        })?;
        Ok(Exit::Success)
    }
}
