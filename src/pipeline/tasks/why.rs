//! `why`.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Error, Result};
use crate::events::Stage;
use crate::llvm::symbol;
use crate::model::{Entity, EntityKind, Fact, Part, Subject, TestId};
use crate::pipeline::choice::Preference;
use crate::pipeline::edits::{Comparison, Drift};
use crate::pipeline::load::{self, Held};
use crate::pipeline::{Changes, Project, Wanted};
use crate::selecting::changes;
use crate::selecting::why::{Reason, Why};
use crate::store::Stored;

/// For each test that `name` means.
pub fn why(
    project: &Project,
    wanted: &Wanted,
    since: Option<String>,
    name: &str,
) -> Result<Vec<Why>> {
    let (asked, held) = load::load(project, wanted, Preference::Default)?;
    let stored = match held {
        Held::Found(stored) | Held::New(stored) => stored,
        Held::Nothing => return Err(project.store()?.missing()),
        Held::Other { gap, .. } => {
            return Err(Error::usage(format!(
                "the store was collected {gap}, so every test is selected"
            ))
            .hint("give these flags to `cargo covrel collect` first"));
        }
    };
    let _timer = Stage::Refresh.start();
    let changes = Changes { changed: true, since };
    let drift = Drift::find(project, &stored, &changes, Some(&asked.nextest.config))?;
    let drift = drift.ok_or_else(|| Error::usage("there is no source to compare with"))?;
    let comparison = drift.compare(&asked, changes.since.as_deref())?;
    let suite = comparison.session.as_ref().map_or(&stored.suite, |session| &session.suite);
    let functions = stored.entities()?.remove(&EntityKind::Function).unwrap_or_default();
    let names = Vec::from_iter(suite.tests.iter().map(|test| &test.name));
    let whys = super::named(&names, name)?.into_iter().map(|name| match stored.suite.find(name) {
        Some(test) => explain(&stored, &comparison, &functions, test),
        None => {
            let reasons = vec![Reason::plain("it is new")];
            Why { name: name.clone(), selected: true, reasons, functions: 0, files: 0 }
        }
    });
    Ok(whys.collect())
}

fn explain(stored: &Stored, comparison: &Comparison, functions: &[Entity], test: TestId) -> Why {
    let Comparison { edits, session, evidence, broken } = comparison;
    let facts =
        || evidence.facts_of(test.index()).map(|at| (&evidence.ground.facts[at], broken[at]));
    let (mut reasons, mut parts) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
    for (Fact { subject, state }, _) in facts().filter(|(_, is_broken)| *is_broken) {
        match subject {
            Subject::Code { program, part: part @ Part::Function(_) } => {
                parts.entry(program).or_default().push(part)
            }
            Subject::Repository | Subject::Failure => {}
            _ => {
                let (what, why) = changes::describe(subject, *state);
                reasons.insert(Reason::plain(format!("{what} {why}")));
            }
        }
    }
    for (program, parts) in parts {
        let Some(session) = session else {
            reasons.insert(Reason::plain("code that it runs has changed since it last passed"));
            continue;
        };
        for chain in session.trace(program, &parts) {
            let path = chain.first().map(|name| symbol::path(name));
            let function =
                functions.iter().find(|own| own.paths().any(|own| Some(own) == path.as_deref()));
            let place = function.and_then(|own| own.place.as_ref());
            let place = place.map(|place| format!("{}:{}", place.path, place.span.start.line));
            reasons.insert(Reason::of_function(chain, place));
        }
    }
    let causes = edits.impact.causes.iter().filter(|cause| cause.reached.contains(&test));
    reasons.extend(causes.map(|cause| Reason::plain(format!("{} {}", cause.path, cause.why))));
    let own = &stored.suite[test];
    if own.failed() {
        reasons.insert(Reason::plain("it failed last time"));
    } else if !evidence.has_passed(test.index()) {
        reasons.insert(Reason::plain(
            "it has not passed on the instrumented build since it was last affected",
        ));
    }
    let count =
        |is_kind: fn(&Subject) -> bool| facts().filter(|(fact, _)| is_kind(&fact.subject)).count();
    Why {
        name: own.name.clone(),
        selected: edits.impact.tests[test.index()].is_some() || own.failed(),
        reasons: reasons.into_iter().collect(),
        functions: count(|subject| {
            matches!(subject, Subject::Code { part: Part::Function(_), .. })
        }),
        files: count(|subject| matches!(subject, Subject::File { .. } | Subject::Built { .. })),
    }
}
