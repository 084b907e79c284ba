//! The driver's code and its coverage counters, which tie the IR, the native program and the
//! entities together.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::statics;
use crate::error::Result;
use crate::llvm::FunctionKey;
use crate::llvm::catalog::{Catalog, Tally};
use crate::model::EntityKind;
use crate::probing::driver;
use crate::probing::ir::{Module, SymbolId, SymbolKind};

/// An entity of the catalog, other than a line. One numbering runs through the [`KINDS`].
pub type Mark = usize;

const KINDS: [EntityKind; 3] = [EntityKind::Region, EntityKind::Function, EntityKind::Branch];

/// The functions of the C library that run the code of another file.
const STARTERS: &str = "execl execle execlp execv execve execveat execvp execvpe fexecve \
    posix_spawn posix_spawnp system popen dlopen dlmopen";

/// The marks of the entities of one kind. The range is empty for a kind that has no marks.
pub fn marks_of(catalog: &Catalog, kind: EntityKind) -> std::ops::Range<Mark> {
    let count = |kind: &EntityKind| catalog.entities(*kind).len();
    let first = KINDS.iter().take_while(|earlier| **earlier != kind).map(count).sum();
    let len = if KINDS.contains(&kind) { count(&kind) } else { 0 };
    first..first + len
}

/// The counters that a call moved, in order.
pub type Counts = Vec<(u32, u64)>;

/// The counters of one compiled function.
#[derive(Clone, Copy)]
struct Array {
    key: FunctionKey,
    first: u32,
    len: u32,
}

pub struct Target<'a> {
    pub module: &'a Module<'a>,
    pub catalog: &'a Catalog,
    /// For each array of counters in the IR, the number of its first.
    pub first_counters: FxHashMap<SymbolId, u32>,
    /// For each counter of the native program: its array, and its number. Copies of one function
    /// share their numbers.
    counters: FxHashMap<u32, (Array, u32)>,
}

impl<'a> Target<'a> {
    /// `layout` is a raw profile in which each counter holds its index plus one.
    pub fn new(module: &'a Module<'a>, catalog: &'a Catalog, layout: &[u8]) -> Result<Self> {
        let mut arrays = FxHashMap::default();
        let mut counters = FxHashMap::default();
        for (key, indexes) in driver::counters::indexes(layout)? {
            let Some(&first) = indexes.first() else { continue };
            let array =
                *arrays.entry(key).or_insert(Array { key, first, len: indexes.len() as u32 });
            counters.extend(indexes.into_iter().zip((array.first..).map(|number| (array, number))));
        }
        let in_ir = driver::counters::arrays(module).into_iter();
        let first_counters =
            in_ir.filter_map(|(array, key)| Some((array, arrays.get(&key)?.first)));
        Ok(Self { module, catalog, first_counters: first_counters.collect(), counters })
    }

    pub fn marks(&self) -> usize {
        KINDS.iter().map(|&kind| self.catalog.entities(kind).len()).sum()
    }

    /// A native reply's counters, as the interpreter numbers them.
    pub fn counts(&self, native: impl Iterator<Item = (usize, u64)>) -> Counts {
        let mut counts: Counts = native
            .filter_map(|(index, count)| {
                let &(_, number) = self.counters.get(&(index as u32))?;
                Some((number, count))
            })
            .collect();
        counts.sort_unstable();
        // Copies of one function share their numbers, so their counts are added up.
        counts.dedup_by(|(number, count), (kept_number, sum)| {
            let is_same = number == kept_number;
            if is_same {
                *sum += *count;
            }
            is_same
        });
        counts
    }

