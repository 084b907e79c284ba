//! The chosen inputs as CSV: a row for each, in the order of the set.

use std::io::{self, Write};

use crate::model::operation::{Operation, Value};
use crate::probing::assess::{Assessment, CaseEnding};

/// No input can have this name.
const STEPS: &str = "(steps)";

/// Writes the columns `operation` and `result`, and then one for each input name. A row leaves the
/// columns of other operations empty.
pub fn csv(
    out: &mut dyn Write,
    operations: &[Operation],
    assessment: &Assessment,
) -> io::Result<()> {
    let mut names: Vec<&str> = Vec::new();
    for operation in operations {
        let whole =
            operation.inputs.iter().filter(|input| !input.is_part).map(|input| &*input.name);
        let built = operation.composites.iter().map(|composite| &*composite.name);
        let steps = (!operation.steps.is_empty()).then_some(STEPS);
        for name in whole.chain(built).chain(steps) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
    }
    let mut writer = ::csv::Writer::from_writer(out);
    let headings =
        names.iter().map(|&name| if name == "operation" { "inputs.operation" } else { name });
    writer.write_record(["operation", "result"].into_iter().chain(headings))?;
    for (operation, values, ending) in &assessment.inputs {
        let operation = &operations[*operation];
        let arguments = operation.arguments(values);
        let cells = names.iter().map(|&name| {
            match arguments.iter().find(|argument| argument.name == name) {
                Some(argument) => argument.value.map_or_else(|| as_text(&argument.code), cell),
                None if name == STEPS => operation.steps_taken(values).join(" "),
                None => String::new(),
            }
        });
        let result = match ending {
            CaseEnding::Passed => "passed",
            CaseEnding::Failed => "failed",
            CaseEnding::Refused => "refused",
        };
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

/// Keeps a spreadsheet from running `text` as a formula. One leading `'` is always ours.
fn as_text(text: &str) -> String {
    let guard =
        if text.starts_with(['=', '+', '-', '@', '\t', '\r', '\n', '\'']) { "'" } else { "" };
    format!("{guard}{text}")
}
