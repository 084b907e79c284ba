//! Calling cargo for the wanted roots, and proving more roots by what it has compiled.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Prover;
use crate::error::Result;
use crate::measuring::collect::Session;
use crate::measuring::collect::built::Built;
use crate::measuring::collect::witnessing::{self, Compiled, Notary, Standing, WantedRoots};
use crate::model::SourceTree;
use crate::passes::Present;
use crate::passes::fact::Subject;
use crate::toolchain::cancel;
use crate::toolchain::skipping::Orders;
use crate::toolchain::unit_graph::RootKind;
use crate::toolchain::workspace::Workspace;

/// If compiling takes longer than this, the likeliest failures are worth a call of cargo of their own.
const SLOW_SECONDS: f64 = 10.0;

/// Whether a test binary that no proof covers waits to be compiled until one of its tests is chosen.
#[derive(Clone, Copy, PartialEq)]
pub enum Postponing {
    Never,
    IfSlow,
    Always,
}

/// What one call of cargo has left. It holds the lock on the build's directory.
struct CargoCall {
    built: Built,
    compiled: Compiled,
}

impl Prover {
    /// Compiles what it takes to decide on every binary. If it postpones that, it stops after the
    /// libraries. `None` if cargo had nothing to do.
    pub fn settle(
        &mut self,
        workspace: &Workspace,
        postponing: Postponing,
    ) -> Result<Option<Session>> {
        let awaits_libraries =
            |standing: &Standing| matches!(standing, Standing::AwaitsLibraries(_));
        let has_edited_libraries = self.standings.all.iter().any(awaits_libraries);
        self.want_the_rest_unless_postponed(postponing);
        if has_edited_libraries {
            let call = self.call_cargo(workspace)?;
            // The proof by libraries has now failed for some roots, or for none.
            let wanted_before = self.wanted.clone();
            self.want_the_rest_unless_postponed(postponing);
            if self.wanted == wanted_before {
                return self.session(workspace, call).map(Some);
            }
        }
        if self.wanted.compiled.is_empty() {
            return Ok(None);
        }
        self.build(workspace).map(Some)
    }

    /// Builds what is wanted.
    pub fn build(&mut self, workspace: &Workspace) -> Result<Session> {
        let call = self.call_cargo(workspace)?;
        self.session(workspace, call)
    }

    fn want_the_rest_unless_postponed(&mut self, postponing: Postponing) {
        let postpones = match postponing {
            Postponing::Never => false,
            Postponing::IfSlow => self.is_slow(),
            Postponing::Always => true,
        };
        if !postpones {
            self.want_the_rest();
        }
    }

    /// Whether the roots that are neither proved nor wanted would take long to compile.
    fn is_slow(&self) -> bool {
        let open: Vec<usize> = self
            .unwanted_positions()
            .filter(|&position| !self.standing(position).is_proved())
            .collect();
        let seconds: f64 = open.iter().map(|&position| self.seconds(position)).sum();
        open.len() > 2 * self.nextest.threads && seconds > SLOW_SECONDS
    }

    /// Calls cargo once, and takes in all that this proves.
    fn call_cargo(&mut self, workspace: &Workspace) -> Result<CargoCall> {
        cancel::set_bystanders(self.bystanders());
        let orders = self.orders(workspace, &self.wanted);
        let source = SourceTree::clone(&self.source);
        let built = Built::new(workspace, &self.request, &self.nextest, source, Some(orders))?;
        self.seconds_in_cargo += built.seconds;

        // The build can have changed files, so nothing that was read before it counts.
        let mut present = Present::new(workspace, &self.source, &self.nextest.config);
        present.privacy.has_private_input = built.stamp.has_private_input;

        let blueprint = &self.blueprint;
        let mut done = self.wanted.compiled.clone();
        let is_libraries =
            |&position: &usize| blueprint.graph.roots[position].kind == RootKind::Libraries;
        done.extend(self.positions().filter(is_libraries));
        let mut notary = self.notary(Compiled::read(blueprint, &built));
        notary.take_in(done, &self.logs, &mut present);

        let Notary { mut standings, mut compiled, .. } = notary;
        witnessing::prove_by_libraries(blueprint, &mut standings, &mut compiled, &mut present)?;
        if blueprint.graph.has_local_script() {
            standings.check_inputs_again(blueprint, &mut present);
        }

        // A root that is now proved needs no more building, unless one of its tests is to run.
        let WantedRoots { compiled: to_compile, linked: to_link, .. } = &mut self.wanted;
        to_compile.retain(|at| to_link.contains(at) || !standings.all[*at].is_proved());
        self.standings = standings;
        Ok(CargoCall { built, compiled })
    }

    /// Lists the tests of what is linked, so that they can be judged and run.
    fn session(&mut self, workspace: &Workspace, call: CargoCall) -> Result<Session> {
        // A binary gets no witness if its inputs are edited during the build. If it was left unlinked,
        // nothing lists its tests, so it is built again.
        let without_witness: BTreeSet<usize> = (self.wanted.compiled.iter().copied())
            .filter(|&position| self.standing(position).must_be_compiled())
            .collect();
        if !without_witness.is_subset(&self.wanted.linked) {
            self.wanted.linked.extend(without_witness);
            // This frees the lock.
            drop(call);
            return self.build(workspace);
        }

        let CargoCall { mut built, compiled } = call;
        let declined = self.orders(workspace, &self.wanted).declined_packages;
        let has_programs = |id: &str| {
            let mut packages = self.blueprint.graph.packages.iter();
            packages.any(|package| package.id == id && !declined.contains(&package.directory))
        };
        built.build.retain(|binary| self.is_linked(binary), has_programs);

        let mut session = Session::new(workspace, built, None, Some(self.notary(compiled)))?;
        session.tally = self.tally();
        if let Some(programs) = &mut session.present.programs {
            programs.set_partial(self.standings.proofs(&self.blueprint), session.build.programs());
            programs.has_all_outputs = self.wanted.has_all_programs;
        }
        Ok(session)
    }

    fn notary(&self, compiled: Compiled) -> Notary {
        let blueprint = Arc::clone(&self.blueprint);
        Notary { blueprint, standings: self.standings.clone(), compiled }
    }

    pub(super) fn orders(&self, workspace: &Workspace, wanted: &WantedRoots) -> Orders {
        let Self { request, blueprint, standings, logs, .. } = self;
        witnessing::orders(workspace, &request.build, blueprint, standings, wanted, logs)
    }

    /// The files that `watch` can see saved without cancelling this run. Only binaries with which the run
    /// is done are built from them, and no test that may still run reads them.
    fn bystanders(&self) -> BTreeSet<String> {
        if self.wanted.has_all_programs {
            return BTreeSet::new();
        }
        let is_done = |&position: &usize| {
            self.standing(position).is_proved() && !self.wanted.compiled.contains(&position)
        };
        let (done, open): (Vec<usize>, Vec<usize>) = self.positions().partition(is_done);
        let mut bystanders = self.standings.files(&self.blueprint, done);

        let logs = open.iter().filter_map(|&position| self.logs.get(self.id(position)));
        for subject in logs.flat_map(|log| log.subjects()) {
            match subject {
                Subject::File { path, .. } | Subject::Lines { path, .. } => {
                    bystanders.remove(path.as_str());
                }
                // Such a test can depend on any file.
                Subject::Source(_) | Subject::Rule(_) => return BTreeSet::new(),
                _ => {}
            }
        }
        let in_open_roots = self.standings.files(&self.blueprint, open);
        bystanders.difference(&in_open_roots).map(|&path| path.to_owned()).collect()
    }
}
