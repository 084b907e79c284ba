//! Reading the workspace's files as they are now.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use camino::Utf8Path;
use toml::Value;

use super::digests::Digests;
use super::layout::Paths;
use crate::error::Result;
use crate::model::SourceTree;
use crate::text::PathSet;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::paths::normalized;
use crate::toolchain::workspace::Workspace;
use crate::{store, text};

/// Projects often keep these out of git, though they decide the build.
const ALWAYS: [&str; 3] = ["Cargo.lock", ".cargo/config.toml", ".cargo/config"];

/// What version control, editors and other tools keep among the source.
const TOOLS_FILES: [&str; 6] =
    [".git", ".hg", ".jj", ".DS_Store", "mutants.out", "mutants.out.old"];

/// Reads every file that git would not ignore, in the workspace and in its path dependencies.
pub fn scan(workspace: &Workspace) -> Result<SourceTree> {
    scan_again(workspace, &SourceTree::default())
}

/// Like [`scan`], and also reads the files of `stored` that git ignores.
pub fn scan_again(workspace: &Workspace, stored: &SourceTree) -> Result<SourceTree> {
    let paths = Paths::new(workspace);
    std::thread::scope(|scope| {
        let toolchain = scope.spawn(|| CargoConfig::load()?.toolchain());
        let scanned_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut source =
            SourceTree { read_at: scanned_at.as_secs(), scanned_at, ..SourceTree::default() };
        let mut digests = Digests::load(&workspace.own_dir());
        let members = workspace
            .members()
            .iter()
            .filter_map(|member| paths.relative(member.manifest_path.parent()?));
        let mut pending: Vec<String> = members.chain([String::new()]).collect();
        while let Some(directory) = pending.pop() {
            if source
                .hashes
                .contains_key(&normalized(&Utf8Path::new(&directory).join("Cargo.toml")))
            {
                continue;
            }
            let (files, _) = tree_under(&paths, &directory);
            for (name, path) in &files {
                add_file(&mut source, &mut digests, name, path)?;
            }
            for manifest in files.keys().filter(|file| Utf8Path::new(file).ends_with("Cargo.toml"))
            {
                let table = source.texts.get(manifest).and_then(|text| toml::from_str(text).ok());
                let named = table.iter().flat_map(|table| path_dependencies(table, false));
                let named = named.filter_map(|path| {
                    paths.relative(&Utf8Path::new(manifest).with_file_name(path))
                });
                // A fixture's manifest may point anywhere, so only whole packages are followed, once.
                pending.extend(named.filter(|path| {
                    *path != directory && paths.root.join(path).join("Cargo.toml").is_file()
                }));
            }
        }
        let others = ALWAYS.into_iter().chain(stored.hashes.keys().map(String::as_str));
        add_with(digests, &mut source, workspace, others)?;
        source.toolchain =
            toolchain.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(source)
    })
}

/// Reads what `rules` name by a path, though git ignores it or it is outside the workspace.
pub fn add_named(source: &mut SourceTree, workspace: &Workspace, rules: &[PathSet]) -> Result<()> {
    let paths = &Paths::new(workspace);
    let named = rules.iter().flat_map(|rule| {
        let files = rule.starts().flat_map(|start| tree_under(paths, start).0.into_keys());
        files.filter(|file| rule.is_match(file))
    });
    add_files(source, workspace, named)
}

