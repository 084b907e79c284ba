use super::edits::ChangeFlags;
use super::output::{Output, TextOrJson};
use super::project::{Project, ProjectFlags};
use crate::error::{Exit, Result};
use crate::report;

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
    project: ProjectFlags,
}

impl Status {
    pub fn execute(self) -> Result<Exit> {
        let project = Project::new(self.project);
        let store = project.store()?;
        let snapshot = project.existing_store()?;
        let edits = self.changes.compare(&project, project.config()?, &snapshot)?;
        let status = report::status::Status {
            store: store.path(),
            bytes: fs_err::metadata(store.path())?.len(),
            imported: snapshot.origin == crate::model::Origin::Imported,
            entities: &snapshot.kinds,
            tests: snapshot.suite.tests.len(),
            tests_failed: snapshot.suite.tests.iter().filter(|test| test.failed()).count(),
            missing_shards: snapshot.origin.missing_shards(),
            collected_at: snapshot.source()?.map(|source| source.read_at),
            tests_affected: edits.as_ref().map(|edits| edits.impact.tests.iter().flatten().count()),
            changes: edits.as_ref().map(|edits| &edits.impact.causes[..]),
        };
        self.output.write(|out| match self.format {
            TextOrJson::Text => status.write_text(out),
            TextOrJson::Json => report::write_json(out, &status),
        })?;
        Ok(Exit::Success)
    }
}
