//! The output of `llvm-cov export`, in the shape that the built-in readers give.
//!
//! llvm-cov has already derived every count, so each region gets a counter of its own.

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
    /// Span, count, file, expanded file, kind.
    regions: Vec<[u64; 8]>,
    /// Span, true count, false count, file, expanded file, kind.
    #[serde(default)]
    branches: Vec<[u64; 9]>,
}

/// Each function's mapping, with its counters.
pub fn read(json: &[u8]) -> Result<Vec<(Mapping, Vec<u64>)>> {
    let export: Export = serde_json::from_slice(json).map_err(Unreadable::damaged)?;
    export.data.into_iter().flat_map(|unit| unit.functions).map(convert).collect()
}

fn convert(function: Function) -> Result<(Mapping, Vec<u64>)> {
    const CODE: u64 = 0;
    let files: Vec<Arc<str>> = function.filenames.into_iter().map(Arc::from).collect();
    let region = |fields: &[u64], file: u64, count| {
        let file =
            files.get(file as usize).ok_or_else(|| Unreadable::damaged("a file is missing"))?;
        Ok(Region {
            file: file.clone(),
            span: Span::new([0, 1, 2, 3].map(|i| fields[i] as u32)),
            count,
        })
    };
    let mut counters = Vec::new();
    let mut counter = |count: u64| {
        // llvm-cov prints a negative count as a huge one.
        counters.push(if count >= i64::MAX as u64 / 2 { 0 } else { count });
        Term::Counter(counters.len() as u32 - 1)
    };
    let regions = (function.regions.iter().filter(|fields| fields[7] == CODE))
        .map(|fields| region(fields, fields[5], counter(fields[4])))
        .collect::<Result<Vec<_>>>()?;
    let branches = (function.branches.iter())
        .map(|fields| {
            let taken = region(fields, fields[6], counter(fields[4]))?;
            Ok(Branch { taken, not_taken: counter(fields[5]) })
        })
        .collect::<Result<Vec<_>>>()?;

    let shape: Vec<_> = regions.iter().map(|region| (&region.file, region.span)).collect();
    let body_hash =
        BuildHasherDefault::<DefaultHasher>::default().hash_one((shape, branches.len()));
    let key = FunctionKey { name_hash: hash(function.name.as_bytes()), body_hash };
    let mapping =
        Mapping { key, symbol: function.name, formulas: Formulas::hidden(), regions, branches };
    Ok((mapping, counters))
}
