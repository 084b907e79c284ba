//! How far each test binary has been proved, starting with the proof that takes no compiler.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::blueprint::Blueprint;
use super::inputs::InputReader;
use crate::events;
use crate::model::{CrateKind, Expectation, Part, State, TestName};
use crate::passes::Present;
use crate::passes::code::Proved;
use crate::passes::fact::Subject;
use crate::passes::inventory::{Check, Checks};
use crate::passes::log::{Log, Logs};
use crate::passes::proofs::{ComponentState, ContentId, Input, Proof, Witness, Witnesses};
use crate::toolchain::unit_graph::Root;

/// How much is known of one root.
#[derive(Clone)]
pub enum Standing {
    /// The facts that held for this witness still hold, and the root need not be linked.
    Proved(Proof, Arc<Witness>),
    /// Only local libraries have changed since this witness. Once they are compiled, we can tell more.
    AwaitsLibraries(Arc<Witness>),
    /// It must be compiled.
    Unproved {
        /// If its code comes out as this witness has it, it need not be linked.
        comparable: Option<Arc<Witness>>,
        /// Whether its macros expand as they did for that witness.
        has_same_words: bool,
    },
    /// It is there, and its tests can run.
    Linked,
}

#[derive(Clone)]
pub struct Standings {
    /// A standing for each root of the graph, in its order.
    pub all: Vec<Standing>,
    /// The components and outlines of the witnesses that this command has made.
    pub learned: Witnesses,
    /// The roots whose own source has changed, by their positions.
    pub edited: BTreeSet<usize>,
    /// The unproved roots whose libraries have other functions, and are otherwise the same.
    pub with_edited_functions: BTreeSet<usize>,
    /// Whether some library has changed in more than that.
    pub has_edit_outside_functions: bool,
}

impl Standing {
    pub const UNKNOWN: Self = Self::Unproved { comparable: None, has_same_words: false };

    pub fn is_proved(&self) -> bool {
        matches!(self, Self::Proved(..))
    }

    /// A root that awaits its libraries may yet be proved, so this is not the opposite of `is_proved`.
    pub fn must_be_compiled(&self) -> bool {
        matches!(self, Self::Unproved { .. })
    }

    pub fn is_linked(&self) -> bool {
        matches!(self, Self::Linked)
    }

    /// For a binary that no cheaper proof covers. A build script can set variables for its package's
    /// tests, and only a listing tells of those.
    pub(super) fn comparable(blueprint: &Blueprint, root: &Root, witness: &Arc<Witness>) -> Self {
        let has_script = witness.components.iter().any(|used| {
            let component = &blueprint.known.components[&used.state].component;
            component.kind == CrateKind::BuildScript
                && component.package == blueprint.graph.package_of(root)
        });
        let comparable = (!has_script).then(|| Arc::clone(witness));
        Self::Unproved { comparable, has_same_words: false }
    }
}

impl Standings {
    pub fn unknown(blueprint: &Blueprint) -> Self {
        let all = vec![Standing::UNKNOWN; blueprint.graph.roots.len()];
        Self {
            all,
            learned: Witnesses::default(),
            edited: BTreeSet::new(),
            with_edited_functions: BTreeSet::new(),
            has_edit_outside_functions: false,
        }
    }

    pub fn by_inputs(blueprint: &Blueprint, present: &mut Present) -> Self {
        let mut reader = InputReader::new(blueprint, present);
        let mut standings = Self::unknown(blueprint);
        for (position, root) in blueprint.graph.roots.iter().enumerate() {
            let witnesses = blueprint.witnesses_of(root);
            let witnesses: Vec<_> =
                witnesses.filter(|witness| reader.hold(&witness.own_inputs)).collect();
            match witnesses.first() {
                Some(latest) => {
                    let standing = by_inputs(root, &witnesses, &mut reader);
                    standings.all[position] =
                        standing.unwrap_or_else(|| Standing::comparable(blueprint, root, latest));
                }
                None => {
                    standings.edited.insert(position);
                }
            }
        }
        standings
    }

