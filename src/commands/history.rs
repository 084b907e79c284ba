use super::flags::{BuildFlags, ProjectFlags};
use super::output::{Output, TextOrJson};
use crate::error::{Exit, Result};
use crate::pipeline::tasks::history;
use crate::selecting::history::{Overview, Record};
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
        let records = || history.0.iter().map(|(name, runs)| Record::new(name, runs));
        self.output.write(|out| match (name, self.format) {
            (None, TextOrJson::Text) => Overview::new(&history).write_text(out),
            (None, TextOrJson::Json) => text::write_json(out, Overview::new(&history)),
            (_, TextOrJson::Text) => records().try_for_each(|record| record.write_text(out)),
            (_, TextOrJson::Json) => {
                text::write_json(out, serde_json::json!({ "tests": Vec::from_iter(records()) }))
            }
        })?;
        Ok(Exit::Success)
    }
}
