use crate::error::{Exit, Result};

#[derive(clap::Args)]
pub struct Explore {}

impl Explore {
    pub fn execute(self) -> Result<Exit> {
        todo!()
    }
}
