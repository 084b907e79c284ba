//! `report`.

mod builds;
mod command;
mod left_out;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::io::BufReader;

use builds::CountedBuild;
pub use builds::ExtraBuilds;
use camino::{Utf8Path, Utf8PathBuf};
use command::CommandWriter;
pub use left_out::ExclusionOptions;

use crate::error::{Error, Exit, Result};
use crate::measuring::collect::sources::MeasuredFiles;
use crate::measuring::report::gates::Gate;
use crate::measuring::report::page::{PageContext, TestCommand};
use crate::measuring::report::why::Why;
use crate::measuring::report::{self, Measurement, Report, ReportContext};
use crate::measuring::{scope, who};
use crate::model::{Coverage, EntityKind};
use crate::pipeline::usage::LearnedUsage;
use crate::pipeline::{CountingOptions, PlanOutput, Project, SuiteOptions};
use crate::selecting::budget::Plan;
use crate::store::Stored;
use crate::toolchain::diff::Repository;
use crate::toolchain::nextest_config::NextestConfig;
use crate::toolchain::paths::canonical;
use crate::{events, text};

pub struct ReportArgs {
    pub suite_options: SuiteOptions,
    pub builds: ExtraBuilds,
    pub counting: CountingOptions,
    pub left_out: ExclusionOptions,
    /// The git revision that changed lines are counted from.
    pub since: Option<String>,
    pub gates: Vec<Gate>,
    /// Whether the command succeeds although a test that it counts has failed.
    pub ignores_failures: bool,
    /// Whether the format names each line by its file and number.
    pub needs_lines: bool,
}

/// What every format is written from.
pub struct ReportData<'a> {
    pub measurement: &'a Measurement<'a>,
    pub figures: &'a Report<'a>,
    pub root: Utf8PathBuf,
    project: &'a Project,
    builds: &'a [CountedBuild],
    nextest: &'a NextestConfig,
    /// The value of `--config-file`.
    nextest_file: Option<&'a Utf8Path>,
    stored: &'a Stored,
    texts: &'a BTreeMap<String, String>,
}

