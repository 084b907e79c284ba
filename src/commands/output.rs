//! Where a command's result goes: stdout, or the file that `--output` names.

use std::io::{self, Read, Write};

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Result};
use crate::store;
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
            Some(path) if is_store(path) => {
                Err(Error::usage(format!("`{path}` is a covrel store"))
                    .hint("give `--output` another path"))
            }
            Some(path) => output_file::replace(path, result),
            None => Ok(output_file::stream(io::stdout().lock(), result)?),
        }
    }
}

fn is_store(path: &Utf8Path) -> bool {
    let mut header = [0; 100];
    path.is_file()
        && fs_err::File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && store::is_store(&header)
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}
