//! Finding the workspace, the store and the configuration. With an imported store there need be no
//! workspace, so cargo is asked only when something depends on it.

use std::cell::OnceCell;

use camino::{Utf8Path, Utf8PathBuf};

use super::cargo_args::{CargoArgs, FlagParser};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::events::{self, Event};
use crate::model::{Label, SourceTree};
use crate::passes::inputs;
use crate::selecting::rules;
use crate::store::folder::Folders;
use crate::store::{Sharing, Snapshot, Store};
use crate::text::{self, PathSet};
use crate::toolchain::driver::Confinement;
use crate::toolchain::workspace::{CargoOptions, Workspace};

/// Where the workspace, the store and the configuration are, if not in the usual places.
#[derive(Clone)]
pub struct ProjectLocation {
    pub store: Option<Utf8PathBuf>,
    pub config: Option<Utf8PathBuf>,
    pub folders: Folders,
    pub cargo: CargoOptions,
    /// Whether calls on made-up inputs are kept to a scratch folder.
    pub confinement: Confinement,
    /// Parses `cargo_args` in covrel.toml.
    pub parse_flags: FlagParser,
}

/// A command's view of the workspace and its files. It asks cargo once, and reads covrel.toml once.
pub struct Project {
    location: ProjectLocation,
    workspace: OnceCell<Option<Workspace>>,
    config: OnceCell<Config>,
    sharing: OnceCell<Option<Sharing>>,
}

impl Project {
    pub fn new(location: ProjectLocation) -> Self {
        Self {
            location,
            workspace: OnceCell::new(),
            config: OnceCell::new(),
            sharing: OnceCell::new(),
        }
    }

    pub fn find_workspace(&self) -> Result<Option<&Workspace>> {
        if self.workspace.get().is_none() {
            let found = Workspace::find(&self.location.cargo)?;
            if let Some(workspace) = &found {
                events::emit(Event::Located(&workspace.own_dir()));
            }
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

    /// Scans every file that could bear on a test, including the known `inputs` of the build.
    pub fn scan<'a>(&self, inputs: impl IntoIterator<Item = &'a str>) -> Result<SourceTree> {
        let workspace = self.workspace()?;
        let mut source = inputs::scan(workspace, inputs)?;
        inputs::add_named(&mut source, workspace, &self.rule_paths())?;
        Ok(source)
    }

    /// The paths of the `[[inputs]]` rules. A mistake in covrel.toml must stop only the commands
    /// that go by that file, so here it gives an empty list.
    fn rule_paths(&self) -> Vec<PathSet> {
        let paths = self.config().and_then(Config::input_paths);
        events::survive("read the rules of covrel.toml", paths).unwrap_or_default()
    }

    pub fn cargo_args(&self) -> Result<Option<CargoArgs>> {
        self.config()?.cargo_args(self.location.parse_flags)
    }

    pub fn confinement(&self) -> Confinement {
        self.location.confinement
    }

    /// Whether `--store` was given.
    pub fn names_store(&self) -> bool {
        self.location.store.is_some()
    }

    pub fn store(&self) -> Result<Store> {
        let store = Store::new(self.store_path()?);
        // Migrating an old store takes the workspace's files, if they are at hand.
        if store.needs_migration()
            && let Some(Some(workspace)) =
                events::survive("find the workspace for the migration", self.find_workspace())
        {
            return Ok(store.of_workspace(workspace.root(), self.rule_paths()));
        }
        Ok(store)
    }

    /// How passes are shared with other worktrees. They are not outside a repository, nor for a
    /// store that `--store` names.
    pub fn sharing(&self) -> Result<Option<&Sharing>> {
        if self.sharing.get().is_none() {
            let workspace = if self.names_store() { None } else { self.find_workspace()? };
            let store = self.store()?;
            self.sharing.get_or_init(|| Sharing::find(workspace?.root(), store));
        }
        Ok(self.sharing.get().and_then(Option::as_ref))
    }

    pub fn folders(&self) -> &Folders {
        &self.location.folders
    }

    fn store_path(&self) -> Result<Utf8PathBuf> {
        if let Some(path) = &self.location.store {
            return Ok(path.clone());
        }
        let target_dir = if let Some(workspace) = self.find_workspace()? {
            workspace.target_dir().to_owned()
        } else if let Some(directory) = &self.location.cargo.target_dir {
            directory.clone()
        } else {
            std::env::var("CARGO_TARGET_DIR").map_or_else(|_| "target".into(), Utf8PathBuf::from)
        };
        Ok(target_dir.join("covrel").join("store.db"))
    }

    /// Opens the store. Fails if it is that of another workspace which shares the target directory.
    pub fn open_store(&self) -> Result<Option<Snapshot>> {
        let Some(snapshot) = self.store()?.open()? else { return Ok(None) };
        if !self.names_store() && self.is_foreign(&snapshot.labels[0])? {
            return Err(self.foreign_store_error()?);
        }
        Ok(Some(snapshot))
    }

    pub fn existing_store(&self) -> Result<Snapshot> {
        match self.open_store()? {
            Some(snapshot) => Ok(snapshot),
            None => Err(self.store()?.missing()),
        }
    }

    /// Whether a collection is of another workspace. One label answers for the whole store, since a
    /// new collection replaces those of any other workspace.
    pub fn is_foreign(&self, label: &Label) -> Result<bool> {
        let is_other = |workspace: &Workspace| label.is_foreign_to(&workspace.member_names());
        Ok(label.origin.request().is_some() && self.find_workspace()?.is_some_and(is_other))
    }

    pub fn foreign_store_error(&self) -> Result<Error> {
        Ok(Error::unfinished(format!(
            "the store `{}` describes another workspace",
            self.store()?.path()
        ))
        .hint("give `--store` another path, or replace it with `cargo covrel collect`"))
    }

    pub fn config_path(&self) -> Result<Utf8PathBuf> {
        match &self.location.config {
            Some(path) => Ok(path.clone()),
            None => Ok(self.root()?.join("covrel.toml")),
        }
    }

    pub fn config(&self) -> Result<&Config> {
        if let Some(config) = self.config.get() {
            return Ok(config);
        }
        let config = self.load_config()?;
        Ok(self.config.get_or_init(|| config))
    }

    fn load_config(&self) -> Result<Config> {
        let path = self.config_path()?;
        if !path.exists() {
            // Only a file that the user has named must exist.
            if self.location.config.is_none() {
                return Ok(Config::default());
            }
            return Err(Error::usage(format!("the configuration `{path}` does not exist"))
                .hint("check the path, or draft one with `cargo covrel init`"));
        }
        let config = Config::parse(&path, text::read(&path)?)?;
        rules::check(&config)?;
        Ok(config)
    }
}
