//! A raw profile.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = covrel_fuzz::llvm::raw_profile::read(data, |_, counters| {
        assert!(8 * counters.len() < data.len());
    });
});
