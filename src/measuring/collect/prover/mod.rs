//! Building no more than the verdicts need: the three [proofs](crate::passes::proofs) in turn, and
//! then the test binaries whose tests are to run.
//!
//! A command makes one [`Prover`], which at once proves what it can by inputs. The command then says which
//! binaries it wants ([`wanting`]), and has cargo build those ([`building`]). It can repeat that, wave by
//! wave. A *root* is a test binary or an example, and is known by its position in the unit graph.

mod background;
mod building;
mod edits;
mod wanting;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

pub use building::Postponing;

use super::session::BuildTally;
use super::witnessing::{Blueprint, Standing, Standings, WantedRoots};
use crate::error::Result;
use crate::events;
use crate::model::{Request, SourceTree, Suite};
use crate::passes::Present;
use crate::passes::code::Programs;
use crate::passes::inventory::Checks;
use crate::passes::log::Logs;
use crate::passes::proofs::{Proof, Witnesses};
use crate::store::Stored;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::nextest::NextestOptions;
use crate::toolchain::unit_graph::RootKind;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::wrapper;

pub struct Prover {
    request: Request,
    nextest: NextestOptions,
    pub source: Arc<SourceTree>,
    blueprint: Arc<Blueprint>,
    logs: Arc<Logs>,
    standings: Standings,
    wanted: WantedRoots,
    /// The roots that another shard builds.
    of_other_shards: BTreeSet<usize>,
    /// Whether the last build's directory was there. If not, plain nextest would build everything too.
    is_warm: bool,
    seconds_in_cargo: f64,
}

impl Prover {
    /// Proves what it can by inputs. `None` if only a whole build will do.
    pub fn new(
        workspace: &Workspace,
        request: &Request,
        nextest: &NextestOptions,
        stored: &Stored,
        present: &mut Present,
    ) -> Result<Option<Self>> {
        let config = CargoConfig::with(&request.build.compilation)?;
        // Rustdoc compiles doctests itself, and needs every library for that.
        if !wrapper::compares_code(&config) || request.build.doctests {
            return Ok(None);
        }
        let shelf = stored.shelf();
        let blueprint =
            Blueprint::new(workspace, request, &nextest.config, &config, present, shelf);
        let Some(blueprint) = events::survive("tell what a build consists of", blueprint) else {
            return Ok(None);
        };
        let logs = stored.logs()?;
        let mut prover = Self {
            request: request.clone(),
            nextest: nextest.clone(),
            source: Arc::clone(present.source()),
            logs: Arc::clone(logs),
            standings: Standings::by_inputs(&blueprint, present),
            wanted: WantedRoots::default(),
            of_other_shards: BTreeSet::new(),
            is_warm: blueprint.build_dir.exists(),
            blueprint: Arc::new(blueprint),
            seconds_in_cargo: 0.0,
        };
        prover.want_entangled(logs);
        Ok(Some(prover))
    }

    /// The positions of all roots.
    fn positions(&self) -> Range<usize> {
        0..self.blueprint.graph.roots.len()
    }

    fn position(&self, binary: &str) -> Option<usize> {
        self.blueprint.graph.roots.binary_search_by(|root| root.id.as_str().cmp(binary)).ok()
    }

    fn id(&self, position: usize) -> &str {
        &self.blueprint.graph.roots[position].id
    }

    fn standing(&self, position: usize) -> &Standing {
        &self.standings.all[position]
    }

    /// How long a root took to compile the last time.
    fn seconds(&self, position: usize) -> f64 {
        self.standings.seconds(&self.blueprint, position)
    }

    pub fn is_linked(&self, binary: &str) -> bool {
        self.position(binary).is_some_and(|position| self.standing(position).is_linked())
    }

    /// For each root that is not linked, the seconds that it would take to compile and link it.
    pub fn seconds_to_link(&self) -> BTreeMap<String, f64> {
        self.positions()
            .filter(|&position| !self.standing(position).is_linked())
            .map(|position| (self.id(position).to_owned(), self.seconds(position)))
            .collect()
    }

    /// The programs and the tests that the verdicts go by if cargo has not been called. `known` says
    /// which binaries and packages there are.
    pub fn without_session(&self, known: &Suite) -> (Programs, Suite) {
        let mut programs = Programs::new(&self.blueprint.build_dir, Default::default());
        programs.set_partial(self.standings.proofs(&self.blueprint), []);
        let tests = self.standings.unlinked_tests(&self.blueprint);
        (programs, known.with_tests(tests))
    }

    /// The witnesses that the store lacks, for a command that has linked nothing.
    pub fn new_witnesses(&self, checks: &Checks) -> Witnesses {
        self.standings.new_witnesses(&self.blueprint, checks)
    }

    /// How many test binaries were built and skipped, for the last line of a run.
    pub fn tally(&self) -> BuildTally {
        let mut tally = BuildTally { seconds: self.seconds_in_cargo, ..BuildTally::default() };
        for (position, root) in self.blueprint.graph.roots.iter().enumerate() {
            let was_compiled = matches!(
                self.standing(position),
                Standing::Linked | Standing::Proved(Proof::Code, _)
            );
            if root.kind == RootKind::TestBinary {
                if was_compiled {
                    tally.built += 1;
                } else {
                    tally.skipped += 1;
                }
            }
            if !was_compiled && !self.is_fresh_for_cargo(position) {
                tally.seconds_skipped += self.seconds(position);
            }
        }
        tally
    }

    /// Whether plain cargo would not have rebuilt a root either, so that skipping it saves no time.
    fn is_fresh_for_cargo(&self, position: usize) -> bool {
        let Standing::Proved(Proof::Inputs, witness) = self.standing(position) else {
            return false;
        };
        let witnesses = self.blueprint.known.by_root.get(self.id(position));
        let latest = witnesses.and_then(|witnesses| witnesses.first());
        self.is_warm && latest.is_some_and(|latest| Arc::ptr_eq(latest, witness))
    }

    /// Says in the debug log what has decided on each binary.
    pub fn tell(&self) {
        self.standings.tell(&self.blueprint);
    }
}
