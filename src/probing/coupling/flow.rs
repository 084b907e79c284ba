//! Reaching definitions. The static analysis applies these rules along every path and the replay
//! along the one path of a run, so both mean the same by a pair.

use super::paths::{PathTable, Paths};
use super::program::{AccessId, Binding, Call, END, Edge, FlowEvent, Move, Place, Root, Routine};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum DefOrigin {
    /// Whatever the caller left there.
    Caller,
    Own(AccessId),
    /// Written by a routine that this one called.
    Callee(AccessId),
    /// The value that a call returned. It ends at its first use.
    Returned(AccessId),
}

/// A definition that reaches this point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ReachingDef {
    place: Place,
    origin: DefOrigin,
    /// Whether this call of the routine has used it, so that no later use is the first.
    is_used: bool,
    paths: Paths,
}

#[derive(Clone, Default, PartialEq)]
pub struct FlowState(Vec<ReachingDef>);

/// What a call of a routine does, in terms of its arguments, its result and statics.
#[derive(Clone, Default, PartialEq)]
pub struct RoutineSummary {
    pub returns: bool,
    /// The uses of what the caller left, with the paths from the entry.
    uses: Vec<(Place, AccessId, Paths)>,
    exit: FlowState,
}

/// Applies events within one call of a routine.
pub struct Flow<'a> {
    pub table: &'a mut PathTable,
    /// Each definition with a use that it reached.
    pub reached: &'a mut Vec<(AccessId, AccessId, Paths)>,
    pub summary: &'a mut RoutineSummary,
}

impl ReachingDef {
    fn new(place: Place, origin: DefOrigin) -> Self {
        Self { place, origin, is_used: false, paths: Paths::STRAIGHT }
    }

    fn definition(&self) -> Option<AccessId> {
        match self.origin {
            DefOrigin::Caller => None,
            DefOrigin::Own(access) | DefOrigin::Callee(access) | DefOrigin::Returned(access) => {
                Some(access)
            }
        }
    }

    fn is_returned(&self) -> bool {
        matches!(self.origin, DefOrigin::Returned(_))
    }
}

impl FlowState {
    pub fn at_entry(routine: &Routine, statics: usize) -> Self {
        let arguments =
            (0..routine.parameters).flat_map(|index| [Root::Value(index), Root::Pointee(index)]);
        let roots = arguments.chain((0..statics as u32).map(Root::Static));
        Self(roots.map(|root| ReachingDef::new(Place::whole(root), DefOrigin::Caller)).collect())
    }

    pub fn follow(&mut self, edge: &Edge, table: &mut PathTable) {
        if edge.decision.is_some() || edge.repeats.is_some() {
            for fact in &mut self.0 {
                fact.paths = table.follow(fact.paths, edge);
            }
        }
    }

    /// Adds the facts of another way to the same point.
    pub fn join(&mut self, other: &Self, table: &mut PathTable) {
        self.0.extend(&other.0);
        self.0.sort_unstable();
        self.0.dedup_by(|next, kept| {
            let is_same = ReachingDef { paths: kept.paths, ..*next } == *kept;
            if is_same {
                kept.paths = table.or(kept.paths, next.paths);
            }
            is_same
        });
    }

    pub fn forget(&mut self, place: Place) {
        self.take(place, |_| true, |_| {});
    }

    /// Removes the parts inside `place` of the facts that are `wanted`.
    fn take(
        &mut self,
        place: Place,
        wanted: impl Fn(&ReachingDef) -> bool,
        mut taken: impl FnMut(ReachingDef),
    ) {
        for index in (0..self.0.len()).rev() {
            let fact = self.0[index];
            let Some(inside) = fact.place.overlap(place) else { continue };
            if !wanted(&fact) {
                continue;
            }
            self.0.swap_remove(index);
            // What lies before and after `place` stays.
            for (start, end) in [(fact.place.start, inside.start), (inside.end, fact.place.end)] {
                if start < end {
                    self.0.push(ReachingDef { place: Place { start, end, ..inside }, ..fact });
                }
            }
            taken(ReachingDef { place: inside, ..fact });
        }
    }

    fn within(&self, place: Place) -> impl Iterator<Item = ReachingDef> {
        self.0.iter().filter_map(move |fact| {
            Some(ReachingDef { place: fact.place.overlap(place)?, ..*fact })
        })
    }

    /// Applies a call that went to code that is not measured.
    pub fn call_unseen(&mut self, call: &Call) {
        if let Some((result, access)) = call.result {
            self.define(result.place, access);
        }
    }

    fn define(&mut self, place: Place, access: AccessId) {
        self.forget(place);
        self.0.push(ReachingDef::new(place, DefOrigin::Own(access)));
    }

    fn copy(&mut self, step: &Move) {
        let mut copies = Vec::new();
        for fact in self.within(step.from) {
            let place =
                step.to.map(fact.place.start - step.from.start, fact.place.end - step.from.start);
            match fact.origin {
                DefOrigin::Returned(_) if step.keeps_returned => {
                    copies.push(ReachingDef { place, ..fact })
                }
                DefOrigin::Returned(_) => {}
                DefOrigin::Own(_) if step.keeps_definitions => {
                    copies.push(ReachingDef { place, is_used: false, ..fact })
                }
                _ => copies.push(ReachingDef::new(place, DefOrigin::Own(step.definition))),
            }
        }
        self.forget(step.to.place);
        self.0.extend(copies.into_iter().filter(|copy| copy.place.start < copy.place.end));
    }
}