    /// What a call executed, if it did not panic.
    pub fn executed(&self, counts: &Counts, tally: &mut Tally<'_>) -> Vec<Mark> {
        let mut rest = &counts[..];
        let mut values = Vec::new();
        while let Some((counter, _)) = rest.first() {
            let (Array { key, first, len }, _) = self.counters[counter];
            values.clear();
            values.resize(len as usize, 0);
            let in_array = rest.iter().take_while(|(number, _)| *number < first + len).count();
            for &(number, count) in &rest[..in_array] {
                values[(number - first) as usize] = count;
            }
            tally.add(key, &values);
            rest = &rest[in_array..];
        }
        let spectra = self.catalog.kinds().zip(tally.take());
        let mut marks = Vec::new();
        for (kind, spectrum) in spectra.filter(|(kind, _)| KINDS.contains(kind)) {
            let first = marks_of(self.catalog, kind).start;
            marks.extend(spectrum.entities().map(|entity| first + entity.index()));
        }
        marks
    }

    /// The function that a counter belongs to, and all its regions and branches.
    pub fn around(&self, counter: u32) -> impl Iterator<Item = Mark> {
        let (array, _) = self.counters[&counter];
        let entities = self.catalog.entities_of(array.key);
        entities.filter_map(|(kind, entity)| marks_of(self.catalog, kind).nth(entity.index()))
    }

    /// All that any chain of references leads to from `roots`, through calls, vtables and statics.
    /// Code outside the IR may call what is exported, and the linker keeps what is `#[used]`.
    pub fn referenced_from(&self, roots: impl IntoIterator<Item = SymbolId>) -> BTreeSet<SymbolId> {
        let module = self.module;
        let is_ours = |name: &str| {
            name == "main" || ["covrel_", "__prof", "__cov"].iter().any(|part| name.contains(part))
        };
        let exported = module.ids().filter(|&id| {
            module[id].kind == SymbolKind::Function
                && rustc_demangle::try_demangle(module[id].name).is_err()
        });
        let lists = ["llvm.used", "llvm.compiler.used", "llvm.global_ctors"];
        let used = lists.into_iter().filter_map(|list| module.symbol(list));
        let kept = exported.chain(used.flat_map(|list| module.references(list)));
        let mut pending: Vec<_> =
            kept.filter(|&id| !is_ours(module[id].name)).chain(roots).collect();
        let mut seen = FxHashSet::default();
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                pending.extend(module.references(id));
            }
        }
        seen.into_iter().collect()
    }

    /// The entities of the functions among `symbols`, and of those that were inlined into them.
    pub fn marks_in(&self, symbols: &BTreeSet<SymbolId>) -> BTreeSet<Mark> {
        let counters = symbols.iter().filter_map(|symbol| self.first_counters.get(symbol));
        counters.flat_map(|&counter| self.around(counter)).collect()
    }

    /// Whether the code among `symbols` can start a program, or load a library.
    pub fn can_start_programs(&self, symbols: &BTreeSet<SymbolId>) -> bool {
        let mut starters = STARTERS.split(' ').filter_map(|name| self.module.symbol(name));
        starters.any(|starter| symbols.contains(&starter))
    }

    /// The functions that the code among `symbols` can call through a pointer.
    pub fn pointed_at(&self, symbols: &BTreeSet<SymbolId>) -> impl Iterator<Item = SymbolId> {
        let taken = symbols.iter().flat_map(|&id| self.module.addresses_taken(id));
        taken.filter(|&id| self.module[id].kind == SymbolKind::Function)
    }

    /// For each entry, every symbol that it could reach whatever its inputs: those that it refers
    /// to, and those that an entry with which it shares a static could have left there.
    pub fn within_reach(&self, entries: &[SymbolId]) -> Vec<BTreeSet<SymbolId>> {
        let mut by_entry = Vec::new();
        for &entry in entries {
            let symbols = self.referenced_from([entry]);
            let statics: BTreeSet<SymbolId> =
                symbols.iter().copied().filter(|&id| statics::is_state(self.module, id)).collect();
            by_entry.push((statics, symbols));
        }
        let with_shared = by_entry.iter().map(|(statics, symbols)| {
            let mut reach = symbols.clone();
            for (other_statics, other_symbols) in &by_entry {
                if !other_statics.is_disjoint(statics) {
                    reach.extend(other_symbols);
                }
            }
            reach
        });
        with_shared.collect()
    }
}
