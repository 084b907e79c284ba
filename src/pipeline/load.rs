//! Load: the stored collection that answers a command, or what is missing. Nothing is built here.

use std::collections::BTreeSet;

use super::choice::{self, CollectionChoice, CollectionChooser, Preference, StoreMatch};
use super::folders;
use super::project::Project;
use super::suite_options::{SuiteOptions, WorkspaceDefaults};
use crate::error::{Error, Result};
use crate::events::{self, Stage};
use crate::model::{BuildSpec, Compilation, Label, Origin, Request, TestName};
use crate::store::{Snapshot, Stored};
use crate::toolchain::features;
use crate::toolchain::nextest::NextestOptions;

/// What a command means for cargo and nextest, once the workspace and the store have filled in what
/// its flags leave open.
pub struct Invocation {
    pub request: Request,
    /// Flags that a collection was made with, and that this command took over.
    pub inherited: Vec<String>,
    pub nextest: NextestOptions,
}

/// What the store has for a command.
pub enum Lookup {
    Found(Stored),
    /// This command has just made the collection, and has run these tests for it.
    JustCollected(Stored, BTreeSet<TestName>),
    /// The store has only other collections. See [`StoreMatch::Missing`].
    Mismatch {
        gap: String,
        seed: Option<Stored>,
    },
    /// The store has no collection, or does not exist.
    Empty,
}

/// Works out what the flags mean, and looks for a collection that answers them.
pub fn load(
    project: &Project,
    suite_options: &SuiteOptions,
    preference: Preference,
) -> Result<(Invocation, Lookup)> {
    let _timer = Stage::Load.start();
    folders::take_in(project, suite_options)?;
    let suite_options = &suite_options.with_cargo_args(project)?;
    let nextest = suite_options.nextest(project)?;
    let config = &nextest.config;
    let has_workspace = project.find_workspace()?.is_some();
    let Some(snapshot) = project.store()?.open()? else {
        if !has_workspace {
            return Err(project.store()?.missing());
        }
        let request = suite_options.request(&WorkspaceDefaults::of(project)?, config)?;
        return Ok((Invocation { request, inherited: Vec::new(), nextest }, Lookup::Empty));
    };
    let labels = &snapshot.labels;
    // Imported spectra need not be of this workspace, so their own packages stand in for it.
    if let [Label { origin: Origin::Imported, members }] = &labels[..] {
        let defaults = WorkspaceDefaults {
            members: members.clone(),
            default_members: members.clone(),
            doctests: true,
            ..WorkspaceDefaults::default()
        };
        let request = suite_options.request(&defaults, config)?;
        let stored = snapshot.load(0)?;
        return Ok((Invocation { request, inherited: Vec::new(), nextest }, Lookup::Found(stored)));
    }
    refuse_foreign(project, labels)?;

    let defaults = if has_workspace { Some(WorkspaceDefaults::of(project)?) } else { None };
    let chooser = CollectionChooser {
        labels,
        suite_options,
        preference,
        config,
        defaults: defaults.as_ref(),
        difference: &|part, whole| difference(project, part, whole),
    };
    let CollectionChoice { request, inherited, answer } = chooser.choose()?;
    note_inherited(&inherited);
    let lookup = match answer {
        StoreMatch::Stored(index) => {
            note_a_later_build(labels, index, suite_options);
            let mut stored = snapshot.load(index)?;
            if let Origin::Collected { request: collected, .. } = &mut stored.origin {
                // The flags are the same, but the store withholds values that may be secret.
                collected.build.compilation.clone_from(&request.build.compilation);
            }
            Lookup::Found(stored)
        }
        StoreMatch::Missing { gap, seed } => {
            let seed = seed.map(|index| snapshot.load(index)).transpose()?;
            Lookup::Mismatch { gap, seed }
        }
    };
    Ok((Invocation { request, inherited, nextest }, lookup))
}

/// Works out what the flags mean, for a command that inherits nothing from the store.
pub fn afresh(project: &Project, suite_options: &SuiteOptions) -> Result<Invocation> {
    let _timer = Stage::Load.start();
    let suite_options = suite_options.with_cargo_args(project)?;
    let nextest = suite_options.nextest(project)?;
    let request = suite_options.request(&WorkspaceDefaults::of(project)?, &nextest.config)?;
    Ok(Invocation { request, inherited: Vec::new(), nextest })
}

