//! A suggested input as a `#[test]` function.

use std::collections::BTreeSet;

use camino::Utf8Path;

use super::Call;
use super::text::comment;
use crate::model::Entity;
use crate::model::operation::Expression;
use crate::text;

/// A longer result is too much to review.
const LONGEST_OBSERVED: usize = 2000;

/// The operation and the first place that the test adds, so that tests from different runs rarely
/// share a name.
pub fn name(operation: &str, adds: &[&Entity], taken: &mut BTreeSet<String>) -> String {
    let place = adds.first().and_then(|region| region.place.as_ref());
    let place = place.map(|place| {
        let file = Utf8Path::new(&*place.path).file_stem().unwrap_or_default();
        format!("{file} {} {}", place.span.start.line, place.span.start.column)
    });
    let wanted = format!("{operation} reaches {}", place.unwrap_or_default()).to_ascii_lowercase();
    let words = wanted.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = Vec::from_iter(words).join("_");
    if name.starts_with(|first: char| first.is_ascii_digit()) {
        name.insert_str(0, "operation_");
    }
    while !taken.insert(name.clone()) {
        name += "_too";
    }
    name
}

pub fn test(name: &str, purpose: &str, call: &Call<'_>, observed: Option<&str>) -> String {
    let operation = call.operation;
    let observed = observed.filter(|text| *text != "()" && text.len() <= LONGEST_OBSERVED);
    let (reads_result, assertion) = match (&operation.check, observed) {
        (Some(check), _) => {
            // The call may have consumed a string, so the check gets a copy of its own.
            let inputs = declarations(call, |name, is_text| {
                mentions(check, name) && (is_text || !mentions(&operation.call, name))
            });
            (mentions(check, "result"), format!("{inputs}    assert!({});\n", embedded(check)))
        }
        (None, Some(text)) => {
            let note = "    // REVIEW: this is what the code returns now, which may not be right.";
            (true, format!("{note}\n    assert_eq!(format!(\"{{:?}}\", result), {text:?});\n"))
        }
        (None, None) => {
            (false, "    // REVIEW: assert what the call should have done.\n".to_owned())
        }
    };
    format!(
        "{}#[test]\nfn {name}() {{\n{}    let {}result = {};\n{assertion}}}\n",
        comment("//", purpose),
        declarations(call, |name, _| mentions(&operation.call, name)),
        if reads_result { "" } else { "_" },
        embedded(&operation.call),
    )
}

/// `is_wanted` gets an input's name, and whether it is text.
fn declarations(call: &Call<'_>, is_wanted: impl Fn(&str, bool) -> bool) -> String {
    let inputs = call.operation.inputs.iter().zip(&call.values);
    let wanted = inputs.filter(|(input, value)| is_wanted(&input.name, value.text().is_some()));
    wanted
        .map(|(input, value)| format!("    let {}: {} = {value};\n", input.name, input.ty.rust()))
        .collect()
}

/// Strings count, since `format!` can name a variable in one.
fn mentions(expression: &Expression, word: &str) -> bool {
    let word = word.trim_start_matches("r#");
    text::words(&expression.text).any(|own| own == word)
}

/// The user's code as one expression that means what it does in the driver, where it is a closure's body.
fn embedded(expression: &Expression) -> String {
    let text = expression.text.trim();
    let leaves_early = mentions(expression, "return") || text.replace(":?}", "").contains('?');
    if !leaves_early && !text.contains("//") && syn::parse_str::<syn::Expr>(text).is_ok() {
        return text.to_owned();
    }
    let block = format!("{{\n        {text}\n    }}");
    if leaves_early { format!("(|| {block})()") } else { block }
}
