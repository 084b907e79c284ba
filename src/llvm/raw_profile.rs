//! Reads raw profiles of versions 9 to 11, which hold the counters that one instrumented process
//! leaves behind. The layout is defined by
//! <https://github.com/llvm/llvm-project/blob/main/llvm/include/llvm/ProfileData/InstrProfData.inc>.

use super::bytes::Bytes;
use super::{FunctionKey, Result, Unreadable};

const MAGIC: u64 = u64::from_be_bytes(*b"\xfflprofr\x81");
const MAGIC_32_BIT: u64 = u64::from_be_bytes(*b"\xfflprofR\x81");

/// Where the versions differ, for the fields that we read.
struct VersionFields {
    /// Header words between the bitmap's padding and the size of the names.
    words_before_names: u64,
    /// Header words after the counters' delta.
    last_words: u64,
    record_size: u64,
    /// Pointers in a record between the one to its counters and the number of counters.
    pointers_before_count: u64,
}

impl VersionFields {
    fn of(version: u64) -> Result<Self> {
        let version_9 = Self {
            words_before_names: 0,
            last_words: 3,
            record_size: 64,
            pointers_before_count: 3,
        };
        match version {
            9 => Ok(version_9),
            10 => Ok(Self { last_words: 5, ..version_9 }),
            11 => Ok(Self {
                words_before_names: 3,
                last_words: 5,
                record_size: 72,
                pointers_before_count: 4,
            }),
            // The upper half of the version holds flags. They all mark kinds of profile that have
            // other layouts, so we do not mask them off.
            _ => Err(Unreadable::Unsupported(format!("raw profile version {version}"))),
        }
    }
}

fn check_magic(magic: u64) -> Result<()> {
    let is_magic = |number| number == MAGIC || number == MAGIC_32_BIT;
    if magic == MAGIC {
        Ok(())
    } else if is_magic(magic) || is_magic(magic.swap_bytes()) {
        Err(Unreadable::Unsupported("a 32-bit or big-endian profile".to_owned()))
    } else {
        Err(Unreadable::damaged("it is not a raw profile"))
    }
}

/// Calls `visit` with the counters of each function that ran. A function can come more than once.
pub fn read(profile: &[u8], mut visit: impl FnMut(FunctionKey, &[u64])) -> Result<()> {
    let mut bytes = Bytes::new(profile);
    check_magic(bytes.u64()?)?;
    let layout = VersionFields::of(bytes.u64()?)?;
    let binary_ids_size = bytes.u64()?;
    let record_count = bytes.u64()?;
    let padding_before = bytes.u64()?;
    let counter_count = bytes.u64()?;
    let padding_after = bytes.u64()?;
    let bitmap_size = bytes.u64()?;
    let _padding_after_bitmap = bytes.u64()?;
    bytes.take(8 * layout.words_before_names)?;
    let names_size = bytes.u64()?;
    let mut counters_delta = bytes.u64()?;
    bytes.take(8 * layout.last_words)?;

    bytes.take(binary_ids_size)?;
    let records = bytes.take(record_count.saturating_mul(layout.record_size))?;
    bytes.take(padding_before)?;
    let counters = bytes.take(counter_count.saturating_mul(8))?;
    // We do not need the rest, but it must be there: a program that could not write its whole
    // profile has not counted into it either.
    bytes.take(padding_after.saturating_add(bitmap_size).saturating_add(names_size))?;

    let mut values = Vec::new();
    for record in records.chunks_exact(layout.record_size as usize) {
        let mut record = Bytes::new(record);
        let key = FunctionKey { name_hash: record.u64()?, body_hash: record.u64()? };
        // The pointer to the counters is relative to this record, so the delta shrinks with each.
        let offset = record.u64()?.wrapping_sub(counters_delta);
        counters_delta = counters_delta.wrapping_sub(layout.record_size);
        record.take(8 * layout.pointers_before_count)?;
        let count = record.u32()? as usize;
        let function_counters = counters_at(counters, offset, count)
            .ok_or_else(|| Unreadable::damaged("a function's counters are missing"))?;
        let has_run = function_counters.iter().any(|counter| *counter != [0; 8]);
        if has_run {
            values.clear();
            values.extend(function_counters.iter().copied().map(u64::from_le_bytes));
            visit(key, &values);
        }
    }
    Ok(())
}

