use clap::CommandFactory;
use clap_complete::{Generator, Shell};

use super::output::Output;
use crate::error::{Exit, Result};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(cargo covrel completions bash)")]
pub struct Completions {
    shell: Shell,
    #[command(flatten)]
    output: Output,
}

impl Completions {
    pub fn execute(self) -> Result<Exit> {
        let mut command = super::Cli::command().bin_name("cargo-covrel");
        command.build();
        self.output.write(|out| self.shell.try_generate(&command, out))?;
        Ok(Exit::Success)
    }
}
