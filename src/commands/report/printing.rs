//! The flags that say how a report is written, and where to.

use camino::{Utf8Path, Utf8PathBuf};

use crate::commands::output::Output;
use crate::error::{Error, Result};
use crate::measuring::report::formats::{annotations, cobertura, codecov, lcov, markdown, plain};
use crate::measuring::report::{Detail, page};
use crate::pipeline::tasks::report::ReportData;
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
        let format = self.chosen_format(needs_page);
        let is_to_stdout = self.output.as_ref().is_some_and(|path| path == "-");
        if needs_page && (format != Format::Html || is_to_stdout) {
            return Err(Error::usage("`--open` and `--output-dir` write a page to a file")
                .hint("for another format, or for stdout, give only `--output`"));
        }
        Ok(format)
    }

    fn chosen_format(&self, needs_page: bool) -> Format {
        match self {
            Self { format: Some(format), .. } => *format,
            Self { lcov: true, .. } => Format::Lcov,
            Self { cobertura: true, .. } => Format::Cobertura,
            Self { codecov: true, .. } => Format::Codecov,
            Self { text: true, .. } => Format::Source,
            _ if self.html || needs_page => Format::Html,
            _ => Format::Text,
        }
    }

    pub fn output(&self) -> Output {
        self.output.clone().map(Output::to).unwrap_or_default()
    }

    pub fn print(&self, data: &ReportData<'_>) -> Result<()> {
        let ReportData { measurement, figures, .. } = data;
        let root: &Utf8Path = if self.remap_path_prefix { "".into() } else { &data.root };
        let output = self.output();
        let detail = self.detail();
        match self.format()? {
            Format::Text => output.write(|out| plain::write(out, figures, detail)),
            Format::Markdown => output.write(|out| markdown::write(out, figures, detail)),
            Format::Json => output.write(|out| text::write_json(out, figures)),
            Format::Lcov => output.write(|out| lcov::write(out, measurement, root)),
            Format::Cobertura => output.write(|out| cobertura::write(out, measurement, root)),
            Format::Codecov => output.write(|out| codecov::write(out, measurement, root)),
            Format::Github => output.write(|out| annotations::github(out, figures, &data.prefix())),
            Format::Gitlab => output.write(|out| annotations::gitlab(out, figures, &data.prefix())),
            Format::Source => {
                let sources = data.sources()?;
                output.write(|out| plain::write_source(out, measurement, &sources))
            }
            Format::Html => self.print_page(data),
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

    fn print_page(&self, data: &ReportData<'_>) -> Result<()> {
        let page = page::render(data.figures, &data.page_context()?);
        let Some(path) = self.page_path(data)? else {
            return Output::default().write(|out| out.write_all(page.as_bytes()));
        };
        Output::to(path.clone()).write(|out| out.write_all(page.as_bytes()))?;
        if self.output.is_none() {
            events::conclude("Wrote", &path);
        }
        if self.open {
            browser::open(&path);
        }
        Ok(())
    }

    /// The file that the page goes to, or `None` for stdout.
    fn page_path(&self, data: &ReportData<'_>) -> Result<Option<Utf8PathBuf>> {
        if let Some(path) = &self.output {
            return Ok(Some(path.clone()));
        }
        let directory = match &self.output_dir {
            Some(directory) => directory.clone(),
            None if self.open || self.html => data.directory()?,
            None => return Ok(None),
        };
        Ok(Some(directory.join("html").join("index.html")))
    }
}
