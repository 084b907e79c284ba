//! `who`.

use crate::error::{Error, Result};
use crate::measuring::who::{self, Who};
use crate::model::{Compilation, Entity, EntityKind};
use crate::pipeline::{Project, load, refresh, scope};
use crate::{events, text};

pub struct WhoArgs {
    /// A file, `PATH:LINE`, or the end of a function's path.
    pub code: String,
    pub entity: Option<EntityKind>,
    pub scope: Option<String>,
    pub compilation: Option<Compilation>,
}

/// Finds the tests that execute some code or read some file, and gives them to `print`.
pub fn who(
    project: &Project,
    args: &WhoArgs,
    print: impl FnOnce(&Who<'_>) -> Result<()>,
) -> Result<()> {
    let WhoArgs { code, entity, scope, compilation } = args;
    let stored = load::latest(project, compilation.as_ref())?;
    refresh::warn_if_stale(project, &stored)?;
    let is_line = Entity::from_name(code).place.is_some();
    let natural = if is_line { EntityKind::Line } else { EntityKind::Function };
    let default_kind = stored.kinds().contains(&natural).then_some(natural);
    let kind = stored.kind(entity.or(default_kind))?;
    let coverage = stored.coverage(kind)?;
    let scope = scope::resolve(project, &stored, scope.as_deref())?;
    let mut entities = match who::look_up(&coverage, code, || project.root()) {
        Ok(entities) => entities,
        // What is no measured code may be a file that tests read.
        Err(error) => {
            let Some(file) = who::file_named(&coverage, code, project.root()?) else {
                return Err(error);
            };
            if stored.stamp()?.files.contains(&file) {
                events::note("the build reads it too, so an edit to it can affect other tests");
            }
            let coverage = scope.restrict(coverage);
            return tell(&Who::of_file(&stored.suite, &coverage, stored.logs()?, &file), print);
        }
    };
    if let Some(name) = &scope.name {
        entities.retain(|entity| scope.standing(kind, entity.index()).is_in_scope());
        if entities.is_empty() {
            return Err(Error::usage(format!("`{code}` is outside scope `{name}`"))
                .hint("leave out `--scope` to see the tests that execute it"));
        }
    }
    tell(&Who::new(&stored.suite, &coverage, &entities), print)
}

fn tell(who: &Who<'_>, print: impl FnOnce(&Who<'_>) -> Result<()>) -> Result<()> {
    print(who)?;
    if !who.unknown.is_empty() {
        let verb = who.verb;
        let names = text::some_of(&who.unknown);
        events::warn(format!("it is unknown whether each of these tests {verb} it too:{names}"));
    }
    Ok(())
}
