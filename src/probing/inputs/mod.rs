//! What operations take from the workspace: corpora, fuzz targets, and the values in tests.

mod corpus;
mod fuzz_target;
mod library;
pub mod literals;
pub mod signature;

use std::collections::BTreeSet;

use camino::Utf8Path;

use crate::error::Result;
use crate::events;
use crate::model::operation::Operations;

/// Reads the files that `operations` name. Only a command that runs them needs those to exist.
pub fn complete(written: &Operations, root: &Utf8Path) -> Result<Operations> {
    let mut operations = written.clone();
    for operation in &mut operations.list {
        if let Some(path) = operation.fuzz_target.clone() {
            fuzz_target::read(operation, &path.text, root)
                .map_err(|problem| written.error(path.span, problem))?;
        }
        for input in &mut operation.inputs {
            operation.warnings.extend(corpus::read(input, root, written)?);
        }
    }
    let warnings = operations.list.iter().flat_map(|operation| &operation.warnings);
    for warning in warnings.collect::<BTreeSet<_>>() {
        events::warn(warning);
    }
    Ok(operations)
}
