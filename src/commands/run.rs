use super::flags::{ProjectFlags, RunFlags, ShardFlag};
use super::output::{Output, TextOrJson};
use crate::error::{Exit, Result};
use crate::pipeline::RunSettings;
use crate::pipeline::tasks::run;
use crate::pipeline::tasks::select::Selection;
use crate::text;

/// Select tests, then run them under nextest, best first
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cargo covrel run --changed\n  cargo covrel run --budget 30s")]
pub struct Run {
    /// With --changed or --since: run the ordinary build, so that what tests do is not recorded
    #[arg(long)]
    plain: bool,
    #[command(flatten)]
    shard: ShardFlag,
    #[command(flatten)]
    run: RunFlags,
    /// With `json`, also print each test's outcome and the suspects
    #[arg(long, default_value = "text", help_heading = "Output")]
    format: TextOrJson,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Run {
    pub fn execute(self) -> Result<Exit> {
        let (selection, settings) = self.run.request(false);
        let selection = Selection { shard: self.shard.partition, ..selection };
        let settings = RunSettings { plain: self.plain, ..settings };
        let ran = run::run(&self.project.into(), selection, settings)?;
        ran.tell();
        if matches!(self.format, TextOrJson::Json) {
            self.output.write(|out| text::write_json(out, &ran))?;
        }
        Ok(Exit::of_tests(ran.passed))
    }
}
