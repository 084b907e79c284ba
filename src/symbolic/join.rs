//! `operations`: what the inputs of a scope's operations reach.

use std::collections::BTreeSet;
use std::sync::Arc;

use md5::{Digest, Md5};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::owners;
use crate::collect::ReaderChoice;
use crate::collect::catalog::Catalog;
use crate::collect::lines;
use crate::collect::reader::Reader;
use crate::collect::sources::Sources;
use crate::driver::{Build, Driver, Features, Flavour};
use crate::error::Result;
use crate::model::operation::Operations;
use crate::model::scope::{Entities, Standing, Standings};
use crate::model::{Entity, EntityKind, Place, Request};
use crate::symbolic::{self, Explored, Mark, Progress, Session, Settings};
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::workspace::Workspace;
use crate::{console, text};

/// The driver for a scope's operations, and how its entities relate to the store's.
pub struct Explorer<'a> {
    pub operations: Operations,
    pub catalog: Catalog,
    driver: Driver,
    ir: String,
    entities: &'a Entities,
    /// For each function and region of the store, its number in the driver if it is there.
    marks: [Vec<Option<Mark>>; 2],
    /// The files whose functions are no longer where the store has them.
    moved: BTreeSet<Arc<str>>,
}

/// What the store keeps of an exploration.
#[derive(Serialize, Deserialize)]
pub struct Verdicts {
    /// By [`Mark`].
    standings: Vec<Standing>,
    notes: Vec<String>,
}

impl Verdicts {
    pub fn new(operations: &Operations, explored: &[Explored]) -> Self {
        let marks = explored.first().map_or(0, |first| first.standings.len());
        let greatest = |mark| explored.iter().map(move |one| one.standings[mark]).max();
        let standings = Vec::from_iter((0..marks).filter_map(greatest));
        let notes = operations.list.iter().zip(explored).filter_map(|(operation, explored)| {
            let is_open =
                |pair: (&Standing, &Standing)| pair == (&Standing::Unknown, &Standing::Unknown);
            explored.standings.iter().zip(&standings).any(is_open).then(|| {
                let reasons = text::some_of(explored.obstacles.iter().map(|o| &o.detail));
                format!("it is unknown whether `{}` reaches some code:{reasons}", operation.name)
            })
        });
        Self { notes: notes.collect(), standings }
    }
}

impl<'a> Explorer<'a> {
    pub fn build(
        workspace: &Workspace,
        request: &Request,
        entities: &'a Entities,
        operations: Operations,
        measured: BTreeSet<String>,
    ) -> Result<Self> {
        let build = Build { flavour: Flavour::Counters, measured, features: features(request) };
        let driver = Driver::build(workspace, &symbolic::entries(&operations), &build)?;
        let (programs, config) = (vec![driver.executable.clone()], CargoConfig::load()?);
        let scratch = driver.executable.parent().unwrap_or(&driver.executable);
        let (_, mappings) = Reader::new(ReaderChoice::Auto, &config, programs, &[], scratch)?;
        let mut sources = Sources::scan(workspace, &workspace.reused(request)?);
        let catalog = Catalog::new(mappings, false, |region| sources.place_of(region));

        let functions = entities.get(&EntityKind::Function).map_or(&[][..], Vec::as_slice);
        let moved = moved_files(catalog.entities(EntityKind::Function), functions);
        let regions = catalog.entities(EntityKind::Region).len();
        let marks =
            [(EntityKind::Function, regions), (EntityKind::Region, 0)].map(|(kind, first)| {
                let own = catalog.entities(kind).iter().map(|entity| identity(kind, entity));
                let own = own.zip(first..).filter(|(entity, _)| !is_in(&moved, entity));
                let own: FxHashMap<Entity, Mark> = own.collect();
                let stored = entities.get(&kind).into_iter().flatten();
                stored.map(|entity| own.get(&identity(kind, entity)).copied()).collect()
            });
        let ir = fs_err::read_to_string(&driver.ir[0])?;
        Ok(Self { operations, catalog, driver, ir, entities, marks, moved })
    }

    /// All that the verdicts depend on. Editing a test does not change it.
    pub fn fingerprint(&self) -> String {
        let timeouts = Vec::from_iter(self.operations.list.iter().map(|o| (&o.name, o.timeout)));
        let entities = [EntityKind::Function, EntityKind::Region].map(|k| self.catalog.entities(k));
        let about = serde_json::json!([env!("CARGO_PKG_VERSION"), timeouts, entities]);
        let digest = Md5::new().chain_update(about.to_string()).chain_update(&self.ir).finalize();
        format!("{:032x}", u128::from_le_bytes(digest.into()))
    }

