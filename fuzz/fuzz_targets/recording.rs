//! A recording of real use: lcov, folded stacks or pprof.
#![no_main]

use covrel_fuzz::recording::Recording;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(Recording::Sampled(stacks)) = Recording::parse("input".into(), data.to_vec()) {
        let mut frames = stacks.samples.iter().flat_map(|(stack, _)| stack);
        assert!(frames.all(|&frame| frame < stacks.frames.len()));
    }
});
