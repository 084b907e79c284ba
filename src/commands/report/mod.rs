mod gates;
mod printing;

use camino::Utf8PathBuf;
use gates::GateFlags;
use printing::{Format, PrintingFlags};
use regex::Regex;

use super::flags::{BranchFlag, CountingFlags, ProjectFlags, SuiteFlags};
use crate::error::{Error, Exit, Result};
use crate::pipeline::SuiteOptions;
use crate::pipeline::tasks::report::{self, ExclusionOptions, ExtraBuilds, ReportArgs};
use crate::text;

/// Print traditional coverage, and relevant coverage: that of the code which a scope can reach
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cargo covrel report --open
  cargo covrel report --since origin/main --fail-under-changed 80
  cargo covrel report --scope decode --fail-under 90
  cargo covrel report --scope decode --why Version::parse")]
pub struct Report {
    /// Add the coverage of the lines that have changed since this branch left a git revision
    #[arg(long, value_name = "REV")]
    since: Option<String>,
    /// Print a call path that puts this function in the scope, instead of the report
    #[arg(long, value_name = "FUNCTION", requires = "scope")]
    #[arg(conflicts_with_all = ["gates", "since"])]
    why: Option<String>,
    /// Do not exit with 100 because a test has failed
    #[arg(long)]
    ignore_run_fail: bool,
    #[command(flatten)]
    branch: BranchFlag,
    #[command(flatten)]
    code: CodeFlags,
    #[command(flatten)]
    gates: GateFlags,
    #[command(flatten)]
    printing: PrintingFlags,
    #[command(flatten)]
    counting: CountingFlags,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "What counts")]
struct CodeFlags {
    /// Leave out the files whose path matches this regular expression
    #[arg(long, value_name = "PATTERN")]
    ignore_filename_regex: Vec<Regex>,
    /// Count this package's tests, and not its code
    #[arg(long, value_name = "SPEC")]
    exclude_from_report: Vec<String>,
    /// Count this package's code, and not its tests
    #[arg(long, value_name = "SPEC", requires = "workspace")]
    exclude_from_test: Vec<String>,
    /// Count every build in the store as one, such as several sets of features
    #[arg(long, conflicts_with = "scope")]
    all_builds: bool,
    /// Also count the builds in this store, which must be of the same source
    #[arg(long, value_name = "PATH", conflicts_with = "scope")]
    with_store: Vec<Utf8PathBuf>,
}

impl Report {
    pub fn execute(self) -> Result<Exit> {
        let printing = self.printing;
        let project = self.project.into();
        let code = self.code;
        let format = printing.format()?;
        let mut suite_options = SuiteOptions { branch: self.branch.branch, ..self.suite.into() };
        suite_options.packages.excluded.extend(code.exclude_from_test.iter().cloned());
        let args = ReportArgs {
            suite_options,
            builds: ExtraBuilds { all: code.all_builds, stores: code.with_store },
            counting: self.counting.into(),
            left_out: ExclusionOptions {
                paths: code.ignore_filename_regex,
                from_report: code.exclude_from_report,
                from_test: code.exclude_from_test,
            },
            since: self.since,
            gates: self.gates.into(),
            ignores_failures: self.ignore_run_fail,
            needs_lines: format.needs_lines(),
        };
        match (self.why, format) {
            (None, _) => report::report(&project, args, |data| printing.print(&data))?,
            (Some(function), Format::Text | Format::Json) => {
                report::why(&project, args, &function, |why| {
                    printing.output().write(|out| match format {
                        Format::Json => text::write_json(out, why),
                        _ => why.write_text(out),
                    })
                })?
            }
            (Some(_), _) => {
                return Err(
                    Error::usage("`--why` prints text or JSON only").hint("leave out `--format`")
                );
            }
        }
        Ok(Exit::Success)
    }
}
