//! `operations`: what the inputs of a scope's operations reach.

mod blind_spots;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::workload::identity;
use super::{Context, owners, packages};
use crate::collect::catalog::Catalog;
use crate::collect::reader::Reader;
use crate::collect::sources::Sources;
use crate::collect::{ReaderChoice, lines};
use crate::driver::{Build, Driver, Features, Flavour};
use crate::error::Result;
use crate::model::operation::Operations;
use crate::model::scope::{Standing, Standings};
use crate::model::{Entity, EntityKind, Place, Request};
use crate::store::Store;
use crate::symbolic::{self, Explored, Mark, Progress, Session, Settings, marks_of};
use crate::toolchain::cargo_config::CargoConfig;
use crate::{console, text};

/// The driver for a scope's operations, and how its entities relate to the store's.
pub struct Explorer<'a> {
    pub operations: Operations,
    pub catalog: Catalog,
    context: Context<'a>,
    store: &'a Store,
    driver: Driver,
    ir: String,
    blind_spots: Vec<String>,
    /// For each entity of the store, other than lines, its number in the driver if it is there.
    marks: BTreeMap<EntityKind, Vec<Option<Mark>>>,
    /// The files whose functions are no longer where the store has them.
    moved: BTreeSet<Arc<str>>,
}

/// What operations reach of the store's entities.
#[derive(Clone)]
pub struct Reach {
    pub standings: Standings,
    pub notes: Vec<String>,
}

/// What the store keeps of an exploration. It outlasts a new collection.
#[derive(Serialize, Deserialize)]
struct Verdicts {
    /// By [`Mark`].
    standings: Vec<Standing>,
    notes: Vec<String>,
}

impl Verdicts {
    fn new(operations: &Operations, explored: &[Explored]) -> Self {
        let marks = explored.first().map_or(0, |first| first.standings.len());
        let greatest = |mark| explored.iter().map(move |one| one.standings[mark]).max();
        let standings = Vec::from_iter((0..marks).filter_map(greatest));
        let notes = operations.list.iter().zip(explored).filter_map(|(operation, explored)| {
            let mut pairs = explored.standings.iter().zip(&standings);
            pairs.any(|pair| pair == (&Standing::Unknown, &Standing::Unknown)).then(|| {
                let reasons = text::some_of(explored.obstacles.iter().map(|o| &o.detail));
                format!("it is unknown whether `{}` reaches some code:{reasons}", operation.name)
            })
        });
        Self { notes: notes.collect(), standings }
    }
}

impl<'a> Explorer<'a> {
    pub fn build(context: Context<'a>, store: &'a Store) -> Result<Self> {
        let Context { definition, workspace, request, entities, packages } = context;
        let (operations, branch) =
            (definition.operations()?, entities.contains_key(&EntityKind::Branch));
        let named = packages::named(definition, packages)?;
        let mut measured = BTreeSet::from_iter(named.into_iter().map(str::to_owned));
        if !measured.is_empty() {
            // A generic or inline function has counters only if the crate that calls it has.
            measured.extend(workspace.member_names());
        }
        let build =
            Build { flavour: Flavour::Counters, measured, features: features(request), branch };
        let driver = Driver::build(workspace, &symbolic::entries(&operations), &build)?;
        let (programs, config) = (vec![driver.executable.clone()], CargoConfig::load()?);
        let scratch = driver.executable.parent().unwrap_or(&driver.executable);
        let (_, mappings) = Reader::new(ReaderChoice::Auto, &config, programs, &[], scratch)?;
        let mut sources = Sources::scan(workspace, &workspace.reused(request)?);
        let is_counted = packages::measured(definition, packages)?;
        let place_of = |region: &_| sources.place_of(region).filter(|at| is_counted(&at.path));
        let catalog = Catalog::new(mappings, branch, place_of, |_| None);

        let moved = moved_files(catalog.entities(EntityKind::Function), context.functions());
        let marks = entities.iter().map(|(&kind, stored)| {
            let own = catalog.entities(kind).iter().zip(marks_of(&catalog, kind));
            let own = own.filter(|(entity, _)| !is_in(&moved, entity));
            let own =
                FxHashMap::from_iter(own.map(|(entity, mark)| (identity(kind, entity), mark)));
            (kind, stored.iter().map(|entity| own.get(&identity(kind, entity)).copied()).collect())
        });
        let (marks, ir) = (marks.collect(), fs_err::read_to_string(&driver.ir[0])?);
        let linked = driver.packages.iter().map(|(name, _)| name.as_str()).collect();
        let (members, tested) = (workspace.members(), &request.packages);
        let mut blind_spots =
            Vec::from_iter(blind_spots::features(members, tested, &linked, &build.features));
        if !build.measured.is_empty() {
            let all = workspace.all_packages(&config)?;
            blind_spots.extend(blind_spots::dependents(all, &build.measured, &ir));
        }
        Ok(Self { operations, catalog, context, store, driver, ir, blind_spots, marks, moved })
    }

