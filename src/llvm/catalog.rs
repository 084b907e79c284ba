//! The entities of a build, and the translation of one test's counters into spectra over them.
//!
//! Compiled functions that share their source, such as the instances of a generic function or its
//! copies in the library and in the unit tests, add to the same entities.

mod tally;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
pub use tally::{Tally, UnfinishedCall};

use crate::llvm::{Formulas, FunctionKey, Mapping, Region, Term, symbol};
use crate::model::{Coverage, Entity, EntityId, EntityKind, Place, Position, Span, lines};

// The position of each kind in `KINDS`. Branches come last, because they are optional.
const FUNCTIONS: usize = 0;
const LINES: usize = 1;
const REGIONS: usize = 2;
const TEST_FUNCTIONS: usize = 3;
const BRANCHES: usize = 4;
const KINDS: [EntityKind; 5] = [
    EntityKind::Function,
    EntityKind::Line,
    EntityKind::Region,
    EntityKind::TestFunction,
    EntityKind::Branch,
];

pub struct Catalog {
    /// The entities of each kind, in the order of [`KINDS`].
    entities: Vec<Vec<Entity>>,
    functions: FxHashMap<FunctionKey, Compiled<EntityId>>,
    /// The entity of each measured function, by the hash of its name.
    names: FxHashMap<u64, EntityId>,
    /// The entity of each function in test code, by the hash of its name.
    test_names: FxHashMap<u64, EntityId>,
    /// For each region, the lines whose count it can set.
    lines_of: Vec<Vec<EntityId>>,
}

/// A compiled function, and the entities that its counters add to.
struct Compiled<E> {
    formulas: Formulas,
    /// For each count: the entity's kind as a position in [`KINDS`], the entity, and its term. The
    /// function comes first, then its regions, then its branches.
    counts: Vec<(usize, E, Term)>,
}

