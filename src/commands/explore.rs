use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::flags::SuiteFlags;
use super::output::{Output, TextOrJson};
use super::project::{Project, ProjectFlags};
use super::spectra::Spectra;
use crate::error::{Error, Exit, Result};
use crate::filterset::Matcher;
use crate::model::EntityKind;
use crate::model::scope::{Entities, Scope, Standing, Standings};
use crate::report::exploration::{
    self, Call, Exploration, Finding, Judged, Searched, Totals, Verdict,
};
use crate::scope::operations::{Explorer, Reach};
use crate::scope::{self, Context, Subject};
use crate::symbolic::{Explored, Mark, Session, Settings};
use crate::{console, report, selection, text};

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
    format: TextOrJson,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

/// What the search is held against.
struct Background<'a> {
    context: Context<'a>,
    explorer: &'a Explorer<'a>,
    kind: EntityKind,
    /// Whether a test executes each entity.
    covered: BTreeMap<EntityKind, Vec<bool>>,
}

impl Explore {
    pub fn execute(self) -> Result<Exit> {
        let project = Project::new(self.project);
        let config = project.config()?;
        let definition = config.scope(&self.scope)?;
        if !definition.has_operations() {
            let message = format!("scope `{}` has no `operations` to explore", self.scope);
            let hint =
                r#"describe a call under `[operations.NAME]`, and add `operations = ["NAME"]`"#;
            return Err(definition.error(definition.name, message).hint(hint));
        }
        let nextest = self.suite.nextest_options(&project)?;
        let spectra = Spectra::open(&project, &self.suite, &nextest, self.entity)?;
        let Spectra { snapshot, request, .. } = spectra.renewed(&project, &self.suite, &nextest)?;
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
        let (store, workspace) = (&project.store()?, project.find_workspace()?);
        let packages = &scope::packages::of(&origin, workspace);
        let subject = Subject { store, origin: &origin, entities: &entities, packages, workspace };
        let context = subject.context(definition)?;
        let explorer = &Explorer::build(context, store)?;
        let background = Background { context, explorer, kind, covered };

        let time = self.time.unwrap_or(Settings::default().time);
        explorer.explore(Settings { time, seed: self.seed }, |session, explored, reach| {
            let scope = subject.scope_with(definition, Some(&reach))?;
            scope.notes.iter().for_each(console::warn);
            let result = background.result(session, explored, reach, &scope)?;
            self.output.write(|out| match self.format {
                TextOrJson::Text => result.write_text(out),
                TextOrJson::Json => report::write_json(out, &result),
            })?;
            Ok(conclude(&result))
        })
    }
}

impl<'a> Background<'a> {
    fn result<'r>(
        &'r self,
        session: &mut Session<'_>,
        explored: &'r [Explored],
        Reach { mut standings, .. }: Reach,
        scope: &Scope,
    ) -> Result<Exploration<'r>> {
        for (&kind, standings) in &mut standings {
            for (index, standing) in standings.iter_mut().enumerate() {
                if scope.standing(kind, index) == Standing::Unmeasured {
                    *standing = Standing::Unmeasured;
                }
            }
        }
        let Context { definition, workspace, packages, .. } = self.context;
        let operations = &self.explorer.operations.list;
        // Covering every region covers every line and function.
        let added = if self.kind == EntityKind::Branch { self.kind } else { EntityKind::Region };
        let suggested = session.suggest(explored, &self.missed(added, scope))?;
        let findings = session.findings(explored)?.into_iter();
        let findings =
            findings.map(|found| Finding::new(found, operations, workspace.root().as_str()));
        Ok(Exploration {
            scope: definition.name.get_ref(),
            entity: self.kind,
            totals: standings.iter().map(|(&kind, all)| (kind, Totals::of(all))).collect(),
            operations: operations.iter().zip(explored).map(|(o, e)| Searched::new(o, e)).collect(),
            entities: self.judge(session, explored, &standings)?,
            suggestions: exploration::suggestions(
                suggested,
                operations,
                (&self.explorer.catalog, added),
                packages,
            ),
            findings: findings.collect(),
            packages,
        })
    }

    /// What is in scope and no test executes.
    fn missed(&self, kind: EntityKind, scope: &Scope) -> BTreeSet<Mark> {
        let is_missed =
            |index: usize| scope.standing(kind, index).is_in_scope() && !self.covered[&kind][index];
        let marks = self.explorer.by_entity(kind, Some).into_iter().enumerate();
        marks.filter_map(|(index, mark)| mark.filter(|_| is_missed(index))).collect()
    }

    /// The verdict on each measured entity, with the first input that reached it.
    fn judge(
        &self,
        session: &mut Session<'_>,
        explored: &[Explored],
        standings: &Standings,
    ) -> Result<Vec<Judged<'a>>> {
        let (mut calls, mut first) = (Vec::new(), BTreeMap::new());
        for (operation, explored) in explored.iter().enumerate() {
            for witness in &explored.witnesses {
                for &mark in &witness.marks {
                    first.entry(mark).or_insert(Reverse(calls.len()));
                }
                let example = session.example(operation, &witness.input)?;
                calls.push(Call::new(&self.explorer.operations.list, example));
            }
        }
        let witnesses = self.explorer.by_entity(self.kind, |mark| first.get(&mark).copied());
        let entities = self.context.entities[&self.kind].iter().enumerate();
        let judged = entities.filter_map(|(index, name)| {
            Some(Judged {
                name,
                verdict: Verdict::of(standings[&self.kind][index])?,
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
