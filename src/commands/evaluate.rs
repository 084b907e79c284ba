use crate::error::{Exit, Result};

#[derive(clap::Args)]
pub struct Evaluate {}

impl Evaluate {
    pub fn execute(self) -> Result<Exit> {
        todo!()
    }
}
