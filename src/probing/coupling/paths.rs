//! Coupling paths. A path is the set of decisions between a definition and a use. Going round a
//! loop replaces the decisions inside it with one mark, so a loop is either skipped or run, as in
//! the paper's section 3.

use rustc_hash::FxHashMap;

use super::program::{Edge, Interner};

/// More paths than this between two lines are not told apart.
pub const MOST_PATHS: usize = 64;

/// A set of paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Paths(u32);

impl Paths {
    /// The one path without a decision.
    pub const STRAIGHT: Self = Self(0);
    pub const TOO_MANY: Self = Self(u32::MAX);
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum PathStep {
    Decide(u32),
    Repeat(u32),
    Then(Paths),
    Or(Paths),
}

pub struct PathTable {
    paths: Interner<Vec<u32>>,
    sets: Interner<Vec<u32>>,
    known: FxHashMap<(Paths, PathStep), Paths>,
    /// Once the static analysis is done, a path that it has not seen is one of too many.
    pub is_complete: bool,
}

impl PathTable {
    pub fn new() -> Self {
        let mut paths = Interner::default();
        let mut sets = Interner::default();
        sets.add(vec![paths.add(Vec::new())]);
        Self { paths, sets, known: FxHashMap::default(), is_complete: false }
    }

    pub fn members(&self, paths: Paths) -> &[u32] {
        if paths == Paths::TOO_MANY { &[] } else { &self.sets[paths.0] }
    }

    pub fn follow(&mut self, mut paths: Paths, edge: &Edge) -> Paths {
        if let Some(decision) = edge.decision {
            paths = self.step(paths, PathStep::Decide(decision), |table| {
                table.decisions(paths).map(|path| [path, &[decision]].concat()).collect()
            });
        }
        if let Some((mark, inside)) = &edge.repeats {
            paths = self.step(paths, PathStep::Repeat(*mark), |table| {
                let outside = |path: &[u32]| {
                    path.iter()
                        .filter(|step| !inside.contains(step))
                        .chain([mark])
                        .copied()
                        .collect()
                };
                table.decisions(paths).map(outside).collect()
            });
        }
        paths
    }

    /// Each of `first`, followed by each of `second`.
    pub fn then(&mut self, first: Paths, second: Paths) -> Paths {
        match (first, second) {
            (Paths::STRAIGHT, only) | (only, Paths::STRAIGHT) => only,
            (_, Paths::TOO_MANY) => second,
            _ => self.step(first, PathStep::Then(second), |table| {
                let joined = |head| table.decisions(second).map(move |tail| [head, tail].concat());
                table.decisions(first).flat_map(joined).collect()
            }),
        }
    }

    /// The paths that are in either set.
    pub fn or(&mut self, first: Paths, second: Paths) -> Paths {
        if first == second || second == Paths::TOO_MANY {
            return second;
        }
        self.step(first, PathStep::Or(second), |table| {
            table.decisions(first).chain(table.decisions(second)).map(<[u32]>::to_vec).collect()
        })
    }

    fn decisions(&self, paths: Paths) -> impl Iterator<Item = &[u32]> {
        self.members(paths).iter().map(|&path| self.paths[path].as_slice())
    }

    fn step(
        &mut self,
        from: Paths,
        step: PathStep,
        work_out: impl FnOnce(&Self) -> Vec<Vec<u32>>,
    ) -> Paths {
        if from == Paths::TOO_MANY {
            return from;
        }
        if let Some(&known) = self.known.get(&(from, step)) {
            return known;
        }
        let mut paths = work_out(self);
        for path in &mut paths {
            path.sort_unstable();
            path.dedup();
        }
        paths.sort_unstable();
        paths.dedup();
        let result = self.number(paths).unwrap_or(Paths::TOO_MANY);
        self.known.insert((from, step), result);
        result
    }

    fn number(&mut self, paths: Vec<Vec<u32>>) -> Option<Paths> {
        if paths.len() > MOST_PATHS {
            return None;
        }
        let number = |path| {
            if self.is_complete { self.paths.find(&path) } else { Some(self.paths.add(path)) }
        };
        let members = paths.into_iter().map(number).collect::<Option<_>>()?;
        Some(Paths(self.sets.add(members)))
    }
}
