use std::collections::BTreeMap;

use camino::Utf8Path;

use super::flags::SuiteFlags;
use super::output::Output;
use super::project::{Project, ProjectFlags};
use super::ranking::{PlanFlags, Prepared};
use super::{edits, who};
use crate::error::{Error, Exit, Result};
use crate::model::scope::Scope;
use crate::model::{Budget, Coverage, EntityKind, Origin};
use crate::report::coverage::why::Why;
use crate::report::coverage::{self, Figures, Measurement, cobertura, lcov, page, sections};
use crate::selection::Plan;
use crate::strategy::StrategyName;
use crate::toolchain::workspace;
use crate::{console, report, scope, text};

/// Print traditional coverage, and relevant coverage: that of the code which a scope can reach
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cargo covrel report --scope decode --fail-under 90
  cargo covrel report --scope decode --why Version::parse
  cargo covrel report --format html --output coverage.html")]
pub struct Report {
    /// How to print the report
    #[arg(long, default_value = "text")]
    format: Format,
    /// Exit with 100 if coverage of the `--entity` is lower; with a scope, relevant coverage
    #[arg(long, value_name = "PERCENT", value_parser = percentage, allow_negative_numbers = true)]
    fail_under: Option<f64>,
    /// Print a call path that puts this function in the scope, instead of the report
    #[arg(long, value_name = "FUNCTION", requires = "scope", conflicts_with = "fail_under")]
    why: Option<String>,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Lcov,
    Cobertura,
    Markdown,
    Html,
}

type ByKind = BTreeMap<EntityKind, Coverage>;
type Texts = BTreeMap<String, String>;

impl Report {
    pub fn execute(self) -> Result<Exit> {
        let (format, output) = (self.format, self.output);
        if self.why.is_some() && !matches!(format, Format::Text | Format::Json) {
            return Err(
                Error::usage("`--why` prints text or JSON only").hint("leave out `--format`")
            );
        }
        let project = Project::new(self.project);
        let Prepared { plan, scope, origin, .. } = self.plan.prepare(
            &project,
            &self.suite,
            StrategyName::default(),
            Budget::Everything,
        )?;
        let Stored { all, texts, notes } = Stored::read(&project, &plan, &scope)?;
        if let Some(name) = &self.why {
            let functions = needed(&all, EntityKind::Function, "`--why`")?;
            let why = Why::new(&scope, functions, &who::named(functions, name)?);
            output.write(|out| match format {
                Format::Json => report::write_json(out, &why),
                _ => why.write_text(out),
            })?;
            return Ok(Exit::Success);
        }
        if matches!(format, Format::Lcov | Format::Cobertura) {
            check_lines(&all)?;
        }

        let packages = scope::packages::of(&origin, project.find_workspace()?);
        let root = workspace::canonical(project.root()?);
        let measurement = Measurement::new(&plan, &scope, &packages, all);
        let figures = coverage::Report::new(&measurement, notes);
        coverage::notes_on_tests(&plan).for_each(console::warn);
        output.write(|out| match format {
            Format::Text => sections::write_text(out, &figures),
            Format::Json => report::write_json(out, &figures),
            Format::Lcov => lcov::write(out, &measurement, &root),
            Format::Cobertura => cobertura::write(out, &measurement, &root),
            Format::Markdown => sections::write_markdown(out, &figures),
            Format::Html => out
                .write_all(page::render(&figures, &sources(&measurement, texts, &root)).as_bytes()),
        })?;
        Ok(conclude(figures.entity, &figures.totals[&figures.entity], self.fail_under))
    }
}

/// What a report needs of the store, beyond the plan.
struct Stored {
    /// The whole of each kind, where the plan has one kind and only its scope.
    all: ByKind,
    texts: Texts,
    /// A report is read by people who never see stderr, so it says itself if it is stale.
    notes: Vec<String>,
}

