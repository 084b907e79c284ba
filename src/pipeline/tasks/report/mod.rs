//! `report`.

mod builds;
mod command;
mod left_out;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::io::BufReader;

pub use builds::Builds;
use builds::CountedBuild;
use camino::{Utf8Path, Utf8PathBuf};
use command::CommandWriter;
pub use left_out::LeftOut;

use crate::error::{Error, Exit, Result};
use crate::measuring::collect::sources::MeasuredFiles;
use crate::measuring::report::gates::Gate;
use crate::measuring::report::page::{Setting, TestCommand};
use crate::measuring::report::why::Why;
use crate::measuring::report::{self, Context, Measurement, Report};
use crate::measuring::{scope, who};
use crate::model::{Coverage, EntityKind};
use crate::pipeline::usage::Learned;
use crate::pipeline::{Counting, Planned, Project, Wanted};
use crate::selecting::budget::Plan;
use crate::store::Stored;
use crate::toolchain::diff::Repository;
use crate::toolchain::nextest_config::NextestConfig;
use crate::toolchain::paths::canonical;
use crate::{events, text};

pub struct Reporting {
    pub wanted: Wanted,
    pub builds: Builds,
    pub counting: Counting,
    pub left_out: LeftOut,
    /// The git revision that changed lines are counted from.
    pub since: Option<String>,
    pub gates: Vec<Gate>,
    /// Whether the command succeeds although a test that it counts has failed.
    pub ignores_failures: bool,
    /// Whether the format names each line by its file and number.
    pub needs_lines: bool,
}

/// What every format is written from.
pub struct Reported<'a> {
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