/// The `count` counters from byte `offset` on. On Windows the offset need not be a multiple of 8.
fn counters_at(section: &[u8], offset: u64, count: usize) -> Option<&[[u8; 8]]> {
    let offset = usize::try_from(offset).ok()?;
    let (counters, _) = section.get(offset..)?.as_chunks();
    counters.get(..count)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const FUNCTIONS: [(u64, &[u64]); 3] = [(11, &[3, 0]), (12, &[0]), (13, &[0, 7, 1])];

    /// Writes every field by its name in LLVM's definition, independently of [`VersionFields`].
    fn profile(version: u64) -> Vec<u8> {
        const COUNTERS_AT: u64 = 0x4000;
        let header = [
            ("Magic", 9, MAGIC),
            ("Version", 9, version),
            ("BinaryIdsSize", 9, 16),
            ("NumData", 9, 3),
            ("PaddingBytesBeforeCounters", 9, 8),
            ("NumCounters", 9, 6),
            ("PaddingBytesAfterCounters", 9, 0),
            ("NumBitmapBytes", 9, 0),
            ("PaddingBytesAfterBitmapBytes", 9, 0),
            ("NumUniformCounters", 11, 0),
            ("PaddingBytesAfterUniformCounters", 11, 0),
            ("UniformCountersDelta", 11, 0x77),
            ("NamesSize", 9, 8),
            ("CountersDelta", 9, COUNTERS_AT),
            ("BitmapDelta", 9, 0x77),
            ("NamesDelta", 9, 0x77),
            ("NumVTables", 10, 0),
            ("VNamesSize", 10, 0),
            ("ValueKindLast", 9, 2),
        ];
        let present = |fields: &[(&str, u64, u64)]| -> Vec<u64> {
            let in_version = fields.iter().filter(|&&(_, since, _)| since <= version);
            in_version.map(|&(_, _, value)| value).collect()
        };
        let mut words = present(&header);
        words.extend([8, 0x1d]);
        let records_start = words.len();
        let mut counters_before = 0;
        for (name, counters) in FUNCTIONS {
            let record_at = 8 * (words.len() - records_start) as u64;
            words.extend(present(&[
                ("NameRef", 9, name),
                ("FuncHash", 9, 5),
                ("CounterPtr", 9, COUNTERS_AT + 8 * counters_before - record_at),
                ("UniformCounterPtr", 11, 0x77),
                ("BitmapPtr", 9, 0x77),
                ("FunctionPointer", 9, 0x77),
                ("Values", 9, 0x77),
                ("NumCounters, NumValueSites", 9, counters.len() as u64),
                ("NumValueSites, OffloadDeviceWaveSize, NumBitmapBytes", 9, 0),
            ]));
            counters_before += counters.len() as u64;
        }
        words.push(0x77);
        words.extend(FUNCTIONS.iter().flat_map(|(_, counters)| *counters));
        words.push(u64::from_le_bytes(*b"\x06\0a\x01b\x01cd"));
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }

    fn functions(profile: &[u8]) -> Result<Vec<(u64, Vec<u64>)>> {
        let mut found = Vec::new();
        read(profile, |key, counters| found.push((key.name_hash, counters.to_vec())))?;
        Ok(found)
    }

    #[test]
    fn each_version_gives_the_functions_that_ran() {
        for version in 9..=11 {
            assert_eq!(
                functions(&profile(version)),
                Ok(vec![(11, vec![3, 0]), (13, vec![0, 7, 1])])
            );
        }
    }

    #[test]
    fn counters_need_not_be_aligned() {
        // Windows starts the section with a byte of its own.
        let mut shifted = profile(10);
        let count_at = 5 * 8;
        let delta_at = 10 * 8;
        shifted[count_at] += 1;
        shifted[delta_at..][..8].copy_from_slice(&(0x4000_u64 - 1).to_le_bytes());
        let start = shifted.len() - 7 * 8;
        let end = shifted.len() - 8;
        shifted.splice(end..end, [0; 7]);
        shifted.insert(start, 0);
        assert_eq!(functions(&shifted), functions(&profile(10)));
    }

    #[test]
    fn other_versions_are_unsupported() {
        for version in [12, 10 | 1 << 60] {
            assert!(matches!(functions(&profile(version)), Err(Unreadable::Unsupported(_))));
        }
    }

    #[test]
    fn every_cut_is_noticed() {
        let whole = profile(10);
        for length in 0..whole.len() {
            assert!(matches!(functions(&whole[..length]), Err(Unreadable::Damaged(_))), "{length}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn damage_yields_no_more_than_the_file_holds(version in 9..=11u64, at in 0..380usize, byte: u8) {
            let mut profile = profile(version);
            profile[at] = byte;
            for (_, counters) in functions(&profile).unwrap_or_default() {
                prop_assert!(counters.len() * 8 < profile.len());
            }
        }
    }
}