    /// Searches, and hands the results to `then` while the driver is still running.
    pub fn explore<T>(
        &self,
        settings: Settings,
        then: impl FnOnce(&mut Session<'_>, &[Explored]) -> Result<T>,
    ) -> Result<T> {
        let (count, time) = (self.operations.list.len(), settings.time.as_secs_f64());
        let (count, time) = (text::count(count, "operation"), text::duration(time));
        console::status("Exploring", format!("{count} for up to {time}"));
        let progress = |Progress { operation, statistics, regions_witnessed }: Progress<'_>| {
            let (regions, runs) =
                (text::count(regions_witnessed, "region"), statistics.interpreted);
            let runs = format!("{runs} interpreted and {} native runs", statistics.native);
            console::status("Searching", format!("{operation}: {regions} witnessed, after {runs}"));
        };
        symbolic::with_session(
            &self.operations,
            &self.driver,
            (&self.ir, &self.catalog),
            |session| {
                let explored = session.explore(settings, &progress)?;
                then(session, &explored)
            },
        )
    }

    /// The number in the driver of the store's region at this position.
    pub fn region_mark(&self, region: usize) -> Option<Mark> {
        self.marks[1][region]
    }

    /// For each entity of the store, what `of_mark` gives for it. A line takes its regions' greatest.
    pub fn by_entity<T: Copy + Ord>(
        &self,
        kind: EntityKind,
        of_mark: impl Fn(Mark) -> Option<T>,
    ) -> Vec<Option<T>> {
        let of = |marks: &[Option<Mark>]| Vec::from_iter(marks.iter().map(|&mark| of_mark(mark?)));
        let stored = |kind| self.entities.get(&kind).map_or(&[][..], Vec::as_slice);
        match kind {
            EntityKind::Function => of(&self.marks[0]),
            EntityKind::Region => of(&self.marks[1]),
            EntityKind::Line => {
                let lines = lines::from_regions(
                    stored(EntityKind::Region),
                    &of(&self.marks[1]),
                    stored(kind),
                );
                lines.into_iter().map(Option::flatten).collect()
            }
            EntityKind::Branch => vec![None; stored(kind).len()],
        }
    }

    /// A function that the driver lacks is outside, unless it has only moved. Any other entity that
    /// it lacks, such as a branch or code under `cfg(test)`, is unknown if its function is in scope.
    pub fn standings(&self, verdicts: &Verdicts, notes: &mut Vec<String>) -> Standings {
        let first = self.catalog.entities(EntityKind::Region).len();
        let functions = self.catalog.entities(EntityKind::Function).iter();
        let reached = functions.zip(&verdicts.standings[first..]).filter(|(_, s)| s.is_in_scope());
        let files = reached.filter_map(|(function, _)| Some(function.place.as_ref()?.path.clone()));
        let stale = &self.moved & &BTreeSet::from_iter(files);
        notes.extend(verdicts.notes.iter().cloned());
        notes.extend((!stale.is_empty()).then(|| {
            let files = text::some_of(&stale);
            format!("code has moved, and is unknown until `cargo covrel collect` has run:{files}")
        }));

        let found = |kind| self.by_entity(kind, |mark| verdicts.standings.get(mark).copied());
        let stored = self.entities.get(&EntityKind::Function).into_iter().flatten();
        let in_scope = stored
            .zip(found(EntityKind::Function))
            .map(|(function, own)| own.map_or(is_in(&stale, function), Standing::is_in_scope));
        let in_scope = Vec::from_iter(in_scope);
        let mut all = Standings::new();
        for (kind, in_scope) in owners::spread(self.entities, &in_scope) {
            let guess = |in_scope| if in_scope { Standing::Unknown } else { Standing::Outside };
            let pairs = found(kind).into_iter().zip(in_scope);
            all.insert(kind, pairs.map(|(own, in_scope)| own.unwrap_or(guess(in_scope))).collect());
        }
        let [regions, lines] =
            [EntityKind::Region, EntityKind::Line].map(|k| self.entities.get(&k));
        if let (Some(regions), Some(lines)) = (regions, lines) {
            let standings = lines::from_regions(regions, &all[&EntityKind::Region], lines);
            let standings = standings.into_iter().map(|own| own.unwrap_or(Standing::Unknown));
            all.insert(EntityKind::Line, standings.collect());
        }
        all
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

fn identity(kind: EntityKind, entity: &Entity) -> Entity {
    let mut entity = entity.clone();
    if let (EntityKind::Function, Some(place)) = (kind, &mut entity.place) {
        (place.span.end, entity.label) = (place.span.start, "".into());
    }
    entity
}
