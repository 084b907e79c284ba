//! Spectra as JSON Lines, which must come back the same from `export`, and as the store packs them.
#![no_main]

use covrel_fuzz::model::Spectrum;
use covrel_fuzz::{jsonl, text};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some(spectrum) = Spectrum::from_bytes(data, 1 << 20) {
        assert_eq!(spectrum.counts().count(), spectrum.len());
    }
    let Ok(read) = jsonl::read("input", text::decode(data)) else { return };
    let mut written = Vec::new();
    jsonl::write(&read.suite, &read.coverage[0], &mut written).unwrap();
    let again = jsonl::read("export", &written[..]).unwrap();
    assert!(
        again.suite.tests.iter().map(|test| &test.name).eq(read
            .suite
            .tests
            .iter()
            .map(|test| &test.name))
    );
    assert_eq!(again.coverage[0].entities, read.coverage[0].entities);
    assert_eq!(again.coverage[0].spectra, read.coverage[0].spectra);
});
