//! The user's key, and files that only its holder can read.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::side_file;
use crate::error::{Error, Result};
use crate::events;
use crate::model::Key;
use crate::platform::{self, shim};

const VARIABLE: &str = "COVREL_KEY";

/// `COVREL_KEY`, or else a random key that is made once for each user.
pub fn key() -> &'static Key {
    static KEY: OnceLock<Key> = OnceLock::new();
    KEY.get_or_init(|| {
        // GitHub gives the jobs of forks an empty value in the place of a secret.
        let given = std::env::var_os(VARIABLE).filter(|secret| !secret.is_empty());
        let secret = given.map_or_else(users_secret, |secret| Ok(secret.into_encoded_bytes()));
        let secret = secret.unwrap_or_else(|error| {
            events::warn(format!(
                "there is nowhere to keep a key, so tests that read variables or untracked files \
                 will run each time; set {VARIABLE} to a long random text: {error}"
            ));
            random().to_vec()
        });
        Key::from_secret(secret.trim_ascii())
    })
}

pub fn random() -> [u8; 32] {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the system has a source of random numbers");
    bytes
}

/// Reads the user's key file, and creates it on first use. The file lies outside cargo's home and the
/// target directory, because CI caches upload those.
fn users_secret() -> io::Result<Vec<u8>> {
    let no_home = || io::Error::other("the home directory is not known");
    let directory = state_directory().ok_or_else(no_home)?;
    let path = directory.join("key");
    if !path.exists() {
        fs_err::create_dir_all(&directory)?;
        // Only its owner can read a temporary file.
        let mut file = tempfile::NamedTempFile::new_in(&directory)?;
        writeln!(file, "{}", blake3::Hash::from(random()).to_hex())?;
        // If another command was quicker, its key is the one to use.
        let _ = file.persist_noclobber(&path);
    }
    let secret = fs_err::read(&path)?;
    if secret.trim_ascii().is_empty() {
        return Err(io::Error::other(format!("`{}` is empty", path.display())));
    }
    Ok(secret)
}

/// The directory for our per-user state.
/// <https://specifications.freedesktop.org/basedir/latest/#variables>
pub(super) fn state_directory() -> Option<PathBuf> {
    let named = std::env::var_os(platform::STATE_DIRECTORY_VARIABLE).map(PathBuf::from);
    let named = named.filter(|path| path.is_absolute());
    let state_home = named.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    Some(state_home.join("cargo-covrel"))
}

/// Saves `value` encrypted with the user's key. Use this for a cache that holds plain digests of
/// private values.
pub fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut bytes = postcard::to_allocvec(value).map_err(Error::unfinished)?;
    // The tag lets `load` check the key, and gives different contents different key streams.
    let tag = key().derive("a cache's tag", &bytes);
    shim::mask(&key().derive("a cache", &tag), &mut bytes);
    fs_err::create_dir_all(path.with_file_name(""))?;
    side_file::save(path, &(tag, serde_bytes::ByteBuf::from(bytes)))
}

/// `None` if the file is missing, damaged, or was saved with another key.
pub fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let (tag, mut bytes): ([u8; 32], serde_bytes::ByteBuf) = side_file::load(path)?;
    shim::mask(&key().derive("a cache", &tag), &mut bytes);
    if key().derive("a cache's tag", &bytes) != tag {
        events::debug(format!("`{}` is damaged, or was saved with another key", path.display()));
        return None;
    }
    postcard::from_bytes(&bytes).ok()
}
