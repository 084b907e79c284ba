use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::flags::SuiteFlags;
use super::output::Output;
use super::project::{Project, ProjectFlags};
use super::spectra::Spectra;
use crate::error::{Error, Exit, Result};
use crate::filterset::Matcher;
use crate::model::EntityKind;
use crate::model::operation::Operation;
use crate::model::scope::{Entities, Packages, Standing, Standings};
use crate::report::exploration::{
    self, Call, Exploration, Finding, Judged, Searched, Totals, Verdict,
};
use crate::symbolic::join::{Explorer, Verdicts};
use crate::symbolic::{Explored, Session, Settings};
use crate::{console, report, scope, selection, text};

/// Find what a scope's operations can reach, and suggest tests for what the suite misses
#[derive(clap::Args)]
#[command(after_help = "The operations run with your rights, on inputs that you have not seen.

Examples:
  cargo covrel explore gui
  cargo covrel explore gui --time 5m --output tests/suggested.rs")]
pub struct Explore {
    /// A scope of covrel.toml that has `operations`
    scope: String,
    /// The longest that the search may take, after the build [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    time: Option<Duration>,
    /// The only source of chance
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
    /// The entities to list [default: region]
    #[arg(long)]
    entity: Option<EntityKind>,
    /// How to print the result. The text is a Rust file
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// What the search is held against.
struct Background<'a> {
    kind: EntityKind,
    entities: &'a Entities,
    packages: &'a Packages,
    /// Whether a test executes each entity.
    covered: &'a BTreeMap<EntityKind, Vec<bool>>,
}

impl Explore {
    pub fn execute(self) -> Result<Exit> {
        let project = Project::new(self.project);
        let config = project.config()?;
        let nextest = self.suite.nextest_options(&project)?;
        let Spectra { snapshot, request, .. } =
            Spectra::open(&project, &self.suite, &nextest, self.entity)?;
        let tests =
            selection::candidates(&snapshot.suite, &Matcher::new(&snapshot.suite)?, &request)?;
        let kind = snapshot.coverage(self.entity)?.kind;
        let (mut entities, mut covered) = (Entities::new(), BTreeMap::new());
        for &kind in &snapshot.kinds {
            let coverage = snapshot.coverage(Some(kind))?;
            covered.insert(kind, coverage.covered_by(tests.iter().copied()));
            entities.insert(kind, coverage.entities);
        }
        let (origin, _) = snapshot.close();
        let workspace = project.workspace()?;
        let packages = &scope::packages::of(&origin, Some(workspace));
        // TEMPORARY
        let mut operations = config.operations()?;
        operations.list.retain(|o| o.name == self.scope || self.scope == "all");
        let measured = packages.members.values().chain(packages.reused.values()).cloned().collect();
        let explorer = Explorer::build(workspace, &request, &entities, operations, measured)?;

        let background = Background { kind, entities: &entities, packages, covered: &covered };
        let settings =
            Settings { time: self.time.unwrap_or(Settings::default().time), seed: self.seed };
        explorer.explore(settings, |session, explored| {
            let verdicts = Verdicts::new(&explorer.operations, explored);
            let standings = explorer.standings(&verdicts, &mut Vec::new());
            let in_scope =
                standings[&EntityKind::Region].iter().map(|standing| standing.is_in_scope());
            let missed =
                in_scope.zip(&covered[&EntityKind::Region]).map(|(is, covered)| is && !covered);
            let wanted = missed.enumerate().filter(|(_, missed)| *missed);
            let wanted =
                BTreeSet::from_iter(wanted.filter_map(|(region, _)| explorer.region_mark(region)));
            let (operations, regions) =
                (&explorer.operations.list, explorer.catalog.entities(EntityKind::Region));
            let findings = session.findings(explored)?.into_iter();
            let result = Exploration {
                scope: &self.scope,
                entity: kind,
                totals: standings.iter().map(|(&kind, all)| (kind, Totals::of(all))).collect(),
                operations: operations
                    .iter()
                    .zip(explored)
                    .map(|(o, e)| Searched::new(o, e))
                    .collect(),
                entities: background.judge(&explorer, session, explored, &standings)?,
                suggestions: exploration::suggestions(
                    session.suggest(explored, &wanted)?,
                    operations,
                    regions,
                    packages,
                ),
                findings: findings
                    .map(|found| Finding::new(found, operations, workspace.root().as_str()))
                    .collect(),
                packages,
            };
            self.output.write(|out| match self.format {
                Format::Text => result.write_text(out),
                Format::Json => report::write_json(out, &result),
            })?;
            Ok(conclude(&result))
        })
    }
}

impl<'a> Background<'a> {
    /// The verdict on each measured entity, with the first input that reached it.
    fn judge(
        &self,
        explorer: &'a Explorer<'_>,
        session: &mut Session<'_>,
        explored: &[Explored],
        standings: &Standings,
    ) -> Result<Vec<Judged<'a>>> {
        let operations: &[Operation] = &explorer.operations.list;
        let (mut calls, mut first) = (Vec::new(), BTreeMap::new());
        for (operation, explored) in explored.iter().enumerate() {
            for witness in &explored.witnesses {
                for &mark in &witness.marks {
                    first.entry(mark).or_insert(Reverse(calls.len()));
                }
                calls.push(Call::new(operations, session.example(operation, &witness.input)?));
            }
        }
        let witnesses = explorer.by_entity(self.kind, |mark| first.get(&mark).copied());
        let judged = self.entities[&self.kind].iter().enumerate().filter_map(|(index, name)| {
            let standing: Standing = standings[&self.kind][index];
            Some(Judged {
                name,
                verdict: Verdict::of(standing)?,
                covered: self.covered[&self.kind][index],
                witness: witnesses[index].map(|Reverse(call)| calls[call].clone()),
            })
        });
        Ok(judged.collect())
    }
}

fn conclude(result: &Exploration<'_>) -> Exit {
    let Totals { witnessed, unreachable, unknown } = result.totals[&result.entity];
    let witnessed = text::count(witnessed, result.entity);
    let tests = text::count(result.suggestions.len(), "test");
    console::status(
        "Explored",
        format!(
            "{witnessed} witnessed, {unreachable} unreachable, {unknown} unknown; {tests} to add"
        ),
    );
    if result.findings.is_empty() {
        return Exit::Success;
    }
    Error::new(
        Exit::TestFailed,
        format!("inputs in scope fail: {}", text::count(result.findings.len(), "finding")),
    )
    .hint("mend the code, or narrow the inputs if those of the findings cannot occur")
    .report()
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let year = Duration::from_secs(365 * 24 * 3600);
    let given =
        humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && *time <= year);
    given.ok_or("expected a time with its unit, as in 30s or 5m")
}
