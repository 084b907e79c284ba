//! The genetic search (interaction-coverage paper, section 5.4). An individual is a set of cases.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::Settings;
use super::checks::{self, Check, Objective};
use super::pool::{CaseId, CasePool};
use crate::error::Result;
use crate::model::operation::Value;

/// One case in this many is replaced by a new draw in each child.
const RENEWED: usize = 20;
/// One in this many has an input drawn again or swapped, and as many rare cases are varied.
const VARIED: usize = 50;
/// The paper's weight of coverage, and what a missed knock-out costs at the least.
const COVERAGE_WEIGHT: f64 = 0.1;

#[derive(Clone)]
pub struct Individual {
    pub cases: Vec<CaseId>,
    pub checks: Vec<Check>,
    pairs: usize,
}

/// The fittest set of a generation, and the population round it.
#[derive(Serialize)]
pub struct Generation {
    pub generation: usize,
    pub pairs_covered: usize,
    /// The fewest and the most that any set covers.
    pub pairs_least: usize,
    pub pairs_most: usize,
    pub tests_failed: usize,
    pub fitness: f64,
}

pub struct GeneticSearch<'p, 'a> {
    pub pool: &'p mut CasePool<'a>,
    pub settings: &'p Settings,
    pub random: ChaCha8Rng,
}

impl GeneticSearch<'_, '_> {
    /// Returns the fittest set of the last generation.
    pub fn run(
        &mut self,
        plain: Individual,
        mut progress: impl FnMut(Generation),
    ) -> Result<Individual> {
        let others = (1..self.settings.population)
            .map(|_| self.pool.draw(plain.cases.len(), &mut self.random));
        let others = others.collect::<Result<_>>()?;
        let plain_pairs = plain.pairs;
        let mut population = [vec![plain], self.judge(others)].concat();
        for generation in 0.. {
            let mut ranked = self.rank(population, plain_pairs);
            let (best, fitness) = &ranked[0];
            let pairs = || ranked.iter().map(|(individual, _)| individual.pairs);
            progress(Generation {
                generation,
                pairs_covered: best.pairs,
                pairs_least: pairs().min().unwrap_or(0),
                pairs_most: pairs().max().unwrap_or(0),
                tests_failed: best.checks.iter().filter(|check| !check.passed).count(),
                fitness: *fitness,
            });
            if generation == self.settings.generations {
                let (fittest, _) = ranked.swap_remove(0);
                return Ok(fittest);
            }
            population =
                self.breed(ranked.into_iter().map(|(individual, _)| individual).collect())?;
        }
        unreachable!("the last generation returns")
    }

    pub fn judge(&self, sets: Vec<Vec<CaseId>>) -> Vec<Individual> {
        let pairs: Vec<_> = sets
            .iter()
            .map(|set| self.counts(set).iter().filter(|&&count| count > 0).count())
            .collect();
        let profile = self.pool.profile;
        let run_cases = &self.pool.cases;
        let thresholds = self.settings.thresholds;
        let judge = |(cases, pairs): (Vec<CaseId>, usize)| Individual {
            checks: checks::run(profile, run_cases, &cases, thresholds),
            cases,
            pairs,
        };
        sets.into_par_iter().zip(pairs).map(judge).collect()
    }

    /// For each pair, how many of the set's cases cover it.
    fn counts(&self, set: &[CaseId]) -> Vec<usize> {
        let cases = &self.pool.cases;
        let mut by_coverage = vec![0; cases.coverages.items.len()];
        for &id in set {
            by_coverage[cases[id].coverage as usize] += 1;
        }
        let mut counts = vec![0; self.pool.witnesses.len()];
        for (covered, times) in cases.coverages.items.iter().zip(by_coverage) {
            if times > 0 {
                for &pair in &covered.pairs {
                    counts[pair as usize] += times;
                }
            }
        }
        counts
    }

    /// Sorts the population, the fittest first. The paper's N falls from 1 at the threshold, so a
    /// near miss with more coverage could win. Here it starts lower by the weight of coverage, and
    /// a miss always scores below 2.
    ///
    /// A set that covers fewer than the `plain_pairs` of the plain sample is of no use, and comes last.
    fn rank(&self, population: Vec<Individual>, plain_pairs: usize) -> Vec<(Individual, f64)> {
        let excess = |individual: &Individual, objective| {
            let missed = individual
                .checks
                .iter()
                .filter(|check| check.objective == objective && !check.passed);
            missed.map(|check| 1.0 + check.excess).sum::<f64>()
        };
        let objectives = [Objective::Fit, Objective::Independence];
        let worst = population
            .iter()
            .flat_map(|individual| objectives.map(|objective| excess(individual, objective)))
            .fold(1.0, f64::max);
        let fitness = |individual: &Individual| {
            let normalized = objectives.map(|objective| match excess(individual, objective) {
                0.0 => 1.0,
                excess => (1.0 - COVERAGE_WEIGHT) * (1.0 - excess / worst),
            });
            let coverage = individual.pairs as f64 / self.pool.witnesses.len().max(1) as f64;
            normalized[0] + normalized[1] + COVERAGE_WEIGHT * coverage
        };
        let scores: Vec<_> = population.iter().map(fitness).collect();
        let mut ranked: Vec<_> = population.into_iter().zip(scores).collect();
        ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        ranked.sort_by_key(|(individual, _)| individual.pairs < plain_pairs);
        ranked
    }