    /// The name of the verdicts in the store, and all that they depend on. No test is part of that.
    fn key(&self) -> (String, String) {
        let timeouts = Vec::from_iter(self.operations.list.iter().map(|o| (&o.name, o.timeout)));
        let entities = Vec::from_iter(self.catalog.counted());
        let about = (env!("CARGO_PKG_VERSION"), timeouts, entities, text::digest(&self.ir));
        let name = format!("the exploration of scope `{}`", self.context.definition.name);
        (name, text::digest(serde_json::json!(about).to_string()))
    }

    /// Explores only if the store has no verdicts on this build.
    pub(super) fn recall(&self) -> Result<Reach> {
        let (name, fingerprint) = self.key();
        let verdicts = self.store.remember(&name, &fingerprint, || {
            self.search(Settings::default(), |_, explored| {
                Ok(Verdicts::new(&self.operations, explored))
            })
        })?;
        Ok(self.reach(verdicts))
    }

    /// Searches afresh, stores the verdicts, and calls `then` while the driver is still running.
    pub fn explore<T>(
        &self,
        settings: Settings,
        then: impl FnOnce(&mut Session<'_>, &[Explored], Reach) -> Result<T>,
    ) -> Result<T> {
        self.search(settings, |session, explored| {
            let ((name, fingerprint), verdicts) =
                (self.key(), Verdicts::new(&self.operations, explored));
            self.store.keep(&name, &fingerprint, &verdicts);
            then(session, explored, self.reach(verdicts))
        })
    }

    fn search<T>(
        &self,
        settings: Settings,
        then: impl FnOnce(&mut Session<'_>, &[Explored]) -> Result<T>,
    ) -> Result<T> {
        let count = text::count(self.operations.list.len(), "operation");
        let time = text::duration(settings.time.as_secs_f64());
        console::status("Exploring", format!("{count} for up to {time}"));
        let progress = |Progress { operation, statistics, regions_witnessed }: Progress<'_>| {
            let regions = text::count(regions_witnessed, "region");
            let runs =
                format!("{} interpreted and {} native", statistics.interpreted, statistics.native);
            console::status("Searching", format!("{operation}: {regions} witnessed; runs: {runs}"));
        };
        let code = (self.ir.as_str(), &self.catalog);
        symbolic::with_session(&self.operations, &self.driver, code, |session| {
            let explored = session.explore(settings, &progress)?;
            then(session, &explored)
        })
    }

    /// For each entity of the store, what `of_mark` gives. A line takes its regions' greatest.
    pub fn by_entity<T: Copy + Ord>(
        &self,
        kind: EntityKind,
        of_mark: impl Fn(Mark) -> Option<T>,
    ) -> Vec<Option<T>> {
        let of = |kind| {
            Vec::from_iter(self.marks.get(&kind).into_iter().flatten().map(|&mark| of_mark(mark?)))
        };
        match kind {
            EntityKind::Line => self.lines(&of(EntityKind::Region)).map(Option::flatten).collect(),
            _ => of(kind),
        }
    }

    fn lines<T: Copy + Ord>(&self, of_regions: &[T]) -> std::vec::IntoIter<Option<T>> {
        let stored = |kind| self.context.entities.get(&kind).map_or(&[][..], Vec::as_slice);
        lines::from_regions(stored(EntityKind::Region), of_regions, stored(EntityKind::Line))
            .into_iter()
    }

    /// A function that the driver lacks is outside, unless it has only moved. A part of a function
    /// that it lacks, such as code under `cfg(test)`, is unknown if the function is in scope.
    fn reach(&self, Verdicts { standings: verdicts, mut notes }: Verdicts) -> Reach {
        let functions = self.catalog.entities(EntityKind::Function).iter();
        let functions = functions.zip(&verdicts[marks_of(&self.catalog, EntityKind::Function)]);
        let reached = functions.filter(|(_, standing)| standing.is_in_scope());
        let files = reached.filter_map(|(function, _)| Some(function.place.as_ref()?.path.clone()));
        notes.extend_from_slice(&self.blind_spots);
        let stale = &self.moved & &BTreeSet::from_iter(files);
        notes.extend((!stale.is_empty()).then(|| {
            let files = text::some_of(&stale);
            format!("code has moved, and is unknown until `cargo covrel collect` has run:{files}")
        }));

        let found = |kind| self.by_entity(kind, |mark| Some(verdicts[mark]));
        let functions = self.context.functions().iter().zip(found(EntityKind::Function));
        let in_scope =
            functions.map(|(f, own)| own.map_or(is_in(&stale, f), Standing::is_in_scope));
        let mut standings = Standings::new();
        for (kind, in_scope) in owners::spread(self.context.entities, &Vec::from_iter(in_scope)) {
            let guess = |in_scope| if in_scope { Standing::Unknown } else { Standing::Outside };
            let pairs = found(kind).into_iter().zip(in_scope);
            standings.insert(kind, pairs.map(|(own, is)| own.unwrap_or(guess(is))).collect());
        }
        if let Some(regions) = standings.get(&EntityKind::Region) {
            let lines = self.lines(regions).map(|own| own.unwrap_or(Standing::Unknown));
            standings.insert(EntityKind::Line, lines.collect());
        }
        Reach { standings, notes }
    }
}

fn is_in(files: &BTreeSet<Arc<str>>, entity: &Entity) -> bool {
    entity.place.as_ref().is_some_and(|place| files.contains(&place.path))
}

/// The files with a function that the store knows by its name, but in another place.
fn moved_files(built: &[Entity], stored: &[Entity]) -> BTreeSet<Arc<str>> {
    /// The end of a function that a macro makes several times depends on the build.
    fn named(function: &Entity) -> impl Iterator<Item = (&str, &Place)> {
        let is_single = !function.label.contains(Entity::PATH_SEPARATOR);
        function.place.iter().filter(move |_| is_single).map(|place| (&*function.label, place))
    }
    let places = FxHashSet::from_iter(stored.iter().flat_map(named));
    let names = FxHashSet::from_iter(places.iter().map(|&(name, place)| (name, &place.path)));
    let moved = built.iter().flat_map(named).filter(|&(name, place)| {
        names.contains(&(name, &place.path)) && !places.contains(&(name, place))
    });
    moved.map(|(_, place)| place.path.clone()).collect()
}

/// The driver is built with the features that the tests were.
fn features(request: &Request) -> Features {
    let flags = &request.build_flags;
    let lists = flags.iter().filter_map(|flag| flag.strip_prefix("--features="));
    Features {
        features: lists.map(str::to_owned).collect(),
        all_features: flags.iter().any(|flag| flag == "--all-features"),
        no_default_features: flags.iter().any(|flag| flag == "--no-default-features"),
    }
}
