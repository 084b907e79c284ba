//! An input as a `#[test]` function.

use std::collections::BTreeSet;

use super::Call;
use super::text::comment;
use crate::model::operation::{Argument, Value};
use crate::probing::driver::wait_for_threads;
use crate::text;

/// A longer result is too much to review.
const LONGEST_OBSERVED: usize = 2000;

/// The `wanted` words as the name of a function, which is then `taken`.
pub fn name(wanted: &str, taken: &mut BTreeSet<String>) -> String {
    let wanted = wanted.to_ascii_lowercase();
    let words = wanted.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("_");
    if name.starts_with(|first: char| first.is_ascii_digit()) {
        name.insert_str(0, "operation_");
    }
    while !taken.insert(name.clone()) {
        name += "_too";
    }
    name
}

/// The source of a test that passes. Without a `check`, it asserts the `observed` text of the
/// result.
pub fn passing(name: &str, purpose: &str, call: &Call<'_>, observed: Option<&str>) -> String {
    let observed = observed.filter(|text| *text != "()" && text.len() <= LONGEST_OBSERVED);
    let assertion = match (&call.operation.check, observed) {
        (Some(_), _) => String::new(),
        (None, Some(text)) => {
            let note = "    // REVIEW: this is what the code returns now, which may not be right.";
            format!("{note}\n    assert_eq!(format!(\"{{:?}}\", result), {text:?});\n")
        }
        (None, None) => "    // REVIEW: assert what the call should have done.\n".to_owned(),
    };
    let body = body(call, call.operation.check.is_none() && observed.is_some());
    format!("{}#[test]\nfn {name}() {{\n{body}{assertion}}}\n", comment("//", purpose))
}

/// The source of a test that fails. A call that `hangs` is made on a thread, so that the test ends.
pub fn failing(name: &str, call: &Call<'_>, hangs: bool) -> String {
    let mut body = body(call, false);
    if hangs {
        body = format!(
            "    let (sender, returned) = std::sync::mpsc::channel();\n    \
             std::thread::spawn(move || {{\n{body}    sender.send(())\n    }});\n    \
             let timeout = std::time::Duration::from_millis({});\n    \
             returned.recv_timeout(timeout).expect(\"the call returns in time\");\n",
            call.operation.timeout.as_millis()
        );
    }
    format!("#[test]\nfn {name}() {{\n{body}}}\n")
}

/// The source of a test for a call that returns although one of its threads panics, which by itself
/// fails no test.
pub fn failing_in_a_thread(name: &str, call: &Call<'_>) -> String {
    // Not indented, as that would change a string of several lines in the user's code.
    let body = body(call, false);
    let wait = wait_for_threads(call.operation).as_millis();
    format!(
        "#[test]
fn {name}() {{
    // The hook sees the panics of every test in the process. nextest gives each test its own.
    let (sender, panics) = std::sync::mpsc::channel();
    let usual_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {{
        let _ = sender.send(panic.to_string());
        usual_hook(panic);
    }}));
    {{
{body}    }}
    let panic = panics.recv_timeout(std::time::Duration::from_millis({wait}));
    assert_eq!(panic.ok(), None, \"no thread of the call panics\");
}}
"
    )
}

/// The inputs, the call, its steps and the check.
pub fn body(call: &Call<'_>, reads_result: bool) -> String {
    let operation = call.operation;
    let steps = call.steps();
    let check = operation.check.as_ref().map(|check| &*check.text);
    let result = if !steps.is_empty() {
        "mut result"
    } else if reads_result || check.is_some_and(|check| mentions(check, "result")) {
        "result"
    } else {
        "_result"
    };
    let used = format!("{} {}", operation.call.text, steps.concat());
    let mut body = declarations(call, &used, |_| true);
    body += &format!("    let {result} = {};\n", embedded(&operation.call.text));
    body.extend(steps.iter().map(|step| format!("    {step}\n")));
    if let Some(check) = check {
        // The call may have consumed a string, so the check gets a copy of its own.
        let is_lacking = |argument: &Argument<'_>| {
            let is_copy = argument.value.is_some_and(|value| Value::text(value).is_none());
            !is_copy || !mentions(&used, argument.name)
        };
        body += &declarations(call, check, is_lacking);
        body += &format!("    assert!({});\n", embedded(check));
    }
    body
}

/// Declares the inputs that `code` needs and that are lacking.
fn declarations(call: &Call<'_>, code: &str, is_lacking: impl Fn(&Argument<'_>) -> bool) -> String {
    let mut code = code.to_owned();
    let mut lines = Vec::new();
    for argument in call.arguments().iter().rev() {
        if mentions(&code, argument.name) && is_lacking(argument) {
            lines.push(format!("    {argument}\n"));
            // A field's `value` may name an earlier input.
            if argument.value.is_none() {
                code += &format!(" {}", argument.code);
            }
        }
    }
    lines.into_iter().rev().collect()
}

/// Whether `code` has `word`. Strings count, since `format!` can name a variable in one.
fn mentions(code: &str, word: &str) -> bool {
    let word = word.trim_start_matches("r#");
    text::words(code).any(|written| written == word)
}

/// The user's code as one expression that means what it does in the driver, where it is a closure's body.
fn embedded(code: &str) -> String {
    let text = code.trim();
    let leaves_early = mentions(text, "return") || text.replace(":?}", "").contains('?');
    if !leaves_early && !text.contains("//") && syn::parse_str::<syn::Expr>(text).is_ok() {
        return text.to_owned();
    }
    let block = format!("{{\n        {text}\n    }}");
    if leaves_early { format!("(|| {block})()") } else { block }
}
