//! Adding up one test's counters to its spectra.

use std::collections::{BTreeMap, BTreeSet};

use super::{Catalog, Compiled, FUNCTIONS, LINES, REGIONS, TEST_FUNCTIONS};
use crate::llvm::stack::Ending;
use crate::llvm::unfinished::{Bounds, Counted, Point};
use crate::llvm::{FunctionKey, Term};
use crate::model::{CallKind, CallSite, Caveat, EntityId, EntityKind, Span, Spectrum, Stop};

/// Adds up the counters of one test at a time. The cost depends on how much code the test executes,
/// not on the size of the catalog.
pub struct Tally<'a> {
    catalog: &'a Catalog,
    /// The sums for each kind of entity, in the order of [`Catalog::kinds`].
    sums: Vec<Sums>,
    scratch: Vec<[i64; 2]>,
    /// The calls that never returned, by the hash of the function's name.
    unfinished: BTreeMap<u64, Vec<UnfinishedCall>>,
    /// The counters of the functions with unfinished calls, summed over all profiles. They can be
    /// corrected only once the sum is complete.
    held_back: BTreeMap<FunctionKey, Vec<u64>>,
    /// See [`Self::doubt_all`].
    doubts_all: bool,
}

/// Calls of one function that were left at one place.
pub struct UnfinishedCall {
    pub site: CallSite,
    pub ending: Ending,
    pub times: u64,
}

impl<'a> Tally<'a> {
    pub(super) fn new(catalog: &'a Catalog) -> Self {
        let sums = catalog
            .entities
            .iter()
            .map(|entities| Sums { counts: vec![0; entities.len()], ..Sums::default() });
        Self {
            catalog,
            sums: sums.collect(),
            scratch: Vec::new(),
            unfinished: BTreeMap::new(),
            held_back: BTreeMap::new(),
            doubts_all: false,
        }
    }

    /// Notes calls that never returned. Call this before adding the function's counters.
    pub fn add_unfinished(&mut self, name_hash: u64, call: UnfinishedCall) {
        let calls = self.unfinished.entry(name_hash).or_default();
        let same =
            calls.iter_mut().find(|known| known.site == call.site && known.ending == call.ending);
        match same {
            Some(known) => known.times += call.times,
            None => calls.push(call),
        }
    }

    /// Puts in doubt every count other than those of function entries, because the test may have
    /// left any call unfinished. Call this before adding the test's counters.
    pub fn doubt_all(&mut self) {
        self.doubts_all = true;
    }

    pub fn add(&mut self, key: FunctionKey, counters: &[u64]) {
        let Some(function) = self.catalog.functions.get(&key) else { return };
        if self.unfinished.contains_key(&key.name_hash) {
            let sums = self.held_back.entry(key).or_default();
            sums.resize(sums.len().max(counters.len()), 0);
            for (sum, &count) in sums.iter_mut().zip(counters) {
                *sum = sum.saturating_add(count);
            }
            return;
        }
        let count_of = function.formulas.evaluate(counters, &mut self.scratch);
        for (index, &(kind, entity, term)) in function.counts.iter().enumerate() {
            let count = count_of(term);
            self.sums[kind].add(entity, count);
            // The first two are the function and its first region, which are counted on entry.
            if self.doubts_all && index > 1 && count > 0 {
                self.sums[kind].doubt(entity, count);
            }
        }
    }

    /// Adds counts that are known already, of one of the kinds that [`Catalog::counted`] gives.
    pub fn add_known(&mut self, kind: EntityKind, spectrum: &Spectrum) {
        let Some(kind) = self.catalog.kinds().position(|listed| listed == kind) else { return };
        let sums = &mut self.sums[kind];
        for (entity, count) in spectrum.counts() {
            sums.add(entity, count);
        }
        for (entity, caveat) in spectrum.caveats() {
            match caveat {
                Caveat::Doubt => sums.doubt(entity, u64::MAX),
                Caveat::Stop(stop) => sums.stops.entry(entity).or_default().push(stop),
            }
        }
    }

    /// The spectra of what was added since the last call.
    pub fn take(&mut self) -> Vec<Spectrum> {
        let unfinished = std::mem::take(&mut self.unfinished);
        for (key, counters) in std::mem::take(&mut self.held_back) {
            self.add_corrected(
                &self.catalog.functions[&key],
                &counters,
                &unfinished[&key.name_hash],
            );
        }
        self.doubts_all = false;
        self.add_lines();
        self.sums.iter_mut().map(Sums::take).collect()
    }

