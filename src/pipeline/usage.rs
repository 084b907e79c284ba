//! The learned usage that a command goes by, and the code that it is held against.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use camino::{Utf8Path, Utf8PathBuf};

use super::project::Project;
use crate::error::{Error, Result};
use crate::measuring::collect::sources::MeasuredFiles;
use crate::model::scope::{Entities, Scope, ScopeStatuses};
use crate::model::{Coverage, Origin, Suite};
use crate::selecting::usage::code::{Code, Package};
use crate::selecting::usage::file::Usage;
use crate::selecting::usage::{AppliedUsage, InUse, UsageDrift};
use crate::store::Stored;
use crate::toolchain::paths;
use crate::toolchain::workspace::{Workspace, binary_kind};
use crate::{events, text};

const FILE: &str = "covrel-usage.json";

/// Which usage the flags ask for.
#[derive(Clone, Default)]
pub enum UsageChoice {
    /// The file at the workspace root, if it exists.
    #[default]
    Usual,
    Named(Utf8PathBuf),
    Ignored,
}

/// A usage as it was read. Each wave of a run plans with a clone.
#[derive(Clone)]
pub struct UsageFile {
    path: Utf8PathBuf,
    usage: Rc<Usage>,
    /// Whether the user asked for it, rather than just having it.
    is_named: bool,
}

/// A usage, and the source that a store's entities are in.
pub struct LearnedUsage {
    file: UsageFile,
    code: Code,
}

/// The `given` path of a usage file, or else the default one.
pub fn path_or_default(project: &Project, given: Option<Utf8PathBuf>) -> Result<Utf8PathBuf> {
    match given {
        Some(path) => Ok(path),
        None => Ok(project.root()?.join(FILE)),
    }
}

impl UsageChoice {
    /// Reads the file, so that a mistake in it shows before a collection is spent.
    pub fn read(&self, project: &Project) -> Result<Option<UsageFile>> {
        match self {
            Self::Named(path) => UsageFile::named(path.clone()).map(Some),
            Self::Usual => {
                let path = path_or_default(project, None)?;
                if !path.exists() {
                    return Ok(None);
                }
                Ok(Some(UsageFile { is_named: false, ..UsageFile::named(path)? }))
            }
            Self::Ignored => Ok(None),
        }
    }
}

impl UsageFile {
    pub fn named(path: Utf8PathBuf) -> Result<Self> {
        Ok(Self { usage: Rc::new(read(&path)?), path, is_named: true })
    }
}

pub fn read(path: &Utf8Path) -> Result<Usage> {
    if !path.exists() {
        return Err(Error::usage(format!("the usage `{path}` does not exist"))
            .hint("check the path, or write it with `cargo covrel learn`"));
    }
    Usage::parse(path, &text::read(path)?)
}

impl LearnedUsage {
    pub fn new(project: &Project, stored: &Stored, file: UsageFile) -> Result<Self> {
        let workspace = own_workspace(project, stored)?;
        let mut texts = match workspace {
            Some(workspace) if stored.origin == Origin::Imported => texts_of(workspace),
            _ => BTreeMap::new(),
        };
        texts.extend(stored.texts()?);
        // The store may be of some packages only, and the functions of the others are not gone.
        let used_files = file.usage.parts.iter().flat_map(|part| part.files.keys());
        let lacking: BTreeSet<_> = used_files.filter(|path| !texts.contains_key(*path)).collect();
        if let Some(workspace) = workspace
            && !lacking.is_empty()
        {
            let on_disk = texts_of(workspace);
            texts.extend(on_disk.into_iter().filter(|(path, _)| lacking.contains(path)));
        }
        let code = code_of(&texts, stored)?;
        Ok(Self { file, code })
    }

