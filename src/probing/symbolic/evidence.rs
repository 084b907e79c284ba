//! What native runs have shown. Only they are evidence that code can be reached.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::machine::Run;
use super::target::{Counts, Mark, Target, marks_of};
use crate::llvm::catalog::Tally;
use crate::model::EntityKind;
use crate::probing::driver::Outcome;
use crate::probing::ir::SymbolId;

/// An input that was the first to reach something.
pub struct Witness {
    pub input: Rc<[u8]>,
    pub marks: Vec<Mark>,
    pub panicked: bool,
}

/// One native run.
pub struct NativeRun {
    pub outcome: Outcome,
    pub counts: Counts,
}

pub struct Evidence<'a> {
    target: &'a Target<'a>,
    tally: Tally<'a>,
    pub witnesses: Vec<Witness>,
    pub witnessed: Vec<bool>,
    /// What a run that panicked may have executed, and what may follow a doubt in a running call.
    pub possible: Vec<bool>,
    /// The functions that may be called after a doubt.
    pub callees: BTreeSet<SymbolId>,
    /// The first input for each way of failing.
    pub failures: BTreeMap<String, (Rc<[u8]>, Outcome)>,
    /// What the first call that was refused tried to do.
    pub refusal: Option<String>,
    /// For each counter, a bit for each magnitude that its count has had.
    magnitudes: rustc_hash::FxHashMap<u32, u64>,
    /// The counts of calls that caught a panic, which look like news each time.
    misleading: rustc_hash::FxHashSet<Counts>,
    /// The inputs in the domain that were new in any way.
    pub corpus: Vec<Rc<[u8]>>,
}

/// What tells one way of failing from another: for a panic, its place.
pub fn failure(outcome: &Outcome) -> Option<&str> {
    match outcome {
        Outcome::Passed | Outcome::Outside | Outcome::Refused(_) => None,
        Outcome::Panicked(message) => message.split(": ").next(),
        Outcome::CheckFailed => Some("check"),
        Outcome::Aborted(_) => Some("abort"),
        Outcome::Hung => Some("hang"),
    }
}

fn magnitude(count: u64) -> u64 {
    let bit = if count < 4 { count } else { u64::from(count.ilog2().min(8)) + 2 };
    1 << bit
}

impl<'a> Evidence<'a> {
    pub fn new(target: &'a Target<'a>) -> Self {
        Self {
            target,
            tally: target.catalog.tally(),
            witnesses: Vec::new(),
            witnessed: vec![false; target.marks()],
            possible: vec![false; target.marks()],
            callees: BTreeSet::new(),
            failures: BTreeMap::new(),
            refusal: None,
            magnitudes: Default::default(),
            misleading: Default::default(),
            corpus: Vec::new(),
        }
    }

    /// Whether [`Self::record`] would learn anything from a run.
    pub fn is_news(&mut self, NativeRun { outcome, counts }: &NativeRun) -> bool {
        let is_new = |&(counter, count): &(u32, u64)| {
            self.magnitudes.get(&counter).is_none_or(|seen| seen & magnitude(count) == 0)
        };
        match (outcome, failure(outcome)) {
            (Outcome::Outside, _) => false,
            _ if self.corpus.is_empty() || counts.iter().any(is_new) => true,
            (Outcome::Refused(_), _) => self.refusal.is_none(),
            (_, Some(failure)) => !self.failures.contains_key(failure),
            _ if self.misleading.contains(counts) => false,
            _ => {
                let marks = self.target.executed(counts, &mut self.tally);
                marks.iter().any(|&mark| !self.witnessed[mark])
            }
        }
    }

    /// Notes what may follow the first doubt of a run.
    pub fn allow_for(&mut self, run: &Run) {
        self.callees.extend(&run.outlook.callees);
        for counts in &run.outlook.runs {
            let mut counts: Counts = counts.iter().map(|(&counter, &n)| (counter, n)).collect();
            counts.sort_unstable();
            for mark in self.target.executed(&counts, &mut self.tally) {
                self.possible[mark] = true;
            }
        }
        if !run.doubts.is_empty() {
            let ended = run.interrupted.iter().flatten();
            for mark in ended.flat_map(|&first| self.target.around(first)) {
                self.possible[mark] = true;
            }
        }
    }

    /// Learns from a native run. `interrupted` is what the interpreter says of panics in the same
    /// input.
    pub fn record(&mut self, input: &Rc<[u8]>, replay: NativeRun, interrupted: Option<&[u32]>) {
        if replay.outcome == Outcome::Outside {
            return;
        }
        let mut is_news = self.is_news(&replay);
        let NativeRun { outcome, counts } = replay;
        let target = self.target;
        let mut marks = target.executed(&counts, &mut self.tally);
        let panicked = interrupted.is_some() || matches!(outcome, Outcome::Panicked(_));
        if let Outcome::Refused(attempt) = &outcome {
            // It went a way that we made for it, so it witnesses nothing, and must never become a test.
            self.refusal.get_or_insert_with(|| attempt.clone());
            for mark in marks.drain(..) {
                self.possible[mark] = true;
            }
        } else if panicked {
            if outcome == Outcome::Passed {
                self.misleading.insert(counts.clone());
            }
            // The counts of a function that a panic ended are wrong (rust-lang/rust#78544).
            let ended = interrupted.into_iter().flatten().flat_map(|&first| target.around(first));
            for mark in marks.iter().copied().chain(ended) {
                self.possible[mark] = true;
            }
            let entered = counts.iter().flat_map(|&(counter, _)| target.around(counter));
            let functions = marks_of(target.catalog, EntityKind::Function);
            marks = entered.filter(|mark| functions.contains(mark)).collect();
        }
        if marks.iter().any(|&mark| !self.witnessed[mark]) {
            for &mark in &marks {
                self.witnessed[mark] = true;
            }
            self.witnesses.push(Witness { input: Rc::clone(input), marks, panicked });
            is_news = true;
        }
        for (counter, count) in counts {
            *self.magnitudes.entry(counter).or_default() |= magnitude(count);
        }
        if let Some(failure) = failure(&outcome) {
            self.failures.entry(failure.to_owned()).or_insert((Rc::clone(input), outcome.clone()));
        }
        if is_news {
            self.corpus.push(Rc::clone(input));
        }
    }
}
