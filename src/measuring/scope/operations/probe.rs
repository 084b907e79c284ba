//! One build of a scope's operations, and how its entities relate to the store's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::Result;
use crate::llvm::catalog::Catalog;
use crate::measuring::collect::ReaderChoice;
use crate::measuring::collect::reader::Reader;
use crate::measuring::collect::sources::MeasuredFiles;
use crate::measuring::scope::{ScopeContext, owners, packages};
use crate::model::operation::Operations;
use crate::model::scope::{ScopeStatus, ScopeStatuses};
use crate::model::{Entity, EntityKind, Place, lines};
use crate::probing::driver::{Build, Driver};
use crate::probing::symbolic::{self, Mark, Session, marks_of};
use crate::text;
use crate::toolchain::cargo_config::CargoConfig;

pub struct BuiltDriver<'a> {
    pub catalog: Catalog,
    pub driver: Driver,
    pub ir: String,
    context: ScopeContext<'a>,
    /// For each entity of the store, other than lines, its number in the driver if it is there.
    marks: BTreeMap<EntityKind, Vec<Option<Mark>>>,
    /// The files whose functions are no longer where the store has them.
    moved: BTreeSet<Arc<str>>,
}

impl<'a> BuiltDriver<'a> {
    pub fn build(
        context: ScopeContext<'a>,
        operations: &Operations,
        build: &Build,
    ) -> Result<Self> {
        let ScopeContext { definition, workspace, request, entities, packages, .. } = context;
        let driver = Driver::build(workspace, &symbolic::entries(operations), build)?;
        let programs = vec![driver.executable.clone()];
        let config = CargoConfig::load()?;
        let scratch = driver.executable.parent().unwrap_or(&driver.executable);
        let (_, mappings) = Reader::new(ReaderChoice::Auto, &config, programs, &[], scratch)?;
        let mut sources = MeasuredFiles::scan(workspace, &workspace.reused(&request.measures)?);
        let is_counted = packages::measured(definition, packages)?;
        let place_of =
            |region: &_| sources.place_of(region).filter(|place| is_counted(&place.path));
        let catalog = Catalog::new(mappings, build.branch, place_of, |_| None);

        let moved = moved_files(catalog.entities(EntityKind::Function), context.functions());
        let mut marks = BTreeMap::new();
        for (&kind, stored) in entities {
            let built: FxHashMap<_, _> = catalog
                .entities(kind)
                .iter()
                .zip(marks_of(&catalog, kind))
                .filter(|(entity, _)| !is_in(&moved, entity))
                .map(|(entity, mark)| (entity.identity(kind), mark))
                .collect();
            let of_kind = stored.iter().map(|entity| built.get(&entity.identity(kind)).copied());
            marks.insert(kind, of_kind.collect());
        }
        let ir = fs_err::read_to_string(&driver.ir[0])?;
        Ok(Self { catalog, driver, ir, context, marks, moved })
    }

    /// All that verdicts on this build depend on.
    pub fn fingerprint(&self) -> serde_json::Value {
        let counted: Vec<_> = self.catalog.counted().collect();
        serde_json::json!((counted, text::digest(&self.ir)))
    }

    pub fn with_session<T>(
        &self,
        operations: &Operations,
        work: impl FnOnce(&mut Session<'_>) -> Result<T>,
    ) -> Result<T> {
        symbolic::with_session(operations, &self.driver, (&self.ir, &self.catalog), work)
    }

    /// For each entity of the store, what `of_mark` gives. A line takes its regions' greatest.
    pub fn by_entity<T: Copy + Ord>(
        &self,
        kind: EntityKind,
        of_mark: impl Fn(Mark) -> Option<T>,
    ) -> Vec<Option<T>> {
        let of = |kind| -> Vec<Option<T>> {
            self.marks.get(&kind).into_iter().flatten().map(|&mark| of_mark(mark?)).collect()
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

    /// The standing of each entity of the store for `verdicts` by [`Mark`], and a note if code has moved.
    ///
    /// A function that the driver lacks is outside, unless it has only moved. A part of a function
    /// that it lacks, such as code under `cfg(test)`, is unknown if the function is in scope.
    pub fn reach(&self, verdicts: &[ScopeStatus]) -> (ScopeStatuses, Option<String>) {
        let functions = self.catalog.entities(EntityKind::Function).iter();
        let functions = functions.zip(&verdicts[marks_of(&self.catalog, EntityKind::Function)]);
        let reached = functions.filter(|(_, standing)| standing.is_in_scope());
        let files: BTreeSet<_> = reached
            .filter_map(|(function, _)| Some(function.place.as_ref()?.path.clone()))
            .collect();
        let stale = &self.moved & &files;
        let note = (!stale.is_empty()).then(|| {
            let files = text::some_of(&stale);
            format!("code has moved, and is unknown until `cargo covrel collect` has run:{files}")
        });

        let found = |kind| self.by_entity(kind, |mark| Some(verdicts[mark]));
        let functions = self.context.functions().iter().zip(found(EntityKind::Function));
        let in_scope: Vec<bool> = functions
            .map(|(function, standing)| match standing {
                Some(standing) => standing.is_in_scope(),
                None => is_in(&stale, function),
            })
            .collect();
        let mut standings = ScopeStatuses::new();
        for (kind, in_scope) in owners::spread(self.context.entities, &in_scope) {
            let of_kind = found(kind).into_iter().zip(in_scope).map(|pair| match pair {
                (Some(standing), _) => standing,
                (None, true) => ScopeStatus::Unknown,
                (None, false) => ScopeStatus::Outside,
            });
            standings.insert(kind, of_kind.collect());
        }
        if let Some(regions) = standings.get(&EntityKind::Region) {
            let lines =
                self.lines(regions).map(|standing| standing.unwrap_or(ScopeStatus::Unknown));
            standings.insert(EntityKind::Line, lines.collect());
        }
        (standings, note)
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
    let places: FxHashSet<_> = stored.iter().flat_map(named).collect();
    let names: FxHashSet<_> = places.iter().map(|&(name, place)| (name, &place.path)).collect();
    let moved = built.iter().flat_map(named).filter(|&(name, place)| {
        names.contains(&(name, &place.path)) && !places.contains(&(name, place))
    });
    moved.map(|(_, place)| place.path.clone()).collect()
}