/// What makes two entities of one kind the same, before they are numbered.
type Identity = (Place, &'static str);

/// What is known of each function in the source, merged over its compiled instances.
#[derive(Default)]
struct SourceFunctions(BTreeMap<Identity, SourceFunction>);

struct SourceFunction {
    end: Position,
    paths: BTreeSet<String>,
}

impl SourceFunctions {
    /// Notes an instance that starts at `start` and reaches to `end`.
    fn add(&mut self, start: Place, end: Position, paths: impl IntoIterator<Item = String>) {
        let new = SourceFunction { end, paths: BTreeSet::new() };
        let function = self.0.entry((start, "")).or_insert(new);
        function.end = function.end.max(end);
        function.paths.extend(paths);
    }

    /// Gives each function's entity its whole span and its paths. Both lists are in source order.
    fn describe(self, entities: &mut [Entity]) {
        for (entity, ((mut place, _), function)) in entities.iter_mut().zip(self.0) {
            place.span.end = function.end;
            let paths: Vec<String> = function.paths.into_iter().collect();
            *entity = Entity::new(place, &paths.join(Entity::PATH_SEPARATOR));
        }
    }
}

impl Catalog {
    /// `place_of` returns `None` for regions that are not measured. A function that starts with one
    /// is test code, if `test_place_of` has a place for it.
    pub fn new(
        mappings: Vec<Mapping>,
        branch: bool,
        place_of: impl FnMut(&Region) -> Option<Place>,
        test_place_of: impl FnMut(&Region) -> Option<Place>,
    ) -> Self {
        Self::with_entities(mappings, Vec::new(), branch, place_of, test_place_of)
    }

    /// Like [`Self::new`], but also includes the entities in `others`, even if no mapping has them.
    pub fn with_entities(
        mappings: Vec<Mapping>,
        others: Vec<(EntityKind, Entity)>,
        branch: bool,
        mut place_of: impl FnMut(&Region) -> Option<Place>,
        mut test_place_of: impl FnMut(&Region) -> Option<Place>,
    ) -> Self {
        let mut source_functions = SourceFunctions::default();
        let mut compiled = Vec::new();
        for mapping in mappings {
            let Some(first) = mapping.regions.first() else { continue };
            let in_file = mapping.regions.iter().filter(|region| region.file == first.file);
            let end = in_file.map(|region| region.span.end).fold(first.span.end, Position::max);
            let Some(mut entry) = place_of(first) else {
                let counts = match test_place_of(first) {
                    Some(mut place) => {
                        place.span.end = end;
                        vec![(TEST_FUNCTIONS, (place, ""), first.count)]
                    }
                    None => Vec::new(),
                };
                compiled.push((mapping.key, Compiled { formulas: mapping.formulas, counts }));
                continue;
            };
            // Instances are one function if they start at one place, as in llvm-cov.
            entry.span.end = entry.span.start;
            source_functions.add(entry.clone(), end, [symbol::path(&mapping.symbol)]);

            let mut counts = vec![(FUNCTIONS, (entry, ""), first.count)];
            for region in &mapping.regions {
                if let Some(place) = place_of(region) {
                    counts.push((REGIONS, (place, ""), region.count));
                }
            }
            if branch {
                for outcomes in &mapping.branches {
                    let Some(place) = place_of(&outcomes.taken) else { continue };
                    counts.push((BRANCHES, (place.clone(), "true"), outcomes.taken.count));
                    counts.push((BRANCHES, (place, "false"), outcomes.not_taken));
                }
            }
            compiled.push((mapping.key, Compiled { formulas: mapping.formulas, counts }));
        }

        let kind_count = if branch { BRANCHES + 1 } else { BRANCHES };
        let uncounted = identify(others, &KINDS[..kind_count], &mut source_functions);
        let (mut entities, functions) = number(compiled, uncounted, kind_count);
        source_functions.describe(&mut entities[FUNCTIONS]);
        let (lines, lines_of) = lines_of_regions(&entities[REGIONS]);
        entities[LINES] = lines;
        let names_of = |wanted| {
            let named = functions.iter().filter_map(|(key, function)| {
                let &(kind, entity, _) = function.counts.first()?;
                (kind == wanted).then_some((key.name_hash, entity))
            });
            named.collect()
        };
        let names = names_of(FUNCTIONS);
        let test_names = names_of(TEST_FUNCTIONS);
        Self { entities, names, test_names, functions, lines_of }
    }

    /// The coverage of lines that follows from that of regions.
    pub fn line_coverage(regions: Coverage) -> Coverage {
        let (lines, lines_of) = lines_of_regions(&regions.entities);
        let entities = vec![Vec::new(), lines, regions.entities];
        let mut catalog = Self {
            entities,
            functions: FxHashMap::default(),
            names: FxHashMap::default(),
            test_names: FxHashMap::default(),
            lines_of,
        };
        let mut tally = catalog.tally();
        let spectra = regions.spectra.iter().map(|spectrum| {
            tally.add_known(EntityKind::Region, spectrum.as_ref()?);
            Some(tally.take().swap_remove(LINES))
        });
        let spectra = spectra.collect();
        Coverage { kind: EntityKind::Line, entities: catalog.entities.swap_remove(LINES), spectra }
    }

    pub fn tally(&self) -> Tally<'_> {
        Tally::new(self)
    }

    /// The source of a compiled function, by the hash of its name.
    pub fn function_named(&self, name_hash: u64) -> Option<&Place> {
        let entity = self.names.get(&name_hash)?;
        self.entities[FUNCTIONS][entity.index()].place.as_ref()
    }

    /// Like [`Self::function_named`], for test code too.
    pub fn any_function_named(&self, name_hash: u64) -> Option<&Place> {
        self.function_named(name_hash).or_else(|| {
            let entity = self.test_names.get(&name_hash)?;
            self.entities[TEST_FUNCTIONS][entity.index()].place.as_ref()
        })
    }

    fn span(&self, kind: usize, entity: EntityId) -> Span {
        self.entities[kind][entity.index()].place.as_ref().map_or(Span::line(0), |place| place.span)
    }

    /// The kinds of entity in the catalog, in the order in which [`Tally::take`] gives their
    /// spectra.
    pub fn kinds(&self) -> impl Iterator<Item = EntityKind> {
        KINDS.into_iter().take(self.entities.len())
    }

    pub fn entities(&self, kind: EntityKind) -> &[Entity] {
        let position = self.kinds().position(|listed| listed == kind);
        position.map_or(&[], |position| &self.entities[position])
    }

    /// The entities that a compiled function's counters can add to, other than lines.
    pub fn entities_of(&self, key: FunctionKey) -> impl Iterator<Item = (EntityKind, EntityId)> {
        let counts = self.functions.get(&key).into_iter().flat_map(|function| &function.counts);
        counts.map(|&(kind, entity, _)| (KINDS[kind], entity))
    }

    /// The entities of each kind that has counters of its own. Lines follow from regions.
    pub fn counted(&self) -> impl Iterator<Item = (EntityKind, &[Entity])> {
        KINDS
            .into_iter()
            .zip(self.entities.iter().map(Vec::as_slice))
            .filter(|(kind, _)| *kind != EntityKind::Line)
    }

    /// Coverage without spectra, in the order that [`Tally::take`] gives them.
    pub fn into_coverage(self) -> Vec<Coverage> {
        let kinds = KINDS.into_iter().zip(self.entities);
        kinds.map(|(kind, entities)| Coverage { kind, entities, spectra: Vec::new() }).collect()
    }
}

