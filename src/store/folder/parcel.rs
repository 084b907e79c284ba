//! The file of one parcel: a preamble, a head, and then compressed blocks.
//!
//! The file is named by a digest of its bytes. The head and each block have digests of their own, so
//! that they can be read without the rest.

use std::fmt::{self, Display};
use std::io::{self, Read, Seek, SeekFrom, Write};

use camino::{Utf8Path, Utf8PathBuf};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::likeness::Likeness;
use crate::error::Result;
use crate::model::{PARCEL_ENDING, digest};
use crate::store::{FORMAT, parts};
use crate::{events, limits};

const MAGIC: [u8; 12] = *b"covrel-pass\n";
/// The magic, the format, the length of the head, and the head's digest.
const PREAMBLE: usize = MAGIC.len() + 4 + 4 + 8;
/// Starts the name of a file that is still being written.
pub const DRAFT: &str = ".covrel-draft-";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ParcelId(#[serde(with = "postcard::fixint::le")] pub(super) u128);

impl ParcelId {
    pub fn of_file(path: &Utf8Path) -> Option<Self> {
        let digits = path.file_name()?.strip_suffix(PARCEL_ENDING).filter(|hex| hex.len() == 32)?;
        u128::from_str_radix(digits, 16).ok().map(Self)
    }
}

/// Why a file cannot be used as a parcel.
#[derive(Debug)]
pub enum Flaw {
    Damaged,
    OtherFormat(i32),
    Unreadable(io::Error),
}

impl From<io::Error> for Flaw {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Damaged,
            _ => Self::Unreadable(error),
        }
    }
}

impl Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damaged => f.write_str("is cut or damaged"),
            Self::OtherFormat(format) if *format > FORMAT => f.write_str("is from a newer release"),
            Self::OtherFormat(_) => f.write_str("is from an older release"),
            Self::Unreadable(error) => write!(f, "cannot be read: {error}"),
        }
    }
}

/// What can be known of a parcel without reading all of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ParcelHead {
    /// When it was written, in milliseconds since 1970.
    pub at: u64,
    pub likeness: Likeness,
    pub has_collection: bool,
    /// The parcels of the same source that its job had read.
    pub parents: Vec<ParcelId>,
    /// The parcels that hold some of its pieces.
    pub sources: Vec<ParcelId>,
    /// The list of its [`Piece`]s. This is the last block.
    pub index: Block,
    /// The logs of the failures of its job, if that had any.
    pub failures: Option<Block>,
}

/// Compressed bytes, by their place after the head.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Block {
    start: u64,
    length: u64,
    #[serde(with = "postcard::fixint::le")]
    digest: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Piece {
    pub name: String,
    /// Two pieces with one name and one id say the same.
    pub id: u64,
    /// The parcel that has the block, or `None` if that is the one whose index this is.
    pub holder: Option<ParcelId>,
    pub block: Block,
}

pub struct Parcel {
    pub id: ParcelId,
    pub path: Utf8PathBuf,
    pub head: ParcelHead,
    pub size: u64,
    blocks_start: u64,
}

impl Parcel {
    /// Opens a parcel, and reads only its head.
    pub fn open(id: ParcelId, path: &Utf8Path) -> Result<Self, Flaw> {
        let mut file = fs_err::File::open(path)?;
        if read_array(&mut file)? != MAGIC {
            return Err(Flaw::Damaged);
        }
        let format = i32::from_le_bytes(read_array(&mut file)?);
        if format != FORMAT {
            return Err(Flaw::OtherFormat(format));
        }
        let head_length = u64::from(u32::from_le_bytes(read_array(&mut file)?));
        let head_digest = u64::from_le_bytes(read_array(&mut file)?);
        let head = read_checked(&file, head_length, head_digest)?;
        let head: ParcelHead = postcard::from_bytes(&head).map_err(|_| Flaw::Damaged)?;
        let blocks_start = PREAMBLE as u64 + head_length;
        let size = file.metadata()?.len();
        if size != blocks_start.saturating_add(head.index.start).saturating_add(head.index.length) {
            return Err(Flaw::Damaged);
        }
        Ok(Self { id, path: path.to_owned(), head, size, blocks_start })
    }

    /// Checks the whole file against its name.
    pub fn verify(&self) -> Result<(), Flaw> {
        let is_whole = xxh3_128(&fs_err::read(&self.path)?) == self.id.0;
        if is_whole { Ok(()) } else { Err(Flaw::Damaged) }
    }

    /// Turns an error about this parcel into a line in the debug log. It only makes more tests run.
    pub fn survive<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        events::survive(format_args!("use `{}`", self.path), result)
    }

    pub fn pieces(&self) -> Result<Vec<Piece>, Flaw> {
        self.decode(self.head.index)
    }

    pub fn decode<T: DeserializeOwned>(&self, block: Block) -> Result<T, Flaw> {
        postcard::from_bytes(&self.read(block)?).map_err(|_| Flaw::Damaged)
    }

    pub fn read(&self, block: Block) -> Result<Vec<u8>, Flaw> {
        let mut file = fs_err::File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.blocks_start.saturating_add(block.start)))?;
        let packed = read_checked(&file, block.length, block.digest)?;
        let most = limits::STORE_ALLOWANCE + block.length * limits::STORE_EXPANSION;
        match zstd::zstd_safe::get_frame_content_size(&packed) {
            Ok(Some(size)) if size <= most => {
                zstd::bulk::decompress(&packed, size as usize).map_err(|_| Flaw::Damaged)
            }
            _ => Err(Flaw::Damaged),
        }
    }
}

fn read_array<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn read_checked(file: impl Read, length: u64, expected: u64) -> Result<Vec<u8>, Flaw> {
    let mut bytes = Vec::new();
    file.take(length).read_to_end(&mut bytes)?;
    if digest(&bytes) == expected { Ok(bytes) } else { Err(Flaw::Damaged) }
}

/// The blocks of a parcel that is being made.
#[derive(Default)]
pub struct ParcelDraft(Vec<u8>);

impl ParcelDraft {
    pub fn add(&mut self, bytes: &[u8]) -> Block {
        let packed = parts::compress(bytes);
        let start = self.0.len() as u64;
        self.0.extend(&packed);
        Block { start, length: packed.len() as u64, digest: digest(&packed) }
    }

    /// Writes the file, which appears whole or not at all. Returns its id and its size.
    pub fn save(self, head: &ParcelHead, folder: &Utf8Path) -> Result<(ParcelId, usize)> {
        let head = parts::postcard(head);
        let mut bytes = MAGIC.to_vec();
        bytes.extend(FORMAT.to_le_bytes());
        bytes.extend((head.len() as u32).to_le_bytes());
        bytes.extend(digest(&head).to_le_bytes());
        bytes.extend(head);
        bytes.extend(self.0);
        let id = ParcelId(xxh3_128(&bytes));

        fs_err::create_dir_all(folder)?;
        // Other users must be able to read it, which a temporary file's own mode forbids.
        let create = |path: &std::path::Path| fs_err::File::create_new(path);
        let mut file = tempfile::Builder::new().prefix(DRAFT).make_in(folder, create)?;
        file.write_all(&bytes)?;
        let name = format!("{:032x}{PARCEL_ENDING}", id.0);
        file.persist(folder.join(name)).map_err(io::Error::from)?;
        Ok((id, bytes.len()))
    }
}
