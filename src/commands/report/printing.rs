//! The flags that say how a report is written, and where to.

use camino::{Utf8Path, Utf8PathBuf};

use crate::commands::output::Output;
use crate::error::{Error, Result};
use crate::measuring::report::formats::{annotations, cobertura, codecov, lcov, markdown, plain};
use crate::measuring::report::{Detail, page};
use crate::pipeline::tasks::report::Reported;
use crate::toolchain::browser;
use crate::{events, text};

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct PrintingFlags {
    /// How to print the report [default: text]
    #[arg(long, group = "form")]
    format: Option<Format>,
    /// Write the page to a file, and show it in a browser
    #[arg(long, conflicts_with_all = ["lcov", "cobertura", "codecov", "text"])]
    open: bool,
    /// Show every row of the text or Markdown, and not only the worst
    #[arg(long, group = "detail")]
    full: bool,
    /// Show every range of lines that no test runs
    #[arg(long, group = "detail")]
    show_missing_lines: bool,
    /// Show only the totals of the text or Markdown
    #[arg(long, group = "detail")]
    summary_only: bool,
    /// Write paths from the workspace root in lcov, Cobertura and Codecov
    #[arg(long)]
    remap_path_prefix: bool,
    /// Write the result to this file instead of stdout
    #[arg(long, short, alias = "output-path", value_name = "PATH")]
    output: Option<Utf8PathBuf>,
    /// Write the page to html/index.html in this directory [default for `--open`: the store's]
    #[arg(long, value_name = "DIR", conflicts_with = "output")]
    output_dir: Option<Utf8PathBuf>,
    // The spellings of cargo-llvm-cov.
    #[arg(long, hide = true, group = "form")]
    lcov: bool,
    #[arg(long, hide = true, group = "form")]
    cobertura: bool,
    #[arg(long, hide = true, group = "form")]
    codecov: bool,
    #[arg(long, hide = true, group = "form")]
    html: bool,
    #[arg(long, hide = true, group = "form")]
    text: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Lcov,
    Cobertura,
    Codecov,
    Markdown,
    Html,
    Github,
    Gitlab,
    Source,
}

impl Format {
    pub fn needs_lines(self) -> bool {
        !matches!(self, Self::Text | Self::Json | Self::Markdown | Self::Html)
    }
}

impl PrintingFlags {
    pub fn format(&self) -> Result<Format> {
        let needs_page = self.open || self.output_dir.is_some();
        let spelled = [
            (self.lcov, Format::Lcov),
            (self.cobertura, Format::Cobertura),
            (self.codecov, Format::Codecov),
            (self.text, Format::Source),
            (self.html || needs_page, Format::Html),
        ];
        let spelled = spelled.into_iter().find_map(|(given, format)| given.then_some(format));
        match self.format.or(spelled).unwrap_or(Format::Text) {
            format
                if needs_page
                    && (format != Format::Html
                        || self.output.as_ref().is_some_and(|path| path == "-")) =>
            {
                Err(Error::usage("`--open` and `--output-dir` write a page to a file")
                    .hint("for another format, or for stdout, give only `--output`"))
            }
            format => Ok(format),
        }
    }

    pub fn output(&self) -> Output {
        self.output.clone().map(Output::to).unwrap_or_default()
    }

    pub fn print(&self, reported: &Reported<'_>) -> Result<()> {
        let Reported { measurement, figures, .. } = reported;
        let root: &Utf8Path = if self.remap_path_prefix { "".into() } else { &reported.root };
        let output = self.output();
        let detail = self.detail();
        match self.format()? {
            Format::Text => output.write(|out| plain::write(out, figures, detail)),
            Format::Markdown => output.write(|out| markdown::write(out, figures, detail)),
            Format::Json => output.write(|out| text::write_json(out, figures)),
            Format::Lcov => output.write(|out| lcov::write(out, measurement, root)),
            Format::Cobertura => output.write(|out| cobertura::write(out, measurement, root)),
            Format::Codecov => output.write(|out| codecov::write(out, measurement, root)),
            Format::Github => {
                output.write(|out| annotations::github(out, figures, &reported.prefix()))
            }
            Format::Gitlab => {
                output.write(|out| annotations::gitlab(out, figures, &reported.prefix()))
            }
            Format::Source => {
                let sources = reported.sources()?;
                output.write(|out| plain::write_source(out, measurement, &sources))
            }
            Format::Html => self.print_page(reported),
        }
    }

    fn detail(&self) -> Detail {
        match self {
            Self { full: true, .. } => Detail::Full,
            Self { show_missing_lines: true, .. } => Detail::MissingLines,
            Self { summary_only: true, .. } => Detail::Summary,
            _ => Detail::Brief,
        }
    }

    fn print_page(&self, reported: &Reported<'_>) -> Result<()> {
        let page = page::render(reported.figures, &reported.setting()?);
        let usual = (self.open || self.html).then(|| reported.directory()).transpose()?;
        let directory = self.output_dir.clone().or(usual);
        let path = self.output.clone().or(directory.map(|at| at.join("html").join("index.html")));
        path.clone()
            .map(Output::to)
            .unwrap_or_default()
            .write(|out| out.write_all(page.as_bytes()))?;
        let Some(path) = path else { return Ok(()) };
        if self.output.is_none() {
            events::conclude("Wrote", &path);
        }
        if self.open {
            browser::open(&path);
        }
        Ok(())
    }
}