    pub fn applied(&self) -> AppliedUsage<'_> {
        AppliedUsage::new(&self.file.usage, &self.code)
    }

    /// For each entity in `scope`, the chance that one use executes it. Also tells the user how
    /// well the usage still fits the code. Returns `None` if the default usage file ran none of it.
    pub fn in_use(&self, coverage: &Coverage, scope: &Scope) -> Result<Option<InUse>> {
        let applied = self.applied();
        let UsageFile { path, is_named, .. } = &self.file;
        let Some(chances) = applied.chances(coverage) else {
            let problem = format!("the usage `{path}` ran none of the code in the store");
            if *is_named {
                return Err(Error::usage(problem)
                    .hint("run this in the workspace that it was learned in, or learn it again"));
            }
            events::warn(format!("{problem}, and is ignored; `cargo covrel learn` renews it"));
            return Ok(None);
        };
        let drift = applied.drift();
        if let Some(note) = self.staleness(&applied) {
            events::warn(note);
        } else if matches!(drift, UsageDrift { edited: 0, gone: 0, .. }) {
            events::conclude("Using", self.name());
        } else {
            events::conclude("Using", format!("{}; {drift}", self.name()));
        }
        let in_scope = chances
            .into_iter()
            .enumerate()
            .filter(|&(index, _)| scope.standing(coverage.kind, index).is_in_scope())
            .map(|(_, chance)| chance)
            .collect();
        Ok(Some(InUse::new(in_scope, drift)))
    }

    fn name(&self) -> &str {
        self.file.path.file_name().unwrap_or_default()
    }

    /// A note, if much of the code that was used has changed since.
    pub fn staleness(&self, applied: &AppliedUsage<'_>) -> Option<String> {
        let name = self.name();
        let drift = applied.drift();
        drift.is_stale().then(|| {
            format!("the usage `{name}` is stale: {drift}; `cargo covrel learn` renews it")
        })
    }

    /// Which entities the usage has executed, for a scope that is defined by it. Also returns a
    /// note if the usage is stale.
    pub fn standings(&self, entities: &Entities) -> (ScopeStatuses, Option<String>) {
        let applied = self.applied();
        let standings = entities
            .iter()
            .map(|(&kind, of_kind)| (kind, applied.standings(kind, of_kind)))
            .collect();
        (standings, self.staleness(&applied))
    }
}

/// The workspace, unless the store was imported from some other.
pub fn own_workspace<'a>(project: &'a Project, stored: &Stored) -> Result<Option<&'a Workspace>> {
    let is_own = |workspace: &&Workspace| {
        workspace.members().iter().any(|member| stored.suite.packages.contains_key(&*member.name))
    };
    Ok(project.find_workspace()?.filter(is_own))
}

/// The code that a store describes. It is known by its entities where there is no text.
pub fn code_of(texts: &BTreeMap<String, String>, stored: &Stored) -> Result<Code> {
    let mut code = Code { packages: vec![package_of(&stored.suite)], ..Code::of_texts(texts) };
    if texts.is_empty() {
        code.add_entities(&stored.entities()?);
    }
    Ok(code)
}

/// A store does not say which package a file is in, so they count as one.
fn package_of(suite: &Suite) -> Package {
    let names = suite.binaries.values().map(|binary| &binary.name).chain(suite.packages.keys());
    Package {
        name: suite.packages.keys().next().cloned().unwrap_or_default(),
        directory: String::new(),
        crates: names.map(|name| name.replace('-', "_")).collect(),
    }
}

/// The workspace's libraries and programs, as they are now.
pub fn code_now(workspace: &Workspace) -> Code {
    let packages = workspace.members().iter().map(|member| Package {
        name: member.name.to_string(),
        directory: workspace.directory_of(member),
        crates: products(member).map(|target| target.name.replace('-', "_")).collect(),
    });
    Code { packages: packages.collect(), ..Code::of_texts(&texts_of(workspace)) }
}

fn products(member: &cargo_metadata::Package) -> impl Iterator<Item = &cargo_metadata::Target> {
    let targets = member.targets.iter();
    targets.filter(|target| matches!(binary_kind(target), Some("lib" | "bin" | "proc-macro")))
}

/// Reads the measured source files of the workspace, by their paths from its root.
fn texts_of(workspace: &Workspace) -> BTreeMap<String, String> {
    let measured = MeasuredFiles::scan(workspace, &[]);
    let root = paths::canonical(workspace.root());
    let mut files = measured.declared();
    // No `mod` leads to a file that comes in through `include!` or a macro.
    let roots = workspace.members().iter().flat_map(products);
    let directories: BTreeSet<_> = roots.filter_map(|target| target.src_path.parent()).collect();
    for entry in directories.into_iter().flat_map(ignore::Walk::new).flatten() {
        if let Some(file) = Utf8Path::from_path(entry.path())
            && file.extension() == Some("rs")
        {
            files.extend(paths::relative(&paths::canonical(file), &root));
        }
    }
    let mut texts = BTreeMap::new();
    for path in files {
        let file = root.join(&path);
        if measured.is_measured(&file)
            && let Some(text) = events::survive("read a source file", text::read(&file))
        {
            texts.insert(path, text);
        }
    }
    texts
}
