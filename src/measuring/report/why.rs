//! `report --why`: the call path that puts a function in a scope.

use std::io::{self, Write};

use serde::Serialize;

use super::printable;
use crate::model::scope::{Scope, ScopeStatus};
use crate::model::{Coverage, Entity, EntityId};

#[derive(Serialize)]
pub struct Why<'a> {
    scope: &'a str,
    matches: Vec<FunctionMatch<'a>>,
}

#[derive(Serialize)]
struct FunctionMatch<'a> {
    name: &'a Entity,
    standing: ScopeStatus,
    /// The calls that lead from an entry to the function. There are none if no entry reaches it.
    path: Vec<PathCall<'a>>,
}

#[derive(Serialize)]
struct PathCall<'a> {
    function: &'a str,
    how: &'a str,
}

impl<'a> Why<'a> {
    pub fn new(scope: &'a Scope, functions: &'a Coverage, wanted: &[EntityId]) -> Self {
        let matches = wanted.iter().map(|id| {
            let steps = scope.path_to(id.index()).into_iter();
            FunctionMatch {
                name: &functions.entities[id.index()],
                standing: scope.standing(functions.kind, id.index()),
                path: steps
                    .map(|step| PathCall { function: &step.function, how: &step.link })
                    .collect(),
            }
        });
        Self { scope: scope.name.as_deref().unwrap_or_default(), matches: matches.collect() }
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        for (index, FunctionMatch { name, standing, path }) in self.matches.iter().enumerate() {
            let gap = if index > 0 { "\n" } else { "" };
            let scope = self.scope;
            let verdict = match standing {
                ScopeStatus::Inside if path.is_empty() => format!(
                    "is in scope `{scope}` with no call path: it was seen to run, or nothing rules it out"
                ),
                ScopeStatus::Inside => format!("is in scope `{scope}`"),
                ScopeStatus::Unknown => {
                    format!("counts as in scope `{scope}`: it was not ruled out")
                }
                ScopeStatus::Outside => format!("is outside scope `{scope}`"),
                ScopeStatus::Unmeasured => format!("is in no package of scope `{scope}`"),
            };
            writeln!(out, "{gap}{} {verdict}", printable(&name.label))?;
            for (depth, PathCall { function, how }) in path.iter().enumerate() {
                writeln!(out, "  {} {function} ({how})", if depth == 0 { "  " } else { "->" })?;
            }
        }
        Ok(())
    }
}