/// Reads those of `files` that exist and that `source` lacks.
pub fn add_files(
    source: &mut SourceTree,
    workspace: &Workspace,
    files: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<()> {
    let missing = files.into_iter().filter(|file| !source.hashes.contains_key(file.as_ref()));
    match Vec::from_iter(missing) {
        missing if missing.is_empty() => Ok(()),
        missing => add_with(Digests::load(&workspace.own_dir()), source, workspace, missing),
    }
}

fn add_with(
    mut digests: Digests,
    source: &mut SourceTree,
    workspace: &Workspace,
    files: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<()> {
    let root = workspace.root().as_std_path();
    for file in files {
        add_file(source, &mut digests, file.as_ref(), &root.join(file.as_ref()))?;
    }
    digests.save(|name| source.hashes.contains_key(name) || root.join(name).exists());
    Ok(())
}

fn add_file(source: &mut SourceTree, digests: &mut Digests, name: &str, path: &Path) -> Result<()> {
    if source.hashes.contains_key(name) || !path.is_file() {
        return Ok(());
    }
    let read = |file: fs_err::File| {
        let mut contents = BufReader::new(&file);
        if store::is_store(contents.fill_buf()?) {
            return Ok(());
        }
        // A text is read whole in any case, and its digest must be of the very same bytes.
        if is_parsed(name) {
            return insert(source, name, contents);
        }
        let hash = || file.file().rewind().and_then(|()| text::digest_all(BufReader::new(&file)));
        source.hashes.insert(name.to_owned(), digests.of(name, &file, hash)?);
        Ok(())
    };
    match fs_err::File::open(path).and_then(read) {
        // It has just gone, or no test could read it either.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            Ok(())
        }
        other => Ok(other?),
    }
}

/// `current`, but with other contents for some files, or without them.
pub fn with_older_files(
    current: &SourceTree,
    older: Vec<(String, Option<Vec<u8>>)>,
) -> Result<SourceTree> {
    let mut source = current.clone();
    for (path, bytes) in older {
        source.hashes.remove(&path);
        source.texts.remove(&path);
        bytes
            .into_iter()
            .filter(|bytes| !store::is_store(bytes))
            .try_for_each(|bytes| insert(&mut source, &path, &bytes[..]))?;
    }
    Ok(source)
}

/// Only what is parsed is held in memory, as a data file can be of any size.
fn is_parsed(path: &str) -> bool {
    matches!(Utf8Path::new(path).extension(), Some("rs" | "toml" | "lock"))
}

fn insert(source: &mut SourceTree, path: &str, mut contents: impl BufRead) -> io::Result<()> {
    let mut bytes = Vec::new();
    if is_parsed(path) {
        contents.read_to_end(&mut bytes)?;
        // Neither rustc nor TOML tells the two line endings apart.
        let text = io::read_to_string(text::decode(&bytes[..])).ok();
        source.texts.extend(text.map(|text| (path.to_owned(), text.replace("\r\n", "\n"))));
    }
    source.hashes.insert(path.to_owned(), text::digest_all(bytes.chain(contents))?);
    Ok(())
}

/// The files by name, and the folders. A `.gitignore` above the directory does not count: it may be
/// another project's.
pub(super) fn tree_under(
    paths: &Paths,
    directory: &str,
) -> (BTreeMap<String, PathBuf>, Vec<PathBuf>) {
    let (top, target_dir) = (paths.root.join(directory), paths.target_dir.clone());
    let mut walker = ignore::WalkBuilder::new(&top);
    walker
        .standard_filters(false)
        .git_ignore(true)
        .git_exclude(true)
        .require_git(false)
        .follow_links(true);
    walker.filter_entry(move |entry| {
        let is_generated =
            || entry.path() == target_dir || entry.path().join("CACHEDIR.TAG").exists();
        let name = entry.file_name().to_string_lossy();
        let is_tools = TOOLS_FILES.contains(&&*name)
            || name.starts_with(".#")
            || ["~", ".swp", ".swo", ".profraw"].iter().any(|end| name.ends_with(end));
        !(is_tools || entry.file_type().is_some_and(|kind| kind.is_dir()) && is_generated())
    });
    let (folders, others): (Vec<_>, Vec<_>) = walker
        .build()
        .flatten()
        .partition(|entry| entry.file_type().is_some_and(|own| own.is_dir()));
    let files =
        others.into_iter().filter(|entry| entry.file_type().is_some_and(|own| own.is_file()));
    let named = files.filter_map(|entry| {
        let name =
            text::name_of(entry.path().strip_prefix(&top).ok()?.as_os_str().as_encoded_bytes());
        Some((normalized(&Utf8Path::new(directory).join(name)), entry.into_path()))
    });
    (named.collect(), folders.into_iter().map(ignore::DirEntry::into_path).collect())
}

/// The `path` of every dependency and patch in a manifest.
fn path_dependencies(table: &toml::Table, in_dependencies: bool) -> Vec<&str> {
    let paths = table.iter().flat_map(|(key, value)| match value {
        Value::String(path) if in_dependencies && key == "path" => vec![path.as_str()],
        Value::Table(inner) => path_dependencies(
            inner,
            in_dependencies || key.ends_with("dependencies") || key == "patch",
        ),
        _ => Vec::new(),
    });
    paths.collect()
}
