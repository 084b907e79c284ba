//! What commands print: tables, summaries and JSON.

pub mod assessment;
pub mod coverage;
pub mod evaluation;
pub mod exploration;
mod html;
mod plot;
pub mod selection;
pub mod status;
pub mod summary;
pub mod table;
pub mod who;

use std::io::{self, Write};

use serde::Serialize;

/// Writes an object with the `schema` key that all our JSON carries. Keys are only ever added.
pub fn write_json(out: &mut dyn Write, body: impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        schema: u32,
        #[serde(flatten)]
        body: T,
    }
    serde_json::to_writer_pretty(&mut *out, &Versioned { schema: 1, body })?;
    writeln!(out)
}
