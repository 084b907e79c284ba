//! What a person gets from the inputs that were found: tests to add, and failures to look at.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::evidence::{NativeRun, Witness, failure};
use super::shrink::{shorten, shrink, weight};
use super::target::Mark;
use super::{Explored, Session};
use crate::error::Result;
use crate::model::operation::Value;
use crate::probing::driver::Outcome;

/// The most time that making one input plainer may take.
const SHRINKING: Duration = Duration::from_secs(2);
const SHRINKING_BATCH: usize = 64;
/// How often suggestions are run in one process, if there is time. Even a `HashSet` of two then
/// shows both its orders.
const REHEARSALS: usize = 24;

/// An input with the values that are derived from it.
#[derive(Clone)]
pub struct Example {
    pub operation: usize,
    pub values: Vec<Value>,
}

pub struct Suggestion {
    pub example: Example,
    /// The wanted entities that it reaches and no earlier suggestion does.
    pub adds: Vec<Mark>,
    /// The `Debug` text of the result, if it is the same each time.
    pub observed: Option<String>,
}

pub struct Finding {
    pub example: Example,
    pub outcome: Outcome,
    /// Whether it fails as the first call of a process, as its test will make it.
    pub fails_alone: bool,
}

/// An input to suggest, with the wanted entities that it reaches.
struct ChosenInput {
    operation: usize,
    input: Vec<u8>,
    marks: BTreeSet<Mark>,
}