    /// After cargo has run: a build script may have written to the source of another package.
    pub fn check_inputs_again(&mut self, blueprint: &Blueprint, present: &mut Present) {
        let mut reader = InputReader::new(blueprint, present);
        for standing in &mut self.all {
            if let Standing::Proved(Proof::Inputs, witness) = standing
                && !(reader.hold(&witness.own_inputs) && reader.has_same_components(witness))
            {
                *standing = Standing::UNKNOWN;
            }
        }
    }

    /// The witness that tells most of a root that is not linked.
    pub fn witness<'a>(&'a self, blueprint: &'a Blueprint, position: usize) -> Option<&'a Witness> {
        match &self.all[position] {
            Standing::Proved(_, witness) | Standing::AwaitsLibraries(witness) => Some(witness),
            _ => Some(blueprint.known.by_root.get(&blueprint.graph.roots[position].id)?.first()?),
        }
    }

    pub fn seconds(&self, blueprint: &Blueprint, position: usize) -> f64 {
        self.witness(blueprint, position).map_or(Witness::USUAL_SECONDS, |witness| witness.seconds)
    }

    /// The files that the roots at these positions are known to be built from.
    pub fn files<'a>(
        &'a self,
        blueprint: &'a Blueprint,
        positions: impl IntoIterator<Item = usize>,
    ) -> BTreeSet<&'a str> {
        let witnesses = positions.into_iter().filter_map(|at| self.witness(blueprint, at));
        let inputs = self.inputs(blueprint, witnesses);
        inputs.filter_map(|(input, _)| input.path()).collect()
    }

    /// All that the binaries of these witnesses are built from.
    pub(super) fn inputs<'a>(
        &'a self,
        blueprint: &'a Blueprint,
        witnesses: impl IntoIterator<Item = &'a Witness>,
    ) -> impl Iterator<Item = (&'a Input, &'a State)> {
        let mut components = BTreeSet::new();
        let mut all = Vec::new();
        for witness in witnesses {
            components.extend(witness.components.iter().map(|used| used.state));
            all.push(&witness.own_inputs);
        }
        let states = components.into_iter().filter_map(|id| self.component(blueprint, id));
        all.extend(states.map(|state| &state.inputs));
        all.into_iter().flatten()
    }

    fn component<'a>(
        &'a self,
        blueprint: &'a Blueprint,
        id: ContentId,
    ) -> Option<&'a Arc<ComponentState>> {
        self.learned.components.get(&id).or_else(|| blueprint.known.components.get(&id))
    }

    /// What the verdicts go by, for each test binary that is proved.
    pub fn proofs(&self, blueprint: &Blueprint) -> BTreeMap<String, Proved> {
        let roots = blueprint.graph.roots.iter().zip(&self.all);
        let proofs = roots.filter_map(|(root, standing)| {
            let Standing::Proved(proof, witness) = standing else { return None };
            Some((root.id.clone(), Proved { proof: *proof, witness: Arc::clone(witness) }))
        });
        proofs.collect()
    }

    /// The tests of the binaries that are not linked. For one that is not proved, they are a guess.
    pub fn unlinked_tests(&self, blueprint: &Blueprint) -> Vec<TestName> {
        let mut tests = Vec::new();
        for (position, root) in blueprint.graph.roots.iter().enumerate() {
            if !self.all[position].is_linked()
                && let Some(witness) = self.witness(blueprint, position)
            {
                tests.extend(witness.tests.iter().map(|test| TestName::new(&root.id, test)));
            }
        }
        tests
    }

    /// The witness of each root that is proved, with what the verdicts have found.
    pub(super) fn proved_witnesses(
        &self,
        blueprint: &Blueprint,
        checks: &Checks,
    ) -> BTreeMap<String, Witness> {
        let witnesses = self.proofs(blueprint).into_iter().map(|(id, proved)| {
            let check = checks.get(&id).map(Check::without_versions).unwrap_or_default();
            (id, Witness { check, ..Witness::clone(&proved.witness) })
        });
        witnesses.collect()
    }

    /// See [`Self::unstored`].
    pub fn new_witnesses(&self, blueprint: &Blueprint, checks: &Checks) -> Witnesses {
        self.unstored(blueprint, self.proved_witnesses(blueprint, checks))
    }

    /// Keeps the witnesses that differ from the store's latest, and adds the components and outlines that they name.
    pub(super) fn unstored(
        &self,
        blueprint: &Blueprint,
        all: BTreeMap<String, Witness>,
    ) -> Witnesses {
        let mut new = Witnesses::default();
        for (id, witness) in all {
            let latest = blueprint.known.by_root.get(&id).and_then(|all| all.first());
            if latest.is_some_and(|latest| **latest == witness) {
                continue;
            }
            for used in &witness.components {
                let state = self.component(blueprint, used.state);
                new.components.extend(state.map(|state| (used.state, Arc::clone(state))));
            }
            for used in witness.libraries().into_iter().flatten() {
                let outline = self.learned.outlines.get(&used.outline);
                new.outlines.extend(outline.map(|outline| (used.outline, Arc::clone(outline))));
            }
            new.by_root.insert(id, vec![Arc::new(witness)]);
        }
        new
    }

    /// See [`Expectation`].
    pub fn expectation(
        &self,
        blueprint: &Blueprint,
        position: usize,
        logs: &Logs,
    ) -> Option<Expectation> {
        let Standing::Unproved { comparable: Some(witness), .. } = &self.all[position] else {
            return None;
        };
        let id = &blueprint.graph.roots[position].id;
        let parts = logs.get(id).map(|log| parts_in_use(id, log, witness)).unwrap_or_default();
        Some(Expectation { parts, frame: witness.code.as_ref()?.frame, runners: blueprint.runners })
    }

    /// Says in the debug log what has decided on each root.
    pub fn tell(&self, blueprint: &Blueprint) {
        for (root, standing) in blueprint.graph.roots.iter().zip(&self.all) {
            let outcome = match standing {
                Standing::Proved(Proof::Inputs, _) => "proved by its inputs",
                Standing::Proved(Proof::Libraries, _) => "proved by its libraries",
                Standing::Proved(Proof::Code, _) => "proved by its compiled code",
                Standing::Linked => "linked",
                Standing::AwaitsLibraries(_) | Standing::Unproved { .. } => "not built yet",
            };
            events::debug(format!("binary {}: {outcome}", root.id));
        }
    }
}

