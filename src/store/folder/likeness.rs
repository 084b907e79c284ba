//! A sketch of a job, by which two jobs can be compared without their source.

use serde::{Deserialize, Serialize};

use crate::model::{Key, Request, SourceTree, digest};
use crate::store::parts;

/// The files of a source are spread over this many bytes.
const BUCKETS: usize = 512;

/// What a job builds, and from what source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Likeness {
    /// A digest of the compiler, the features, the profile and the platform.
    compilation: u64,
    /// A digest of the build's flags, with its packages, targets and filters.
    request: u64,
    /// Each byte is a sum of digests of some files, so an edit to one file changes one byte at most.
    #[serde(with = "serde_bytes")]
    files: Vec<u8>,
    /// The sum of the digests of all files.
    source: u64,
}

impl Likeness {
    pub fn new(request: &Request, source: &SourceTree, key: &Key) -> Self {
        // A parcel can be read by others, so no plain digest of a private value may go into it.
        let safe = |name: &str, text: &str, is_private: bool| {
            if is_private && !Key::is_sealed(text) {
                key.seal_text(name, text)
            } else {
                text.to_owned()
            }
        };
        let mut files = vec![0u8; BUCKETS];
        let mut sum = 0u64;
        for (path, hash) in &source.hashes {
            let file = digest(format!("{path} {}", safe(path, hash, source.is_private(path))));
            let bucket = &mut files[(digest(path) % BUCKETS as u64) as usize];
            *bucket = bucket.wrapping_add(file as u8);
            sum = sum.wrapping_add(file);
        }
        let toolchain = safe("", &source.toolchain, source.has_private_flags);
        let Request { build, filter, .. } = request;
        Self {
            compilation: digest(parts::json(&(toolchain, build.compilation.shown()))),
            request: digest(parts::json(&(build, filter))),
            files,
            source: sum,
        }
    }

    pub fn has_source_of(&self, other: &Self) -> bool {
        self.compilation == other.compilation && self.source == other.source
    }

    pub fn has_request_of(&self, other: &Self) -> bool {
        self.request == other.request
    }

    /// A key that sorts the nearest first: the same compilation, then the fewest edited files.
    pub fn distance(&self, other: &Self) -> (bool, usize, bool) {
        let files = self.files.iter().zip(&other.files).filter(|(a, b)| a != b).count();
        (self.compilation != other.compilation, files, self.source != other.source)
    }
}