impl Session<'_> {
    pub fn example(&mut self, operation: usize, input: &[u8]) -> Result<Example> {
        let mut values = self.operations[operation].decode(input);
        values.extend(self.native.derived(operation, input)?);
        Ok(Example { operation, values })
    }

    /// Few inputs that between them reach what they can of the `wanted` entities, and pass.
    pub fn suggest(
        &mut self,
        explored: &[Explored],
        wanted: &BTreeSet<Mark>,
    ) -> Result<Vec<Suggestion>> {
        let chosen = self.choose(explored, wanted)?;
        let mut added = BTreeSet::new();
        let mut suggestions = Vec::new();
        for ((passes, observed), choice) in self.rehearse(&chosen)?.into_iter().zip(chosen) {
            if passes {
                suggestions.push(Suggestion {
                    example: self.example(choice.operation, &choice.input)?,
                    adds: choice.marks.into_iter().filter(|&mark| added.insert(mark)).collect(),
                    observed: observed.filter(|_| !explored[choice.operation].reads_the_clock),
                });
            }
        }
        Ok(suggestions)
    }

    /// A greedy cover of `wanted`.
    fn choose(
        &mut self,
        explored: &[Explored],
        wanted: &BTreeSet<Mark>,
    ) -> Result<Vec<ChosenInput>> {
        let mut pool: Vec<(usize, &Witness)> = Vec::new();
        for (operation, explored) in explored.iter().enumerate() {
            let passing = explored.witnesses.iter().filter(|witness| !witness.panicked);
            pool.extend(passing.map(|witness| (operation, witness)));
        }
        let mut missing = wanted.clone();
        let mut chosen = Vec::new();
        loop {
            let gain = |witness: &Witness| -> BTreeSet<Mark> {
                witness.marks.iter().copied().filter(|mark| missing.contains(mark)).collect()
            };
            let best = (0..pool.len()).min_by_key(|&index| {
                let (operation, witness) = pool[index];
                let values = self.operations[operation].decode(&witness.input);
                (Reverse(gain(witness).len()), weight(&values))
            });
            let Some(best) = best else { break };
            let (operation, witness) = pool.remove(best);
            let needed = gain(witness);
            if needed.is_empty() {
                break;
            }
            if let Some((input, marks)) = self.plain_witness(operation, &witness.input, &needed)? {
                missing = &missing - &marks;
                chosen.push(ChosenInput { operation, input, marks: &marks & wanted });
            }
        }
        // Later choices may have made an earlier one needless.
        for index in (0..chosen.len()).rev() {
            let is_elsewhere = |mark| {
                (0..chosen.len()).any(|other| other != index && chosen[other].marks.contains(mark))
            };
            if chosen[index].marks.iter().all(is_elsewhere) {
                chosen.remove(index);
            }
        }
        Ok(chosen)
    }

    /// Runs each input alone, as nextest will, and then all in one process, as `cargo test` will.
    /// Gives whether it always passed, and the text of its result if that never changed.
    fn rehearse(&mut self, chosen: &[ChosenInput]) -> Result<Vec<(bool, Option<String>)>> {
        let mut results = Vec::new();
        for choice in chosen {
            self.native.restart()?;
            results.push(self.native.describe(choice.operation, &choice.input)?);
        }
        self.native.restart()?;
        let deadline = Instant::now() + SHRINKING;
        for _ in (0..REHEARSALS).take_while(|&round| round < 2 || Instant::now() < deadline) {
            for (choice, (passes, text)) in chosen.iter().zip(&mut results) {
                let (passes_again, text_again) =
                    self.native.describe(choice.operation, &choice.input)?;
                *passes &= passes_again;
                if *text != text_again {
                    *text = None;
                }
            }
        }
        Ok(results)
    }

    /// The plainest variant of an input that passes, and reaches as much of `needed` as the input
    /// does in a new process, with all that it reaches there.
    fn plain_witness(
        &mut self,
        operation: usize,
        input: &[u8],
        needed: &BTreeSet<Mark>,
    ) -> Result<Option<(Vec<u8>, BTreeSet<Mark>)>> {
        let target = self.native.target;
        let entry = self.reaching_entry(operation);
        let mut tally = target.catalog.tally();
        let mut reached = |replay: Option<&NativeRun>| match replay {
            Some(NativeRun { outcome: Outcome::Passed, counts }) => {
                target.executed(counts, &mut tally).into_iter().collect()
            }
            _ => BTreeSet::new(),
        };
        self.native.restart()?;
        let first = reached(self.run_once(entry, input)?.as_ref());
        let needed = needed & &first;
        if needed.is_empty() {
            return Ok(None);
        }
        // Variants share a process, in which code that runs once has run.
        let lasting = &needed & &reached(self.run_once(entry, input)?.as_ref());
        let plain = self.plainest(operation, entry, input, |replay| {
            replay.outcome == Outcome::Passed && reached(Some(replay)).is_superset(&lasting)
        })?;
        self.native.restart()?;
        let of_plain = reached(self.run_once(entry, &plain)?.as_ref());
        for (input, marks) in [(plain, of_plain), (input.to_vec(), first)] {
            if !marks.is_superset(&needed) {
                continue;
            }
            let (passes, _) = self.native.describe(operation, &input)?;
            if passes {
                return Ok(Some((input, marks)));
            }
        }
        Ok(None)
    }

    fn run_once(&mut self, entry: usize, input: &[u8]) -> Result<Option<NativeRun>> {
        Ok(self.native.run(entry, &[input], Instant::now() + SHRINKING)?.pop())
    }

    /// One plain input for each way in which an operation fails.
    pub fn findings(&mut self, explored: &[Explored]) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for (operation, explored) in explored.iter().enumerate() {
            for (way, (input, first)) in &explored.failures {
                let same = |replay: &NativeRun| failure(&replay.outcome) == Some(way);
                let mut alone = None;
                if *first != Outcome::Hung {
                    let plain = self.plainest(operation, operation, input, same)?;
                    for input in [plain, input.to_vec()] {
                        self.native.restart()?;
                        if let Some(replay) = self.run_once(operation, &input)?.filter(same) {
                            alone = Some((input, replay.outcome));
                            break;
                        }
                    }
                }
                let fails_alone = alone.is_some() || *first == Outcome::Hung;
                let (input, outcome) = alone.unwrap_or_else(|| (input.to_vec(), first.clone()));
                findings.push(Finding {
                    example: self.example(operation, &input)?,
                    outcome,
                    fails_alone,
                });
            }
        }
        Ok(findings)
    }

    fn plainest(
        &mut self,
        operation: usize,
        entry: usize,
        input: &[u8],
        mut fits: impl FnMut(&NativeRun) -> bool,
    ) -> Result<Vec<u8>> {
        let operation = &self.operations[operation];
        let deadline = Instant::now() + SHRINKING;
        let mut first_fit = |candidates: &[Vec<Value>]| {
            let batches =
                candidates.chunks(SHRINKING_BATCH).take_while(|_| Instant::now() < deadline);
            for (number, batch) in batches.enumerate() {
                let inputs: Vec<_> = batch.iter().map(|values| operation.encode(values)).collect();
                if let Some(fit) =
                    self.native.run(entry, &inputs, deadline)?.iter().position(&mut fits)
                {
                    return Ok(Some(number * SHRINKING_BATCH + fit));
                }
            }
            Ok(None)
        };
        let values = shorten(operation.decode(input), operation, &mut first_fit)?;
        let values = shorten(shrink(values, &mut first_fit)?, operation, &mut first_fit)?;
        Ok(operation.encode(&values))
    }
}
