//! An instrumented build whose tests have been listed: ready to be compared with, and to be run.

use camino::{Utf8Path, Utf8PathBuf};

use super::built::Built;
use super::facts;
use crate::error::Result;
use crate::llvm::code::Roots;
use crate::model::{Access, BuildStamp, Moves, Part, Request, Shard, SourceTree, Suite, digest};
use crate::selecting::changes::{MISSING, Present};
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::linker::Linking;
use crate::toolchain::nextest::{Build, NextestOptions};
use crate::toolchain::nextest_config::NextestConfig;
use crate::toolchain::observer::{self, Bounds};
use crate::toolchain::paths::canonical;
use crate::toolchain::programs::Programs;
use crate::toolchain::scratch::Scratch;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::{git, shim};

/// It has the build's directory to itself.
pub struct Session {
    pub request: Request,
    /// The tests that exist now.
    pub suite: Suite,
    pub source: SourceTree,
    pub present: Present,
    pub(super) stamp: BuildStamp,
    pub(super) build: Build,
    pub(super) config: NextestConfig,
    pub(super) cargo_config: CargoConfig,
    pub(super) linking: Option<Linking>,
    pub(super) moves: Moves,
    pub(super) attempts: Utf8PathBuf,
    /// The user's, for each platform.
    runners: Vec<(String, Vec<String>)>,
    pub(super) scratch: Scratch,
}

impl Session {
    /// `source` must have been read before, so that an edit during the build counts as one after it.
    pub fn build(
        workspace: &Workspace,
        request: &Request,
        nextest: &NextestOptions,
        source: SourceTree,
    ) -> Result<Self> {
        Self::list(workspace, Built::new(workspace, request, nextest, source)?, None)
    }

    pub(super) fn list(workspace: &Workspace, built: Built, shard: Option<&Shard>) -> Result<Self> {
        let Built { mut build, source, stamp, cargo_config, prints, linking, moves, scratch } =
            built;
        let attempts = scratch.path.join("attempts");
        fs_err::create_dir(&attempts)?;
        let runners = build.triples().into_iter();
        let runners = runners.map(|triple| Ok((triple.clone(), cargo_config.runner(&triple)?)));
        let runners = runners.collect::<Result<Vec<_>>>()?;
        let config = match runners.iter().all(|(_, runner)| runner.is_empty()) {
            true => build.options().config.with_runner_around_wrappers(),
            // Their wrapper scripts already say how to combine with a runner.
            false => build.options().config.clone(),
        };
        let config = config.with_scripts_from(workspace.target_dir(), build.directory());
        build.set_shard(shard.cloned());
        let present = Present::new(workspace, &source, &build.options().config);
        let mut session = Self {
            request: build.request().clone(),
            suite: Suite::default(),
            source,
            present,
            stamp,
            build,
            config,
            cargo_config,
            linking,
            moves,
            attempts,
            runners,
            scratch,
        };
        session.watch(workspace)?;
        session.suite = session.build.list(&session.config)?;
        session.note_listings();

        let Self { build, attempts, runners, .. } = &session;
        let mut programs = Programs::new(build.directory(), build.test_binaries());
        let roots = [build.directory(), &session.cargo_config.home(), workspace.root()];
        programs.learn_variables(shim::listings(attempts), &Roots::new(&roots));
        programs.runners = digest(format!("{runners:?}").replace(workspace.root().as_str(), ""));
        programs.set_prints(prints);
        session.present.programs = Some(programs);
        Ok(session)
    }

    /// What decides which tests exist counts as an input of the build.
    fn note_listings(&mut self) {
        let Self { present, stamp, source, .. } = self;
        for seen in shim::seen_by_listings(&self.attempts) {
            let own = seen.variables.into_iter().filter(|name| !facts::is_per_attempt(name));
            for name in own.filter(|name| !observer::TERMINAL.contains(&name.as_str())) {
                stamp.variables.insert(name.clone(), present.variable(&name));
            }
            for (file, (access, existed)) in seen.files {
                let files = &mut present.files;
                let is_passed = access == Access::LookedAt && file.is_dir();
                if let Some(path) = files.name_of(&file).filter(|_| !is_passed)
                    && !file.starts_with(&files.target_dir)
                {
                    let state = files.state_at(path.as_ref(), Access::Opened, source.scanned_at);
                    stamp.untold.insert(path, if existed { state } else { MISSING });
                }
            }
        }
    }

    /// Has the next listing or run watched, if this system can do that.
    pub(super) fn watch(&mut self, workspace: &Workspace) -> Result<()> {
        let socket = observer::socket();
        self.build.set_runners(&shim::runner(&self.attempts, socket.as_deref())?, &self.runners);
        let Some(socket) = socket else { return Ok(()) };
        let repository = git::top(&self.present.files.root);
        let members = workspace.members().iter().filter_map(|member| member.manifest_path.parent());
        let homes = [workspace.root(), workspace.target_dir()].into_iter().chain(repository);
        let tools = [self.cargo_config.home()].into_iter().chain(self.build.sysroot());
        let real = |path: &Utf8Path| canonical(path).into_std_path_buf();
        let library_paths = self.present.programs.iter().flat_map(|own| own.library_paths.clone());
        let mut bounds = Bounds {
            socket,
            attempts: self.attempts.clone().into(),
            homes: homes.chain(members).map(real).collect(),
            target_dir: real(workspace.target_dir()),
            tools: tools.map(|path| real(&path)).collect(),
            library_paths: library_paths.collect(),
        };
        bounds.homes.sort();
        bounds.homes.dedup_by(|inner, outer| inner.starts_with(outer));
        self.build.set_observer(bounds);
        Ok(())
    }

    /// For each of these parts of a program, the functions on a way from it to code that has changed.
    pub fn trace(&self, program: &str, parts: &[&Part]) -> Vec<Vec<String>> {
        let both = self.linking.as_ref().zip(self.present.programs.as_ref());
        let ways = both.map(|(linking, all)| linking.trace(all.path_of(program).as_ref(), parts));
        ways.unwrap_or_else(|| vec![Vec::new(); parts.len()])
    }
}
