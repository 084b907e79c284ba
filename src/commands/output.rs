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

    /// Gives `print` the destination to write to. The path `-` means stdout.
    pub fn write(&self, print: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let Some(path) = self.path.as_ref().filter(|path| *path != "-") else {
            return Ok(output_file::stream(io::stdout().lock(), print)?);
        };
        // Mistaking `--output` for `--store` must not destroy a store.
        if Store::new(path.clone()).has_our_header() {
            return Err(Error::usage(format!("`{path}` is a covrel store"))
                .hint("give `--output` another path"));
        }
        output_file::replace(path, print)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}
