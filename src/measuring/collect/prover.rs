//! Building no more than the verdicts need: the three [proofs](crate::passes::proofs) in turn, and
//! then the test binaries whose tests are to run.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Child, Stdio};
use std::sync::Arc;

use super::built::{self, Built};
use super::session::{BuildTally, Session};
use super::witnessing::{self, Blueprint, Compiled, Notary, Standing, Standings, WantedRoots};
use crate::error::Result;
use crate::events;
use crate::model::{Request, SourceTree, Suite, TestName};
use crate::passes::Present;
use crate::passes::code::Programs;
use crate::passes::fact::Subject;
use crate::passes::inventory::Checks;
use crate::passes::log::Logs;
use crate::passes::proofs::{Proof, Witnesses};
use crate::platform::watchdog;
use crate::store::Stored;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::nextest::{self, NextestOptions};
use crate::toolchain::scratch::Scratch;
use crate::toolchain::skipping::Orders;
use crate::toolchain::unit_graph::RootKind;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::{cancel, process, wrapper};

/// If compiling takes longer than this, the likeliest failures are worth a call of cargo of their own.
const SLOW_SECONDS: f64 = 10.0;

/// When test binaries that no proof covers are compiled only once a test of theirs is chosen.
#[derive(Clone, Copy, PartialEq)]
pub enum Postponing {
    Never,
    IfSlow,
    Always,
}

pub struct Prover {
    request: Request,
    nextest: NextestOptions,
    pub source: Arc<SourceTree>,
    blueprint: Arc<Blueprint>,
    logs: Arc<Logs>,
    standings: Standings,
    demand: WantedRoots,
    /// The roots that another shard builds.
    foreign: BTreeSet<usize>,
    /// Whether the last build's directory was there. If not, plain nextest would build everything too.
    is_warm: bool,
    seconds_in_cargo: f64,
}

