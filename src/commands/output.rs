//! Where a command's result goes: stdout, or the file that `--output` names.

use std::io::{self, Write};

use camino::Utf8PathBuf;

use crate::error::{Error, Result};
use crate::store::Store;
use crate::toolchain::output_file;

#[derive(Default, clap::Args)]
pub struct Output {
    /// Write the result to this file instead of stdout
    #[arg(long = "output", short = 'o', value_name = "PATH", help_heading = "Output")]
    path: Option<Utf8PathBuf>,
}

impl Output {
    pub fn to(path: Utf8PathBuf) -> Self {
        Self { path: Some(path) }
    }

    pub fn write(&self, result: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        match self.path.as_ref().filter(|path| *path != "-") {
            Some(path) if Store::new(path.clone()).has_our_header() => {
                Err(Error::usage(format!("`{path}` is a covrel store"))
                    .hint("give `--output` another path"))
            }
            Some(path) => output_file::replace(path, result),
            None => Ok(output_file::stream(io::stdout().lock(), result)?),
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}
