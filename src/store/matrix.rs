//! Spectra that are kept with their collection: for each kind its entities' names, and blocks of tests.

use super::StoreError;
use super::parts::{self, Parts};
use crate::model::{Coverage, Entity, EntityKind, Spectrum};

/// Neighbouring tests execute much the same code, so their spectra are compressed together.
const SPECTRA_PER_BLOCK: usize = 256;

/// This stands in place of a length, for a spectrum that is unknown.
const UNKNOWN: u32 = u32::MAX;

/// Packs coverage into parts, each with its name within a collection.
pub fn pack(coverage: &Coverage) -> Vec<(String, Vec<u8>)> {
    let kind = coverage.kind;
    let mut packed = Vec::new();
    for (number, block) in coverage.spectra.chunks(SPECTRA_PER_BLOCK).enumerate() {
        packed.push((format!("matrix/{kind}/{number:08}"), encode(block)));
    }
    packed.push((format!("names/{kind}"), parts::json(&coverage.entities)));
    packed
}

pub fn entities(parts: &Parts, prefix: &str, kind: EntityKind) -> Result<Vec<Entity>, StoreError> {
    let entities = parts.get_json(&format!("{prefix}names/{kind}"))?;
    entities.ok_or_else(|| StoreError::damaged(format!("it lacks its {kind} spectra")))
}

pub fn unpack(parts: &Parts, prefix: &str, kind: EntityKind) -> Result<Coverage, StoreError> {
    let entities = entities(parts, prefix, kind)?;
    let blocks = format!("{prefix}matrix/{kind}/");
    let mut spectra = Vec::new();
    for number in parts.names_under(&blocks) {
        let block = parts.bytes(&format!("{blocks}{number}"))?.unwrap_or_default();
        spectra.extend(decode(&block, entities.len())?);
    }
    Ok(Coverage { kind, entities, spectra })
}

/// Writes each spectrum's length in four bytes, and then its packed counts.
fn encode(spectra: &[Option<Spectrum>]) -> Vec<u8> {
    let mut block = Vec::new();
    for spectrum in spectra {
        let packed = spectrum.as_ref().map(Spectrum::as_bytes);
        block.extend(packed.map_or(UNKNOWN, |packed| packed.len() as u32).to_le_bytes());
        block.extend(packed.unwrap_or_default());
    }
    block
}

pub fn decode(mut block: &[u8], entities: usize) -> Result<Vec<Option<Spectrum>>, StoreError> {
    let mut spectra = Vec::new();
    while let Some((length, rest)) = block.split_first_chunk() {
        block = rest;
        if spectra.len() == SPECTRA_PER_BLOCK {
            return Err(StoreError::damaged("a block has too many spectra"));
        }
        spectra.push(match u32::from_le_bytes(*length) {
            UNKNOWN => None,
            length => {
                let packed = block.split_off(..length as usize);
                let spectrum = packed.and_then(|packed| Spectrum::from_bytes(packed, entities));
                Some(spectrum.ok_or_else(|| StoreError::damaged("a spectrum is malformed"))?)
            }
        });
    }
    Ok(spectra)
}
