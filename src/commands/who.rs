use super::flags::{BuildFlags, ProjectFlags, ScopeFlag};
use super::output::{Output, TextOrJson};
use crate::error::{Exit, Result};
use crate::model::EntityKind;
use crate::pipeline::tasks::who::{self, WhoArgs};
use crate::text;

/// Print the tests that execute a line, a function or a file, or that read a file
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cargo covrel who src/parse.rs:42\n  cargo covrel who Version::parse"
)]
pub struct Who {
    /// A file, PATH:LINE, or the end of a function's path
    #[arg(value_name = "FILE|PATH:LINE|FUNCTION")]
    code: String,
    /// What to look for there [default: the line, or the function]
    #[arg(long)]
    entity: Option<EntityKind>,
    #[command(flatten)]
    scope: ScopeFlag,
    /// How to print the tests
    #[arg(long, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    build: BuildFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Who {
    pub fn execute(self) -> Result<Exit> {
        let args = WhoArgs {
            code: self.code,
            entity: self.entity,
            scope: self.scope.name,
            compilation: self.build.named(),
        };
        who::who(&self.project.into(), &args, |who| {
            self.output.write(|out| match self.format {
                TextOrJson::Text => who.write_text(out),
                TextOrJson::Json => text::write_json(out, who),
            })
        })?;
        Ok(Exit::Success)
    }
}