impl Stored {
    fn read(project: &Project, plan: &Plan, scope: &Scope) -> Result<Self> {
        let snapshot = project.store()?.open_existing()?;
        let all = snapshot.kinds.iter().map(|&kind| Ok((kind, snapshot.coverage(Some(kind))?)));
        let all = all.collect::<Result<ByKind>>()?;
        let fits = |(kind, standings): (_, &Vec<_>)| {
            all.get(kind).is_some_and(|coverage| coverage.entities.len() == standings.len())
        };
        if snapshot.suite != plan.suite
            || !all.contains_key(&plan.coverage.kind)
            || !scope.standings.iter().all(fits)
        {
            return Err(Error::unfinished("the store was replaced while it was being read")
                .hint("run this command again"));
        }
        let edited = match snapshot.origin {
            // It has just been brought up to date.
            Origin::Collected { on_demand: true, .. } => Vec::new(),
            _ => edits::edited_code(project, &snapshot)?,
        };
        Ok(Self { all, texts: snapshot.texts()?, notes: edits::notes_on_store(&snapshot, &edited) })
    }
}

fn needed<'a>(all: &'a ByKind, kind: EntityKind, what: &str) -> Result<&'a Coverage> {
    all.get(&kind).ok_or_else(|| {
        Error::usage(format!("{what} needs {kind} spectra, and the store has none"))
            .hint(format!("import {kind} spectra, or run `cargo covrel collect`"))
    })
}

fn check_lines(all: &ByKind) -> Result<()> {
    let lines = needed(all, EntityKind::Line, "this format")?;
    match lines.entities.iter().find(|line| line.place.is_none()) {
        Some(line) => Err(Error::usage(format!("this format needs a place for the line `{line}`"))
            .hint("import spectra whose lines are named `PATH:LINE`")),
        None => Ok(()),
    }
}

/// The text of each file that has lines in the store, as it was collected if the store has it.
fn sources<'a>(
    measurement: &'a Measurement<'_>,
    mut stored: Texts,
    root: &Utf8Path,
) -> BTreeMap<&'a str, String> {
    let (mut sources, mut unread) = (BTreeMap::new(), Vec::new());
    for path in measurement.files() {
        // An imported store can name any file, and the page may be published.
        let is_rust = Utf8Path::new(path).extension() == Some("rs");
        let is_inside =
            Utf8Path::new(path).is_relative() && !path.split(['/', '\\']).any(|part| part == "..");
        let on_disk = || (is_rust || is_inside).then(|| text::read(&root.join(path)));
        match stored.remove(path).map(Ok).or_else(on_disk) {
            Some(Ok(source)) => drop(sources.insert(path, source)),
            _ => unread.push(path),
        }
    }
    if !unread.is_empty() {
        console::warn(format!("the page lacks the source of:{}", text::some_of(unread)));
    }
    sources
}

/// Prints the headline on stderr, and holds it against the threshold.
fn conclude(kind: EntityKind, figures: &Figures, threshold: Option<f64>) -> Exit {
    let (share, all) = (figures.headline(), figures.traditional);
    let mut message = format!("{} of {}", share.percent(), text::count(share.total, kind));
    if figures.relevant.is_some() {
        message += &format!(" in scope, and {} of all {}", all.percent(), all.total);
    }
    console::status("Covered", message);
    // Exactly at the threshold is not under it, however the percentage rounds.
    let percent = 100.0 * share.covered as f64 / share.total.max(1) as f64 + 1e-9;
    match threshold.filter(|&threshold| percent < threshold) {
        Some(threshold) => {
            let relevant = if figures.relevant.is_some() { "relevant " } else { "" };
            let (covered, total) = (share.covered, share.total);
            Error::new(
                Exit::TestFailed,
                format!("{relevant}{kind} coverage is under {threshold}%: {covered} of {total}"),
            )
            .hint("the text report lists the code that no test runs")
            .report()
        }
        None => Exit::Success,
    }
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim().parse().ok();
    number
        .filter(|n| (0.0..=100.0).contains(n))
        .ok_or("expected a number from 0 to 100, as in 87.5")
}
