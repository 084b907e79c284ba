//! A cargo-fuzz target as an operation's call, so that it needs neither nightly nor libFuzzer.

use camino::Utf8Path;
use proc_macro2::{TokenStream, TokenTree};
use syn::spanned::Spanned;

use crate::model::operation::{Form, Operation};
use crate::text;

const RUNTIME: &str = "libfuzzer_sys";

/// Sets the call, and finds the corpus where cargo-fuzz keeps it. The error is for the user.
pub fn read(operation: &mut Operation, path: &str, root: &Utf8Path) -> Result<(), String> {
    let file = root.join(path);
    if !file.is_file() {
        return Err(format!(
            "there is no file `{path}`; name one such as `fuzz/fuzz_targets/parse.rs`"
        ));
    }
    let source = text::read(&file).map_err(|_| format!("`{path}` cannot be read as text"))?;
    operation.call.text = call(&source).map_err(|problem| format!("`{path}` {problem}"))?;
    let name = file.file_stem().unwrap_or_default();
    let places =
        Utf8Path::new(path).ancestors().skip(1).map(|above| above.join("corpus").join(name));
    let has_files =
        |folder: &Utf8Path| folder.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    let found = places.take(2).find(|place| has_files(&root.join(place)));
    for input in &mut operation.inputs {
        if let Some(mut corpus) = input.corpus.take_if(|corpus| corpus.path.text.is_empty()) {
            input.corpus = found.as_ref().map(|found| {
                corpus.path.text = found.to_string();
                corpus
            });
        }
    }
    Ok(())
}

/// The file's items, and then the macro's closure called with `data`.
fn call(source: &str) -> Result<String, String> {
    let file = syn::parse_file(source).map_err(|error| format!("is not Rust: {error}"))?;
    let mut items = String::new();
    let mut target = None;
    for item in &file.items {
        let text = &source[item.span().byte_range()];
        match item {
            syn::Item::Macro(call) if is_fuzz_target(&call.mac) => {
                target = Some(call.mac.tokens.clone());
            }
            syn::Item::ExternCrate(_) => {}
            syn::Item::Use(_) if text.contains(RUNTIME) => items += &stand_ins(text),
            _ => items += &format!("{text}\n"),
        }
    }
    let (has_setup, closure) = split(target.ok_or("has no `fuzz_target!`")?);
    let closure: syn::ExprClosure =
        syn::parse2(closure).map_err(|_| "has no closure in its `fuzz_target!`")?;
    if has_setup {
        return Err(
            "has an `init`, which cannot be run; write the operation with `call`".to_owned()
        );
    }
    let ty = match closure.inputs.first() {
        Some(syn::Pat::Type(typed)) => &source[typed.ty.span().byte_range()],
        _ => "&[u8]",
    };
    let closure = &source[closure.span().byte_range()];
    let call = match ty.replace(' ', "").as_str() {
        "&[u8]" => format!("let target: fn(&[u8]) -> _ = {closure};\ntarget(&data);"),
        "&str" | "String" => format!(
            "let valid = data.utf8_chunks().next().map_or(\"\", |chunk| chunk.valid());\n\
             ({closure})(valid.into());"
        ),
        _ => {
            format!("if let Ok(input) = {} {{ ({closure})(input); }}", Form::arbitrary(ty, "&data"))
        }
    };
    Ok((items + &call).replace(&format!("{RUNTIME}::arbitrary"), "arbitrary"))
}

fn is_fuzz_target(call: &syn::Macro) -> bool {
    call.path.segments.last().is_some_and(|last| last.ident == "fuzz_target")
}

/// What takes the place of a `use` of libFuzzer's crate.
fn stand_ins(import: &str) -> String {
    let lines = text::words(import).filter_map(|word| match word {
        "Corpus" => Some("enum Corpus { Keep, Reject }\n".to_owned()),
        "Arbitrary" | "Unstructured" => Some(format!("use arbitrary::{word};\n")),
        _ => None,
    });
    lines.collect()
}

/// Whether anything stands before the macro's closure, and the closure without a comma after it.
fn split(tokens: TokenStream) -> (bool, TokenStream) {
    let is = |token: &TokenTree, mark| matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark);
    let mut tokens: Vec<_> = tokens.into_iter().collect();
    tokens.pop_if(|last| is(last, ','));
    let start = tokens.iter().position(|token| is(token, '|')).unwrap_or(0);
    (start > 0, tokens.drain(start..).collect())
}

#[cfg(test)]
mod tests {
    use super::call;

    #[test]
    fn the_items_are_kept_and_libfuzzer_is_not() {
        let source = "#![no_main]\nuse libfuzzer_sys::{fuzz_target, Corpus};\nuse app::P; // é\n\
                      fuzz_target!(|p: P| -> Corpus { app::go(p); Corpus::Keep },);";
        let code = call(source).unwrap();
        assert!(
            code.starts_with("enum Corpus { Keep, Reject }\nuse app::P;\nif let Ok(input) = <P as")
        );
        assert!(
            code.ends_with("{ (|p: P| -> Corpus { app::go(p); Corpus::Keep })(input); }"),
            "{code}"
        );
        assert_eq!(call("fn main() {}").unwrap_err(), "has no `fuzz_target!`");
    }
}
