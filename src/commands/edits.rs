//! Comparing the source with what the store describes, for any command that reads spectra.

use super::project::Project;
use super::spectra::Spectra;
use crate::changes::{self, Analysis, Impact, Layout};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::model::{Coverage, Request, Suite, Urgency};
use crate::selection::{self, Refreshed};
use crate::store::Snapshot;
use crate::toolchain::git;
use crate::toolchain::nextest::{self, NextestOptions};
use crate::{console, text};

#[derive(clap::Args)]
#[command(next_help_heading = "Changes")]
pub struct ChangeFlags {
    /// Only the tests that edits since the collection can affect, and those that failed last time
    #[arg(long)]
    changed: bool,
    /// Only the tests that edits since this git revision can affect
    #[arg(long, value_name = "REV")]
    since: Option<String>,
}

pub struct Edits {
    /// When the store's source was read.
    pub read_at: u64,
    /// The files that differ from the store's.
    pub stale_files: usize,
    /// Counted from the revision, if one was given.
    pub impact: Impact,
    /// Whether other tests may exist than the store has.
    needs_listing: bool,
    is_narrowing: bool,
}

impl ChangeFlags {
    pub fn narrows(&self) -> bool {
        self.changed || self.since.is_some()
    }

    /// Like [`Self::compare`], and says what the store cannot tell.
    pub fn find(
        &self,
        project: &Project,
        config: &Config,
        spectra: &Spectra,
    ) -> Result<Option<Edits>> {
        warn_of_missing_shards(&spectra.snapshot);
        let mut edits = self.compare(project, config, &spectra.snapshot)?;
        if let Some(edits) =
            edits.as_mut().filter(|_| spectra.is_new && self.changed && self.since.is_none())
        {
            console::note(
                "there were no earlier spectra to count edits from, so every test is affected",
            );
            edits.impact.tests.fill(Some(Urgency::Affected));
        }
        Ok(edits)
    }

    /// Returns `None` if there is nothing to compare: the store is imported, or the source is away.
    pub fn compare(
        &self,
        project: &Project,
        config: &Config,
        snapshot: &Snapshot,
    ) -> Result<Option<Edits>> {
        let Some(mut stored) = snapshot.source()? else {
            let error = Error::usage("imported spectra do not say which source they describe");
            return if self.narrows() {
                Err(error.hint("`--changed` and `--since` need `cargo covrel collect`"))
            } else {
                Ok(None)
            };
        };
        let workspace =
            if self.narrows() { Some(project.workspace()?) } else { project.find_workspace()? };
        let Some(workspace) = workspace else { return Ok(None) };
        let rules = config.input_rules(&snapshot.suite, snapshot.is_partial())?;
        let current = changes::scan_again(workspace, &stored)?;
        let stale_files = stored.paths_that_differ(&current).len();
        let mut impact =
            Impact { tests: vec![None; snapshot.suite.tests.len()], ..Impact::default() };
        let mut needs_listing = !snapshot.origin.missing_shards().is_empty();
        if stale_files > 0 || stored.toolchain != current.toolchain || self.since.is_some() {
            let functions = snapshot.functions()?;
            stored.texts = snapshot.texts()?;
            let layout = Layout::new(workspace);
            let analysis = Analysis::new(
                [&stored, &current],
                &layout,
                &snapshot.suite,
                functions.each_ref(),
                &rules,
            );
            impact = analysis.since_collection();
            needs_listing |= impact.matters();
            if let Some(revision) = &self.since {
                let packages: Vec<_> = current
                    .hashes
                    .keys()
                    .filter_map(|path| path.strip_suffix("/Cargo.toml"))
                    .map(Into::into)
                    .collect();
                let base = changes::with_older_files(
                    &current,
                    git::older_files(workspace.root(), &packages, revision)?,
                )?;
                impact = analysis.since(&base, &impact);
            }
        }
        Ok(Some(Edits {
            read_at: stored.read_at,
            stale_files,
            impact,
            needs_listing,
            is_narrowing: self.narrows(),
        }))
    }
}

