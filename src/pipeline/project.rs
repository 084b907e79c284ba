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
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::driver::Confinement;
use crate::toolchain::workspace::{CargoOptions, Workspace};
use crate::toolchain::{cancel, self_check};

/// Where to look, if not in the usual places.
#[derive(Clone)]
pub struct Location {
    pub store: Option<Utf8PathBuf>,
    pub config: Option<Utf8PathBuf>,
    pub folders: Folders,
    pub cargo: CargoOptions,
    /// Whether calls on made-up inputs are kept to a scratch folder.
    pub confinement: Confinement,
    /// For `cargo_args`.
    pub parse_flags: FlagParser,
}

/// Asks cargo once, and reads covrel.toml once.
pub struct Project {
    location: Location,
    workspace: OnceCell<Option<Workspace>>,
    config: OnceCell<Config>,
    sharing: OnceCell<Option<Sharing>>,
    is_distrusted: OnceCell<bool>,
}

impl Project {
    pub fn new(location: Location) -> Self {
        Self {
            location,
            workspace: OnceCell::new(),
            config: OnceCell::new(),
            sharing: OnceCell::new(),
            is_distrusted: OnceCell::new(),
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

    /// Every file that could bear on a test, as it is now. The known `inputs` of the build are among them.
    pub fn scan<'a>(&self, inputs: impl IntoIterator<Item = &'a str>) -> Result<SourceTree> {
        let workspace = self.workspace()?;
        let mut source = inputs::scan(workspace, inputs)?;
        inputs::add_named(&mut source, workspace, &self.rule_paths())?;
        Ok(source)
    }

    /// A mistake in covrel.toml stops the commands that go by it, and no others.
    fn rule_paths(&self) -> Vec<PathSet> {
        let paths = self.config().and_then(Config::input_paths);
        events::survive("read the rules of covrel.toml", paths).unwrap_or_default()
    }

    /// Whether the self-check shows that we miss edits here, or cannot run. It is said once.
    pub fn is_distrusted(&self) -> Result<bool> {
        if let Some(&is_distrusted) = self.is_distrusted.get() {
            return Ok(is_distrusted);
        }
        let problem = match std::env::var_os(self_check::VARIABLE) {
            Some(_) => None,
            None => match self_check::remembered_or_run(&CargoConfig::load()?.tools()?) {
                Ok(findings) if findings.missed().is_empty() => None,
                Ok(findings) => {
                    Some(format!("edits to {} go unnoticed here", findings.missed().join(", ")))
                }
                Err(error) => {
                    cancel::check()?;
                    events::debug(error);
                    Some("the self-check cannot run here".to_owned())
                }
            },
        };
        if let Some(problem) = &problem {
            events::warn(format!(
                "{problem}, so no test is left out; `cargo covrel doctor` says more"
            ));
        }
        Ok(*self.is_distrusted.get_or_init(|| problem.is_some()))
    }

    pub fn cargo_args(&self) -> Result<Option<CargoArgs>> {
        self.config()?.cargo_args(self.location.parse_flags)
    }

    pub fn confinement(&self) -> Confinement {
        self.location.confinement
    }

    pub fn names_store(&self) -> bool {
        self.location.store.is_some()
    }

    pub fn store(&self) -> Result<Store> {
        let store = Store::new(self.store_path()?);
        if store.needs_migration()
            && let Ok(Some(workspace)) = self.find_workspace()
        {
            return Ok(store.of_workspace(workspace.root(), self.rule_paths()));
        }
        Ok(store)
    }

    /// `None` outside a repository, and for a store that `--store` names: that one stands alone.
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
        let given = self
            .location
            .cargo
            .target_dir
            .clone()
            .or_else(|| std::env::var("CARGO_TARGET_DIR").ok().map(Into::into));
        let target_dir =
            self.find_workspace()?.map(|workspace| workspace.target_dir().to_owned()).or(given);
        Ok(target_dir.unwrap_or_else(|| "target".into()).join("covrel").join("store.db"))
    }

    /// Opens the store, unless it is that of another workspace which shares the target directory.
    pub fn open_store(&self) -> Result<Option<Snapshot>> {
        let snapshot = self.store()?.open()?;
        match &snapshot {
            Some(snapshot) if !self.names_store() && self.is_foreign(&snapshot.labels[0])? => {
                Err(self.foreign()?)
            }
            _ => Ok(snapshot),
        }
    }

    pub fn existing_store(&self) -> Result<Snapshot> {
        self.open_store()?.map_or_else(|| Err(self.store()?.missing()), Ok)
    }

    /// A store's collections are all of one workspace, as a new one replaces those of another.
    pub fn is_foreign(&self, label: &Label) -> Result<bool> {
        let is_other = |workspace: &Workspace| label.is_foreign_to(&workspace.member_names());
        Ok(label.origin.request().is_some() && self.find_workspace()?.is_some_and(is_other))
    }

    pub fn foreign(&self) -> Result<Error> {
        Ok(Error::unfinished(format!(
            "the store `{}` describes another workspace",
            self.store()?.path()
        ))
        .hint("give `--store` another path, or replace it with `cargo covrel collect`"))
    }

    pub fn config_path(&self) -> Result<Utf8PathBuf> {
        self.location.config.clone().map_or_else(|| Ok(self.root()?.join("covrel.toml")), Ok)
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
        match (path.exists(), &self.location.config) {
            (true, _) => {
                let config = Config::parse(&path, text::read(&path)?)?;
                rules::check(&config)?;
                Ok(config)
            }
            (false, None) => Ok(Config::default()),
            (false, Some(_)) => {
                Err(Error::usage(format!("the configuration `{path}` does not exist"))
                    .hint("check the path, or draft one with `cargo covrel init`"))
            }
        }
    }
}