impl RoutineSummary {
    /// Takes in the state at a return.
    pub fn finish(&mut self, mut state: FlowState, table: &mut PathTable) {
        state.0.retain(|fact| {
            !fact.is_returned() && !matches!(fact.place.root, Root::Local(_) | Root::Value(_))
        });
        for fact in &mut state.0 {
            fact.is_used = false;
            if fact.origin == DefOrigin::Caller {
                fact.paths = Paths::STRAIGHT;
            }
        }
        self.returns = true;
        self.exit.join(&state, table);
        self.uses.sort_unstable();
        self.uses.dedup_by(|(place, access, paths), (kept_place, kept_access, kept_paths)| {
            let is_same = place == kept_place && access == kept_access;
            if is_same {
                *kept_paths = table.or(*kept_paths, *paths);
            }
            is_same
        });
    }

    /// What the call read before it wrote there.
    pub fn read(&self) -> impl Iterator<Item = Place> {
        self.uses.iter().map(|&(place, _, _)| place)
    }

    pub fn written(&self) -> impl Iterator<Item = Place> {
        self.exit.0.iter().filter(|fact| fact.origin != DefOrigin::Caller).map(|fact| fact.place)
    }
}

impl Flow<'_> {
    /// Applies any event but a call.
    pub fn apply(&mut self, state: &mut FlowState, event: &FlowEvent) {
        match *event {
            FlowEvent::Define(place, access) => state.define(place, access),
            FlowEvent::Use(place @ Place { root: Root::Static(_), .. }, access) => {
                for fact in state.within(place) {
                    self.reach(fact, access, Paths::STRAIGHT);
                }
            }
            FlowEvent::Use(place, access) => {
                let mut used = Vec::new();
                state.take(
                    place,
                    |fact| !fact.is_used,
                    |fact| {
                        self.reach(fact, access, Paths::STRAIGHT);
                        if !fact.is_returned() {
                            used.push(ReachingDef { is_used: true, ..fact });
                        }
                    },
                );
                state.0.append(&mut used);
            }
            FlowEvent::Lend(place, access) => {
                state.take(place, ReachingDef::is_returned, |fact| {
                    self.reach(fact, access, Paths::STRAIGHT)
                });
            }
            FlowEvent::Move(ref step) => state.copy(step),
            FlowEvent::Call(_) => {}
        }
    }

    fn reach(&mut self, fact: ReachingDef, access: AccessId, onward: Paths) {
        let paths = self.table.then(fact.paths, onward);
        match fact.definition() {
            Some(definition) => self.reached.push((definition, access, paths)),
            None => self.summary.uses.push((fact.place, access, paths)),
        }
    }

    /// Applies a call of a routine that does what `callee` says.
    pub fn call(&mut self, state: &mut FlowState, call: &Call, callee: &RoutineSummary) {
        let binding = |root| match root {
            Root::Static(_) => Some(Binding { place: Place::whole(root), is_exact: true }),
            Root::Pointee(index) => call.arguments.get(index as usize).copied(),
            Root::Value(index) => {
                let argument = call.arguments.get(index as usize)?;
                Some(Binding { is_exact: false, ..*argument })
            }
            Root::Local(_) | Root::Result => None,
        };
        for &(place, access, onward) in &callee.uses {
            let Some(binding) = binding(place.root) else { continue };
            for fact in state.within(binding.map(place.start, place.end)) {
                if !fact.is_returned() {
                    self.reach(fact, access, onward);
                }
            }
        }
        for facts in callee.exit.0.chunk_by(|a, b| a.place.root == b.place.root) {
            let Some(binding) = binding(facts[0].place.root) else { continue };
            // What no path leaves as the caller had it is gone. The facts are sorted by start.
            let mut kept_to = 0;
            let kept = facts.iter().filter(|fact| fact.origin == DefOrigin::Caller);
            for (start, end) in
                kept.map(|fact| (fact.place.start, fact.place.end)).chain([(END, END)])
            {
                if start > kept_to {
                    state.forget(binding.map(kept_to, start));
                }
                kept_to = kept_to.max(end);
            }
            state.0.extend(carried(facts, binding, DefOrigin::Callee));
        }
        if let Some((result, access)) = call.result {
            state.define(result.place, access);
            let returned: Vec<_> = callee.exit.within(Place::whole(Root::Result)).collect();
            state.0.extend(carried(&returned, result, DefOrigin::Returned));
        }
    }
}

/// A callee's definitions, as its caller sees them.
fn carried(
    facts: &[ReachingDef],
    binding: Binding,
    origin: fn(AccessId) -> DefOrigin,
) -> impl Iterator<Item = ReachingDef> {
    facts.iter().filter_map(move |fact| {
        let place = binding.map(fact.place.start, fact.place.end);
        let origin = origin(fact.definition()?);
        (place.start < place.end).then_some(ReachingDef { place, origin, ..*fact })
    })
}
