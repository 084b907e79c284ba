//! The three sections of a coverage map: the lengths of the first two in four bytes each, then all.
#![no_main]

use covrel_fuzz::llvm::{coverage_map, symbol};

fn section<'a>(data: &mut &'a [u8], length: &[u8]) -> Option<&'a [u8]> {
    data.split_off(..u32::from_le_bytes(length.try_into().ok()?) as usize)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((lengths, mut rest)) = data.split_at_checked(8) else { return };
    let Some(files) = section(&mut rest, &lengths[..4]) else { return };
    let Some(functions) = section(&mut rest, &lengths[4..]) else { return };
    let mut scratch = Vec::new();
    for mapping in coverage_map::read_sections(files, functions, rest, |_| true).unwrap_or_default()
    {
        symbol::path(&mapping.symbol);
        let count = mapping.formulas.evaluate(&[1, u64::MAX, 7], &mut scratch);
        assert!(mapping.regions.iter().all(|region| count(region.count) <= i64::MAX as u64));
    }
});
