//! What a build would consist of, and what the store knows of earlier ones. Nothing is compiled for it.

use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::Result;
use crate::llvm::code::PathPrefixes;
use crate::measuring::collect::built;
use crate::model::{Request, State, digest};
use crate::passes::Present;
use crate::passes::code::Runners;
use crate::passes::fact::Subject;
use crate::passes::proofs::{Witness, Witnesses};
use crate::store::Shelf;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::nextest_config::NextestConfig;
use crate::toolchain::secret;
use crate::toolchain::unit_graph::{Root, UnitGraph};
use crate::toolchain::workspace::Workspace;

pub struct Blueprint {
    pub graph: UnitGraph,
    /// The target directory of the instrumented build.
    pub build_dir: Utf8PathBuf,
    /// The witnesses in the store.
    pub known: Witnesses,
    /// Reads outlines from the store, as they are needed.
    pub shelf: Shelf,
    /// See [`Runners::digest`].
    pub runners: u64,
    /// The directories whose paths differ between machines.
    pub(super) roots: PathPrefixes,
    /// Cargo's home.
    pub(super) home: Utf8PathBuf,
    /// A digest of the settings that all binaries share.
    settings: u64,
    has_private_settings: bool,
}

impl Blueprint {
    pub fn new(
        workspace: &Workspace,
        request: &Request,
        nextest: &NextestConfig,
        config: &CargoConfig,
        present: &Present,
        shelf: Shelf,
    ) -> Result<Self> {
        let graph = UnitGraph::of(workspace, &request.build, config)?;
        let instrumentation = built::instrumentation(workspace, request, config)?;
        let build_dir = instrumentation.target_dir.clone();
        let home = config.home();
        let roots = PathPrefixes::new(&[build_dir.as_path(), &home, workspace.root()]);
        let runners = Runners::of(config, &graph.triples)?.digest(workspace.root());

        // Whether cargo sets a variable of `[env]` depends on whether the user has.
        let names = config.variable_names();
        let variables: Vec<State> = names.iter().map(|name| present.variable_state(name)).collect();
        let source = present.source();
        let for_cargo =
            (&source.toolchain, CargoConfig::digest(), request.build.compilation.settings()?);
        let for_listing = (&request.filter, nextest.to_string(), nextest.profile(), runners);
        let settings = (for_cargo, instrumentation.digest(&roots), for_listing, variables);
        let is_tracked = |file: &Utf8Path| {
            present.files.name_of(file.as_ref()).is_some_and(|name| source.tracked.contains(&name))
        };
        Ok(Self {
            settings: digest(format!("{settings:?}")),
            has_private_settings: config.has_private_settings(is_tracked),
            known: shelf.witnesses()?,
            graph,
            build_dir,
            shelf,
            runners,
            roots,
            home,
        })
    }

    /// See [`Witness::settings`].
    pub(super) fn settings_of(&self, root: &Root) -> State {
        State::new("", self.settings_digest(root), self.has_private_settings, secret::key())
    }

    fn settings_digest(&self, root: &Root) -> u64 {
        digest([self.settings, root.own_recipe].map(u64::to_le_bytes).as_flattened())
    }

    /// The witnesses of a root that were made with these settings, the latest first.
    pub(super) fn witnesses_of<'a>(
        &'a self,
        root: &Root,
    ) -> impl Iterator<Item = &'a Arc<Witness>> + use<'a> {
        let settings = self.settings_digest(root);
        let all = self.known.by_root.get(&root.id).into_iter().flatten();
        all.filter(move |witness| witness.settings.holds("", settings, secret::key()))
    }

    /// Whether a test of this binary that depends on `subject` uses more of the build than cargo has
    /// built for it: an example, another package's program, or some other file there.
    pub fn is_entangled(&self, root: &Root, subject: &Subject) -> bool {
        match subject {
            Subject::Code { program, .. } => {
                let path = Utf8Path::new(program);
                let is_own_program =
                    path.file_name().is_some_and(|name| root.programs.contains(name))
                        && path.parent().is_some_and(|folder| !folder.ends_with("examples"));
                *program != root.id && !is_own_program
            }
            Subject::Built { .. } => subject.is_output_of_build(),
            _ => false,
        }
    }
}
