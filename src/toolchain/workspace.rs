//! The cargo workspace, as `cargo metadata` describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::OnceLock;

use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::{Metadata, Package, Target, TargetKind};
use nextest_metadata::{BuildPlatform, RustBinaryId, RustTestBinaryKind};
use serde::{Deserialize, Serialize};

use super::cargo_config::CargoConfig;
use super::paths::{canonical, existing, nearest_manifest, relative};
use super::process;
use crate::error::{Error, Exit, Result};
use crate::events::{self, Event};
use crate::model::{Binary, Compilation, Measures, TestKind};

/// The flags that every cargo command gets.
#[derive(Clone, Debug, Default)]
pub struct CargoOptions {
    pub manifest_path: Option<Utf8PathBuf>,
    pub target_dir: Option<Utf8PathBuf>,
    /// `--locked`, `--offline` and `--frozen`.
    pub lock_flags: Vec<&'static str>,
    /// The values of `--config`. A build gets them with its other flags.
    pub settings: Vec<String>,
}

impl CargoOptions {
    pub(super) fn apply(&self, command: &mut Command) {
        command.args(self.manifest_path.iter().map(|path| format!("--manifest-path={path}")));
        command.args(&self.lock_flags);
        command.envs(self.target_dir.iter().map(|dir| ("CARGO_TARGET_DIR", dir)));
    }

    fn metadata(&self, flags: &[&str]) -> Result<(Metadata, Vec<u8>)> {
        let mut command = process::cargo();
        self.apply(command.args(["metadata", "--format-version=1"]).args(flags));
        command.args(self.settings.iter().map(|setting| format!("--config={setting}")));
        let json = process::stdout(&mut command, "`cargo metadata`", Exit::BuildFailed)?;
        let metadata = serde_json::from_slice(&json).map_err(|error| {
            Error::unfinished(format!("cannot read the output of `cargo metadata`: {error}"))
        })?;
        Ok((metadata, json))
    }
}

pub struct Workspace {
    pub options: CargoOptions,
    /// The manifest that the command is run for, which may be a member's.
    manifest: Utf8PathBuf,
    metadata: Metadata,
    digest: u64,
    /// See [`Self::all_packages`].
    all_packages: OnceLock<Vec<Package>>,
    /// See [`Self::occupy`].
    occupation: OnceLock<fs_err::File>,
}

/// The workspace with its dependencies resolved, which takes cargo longer.
#[derive(Serialize, Deserialize)]
pub struct Resolved {
    #[serde(with = "serde_bytes")]
    pub json: Vec<u8>,
    /// The manifest of every package, dependencies included.
    pub manifests: Vec<Utf8PathBuf>,
    /// Each member, with the other members that it depends on at any depth.
    pub packages: BTreeMap<String, Vec<String>>,
}

impl Workspace {
    /// Returns `None` if the current directory is in no workspace and none is named.
    pub fn find(options: &CargoOptions) -> Result<Option<Self>> {
        let manifest = match &options.manifest_path {
            Some(path) if path.is_file() => Some(path.clone()),
            Some(path) => {
                return Err(Error::usage(format!("the manifest `{path}` does not exist"))
                    .hint("give `--manifest-path` the path of a Cargo.toml"));
            }
            None => nearest_manifest(&existing(".".into())?),
        };
        let Some(manifest) = manifest else { return Ok(None) };
        let (metadata, json) = options.metadata(&["--no-deps"])?;
        if metadata.workspace_default_members.is_missing() {
            return Err(Error::unfinished("this cargo is too old; 1.71 or later is needed")
                .hint("use a later toolchain, as in `cargo +stable covrel`"));
        }
        Ok(Some(Self {
            options: options.clone(),
            manifest: existing(&manifest)?,
            metadata,
            digest: crate::model::digest(json),
            all_packages: OnceLock::new(),
            occupation: OnceLock::new(),
        }))
    }

    /// A digest of all that `cargo metadata` says of the members.
    pub(super) fn digest(&self) -> u64 {
        self.digest
    }

    pub fn root(&self) -> &Utf8Path {
        &self.metadata.workspace_root
    }

    pub fn target_dir(&self) -> &Utf8Path {
        &self.metadata.target_directory
    }

