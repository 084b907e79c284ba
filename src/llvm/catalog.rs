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
    /// In the order of [`KINDS`].
    entities: Vec<Vec<Entity>>,
    functions: FxHashMap<FunctionKey, Compiled<EntityId>>,
    /// The entity of each measured function, by the hash of its name.
    names: FxHashMap<u64, EntityId>,
    /// The same for test code.
    test_names: FxHashMap<u64, EntityId>,
    /// For each region, the lines whose count it can set.
    lines_of: Vec<Vec<EntityId>>,
}

/// A compiled function, and where each of its counts goes: to an entity of one of [`KINDS`].
struct Compiled<E> {
    formulas: Formulas,
    counts: Vec<(usize, E, Term)>,
}

/// What makes two entities of one kind the same, before they are numbered.
type Identity = (Place, &'static str);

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

    /// Like [`Self::new`], with `others` that no mapping need have.
    pub fn with_entities(
        mappings: Vec<Mapping>,
        others: Vec<(EntityKind, Entity)>,
        branch: bool,
        mut place_of: impl FnMut(&Region) -> Option<Place>,
        mut test_place_of: impl FnMut(&Region) -> Option<Place>,
    ) -> Self {
        let mut details: BTreeMap<Identity, (Position, BTreeSet<String>)> = BTreeMap::new();
        let mut compiled = Vec::new();
        for mapping in mappings {
            let Some(first) = mapping.regions.first() else { continue };
            let in_file = mapping.regions.iter().filter(|region| region.file == first.file);
            let last = in_file.map(|region| region.span.end).fold(first.span.end, Position::max);
            let Some(mut entry) = place_of(first) else {
                let whole =
                    |place: Place| Place { span: Span { end: last, ..place.span }, ..place };
                let place = test_place_of(first).map(whole);
                let counts =
                    Vec::from_iter(place.map(|place| (TEST_FUNCTIONS, (place, ""), first.count)));
                compiled.push((mapping.key, Compiled { formulas: mapping.formulas, counts }));
                continue;
            };
            // Instances are one function if they start at one place, as in llvm-cov.
            entry.span.end = entry.span.start;
            let (end, paths) =
                details.entry((entry.clone(), "")).or_insert((first.span.end, BTreeSet::new()));
            *end = last.max(*end);
            paths.insert(symbol::path(&mapping.symbol));

            let mut counts = vec![(FUNCTIONS, (entry, ""), first.count)];
            for region in &mapping.regions {
                counts.extend(place_of(region).map(|place| (REGIONS, (place, ""), region.count)));
            }
            for outcomes in mapping.branches.iter().filter(|_| branch) {
                let Some(place) = place_of(&outcomes.taken) else { continue };
                counts.push((BRANCHES, (place.clone(), "true"), outcomes.taken.count));
                counts.push((BRANCHES, (place, "false"), outcomes.not_taken));
            }
            compiled.push((mapping.key, Compiled { formulas: mapping.formulas, counts }));
        }

        let mut uncounted = Vec::new();
        for (kind, entity) in others {
            let kind =
                KINDS.iter().position(|&one| one == kind).filter(|&at| branch || at != BRANCHES);
            let Some((kind, mut place)) = kind.zip(entity.place.clone()) else { continue };
            if kind == FUNCTIONS {
                let last = std::mem::replace(&mut place.span.end, place.span.start);
                let (end, paths) =
                    details.entry((place.clone(), "")).or_insert((last, BTreeSet::new()));
                *end = last.max(*end);
                paths.extend(entity.paths().map(str::to_owned));
            }
            let outcome = ["true", "false"]
                .into_iter()
                .find(|one| kind == BRANCHES && **one == *entity.label);
            uncounted.push((kind, (place, outcome.unwrap_or_default())));
        }

        let kinds = if branch { BRANCHES + 1 } else { BRANCHES };
        let (mut entities, functions) = number(compiled, uncounted, kinds);
        for (function, ((mut place, _), (end, paths))) in
            entities[FUNCTIONS].iter_mut().zip(details)
        {
            place.span.end = end;
            *function = Entity::new(place, &Vec::from_iter(paths).join(Entity::PATH_SEPARATOR));
        }
        let regions: Vec<&Place> =
            entities[REGIONS].iter().flat_map(|region| &region.place).collect();
        let (lines, lines_of) = lines::of_regions(&regions);
        entities[LINES] = lines.into_iter().map(|line| Entity::new(line, "")).collect();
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
    pub fn lines_of(regions: Coverage) -> Coverage {
        let places: Vec<&Place> =
            regions.entities.iter().flat_map(|region| &region.place).collect();
        let (lines, lines_of) = lines::of_regions(&places);
        let lines = lines.into_iter().map(|line| Entity::new(line, "")).collect();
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
        self.entities[FUNCTIONS][self.names.get(&name_hash)?.index()].place.as_ref()
    }

    /// Like [`Self::function_named`], for test code too.
    pub fn any_function_named(&self, name_hash: u64) -> Option<&Place> {
        self.function_named(name_hash).or_else(|| {
            self.entities[TEST_FUNCTIONS][self.test_names.get(&name_hash)?.index()].place.as_ref()
        })
    }

    fn span(&self, kind: usize, entity: EntityId) -> Span {
        self.entities[kind][entity.index()].place.as_ref().map_or(Span::line(0), |place| place.span)
    }

    /// In the order that [`Tally::take`] gives their spectra.
    pub fn kinds(&self) -> impl Iterator<Item = EntityKind> {
        KINDS.into_iter().take(self.entities.len())
    }

    pub fn entities(&self, kind: EntityKind) -> &[Entity] {
        self.kinds().position(|own| own == kind).map_or(&[], |kind| &self.entities[kind])
    }

    /// All that a compiled function's counters can add to, other than lines.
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

/// Numbers the entities of each kind in source order.
fn number(
    compiled: Vec<(FunctionKey, Compiled<Identity>)>,
    uncounted: Vec<(usize, Identity)>,
    kinds: usize,
) -> (Vec<Vec<Entity>>, FxHashMap<FunctionKey, Compiled<EntityId>>) {
    let mut ids = vec![FxHashMap::<Identity, EntityId>::default(); kinds];
    for (kind, identity, _) in compiled.iter().flat_map(|(_, function)| &function.counts) {
        ids[*kind].insert(identity.clone(), EntityId::new(0));
    }
    for (kind, identity) in uncounted {
        ids[kind].insert(identity, EntityId::new(0));
    }
    let entities = ids.iter_mut().map(|ids| {
        let mut sorted: Vec<_> = ids.iter_mut().collect();
        sorted.sort_unstable();
        let entities = sorted.into_iter().enumerate().map(|(index, ((place, label), id))| {
            *id = EntityId::new(index);
            Entity::new(place.clone(), label)
        });
        entities.collect()
    });
    let entities = entities.collect();
    let functions = compiled.into_iter().map(|(key, Compiled { formulas, counts })| {
        let counts = counts.into_iter().filter(|(.., term)| *term != Term::Zero);
        let counts = counts.map(|(kind, identity, term)| (kind, ids[kind][&identity], term));
        (key, Compiled { formulas, counts: counts.collect() })
    });
    (entities, functions.collect())
}
