//! Load: the stored collection that answers a command, or what is missing. Nothing is built here.

use std::collections::BTreeSet;

use super::choice::{self, Answer, Choice, Chooser, Preference};
use super::folders;
use super::project::Project;
use super::wanted::{Surroundings, Wanted};
use crate::error::{Error, Result};
use crate::events::{self, Stage};
use crate::model::{BuildSpec, Compilation, Label, Origin, Request, TestName};
use crate::store::{Snapshot, Stored};
use crate::toolchain::features;
use crate::toolchain::nextest::NextestOptions;

/// What a command asks of the spectra, once its flags have met the workspace and the store.
pub struct Asked {
    pub request: Request,
    /// Flags that a collection was made with, and that this command took over.
    pub inherited: Vec<String>,
    pub nextest: NextestOptions,
}

pub enum Held {
    Found(Stored),
    /// This command has just collected it, and has run these tests for that.
    New(Stored, BTreeSet<TestName>),
    /// The store has only other collections. See [`Answer::Missing`].
    Other {
        gap: String,
        seed: Option<Stored>,
    },
    Nothing,
}

pub fn load(project: &Project, wanted: &Wanted, preference: Preference) -> Result<(Asked, Held)> {
    let _timer = Stage::Load.start();
    folders::take_in(project, wanted)?;
    let wanted = &wanted.with_cargo_args(project)?;
    let nextest = wanted.nextest(project)?;
    let config = &nextest.config;
    let Some(snapshot) = project.store()?.open()? else {
        let around = project.find_workspace()?.map(|_| Surroundings::of(project));
        let around = around.unwrap_or_else(|| Err(project.store()?.missing()))?;
        let request = wanted.request(&around, config)?;
        return Ok((Asked { request, inherited: Vec::new(), nextest }, Held::Nothing));
    };
    let labels = &snapshot.labels;
    if let [Label { origin: Origin::Imported, members }] = &labels[..] {
        let (members, default_members) = (members.clone(), members.clone());
        let around =
            Surroundings { members, default_members, doctests: true, ..Surroundings::default() };
        let request = wanted.request(&around, config)?;
        let stored = snapshot.load(0)?;
        return Ok((Asked { request, inherited: Vec::new(), nextest }, Held::Found(stored)));
    }
    refuse_foreign(project, labels)?;

    let around = project.find_workspace()?.map(|_| Surroundings::of(project)).transpose()?;
    let difference = &|part: &BuildSpec, whole: &BuildSpec| difference(project, part, whole);
    let Choice { request, inherited, answer } =
        Chooser { labels, wanted, preference, config, around: around.as_ref(), difference }
            .choose()?;
    note_inherited(&inherited);
    let held = match answer {
        Answer::Stored(at) => {
            note_a_later_build(labels, at, wanted);
            let mut stored = snapshot.load(at)?;
            if let Origin::Collected { request: own, .. } = &mut stored.origin {
                // The same flags, with the values that a store withholds.
                own.build.compilation.clone_from(&request.build.compilation);
            }
            Held::Found(stored)
        }
        Answer::Missing { gap, seed } => {
            Held::Other { gap, seed: seed.map(|at| snapshot.load(at)).transpose()? }
        }
    };
    Ok((Asked { request, inherited, nextest }, held))
}

/// For a command that takes nothing from the store.
pub fn afresh(project: &Project, wanted: &Wanted) -> Result<Asked> {
    let _timer = Stage::Load.start();
    let wanted = wanted.with_cargo_args(project)?;
    let nextest = wanted.nextest(project)?;
    let request = wanted.request(&Surroundings::of(project)?, &nextest.config)?;
    Ok(Asked { request, inherited: Vec::new(), nextest })
}

