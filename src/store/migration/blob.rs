//! How formats 1 and 2 encoded values in their columns: JSON and blocks of spectra, under zstd.

use std::collections::BTreeMap;
use std::io::Read;

use rusqlite::{Connection, Params};
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use crate::model::{Coverage, Entity, Spectrum};
use crate::store::{StoreError, matrix, parts};

/// How many more bytes may be unpacked from one store.
pub struct Allowance(u64);

/// The list of one kind of entity, and the blocks of spectra over it.
pub struct PackedKind {
    pub names: Vec<u8>,
    blocks: Vec<Vec<u8>>,
}

impl Allowance {
    pub fn of(connection: &Connection) -> Result<Self, StoreError> {
        parts::allowance(connection).map(Self)
    }

    pub fn value<T: DeserializeOwned>(&mut self, blob: &[u8]) -> Result<T, StoreError> {
        serde_json::from_slice(&self.decompress(blob)?).map_err(StoreError::damaged)
    }

    /// Unpacks one spectrum for each of so many `tests`, over so many `entities`.
    pub fn spectra(
        &mut self,
        packed: &PackedKind,
        entities: usize,
        tests: usize,
    ) -> Result<Vec<Option<Spectrum>>, StoreError> {
        let mut spectra = Vec::with_capacity(tests);
        for block in &packed.blocks {
            spectra.extend(matrix::decode(&self.decompress(block)?, entities)?);
        }
        if spectra.len() != tests {
            return Err(StoreError::damaged("its spectra do not match its tests"));
        }
        Ok(spectra)
    }

    /// Unpacks the coverage of each kind, sorted by kind.
    pub fn coverage(
        &mut self,
        kinds: BTreeMap<String, PackedKind>,
        tests: usize,
    ) -> Result<Vec<Coverage>, StoreError> {
        let mut by_kind = Vec::new();
        for (kind, packed) in kinds {
            let entities: Vec<Entity> = self.value(&packed.names)?;
            let spectra = self.spectra(&packed, entities.len(), tests)?;
            by_kind.push(Coverage { kind: variant(kind)?, entities, spectra });
        }
        by_kind.sort_by_key(|coverage| coverage.kind);
        Ok(by_kind)
    }

    pub fn decompress(&mut self, blob: &[u8]) -> Result<Vec<u8>, StoreError> {
        let decoder = zstd::Decoder::with_buffer(blob).map_err(StoreError::damaged)?;
        let mut bytes = Vec::new();
        // One byte more than is allowed shows that there is too much.
        let length = decoder
            .take(self.0.saturating_add(1))
            .read_to_end(&mut bytes)
            .map_err(StoreError::damaged)?;
        self.0 = self.0.checked_sub(length as u64).ok_or(StoreError::Swollen)?;
        Ok(bytes)
    }
}

/// Reads the packed coverage of each kind. Both queries must give the name of a kind, and a value.
pub fn kinds(
    connection: &Connection,
    entities: &str,
    spectra: &str,
    keys: impl Params + Copy,
) -> Result<BTreeMap<String, PackedKind>, StoreError> {
    let rows = |query| -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let mut query = connection.prepare(query)?;
        query.query_and_then(keys, |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
    };
    let mut kinds = BTreeMap::new();
    for (kind, names) in rows(entities)? {
        kinds.insert(kind, PackedKind { names, blocks: Vec::new() });
    }
    for (kind, block) in rows(spectra)? {
        kinds.entry(kind).and_modify(|packed| packed.blocks.push(block));
    }
    Ok(kinds)
}

/// The variant of an enum that serde knows by this name.
pub fn variant<T: DeserializeOwned>(name: String) -> Result<T, StoreError> {
    T::deserialize(name.into_deserializer())
        .map_err(|error: value::Error| StoreError::damaged(error))
}