/// Finds the collection that `collect --changed` is to update, if the store has one of that build.
pub fn to_update(
    project: &Project,
    suite_options: &SuiteOptions,
) -> Result<(Invocation, Option<Stored>)> {
    let snapshot = match project.store()?.open()? {
        Some(snapshot) if snapshot.labels[0].origin != Origin::Imported => snapshot,
        _ => return Ok((afresh(project, suite_options)?, None)),
    };
    let _timer = Stage::Load.start();
    let suite_options = &suite_options.with_cargo_args(project)?;
    let nextest = suite_options.nextest(project)?;
    refuse_foreign(project, &snapshot.labels)?;
    let chooser = CollectionChooser {
        labels: &snapshot.labels,
        suite_options,
        preference: Preference::Default,
        config: &nextest.config,
        defaults: Some(&WorkspaceDefaults::of(project)?),
        difference: &|_, _| None,
    };
    let CollectionChoice { mut request, inherited, answer } = chooser.choose()?;
    note_inherited(&inherited);
    let index = match answer {
        StoreMatch::Stored(index) => Some(index),
        StoreMatch::Missing { seed, .. } => seed,
    };
    let stored = index.map(|index| snapshot.load(index)).transpose()?;
    // An update must not lose the branches that the collection has.
    if let Some(collected) = stored.as_ref().and_then(|stored| stored.origin.request()) {
        request.measures.branch |= collected.measures.branch;
    }
    Ok((Invocation { request, inherited, nextest }, stored))
}

/// Fails if the store describes another workspace. Workspaces can share a target directory, so what
/// another one has only collected on demand is no error, and will be replaced.
fn refuse_foreign(project: &Project, labels: &[Label]) -> Result<()> {
    let is_kept = |label: &Label| !label.origin.is_on_demand() || project.names_store();
    if project.is_foreign(&labels[0])? && labels.iter().any(is_kept) {
        return Err(project.foreign_store_error()?);
    }
    Ok(())
}

fn note_inherited(flags: &[String]) {
    if !flags.is_empty() {
        events::note(format!("using `{}`, as the store was collected", flags.join(" ")));
    }
}

/// See [`CollectionChooser::difference`].
fn difference(project: &Project, part: &BuildSpec, whole: &BuildSpec) -> Option<String> {
    let found = project
        .workspace()
        .and_then(|workspace| features::first_difference(workspace, part, whole));
    found.unwrap_or_else(|error| {
        events::warn(format!(
            "these packages may get other features alone than they were collected with: {error}"
        ));
        None
    })
}

/// A user who has just collected with other flags may expect that build, and not the default one.
fn note_a_later_build(labels: &[Label], chosen: usize, suite_options: &SuiteOptions) {
    let compilation = |index: usize| Some(&labels[index].origin.request()?.build.compilation);
    let latest = choice::in_order(labels, false)[0];
    if !suite_options.names_build
        && !labels[latest].origin.is_on_demand()
        && let Some(later) = compilation(latest)
        && compilation(chosen).is_some_and(|used| used.is_default() && used != later)
    {
        let flags = later.shown().join(" ");
        events::note(format!("using the default build; the store also has that of `{flags}`"));
    }
}

/// Loads the latest collection, of `compilation` if one is named. This is for commands that only
/// read.
pub fn latest(project: &Project, compilation: Option<&Compilation>) -> Result<Stored> {
    let _timer = Stage::Load.start();
    if project.folders().all().next().is_some() {
        folders::take_in(project, &SuiteOptions::default())?;
    }
    let snapshot = project.existing_store()?;
    snapshot.load(position(project, &snapshot, compilation)?)
}

/// The index of the latest collection of `compilation`, or of any build if none is named. The build
/// that `cargo_args` in covrel.toml implies comes first.
pub fn position(
    project: &Project,
    snapshot: &Snapshot,
    compilation: Option<&Compilation>,
) -> Result<usize> {
    let labels = &snapshot.labels;
    // A mistake in covrel.toml stops the commands that go by it, and these can do without.
    if labels.len() > 1
        && let Some(Some(args)) = events::survive("read `cargo_args`", project.cargo_args())
    {
        let mut configured = compilation.cloned().unwrap_or_default();
        configured.fill_from(&args.compilation, compilation.is_some_and(Compilation::is_default));
        if let Some(index) = latest_of(labels, Some(&configured)) {
            return Ok(index);
        }
    }
    let store = project.store()?;
    latest_of(labels, compilation).ok_or_else(|| {
        Error::usage(format!("the store `{}` has no build with these flags", store.path()))
            .hint("give them to `cargo covrel collect`; `cargo covrel status` lists the builds")
    })
}

fn latest_of(labels: &[Label], compilation: Option<&Compilation>) -> Option<usize> {
    choice::in_order(labels, false).into_iter().find(|&index| {
        match (labels[index].origin.request(), compilation) {
            (Some(stored), Some(compilation)) => stored.build.compilation == *compilation,
            _ => true,
        }
    })
}