/// Makes the report, and gives it to `print`. It then fails if a threshold is missed or a test has
/// failed.
pub fn report(
    project: &Project,
    args: ReportArgs,
    print: impl FnOnce(ReportData<'_>) -> Result<()>,
) -> Result<()> {
    let root = canonical(project.root()?);
    // A wrong revision should show before a collection is spent on it.
    let mut since = None;
    if let Some(revision) = &args.since {
        let repository = Repository::find(&root)
            .map_err(|error| error.hint("`--since` needs a git repository"))?;
        let diff = repository.since(revision)?;
        since = Some((repository, diff));
    }
    let (planned, builds) = builds::planned(project, &args)?;
    let PlanOutput { plan, invocation, scope, stored, learned, mut caveats, .. } = planned;
    let mut coverage = BTreeMap::new();
    for kind in stored.kinds() {
        coverage.insert(kind, stored.coverage(kind)?);
    }
    check_kinds(&args, &coverage)?;

    let request = &invocation.request;
    let texts = &stored.texts()?;
    let packages = scope::packages::of(&stored.origin, project.find_workspace()?);
    let (exclusions, not_measured) =
        left_out::find(project, &args, request, &packages, &coverage, texts)?;
    exclusions.notes.iter().for_each(events::warn);
    let mut measurement = Measurement::new(&plan, &scope, &packages, coverage, exclusions);
    if builds.len() < 2 {
        measurement.count_lines_by_regions();
    }
    let measurement = &measurement;
    if let Some((repository, diff)) = &mut since {
        repository.fill(diff, measurement.all_files())?;
    }
    let usage = learned.as_ref().map(LearnedUsage::applied);
    if let (Some(learned), Some(usage)) = (&learned, &usage) {
        caveats.extend(learned.staleness(usage));
    }
    let context = ReportContext {
        usage: usage.as_ref(),
        // A report is read by people who never see stderr, so it says itself if it is stale.
        notes: caveats,
        diff: since.as_ref().map(|(_, diff)| diff),
        builds: builds.iter().filter_map(|build| build.flags.clone()).collect(),
        not_measured,
    };
    let figures = &Report::new(measurement, context);
    report::notes_on_tests(&plan).for_each(events::warn);
    print(ReportData {
        measurement,
        figures,
        root,
        project,
        builds: &builds,
        nextest: &invocation.nextest.config,
        nextest_file: args.suite_options.runner.config_file.as_deref(),
        stored: &stored,
        texts,
    })?;
    conclude(figures);
    check(figures, &plan, &args)
}

/// Gives `print` a call path that puts `function` in the scope.
pub fn why(
    project: &Project,
    args: ReportArgs,
    function: &str,
    print: impl FnOnce(&Why<'_>) -> Result<()>,
) -> Result<()> {
    let (PlanOutput { scope, stored, .. }, _) = builds::planned(project, &args)?;
    if !stored.kinds().contains(&EntityKind::Function) {
        return Err(lacks(EntityKind::Function, "`--why`"));
    }
    let functions = stored.coverage(EntityKind::Function)?;
    print(&Why::new(&scope, &functions, &who::named(&functions, function)?))
}

/// Fails if imported spectra lack a kind of entity that the thresholds or the format need.
fn check_kinds(args: &ReportArgs, coverage: &BTreeMap<EntityKind, Coverage>) -> Result<()> {
    let of_kind = |kind, what| coverage.get(&kind).ok_or_else(|| lacks(kind, what));
    for kind in args.gates.iter().filter_map(|gate| gate.kind()) {
        of_kind(kind, "this threshold")?;
    }
    let what = if args.needs_lines {
        "this format"
    } else if args.since.is_some() {
        "`--since`"
    } else {
        return Ok(());
    };
    match of_kind(EntityKind::Line, what)?.entities.iter().find(|line| line.place.is_none()) {
        Some(line) => Err(Error::usage(format!("{what} needs a place for the line `{line}`"))
            .hint("import spectra whose lines are named `PATH:LINE`")),
        None => Ok(()),
    }
}

fn lacks(kind: EntityKind, what: &str) -> Error {
    Error::usage(format!("{what} needs {kind} spectra, and the store has none"))
        .hint(format!("import {kind} spectra, or run `cargo covrel collect`"))
}

impl ReportData<'_> {
    /// The path from the top of the git repository to the workspace. It is empty without a
    /// repository.
    pub fn prefix(&self) -> Utf8PathBuf {
        let repository = events::survive("find the git repository", Repository::find(&self.root));
        repository.map(|repository| repository.prefix).unwrap_or_default()
    }

    /// Where a page goes if no path is given: beside the store.
    pub fn directory(&self) -> Result<Utf8PathBuf> {
        Ok(self.project.store()?.path().with_file_name(""))
    }

    /// What the page needs beside the figures.
    pub fn page_context(&self) -> Result<PageContext<'_>> {
        let writer = CommandWriter {
            workspace: self.project.find_workspace()?.filter(|_| self.stored.source.is_some()),
            nextest: self.nextest,
            nextest_file: self.nextest_file,
        };
        let plan = self.measurement.plan;
        let commands = self.builds.iter().map(|build| {
            let mut tests = plan.candidates.iter().map(|&test| &plan.suite[test].name);
            let has_doctests = tests.any(|test| test.is_doctest() && !build.lacks.contains(test));
            TestCommand { start: writer.write(&build.request, has_doctests), lacks: &build.lacks }
        });
        let name = self.absolute_root().file_name().unwrap_or("Workspace").to_owned();
        Ok(PageContext { name, commands: commands.collect(), sources: self.sources()? })
    }

    /// The workspace root, or without a workspace the current directory.
    fn absolute_root(&self) -> Utf8PathBuf {
        canonical(&Utf8Path::new(".").join(&self.root))
    }

    /// The text of each file that has lines in the store. A page may be published and a store can
    /// name any file, so none is read but measured source.
    pub fn sources(&self) -> Result<BTreeMap<&str, String>> {
        let workspace = self.project.find_workspace()?;
        // The store has the text of most files, so the scan is seldom needed.
        let measured = LazyCell::new(|| workspace.map(|root| MeasuredFiles::scan(root, &[])));
        let mut sources = BTreeMap::new();
        let mut unread = Vec::new();
        for path in self.measurement.files() {
            let stored = self.texts.get(path).cloned();
            if let Some(source) = stored.or_else(|| self.read_measured(path, measured.as_ref())) {
                sources.insert(path, source);
            } else {
                unread.push(path);
            }
        }
        if !unread.is_empty() {
            events::warn(format!(
                "the report lacks the source of these files, which are not at hand or not \
                 measured:{}",
                text::some_of(unread)
            ));
        }
        Ok(sources)
    }

    /// Reads a file from the disk, if it is measured source and still as the store describes it.
    fn read_measured(&self, path: &str, measured: Option<&MeasuredFiles>) -> Option<String> {
        let root = self.absolute_root();
        let attempt = format!("read `{path}` for the report");
        let file = events::survive(&attempt, root.join(path).canonicalize_utf8())?;
        let is_source = match &self.stored.source {
            Some(source) => {
                let digest = || text::digest_all(BufReader::new(fs_err::File::open(&file)?));
                measured?.is_measured(&file)
                    && source.hashes.get(path) == Some(&events::survive(&attempt, digest())?)
            }
            // Imported spectra have no digests to compare.
            None if file.extension() != Some("rs") => false,
            None => match measured {
                Some(measured) => measured.is_measured(&file),
                None => file.starts_with(&root),
            },
        };
        if !is_source {
            return None;
        }
        events::survive(&attempt, text::read(&file))
    }
}

/// Prints the headline figures on stderr.
fn conclude(report: &Report<'_>) {
    let kind = report.entity;
    let figures = &report.totals[&report.entity];
    let share = figures.headline();
    if let Some(parts) = report.left_out() {
        events::conclude("Left out", parts);
    }
    let mut message = format!("{} of {}", share.percent(), text::count(share.total, kind));
    if figures.relevant.is_some() {
        let whole = figures.traditional;
        message += &format!(" in scope, and {} of all {}", whole.percent(), whole.total);
    }
    match report.changed.as_ref().map(|changed| changed.share) {
        Some(share) if share.total == 0 => message += "; no line that counts has changed",
        Some(share) => {
            message +=
                &format!("; {} of {}", share.percent(), text::count(share.total, "changed line"))
        }
        None => {}
    }
    events::conclude("Covered", message);
}

/// Fails if a gate is missed, or a test that the report counts has failed.
fn check(report: &Report<'_>, plan: &Plan, args: &ReportArgs) -> Result<()> {
    let mut problems: Vec<_> =
        args.gates.iter().filter_map(|gate| gate.shortfall(report)).collect();
    let mut hint = "the text report lists the code that no test runs";
    let failed = plan.candidates.iter().filter(|&&test| plan.suite[test].failed()).count();
    if failed > 0 && !args.ignores_failures {
        problems.insert(0, format!("{} failed", text::count(failed, "test")));
        hint = "`cargo covrel collect --changed` runs failed tests again; \
            `--ignore-run-fail` lets a report pass with them";
    }
    if problems.is_empty() {
        return Ok(());
    }
    Err(Error::new(Exit::TestFailed, problems.join("\n")).hint(hint))
}