    /// Adds the counts of a function that has unfinished calls. After a panic, only what is proven
    /// to have run is counted. After an exit the counts stay those of llvm-cov, and what they do
    /// not prove is in doubt.
    fn add_corrected(
        &mut self,
        function: &Compiled<EntityId>,
        counters: &[u64],
        calls: &[UnfinishedCall],
    ) {
        let (entries, parts): (Vec<_>, Vec<_>) = function
            .counts
            .iter()
            .partition(|(kind, ..)| matches!(*kind, FUNCTIONS | TEST_FUNCTIONS));
        let count_of = function.formulas.evaluate_signed(counters, &mut self.scratch);
        for &(kind, entity, term) in entries {
            self.sums[kind].add(entity, count_of(term).max(0) as u64);
        }
        let forms = function.formulas.forms();
        let point = |&&(kind, entity, term): &&(usize, EntityId, Term)| {
            let span = self.catalog.span(kind, entity);
            let count = count_of(term);
            let form = forms.as_ref().map(|form_of| form_of(term));
            if kind == REGIONS {
                Point { at: span.start, region: Some(span), count, form }
            } else {
                Point { at: span.end, region: None, count, form }
            }
        };
        let points: Vec<Point> = parts.iter().map(point).collect();
        let bounds = |is_wanted: fn(&&UnfinishedCall) -> bool| {
            let sites: Vec<_> =
                calls.iter().filter(is_wanted).map(|call| (&call.site, call.times)).collect();
            Counted { points: &points, counters }.bounds(&sites)
        };
        let after_panics = bounds(|call| call.ending == Ending::Panic);
        let after_all = bounds(|_| true);

        for (index, &&(kind, entity, _)) in parts.iter().enumerate() {
            let sums = &mut self.sums[kind];
            let count = after_panics[index].least;
            let Bounds { least, most } = after_all[index];
            let mut proven = least.min(count);
            if count > 0
                && let Some(region) = points[index].region
            {
                for call in calls {
                    let Some(stop) = call.stop_in(region, least == most) else { continue };
                    match call.ending {
                        Ending::Exit => proven = proven.saturating_sub(call.times),
                        Ending::Panic => sums.stops.entry(entity).or_default().push(stop),
                    }
                }
            }
            sums.add(entity, count);
            // The first region is counted on entry, so it is never in doubt for this reason.
            if self.doubts_all && index > 0 {
                proven = 0;
            }
            let may_have_run = count > 0 || most > 0;
            if proven == 0 && may_have_run {
                sums.doubt(entity, count);
            }
        }
    }

    /// Gives each line the highest count of the regions on it. A line is in doubt only if none of
    /// them proves that it ran.
    fn add_lines(&mut self) {
        let [lines, regions] =
            self.sums.get_disjoint_mut([LINES, REGIONS]).expect("both are always collected");
        if regions.doubts.is_empty() && regions.stops.is_empty() {
            for region in &regions.touched {
                for &line in &self.catalog.lines_of[region.index()] {
                    lines.raise(line, regions.counts[region.index()]);
                }
            }
            return;
        }

        let mut proven = BTreeSet::new();
        for &region in regions.touched.iter().chain(regions.doubts.keys()) {
            let span = self.catalog.span(REGIONS, region);
            for &line in &self.catalog.lines_of[region.index()] {
                let offset = self.catalog.span(LINES, line).start.line - span.start.line;
                let mut count = regions.counts[region.index()];
                let mut is_in_doubt = regions.is_in_doubt(region);
                for stop in regions.stops.get(&region).into_iter().flatten() {
                    let stop = stop.fitted_to(span);
                    if offset >= stop.lines_run {
                        count = count.saturating_sub(stop.times);
                        is_in_doubt |= count == 0 && !stop.is_exact;
                    }
                }
                lines.raise(line, count);
                if is_in_doubt {
                    lines.doubt(line, u64::MAX);
                } else if count > 0 {
                    proven.insert(line);
                }
            }
        }
        lines.doubts.retain(|line, _| !proven.contains(line));
    }
}

impl UnfinishedCall {
    /// Says how many lines of `region` ran before this call was left. Returns `None` unless the
    /// call can have been left above the region's last line.
    fn stop_in(&self, region: Span, is_count_exact: bool) -> Option<Stop> {
        let height = region.end.line - region.start.line;
        let (lines_run, is_exact) = match self.site.kind {
            CallKind::Unknown => (1, false),
            _ if region.contains(self.site.start) => {
                (self.site.end.line - region.start.line + 1, is_count_exact)
            }
            _ if self.site.is_unordered(region.start) => (1, false),
            _ => return None,
        };
        (lines_run <= height).then_some(Stop { lines_run, height, is_exact, times: self.times })
    }
}

/// One test's counts so far, for the entities of one kind.
#[derive(Default)]
struct Sums {
    counts: Vec<u64>,
    /// The entities whose count is not 0, so that [`Self::take`] need not visit the others.
    touched: Vec<EntityId>,
    /// How much of an entity's count is not proven. Another instance of its function may prove it.
    doubts: BTreeMap<EntityId, u64>,
    stops: BTreeMap<EntityId, Vec<Stop>>,
}

impl Sums {
    fn add(&mut self, entity: EntityId, count: u64) {
        self.raise(entity, self.counts[entity.index()].saturating_add(count));
    }

    /// Raises the entity's count to at least `count`.
    fn raise(&mut self, entity: EntityId, count: u64) {
        let known = &mut self.counts[entity.index()];
        if *known == 0 && count > 0 {
            self.touched.push(entity);
        }
        *known = count.max(*known);
    }

    fn doubt(&mut self, entity: EntityId, unproven: u64) {
        let sum = self.doubts.entry(entity).or_default();
        *sum = sum.saturating_add(unproven);
    }

    fn is_in_doubt(&self, entity: EntityId) -> bool {
        self.doubts.get(&entity).is_some_and(|&unproven| unproven >= self.counts[entity.index()])
    }

    fn take(&mut self) -> Spectrum {
        let doubts = self.doubts.keys().filter(|&&entity| self.is_in_doubt(entity));
        let mut caveats: Vec<_> = doubts.map(|&entity| (entity, Caveat::Doubt)).collect();
        self.doubts.clear();
        for (entity, stops) in std::mem::take(&mut self.stops) {
            caveats.extend(stops.into_iter().map(|stop| (entity, Caveat::Stop(stop))));
        }
        // Each function's entities are already in order, which the stable sort makes use of.
        self.touched.sort();
        let counts = self.touched.drain(..);
        let counts =
            counts.map(|entity| (entity, std::mem::take(&mut self.counts[entity.index()])));
        Spectrum::with_caveats(counts, caveats)
    }
}
