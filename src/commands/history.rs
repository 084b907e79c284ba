use super::flags::{BuildFlags, ProjectFlags};
use super::output::{Output, TextOrJson};
use crate::error::{Exit, Result};
use crate::pipeline::tasks::history;
use crate::selecting::history::{Overview, TestHistory};
use crate::text;

/// Print the flaky, failing, slow and slowing tests, or one test's runs
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cargo covrel history\n  cargo covrel history parse::rejects_empty"
)]
pub struct History {
    /// A test's name, or its end
    #[arg(id = "name", value_name = "TEST")]
    name: Option<String>,
    /// How to print the history
    #[arg(long, default_value = "text", help_heading = "Output")]
    format: TextOrJson,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    build: BuildFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

impl History {
    pub fn execute(self) -> Result<Exit> {
        let build = self.build.named();
        let name = self.name.as_deref();
        let history = history::history(&self.project.into(), build.as_ref(), name)?;
        if name.is_none() {
            let overview = Overview::new(&history);
            self.output.write(|out| match self.format {
                TextOrJson::Text => overview.write_text(out),
                TextOrJson::Json => text::write_json(out, &overview),
            })?;
        } else {
            let tests: Vec<_> =
                history.0.iter().map(|(name, runs)| TestHistory::new(name, runs)).collect();
            self.output.write(|out| match self.format {
                TextOrJson::Text => tests.iter().try_for_each(|test| test.write_text(out)),
                TextOrJson::Json => text::write_json(out, serde_json::json!({ "tests": tests })),
            })?;
        }
        Ok(Exit::Success)
    }
}
