//! Finding the coverage counters of each function in a driver's IR and in its replies.

use crate::error::{Error, Result};
use crate::llvm::{FunctionKey, raw_profile};
use crate::probing::ir::{Module, SymbolId, Value};

/// Each compiled function, with the indexes that replies give its counters. Copies share a key.
pub fn indexes(layout: &[u8]) -> Result<Vec<(FunctionKey, Vec<u32>)>> {
    let mut functions = Vec::new();
    let read = raw_profile::read(layout, |key, values| {
        functions.push((key, values.iter().map(|value| value.saturating_sub(1) as u32).collect()));
    });
    read.map_err(|problem| {
        Error::unfinished(format!("cannot read the driver's counters: {problem}"))
            .hint("update cargo-covrel, or use an older toolchain")
    })?;
    Ok(functions)
}

/// Each array of counters, with the function that it counts for.
pub(in crate::probing) fn arrays(module: &Module<'_>) -> Vec<(SymbolId, FunctionKey)> {
    let records = module.ids().filter(|&id| module[id].name.contains("__profd_"));
    let arrays = records.filter_map(|record| {
        let array = module.references(record).find(|&id| module[id].name.contains("__profc_"));
        Some((array?, key_in(module, record)?))
    });
    arrays.collect()
}

/// The two hashes at the start of a function's profile record.
fn key_in(module: &Module<'_>, record: SymbolId) -> Option<FunctionKey> {
    let Value::Aggregate(fields) = module.variable(record).ok()?.initializer? else { return None };
    match (&fields.first()?.value, &fields.get(1)?.value) {
        (&Value::Bits(name), &Value::Bits(body)) => {
            Some(FunctionKey { name_hash: name as u64, body_hash: body as u64 })
        }
        _ => None,
    }
}
