//! Where the workspace, the store and the configuration are.

use camino::Utf8PathBuf;

use super::build::ConfigFlag;
use super::defaults;
use crate::pipeline::{Project, ProjectLocation};
use crate::store::folder::Folders;
use crate::toolchain::driver::Confinement;
use crate::toolchain::workspace::CargoOptions;

#[derive(clap::Args)]
#[command(next_help_heading = "Workspace and files")]
pub struct ProjectFlags {
    /// The store [default: covrel/store.db in cargo's target directory]
    #[arg(long, value_name = "PATH")]
    store: Option<Utf8PathBuf>,
    /// Read passes from this folder, and add new ones to it
    #[arg(long, value_name = "DIR", env = "COVREL_PASSES", hide_env_values = true)]
    passes: Option<String>,
    /// Read passes from this folder, and add nothing. It can be repeated
    #[arg(long, value_name = "DIR")]
    passes_from: Vec<Utf8PathBuf>,
    /// The configuration [default: covrel.toml at the workspace root]
    #[arg(long, value_name = "PATH")]
    covrel_config: Option<Utf8PathBuf>,
    /// Path to Cargo.toml
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<Utf8PathBuf>,
    /// Cargo's target directory
    #[arg(long, value_name = "DIR")]
    target_dir: Option<Utf8PathBuf>,
    /// Require Cargo.lock to be up to date
    #[arg(long)]
    locked: bool,
    /// Run without accessing the network
    #[arg(long)]
    offline: bool,
    /// Both --locked and --offline
    #[arg(long)]
    frozen: bool,
    /// Let operations change any file and use the network, on inputs that you have not seen
    #[arg(long)]
    unconfined: bool,
    #[command(flatten)]
    settings: ConfigFlag<false>,
}

impl From<ProjectFlags> for Project {
    fn from(flags: ProjectFlags) -> Self {
        Self::new(flags.into())
    }
}

impl From<ProjectFlags> for ProjectLocation {
    fn from(flags: ProjectFlags) -> Self {
        let lock_flags =
            [(flags.locked, "--locked"), (flags.offline, "--offline"), (flags.frozen, "--frozen")]
                .into_iter()
                .filter(|(is_given, _)| *is_given)
                .map(|(_, flag)| flag)
                .collect();
        let cargo = CargoOptions {
            manifest_path: flags.manifest_path,
            target_dir: flags.target_dir,
            lock_flags,
            settings: flags.settings.0,
        };
        let confinement =
            if flags.unconfined { Confinement::Unconfined } else { Confinement::Confined };
        Self {
            store: flags.store,
            config: flags.covrel_config,
            folders: Folders {
                // A CI recipe can only empty a variable for some jobs, not unset it.
                shared: flags.passes.filter(|folder| !folder.is_empty()).map(Into::into),
                read_only: flags.passes_from,
            },
            cargo,
            confinement,
            parse_flags: defaults::parse,
        }
    }
}
