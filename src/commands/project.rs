//! Finding the workspace, the store and the configuration. With an imported store there need be no
//! workspace, so cargo is asked only when something depends on it.

use std::cell::OnceCell;

use camino::{Utf8Path, Utf8PathBuf};
use clap::ColorChoice;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::model::Origin;
use crate::store::{Snapshot, Store};
use crate::toolchain::workspace::{CargoOptions, Workspace};

#[derive(clap::Args)]
#[command(next_help_heading = "Workspace and files")]
pub struct ProjectFlags {
    /// The store [default: covrel/store.db in cargo's target directory]
    #[arg(long, value_name = "PATH")]
    store: Option<Utf8PathBuf>,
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
    /// When to use colour
    #[arg(
        long,
        value_name = "WHEN",
        env = "CARGO_TERM_COLOR",
        hide_env_values = true,
        default_value = "auto",
        help_heading = "Output"
    )]
    color: ColorChoice,
}

pub struct Project {
    flags: ProjectFlags,
    workspace: OnceCell<Option<Workspace>>,
    config: OnceCell<Config>,
}

impl Project {
    pub fn new(flags: ProjectFlags) -> Self {
        match flags.color {
            ColorChoice::Auto => {}
            ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
            ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
        }
        Self { flags, workspace: OnceCell::new(), config: OnceCell::new() }
    }

    pub fn find_workspace(&self) -> Result<Option<&Workspace>> {
        if self.workspace.get().is_none() {
            let ProjectFlags { manifest_path, target_dir, locked, offline, frozen, .. } =
                &self.flags;
            let lock_flags = [(locked, "--locked"), (offline, "--offline"), (frozen, "--frozen")];
            let lock_flags =
                lock_flags.into_iter().filter_map(|(given, flag)| given.then_some(flag)).collect();
            let found = Workspace::find(&CargoOptions {
                manifest_path: manifest_path.clone(),
                target_dir: target_dir.clone(),
                lock_flags,
            })?;
            self.workspace.get_or_init(|| found);
        }
        Ok(self.workspace.get().and_then(Option::as_ref))
    }

    pub fn workspace(&self) -> Result<&Workspace> {
        self.find_workspace()?.ok_or_else(|| {
            Error::usage("there is no Cargo.toml in this directory or above it")
                .hint("run this in a cargo workspace, or name one with `--manifest-path`")
        })
    }

    /// The workspace root, or the current directory if there is no workspace.
    pub fn root(&self) -> Result<&Utf8Path> {
        Ok(self.find_workspace()?.map_or("".into(), Workspace::root))
    }

    pub fn names_store(&self) -> bool {
        self.flags.store.is_some()
    }

    pub fn store(&self) -> Result<Store> {
        if let Some(path) = &self.flags.store {
            return Ok(Store::new(path.clone()));
        }
        let given = self
            .flags
            .target_dir
            .clone()
            .or_else(|| std::env::var("CARGO_TARGET_DIR").ok().map(Into::into));
        let target_dir =
            self.find_workspace()?.map(|workspace| workspace.target_dir().to_owned()).or(given);
        Ok(Store::new(
            target_dir.unwrap_or_else(|| "target".into()).join("covrel").join("store.db"),
        ))
    }

    /// Opens the store, unless it is that of another workspace which shares the target directory.
    pub fn open_store(&self) -> Result<Option<Snapshot>> {
        let snapshot = self.store()?.open()?;
        match &snapshot {
            Some(snapshot) if !self.names_store() && self.is_foreign(snapshot)? => {
                Err(self.foreign()?)
            }
            _ => Ok(snapshot),
        }
    }

    pub fn existing_store(&self) -> Result<Snapshot> {
        self.open_store()?.map_or_else(|| Err(self.store()?.missing()), Ok)
    }

    /// Whether the spectra were collected from a workspace that has no package in common with ours.
    pub fn is_foreign(&self, snapshot: &Snapshot) -> Result<bool> {
        let is_other = |workspace: &Workspace| {
            !workspace.member_names().iter().any(|name| snapshot.suite.packages.contains_key(name))
        };
        Ok(snapshot.origin != Origin::Imported && self.find_workspace()?.is_some_and(is_other))
    }

    pub fn foreign(&self) -> Result<Error> {
        Ok(Error::unfinished(format!(
            "the store `{}` describes another workspace",
            self.store()?.path()
        ))
        .hint("give `--store` another path, or replace it with `cargo covrel collect`"))
    }

    pub fn config_path(&self) -> Result<Utf8PathBuf> {
        self.flags.covrel_config.clone().map_or_else(|| Ok(self.root()?.join("covrel.toml")), Ok)
    }

    pub fn config(&self) -> Result<&Config> {
        match self.config.get() {
            Some(config) => Ok(config),
            None => self.load_config().map(|config| self.config.get_or_init(|| config)),
        }
    }

    /// Only a file that was named must exist.
    fn load_config(&self) -> Result<Config> {
        let path = self.config_path()?;
        match (path.exists(), &self.flags.covrel_config) {
            (true, _) => Config::load(&path),
            (false, None) => Ok(Config::default()),
            (false, Some(_)) => {
                Err(Error::usage(format!("the configuration `{path}` does not exist"))
                    .hint("check the path, or draft one with `cargo covrel init`"))
            }
        }
    }
}
