use crate::error::{Exit, Result};

#[derive(clap::Args)]
pub struct Report {}

impl Report {
    pub fn execute(self) -> Result<Exit> {
        todo!()
    }
}
