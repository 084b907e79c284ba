//! A digest of all that a scope is worked out from, so that a saved one is never out of date.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use md5::{Digest, Md5};

use super::Context;
use crate::error::Result;
use crate::toolchain::cargo_config::CargoConfig;

/// They change what is compiled, and are in no file.
const VARIABLES: [&str; 4] =
    ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CARGO_BUILD_TARGET", "RUSTUP_TOOLCHAIN"];

/// `store` is left out, since saving the scope changes it.
pub fn of(context: &Context<'_>, store: &Path) -> Result<String> {
    let Context { workspace, request, definition, entities, .. } = *context;
    let variables = VARIABLES.map(|name| std::env::var(name).ok());
    let inputs = (env!("CARGO_PKG_VERSION"), definition.keys, request, entities, variables);
    let mut digest = Md5::new();
    digest.update(serde_json::to_vec(&inputs).expect("the model serializes"));

    // Cargo.lock stands for the packages that come from a registry or from git.
    let all = workspace.all_packages(&CargoConfig::load()?)?;
    let local: Vec<_> = all.iter().filter(|package| package.source.is_none()).collect();
    let mut roots = vec![PathBuf::from(workspace.root())];
    roots.extend(local.iter().filter_map(|package| Some(package.manifest_path.parent()?.into())));
    let places = context.functions().iter().flat_map(|function| &function.place);
    let words = definition.workload().iter().flat_map(|command| &command.get_ref().0);
    let named: BTreeSet<&str> = places.map(|p| &*p.path).chain(words.map(String::as_str)).collect();
    let named = named.into_iter().map(|path| workspace.root().as_std_path().join(path));
    roots.extend(named.filter(|path| path.is_file()));
    // There is no telling which other files a workload or a build script reads.
    let reads_any = !definition.workload().is_empty()
        || local.iter().flat_map(|package| &package.targets).any(|t| t.is_custom_build());

    let skipped =
        [store, workspace.target_dir().as_std_path()].map(|path| path.canonicalize().ok());
    for file in files_under(roots, &skipped) {
        let is_source = file.extension().is_some_and(|end| end == "rs")
            || ["Cargo.toml", "Cargo.lock", "config.toml"].iter().any(|name| file.ends_with(name));
        let state = match file.metadata() {
            Ok(_) if is_source => fs_err::read(&file)?,
            Ok(about) if reads_any => format!("{} {:?}", about.len(), about.modified()?).into(),
            _ => continue,
        };
        digest.update(format!("{file:?} {}", state.len()));
        digest.update(state);
    }
    Ok(format!("{:032x}", u128::from_le_bytes(digest.finalize().into())))
}

/// Leaves out hidden directories other than cargo's, and those marked as caches.
fn files_under(mut pending: Vec<PathBuf>, skipped: &[Option<PathBuf>]) -> BTreeSet<PathBuf> {
    let (mut files, mut seen) = (BTreeSet::new(), BTreeSet::from_iter(skipped.iter().cloned()));
    while let Some(path) = pending.pop() {
        let Ok(real) = path.canonicalize() else { continue };
        if !seen.insert(Some(real.clone())) {
            continue;
        } else if real.is_file() {
            files.insert(real);
        } else if !real.join("CACHEDIR.TAG").exists() {
            let entries = fs_err::read_dir(real).into_iter().flatten().flatten();
            pending.extend(entries.map(|entry| entry.path()).filter(|path| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                !name.starts_with('.') || name == ".cargo" || path.is_file()
            }));
        }
    }
    files
}
