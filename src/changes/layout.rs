//! The workspace's packages and targets, by the relative paths that the store uses.

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use cargo_metadata::DependencyKind;

use crate::toolchain::workspace::{self, Workspace};

/// Turns paths on this machine into the store's.
pub struct Paths {
    pub(super) root: Utf8PathBuf,
    pub(super) target_dir: Utf8PathBuf,
    members: Vec<Utf8PathBuf>,
}

impl Paths {
    pub fn new(workspace: &Workspace) -> Self {
        let members = workspace.members().iter().filter_map(|member| member.manifest_path.parent());
        Self {
            root: workspace::canonical(workspace.root()),
            target_dir: workspace::canonical(workspace.target_dir()),
            members: members.map(workspace::canonical).collect(),
        }
    }

    /// Like [`Self::relative`], for a file under the root or a member; `None` for any other.
    pub fn of_local(&self, path: &Utf8Path) -> Option<String> {
        let path = self.root.join(path).canonicalize_utf8().ok()?;
        self.members.iter().chain([&self.root]).find(|directory| path.starts_with(directory))?;
        self.relative(&path)
    }

    /// Returns `None` for generated files.
    pub fn relative(&self, path: &Utf8Path) -> Option<String> {
        let path = workspace::canonical(&self.root.join(path));
        workspace::relative(&path, &self.root).filter(|_| !path.starts_with(&self.target_dir))
    }
}

/// A relative path with forward slashes, and without `.` or any `..` that can be resolved.
pub fn normalized(path: &Utf8Path) -> String {
    let mut parts = Vec::new();
    for part in path.components() {
        match part {
            Utf8Component::CurDir => {}
            Utf8Component::ParentDir if parts.last().is_some_and(|last| *last != "..") => {
                _ = parts.pop()
            }
            part => parts.push(part.as_str()),
        }
    }
    parts.join("/")
}

pub struct Layout {
    pub(super) members: Vec<Member>,
}

pub struct Member {
    pub name: String,
    pub directory: Utf8PathBuf,
    /// Each target's first file, with its kind; `None` for the build script.
    pub roots: Vec<(String, Option<&'static str>)>,
    /// The packages whose code runs while this one or its users are compiled.
    pub compile_time: Vec<String>,
}

impl Layout {
    pub fn new(workspace: &Workspace) -> Self {
        let paths = Paths::new(workspace);
        let members = workspace.members().iter().map(|member| {
            let roots = member.targets.iter().filter_map(|target| {
                Some((paths.relative(&target.src_path)?, workspace::binary_kind(target)))
            });
            let roots: Vec<_> = roots.collect();
            let is_proc_macro = roots.iter().any(|(_, kind)| *kind == Some("proc-macro"));
            let dependencies = member.dependencies.iter().filter(|dependency| {
                dependency.kind == DependencyKind::Build
                    || is_proc_macro && dependency.kind == DependencyKind::Normal
            });
            Member {
                name: member.name.to_string(),
                directory: member
                    .manifest_path
                    .parent()
                    .and_then(|directory| paths.relative(directory))
                    .unwrap_or_default()
                    .into(),
                roots,
                compile_time: dependencies.map(|dependency| dependency.name.clone()).collect(),
            }
        });
        Self { members: members.collect() }
    }

    /// The member in whose directory a file is.
    pub(super) fn owner(&self, path: &str) -> Option<&Member> {
        let holds = |member: &&Member| {
            Utf8Path::new(path)
                .strip_prefix(&member.directory)
                .is_ok_and(|rest| !rest.starts_with(".."))
        };
        self.members.iter().filter(holds).max_by_key(|member| member.directory.as_str().len())
    }
}
