//! Reading the workspace's files as they are now.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use camino::Utf8Path;
use toml::Value;

use super::digests::Digests;
use super::paths::Paths;
use super::tree::{Ignoring, Tree};
use crate::error::Result;
use crate::model::{SourceTree, is_store};
use crate::text::{self, PathSet};
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::paths::{self, normalized};
use crate::toolchain::workspace::Workspace;
use crate::toolchain::{inheritance, tracking};

/// Projects often keep these out of git, though they decide the build.
const ALWAYS: [&str; 4] = ["Cargo.toml", "Cargo.lock", ".cargo/config.toml", ".cargo/config"];

/// Reads every file that git does not ignore, in the workspace and in its path dependencies. Of those
/// that it ignores, only what the build reads counts: the `inputs` of an earlier one are read too.
pub fn scan<'a>(
    workspace: &Workspace,
    inputs: impl IntoIterator<Item = &'a str>,
) -> Result<SourceTree> {
    let paths = Paths::new(workspace);
    std::thread::scope(|scope| {
        // Git and rustc are asked while the files are read.
        let tools = scope.spawn(|| -> Result<_> {
            let tracked = tracking::tracked(&paths.root);
            let is_tracked =
                |file: &Utf8Path| paths.relative(file).is_some_and(|name| tracked.contains(&name));
            let config = CargoConfig::load()?;
            Ok((config.toolchain()?, config.has_private_flags(is_tracked), tracked))
        });
        let scanned_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut source =
            SourceTree { read_at: scanned_at.as_secs(), scanned_at, ..SourceTree::default() };
        let mut digests = Digests::load(&workspace.own_dir());
        add_packages(&mut source, &mut digests, workspace, &paths)?;

        let targets = workspace.members().iter().flat_map(|member| &member.targets);
        let roots = targets.filter_map(|target| paths.name_of(&target.src_path));
        let others = ALWAYS.into_iter().chain(inputs).map(str::to_owned).chain(roots);
        add_with(digests, &mut source, workspace, others)?;

        let tools = tools.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let (toolchain, has_private_flags, tracked) = tools?;
        Ok(SourceTree { toolchain, has_private_flags, tracked: Arc::new(tracked), ..source })
    })
}

/// Reads the workspace, and each member or path dependency that lies outside what has been read.
fn add_packages(
    source: &mut SourceTree,
    digests: &mut Digests,
    workspace: &Workspace,
    paths: &Paths,
) -> Result<()> {
    let members = workspace.members().iter();
    let members = members.filter_map(|member| paths.relative(member.manifest_path.parent()?));
    let mut pending: Vec<String> = members.chain([String::new()]).collect();
    while let Some(directory) = pending.pop() {
        let manifest = normalized(&Utf8Path::new(&directory).join("Cargo.toml"));
        if source.hashes.contains_key(&manifest) {
            continue;
        }
        let mut files = Tree::under(paths, &directory, Ignoring::AsGit).files;
        let manifest_path = paths.root.join(&manifest);
        if !directory.is_empty()
            && let Some(above) = inheritance::workspace_manifest(&paths::canonical(&manifest_path))
            && let Some(name) = paths.relative(&above)
        {
            add_file(source, digests, &name, above.as_ref())?;
        }
        files.insert(manifest, manifest_path.into());
        for (name, path) in &files {
            add_file(source, digests, name, path)?;
        }
        for manifest in files.keys().filter(|file| Utf8Path::new(file).ends_with("Cargo.toml")) {
            let table = source.texts.get(manifest).and_then(|text| toml::from_str(text).ok());
            let named = table.iter().flat_map(|table| path_dependencies(table, false));
            let named = named
                .filter_map(|path| paths.relative(&Utf8Path::new(manifest).with_file_name(path)));
            // A fixture's manifest may point anywhere, so only whole packages are followed, once.
            pending.extend(named.filter(|path| {
                *path != directory && paths.root.join(path).join("Cargo.toml").is_file()
            }));
        }
    }
    Ok(())
}

/// Reads what `rules` name by a path, though git ignores it or it is outside the workspace.
pub fn add_named(source: &mut SourceTree, workspace: &Workspace, rules: &[PathSet]) -> Result<()> {
    let paths = &Paths::new(workspace);
    let named = rules.iter().flat_map(|rule| {
        let trees = rule.starts().map(|start| Tree::under(paths, start, Ignoring::Within));
        trees.flat_map(|tree| tree.files.into_keys()).filter(|file| rule.is_match(file))
    });
    add_files(source, workspace, named)
}

/// Reads those of `files` that exist and that `source` lacks.
pub fn add_files(
    source: &mut SourceTree,
    workspace: &Workspace,
    files: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<()> {
    let missing: Vec<_> =
        files.into_iter().filter(|file| !source.hashes.contains_key(file.as_ref())).collect();
    if missing.is_empty() {
        return Ok(());
    }
    add_with(Digests::load(&workspace.own_dir()), source, workspace, missing)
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
        // A store that is kept in the workspace changes with every run, and is no edit.
        if is_store(contents.fill_buf()?) {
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
        if let Some(bytes) = bytes
            && !is_store(&bytes)
        {
            insert(&mut source, &path, &bytes[..])?;
        }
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
