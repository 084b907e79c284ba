use crate::error::{Exit, Result};

#[derive(clap::Args)]
pub struct Assess {}

impl Assess {
    pub fn execute(self) -> Result<Exit> {
        todo!()
    }
}
