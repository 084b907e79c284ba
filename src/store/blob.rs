//! How values are encoded in the store's columns.

use std::io::{Read, Write};

use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Fault;
use crate::limits;
use crate::model::Spectrum;

/// Neighbouring tests execute much the same code, so their spectra are compressed together.
pub const SPECTRA_PER_BLOCK: usize = 256;

/// Stands in the place of a length, for a spectrum that is unknown.
const UNKNOWN: u32 = u32::MAX;

/// Starts bytes that zstd passes over: RFC 8878, section 3.1.2.
const SKIPPABLE_FRAME: u32 = 0x184d_2a50;

pub fn from_value(value: &impl Serialize) -> Vec<u8> {
    compress(&serde_json::to_vec(value).expect("the model serializes"))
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

fn compress(bytes: &[u8]) -> Vec<u8> {
    let encode = || {
        let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
        // SQLite does not notice damage inside a blob.
        encoder.include_checksum(true)?;
        encoder.write_all(bytes)?;
        encoder.finish()
    };
    let mut blob = encode().expect("compressing into memory cannot fail");
    // However alike its tests are, a store that we write must stay within the limit on unpacking.
    let padding = (bytes.len() / limits::STORE_EXPANSION as usize).saturating_sub(blob.len());
    if padding > 0 {
        blob.extend([SKIPPABLE_FRAME, padding as u32].map(u32::to_le_bytes).as_flattened());
        blob.resize(blob.len() + padding, 0);
    }
    blob
}

/// How many more bytes may be unpacked from one store.
#[derive(Clone)]
pub struct Allowance(u64);

impl Allowance {
    /// For what this command has packed itself.
    pub const UNLIMITED: Self = Self(u64::MAX);

    pub fn of(connection: &Connection) -> Result<Self, Fault> {
        let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
        let size = u64::from(pragma("page_count")?) * u64::from(pragma("page_size")?);
        Ok(Self(limits::STORE_ALLOWANCE + size * limits::STORE_EXPANSION))
    }

    pub fn value<T: DeserializeOwned>(&mut self, blob: &[u8]) -> Result<T, Fault> {
        serde_json::from_slice(&self.decompress(blob)?).map_err(Fault::damaged)
    }

    pub fn spectra(
        &mut self,
        blob: &[u8],
        entities: usize,
    ) -> Result<Vec<Option<Spectrum>>, Fault> {
        let block = self.decompress(blob)?;
        let (mut rest, mut spectra) = (&block[..], Vec::new());
        while let Some((length, tail)) = rest.split_first_chunk() {
            rest = tail;
            spectra.push(match u32::from_le_bytes(*length) {
                _ if spectra.len() == SPECTRA_PER_BLOCK => {
                    return Err(Fault::damaged("a block has too many spectra"));
                }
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

    fn decompress(&mut self, blob: &[u8]) -> Result<Vec<u8>, Fault> {
        let (mut bytes, decoder) = (Vec::new(), zstd::Decoder::with_buffer(blob));
        let read =
            decoder.and_then(|all| all.take(self.0.saturating_add(1)).read_to_end(&mut bytes));
        let length = read.map_err(Fault::damaged)?;
        self.0 = self.0.checked_sub(length as u64).ok_or(Fault::Swollen)?;
        Ok(bytes)
    }
}
