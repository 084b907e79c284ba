use camino::Utf8Path;

use super::edits;
use super::output::{Output, TextOrJson};
use super::project::{Project, ProjectFlags};
use super::scoping::ScopeFlag;
use crate::error::{Error, Exit, Result};
use crate::llvm::symbol;
use crate::model::{Coverage, Entity, EntityId, EntityKind, Place};
use crate::{console, report, text};

/// Print the tests that execute a line or a function, and how often
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cargo covrel who src/parse.rs:42\n  cargo covrel who Version::parse"
)]
pub struct Who {
    /// PATH:LINE, or the end of a function's path
    #[arg(value_name = "PATH:LINE|FUNCTION")]
    code: String,
    /// What to look for there [default: the line, or the function]
    #[arg(long)]
    entity: Option<EntityKind>,
    #[command(flatten)]
    scope: ScopeFlag,
    /// How to print the tests
    #[arg(long, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Who {
    pub fn execute(self) -> Result<Exit> {
        let project = Project::new(self.project);
        let snapshot = project.existing_store()?;
        edits::warn_if_stale(&snapshot, &edits::edited_code(&project, &snapshot)?);
        let line = Entity::from_name(&self.code).place;
        let natural = if line.is_some() { EntityKind::Line } else { EntityKind::Function };
        let coverage = snapshot
            .coverage(self.entity.or(snapshot.kinds.contains(&natural).then_some(natural)))?;
        let (_, suite, scope) = self.scope.resolve(&project, snapshot)?;
        let mut entities = match (find(&coverage, |entity| entity.to_string() == self.code), line) {
            (exact, _) if !exact.is_empty() => exact,
            (_, Some(line)) => on_line(&project, &coverage, &line)?,
            (_, None) => named(&coverage, &self.code)?,
        };
        if let Some(name) = &scope.name {
            entities.retain(|entity| scope.standing(coverage.kind, entity.index()).is_in_scope());
            if entities.is_empty() {
                return Err(Error::usage(format!("`{}` is outside scope `{name}`", self.code))
                    .hint("leave out `--scope` to see the tests that execute it"));
            }
        }
        let who = report::who::Who::new(&suite, &coverage, &entities);
        self.output.write(|out| match self.format {
            TextOrJson::Text => who.write_text(out),
            TextOrJson::Json => report::write_json(out, &who),
        })?;
        if !who.unknown.is_empty() {
            console::warn(format!(
                "these tests may execute it too; their coverage is unknown:{}",
                text::some_of(who.unknown)
            ));
        }
        Ok(Exit::Success)
    }
}

fn find(coverage: &Coverage, wanted: impl Fn(&Entity) -> bool) -> Vec<EntityId> {
    let matching = coverage.entities.iter().enumerate().filter(|(_, entity)| wanted(entity));
    matching.map(|(index, _)| EntityId::new(index)).collect()
}

pub(super) fn named(coverage: &Coverage, name: &str) -> Result<Vec<EntityId>> {
    let found = find(coverage, |entity| entity.paths().any(|path| symbol::is_named(path, name)));
    if !found.is_empty() {
        return Ok(found);
    }
    let hint = match coverage.kind {
        EntityKind::Function => format!(
            "the nearest are {}",
            text::nearest(name, coverage.entities.iter().flat_map(Entity::paths))
        ),
        _ => "give a place, as in `src/lib.rs:12`".to_owned(),
    };
    Err(Error::usage(format!("no measured {} is named `{name}`", coverage.kind)).hint(hint))
}

fn on_line(project: &Project, coverage: &Coverage, wanted: &Place) -> Result<Vec<EntityId>> {
    let places = || coverage.entities.iter().flat_map(|entity| &entity.place);
    let files: std::collections::BTreeSet<&Utf8Path> =
        places().map(|place| Utf8Path::new(&*place.path)).collect();
    let (given, root) = (Utf8Path::new(&*wanted.path), project.root()?);
    // A path from the current directory names one file; the end of a path may name several.
    let on_disk = given.canonicalize_utf8().ok();
    let same = files
        .iter()
        .find(|file| on_disk.is_some() && root.join(file).canonicalize_utf8().ok() == on_disk);
    let is_wanted = |file: &Utf8Path| {
        same.or(files.get(given)).map_or_else(|| file.ends_with(given), |same| file == *same)
    };

    let line = wanted.span.start.line;
    let holds_line = |place: &Place| {
        is_wanted(Utf8Path::new(&*place.path)) && place.span.lines().contains(&line)
    };
    let found = find(coverage, |entity| entity.place.as_ref().is_some_and(holds_line));
    if !found.is_empty() {
        return Ok(found);
    }
    let in_file = places().filter(|place| is_wanted(Utf8Path::new(&*place.path)));
    Err(match in_file.min_by_key(|place| place.span.start.line.abs_diff(line)) {
        Some(nearest) => Error::usage(format!(
            "there is no measured {} at `{wanted}`",
            coverage.kind
        ))
        .hint(format!(
            "the nearest is `{nearest}`; test code, comments and declarations are not measured"
        )),
        None => Error::usage(format!("`{given}` holds no measured code"))
            .hint(format!("the nearest files are {}", text::nearest(given.as_str(), files))),
    })
}