/// Fails, once `print` has had the report, if a gate or a test does.
pub fn report(
    project: &Project,
    reporting: Reporting,
    print: impl FnOnce(Reported<'_>) -> Result<()>,
) -> Result<()> {
    let root = canonical(project.root()?);
    // A wrong revision should show before a collection is spent on it.
    let since = reporting.since.as_deref().map(|revision| {
        let repository = Repository::find(&root)
            .map_err(|error| error.hint("`--since` needs a git repository"))?;
        repository.since(revision).map(|diff| (repository, diff))
    });
    let mut since = since.transpose()?;
    let (Planned { plan, asked, scope, stored, learned, mut caveats, .. }, builds) =
        builds::planned(project, &reporting)?;
    let all = stored.kinds().into_iter().map(|kind| Ok((kind, stored.coverage(kind)?)));
    let all = all.collect::<Result<BTreeMap<_, _>>>()?;
    check_kinds(&reporting, &all)?;

    let request = &asked.request;
    let texts = &stored.texts()?;
    let packages = scope::packages::of(&stored.origin, project.find_workspace()?);
    let (exclusions, not_measured) =
        left_out::find(project, &reporting, request, &packages, &all, texts)?;
    exclusions.notes.iter().for_each(events::warn);
    let mut measurement = Measurement::new(&plan, &scope, &packages, all, exclusions);
    if builds.len() < 2 {
        measurement.count_lines_by_regions();
    }
    let measurement = &measurement;
    if let Some((repository, diff)) = &mut since {
        repository.fill(diff, measurement.all_files())?;
    }
    let usage = learned.as_ref().map(Learned::applied);
    caveats.extend(
        learned.as_ref().zip(usage.as_ref()).and_then(|(learned, usage)| learned.staleness(usage)),
    );
    let context = Context {
        usage: usage.as_ref(),
        // A report is read by people who never see stderr, so it says itself if it is stale.
        notes: caveats,
        diff: since.as_ref().map(|(_, diff)| diff),
        builds: builds.iter().filter_map(|build| build.flags.clone()).collect(),
        not_measured,
    };
    let figures = &Report::new(measurement, context);
    report::notes_on_tests(&plan).for_each(events::warn);
    print(Reported {
        measurement,
        figures,
        root,
        project,
        builds: &builds,
        nextest: &asked.nextest.config,
        nextest_file: reporting.wanted.runner.config_file.as_deref(),
        stored: &stored,
        texts,
    })?;
    conclude(figures);
    check(figures, &plan, &reporting)
}

/// A call path that puts `function` in the scope.
pub fn why(
    project: &Project,
    reporting: Reporting,
    function: &str,
    print: impl FnOnce(&Why<'_>) -> Result<()>,
) -> Result<()> {
    let Planned { scope, stored, .. } = builds::planned(project, &reporting)?.0;
    let kind = stored.kind(Some(EntityKind::Function));
    let functions = stored.coverage(kind.map_err(|_| lacks(EntityKind::Function, "`--why`"))?)?;
    print(&Why::new(&scope, &functions, &who::named(&functions, function)?))
}

fn check_kinds(reporting: &Reporting, all: &BTreeMap<EntityKind, Coverage>) -> Result<()> {
    let of_kind = |kind, what| all.get(&kind).ok_or_else(|| lacks(kind, what));
    for kind in reporting.gates.iter().filter_map(|gate| gate.kind()) {
        of_kind(kind, "this threshold")?;
    }
    let needs = [(reporting.needs_lines, "this format"), (reporting.since.is_some(), "`--since`")];
    let Some((_, what)) = needs.into_iter().find(|(needs_lines, _)| *needs_lines) else {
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

impl Reported<'_> {
    /// The way from the top of the git repository to the workspace. It is empty without one.
    pub fn prefix(&self) -> Utf8PathBuf {
        Repository::find(&self.root).map(|repository| repository.prefix).unwrap_or_default()
    }

    /// Where a page goes if no path is given: beside the store.
    pub fn directory(&self) -> Result<Utf8PathBuf> {
        Ok(self.project.store()?.path().with_file_name(""))
    }

    /// What the page needs beside the figures.
    pub fn setting(&self) -> Result<Setting<'_>> {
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
        Ok(Setting { name, commands: commands.collect(), sources: self.sources()? })
    }

    /// Without a workspace, the current directory.
    fn absolute_root(&self) -> Utf8PathBuf {
        canonical(&Utf8Path::new(".").join(&self.root))
    }

    /// The text of each file that has lines in the store. A page may be published and a store can
    /// name any file, so none is read but measured source.
    pub fn sources(&self) -> Result<BTreeMap<&str, String>> {
        let stored = self.texts;
        let workspace = self.project.find_workspace()?;
        let measured = LazyCell::new(|| workspace.map(|at| MeasuredFiles::scan(at, &[])));
        let root = self.absolute_root();
        let on_disk = |path: &str| {
            let file = root.join(path).canonicalize_utf8().ok()?;
            let is_source = match &self.stored.source {
                Some(source) => {
                    let digest = || text::digest_all(BufReader::new(fs_err::File::open(&file)?));
                    measured.as_ref()?.is_measured(&file)
                        && source.hashes.get(path) == Some(&digest().ok()?)
                }
                None if file.extension() != Some("rs") => false,
                None => {
                    measured.as_ref().map_or(file.starts_with(&root), |all| all.is_measured(&file))
                }
            };
            is_source.then(|| text::read(&file).ok())?
        };
        let mut sources = BTreeMap::new();
        let mut unread = Vec::new();
        for path in self.measurement.files() {
            match stored.get(path).cloned().or_else(|| on_disk(path)) {
                Some(source) => drop(sources.insert(path, source)),
                None => unread.push(path),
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
}

/// Tells the headline.
fn conclude(report: &Report<'_>) {
    let kind = report.entity;
    let figures = &report.totals[&report.entity];
    let share = figures.headline();
    let all = figures.traditional;
    report.left_out().into_iter().for_each(|parts| events::conclude("Left out", parts));
    let mut message = format!("{} of {}", share.percent(), text::count(share.total, kind));
    if figures.relevant.is_some() {
        message += &format!(" in scope, and {} of all {}", all.percent(), all.total);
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
fn check(report: &Report<'_>, plan: &Plan, reporting: &Reporting) -> Result<()> {
    let mut problems: Vec<_> =
        reporting.gates.iter().filter_map(|gate| gate.shortfall(report)).collect();
    let mut hint = "the text report lists the code that no test runs";
    let failed = plan.candidates.iter().filter(|&&test| plan.suite[test].failed()).count();
    if failed > 0 && !reporting.ignores_failures {
        problems.insert(0, format!("{} failed", text::count(failed, "test")));
        hint = "`cargo covrel collect --changed` runs failed tests again; \
            `--ignore-run-fail` lets a report pass with them";
    }
    if problems.is_empty() {
        return Ok(());
    }
    Err(Error::new(Exit::TestFailed, problems.join("\n")).hint(hint))
}
