//! What rustc says of the driver, shown against the expressions in `covrel.toml`.

use std::ops::Range;

use cargo_metadata::diagnostic::Diagnostic;

use super::generated_main::GeneratedMain;
use super::manifest;
use crate::error::{Error, Exit, Result};
use crate::model::operation::{Expression, Operations};
use crate::toolchain::driver::Failed;
use crate::toolchain::workspace::Workspace;
use crate::{events, text};

/// A lazy value that nothing uses passes for every input, though its code never ran.
pub fn check_lazy(
    unused: &[Diagnostic],
    operations: &Operations,
    source: &GeneratedMain,
) -> Result<()> {
    for diagnostic in unused {
        let mut notes = diagnostic.children.iter().map(|child| &child.message);
        let note = notes.find(|note| note.contains("do nothing unless"));
        let Some((note, (expression, _))) = note.zip(origin(diagnostic, source)) else { continue };
        if note.starts_with("futures") {
            let error = operations.error(expression.span.clone(), "this future is never run");
            return Err(error.hint("pass it to the `block_on` of a runtime that you depend on"));
        }
        events::warn(format!("`{}` leaves a value unused, and {note}", expression.text.trim()));
    }
    Ok(())
}

fn origin<'a>(
    diagnostic: &Diagnostic,
    source: &'a GeneratedMain,
) -> Option<(&'a Expression, Option<Range<usize>>)> {
    let primary = diagnostic.spans.iter().find(|span| span.is_primary)?;
    let outward = std::iter::successors(Some(primary), |span| Some(&span.expansion.as_ref()?.span));
    let span = outward.last()?;
    source.origin(span.byte_start as usize..span.byte_end as usize)
}

/// Shows rustc's first complaint about an expression against its line in the TOML file.
pub fn explain(
    failed: &Failed,
    workspace: &Workspace,
    operations: &Operations,
    source: &GeneratedMain,
) -> Error {
    let located = failed
        .in_driver
        .iter()
        .find_map(|diagnostic| Some((diagnostic, origin(diagnostic, source)?)));
    let Some((diagnostic, (expression, part))) = located else {
        return Error::new(
            Exit::BuildFailed,
            format!("the build failed:\n{}", failed.log.trim_end()),
        );
    };
    // The place inside the expression carries over only if the string has no escapes.
    let whole = expression.span.clone();
    let start = operations.source[whole.clone()].find(&expression.text);
    let span = match (start.map(|offset| whole.start + offset), part) {
        (Some(start), Some(part)) => start + part.start..start + part.end,
        _ => whole,
    };
    let mut message = diagnostic.message.clone();
    for label in diagnostic.spans.iter().filter_map(|span| span.label.as_ref()) {
        message += &format!("\n{label}");
    }
    operations.error(span, message).hint(advice(diagnostic, workspace))
}

fn advice(diagnostic: &Diagnostic, workspace: &Workspace) -> String {
    let libraries: Vec<_> = workspace.members().iter().filter_map(manifest::library).collect();
    let help = diagnostic.children.iter().find_map(|child| {
        let replacement = child.spans.iter().find_map(|span| span.suggested_replacement.as_ref());
        match replacement {
            Some(code) => Some(format!("{}: `{code}`", child.message)),
            None => child.spans.is_empty().then(|| child.message.clone()),
        }
    });
    match (diagnostic.code.as_ref().map(|code| code.code.as_str()), help) {
        (Some("E0433" | "E0277"), _) if diagnostic.message.to_lowercase().contains("arbitrary") => {
            "give the input `fields` or `variants`, or depend on `arbitrary` and turn on the \
             feature that implements it"
                .to_owned()
        }
        (Some("E0433"), _) if libraries.is_empty() => {
            "operations call libraries, and the workspace has none; move the code to src/lib.rs"
                .to_owned()
        }
        (Some("E0433"), _) => {
            format!(
                "start each path with a crate's name, such as {}",
                text::nearest(&diagnostic.message, libraries)
            )
        }
        (Some("E0596"), _) => {
            "inputs are immutable; write `let mut x = x;` before the call".to_owned()
        }
        (_, Some(help)) => help,
        _ => "an expression sees the inputs, and the public items of the workspace's libraries"
            .to_owned(),
    }
}
