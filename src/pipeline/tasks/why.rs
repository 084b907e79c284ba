//! `why`.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Error, Result};
use crate::events::Stage;
use crate::llvm::symbol;
use crate::measuring::collect::Session;
use crate::model::{Entity, EntityKind, Part};
use crate::passes::fact::{FactId, Subject};
use crate::passes::judgement::Case;
use crate::passes::log::Log;
use crate::passes::verdict::{self, Verdict};
use crate::pipeline::choice::Preference;
use crate::pipeline::compare::{self, BuildMode, ComparisonOutcome, SourceDiff};
use crate::pipeline::load::{self, Lookup};
use crate::pipeline::{Changes, Project, SuiteOptions, execute};
use crate::selecting::changes;
use crate::selecting::why::{Reason, RecordedRun, Why};
use crate::text;

/// Explains the verdict on each test that `name` means.
pub fn why(
    project: &Project,
    suite_options: &SuiteOptions,
    since: Option<String>,
    name: &str,
) -> Result<Vec<Why>> {
    let (invocation, lookup) = load::load(project, suite_options, Preference::Default)?;
    let _timer = Stage::Refresh.start();
    let changes = Changes { changed: true, since, ..Changes::default() };
    let mut functions = Vec::new();
    let comparison = match lookup {
        Lookup::Found(stored) | Lookup::JustCollected(stored, _) => {
            let diff = SourceDiff::find(project, &stored, &changes, Some(&invocation.nextest))?;
            let mut diff =
                diff.ok_or_else(|| Error::usage("there is no source to compare with"))?;
            let revision = diff.revision(&changes)?;
            functions = stored.layout()?.entities(EntityKind::Function);
            let request = compare::to_build(&stored, &invocation);
            let must_list = !stored.origin.missing_shards().is_empty();
            diff.compare(
                &request,
                &invocation.nextest,
                revision.as_ref(),
                must_list,
                BuildMode::ForVerdicts,
            )?
        }
        Lookup::Empty if !project.store()?.path().exists() => {
            return Err(project.store()?.missing());
        }
        _ if changes.since.is_some() => {
            return Err(Error::usage(
                "the store has no collection with these flags to count edits from",
            )
            .hint("give them to `cargo covrel collect` first, or leave out `--since`"));
        }
        // Passes belong to no collection, so a build alone is enough for the verdicts.
        Lookup::Empty | Lookup::Mismatch { .. } => {
            let source = project.scan([])?;
            let shelf = project.store()?.shelf()?;
            let workspace = project.workspace()?;
            let mut session = Session::build(
                workspace,
                &invocation.request,
                &invocation.nextest,
                source,
                None,
                shelf,
            )?;
            let judgement = execute::judge(project, &mut session, None)?;
            ComparisonOutcome { judgement, listed: None, session: Some(session), prover: None }
        }
    };

    let ComparisonOutcome { judgement, session, .. } = &comparison;
    let explainer =
        Explainer { session: session.as_ref(), functions: &functions, changes: &changes };
    let names: Vec<_> = judgement.cases().iter().map(|case| &case.name).collect();
    let cases = super::named(&names, name)?.into_iter().filter_map(|name| judgement.find(name));
    Ok(cases.map(|case| explainer.explain(judgement.log(&case.name), case)).collect())
}

struct Explainer<'a> {
    /// The build, if the verdicts took one. It can name the functions that have changed.
    session: Option<&'a Session>,
    /// The functions of the collection, which give those names a file and a line.
    functions: &'a [Entity],
    changes: &'a Changes,
}

impl Explainer<'_> {
    fn explain(&self, log: &Log, case: &Case) -> Why {
        let last = case.records.first().map(|&id| log.record(id));
        let (pass, mut reasons) = match &case.verdict {
            Verdict::LeaveOut(pass) => (Some(*pass), Vec::new()),
            Verdict::Run(verdict::Reason::Changed { pass, facts }) => {
                (Some(*pass), self.broken_facts(log, facts))
            }
            Verdict::Run(reason) => {
                (case.pass(), vec![Reason::plain(self.in_words(log, reason, last.is_none()))])
            }
        };
        if case.must_run() && last.is_some_and(|record| record.is_failure()) {
            reasons.push(Reason::plain("it failed last time"));
        }
        let pass = pass.map(|pass| log.record(pass));
        let mut files = BTreeSet::new();
        let mut functions = 0;
        for (subject, _) in pass.or(last).into_iter().flat_map(|record| log.facts_of(record)) {
            match subject {
                Subject::File { .. } | Subject::Built { .. } => {
                    files.insert(subject.name());
                }
                Subject::Code { part: Part::Function(_), .. } => functions += 1,
                _ => {}
            }
        }
        Why {
            name: case.name.clone(),
            selected: case.must_run(),
            reasons,
            functions,
            files: files.len(),
            pass: if case.must_run() { None } else { pass.map(RecordedRun::of) },
            last_run: last.map(RecordedRun::of),
        }
    }

    fn in_words(&self, log: &Log, reason: &verdict::Reason, has_never_run: bool) -> String {
        match reason {
            verdict::Reason::Cancelled { failure } => {
                let age = text::age(log.record(*failure).occasion.at / 1000);
                format!("its pass was cancelled by a failure {age}")
            }
            verdict::Reason::Always { why, .. } => why.in_words().to_owned(),
            verdict::Reason::NewRule => {
                "a rule in covrel.toml names it, and it has not passed under that rule".to_owned()
            }
            verdict::Reason::EditedSince { .. } => {
                let revision = self.changes.since.as_deref().unwrap_or_default();
                format!("a pass holds, but none that is known to have held at `{revision}`")
            }
            _ if has_never_run => "it is new".to_owned(),
            _ => "it has no pass on the instrumented build".to_owned(),
        }
    }

    fn broken_facts(&self, log: &Log, facts: &[FactId]) -> Vec<Reason> {
        let mut reasons = BTreeSet::new();
        let mut functions = BTreeMap::<&str, Vec<&Part>>::new();
        let has_source = facts.iter().any(|&fact| matches!(log.fact(fact).0, Subject::Source(_)));
        for &fact in facts {
            match log.fact(fact) {
                (Subject::Code { program, part: part @ Part::Function(_) }, _) => {
                    functions.entry(program).or_default().push(part);
                }
                // The fact about the source says the same, and says why.
                (Subject::Repository, _) if has_source => {}
                (subject, state) => {
                    let (what, why) = changes::describe(subject, state);
                    reasons.insert(Reason::plain(format!("{what} {why}")));
                }
            }
        }
        for (program, parts) in functions {
            let Some(session) = self.session.filter(|session| session.has_program(program)) else {
                reasons.insert(Reason::plain("code that it runs has changed since it last passed"));
                continue;
            };
            for chain in session.trace(program, &parts) {
                let place = chain.first().and_then(|name| self.place_of(name));
                reasons.insert(Reason::of_function(chain, place));
            }
        }
        reasons.into_iter().collect()
    }

    fn place_of(&self, function: &str) -> Option<String> {
        let path = symbol::path(function);
        let entity =
            self.functions.iter().find(|entity| entity.paths().any(|known| known == path))?;
        entity.place.as_ref().map(|place| format!("{}:{}", place.path, place.span.start.line))
    }
}
