//! Every input that has been run, with what came of it. None is run twice.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

use super::extent::Regions;
use super::profile::{FreeInput, Profile};
use crate::error::{Error, Exit, Result};
use crate::model::operation::{Operation, Value};
use crate::probing::coupling::{Coupling, Covered, Interner};
use crate::probing::driver::{Ask, Outcome, Worker};
use crate::{events, text};

/// Inputs sent to the worker at once.
const BATCH: usize = 2048;
/// Fewer are sent if their buffers would be longer than this.
const BATCH_BYTES: usize = 1 << 24;
/// What is kept of an input beside its values, roughly, and the total at which to warn.
const CASE_BYTES: usize = 150;
const MUCH_MEMORY: usize = 2_000_000_000;
/// An operation that keeps fewer than one draw in this many is an error.
const MOST_DRAWS_EACH: usize = 2000;
/// Rejections after which that is judged.
const PATIENCE: usize = 100_000;
/// When this many hangs have also cost this long, the rest would take too long.
const MOST_HANGS: Hangs = Hangs { count: 10, lost: Duration::from_secs(60) };

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CaseId(u32);

#[derive(Clone, Copy, PartialEq)]
pub enum CaseEnding {
    Passed,
    Failed,
    /// Confinement stood in its way, so it may be either.
    Refused,
}

pub struct Case {
    pub operation: usize,
    /// See [`pack`].
    packed: Arc<[u8]>,
    /// A position in [`Cases::coverages`].
    pub coverage: u32,
    pub ending: CaseEnding,
    /// Where its inputs start in [`Cases::numbers`].
    first_number: usize,
}

#[derive(Default)]
pub struct Cases {
    list: Vec<Case>,
    /// For each input, its number and the distribution function there.
    numbers: Vec<[f64; 2]>,
    pub coverages: Interner<Covered>,
    pub failures: Vec<(CaseId, Outcome)>,
    /// What the first case that was refused tried to do.
    pub refusal: Option<String>,
    /// The draws of each operation.
    pub draws: Vec<Draws>,
}

#[derive(Clone, Copy, Default)]
pub struct Draws {
    pub kept: usize,
    /// The draws that were outside the operation's domain.
    pub rejected: usize,
}

#[derive(Clone, Copy, Default)]
struct Hangs {
    count: usize,
    /// The time that was spent waiting for them.
    lost: Duration,
}

impl std::ops::Index<CaseId> for Cases {
    type Output = Case;

    fn index(&self, id: CaseId) -> &Case {
        &self.list[id.0 as usize]
    }
}

impl Cases {
    pub fn count(&self) -> usize {
        self.list.len()
    }

    pub fn count_refused(&self) -> usize {
        self.list.iter().filter(|case| case.ending == CaseEnding::Refused).count()
    }

    pub fn number(&self, id: CaseId, input: usize) -> [f64; 2] {
        self.numbers[self[id].first_number + input]
    }

    pub fn covered(&self, id: CaseId) -> &Covered {
        &self.coverages[self[id].coverage]
    }

    /// Whether rejected draws can have bent an input's distribution, and tied it to others.
    pub fn is_tied(&self, operation: usize, free: &FreeInput<'_>) -> bool {
        free.is_assumed || (free.is_read_by_value && self.draws[operation].rejected > 0)
    }
}

pub struct CasePool<'a> {
    pub profile: &'a Profile<'a>,
    pub cases: Cases,
    pub coupling: Coupling,
    pub regions: Regions,
    /// For each case that was observed and returned, a word for its result.
    pub returned: FxHashMap<CaseId, String>,
    /// Cases are observed until the plain sample is drawn.
    pub ask: Ask,
    /// For each pair, the first case that covered it, and how many did.
    pub witnesses: Vec<Option<(CaseId, usize)>>,
    worker: Worker<'a>,
    /// For each operation, its cases by packed values. Those that are being run have none yet.
    known: Vec<FxHashMap<Arc<[u8]>, Option<CaseId>>>,
    /// Coverage by the hash and length of the trace, as many runs take the same way.
    traces: FxHashMap<(u64, usize), u32>,
    hangs: Hangs,
    bytes: usize,
}

impl<'a> CasePool<'a> {
    pub fn new(
        profile: &'a Profile<'a>,
        mut worker: Worker<'a>,
        coupling: Coupling,
        regions: Regions,
    ) -> Self {
        worker.trace_as(coupling.block_numbers());
        let operations = profile.inputs.len();
        Self {
            profile,
            cases: Cases { draws: vec![Draws::default(); operations], ..Cases::default() },
            witnesses: vec![None; coupling.pairs.len()],
            coupling,
            regions,
            returned: FxHashMap::default(),
            ask: Ask::Observe,
            worker,
            known: vec![FxHashMap::default(); operations],
            traces: FxHashMap::default(),
            hangs: Hangs::default(),
            bytes: 0,
        }
    }

