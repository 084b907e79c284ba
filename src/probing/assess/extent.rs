//! How far the plain sample went: the regions that it ran, and what its calls returned. A bound
//! says nothing of code that no draw reached.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::llvm::catalog::Catalog;
use crate::llvm::{FunctionKey, symbol};
use crate::model::{EntityId, EntityKind};
use crate::probing::driver::{START, counters};
use crate::probing::ir::{Module, SymbolId, SymbolKind};

/// Results of more kinds than this are not told apart.
const MOST_KINDS: usize = 8;
const OTHER: &str = "other values";

/// The regions that the operations can reach, and the sums of the counters.
pub struct Regions {
    catalog: Catalog,
    indexes: Vec<(FunctionKey, Vec<u32>)>,
    reachable: BTreeSet<EntityId>,
    sums: Vec<u64>,
}

#[derive(Serialize)]
pub struct RegionsRun {
    pub covered: usize,
    pub total: usize,
    /// The functions with missed regions. Those that miss most come first.
    pub missed: Vec<MissedFunction>,
}

#[derive(Serialize)]
pub struct MissedFunction {
    pub function: String,
    pub path: String,
    /// The line of its first missed region.
    pub line: u32,
    pub regions: usize,
}

/// How many draws of an operation gave one kind of result.
#[derive(Serialize)]
pub struct Returned {
    pub operation: String,
    pub value: String,
    pub draws: usize,
}

impl RegionsRun {
    /// The share of the regions that ran, or 0 if there are none.
    pub fn share(&self) -> f64 {
        self.covered as f64 / self.total.max(1) as f64
    }
}

impl Regions {
    /// `ir` is that of each crate of the driver, and `used` are the symbols of the entries that occur.
    pub fn new(catalog: Catalog, ir: &[String], layout: &[u8], used: &[String]) -> Result<Self> {
        let modules = ir.iter().map(|text| Module::new(text).map_err(Error::unfinished));
        let keys = called(&modules.collect::<Result<Vec<_>>>()?, used);
        let entities = keys.into_iter().flat_map(|key| catalog.entities_of(key));
        let regions = entities.filter(|(kind, _)| *kind == EntityKind::Region);
        let reachable = regions.map(|(_, region)| region).collect();
        let indexes = counters::indexes(layout)?;
        let last = indexes.iter().flat_map(|(_, indexes)| indexes).max();
        let sums = vec![0; last.map_or(0, |&last| last as usize + 1)];
        Ok(Self { catalog, indexes, reachable, sums })
    }

    /// A region's count is linear in the counters, so those of all calls can be added up first.
    pub fn add(&mut self, counters: impl Iterator<Item = (usize, u64)>) {
        for (index, count) in counters {
            if let Some(sum) = self.sums.get_mut(index) {
                *sum += count;
            }
        }
    }

    pub fn run(&self) -> RegionsRun {
        let mut tally = self.catalog.tally();
        for (key, indexes) in &self.indexes {
            let sums: Vec<u64> = indexes.iter().map(|&index| self.sums[index as usize]).collect();
            tally.add(*key, &sums);
        }
        let mut spectra = self.catalog.kinds().zip(tally.take());
        let spectrum = spectra.find(|(kind, _)| *kind == EntityKind::Region);
        let covered: BTreeSet<_> =
            spectrum.iter().flat_map(|(_, spectrum)| spectrum.entities()).collect();
        let regions = self.catalog.entities(EntityKind::Region);
        let mut missed = BTreeMap::new();
        let functions = self.catalog.entities(EntityKind::Function);
        for region in self.reachable.difference(&covered) {
            let Some(place) = &regions[region.index()].place else { continue };
            let owner = functions.iter().rposition(|function| {
                function.place.as_ref().is_some_and(|outer| {
                    outer.path == place.path && outer.span.contains(place.span.start)
                })
            });
            let first = || MissedFunction {
                function: owner.map(|index| functions[index].label.to_string()).unwrap_or_default(),
                path: place.path.to_string(),
                line: place.span.start.line,
                regions: 0,
            };
            missed.entry((owner, &place.path)).or_insert_with(first).regions += 1;
        }
        let mut missed: Vec<_> = missed.into_values().collect();
        missed.sort_by_key(|function| std::cmp::Reverse(function.regions));
        RegionsRun { covered: covered.len(), total: self.reachable.union(&covered).count(), missed }
    }
}

/// The functions with counters that any chain of references leads to from the calls of `entries`.
fn called(modules: &[Module<'_>], entries: &[String]) -> Vec<FunctionKey> {
    let mut defined = FxHashMap::<&str, Vec<(usize, SymbolId)>>::default();
    for (index, module) in modules.iter().enumerate() {
        for id in module.ids() {
            defined.entry(module[id].name).or_default().push((index, id));
        }
    }
    let reachable_from = |mut pending: Vec<(usize, SymbolId)>| {
        let mut seen = FxHashSet::default();
        while let Some((index, id)) = pending.pop() {
            let module = &modules[index];
            if !seen.insert((index, id)) {
                continue;
            }
            pending.extend(module.references(id).map(|other| (index, other)));
            let is_elsewhere = match module[id].kind {
                SymbolKind::Variable => module.is_external(id),
                kind => kind == SymbolKind::Declaration,
            };
            if is_elsewhere {
                pending.extend(&defined[module[id].name]);
            }
        }
        seen
    };
    let entries = entries.iter().filter_map(|entry| defined.get(entry.as_str())).flatten();
    // `assume`, `value` and `check` do not count.
    let calls = reachable_from(entries.copied().collect()).into_iter().filter(|&(index, id)| {
        let name = modules[index][id].name;
        name.contains("measure") && symbol::path(name) == START
    });
    let reached = reachable_from(calls.collect());
    let arrays = modules.iter().enumerate().flat_map(|(index, module)| {
        counters::arrays(module).into_iter().map(move |(array, key)| ((index, array), key))
    });
    arrays.filter(|(array, _)| reached.contains(array)).map(|(_, key)| key).collect()
}

/// The commonest kinds of result among one operation's draws, and then all others as one.
pub fn returned<'a>(operation: &str, words: impl Iterator<Item = &'a str>) -> Vec<Returned> {
    let mut counts = BTreeMap::new();
    for word in words {
        *counts.entry(word).or_insert(0) += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, draws)| std::cmp::Reverse(draws));
    if counts.len() > MOST_KINDS {
        let total: usize = counts.iter().map(|(_, draws)| draws).sum();
        let common = counts.iter().take_while(|(_, draws)| draws * MOST_KINDS > total).count();
        let others = counts.drain(common..).map(|(_, draws)| draws).sum();
        counts.push((OTHER, others));
    }
    let kind = |(value, draws): (&str, _)| Returned {
        operation: operation.to_owned(),
        value: value.to_owned(),
        draws,
    };
    counts.into_iter().map(kind).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn many_rare_results_are_one_kind() {
        let words: Vec<_> = (0..100).map(|n| if n < 60 { 0 } else { n }.to_string()).collect();
        let kinds = super::returned("go", words.iter().map(String::as_str));
        let kinds: Vec<_> = kinds.iter().map(|kind| (&*kind.value, kind.draws)).collect();
        assert_eq!(kinds, [("0", 60), ("other values", 40)]);
    }
}
