//! The spectra that a report counts: those of one build, or of several as one.

use std::collections::BTreeSet;

use camino::Utf8PathBuf;

use super::ReportArgs;
use crate::error::Result;
use crate::measuring::report::builds::join;
use crate::model::{EntityKind, Label, Request, TestName};
use crate::pipeline::choice::Preference;
use crate::pipeline::load::Invocation;
use crate::pipeline::plan::{self, RankingOptions};
use crate::pipeline::refresh::{self, FreshCollection, Freshness};
use crate::pipeline::{PackageChoice, PlanOutput, Project, SuiteOptions, load, tasks};
use crate::store::{Store, Stored};

/// The builds that count beside the one that the flags mean.
pub struct ExtraBuilds {
    /// Count every build of the project's store.
    pub all: bool,
    /// Also count every build of these stores, which are only read.
    pub stores: Vec<Utf8PathBuf>,
}

/// A build's spectra, and the store that they are from.
struct BuildInStore {
    store: Utf8PathBuf,
    stored: Stored,
}

/// One of the builds that a report counts.
pub(super) struct CountedBuild {
    /// Its flags, as the report shows them. Imported spectra have none.
    pub flags: Option<String>,
    pub request: Request,
    /// The tests that only the report's other builds have.
    pub lacks: BTreeSet<TestName>,
}

/// Plans over the spectra of all builds that count, joined as one collection.
pub(super) fn planned(
    project: &Project,
    args: &ReportArgs,
) -> Result<(PlanOutput, Vec<CountedBuild>)> {
    let ReportArgs { suite_options, builds, counting, .. } = args;
    // A report is laid over the present source, and lcov has no place for a warning that it is stale.
    let freshness = Freshness::Report;
    let ranking = RankingOptions::of_whole_suite(counting.clone());
    if !builds.all && builds.stores.is_empty() {
        let planned = tasks::planned(project, suite_options, freshness, &ranking)?;
        let build = CountedBuild {
            flags: flags(&planned.stored),
            request: planned.invocation.request.clone(),
            lacks: BTreeSet::new(),
        };
        return Ok((planned, vec![build]));
    }

    // A wrong path should show before a collection is spent on it.
    let others = of_stores(&builds.stores)?;
    let usage = counting.usage.read(project)?;
    let (mut invocation, mut fresh, local) = refreshed(project, args, freshness)?;
    let store = project.store()?;
    let mut parts = vec![(store.path(), &fresh.stored)];
    parts.extend(local.iter().chain(&others).map(|build| (&*build.store, &build.stored)));
    let mut collections = Vec::new();
    for (path, stored) in &parts {
        let name = match flags(stored) {
            Some(flags) => format!("`{flags}` in `{path}`"),
            None => format!("`{path}`"),
        };
        collections.push((name, stored.collection()?));
    }
    let joined = join(collections)?;

    // Only this command's own flags narrow the tests.
    let Request { build, filter, .. } = &mut invocation.request;
    let requests = parts.iter().filter_map(|(_, stored)| stored.origin.request());
    let collected = requests.flat_map(|request| request.build.packages.clone());
    let members = joined.suite.packages.keys().cloned().collect();
    build.packages =
        suite_options.packages.choose(&members)?.unwrap_or_else(|| collected.collect());
    build.targets.clone_from(&suite_options.targets);
    filter.filtersets.clone_from(&suite_options.filtersets);
    let counted = parts.iter().filter_map(|(_, stored)| {
        let names = joined.suite.tests.iter().map(|test| &test.name);
        Some(CountedBuild {
            flags: flags(stored),
            request: stored.origin.request()?.clone(),
            lacks: names.filter(|name| stored.suite.find(name).is_none()).cloned().collect(),
        })
    });
    let counted = counted.collect();
    fresh.stored = store.pack(&joined)?;
    Ok((plan::plan(project, invocation, fresh, usage, &ranking)?, counted))
}

fn of_stores(paths: &[Utf8PathBuf]) -> Result<Vec<BuildInStore>> {
    let mut parts = Vec::new();
    for store in paths.iter().cloned().map(Store::new) {
        let snapshot = store.open()?.ok_or_else(|| store.missing())?;
        for at in 0..snapshot.labels.len() {
            parts.push(BuildInStore { store: store.path().to_owned(), stored: snapshot.load(at)? });
        }
    }
    Ok(parts)
}

/// Refreshes the builds of the project's own store that count: the one that the flags mean, and the
/// rest.
fn refreshed(
    project: &Project,
    args: &ReportArgs,
    freshness: Freshness<'_>,
) -> Result<(Invocation, FreshCollection, Vec<BuildInStore>)> {
    let ReportArgs { suite_options, builds, counting, .. } = args;
    let branch = suite_options.branch || counting.entity == Some(EntityKind::Branch);
    let refresh_build = |suite_options: SuiteOptions| -> Result<(Invocation, FreshCollection)> {
        let (invocation, lookup) =
            load::load(project, &SuiteOptions { branch, ..suite_options }, Preference::Latest)?;
        let fresh = refresh::refresh(project, &invocation, lookup, freshness)?;
        Ok((invocation, fresh))
    };
    let snapshot = if builds.all { project.open_store()? } else { None };
    let labels = snapshot.map(|snapshot| snapshot.labels).unwrap_or_default();
    let mut collected: Vec<_> =
        labels.iter().filter_map(|label| as_collected(label, suite_options)).collect();
    // If no flag names a build, the oldest stored one leads.
    let leading = if suite_options.names_build { None } else { collected.pop() };
    let (invocation, mut fresh) = refresh_build(leading.unwrap_or_else(|| suite_options.clone()))?;

    let mut rest = Vec::<BuildInStore>::new();
    for suite_options in collected {
        let (_, FreshCollection { stored, mut caveats, .. }) = refresh_build(suite_options)?;
        let is_known = fresh.stored.origin == stored.origin
            || rest.iter().any(|known| known.stored.origin == stored.origin);
        if !is_known {
            caveats.retain(|caveat| !fresh.caveats.contains(caveat));
            fresh.caveats.extend(caveats);
            rest.push(BuildInStore { store: project.store()?.path().to_owned(), stored });
        }
    }
    Ok((invocation, fresh, rest))
}

/// The flags that ask for a stored collection.
fn as_collected(label: &Label, suite_options: &SuiteOptions) -> Option<SuiteOptions> {
    let Request { build, filter, .. } = label.origin.request()?.clone();
    let workspace = build.packages == label.members;
    let named = if workspace { Vec::new() } else { build.packages.into_iter().collect() };
    Some(SuiteOptions {
        packages: PackageChoice { named, workspace, excluded: Vec::new() },
        targets: build.targets,
        compilation: build.compilation,
        names_build: true,
        is_complete: true,
        filtersets: filter.filtersets,
        run_ignored: filter.run_ignored,
        ..suite_options.clone()
    })
}

fn flags(stored: &Stored) -> Option<String> {
    Some(stored.origin.request()?.build.shown(&stored.label().members))
}