/// Warns a command that only reads spectra if they may not be of the code that the user sees.
/// `edited` is what [`edited_code`] gives.
pub fn warn_if_stale(snapshot: &Snapshot, edited: &[String]) {
    notes_on_store(snapshot, edited).into_iter().for_each(console::warn);
}

/// What [`warn_if_stale`] says.
pub fn notes_on_store(snapshot: &Snapshot, edited: &[String]) -> Vec<String> {
    let shards = text::some_of(snapshot.origin.missing_shards());
    let notes = [
        ("the store lacks these shards; `cargo covrel merge` joins them", shards),
        (
            "lines and counts are those of the last collection; \
             `cargo covrel collect --changed` takes in the edits to",
            text::some_of(edited),
        ),
    ];
    let notes = notes.into_iter().filter(|(_, list)| !list.is_empty());
    notes.map(|(text, list)| format!("{text}:{list}")).collect()
}

/// The Rust files, manifests and lock files that are not as the store has them.
pub fn edited_code(project: &Project, snapshot: &Snapshot) -> Result<Vec<String>> {
    let Some(stored) = snapshot.source()? else { return Ok(Vec::new()) };
    let Some(workspace) = project.find_workspace()? else { return Ok(Vec::new()) };
    let current = changes::scan_again(workspace, &stored)?;
    let edited = stored.paths_that_differ(&current).into_iter();
    let is_code =
        |path: &&str| [".rs", "Cargo.toml", "Cargo.lock"].iter().any(|end| path.ends_with(end));
    Ok(edited.filter(is_code).map(str::to_owned).collect())
}

pub fn warn_of_missing_shards(snapshot: &Snapshot) {
    warn_if_stale(snapshot, &[]);
}

/// Brings the suite up to date with the edits, and says how stale the spectra are.
pub fn apply(
    edits: Option<Edits>,
    project: &Project,
    request: &Request,
    options: &NextestOptions,
    suite: &mut Suite,
    coverage: &mut Coverage,
) -> Result<Refreshed> {
    let Some(mut edits) = edits else {
        return Ok(selection::refresh(suite, coverage, vec![None; suite.tests.len()], None));
    };
    let listed = edits
        .needs_listing
        .then(|| nextest::list(project.workspace()?, request, options))
        .transpose()?;
    edits.impact.sharpen(coverage);
    let refreshed = selection::refresh(suite, coverage, edits.impact.tests, listed);

    let present = || {
        refreshed
            .urgency
            .iter()
            .zip(&refreshed.affected)
            .zip(&refreshed.is_gone)
            .filter(|(_, is_gone)| !**is_gone)
    };
    let new = present().filter(|((urgency, _), _)| **urgency == Some(Urgency::New)).count();
    let affected = present().filter(|((_, affected), _)| **affected).count() - new;
    let (age, files) = (text::age(edits.read_at), text::count(edits.stale_files, "file"));
    let tests = format!("{} affected, {new} new", text::count(affected, "test"));
    match (edits.stale_files, affected + new) {
        (0, 0) => console::status("Fresh", format!("spectra, collected {age} from this source")),
        (0, _) => {
            console::status("Fresh", format!("spectra, collected {age} from this source; {tests}"))
        }
        _ => console::status(
            "Stale",
            format!("spectra: {files} changed since they were collected {age}; {tests}"),
        ),
    }
    let widened = edits.impact.causes.iter().filter(|cause| cause.widened);
    let widened: Vec<_> = widened
        .map(|cause| format!("{} {}: {}", cause.path, cause.why, text::count(cause.tests, "test")))
        .collect();
    if edits.is_narrowing && !widened.is_empty() {
        console::note(format!(
            "coverage cannot tell whom these affect, so more tests are taken:{}",
            text::some_of(widened)
        ));
    }
    Ok(refreshed)
}