    /// Whether cargo's `build.build-dir` is set.
    pub fn has_build_dir(&self) -> bool {
        self.metadata.build_directory.as_ref().is_some_and(|folder| folder != self.target_dir())
    }

    /// Where everything that we write goes.
    pub fn own_dir(&self) -> Utf8PathBuf {
        self.target_dir().join("covrel")
    }

    /// Takes a shared lock, which keeps `clean` out of [`Self::own_dir`] until this command ends.
    pub fn occupy(&self) -> Result<()> {
        if self.occupation.get().is_none() {
            let file = self.lock_file()?;
            if file.file().try_lock_shared().is_err() {
                events::emit(Event::Waiting);
                file.file().lock_shared()?;
            }
            self.occupation.get_or_init(|| file);
        }
        Ok(())
    }

    /// Waits for every command that [occupies](Self::occupy) the workspace, and keeps new ones out
    /// for as long as the file is open.
    pub fn vacate(&self) -> Result<fs_err::File> {
        let file = self.lock_file()?;
        if file.try_lock().is_err() {
            events::emit(Event::Waiting);
            file.lock()?;
        }
        Ok(file)
    }

    /// The lock file lies outside [`Self::own_dir`], so that `clean` does not remove it.
    fn lock_file(&self) -> Result<fs_err::File> {
        fs_err::create_dir_all(self.target_dir())?;
        Ok(fs_err::File::create(self.target_dir().join(".covrel-lock"))?)
    }

    /// Whether the command is run for the whole workspace, rather than inside one member.
    pub fn is_at_root(&self) -> bool {
        existing(self.root()).is_ok_and(|root| self.manifest.parent() == Some(&root))
    }

    /// Whether a member has a build script and we have not built yet. On its first run, a script can
    /// read an edited file that it does not declare, and for which cargo would not rerun it.
    pub fn has_unrun_script(&self) -> bool {
        let mut targets = self.members().iter().flat_map(|member| &member.targets);
        if !targets.any(Target::is_custom_build) {
            return false;
        }
        let mut entries = fs_err::read_dir(self.own_dir()).into_iter().flatten().flatten();
        !entries.any(|entry| entry.file_name().to_string_lossy().starts_with("build-"))
    }

    pub fn members(&self) -> &[Package] {
        &self.metadata.packages
    }

    pub fn member_names(&self) -> BTreeSet<String> {
        self.members().iter().map(|member| member.name.to_string()).collect()
    }

    pub fn is_member(&self, package: &Package) -> bool {
        self.metadata.workspace_members.contains(&package.id)
    }

    /// The members and all that they can depend on, on this platform.
    pub fn all_packages(&self, config: &CargoConfig) -> Result<&[Package]> {
        if let Some(packages) = self.all_packages.get() {
            return Ok(packages);
        }
        let flags = ["--all-features", "--filter-platform", config.host_triple()?];
        let (metadata, _) = self.options.metadata(&flags)?;
        Ok(self.all_packages.get_or_init(|| metadata.packages))
    }

    /// The dependencies that are measured beside the members.
    pub fn reused(&self, measures: &Measures) -> Result<Vec<&Package>> {
        if measures.reused.is_empty() {
            return Ok(Vec::new());
        }
        let is_reused = |package: &&Package| {
            !self.is_member(package) && measures.reused.values().any(|name| *name == *package.name)
        };
        Ok(self.all_packages(&CargoConfig::load()?)?.iter().filter(is_reused).collect())
    }

    /// [`Measures::reused`], with the directories that those packages have in this checkout.
    pub fn reused_here(&self, measures: &Measures) -> Result<BTreeMap<String, String>> {
        let packages = self.reused(measures)?.into_iter();
        Ok(packages.map(|package| (self.directory_of(package), package.name.to_string())).collect())
    }

    /// A package's directory, written as the paths of its entities are.
    pub fn directory_of(&self, package: &Package) -> String {
        let directory = canonical(package.manifest_path.parent().unwrap_or(self.root()));
        relative(&directory, &canonical(self.root())).unwrap_or_else(|| directory.into_string())
    }

    /// The members that cargo picks when it is given no package flags.
    pub fn default_members(&self) -> BTreeSet<String> {
        self.metadata
            .workspace_default_packages()
            .iter()
            .map(|member| member.name.to_string())
            .collect()
    }

