//! The chosen inputs as CSV: a row for each, in the order of the set.

use std::io::{self, Write};

use crate::assess::Assessment;
use crate::model::operation::{Operation, Value};

/// `operation` and `result`, then a column for each input name. A row leaves those of other
/// operations empty.
pub fn csv(out: &mut dyn Write, operations: &[Operation], found: &Assessment) -> io::Result<()> {
    let mut names: Vec<&str> = Vec::new();
    for input in operations.iter().flat_map(|operation| &operation.inputs) {
        if !names.contains(&input.name.as_str()) {
            names.push(&input.name);
        }
    }
    let mut writer = ::csv::Writer::from_writer(out);
    let headings =
        names.iter().map(|&name| if name == "operation" { "inputs.operation" } else { name });
    writer.write_record(["operation", "result"].into_iter().chain(headings))?;
    for (operation, values, failed) in &found.inputs {
        let operation = &operations[*operation];
        let value = |name: &&str| {
            values.get(operation.inputs.iter().position(|input| input.name == *name)?)
        };
        let cells = names.iter().map(|name| value(name).map(cell).unwrap_or_default());
        let result = if *failed { "failed" } else { "passed" };
        writer
            .write_record([as_text(&operation.name), result.to_owned()].into_iter().chain(cells))?;
    }
    writer.flush()
}

fn cell(value: &Value) -> String {
    match value {
        Value::F32(number) => format!("{number:?}"),
        Value::F64(number) => format!("{number:?}"),
        Value::Char(letter) => as_text(&letter.to_string()),
        Value::Str(text) => as_text(text),
        Value::Bytes(bytes) => {
            bytes.iter().fold("0x".to_owned(), |hex, byte| format!("{hex}{byte:02x}"))
        }
        Value::Int(_) | Value::Bool(_) => value.to_string(),
    }
}

/// A spreadsheet would run some text as a formula. One leading `'` is always ours.
fn as_text(text: &str) -> String {
    let guard =
        if text.starts_with(['=', '+', '-', '@', '\t', '\r', '\n', '\'']) { "'" } else { "" };
    format!("{guard}{text}")
}
