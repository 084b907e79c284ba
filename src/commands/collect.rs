use camino::Utf8PathBuf;

use super::flags::{BranchFlag, MoreFlags, ProjectFlags, SuiteFlags};
use crate::error::{Exit, Result};
use crate::measuring::collect::ReaderChoice;
use crate::model::Shard;
use crate::pipeline::SuiteOptions;
use crate::pipeline::tasks::collect::{self, CollectArgs};

/// Run the suite with instrumentation, and store what each test executes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel collect --workspace --all-features")]
pub struct Collect {
    /// Run only the tests that edits can affect, and keep the spectra of the rest
    #[arg(long, conflicts_with_all = ["partition", "archive_file"])]
    changed: bool,
    /// Collect only this one of nextest's shards, as in `hash:1/4`
    #[arg(long, value_name = "SHARD")]
    partition: Option<Shard>,
    /// Take the binaries and their flags from a file that `cargo covrel archive` made
    #[arg(long, value_name = "PATH", conflicts_with_all = ["branch", "PackageFlags", "TargetFlags", "FeatureFlags", "release", "cargo_profile", "target", "build_jobs"])]
    archive_file: Option<Utf8PathBuf>,
    #[command(flatten)]
    branch: BranchFlag,
    /// What reads the profiles
    #[arg(long, default_value = "auto")]
    reader: ReaderChoice,
    /// Accepted for nextest's sake: a collection always runs every test
    #[arg(long, hide = true)]
    no_fail_fast: bool,
    #[command(flatten)]
    more: MoreFlags,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Collect {
    pub fn execute(self) -> Result<Exit> {
        let args = CollectArgs {
            suite_options: SuiteOptions { branch: self.branch.branch, ..self.suite.into() },
            changed: self.changed,
            shard: self.partition,
            archive: self.archive_file,
            reader: self.reader,
            flags: self.more.nextest_flags,
        };
        let passed = collect::collect(&self.project.into(), args)?;
        Ok(Exit::of_tests(passed))
    }
}
