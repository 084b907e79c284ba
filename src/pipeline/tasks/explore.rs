//! `explore`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::config::Config;
use crate::error::{Error, Exit, Result};
use crate::events::{self, Stage};
use crate::measuring::scope::ScopeContext;
use crate::measuring::scope::operations::{Explorer, Reach};
use crate::model::EntityKind;
use crate::model::operation::Operation;
use crate::model::scope::{Scope, ScopeStatus, ScopeStatuses};
use crate::pipeline::choice::Preference;
use crate::pipeline::refresh::{self, Freshness};
use crate::pipeline::{Project, SuiteOptions, load, scope};
use crate::probing::driver::Checks;
use crate::probing::exploration::{
    self, Call, Exploration, Judged, Reachability, Searched, Totals, VerdictBuilds,
};
use crate::probing::inputs::signature;
use crate::probing::symbolic::{Explored, Mark, Session, Settings};
use crate::selecting::budget;
use crate::selecting::filterset::Matcher;
use crate::text;

pub struct ExploreArgs {
    pub suite_options: SuiteOptions,
    pub scope: String,
    /// The entities to list.
    pub entity: Option<EntityKind>,
    pub time: Option<Duration>,
    pub seed: u64,
}

/// The code and the suite that the results of the search are compared with.
struct SearchBaseline<'a> {
    context: ScopeContext<'a>,
    explorer: &'a Explorer<'a>,
    kind: EntityKind,
    /// Whether a test executes each entity.
    covered: BTreeMap<EntityKind, Vec<bool>>,
}