/// For `collect --changed`: the collection that the flags mean, if the store has one of that build.
pub fn to_update(project: &Project, wanted: &Wanted) -> Result<(Asked, Option<Stored>)> {
    let snapshot = project.store()?.open()?;
    let Some(snapshot) = snapshot.filter(|held| held.labels[0].origin != Origin::Imported) else {
        return Ok((afresh(project, wanted)?, None));
    };
    let _timer = Stage::Load.start();
    let wanted = &wanted.with_cargo_args(project)?;
    let labels = &snapshot.labels;
    let nextest = wanted.nextest(project)?;
    refuse_foreign(project, labels)?;
    let config = &nextest.config;
    let around = Some(&Surroundings::of(project)?);
    let (preference, difference) = (Preference::Default, &|_: &_, _: &_| None);
    let Choice { mut request, inherited, answer } =
        Chooser { labels, wanted, preference, config, around, difference }.choose()?;
    note_inherited(&inherited);
    let at = match answer {
        Answer::Stored(at) => Some(at),
        Answer::Missing { seed, .. } => seed,
    };
    let stored = at.map(|at| snapshot.load(at)).transpose()?;
    let held = stored.as_ref().and_then(|stored| stored.origin.request());
    request.measures.branch |= held.is_some_and(|held| held.measures.branch);
    Ok((Asked { request, inherited, nextest }, stored))
}

/// What another workspace collected on demand, in a target directory that we share, just gives way.
fn refuse_foreign(project: &Project, labels: &[Label]) -> Result<()> {
    let is_kept = |label: &Label| !label.origin.is_on_demand() || project.names_store();
    match project.is_foreign(&labels[0])? && labels.iter().any(is_kept) {
        true => Err(project.foreign()?),
        false => Ok(()),
    }
}

fn note_inherited(flags: &[String]) {
    if !flags.is_empty() {
        events::note(format!("using `{}`, as the store was collected", flags.join(" ")));
    }
}

fn difference(project: &Project, part: &BuildSpec, whole: &BuildSpec) -> Option<String> {
    let found = project.workspace().and_then(|at| features::first_difference(at, part, whole));
    found.unwrap_or_else(|error| {
        events::warn(format!(
            "these packages may get other features alone than they were collected with: {error}"
        ));
        None
    })
}

fn note_a_later_build(labels: &[Label], chosen: usize, wanted: &Wanted) {
    let compilation = |at: usize| Some(&labels[at].origin.request()?.build.compilation);
    let latest = choice::in_order(labels, false)[0];
    if !wanted.names_build
        && !labels[latest].origin.is_on_demand()
        && let Some(later) = compilation(latest)
        && compilation(chosen).is_some_and(|used| used.is_default() && used != later)
    {
        let flags = later.shown().join(" ");
        events::note(format!("using the default build; the store also has that of `{flags}`"));
    }
}

/// For a command that only reads: the latest collection, of `compilation` if one is named.
pub fn latest(project: &Project, compilation: Option<&Compilation>) -> Result<Stored> {
    let _timer = Stage::Load.start();
    if project.folders().all().next().is_some() {
        folders::take_in(project, &Wanted::default())?;
    }
    let snapshot = project.existing_store()?;
    snapshot.load(position(project, &snapshot, compilation)?)
}

pub fn position(
    project: &Project,
    snapshot: &Snapshot,
    compilation: Option<&Compilation>,
) -> Result<usize> {
    let find = |compilation: Option<&Compilation>| {
        choice::in_order(&snapshot.labels, false).into_iter().find(|&at| {
            let stored = snapshot.labels[at].origin.request().map(|one| &one.build.compilation);
            stored.zip(compilation).is_none_or(|(stored, wanted)| stored == wanted)
        })
    };
    // A mistake in covrel.toml stops the commands that go by it, and these can do without.
    let usual = (snapshot.labels.len() > 1).then(|| project.cargo_args().ok().flatten()).flatten();
    let usual = usual.and_then(|args| {
        let mut usual = compilation.cloned().unwrap_or_default();
        usual.fill_from(&args.compilation, compilation.is_some_and(Compilation::is_default));
        find(Some(&usual))
    });
    let store = project.store()?;
    usual.or_else(|| find(compilation)).ok_or_else(|| {
        Error::usage(format!("the store `{}` has no build with these flags", store.path()))
            .hint("give them to `cargo covrel collect`; `cargo covrel status` lists the builds")
    })
}
