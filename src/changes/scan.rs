//! Reading the workspace's files as they are now.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use camino::Utf8Path;
use toml::Value;

use super::layout::{Paths, normalized};
use crate::error::Result;
use crate::model::Source;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::workspace::Workspace;
use crate::{store, text};

/// Projects often keep these out of git, though they decide the build.
const ALWAYS: [&str; 3] = ["Cargo.lock", ".cargo/config.toml", ".cargo/config"];

/// What version control, editors and other tools keep among the source.
const TOOLS_FILES: [&str; 6] =
    [".git", ".hg", ".jj", ".DS_Store", "mutants.out", "mutants.out.old"];

/// Reads every file that git would not ignore, in the workspace and in its path dependencies.
pub fn scan(workspace: &Workspace) -> Result<Source> {
    let paths = Paths::new(workspace);
    std::thread::scope(|scope| {
        let toolchain = scope.spawn(|| CargoConfig::load()?.toolchain());
        let read_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut source = Source { read_at, ..Source::default() };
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
            let files = files_under(&paths, &directory);
            for (name, path) in &files {
                add_file(&mut source, name, path)?;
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
        add_files(&mut source, workspace, ALWAYS)?;
        source.toolchain =
            toolchain.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(source)
    })
}

/// Like [`scan`], and also reads the files of `stored` that git ignores.
pub fn scan_again(workspace: &Workspace, stored: &Source) -> Result<Source> {
    let mut source = scan(workspace)?;
    add_files(&mut source, workspace, stored.hashes.keys())?;
    Ok(source)
}

/// Reads those of `files` that exist and that `source` lacks.
pub fn add_files(
    source: &mut Source,
    workspace: &Workspace,
    files: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<()> {
    let root = workspace.root().as_std_path();
    files
        .into_iter()
        .try_for_each(|file| add_file(source, file.as_ref(), &root.join(file.as_ref())))
}

fn add_file(source: &mut Source, name: &str, path: &Path) -> Result<()> {
    if source.hashes.contains_key(name) || !path.is_file() {
        return Ok(());
    }
    match fs_err::File::open(path).and_then(|file| insert(source, name, BufReader::new(file))) {
        // It has just gone, or no test could read it either.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            Ok(())
        }
        other => Ok(other?),
    }
}

/// `current`, but with other contents for some files, or without them.
pub fn with_older_files(current: &Source, older: Vec<(String, Option<Vec<u8>>)>) -> Result<Source> {
    let mut source = current.clone();
    for (path, bytes) in older {
        source.hashes.remove(&path);
        source.texts.remove(&path);
        bytes.into_iter().try_for_each(|bytes| insert(&mut source, &path, &bytes[..]))?;
    }
    Ok(source)
}

/// Only what is parsed is held in memory, as a data file can be of any size.
fn insert(source: &mut Source, path: &str, mut contents: impl BufRead) -> io::Result<()> {
    if store::is_store(contents.fill_buf()?) {
        return Ok(());
    }
    let mut bytes = Vec::new();
    if matches!(Utf8Path::new(path).extension(), Some("rs" | "toml" | "lock")) {
        contents.read_to_end(&mut bytes)?;
        // Neither rustc nor TOML tells the two line endings apart.
        let text = io::read_to_string(text::decode(&bytes[..])).ok();
        source.texts.extend(text.map(|text| (path.to_owned(), text.replace("\r\n", "\n"))));
    }
    source.hashes.insert(path.to_owned(), text::digest_all(bytes.chain(contents))?);
    Ok(())
}

/// The files by name. A `.gitignore` above the directory does not count: it may be another project's.
fn files_under(paths: &Paths, directory: &str) -> BTreeMap<String, PathBuf> {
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
    let files = walker
        .build()
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let named = files.filter_map(|entry| {
        let name =
            text::name_of(entry.path().strip_prefix(&top).ok()?.as_os_str().as_encoded_bytes());
        Some((normalized(&Utf8Path::new(directory).join(name)), entry.into_path()))
    });
    named.collect()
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