/// Searches for inputs, and gives `print` the result. It then fails if any input in scope does.
pub fn explore(
    project: &Project,
    ExploreArgs { suite_options, scope: name, entity, time, seed }: ExploreArgs,
    print: impl FnOnce(&Exploration<'_>) -> Result<()>,
) -> Result<()> {
    let implied = implied_config(project, &name)?;
    let definition = implied.as_ref().unwrap_or(project.config()?).scope(&name)?;
    if !definition.has_operations() {
        let message = format!("scope `{name}` has no `operations` to explore");
        let hint = r#"describe a call under `[operations.NAME]`, and add `operations = ["NAME"]`"#;
        return Err(definition.error(definition.name, message).hint(hint));
    }
    let suite_options =
        SuiteOptions { branch: entity == Some(EntityKind::Branch), ..suite_options };
    let (invocation, lookup) = load::load(project, &suite_options, Preference::Latest)?;
    let stored = refresh::refresh(project, &invocation, lookup, Freshness::Description)?.stored;
    let tests =
        budget::candidates(&stored.suite, &Matcher::new(&stored.suite)?, &invocation.request)?;
    let kind = stored.kind(entity)?;
    let mut covered = BTreeMap::new();
    for kind in stored.kinds() {
        covered.insert(kind, stored.coverage(kind)?.covered_by(tests.iter().copied()));
    }

    let _timer = Stage::Execute.start();
    scope::with_subject(project, &stored, |subject| {
        let context = subject.context(definition)?;
        let explorer = &Explorer::build(context, subject.store)?;
        let baseline = SearchBaseline { context, explorer, kind, covered };
        let time = time.unwrap_or(Settings::default().time);
        explorer.explore(Settings { time, seed }, |session, explored, reach| {
            let scope = subject.scope_with(definition, Some(&reach))?;
            scope.notes.iter().for_each(events::warn);
            warn_of_refusals(&explorer.operations.list, explored);
            let result = baseline.result(session, explored, reach, &scope)?;
            print(&result)?;
            conclude(&result)
        })
    })
}

/// If `name` is no scope but a function, makes up a configuration that has a scope for it.
fn implied_config(project: &Project, name: &str) -> Result<Option<Config>> {
    let Err(no_scope) = project.config()?.scope(name) else { return Ok(None) };
    let Some(source) = signature::configuration(project.workspace()?, name)? else {
        return Err(no_scope.and(format!("nor a public function `{name}` in the workspace")));
    };
    events::note(format!("exploring `{name}` as if covrel.toml held:\n{}", source.trim_end()));
    Config::parse("(implied)".into(), source).map(Some)
}

impl<'a> SearchBaseline<'a> {
    fn result<'r>(
        &'r self,
        session: &mut Session<'_>,
        explored: &'r [Explored],
        Reach { mut standings, .. }: Reach,
        scope: &Scope,
    ) -> Result<Exploration<'r>> {
        // The search knows nothing of which code the scope leaves unmeasured.
        for (&kind, standings) in &mut standings {
            for (index, standing) in standings.iter_mut().enumerate() {
                if scope.standing(kind, index) == ScopeStatus::Unmeasured {
                    *standing = ScopeStatus::Unmeasured;
                }
            }
        }
        let ScopeContext { definition, workspace, request, packages, .. } = self.context;
        let operations = &self.explorer.operations.list;
        // Covering every region covers every line and function.
        let added = if self.kind == EntityKind::Branch { self.kind } else { EntityKind::Region };
        let suggested = session.suggest(explored, &self.missed(added, scope))?;
        let findings = session.findings(explored)?;
        let mut profiles = vec![Checks::Test];
        if self.explorer.released.is_some() {
            profiles.push(Checks::Release);
        }
        Ok(Exploration {
            scope: definition.name.get_ref(),
            entity: self.kind,
            build: VerdictBuilds {
                profiles,
                target: &self.explorer.tested.driver.target,
                features: request.build.compilation.features.flags().collect(),
            },
            totals: standings.iter().map(|(&kind, of_kind)| (kind, Totals::of(of_kind))).collect(),
            operations: operations
                .iter()
                .zip(explored)
                .map(|(operation, explored)| Searched::new(operation, explored))
                .collect(),
            entities: self.judge(session, explored, &standings)?,
            suggestions: exploration::suggestions(
                suggested,
                operations,
                (&self.explorer.tested.catalog, added),
                packages,
            ),
            findings: exploration::findings(findings, operations, workspace.root().as_str()),
            packages,
        })
    }

    /// The marks of the entities that are in scope and that no test executes.
    fn missed(&self, kind: EntityKind, scope: &Scope) -> BTreeSet<Mark> {
        let is_missed =
            |index: usize| scope.standing(kind, index).is_in_scope() && !self.covered[&kind][index];
        let marks = self.explorer.tested.by_entity(kind, Some).into_iter().enumerate();
        marks.filter_map(|(index, mark)| mark.filter(|_| is_missed(index))).collect()
    }

    /// The verdict on each measured entity, with the first input that reached it.
    fn judge(
        &self,
        session: &mut Session<'_>,
        explored: &[Explored],
        standings: &ScopeStatuses,
    ) -> Result<Vec<Judged<'a>>> {
        let mut calls = Vec::new();
        // `by_entity` keeps the greatest value of an entity's marks, and we want the earliest call.
        let mut first = BTreeMap::new();
        for (operation, explored) in explored.iter().enumerate() {
            for witness in &explored.witnesses {
                for &mark in &witness.marks {
                    first.entry(mark).or_insert(Reverse(calls.len()));
                }
                let example = session.example(operation, &witness.input)?;
                calls.push(Call::new(&self.explorer.operations.list, example));
            }
        }
        let witnesses = self.explorer.tested.by_entity(self.kind, |mark| first.get(&mark).copied());
        let entities = self.context.entities[&self.kind].iter().enumerate();
        let judged = entities.filter_map(|(index, name)| {
            Some(Judged {
                name,
                verdict: Reachability::of(standings[&self.kind][index])?,
                covered: self.covered[&self.kind][index],
                witness: witnesses[index].map(|Reverse(call)| calls[call].clone()),
            })
        });
        Ok(judged.collect())
    }
}

fn warn_of_refusals(operations: &[Operation], explored: &[Explored]) {
    for (operation, explored) in operations.iter().zip(explored) {
        if let Some(attempt) = &explored.refusal {
            events::warn(format!(
                "a call of `{}` tried to {attempt}, and was refused. Such calls give neither findings \
                 nor tests; keep to `std::env::temp_dir()`, or pass `--unconfined`",
                operation.name
            ));
        }
    }
}

fn conclude(result: &Exploration<'_>) -> Result<()> {
    let Totals { witnessed, unreachable, unknown } = result.totals[&result.entity];
    let witnessed = text::count(witnessed, result.entity);
    let tests = text::count(result.suggestions.len(), "test");
    events::conclude(
        "Explored",
        format!(
            "{witnessed} witnessed, {unreachable} unreachable, {unknown} unknown; {tests} to add"
        ),
    );
    if result.findings.is_empty() {
        return Ok(());
    }
    Err(Error::new(
        Exit::TestFailed,
        format!("inputs in scope fail: {}", text::count(result.findings.len(), "finding")),
    )
    .hint("mend the code, or narrow the inputs if those of the findings cannot occur"))
}
