use camino::Utf8PathBuf;

use super::flags::SuiteFlags;
use super::project::{Project, ProjectFlags};
use super::spectra::Spectra;
use crate::collect::{self, CollectOptions, Collected, ReaderChoice};
use crate::error::{Error, Exit, Result};
use crate::model::{Collection, EntityKind, Origin, Request, Shard};
use crate::store::{Store, merge};
use crate::{console, report, text};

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
    #[arg(long, value_name = "PATH", conflicts_with_all = ["branch", "PackageFlags", "TargetFlags", "BuildFlags"])]
    archive_file: Option<Utf8PathBuf>,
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
        drop(store.open()?);
        let mut nextest = self.suite.nextest_options(&project)?;
        nextest.run_flags.extend(self.nextest_flags);
        let mut request = self.suite.workspace_request(&project, &nextest.config)?;
        let shard = self.partition.as_ref();
        let mut options = CollectOptions {
            branch: self.branch,
            reader: self.reader,
            shard,
            ..Default::default()
        };

        let mut earlier = None;
        if self.changed
            && let Some(snapshot) = store.open()?
        {
            options.branch |= snapshot.kinds.contains(&EntityKind::Branch);
            let spectra = Spectra::new(snapshot, &project, &self.suite, &nextest)?;
            if let Origin::Collected { request: stored, .. } = &spectra.snapshot.origin {
                request = spectra.request.clone();
                let members = workspace.member_names();
                let still_there = Request {
                    packages: &stored.packages & &members,
                    build_flags: request.build_flags.clone(),
                    ..(**stored).clone()
                };
                if let Some(gap) = request.lacks(&still_there) {
                    return Err(Error::usage(format!("collecting {gap} would drop tests from the store"))
                        .hint("`--changed` keeps the whole store up to date; leave out the flags that narrow it"));
                }
            }
            earlier = spectra.into_earlier(&project, &request, options.branch)?;
        }
        if self.changed && earlier.is_none() {
            console::note(
                "the store has no spectra of a build with these flags, so the whole suite runs",
            );
        }
        options.earlier = earlier.as_ref();

        let collected = match &self.archive_file {
            Some(archive) => {
                collect::collect_from_archive(archive, workspace, request, &nextest, options)?
            }
            None => collect::collect(workspace, &request, &nextest, options)?,
        };
        let passed = keep(&store, collected, shard)?;
        Ok(if passed { Exit::Success } else { Exit::TestFailed })
    }
}

/// Stores a collection, and returns whether its tests passed.
pub fn keep(
    store: &Store,
    Collected { collection, passed }: Collected,
    shard: Option<&Shard>,
) -> Result<bool> {
    let failed: Vec<_> = collection
        .suite
        .tests
        .iter()
        .filter(|test| test.failed())
        .map(|test| test.name.clone())
        .collect();
    let collection = match shard {
        Some(shard) => store.update(|held| add_shard(held, collection, shard))?,
        None => store.write(&collection).map(|()| collection)?,
    };
    report::summary::print_stored(&collection, store.path());
    if !failed.is_empty() {
        console::warn(format!(
            "{} failed:{}",
            text::count(failed.len(), "test"),
            text::some_of(failed)
        ));
    }
    Ok(passed)
}

/// A shard joins the others of its build. It replaces anything but those of another build.
fn add_shard(
    held: Option<Collection>,
    collection: Collection,
    shard: &Shard,
) -> Result<Collection> {
    let Some(held) = held else { return Ok(collection) };
    let has_others = matches!(&held.origin, Origin::Collected { shards: Some(shards), .. } if shards.present != [shard.number].into());
    match merge::mismatch(&held, &collection) {
        None => Ok(merge::join(held, collection)),
        Some(reason) if has_others => {
            Err(Error::unfinished(format!("the store holds shards of another build: {reason}"))
                .hint(
                    "give `--store` another path, or drop those shards with `cargo covrel clean`",
                ))
        }
        Some(_) => Ok(collection),
    }
}
