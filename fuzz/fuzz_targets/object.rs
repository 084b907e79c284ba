//! An object file, up to the fingerprints of a program that has nothing else.
#![no_main]

use covrel_fuzz::llvm::code::{Graph, PathPrefixes, Unit};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut unit = Unit::default();
    unit.add_objects([data], &PathPrefixes::new(&["/checkout"]));
    Graph::new(&[unit]).prints();
});