    /// The fittest set stays as it is. One child is that set with nothing but the cases it lacks.
    fn breed(&mut self, mut ranked: Vec<Individual>) -> Result<Vec<Individual>> {
        let mut children = Vec::new();
        for _ in 0..ranked.len().saturating_sub(2).max(1) {
            let mut child = self.cross(&ranked);
            self.renew(&mut child)?;
            self.vary(&mut child)?;
            self.probe(child.len().div_ceil(VARIED))?;
            children.push(child);
        }
        if ranked.len() > 2 {
            children.push(ranked[0].cases.clone());
        }
        for child in &mut children {
            self.adopt(child);
        }
        ranked.truncate(1);
        ranked.extend(self.judge(children));
        Ok(ranked)
    }

    /// Crossover of sets: a stretch of one parent's cases takes the place of the other's.
    fn cross(&mut self, ranked: &[Individual]) -> Vec<CaseId> {
        let mut winner = |rivals| {
            (0..rivals).map(|_| self.random.random_range(0..ranked.len())).min().unwrap_or(0)
        };
        let mut child = ranked[winner(4)].cases.clone();
        let other = &ranked[winner(2)].cases;
        let len = self.random.random_range(0..=child.len() / 3);
        let start = self.random.random_range(0..=child.len() - len);
        // Parents hold the cases that they adopted in different places, and one copy is enough.
        let adopted: FxHashSet<CaseId> =
            self.pool.witnesses.iter().flatten().map(|&(id, _)| id).collect();
        for (case, replacement) in child.iter_mut().zip(other).skip(start).take(len) {
            if !adopted.contains(replacement) {
                *case = *replacement;
            }
        }
        child
    }

    /// Mutation of a set: some cases make way for new draws.
    fn renew(&mut self, set: &mut [CaseId]) -> Result<()> {
        for id in self.pool.draw(set.len().div_ceil(RENEWED), &mut self.random)? {
            set[self.random.random_range(0..set.len())] = id;
        }
        Ok(())
    }

    /// Crossover and mutation of single inputs, among cases picked at random.
    fn vary(&mut self, set: &mut [CaseId]) -> Result<()> {
        let mut slots = Vec::<usize>::new();
        let mut variants = Vec::new();
        for _ in 0..set.len().div_ceil(VARIED) {
            let first = self.random.random_range(0..set.len());
            let second = self.random.random_range(0..set.len());
            let made = self.variants(set[first], set[second]);
            slots.extend(&[first, second][..made.len()]);
            variants.extend(made);
        }
        for (slot, id) in slots.into_iter().zip(self.run_all(variants)?) {
            if let Some(id) = id {
                set[slot] = id;
            }
        }
        Ok(())
    }

    /// Like [`Self::vary`], but among the cases that cover rare pairs, as rarer ones tend to lie
    /// beside them. These are far from the profile, so one enters a set only if it is the first to
    /// cover a pair.
    fn probe(&mut self, count: usize) -> Result<()> {
        let mut rare: Vec<_> = self.pool.witnesses.iter().flatten().copied().collect();
        rare.sort_unstable();
        rare.dedup_by_key(|&mut (id, _)| id);
        let mut variants = Vec::new();
        for _ in 0..count {
            let mut pick = || {
                let rivals = (0..3).filter_map(|_| rare.choose(&mut self.random));
                rivals.min_by_key(|&&(_, hits)| hits)
            };
            if let (Some(&(first, _)), Some(&(second, _))) = (pick(), pick()) {
                variants.extend(self.variants(first, second));
            }
        }
        self.run_all(variants)?;
        Ok(())
    }

    /// Either both cases with one input swapped, or the first with one input drawn again.
    fn variants(&mut self, first: CaseId, second: CaseId) -> Vec<(usize, Vec<Value>)> {
        let operation = self.pool.cases[first].operation;
        let mut values = self.pool.values(first);
        if values.is_empty() {
            return Vec::new();
        }
        let input = self.random.random_range(0..values.len());
        if operation == self.pool.cases[second].operation && self.random.random_ratio(1, 3) {
            let mut others = self.pool.values(second);
            std::mem::swap(&mut values[input], &mut others[input]);
            return vec![(operation, values), (operation, others)];
        }
        values[input] = self.pool.profile.inputs[operation][input].draw(&mut self.random);
        vec![(operation, values)]
    }

    fn run_all(&mut self, variants: Vec<(usize, Vec<Value>)>) -> Result<Vec<Option<CaseId>>> {
        let mut ids = vec![None; variants.len()];
        for operation in 0..self.pool.profile.inputs.len() {
            let (positions, inputs): (Vec<_>, Vec<_>) = variants
                .iter()
                .enumerate()
                .filter(|(_, (varied, _))| *varied == operation)
                .map(|(position, (_, values))| (position, values.clone()))
                .unzip();
            for (position, id) in positions.into_iter().zip(self.pool.run(operation, &inputs)?) {
                ids[position] = id;
            }
        }
        Ok(ids)
    }

    /// Takes in a case for each pair that the set lacks and any run has covered, in the place of one
    /// that the set can spare.
    fn adopt(&mut self, set: &mut [CaseId]) {
        let mut counts = self.counts(set);
        let pairs = |id| self.pool.cases.covered(id).pairs.iter().map(|&pair| pair as usize);
        for (pair, witness) in self.pool.witnesses.iter().enumerate() {
            let Some((witness, _)) = *witness else { continue };
            if counts[pair] > 0 {
                continue;
            }
            let mut slots = (0..100).map(|_| self.random.random_range(0..set.len()));
            let Some(slot) = slots.find(|&slot| pairs(set[slot]).all(|pair| counts[pair] > 1))
            else {
                return;
            };
            for pair in pairs(set[slot]) {
                counts[pair] -= 1;
            }
            for pair in pairs(witness) {
                counts[pair] += 1;
            }
            set[slot] = witness;
        }
    }
}
