//! Where a command's result goes: stdout, or the file that `--output` names.

use std::io::{self, BufWriter, Write};

use camino::Utf8PathBuf;

use crate::error::Result;

#[derive(clap::Args)]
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
        let mut out = BufWriter::<Box<dyn Write>>::new(
            match self.path.as_ref().filter(|path| *path != "-") {
                Some(path) => {
                    fs_err::create_dir_all(path.parent().unwrap_or(path))?;
                    Box::new(fs_err::File::create(path)?)
                }
                None => Box::new(io::stdout().lock()),
            },
        );
        match result(&mut out).and_then(|()| out.flush()) {
            // The reader, such as `head`, has all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            other => Ok(other?),
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}