/// A build that goes on while tests run. It is ended when this is dropped.
pub struct Background {
    cargo: Child,
    _scratch: Scratch,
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
        let mut prover = Self {
            request: request.clone(),
            nextest: nextest.clone(),
            source: Arc::clone(present.source()),
            logs: Arc::clone(stored.logs()?),
            standings: Standings::by_inputs(&blueprint, present),
            demand: WantedRoots::default(),
            foreign: BTreeSet::new(),
            is_warm: blueprint.build_dir.exists(),
            blueprint: Arc::new(blueprint),
            seconds_in_cargo: 0.0,
        };
        prover.want_entangled(&Arc::clone(&prover.logs));
        Ok(Some(prover))
    }

    /// A test that uses other parts of the build has no proof, and needs those parts. Returns the tests
    /// that do so in `logs`, if those parts were not all wanted already.
    pub fn want_entangled(&mut self, logs: &Logs) -> BTreeSet<TestName> {
        let blueprint = Arc::clone(&self.blueprint);
        let mut tests = BTreeSet::new();
        let before = self.demand.clone();
        for (position, root) in blueprint.graph.roots.iter().enumerate() {
            let Some(log) = logs.get(&root.id) else { continue };
            let is_entangling = |subject: &Subject| blueprint.is_entangled(root, subject);
            let subjects: Vec<&Subject> =
                log.subjects().iter().filter(|one| is_entangling(one)).collect();
            if subjects.is_empty() {
                continue;
            }
            self.demand.has_all_programs = true;
            self.want_linked(subjects.iter().filter_map(|subject| subject.compiled_in()));
            self.demand.compiled.insert(position);
            self.demand.linked.insert(position);
            let records = log.records().iter();
            let records =
                records.filter(|one| log.facts_of(one).any(|(subject, _)| is_entangling(subject)));
            tests.extend(records.map(|record| TestName::new(&root.id, &record.test)));
        }
        if self.demand == before { BTreeSet::new() } else { tests }
    }

    /// These roots are never built for a verdict.
    pub fn leave_to_other_shards(&mut self, is_foreign: impl Fn(&str) -> bool) {
        let roots = self.blueprint.graph.roots.iter().enumerate();
        self.foreign = roots.filter(|(_, root)| is_foreign(&root.id)).map(|(at, _)| at).collect();
    }

    /// Has the next build link these test binaries, as their tests are to run.
    pub fn want_linked<'a>(&mut self, binaries: impl IntoIterator<Item = &'a str>) {
        let positions: Vec<usize> =
            binaries.into_iter().filter_map(|id| self.position(id)).collect();
        self.demand.compiled.extend(&positions);
        self.demand.linked.extend(positions);
    }

    /// Links the binaries of those of these tests that have failed on the code of their last witness.
    /// Such a test is likely to run again, and one call of cargo is quicker than two.
    pub fn expect_to_run<'a>(&mut self, tests: impl IntoIterator<Item = &'a TestName>) {
        let has_failed = |test: &TestName| {
            let id = test.binary.as_str();
            let position = self.position(id).filter(|position| !self.foreign.contains(position))?;
            let witness = self.standings.witness(&self.blueprint, position)?;
            let log = self.logs.get(id)?;
            let last = log.records().iter().rfind(|record| record.test == test.test)?;
            let mut facts = log.facts_of(last);
            let is_on_that_code =
                !facts.any(|(subject, state)| witness.check.is_broken(subject, state));
            Some(
                last.is_failure() && witness.check.records.contains(&last.key()) && is_on_that_code,
            )
        };
        let failed: Vec<&TestName> =
            tests.into_iter().filter(|test| has_failed(test) == Some(true)).collect();
        if !self.standings.all.iter().all(Standing::is_proved) {
            self.want_linked(failed.into_iter().map(|test| test.binary.as_str()));
        }
    }

    /// Has the next build bring these test binaries to a verdict.
    pub fn want<'a>(&mut self, binaries: impl IntoIterator<Item = &'a str>) {
        let positions: Vec<usize> =
            binaries.into_iter().filter_map(|id| self.position(id)).collect();
        self.demand.compiled.extend(positions);
    }

    /// Has the next build leave nothing waiting.
    pub fn want_the_rest(&mut self) {
        self.demand.compiled.extend(self.waiting_positions());
    }

    /// Has the next build compile each root that its inputs do not prove.
    pub fn want_everything_unproved(&mut self) {
        let all = self.standings.all.iter().enumerate();
        let unproved = all.filter(|(at, one)| !one.is_proved() && !self.foreign.contains(at));
        self.demand.compiled.extend(unproved.map(|(at, _)| at));
    }

    fn position(&self, binary: &str) -> Option<usize> {
        self.blueprint.graph.roots.binary_search_by(|root| root.id.as_str().cmp(binary)).ok()
    }

    fn waiting_positions(&self) -> Vec<usize> {
        let is_waiting = |&position: &usize| {
            matches!(self.standings.all[position], Standing::Unproved { .. })
                && !self.demand.compiled.contains(&position)
                && !self.foreign.contains(&position)
        };
        (0..self.standings.all.len()).filter(is_waiting).collect()
    }

    /// The roots that must be compiled and have been put off, each with the seconds that it takes.
    pub fn waiting(&self) -> Vec<(&str, f64)> {
        let waiting = self.waiting_positions().into_iter();
        let id = |position: usize| self.blueprint.graph.roots[position].id.as_str();
        waiting.map(|at| (id(at), self.standings.seconds(&self.blueprint, at))).collect()
    }

    /// Whether a binary's own source has changed, so that it may have new tests.
    pub fn is_edited(&self, binary: &str) -> bool {
        self.position(binary).is_some_and(|position| self.standings.edited.contains(&position))
    }

    pub fn is_linked(&self, binary: &str) -> bool {
        self.position(binary).is_some_and(|at| matches!(self.standings.all[at], Standing::Linked))
    }

    /// For each root that is not linked, the seconds that it would take.
    pub fn seconds_to_link(&self) -> BTreeMap<String, f64> {
        let roots = self.blueprint.graph.roots.iter().enumerate();
        let unlinked = roots.filter(|(at, _)| !matches!(self.standings.all[*at], Standing::Linked));
        let seconds = |position| self.standings.seconds(&self.blueprint, position);
        unlinked.map(|(position, root)| (root.id.clone(), seconds(position))).collect()
    }

    /// Whether the compiler has shown that all edits to a binary are to functions of its libraries.
    pub fn has_edits_only_in_library_functions(&self, binary: &str) -> bool {
        let position = self.position(binary);
        position.is_some_and(|at| self.standings.with_edited_functions.contains(&at))
    }

    /// Those that a binary is known to be built from.
    pub fn files_of(&self, binary: &str) -> BTreeSet<&str> {
        self.standings.files(&self.blueprint, self.position(binary))
    }

    /// Whether a file is a library's, in which the compiler has shown edits to functions alone.
    pub fn has_compared(&self, path: &str) -> bool {
        let Standings { with_edited_functions, has_edit_outside_functions, .. } = &self.standings;
        let roots = with_edited_functions.iter().copied();
        !has_edit_outside_functions && self.standings.files(&self.blueprint, roots).contains(path)
    }

    /// Whether each of the `changed` files that a binary is built from is its own source, and `is_plain`.
    pub fn has_only_own_edits(
        &self,
        binary: &str,
        changed: &[String],
        is_plain: impl Fn(&str) -> bool,
    ) -> bool {
        let Some(position) = self.position(binary) else { return false };
        let Some(witness) = self.standings.witness(&self.blueprint, position) else { return false };
        let files = self.files_of(binary);
        let is_own = |path: &str| witness.own_inputs.keys().any(|input| input.path() == Some(path));
        let mut inputs = changed.iter().filter(|path| files.contains(path.as_str()));
        !self.standings.has_edit_outside_functions
            && inputs.all(|path| is_own(path) && is_plain(path))
    }

    fn postpones(&self, postponing: Postponing) -> bool {
        postponing == Postponing::Always || postponing == Postponing::IfSlow && self.is_slow()
    }

    /// Whether what is neither proved nor wanted would take long to compile.
    fn is_slow(&self) -> bool {
        let is_open = |&position: &usize| {
            !self.standings.all[position].is_proved()
                && !self.demand.compiled.contains(&position)
                && !self.foreign.contains(&position)
        };
        let open: Vec<usize> = (0..self.standings.all.len()).filter(is_open).collect();
        let seconds: f64 = open.iter().map(|&at| self.standings.seconds(&self.blueprint, at)).sum();
        open.len() > 2 * self.nextest.threads && seconds > SLOW_SECONDS
    }

    /// Compiles what it takes to decide on every binary. If it postpones that, it stops after the
    /// libraries. `None` if cargo had nothing to do.
    pub fn settle(
        &mut self,
        workspace: &Workspace,
        postponing: Postponing,
    ) -> Result<Option<Session>> {
        let mut last_pass = None;
        let all = &self.standings.all;
        if all.iter().any(|standing| matches!(standing, Standing::AwaitsLibraries(_))) {
            if !self.postpones(postponing) {
                self.want_the_rest();
            }
            last_pass = Some((self.pass(workspace)?, self.demand.clone()));
        }
        if !self.postpones(postponing) {
            self.want_the_rest();
        }
        match last_pass {
            Some((pass, demand)) if demand == self.demand => {
                self.session(workspace, pass).map(Some)
            }
            _ if self.demand.compiled.is_empty() => Ok(None),
            earlier => {
                // It holds the lock on the build's directory.
                drop(earlier);
                self.build(workspace).map(Some)
            }
        }
    }

    /// Builds what is wanted.
    pub fn build(&mut self, workspace: &Workspace) -> Result<Session> {
        let pass = self.pass(workspace)?;
        self.session(workspace, pass)
    }

    fn session(&mut self, workspace: &Workspace, pass: (Built, Compiled)) -> Result<Session> {
        let (mut built, compiled) = pass;
        // An unlinked binary whose inputs are being edited has got no witness to list its tests from.
        let is_open = |&&at: &&usize| matches!(self.standings.all[at], Standing::Unproved { .. });
        let open: BTreeSet<usize> = self.demand.compiled.iter().filter(is_open).copied().collect();
        if !open.is_subset(&self.demand.linked) {
            self.demand.linked.extend(open);
            drop(built);
            return self.build(workspace);
        }
        let graph = &self.blueprint.graph;
        let declined = self.orders(workspace, &self.demand).declined_packages;
        let has_programs = |id: &str| {
            graph.packages.iter().any(|one| one.id == id && !declined.contains(&one.directory))
        };
        built.build.retain(|id| self.is_linked(id), has_programs);
        let blueprint = Arc::clone(&self.blueprint);
        let notary = Notary { blueprint, standings: self.standings.clone(), compiled };
        let mut session = Session::new(workspace, built, None, Some(notary))?;
        session.tally = self.tally();
        if let Some(programs) = &mut session.present.programs {
            programs.set_partial(self.standings.proofs(&self.blueprint), session.build.programs());
            programs.has_all_outputs = self.demand.has_all_programs;
        }
        Ok(session)
    }

    /// One call of cargo, and all that it proves.
    fn pass(&mut self, workspace: &Workspace) -> Result<(Built, Compiled)> {
        self.name_bystanders();
        let orders = self.orders(workspace, &self.demand);
        let source = SourceTree::clone(&self.source);
        let built = Built::new(workspace, &self.request, &self.nextest, source, Some(orders))?;
        self.seconds_in_cargo += built.seconds;

        let mut present = Present::new(workspace, &self.source, &self.nextest.config);
        present.privacy.has_private_input = built.stamp.has_private_input;
        let blueprint = Arc::clone(&self.blueprint);
        let compiled = Compiled::read(&blueprint, &built);
        let mut notary = Notary { blueprint, standings: self.standings.clone(), compiled };
        let roots = self.blueprint.graph.roots.iter().enumerate();
        let libraries =
            roots.filter(|(_, root)| root.kind == RootKind::Libraries).map(|(at, _)| at);
        let done: BTreeSet<usize> = libraries.chain(self.demand.compiled.iter().copied()).collect();
        notary.take_in(done, &self.logs, &mut present);
        let Notary { mut standings, mut compiled, .. } = notary;
        witnessing::prove_by_libraries(
            &self.blueprint,
            &mut standings,
            &mut compiled,
            &mut present,
        )?;
        if self.blueprint.graph.has_local_script() {
            standings.check_inputs_again(&self.blueprint, &mut present);
        }
        self.standings = standings;
        // An unlinked binary is done with, unless a test of it is asked for.
        let WantedRoots { compiled: wanted, linked, .. } = &mut self.demand;
        wanted.retain(|at| linked.contains(at) || !self.standings.all[*at].is_proved());
        Ok((built, compiled))
    }

    fn orders(&self, workspace: &Workspace, demand: &WantedRoots) -> Orders {
        let Self { request, blueprint, standings, logs, .. } = self;
        witnessing::orders(workspace, &request.build, blueprint, standings, demand, logs)
    }

    /// Starts to compile all that is waiting. The next build finds that done, and reports any error.
    pub fn start_the_rest(&self, workspace: &Workspace, session: &Session) -> Result<Background> {
        let demand = WantedRoots {
            compiled: self.waiting_positions().into_iter().collect(),
            ..WantedRoots::default()
        };
        let mut orders = self.orders(workspace, &demand);
        orders.is_background = true;
        orders.roots.retain(|root| !self.is_linked(&root.id));
        if self.demand.has_all_programs {
            orders.roots.retain(|root| root.is_test);
            orders.declined_packages.clear();
        }
        let instrumentation =
            built::instrumentation(workspace, &self.request, &session.cargo_config)?;
        let instrumentation = Some(&instrumentation.with_orders(orders));
        let scratch = session.scratch.another()?;
        let mut command = nextest::build_command(
            workspace,
            &self.request,
            &self.nextest,
            instrumentation,
            &scratch.path,
        )?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Background { cargo: process::spawn(&mut command)?, _scratch: scratch })
    }

    /// For `watch`: the files that only binaries are built from with which this run is done.
    fn name_bystanders(&self) {
        let is_done = |position: &usize| {
            self.standings.all[*position].is_proved() && !self.demand.compiled.contains(position)
        };
        let (done, open): (Vec<usize>, Vec<usize>) =
            (0..self.standings.all.len()).partition(is_done);
        let mut bystanders = self.standings.files(&self.blueprint, done);
        let logs = open.iter().filter_map(|&at| self.logs.get(&self.blueprint.graph.roots[at].id));
        for subject in logs.flat_map(|log| log.subjects()) {
            match subject {
                Subject::File { path, .. } | Subject::Lines { path, .. } => {
                    bystanders.remove(path.as_str());
                }
                Subject::Source(_) | Subject::Rule(_) => bystanders.clear(),
                _ => {}
            }
        }
        let involved = self.standings.files(&self.blueprint, open);
        let bystanders = bystanders.difference(&involved).filter(|_| !self.demand.has_all_programs);
        cancel::set_bystanders(bystanders.map(|path| (*path).to_owned()).collect());
    }

    /// What the verdicts go by if cargo has not been called: the programs, and the tests. `known` says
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

    pub fn tally(&self) -> BuildTally {
        let mut tally = BuildTally { seconds: self.seconds_in_cargo, ..BuildTally::default() };
        for (position, root) in self.blueprint.graph.roots.iter().enumerate() {
            let latest = self.blueprint.known.by_root.get(&root.id).and_then(|all| all.first());
            let is_test = usize::from(root.kind == RootKind::TestBinary);
            match &self.standings.all[position] {
                Standing::Linked | Standing::Proved(Proof::Code, _) => tally.built += is_test,
                // Cargo would have found it fresh.
                Standing::Proved(Proof::Inputs, witness)
                    if self.is_warm
                        && latest.is_some_and(|latest| Arc::ptr_eq(latest, witness)) =>
                {
                    tally.skipped += is_test;
                }
                _ => {
                    tally.skipped += is_test;
                    tally.seconds_skipped += self.standings.seconds(&self.blueprint, position);
                }
            }
        }
        tally
    }

    /// Says in the debug log what has decided on each binary.
    pub fn tell(&self) {
        self.standings.tell(&self.blueprint);
    }
}

impl Background {
    pub fn finish(mut self) {
        events::survive("build in the background", self.cargo.wait());
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if matches!(self.cargo.try_wait(), Ok(None)) {
            watchdog::end_children();
            events::survive("end the build in the background", self.cargo.wait());
        }
    }
}