/// Returns the kind and identity of each of `entities` that has a place and is of one of `kinds`.
/// Functions are also added to `source_functions`.
fn identify(
    entities: Vec<(EntityKind, Entity)>,
    kinds: &[EntityKind],
    source_functions: &mut SourceFunctions,
) -> Vec<(usize, Identity)> {
    let mut identities = Vec::new();
    for (kind, entity) in entities {
        let Some(kind) = kinds.iter().position(|&listed| listed == kind) else { continue };
        let Some(mut place) = entity.place.clone() else { continue };
        if kind == FUNCTIONS {
            let end = place.span.end;
            place.span.end = place.span.start;
            source_functions.add(place.clone(), end, entity.paths().map(str::to_owned));
        }
        let outcome = match (kind, &*entity.label) {
            (BRANCHES, "true") => "true",
            (BRANCHES, "false") => "false",
            _ => "",
        };
        identities.push((kind, (place, outcome)));
    }
    identities
}

/// Returns the lines that `regions` cover, and for each region the lines whose count it can set.
fn lines_of_regions(regions: &[Entity]) -> (Vec<Entity>, Vec<Vec<EntityId>>) {
    let places: Vec<&Place> = regions.iter().flat_map(|region| &region.place).collect();
    let (lines, lines_of) = lines::of_regions(&places);
    let lines = lines.into_iter().map(|line| Entity::new(line, "")).collect();
    (lines, lines_of)
}

/// Numbers the entities of each kind in source order.
fn number(
    compiled: Vec<(FunctionKey, Compiled<Identity>)>,
    uncounted: Vec<(usize, Identity)>,
    kind_count: usize,
) -> (Vec<Vec<Entity>>, FxHashMap<FunctionKey, Compiled<EntityId>>) {
    // Every ID is a placeholder until all identities are known and can be sorted.
    let mut ids = vec![FxHashMap::<Identity, EntityId>::default(); kind_count];
    for (kind, identity, _) in compiled.iter().flat_map(|(_, function)| &function.counts) {
        ids[*kind].insert(identity.clone(), EntityId::new(0));
    }
    for (kind, identity) in uncounted {
        ids[kind].insert(identity, EntityId::new(0));
    }
    let entities = ids.iter_mut().map(assign_ids).collect();
    let functions = compiled.into_iter().map(|(key, Compiled { formulas, counts })| {
        let counts = counts.into_iter().filter(|(.., term)| *term != Term::Zero);
        let counts = counts.map(|(kind, identity, term)| (kind, ids[kind][&identity], term));
        (key, Compiled { formulas, counts: counts.collect() })
    });
    (entities, functions.collect())
}

/// Numbers the identities of one kind in source order, and returns their entities in that order.
fn assign_ids(ids: &mut FxHashMap<Identity, EntityId>) -> Vec<Entity> {
    let mut sorted: Vec<_> = ids.iter_mut().collect();
    sorted.sort_unstable();
    let mut entities = Vec::with_capacity(sorted.len());
    for (index, ((place, label), id)) in sorted.into_iter().enumerate() {
        *id = EntityId::new(index);
        entities.push(Entity::new(place.clone(), label));
    }
    entities
}
