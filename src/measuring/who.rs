//! Finding the code that a user names, and the tests that execute it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};

use camino::Utf8Path;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::llvm::symbol;
use crate::model::{
    Coverage, Entity, EntityId, EntityKind, Place, Spectrum, Suite, Test, TestName,
};
use crate::passes::fact::Subject;
use crate::passes::log::{self, Logs};
use crate::text;
use crate::text::table::Table;
use crate::toolchain::paths;

/// The answer to `cargo covrel who`. Serialized, it is the JSON format.
#[derive(Serialize)]
pub struct Who<'a> {
    entity: EntityKind,
    matches: Vec<Match<'a>>,
    #[serde(skip)]
    pub verb: &'static str,
    /// Tests whose coverage is unknown, which may execute any entity.
    pub unknown: Vec<&'a TestName>,
}

#[derive(Serialize)]
struct Match<'a> {
    name: String,
    tests: Vec<TestExecution<'a>>,
}

#[derive(Serialize)]
struct TestExecution<'a> {
    #[serde(flatten)]
    name: &'a TestName,
    count: u64,
    /// Whether the test opens the file, runs it or looks for it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reads: bool,
}

impl<'a> Who<'a> {
    pub fn new(suite: &'a Suite, coverage: &'a Coverage, entities: &[EntityId]) -> Self {
        let spectra = || suite.tests.iter().map(|test| &test.name).zip(&coverage.spectra);
        let matches = entities.iter().map(|&entity| {
            let counts = spectra().filter_map(|(name, spectrum)| {
                Some(TestExecution { name, count: spectrum.as_ref()?.count(entity), reads: false })
            });
            let mut tests: Vec<_> = counts.filter(|execution| execution.count > 0).collect();
            tests.sort_by_key(|execution| Reverse(execution.count));
            Match { name: coverage.entities[entity.index()].to_string(), tests }
        });
        let unknown =
            spectra().filter(|(_, spectrum)| spectrum.is_none()).map(|(name, _)| name).collect();
        Self { entity: coverage.kind, matches: matches.collect(), verb: "executes", unknown }
    }

    /// The tests that execute or read a whole file or directory. A test's count is the sum over the
    /// entities in it.
    pub fn of_file(suite: &'a Suite, coverage: &Coverage, logs: &Logs, path: &str) -> Self {
        let is_within = |other: &str| Utf8Path::new(other).starts_with(path);
        let places = coverage.entities.iter().map(|entity| entity.place.as_ref());
        let is_in_file: Vec<bool> =
            places.map(|place| place.is_some_and(|place| is_within(&place.path))).collect();
        let has_code = is_in_file.contains(&true);
        let mut tests = Vec::new();
        let mut unknown = Vec::new();
        let records = log::measured_records(logs, &suite.tests);
        for ((Test { name, .. }, spectrum), record) in
            suite.tests.iter().zip(&coverage.spectra).zip(records)
        {
            let subjects = || record.iter().flat_map(|(log, record)| log.facts_of(record));
            let counts = spectrum
                .iter()
                .flat_map(Spectrum::counts)
                .filter(|(entity, _)| is_in_file[entity.index()]);
            let count = counts.map(|(_, count)| count).fold(0, u64::saturating_add);
            let reads = subjects().any(
                |(subject, _)| matches!(subject, Subject::File { path, .. } if is_within(path)),
            );
            let is_unwatched = !record.is_some_and(|(_, record)| record.is_pass())
                || subjects().any(|(subject, _)| subject.is_catch_all());
            if count > 0 || reads {
                tests.push(TestExecution { name, count, reads });
            } else if spectrum.is_none() || (is_unwatched && !has_code) {
                unknown.push(name);
            }
        }
        tests.sort_by_key(|execution| Reverse(execution.count));
        Self {
            entity: coverage.kind,
            matches: vec![Match { name: path.to_owned(), tests }],
            verb: "executes or reads",
            unknown,
        }
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        for (index, Match { name, tests }) in self.matches.iter().enumerate() {
            let gap = if index > 0 { "\n" } else { "" };
            if tests.is_empty() {
                writeln!(out, "{gap}{name}: no test {} it", self.verb)?;
                continue;
            }
            let mut table = Table::new([">count", "test"]);
            for TestExecution { name, count, reads } in tests {
                match count {
                    0 if *reads => table.row([&"reads", name]),
                    _ => table.row([count, name]),
                }
            }
            write!(out, "{gap}{name}: {}\n{table}", text::count(tests.len(), "test"))?;
        }
        Ok(())
    }
}

/// The store's path for `code`, if that names a file or a directory: from the current directory, from
/// the workspace root, or by the end of a measured file's path.
pub fn file_named(coverage: &Coverage, code: &str, root: &Utf8Path) -> Option<String> {
    if let Some(path) = file_on_disk(code, root) {
        return Some(path);
    }
    let places = coverage.entities.iter().flat_map(|entity| &entity.place);
    let files: BTreeSet<&str> = places
        .map(|place| &*place.path)
        .filter(|path| Utf8Path::new(path).ends_with(code))
        .collect();
    if files.len() == 1 { files.first().map(|&file| file.to_owned()) } else { None }
}

/// The path from `root` to the file that `code` names, from the current directory or from `root`.
fn file_on_disk(code: &str, root: &Utf8Path) -> Option<String> {
    let path =
        [code.into(), root.join(code)].into_iter().find(|path| path.symlink_metadata().is_ok())?;
    // Only the directory is resolved, as the file may itself be a symbolic link.
    let directory =
        path.parent().filter(|folder| !folder.as_str().is_empty()).unwrap_or(".".as_ref());
    let path = paths::canonical(directory).join(path.file_name()?);
    paths::relative(&path, &paths::canonical(root))
}

/// The entities that `code` names: by their whole name, a line, or the end of a function's path.
/// `root` is called only if the answer depends on the files on disk.
pub fn look_up<'r>(
    coverage: &Coverage,
    code: &str,
    root: impl FnOnce() -> Result<&'r Utf8Path>,
) -> Result<Vec<EntityId>> {
    let exact = find(coverage, |entity| entity.to_string() == code);
    if !exact.is_empty() {
        return Ok(exact);
    }
    match Entity::from_name(code).place {
        Some(line) => on_line(root()?, coverage, &line),
        None => named(coverage, code),
    }
}

fn find(coverage: &Coverage, wanted: impl Fn(&Entity) -> bool) -> Vec<EntityId> {
    let matching = coverage.entities.iter().enumerate().filter(|(_, entity)| wanted(entity));
    matching.map(|(index, _)| EntityId::new(index)).collect()
}

pub fn named(coverage: &Coverage, name: &str) -> Result<Vec<EntityId>> {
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

fn on_line(root: &Utf8Path, coverage: &Coverage, wanted: &Place) -> Result<Vec<EntityId>> {
    let places = || coverage.entities.iter().flat_map(|entity| &entity.place);
    let files: BTreeSet<&Utf8Path> = places().map(|place| Utf8Path::new(&*place.path)).collect();
    let given = Utf8Path::new(&*wanted.path);
    // A path from the current directory names one file; the end of a path may name several.
    let on_disk = given.canonicalize_utf8().ok();
    let same_on_disk = files
        .iter()
        .find(|file| on_disk.is_some() && root.join(file).canonicalize_utf8().ok() == on_disk);
    let exact = same_on_disk.or(files.get(given));
    let is_wanted = |file: &Utf8Path| match exact {
        Some(exact) => file == *exact,
        None => file.ends_with(given),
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
