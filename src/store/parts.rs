//! What the store's file holds: named parts, each compressed, and each with a digest of its contents.
//!
//! SQLite does not notice a flipped bit, and one in its own pages can make a row vanish. So we check
//! each part as we unpack it, and one more row holds a checksum of the list of parts.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use rusqlite::{Connection, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::StoreError;
use crate::limits;
use crate::model::digest;

pub const SCHEMA: &str = "CREATE TABLE parts (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, digest INTEGER NOT NULL, data BLOB NOT NULL
) STRICT";

/// The row whose digest is that of the list of all others.
const CHECKSUM: &str = "checksum";
const CHECKSUM_ID: i64 = 0;

/// The magic number of a frame that zstd skips: RFC 8878, section 3.1.2.
const SKIPPABLE_FRAME: u32 = 0x184d_2a50;

/// A store in memory. Changes reach the file through [`Self::save`], which writes only those.
#[derive(Clone, Default)]
pub struct Parts {
    parts: BTreeMap<String, StoredPart>,
    /// The rows that are to go.
    removed: Vec<i64>,
}

#[derive(Clone)]
struct StoredPart {
    /// The id of its row, which it gets when it is first saved.
    id: Option<i64>,
    digest: u64,
    contents: PartContents,
}

#[derive(Clone)]
enum PartContents {
    NotRead,
    Compressed(Arc<[u8]>),
    Changed(Arc<[u8]>),
}

impl Parts {
    /// Reads the list of all parts, and the contents of those that are `wanted`.
    pub fn read(
        connection: &Connection,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Self, StoreError> {
        let mut parts = Self::default();
        let mut checksum = None;
        let mut list = connection.prepare("SELECT id, name, digest FROM parts")?;
        for row in list.query_map([], |row| <(i64, String, i64)>::try_from(row))? {
            let (id, name, digest) = row?;
            let digest = digest.cast_unsigned();
            if id == CHECKSUM_ID && name == CHECKSUM {
                checksum = Some(digest);
            } else {
                let part = StoredPart { id: Some(id), digest, contents: PartContents::NotRead };
                parts.parts.insert(name, part);
            }
        }
        if checksum != Some(parts.checksum()) {
            return Err(StoreError::damaged("the list of its parts is not as it was written"));
        }

        let mut allowance = allowance(connection)?;
        let mut query = connection.prepare("SELECT data FROM parts WHERE id = ?")?;
        for (name, part) in parts.parts.iter_mut().filter(|(name, _)| wanted(name)) {
            let data: Arc<[u8]> = query.query_one([part.id], |row| row.get(0))?;
            let size = unpacked_size(name, &data)?;
            allowance = allowance.checked_sub(size).ok_or(StoreError::Swollen)?;
            part.contents = PartContents::Compressed(data);
        }
        Ok(parts)
    }

    pub fn save(&self, connection: &Connection) -> Result<(), StoreError> {
        let mut delete = connection.prepare("DELETE FROM parts WHERE id = ?")?;
        for id in &self.removed {
            delete.execute([id])?;
        }
        let changed = self.parts.par_iter().filter_map(|(name, part)| match &part.contents {
            PartContents::Changed(bytes) => Some((name, part, compress(bytes))),
            _ => None,
        });
        let mut changed: Vec<_> = changed.collect();
        // A new row gets the id after the highest, which must not be that of a row still to be replaced.
        // https://www.sqlite.org/autoinc.html
        changed.sort_by_key(|(_, part, _)| part.id.is_none());
        let mut put = connection.prepare("INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?)")?;
        put.execute(params![CHECKSUM_ID, CHECKSUM, self.checksum().cast_signed(), [0u8; 0]])?;
        for (name, part, data) in changed {
            put.execute(params![part.id, name, part.digest.cast_signed(), data])?;
        }
        Ok(())
    }

    fn checksum(&self) -> u64 {
        self.digest_under("")
    }

    /// A digest of all parts whose names start with `prefix`.
    pub fn digest_under(&self, prefix: &str) -> u64 {
        let parts = self.under(prefix);
        let digests = parts.map(|(name, part)| xxh3_64_with_seed(name.as_bytes(), part.digest));
        digests.fold(digest(prefix), u64::wrapping_add)
    }

    fn under<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a String, &'a StoredPart)> {
        let from_prefix = self.parts.range(prefix.to_owned()..);
        from_prefix.take_while(move |(name, _)| name.starts_with(prefix))
    }

