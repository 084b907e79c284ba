//! What a person gets from the inputs that were found: tests to add, and failures to look at.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::evidence::{Replay, Witness, failure};
use super::shrink::{shrink, weight};
use super::target::Mark;
use super::{Explored, Session};
use crate::driver::Outcome;
use crate::error::Result;
use crate::model::operation::Value;

/// The most time that making one input plainer may take.
const SHRINKING: Duration = Duration::from_secs(2);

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
    /// The `Debug` text of the result.
    pub observed: Option<String>,
}

pub struct Finding {
    pub example: Example,
    pub outcome: Outcome,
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
        let mut pool: Vec<(usize, &Witness)> = Vec::new();
        for (operation, explored) in explored.iter().enumerate() {
            pool.extend(explored.witnesses.iter().filter(|w| !w.panicked).map(|w| (operation, w)));
        }
        let (mut missing, mut chosen) = (wanted.clone(), Vec::new());
        loop {
            let gain = |witness: &Witness| {
                BTreeSet::from_iter(witness.marks.iter().copied().filter(|m| missing.contains(m)))
            };
            let best = (0..pool.len()).min_by_key(|&at| {
                let (operation, witness) = pool[at];
                let values = self.operations[operation].decode(&witness.input);
                (Reverse(gain(witness).len()), weight(&values))
            });
            let Some((operation, witness)) = best.map(|at| pool.remove(at)) else { break };
            let needed = gain(witness);
            if needed.is_empty() {
                break;
            }
            if let Some((input, marks)) = self.plain_witness(operation, &witness.input, &needed)? {
                missing = &missing - &marks;
                chosen.push((operation, input, &marks & wanted));
            }
        }
        // Later choices may have made an earlier one needless.
        for at in (0..chosen.len()).rev() {
            let elsewhere = |mark| (0..chosen.len()).any(|n| n != at && chosen[n].2.contains(mark));
            if chosen[at].2.iter().all(elsewhere) {
                chosen.remove(at);
            }
        }
        let mut added = BTreeSet::new();
        let suggestions = chosen.into_iter().map(|(operation, input, marks)| {
            Ok(Suggestion {
                example: self.example(operation, &input)?,
                adds: marks.into_iter().filter(|&mark| added.insert(mark)).collect(),
                observed: self.native.describe(operation, &input)?,
            })
        });
        suggestions.collect()
    }

    /// The plainest variant of an input that reaches `needed` and passes, with all that it reaches.
    fn plain_witness(
        &mut self,
        operation: usize,
        input: &[u8],
        needed: &BTreeSet<Mark>,
    ) -> Result<Option<(Vec<u8>, BTreeSet<Mark>)>> {
        let (target, entry) = (self.native.target, self.reaching_entry(operation));
        let mut tally = target.catalog.tally();
        let mut reached = |replay: &Replay| {
            let marks = BTreeSet::from_iter(target.executed(&replay.counts, &mut tally));
            Some(marks)
                .filter(|marks| replay.outcome == Outcome::Passed && marks.is_superset(needed))
        };
        let plain = self.plainest(operation, entry, input, |replay| reached(replay).is_some())?;
        for input in [plain, input.to_vec()] {
            let deadline = Instant::now() + SHRINKING;
            let checked = self.native.run(operation, &[&input], deadline)?;
            let marks = self.native.run(entry, &[&input], deadline)?.first().and_then(&mut reached);
            if let Some(marks) =
                marks.filter(|_| checked.iter().all(|c| c.outcome == Outcome::Passed))
            {
                return Ok(Some((input, marks)));
            }
        }
        Ok(None)
    }

    /// One plain input for each way in which an operation fails.
    pub fn findings(&mut self, explored: &[Explored]) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for (operation, explored) in explored.iter().enumerate() {
            for (way, (input, first)) in &explored.failures {
                let (mut input, mut outcome) = (input.to_vec(), first.clone());
                if outcome != Outcome::Hung {
                    let same = |replay: &Replay| failure(&replay.outcome) == Some(way);
                    let plain = self.plainest(operation, operation, &input, same)?;
                    let again =
                        self.native.run(operation, &[&plain], Instant::now() + SHRINKING)?;
                    if let Some(replay) = again.into_iter().find(same) {
                        (input, outcome) = (plain, replay.outcome);
                    }
                }
                findings.push(Finding { example: self.example(operation, &input)?, outcome });
            }
        }
        Ok(findings)
    }

    fn plainest(
        &mut self,
        operation: usize,
        entry: usize,
        input: &[u8],
        mut fits: impl FnMut(&Replay) -> bool,
    ) -> Result<Vec<u8>> {
        let (operation, deadline) = (&self.operations[operation], Instant::now() + SHRINKING);
        let values = shrink(operation.decode(input), |candidates| {
            let in_time = candidates.iter().filter(|_| Instant::now() < deadline);
            let inputs = Vec::from_iter(in_time.map(|values| operation.encode(values)));
            Ok(self.native.run(entry, &inputs, deadline)?.iter().position(&mut fits))
        })?;
        Ok(operation.encode(&values))
    }
}