    /// The flags that make cargo pick exactly these members.
    pub(super) fn package_flags(&self, packages: &BTreeSet<String>) -> Vec<String> {
        if *packages == self.default_members() {
            return Vec::new();
        }
        if *packages == self.member_names() {
            return vec!["--workspace".to_owned()];
        }
        // A name alone is ambiguous when a member also depends on a release of itself.
        let chosen = self.members().iter().filter(|member| packages.contains(member.name.as_str()));
        chosen.map(|member| format!("--package={}", member.id)).collect()
    }

    /// Every target that could hold tests.
    pub fn binaries(&self) -> BTreeMap<RustBinaryId, Binary> {
        let mut binaries = BTreeMap::new();
        for member in self.members() {
            for target in &member.targets {
                let Some(kind) = binary_kind(target) else { continue };
                binaries.extend(doctest_binary(member, target));
                let id = RustBinaryId::from_parts(
                    &member.name,
                    &RustTestBinaryKind::new(kind),
                    &target.name,
                );
                let platform =
                    if kind == "proc-macro" { BuildPlatform::Host } else { BuildPlatform::Target };
                let name = target.name.clone();
                let kind = kind.to_owned();
                let usual = Binary { name, kind, platform, test: None };
                // The manifest's `test` key is kept only if it differs from cargo's default.
                let test = Some(target.test).filter(|&test| test != usual.is_tested());
                binaries.insert(id, Binary { test, ..usual });
            }
        }
        binaries
    }

    /// Resolves as nextest does: with all features, for the platforms that are built.
    pub(super) fn resolve(&self, triples: &[String], build: &Compilation) -> Result<Resolved> {
        let mut flags = vec!["--all-features"];
        // Add the `--config` values that came from the store. Cargo refuses a file that is named twice.
        let is_new = |setting: &&str| !self.options.settings.iter().any(|known| known == setting);
        let more = build.settings()?.into_iter().filter(is_new);
        let more: Vec<String> = more.map(|setting| format!("--config={setting}")).collect();
        flags.extend(more.iter().map(String::as_str));
        flags.extend(triples.iter().flat_map(|triple| ["--filter-platform", triple]));
        let (metadata, json) = self.options.metadata(&flags)?;
        let nodes = metadata.resolve.iter().flat_map(|resolve| &resolve.nodes);
        let edges: BTreeMap<_, _> = nodes.map(|node| (&node.id, &node.dependencies)).collect();
        let members_used_by = |member: &Package| {
            let mut reached = BTreeSet::new();
            let mut pending = vec![&member.id];
            while let Some(id) = pending.pop() {
                for dependency in edges.get(id).copied().into_iter().flatten() {
                    if reached.insert(dependency) {
                        pending.push(dependency);
                    }
                }
            }
            let others = self
                .members()
                .iter()
                .filter(|other| other.id != member.id && reached.contains(&other.id));
            others.map(|other| other.name.to_string()).collect()
        };
        let packages =
            self.members().iter().map(|member| (member.name.to_string(), members_used_by(member)));
        let manifests = metadata.packages.iter().map(|package| package.manifest_path.clone());
        Ok(Resolved { json, manifests: manifests.collect(), packages: packages.collect() })
    }
}

/// A target's kind in nextest's words, or `None` for a build script.
pub fn binary_kind(target: &Target) -> Option<&'static str> {
    match target.kind.first()? {
        TargetKind::CustomBuild => None,
        TargetKind::Bin => Some("bin"),
        TargetKind::Test => Some("test"),
        TargetKind::Bench => Some("bench"),
        TargetKind::Example => Some("example"),
        TargetKind::ProcMacro => Some("proc-macro"),
        _ => Some("lib"),
    }
}

/// The stand-in test binary for a library's doctests, or `None` if the library has them turned off.
pub fn doctest_binary(package: &Package, library: &Target) -> Option<(RustBinaryId, Binary)> {
    let kind = TestKind::DOCTEST.to_owned();
    let platform = BuildPlatform::Target;
    let name = format!("{kind}/{}", library.name);
    let id = RustBinaryId::new(&format!("{}::{name}", package.name));
    library.doctest.then_some((id, Binary { name, kind, platform, test: None }))
}