/// The proof by inputs, given the `witnesses` whose own source is as it is now. If only local libraries have
/// changed, the root awaits them. `None` if it must be compiled.
fn by_inputs(
    root: &Root,
    witnesses: &[&Arc<Witness>],
    reader: &mut InputReader<'_>,
) -> Option<Standing> {
    let witnesses = || witnesses.iter().filter(|witness| witness.dependencies == root.recipe);
    let unchanged = witnesses().find(|witness| reader.has_same_components(witness));
    if let Some(witness) = unchanged {
        return Some(Standing::Proved(Proof::Inputs, Arc::clone(witness)));
    }
    let mut comparable = witnesses().filter(|witness| witness.libraries().is_some());
    let nearest = comparable.find(|witness| reader.outlines_can_tell(witness));
    nearest.map(|witness| Standing::AwaitsLibraries(Arc::clone(witness)))
}

/// The facts about a binary's own code that held in the build of a witness.
fn parts_in_use(id: &str, log: &Log, witness: &Witness) -> Vec<(Part, State)> {
    let facts = witness.check.holding(log).filter_map(|(subject, state)| match subject {
        Subject::Code { part, .. } if subject.compiled_in() == Some(id) => {
            Some((part.clone(), state))
        }
        _ => None,
    });
    facts.collect()
}
