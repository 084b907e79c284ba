use super::flags::SuiteFlags;
use super::project::{Project, ProjectFlags};
use crate::collect::{self, CollectOptions, Collected, ReaderChoice};
use crate::error::{Exit, Result};
use crate::model::Request;
use crate::store::Store;
use crate::toolchain::nextest::NextestOptions;
use crate::toolchain::workspace::Workspace;
use crate::{console, report, text};

/// Run the suite with instrumentation, and store what each test executes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel collect --workspace --all-features")]
pub struct Collect {
    /// Record branches too, with an unstable compiler option
    #[arg(long)]
    branch: bool,
    /// What reads the profiles
    #[arg(long, default_value = "auto")]
    reader: ReaderChoice,
    /// Accepted for nextest's sake: a collection always runs every test
    #[arg(long, hide = true)]
    no_fail_fast: bool,
    /// More flags for `cargo nextest run`
    #[arg(last = true, value_name = "NEXTEST_FLAGS")]
    nextest_flags: Vec<String>,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Collect {
    pub fn execute(self) -> Result<Exit> {
        let project = Project::new(self.project);
        let (workspace, store) = (project.workspace()?, project.store()?);
        // Mistakes should show before the suite has run, not after.
        project.config()?;
        store.open()?;
        let mut nextest = self.suite.nextest_options(&project)?;
        nextest.run_flags.extend(self.nextest_flags);
        let request = self.suite.workspace_request(&project, &nextest.config)?;
        let options = CollectOptions { branch: self.branch, reader: self.reader, on_demand: false };
        let passed = collect_into(&store, workspace, &request, &nextest, options)?;
        Ok(if passed { Exit::Success } else { Exit::TestFailed })
    }
}

/// Collects, replaces what the store holds, and returns whether every test passed.
pub fn collect_into(
    store: &Store,
    workspace: &Workspace,
    request: &Request,
    nextest: &NextestOptions,
    options: CollectOptions,
) -> Result<bool> {
    let Collected { collection, passed } = collect::collect(workspace, request, nextest, options)?;
    store.write(&collection)?;
    report::summary::print_stored(&collection, store.path());
    let failed: Vec<_> =
        collection.suite.tests.iter().filter(|test| test.failed()).map(|test| &test.name).collect();
    if !failed.is_empty() {
        console::warn(format!(
            "{} failed:{}",
            text::count(failed.len(), "test"),
            text::some_of(failed)
        ));
    }
    Ok(passed)
}