    /// Independent draws from the profile. A rejected input is drawn again for the same operation,
    /// so that `assume` does not change the mix.
    pub fn draw(&mut self, count: usize, random: &mut ChaCha8Rng) -> Result<Vec<CaseId>> {
        let operations: Vec<_> = (0..count).map(|_| self.profile.draw_operation(random)).collect();
        let mut kept = vec![Vec::new(); self.profile.inputs.len()];
        for (operation, kept) in kept.iter_mut().enumerate() {
            let wanted = operations.iter().filter(|&&other| other == operation).count();
            while kept.len() < wanted {
                let batch = (wanted - kept.len()).min(BATCH);
                let inputs: Vec<_> =
                    (0..batch).map(|_| self.profile.draw(operation, random)).collect();
                let before = kept.len();
                kept.extend(self.run(operation, &inputs)?.into_iter().flatten());
                self.count_draws(operation, kept.len() - before, batch)?;
            }
        }
        let mut kept: Vec<_> = kept.into_iter().map(Vec::into_iter).collect();
        Ok(operations.into_iter().filter_map(|operation| kept[operation].next()).collect())
    }

    fn count_draws(&mut self, position: usize, more_kept: usize, drawn: usize) -> Result<()> {
        let Draws { kept, rejected } = &mut self.cases.draws[position];
        *kept += more_kept;
        *rejected += drawn - more_kept;
        if *rejected < PATIENCE || *kept * MOST_DRAWS_EACH >= *rejected {
            return Ok(());
        }
        let operation = &self.profile.operations.list[position];
        let culprit = operation
            .assume
            .as_ref()
            .or(operation.inputs.iter().find_map(|input| input.derivation()));
        let message = format!(
            "operation `{}` rejects nearly every input: {kept} of {} were kept",
            operation.name,
            *kept + *rejected
        );
        let span = culprit.map_or(&operation.span, |culprit| &culprit.span);
        Err(self.profile.operations.error(span.clone(), message).hint(
            "narrow the inputs, or work one out from the others with `value`; \
             a panic there rejects too",
        ))
    }

    /// The case of each input, or `None` if it is outside the domain. Only new inputs are run.
    pub fn run(&mut self, position: usize, inputs: &[Vec<Value>]) -> Result<Vec<Option<CaseId>>> {
        let operation = &self.profile.operations.list[position];
        let mut ids = Vec::new();
        for batch in inputs.chunks(batch_len(operation)) {
            ids.extend(self.run_batch(position, batch)?);
        }
        Ok(ids)
    }

    fn run_batch(&mut self, position: usize, inputs: &[Vec<Value>]) -> Result<Vec<Option<CaseId>>> {
        let operation = &self.profile.operations.list[position];
        let mut keys = Vec::new();
        let mut new = Vec::new();
        let mut buffers = Vec::new();
        for values in inputs {
            let buffer = operation.encode(values);
            let packed = pack(operation, values, &buffer);
            if let Entry::Vacant(entry) = self.known[position].entry(packed.clone()) {
                entry.insert(None);
                new.push((packed.clone(), values));
                buffers.push(buffer);
            }
            keys.push(packed);
        }
        let mut ran = Vec::new();
        let ended = self.worker.run(position, &buffers, self.ask, |reply| {
            // Only a run that returned has a trace that ends where its effects do. One that was
            // refused went a way that real use would not.
            let is_void = matches!(reply.outcome, Outcome::Panicked(_) | Outcome::Refused(_));
            let trace = if is_void { &[] } else { reply.trace };
            if !is_void {
                self.regions.add(reply.counters());
            }
            let hash = std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default()
                .hash_one(trace);
            let follow = || self.cases.coverages.add(self.coupling.follow(trace));
            let coverage = *self.traces.entry((hash, trace.len())).or_insert_with(follow);
            if reply.has_hung {
                self.hangs.count += 1;
                self.hangs.lost = self.hangs.lost.saturating_add(operation.timeout);
                let (_, values) = new[ran.len()];
                let input = super::bindings(operation, values);
                if reply.outcome == Outcome::Hung {
                    events::warn(format!("`{}` hung for {input}", operation.name));
                }
                give_up_on(self.hangs, &reply.outcome)?;
            }
            ran.push((reply.outcome, coverage, reply.text));
            Ok(())
        });
        for ((packed, values), (outcome, coverage, word)) in new.into_iter().zip(ran) {
            if outcome == Outcome::Outside {
                // Rejected inputs can far outnumber the others, and there was no call to repeat.
                self.known[position].remove(&packed);
            } else {
                if let Some(word) = word {
                    self.returned.insert(CaseId(self.cases.count() as u32), word);
                }
                self.add(position, packed, values, outcome, coverage);
            }
        }
        ended?;
        Ok(keys.iter().map(|packed| *self.known[position].get(packed)?).collect())
    }

