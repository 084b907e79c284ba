//! The tests of each binary, kept between commands. Listing starts a binary twice, so we ask again
//! only those that were rebuilt, or whose last listing read something that has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::events;
use crate::llvm::code::PathPrefixes;
use crate::model::{Access, SourceTree};
use crate::passes::Present;
use crate::passes::code::Overrides;
use crate::passes::fact::State;
use crate::passes::variables::is_per_attempt;
use crate::platform::{self, FileVersion};
use crate::toolchain::file_state::is_written_since;
use crate::toolchain::shim::ListingCall;
use crate::toolchain::{linker, observer, secret};

/// What one binary's listing gave, and what it depended on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Listing {
    pub tests: Vec<String>,
    pub overrides: Overrides,
    /// Where nextest has the loader look for shared libraries, in the build's directory.
    pub library_paths: Vec<PathBuf>,
    /// A harness of the user's can make a test of each file in a folder.
    pub files: BTreeMap<PathBuf, Option<FileVersion>>,
    pub variables: BTreeMap<String, State>,
    /// See [`Listings::context`]. `None` if we may not have seen all that the listing depends on.
    context: Option<u64>,
}

impl Listing {
    /// Whether we have seen all that it depends on.
    pub fn is_known(&self) -> bool {
        self.context.is_some()
    }
}

pub struct Listings {
    /// `None` if nothing is to be kept.
    file: Option<Utf8PathBuf>,
    /// A digest of all else that decides a listing: flags, manifests and configuration.
    context: u64,
    by_binary: BTreeMap<Utf8PathBuf, Listing>,
}

/// What nextest and the shim have told of one binary.
pub struct Listed<'a> {
    pub binary: &'a Utf8Path,
    /// `None` if a filter rules the whole binary out, so that nextest has not started it.
    pub tests: Option<Vec<String>>,
    pub calls: Vec<&'a ListingCall>,
}

impl Listings {
    pub fn load(file: Option<Utf8PathBuf>, context: u64) -> Self {
        let by_binary = file.as_ref().and_then(|file| secret::load(file.as_ref()));
        Self { file, context, by_binary: by_binary.unwrap_or_default() }
    }

    pub fn get(&self, binary: &Utf8Path) -> Option<&Listing> {
        self.by_binary.get(binary)
    }

    /// Whether listing the binary again would give the same.
    pub fn is_fresh(&self, binary: &Utf8Path, present: &Present) -> bool {
        self.get(binary).is_some_and(|listing| {
            listing.context == Some(self.context)
                && listing.files.iter().all(|(path, then)| platform::file_version(path) == *then)
                && listing
                    .variables
                    .iter()
                    .all(|(name, then)| present.variable_state(name) == *then)
        })
    }

    /// Keeps a binary's tests, with all that listing them has read. `roots` start with the build's `directory`.
    pub fn add(
        &mut self,
        listed: Listed<'_>,
        directory: &Utf8Path,
        roots: &PathPrefixes,
        present: &Present,
        source: &SourceTree,
    ) {
        let Listed { binary, tests, calls } = listed;
        let mut is_known = tests.is_none() || !calls.is_empty();
        let mut listing = Listing { tests: tests.unwrap_or_default(), ..Listing::default() };
        let mut files = BTreeSet::from([binary.as_std_path()]);
        for ListingCall { variables, seen, .. } in calls {
            listing.overrides = Overrides::new(variables, roots);
            let searched =
                variables.get("LD_LIBRARY_PATH").into_iter().flat_map(std::env::split_paths);
            listing.library_paths = searched.filter(|path| path.starts_with(directory)).collect();
            is_known &= seen.as_ref().is_some_and(|seen| seen.hidden.is_none());
            let Some(seen) = seen else { continue };
            if seen.has_only_recorders {
                let abilities =
                    linker::prints(binary.as_ref()).map(|prints| prints.abilities_of_listing());
                is_known &= abilities
                    .is_some_and(|abilities| observer::bypass_by(abilities, seen).is_none());
            }

            let is_users = |name: &&String| {
                !is_per_attempt(name) && !observer::TERMINAL.contains(&name.as_str())
            };
            for name in seen.variables.iter().filter(is_users) {
                listing.variables.insert(name.clone(), present.variable_state(name));
            }
            for (file, used) in &seen.files {
                let existed = used.existed();
                let is_passed_through = !used.asked.contains(&Access::Opened) && file.is_dir();
                let is_loaders_guess = !existed && file.starts_with(directory);
                let is_output = used.asked == [Access::Written].into();
                if is_passed_through || is_loaders_guess || is_output {
                    continue;
                }
                files.insert(file);
                // What was written meanwhile may not be what the listing has read.
                is_known &= file.starts_with(directory)
                    || file.metadata().map_or(!existed, |metadata| {
                        existed && !is_written_since(&metadata, source.scanned_at)
                    });
            }
        }
        let versions =
            files.into_iter().map(|file| (file.to_owned(), platform::file_version(file)));
        listing.files = versions.collect();
        listing.context = is_known.then_some(self.context);
        self.by_binary.insert(binary.to_owned(), listing);
    }

    /// The file has plain digests of variables, so only the user can read it.
    pub fn save(&mut self) {
        if let Some(file) = &self.file {
            self.by_binary.retain(|binary, _| binary.exists());
            events::survive(
                "keep the lists of tests",
                secret::save(file.as_ref(), &self.by_binary),
            );
        }
    }
}
