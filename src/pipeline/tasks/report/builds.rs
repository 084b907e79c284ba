//! The spectra that a report counts: those of one build, or of several as one.

use std::collections::BTreeSet;

use camino::Utf8PathBuf;

use super::Reporting;
use crate::error::Result;
use crate::measuring::report::builds::join;
use crate::model::{EntityKind, Label, Request, TestName};
use crate::pipeline::choice::Preference;
use crate::pipeline::load::Asked;
use crate::pipeline::plan::{self, Ranking};
use crate::pipeline::refresh::{self, Fresh, Freshness};
use crate::pipeline::{PackageChoice, Planned, Project, Wanted, load, tasks};
use crate::store::{Store, Stored};

/// The builds that count beside the one that the flags mean.
pub struct Builds {
    /// Every build of the store.
    pub all: bool,
    /// Every build of these stores, which are only read.
    pub stores: Vec<Utf8PathBuf>,
}

/// A build's spectra, and the store that they are from.
type Part = (Utf8PathBuf, Stored);

/// One of the builds that a report counts.
pub(super) struct CountedBuild {
    /// For people. Imported spectra have none.
    pub flags: Option<String>,
    pub request: Request,
    /// The tests that only the report's other builds have.
    pub lacks: BTreeSet<TestName>,
}

pub(super) fn planned(
    project: &Project,
    reporting: &Reporting,
) -> Result<(Planned, Vec<CountedBuild>)> {
    let Reporting { wanted, builds, counting, .. } = reporting;
    // A report is laid over the present source, and lcov has no place for a warning that it is stale.
    let freshness = Freshness::Reporting;
    let ranking = Ranking::of_whole_suite(counting.clone());
    if !builds.all && builds.stores.is_empty() {
        let planned = tasks::planned(project, wanted, freshness, &ranking)?;
        let build = CountedBuild {
            flags: flags(&planned.stored),
            request: planned.asked.request.clone(),
            lacks: BTreeSet::new(),
        };
        return Ok((planned, vec![build]));
    }

    // A wrong path should show before a collection is spent on it.
    let others = of_stores(&builds.stores)?;
    let usage = counting.usage.read(project)?;
    let (mut asked, mut fresh, own) = refreshed(project, reporting, freshness)?;
    let store = project.store()?;
    let rest = own.iter().chain(&others).map(|(path, stored)| (&**path, stored));
    let all: Vec<_> = [(store.path(), &fresh.stored)].into_iter().chain(rest).collect();
    let collections = all.iter().map(|(path, stored)| {
        let build = flags(stored).map(|flags| format!("`{flags}` in ")).unwrap_or_default();
        Ok((format!("{build}`{path}`"), stored.collection()?))
    });
    let joined = join(collections.collect::<Result<_>>()?)?;

    // Only this command's own flags narrow the tests.
    let Request { build, filter, .. } = &mut asked.request;
    let requests = all.iter().filter_map(|(_, stored)| stored.origin.request());
    let collected = requests.flat_map(|request| request.build.packages.clone());
    let members = joined.suite.packages.keys().cloned().collect();
    build.packages = wanted.packages.choose(&members)?.unwrap_or_else(|| collected.collect());
    build.targets.clone_from(&wanted.targets);
    filter.filtersets.clone_from(&wanted.filtersets);
    let counted = all.iter().filter_map(|(_, stored)| {
        let names = joined.suite.tests.iter().map(|test| &test.name);
        Some(CountedBuild {
            flags: flags(stored),
            request: stored.origin.request()?.clone(),
            lacks: names.filter(|name| stored.suite.find(name).is_none()).cloned().collect(),
        })
    });
    let counted = counted.collect();
    fresh.stored = store.pack(&joined)?;
    Ok((plan::plan(project, asked, fresh, usage, &ranking)?, counted))
}

fn of_stores(paths: &[Utf8PathBuf]) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for store in paths.iter().cloned().map(Store::new) {
        let snapshot = store.open()?.ok_or_else(|| store.missing())?;
        for at in 0..snapshot.labels.len() {
            parts.push((store.path().to_owned(), snapshot.load(at)?));
        }
    }
    Ok(parts)
}

/// The builds of the project's own store that count: the one that the flags mean, and the rest.
fn refreshed(
    project: &Project,
    reporting: &Reporting,
    freshness: Freshness<'_>,
) -> Result<(Asked, Fresh, Vec<Part>)> {
    let Reporting { wanted, builds, counting, .. } = reporting;
    let branch = wanted.branch || counting.entity == Some(EntityKind::Branch);
    let one = |wanted: Wanted| {
        let (asked, held) = load::load(project, &Wanted { branch, ..wanted }, Preference::Latest)?;
        refresh::refresh(project, &asked, held, freshness).map(|fresh| (asked, fresh))
    };
    let snapshot = if builds.all { project.open_store()? } else { None };
    let labels = snapshot.map(|snapshot| snapshot.labels).unwrap_or_default();
    let mut each: Vec<_> = labels.iter().filter_map(|label| as_collected(label, wanted)).collect();
    let first = each.pop_if(|_| !wanted.names_build);
    let (asked, mut fresh) = one(first.unwrap_or_else(|| wanted.clone()))?;
    let mut rest = Vec::<Part>::new();
    for wanted in each {
        let Fresh { stored, mut caveats, .. } = one(wanted)?.1;
        let is_same = |known: &Stored| known.origin == stored.origin;
        if !is_same(&fresh.stored) && !rest.iter().any(|(_, known)| is_same(known)) {
            caveats.retain(|caveat| !fresh.caveats.contains(caveat));
            fresh.caveats.extend(caveats);
            rest.push((project.store()?.path().to_owned(), stored));
        }
    }
    Ok((asked, fresh, rest))
}

/// The flags that ask for a stored collection.
fn as_collected(label: &Label, wanted: &Wanted) -> Option<Wanted> {
    let Request { build, filter, .. } = label.origin.request()?.clone();
    let workspace = build.packages == label.members;
    let named = build.packages.into_iter().filter(|_| !workspace).collect();
    Some(Wanted {
        packages: PackageChoice { named, workspace, excluded: Vec::new() },
        targets: build.targets,
        compilation: build.compilation,
        names_build: true,
        is_complete: true,
        filtersets: filter.filtersets,
        run_ignored: filter.run_ignored,
        ..wanted.clone()
    })
}

fn flags(stored: &Stored) -> Option<String> {
    Some(stored.origin.request()?.build.shown(&stored.label().members))
}
