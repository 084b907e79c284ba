use super::output::Output;
use crate::config;
use crate::error::{Exit, Result};

/// Print the JSON schema of covrel.toml, for editors
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel schema --output .config/covrel.schema.json")]
pub struct Schema {
    #[command(flatten)]
    output: Output,
}

impl Schema {
    pub fn execute(self) -> Result<Exit> {
        self.output.write(|out| writeln!(out, "{:#}", config::schema().as_value()))?;
        Ok(Exit::Success)
    }
}
