//! A folder of passes, which jobs share. docs/ci.md describes it to users.
//!
//! A job adds one file, a *parcel*. That stands for all that the job knew of its source: the passes that
//! held, a witness for each binary, and the collection without its texts. So a later job reads only the
//! few parcels whose source is nearest to its own, however many there are, and the failures of all.
//!
//! A parcel consists of *pieces*. One that an earlier parcel of the folder has is not written again.

mod choice;
mod export;
mod import;
mod likeness;
mod parcel;
mod prune;

use std::io::ErrorKind;

use camino::{Utf8Path, Utf8PathBuf};
pub use export::Offer;
pub use likeness::Likeness;
use parcel::{Flaw, Parcel, ParcelId};
pub use prune::{PruneLimits, prune};

use crate::error::{Error, Result};

// The names of pieces. A test binary's id follows the first two, and the name of a part the next two.
const RECORDS: &str = "records/";
const WITNESS: &str = "witness/";
/// A part of the store that a witness names.
const NAMED: &str = "named/";
const COLLECTION: &str = "collection/";
const LABEL: &str = "label";
/// The paths of the files whose texts the collection had.
const TEXTS: &str = "texts";

/// The folders that a command was given.
#[derive(Clone, Default)]
pub struct Folders {
    /// The folder that is read, and that new passes are added to.
    pub shared: Option<Utf8PathBuf>,
    pub read_only: Vec<Utf8PathBuf>,
}

impl Folders {
    pub fn all(&self) -> impl Iterator<Item = &Utf8PathBuf> {
        self.shared.iter().chain(&self.read_only)
    }
}

/// What is in some folders, as far as the head of each file tells.
#[derive(Default)]
struct FolderListing {
    /// The parcels, the latest first.
    parcels: Vec<Parcel>,
    unusable: Vec<(ParcelId, Utf8PathBuf, Flaw)>,
}

impl FolderListing {
    /// A folder that does not exist is empty, as it is after a miss in a CI cache.
    fn of<'a>(folders: impl IntoIterator<Item = &'a Utf8PathBuf>) -> Result<Self> {
        let mut listing = Self::default();
        for folder in folders {
            for path in files_in(folder)? {
                let Some(id) = ParcelId::of_file(&path) else { continue };
                match Parcel::open(id, &path) {
                    Ok(parcel) => listing.parcels.push(parcel),
                    // Another job has just pruned it.
                    Err(_) if !path.exists() => {}
                    Err(flaw) => listing.unusable.push((id, path, flaw)),
                }
            }
        }
        listing.parcels.sort_by_key(|parcel| (std::cmp::Reverse(parcel.head.at), parcel.id));
        listing.parcels.dedup_by_key(|parcel| parcel.id);
        Ok(listing)
    }

    fn find(&self, id: ParcelId) -> Option<&Parcel> {
        self.parcels.iter().find(|parcel| parcel.id == id)
    }
}

fn files_in(folder: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
    match folder.read_dir_utf8() {
        // A name that is not UTF-8 is none of ours.
        Ok(entries) => Ok(entries.flatten().map(camino::Utf8DirEntry::into_path).collect()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(Error::usage(format!("cannot read the passes in `{folder}`: {error}"))
            .hint("name a folder that you may read, or one that does not exist yet")),
    }
}
