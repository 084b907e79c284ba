//! The worktrees of one repository share their passes.
//!
//! Each has a store of its own, and takes in what the others have learned. The main worktree's store
//! is simply read. A linked worktree can be removed at any time, so it also leaves its records in the
//! repository's `.git` directory. A repository without linked worktrees gets no such file.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use super::parts::{self, Parts};
use super::{Store, logs};
use crate::error::Result;
use crate::passes::log::Logs;
use crate::toolchain::output_file;
use crate::toolchain::paths::canonical;
use crate::toolchain::tracking::Worktree;
use crate::{events, text};

/// This prefix is followed by a digest of another store's path. The part has a digest of each of
/// that store's logs, as they were last taken in.
const TAKEN_IN: &str = "taken-in/";

/// The file in the shared directory that has the records of linked worktrees.
const SHARED_STORE: &str = "passes.db";
/// The file there that has the path of the main worktree's store, if that is not in the usual
/// place.
const MAIN_STORE: &str = "main-store";

pub struct Sharing {
    store: Store,
    /// The shared directory, in `.git`. A repository can hold several workspaces, and each has its
    /// own.
    directory: Utf8PathBuf,
    is_linked: bool,
    usual_main_store: Utf8PathBuf,
}

impl Sharing {
    /// `store` is the default one of the workspace at `root`. Returns `None` outside a repository.
    pub fn find(root: &Utf8Path, store: Store) -> Option<Self> {
        let Worktree { common, is_linked, prefix } = Worktree::around(root)?;
        Some(Self {
            store,
            directory: common.join("covrel").join(&text::digest(&prefix)[..8]),
            is_linked,
            usual_main_store: common.with_file_name(prefix).join("target/covrel/store.db"),
        })
    }

    /// The store that linked worktrees write to, if one has.
    pub fn shared_store(&self) -> Option<Utf8PathBuf> {
        Some(self.directory.join(SHARED_STORE)).filter(|path| path.exists())
    }

    /// The store of the main worktree, if this is a linked one and there is such a store.
    pub fn main_store(&self) -> Option<Utf8PathBuf> {
        let named = fs_err::read_to_string(self.directory.join(MAIN_STORE)).map(Utf8PathBuf::from);
        let path = named.unwrap_or_else(|_| self.usual_main_store.clone());
        let is_another = self.is_linked && canonical(&path) != canonical(self.store.path());
        (is_another && path.exists()).then_some(path)
    }

    /// Copies what the other worktrees have learned into our store.
    pub fn take_in(&self) {
        for path in self.main_store().into_iter().chain(self.shared_store()) {
            if let Err(error) = self.take_in_from(&Store::new(path)) {
                events::warn(format!("the passes of other worktrees do not count here: {error}"));
            }
        }
    }

    fn take_in_from(&self, other: &Store) -> Result<()> {
        let part = format!("{TAKEN_IN}{}", text::digest(other.path().as_str()));
        let known = self.store.read(&|name| name == part)?.get(&part);
        let known: BTreeMap<String, u64> = self.store.attach(known)?.unwrap_or_default();
        // The list of parts alone shows whether there is anything new.
        if log_digests(&other.read(&|_| false)?) == known {
            return Ok(());
        }
        let theirs = other.read(&|name| name.starts_with(logs::LOG))?;
        let digests = log_digests(&theirs);
        let mut new = Logs::new();
        for (binary, digest) in &digests {
            if known.get(binary) != Some(digest) {
                new.insert(binary.clone(), other.attach(logs::read(&theirs, binary))?.log);
            }
        }
        self.store.change(|parts| {
            parts.put(part, parts::postcard(&digests));
            logs::add(parts, &new)
        })
    }

    /// Lets the other worktrees find `records`, which our store has just been given.
    pub fn give_out(&self, records: &Logs) {
        if !self.is_linked {
            self.name_main_store();
        } else if let Err(error) = self.write_shared_store(records) {
            events::warn(format!("other worktrees will not learn of this run: {error}"));
        }
    }

    fn write_shared_store(&self, records: &Logs) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        Store::new(self.directory.join(SHARED_STORE)).change(|parts| {
            logs::add(parts, records)?;
            logs::prune_unused(parts, records)
        })
    }

    /// Tells linked worktrees where the main store is, unless they would find it anyway.
    fn name_main_store(&self) {
        let pointer = self.directory.join(MAIN_STORE);
        let path = canonical(self.store.path());
        let named = fs_err::read_to_string(&pointer).map(Utf8PathBuf::from);
        if named.unwrap_or_else(|_| canonical(&self.usual_main_store)) != path {
            // A repository may be mounted read-only, and most have no other worktree.
            let written = output_file::replace(&pointer, |out| write!(out, "{path}"));
            events::survive("tell other worktrees where the store is", written);
        }
    }
}

fn log_digests(parts: &Parts) -> BTreeMap<String, u64> {
    let mut digests = BTreeMap::new();
    for binary in logs::binaries(parts) {
        let digest = parts.digest_under(&logs::prefix_of(&binary));
        digests.insert(binary, digest);
    }
    digests
}