    fn add(
        &mut self,
        operation: usize,
        packed: Arc<[u8]>,
        values: &[Value],
        outcome: Outcome,
        coverage: u32,
    ) {
        let before = self.bytes;
        self.bytes += packed.len() + CASE_BYTES;
        if before < MUCH_MEMORY && self.bytes >= MUCH_MEMORY {
            events::warn(
                "the inputs so far take 2 GB of memory, and all are kept; \
                 `--generations 0` or a lower `max_len` needs less",
            );
        }
        let cases = &mut self.cases;
        let ending = match &outcome {
            Outcome::Passed => CaseEnding::Passed,
            Outcome::Refused(attempt) => {
                cases.refusal.get_or_insert_with(|| attempt.clone());
                CaseEnding::Refused
            }
            _ => CaseEnding::Failed,
        };
        let id = CaseId(cases.list.len() as u32);
        self.known[operation].insert(packed.clone(), Some(id));
        cases.list.push(Case {
            operation,
            packed,
            coverage,
            ending,
            first_number: cases.numbers.len(),
        });
        if outcome.is_failure() {
            cases.failures.push((id, outcome));
        }
        for (free, value) in self.profile.inputs[operation].iter().zip(values) {
            let number = free.number(value);
            let law = free.law.as_ref().filter(|law| !law.is_whole);
            cases.numbers.push([number, law.map_or(0.0, |law| law.cdf(number))]);
        }
        for &pair in &cases.coverages[coverage].pairs {
            let (_, hits) = self.witnesses[pair as usize].get_or_insert((id, 0));
            *hits += 1;
        }
    }

    pub fn values(&self, id: CaseId) -> Vec<Value> {
        let inputs = &self.profile.inputs[self.cases[id].operation];
        let mut rest = &*self.cases[id].packed;
        inputs.iter().map(|free| Value::decode(free.input.ty, &mut rest)).collect()
    }

    /// Each case's values with the derived ones, which are worked out without the call.
    pub fn all_values(&mut self, ids: &[CaseId]) -> Result<Vec<Vec<Value>>> {
        let mut by_case: Vec<_> = ids.iter().map(|&id| self.values(id)).collect();
        for (position, operation) in self.profile.operations.list.iter().enumerate() {
            let lacking = ids.iter().zip(&mut by_case).filter(|(id, values)| {
                self.cases[**id].operation == position && values.len() < operation.inputs.len()
            });
            let mut rows: Vec<_> = lacking.map(|(_, values)| values).collect();
            for rows in rows.chunks_mut(batch_len(operation)) {
                let buffers: Vec<_> = rows.iter().map(|values| operation.encode(values)).collect();
                let mut rows = rows.iter_mut();
                self.worker.run(position, &buffers, Ask::Derive, |reply| {
                    if let Some(row) = rows.next() {
                        row.extend(reply.derived.iter().cloned());
                    }
                    Ok(())
                })?;
            }
        }
        Ok(by_case)
    }
}

fn batch_len(operation: &Operation) -> usize {
    (BATCH_BYTES / operation.buffer_len().max(1)).clamp(1, BATCH)
}

/// The `buffer` of these values, without the padding that gives each text its greatest length.
fn pack(operation: &Operation, values: &[Value], buffer: &[u8]) -> Arc<[u8]> {
    let parts = operation.slots().zip(values).map(|((input, slot), value)| {
        &buffer[slot.start..][..input.ty.size() + value.text().map_or(0, <[u8]>::len)]
    });
    parts.collect::<Vec<_>>().concat().into()
}

fn give_up_on(Hangs { count, lost }: Hangs, last: &Outcome) -> Result<()> {
    if count < MOST_HANGS.count || lost < MOST_HANGS.lost {
        return Ok(());
    }
    let message = format!("stopped after {}, without a bound", text::count(count, "hang"));
    if let Outcome::Refused(attempt) = last {
        return Err(Error::unfinished(format!("{message}: a call was not allowed to {attempt}"))
            .hint("pass `--unconfined` if the operations may do that"));
    }
    Err(Error::new(Exit::TestFailed, message)
        .hint("mend the hang, or shorten the operation's `timeout`"))
}
