//! Reads the output of `llvm-cov export` into the types that the built-in readers return.
//!
//! llvm-cov has already derived every count, so each region gets a separate counter. The format is
//! defined by
//! <https://github.com/llvm/llvm-project/blob/main/llvm/tools/llvm-cov/CoverageExporterJson.cpp>.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use serde::Deserialize;

use super::{Branch, Formulas, FunctionKey, Mapping, Region, Result, Term, Unreadable, hash};
use crate::model::Span;

#[derive(Deserialize)]
struct Export {
    data: Vec<Unit>,
}

#[derive(Deserialize)]
struct Unit {
    functions: Vec<Function>,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    filenames: Vec<String>,
    /// Each has four numbers for its span, then its count, file, expanded file and kind.
    regions: Vec<[u64; 8]>,
    /// Each is like a region, but has two counts: for true, then for false.
    #[serde(default)]
    branches: Vec<[u64; 9]>,
}

/// Each function's mapping, with its counters.
pub fn read(json: &[u8]) -> Result<Vec<(Mapping, Vec<u64>)>> {
    let export: Export = serde_json::from_slice(json).map_err(Unreadable::damaged)?;
    export.data.into_iter().flat_map(|unit| unit.functions).map(convert).collect()
}

fn convert(function: Function) -> Result<(Mapping, Vec<u64>)> {
    const CODE_REGION: u64 = 0;
    let files: Vec<Arc<str>> = function.filenames.into_iter().map(Arc::from).collect();
    let region = |span: &[u64; 4], file: u64, count| {
        let file =
            files.get(file as usize).ok_or_else(|| Unreadable::damaged("a file is missing"))?;
        Ok(Region { file: file.clone(), span: Span::new(span.map(|number| number as u32)), count })
    };
    let mut counters = Vec::new();
    let mut counter = |count: u64| {
        // llvm-cov prints a negative count as a huge one.
        counters.push(if count >= i64::MAX as u64 / 2 { 0 } else { count });
        Term::Counter(counters.len() as u32 - 1)
    };
    let mut regions = Vec::new();
    for &[ref span @ .., count, file, _, kind] in &function.regions {
        if kind == CODE_REGION {
            regions.push(region(span, file, counter(count))?);
        }
    }
    let mut branches = Vec::new();
    for &[ref span @ .., true_count, false_count, file, _, _] in &function.branches {
        let taken = region(span, file, counter(true_count))?;
        branches.push(Branch { taken, not_taken: counter(false_count) });
    }

    // The export lacks the hash of the function's body, so a hash of its regions stands in for it.
    let shape: Vec<_> = regions.iter().map(|region| (&region.file, region.span)).collect();
    let body_hash =
        BuildHasherDefault::<DefaultHasher>::default().hash_one((shape, branches.len()));
    let key = FunctionKey { name_hash: hash(function.name.as_bytes()), body_hash };
    let mapping =
        Mapping { key, symbol: function.name, formulas: Formulas::hidden(), regions, branches };
    Ok((mapping, counters))
}
