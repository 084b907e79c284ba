//! How values are encoded in the store's columns.

use std::io::Write;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Fault;
use crate::model::Spectrum;

/// Neighbouring tests execute much the same code, so their spectra are compressed together.
pub const SPECTRA_PER_BLOCK: usize = 256;

/// Stands in the place of a length, for a spectrum that is unknown.
const UNKNOWN: u32 = u32::MAX;

pub fn from_value(value: &impl Serialize) -> Vec<u8> {
    compress(&serde_json::to_vec(value).expect("the model serializes"))
}

pub fn to_value<T: DeserializeOwned>(blob: &[u8]) -> Result<T, Fault> {
    serde_json::from_slice(&decompress(blob)?).map_err(Fault::damaged)
}

/// Each spectrum's length in four bytes, then its packed counts.
pub fn from_spectra(spectra: &[Option<Spectrum>]) -> Vec<u8> {
    let mut block = Vec::new();
    for spectrum in spectra {
        let packed = spectrum.as_ref().map(Spectrum::as_bytes);
        block.extend(packed.map_or(UNKNOWN, |packed| packed.len() as u32).to_le_bytes());
        block.extend(packed.unwrap_or_default());
    }
    compress(&block)
}

pub fn to_spectra(blob: &[u8], entities: usize) -> Result<Vec<Option<Spectrum>>, Fault> {
    let block = decompress(blob)?;
    let (mut rest, mut spectra) = (&block[..], Vec::new());
    while let Some((length, tail)) = rest.split_first_chunk() {
        rest = tail;
        spectra.push(match u32::from_le_bytes(*length) {
            UNKNOWN => None,
            length => Some(
                (rest.split_off(..length as usize))
                    .and_then(|packed| Spectrum::from_bytes(packed, entities))
                    .ok_or_else(|| Fault::damaged("a spectrum is malformed"))?,
            ),
        });
    }
    Ok(spectra)
}

fn compress(bytes: &[u8]) -> Vec<u8> {
    let encode = || {
        let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
        // SQLite does not notice damage inside a blob.
        encoder.include_checksum(true)?;
        encoder.write_all(bytes)?;
        encoder.finish()
    };
    encode().expect("compressing into memory cannot fail")
}

fn decompress(blob: &[u8]) -> Result<Vec<u8>, Fault> {
    zstd::decode_all(blob).map_err(Fault::damaged)
}