    /// The rest of each name that starts with `prefix`, in order.
    pub fn names_under(&self, prefix: &str) -> Vec<&str> {
        self.under(prefix).map(|(name, _)| &name[prefix.len()..]).collect()
    }

    /// Unpacks and checks a part. Returns `None` if there is no such part.
    pub fn bytes(&self, name: &str) -> Result<Option<Cow<'_, [u8]>>, StoreError> {
        let Some(part) = self.parts.get(name) else { return Ok(None) };
        let data = match &part.contents {
            PartContents::Changed(bytes) => return Ok(Some(Cow::Borrowed(bytes))),
            PartContents::Compressed(data) => data,
            PartContents::NotRead => {
                unreachable!("`{name}` was not among the parts that were wanted")
            }
        };
        match zstd::bulk::decompress(data, unpacked_size(name, data)? as usize) {
            Ok(bytes) if digest(&bytes) == part.digest => Ok(Some(Cow::Owned(bytes))),
            _ => Err(not_as_written(name)),
        }
    }

    /// Decodes a part that is in postcard's format.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StoreError> {
        let decode =
            |bytes: Cow<'_, [u8]>| postcard::from_bytes(&bytes).map_err(StoreError::damaged);
        self.bytes(name)?.map(decode).transpose()
    }

    pub fn get_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StoreError> {
        let decode =
            |bytes: Cow<'_, [u8]>| serde_json::from_slice(&bytes).map_err(StoreError::damaged);
        self.bytes(name)?.map(decode).transpose()
    }

    /// Adds or replaces a part. One whose contents are the same is not written again.
    pub fn put(&mut self, name: String, bytes: Vec<u8>) {
        let digest = digest(&bytes);
        let earlier = self.parts.get(&name);
        if earlier.is_none_or(|part| part.digest != digest) {
            let id = earlier.and_then(|part| part.id);
            self.parts.insert(
                name,
                StoredPart { id, digest, contents: PartContents::Changed(bytes.into()) },
            );
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.removed.extend(self.parts.remove(name).and_then(|part| part.id));
    }

    pub fn remove_where(&mut self, is_gone: impl Fn(&str) -> bool) {
        let gone = self.parts.extract_if(.., |name, _| is_gone(name));
        self.removed.extend(gone.filter_map(|(_, part)| part.id));
    }

    /// Leaves exactly these parts under `prefix`. Those that were there already are not written again.
    pub fn replace_under(&mut self, prefix: &str, parts: BTreeMap<String, Vec<u8>>) {
        self.remove_where(|name| {
            name.strip_prefix(prefix).is_some_and(|rest| !parts.contains_key(rest))
        });
        for (name, bytes) in parts {
            self.put(format!("{prefix}{name}"), bytes);
        }
    }
}

pub fn postcard(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("the model serializes")
}

/// Encodes a value whose serialized form leaves fields out, which postcard could not read back.
pub fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the model serializes")
}

/// How many bytes may be unpacked from a store.
pub fn allowance(connection: &Connection) -> Result<u64, StoreError> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    let size = u64::from(pragma("page_count")?) * u64::from(pragma("page_size")?);
    Ok(limits::STORE_ALLOWANCE + size * limits::STORE_EXPANSION)
}

fn unpacked_size(name: &str, data: &[u8]) -> Result<u64, StoreError> {
    let size = zstd::zstd_safe::get_frame_content_size(data);
    size.ok().flatten().ok_or_else(|| not_as_written(name))
}

fn not_as_written(name: &str) -> StoreError {
    StoreError::damaged(format!("its part `{name}` is not as it was written"))
}

pub fn compress(bytes: &[u8]) -> Vec<u8> {
    let compressed = zstd::bulk::compress(bytes, zstd::DEFAULT_COMPRESSION_LEVEL);
    let mut data = compressed.expect("compressing into memory cannot fail");
    // However alike its tests are, a store that we write must stay within the limit on unpacking.
    let padding = (bytes.len() / limits::STORE_EXPANSION as usize).saturating_sub(data.len());
    if padding > 0 {
        data.extend([SKIPPABLE_FRAME, padding as u32].map(u32::to_le_bytes).as_flattened());
        data.resize(data.len() + padding, 0);
    }
    data
}
