//! Where Rust files were edited. That ranks tests and explains; it never rules one out.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use crate::model::{Place, Span};
use crate::selecting::syntax::{self, Token};

/// Past this, the comparison of a rewritten file settles for larger hunks.
const PATIENCE: Duration = Duration::from_secs(2);

/// The places in `old` of the tokens that differ in `new`. An insertion is placed at the token that
/// follows it. Returns `None` if either text is not Rust.
pub fn hunks(path: &str, old: &str, new: &str) -> Option<Vec<Place>> {
    Some(differences(path, &syntax::tokens(old)?, &syntax::tokens(new)?))
}

/// The hunks of a file, without those that an edit to a function tends to bring with it.
#[derive(Default)]
pub struct LenientHunks {
    /// The hunks as if neither text had a `use` declaration.
    pub beside_imports: Vec<Place>,
    /// The same, and as if the new text had no function with a name that is new.
    pub beside_additions: Vec<Place>,
}

impl LenientHunks {
    /// Returns `None` if either text is not Rust.
    pub fn new(path: &str, old: &str, new: &str) -> Option<Self> {
        let old = without_imports(syntax::tokens(old)?);
        let new = without_imports(syntax::tokens(new)?);
        let beside_imports = differences(path, &old, &new);
        let beside_additions = differences(path, &old, &without_new_functions(new, &old));
        Some(Self { beside_imports, beside_additions })
    }
}

fn without_new_functions(tokens: Vec<Token>, old: &[Token]) -> Vec<Token> {
    let known: BTreeSet<&str> = old.iter().map(|token| token.text.as_str()).collect();
    let mut kept: Vec<Token> = Vec::new();
    let mut rest = tokens.into_iter().peekable();
    while let Some(token) = rest.next() {
        if token.text != "fn" || rest.peek().is_none_or(|name| known.contains(&*name.text)) {
            kept.push(token);
            continue;
        }
        // Its attributes and qualifiers start where the item before it ends.
        while kept.pop_if(|last| !matches!(&*last.text, ";" | "{" | "}")).is_some() {}
        // The function ends where its outermost brace closes.
        let mut depth = 0;
        for token in rest.by_ref() {
            match &*token.text {
                "{" => depth += 1,
                "}" if depth <= 1 => break,
                "}" => depth -= 1,
                _ => {}
            }
        }
    }
    kept
}

fn without_imports(tokens: Vec<Token>) -> Vec<Token> {
    let mut kept = Vec::new();
    let mut rest = tokens.into_iter().peekable();
    while let Some(token) = rest.next() {
        // `use<'a>` is a bound.
        if token.text == "use" && rest.peek().is_some_and(|next| next.text != "<") {
            rest.find(|token| token.text == ";");
        } else {
            kept.push(token);
        }
    }
    kept
}

fn differences(path: &str, old: &[Token], new: &[Token]) -> Vec<Place> {
    let old_texts: Vec<_> = old.iter().map(|token| &token.text).collect();
    let new_texts: Vec<_> = new.iter().map(|token| &token.text).collect();
    let deadline = Some(Instant::now() + PATIENCE);
    let steps =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old_texts, &new_texts, deadline);
    let path = Arc::<str>::from(path);
    let edits = steps.iter().filter(|step| step.tag() != DiffTag::Equal).map(|step| {
        let range = step.old_range();
        let span = match (old.get(range.start), old[range].last()) {
            (Some(first), Some(last)) => Span { start: first.span.start, end: last.span.end },
            (Some(next), None) => next.span,
            (None, _) => NOWHERE,
        };
        Place { path: path.clone(), span }
    });
    edits.collect()
}

/// The place of an insertion at the end of a file, where no token follows.
const NOWHERE: Span = {
    let end = crate::model::Position { line: u32::MAX, column: 1 };
    Span { start: end, end }
};

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(old: &str, new: &str) -> Vec<(u32, u32)> {
        let hunks = hunks("a.rs", old, new).unwrap().into_iter();
        hunks.map(|hunk| (hunk.span.start.line, hunk.span.start.column)).collect()
    }

    #[test]
    fn new_functions_can_be_left_out_and_no_other_item() {
        let hunks = |new| LenientHunks::new("a.rs", "fn f() {} m!(1);", new).unwrap();
        let count = |new| hunks(new).beside_additions.len();
        assert_eq!(count("#[test] pub fn g() { { 1 } } fn f() {} m!(1); fn h() {}"), 0);
        assert_eq!(count("fn g() {} fn f() {} m!(1, 2);"), 1);
        assert_eq!(count("#[cfg(a)] fn f() {} m!(1);"), 1);
    }

    #[test]
    fn imports_can_be_left_out() {
        let old = "use a::{b, c};\nfn f() { b }";
        let hunks = LenientHunks::new("a.rs", old, "use a::d; use e::*; fn f() { d }").unwrap();
        let edit = Place { path: "a.rs".into(), span: Span::new([2, 10, 2, 11]) };
        assert_eq!(hunks.beside_imports, [edit]);
    }

    #[test]
    fn hunks_are_where_the_old_text_has_them() {
        let old = "fn f() {\n    a + b\n}";
        assert_eq!(edited(old, "// Why.\nfn f() { a + b }"), []);
        assert_eq!(edited(old, "\n\nfn f() { a - b }"), [(2, 7)]);
        assert_eq!(edited(old, "fn f() { g(); a + b }"), [(2, 5)]);
        assert_eq!(edited(old, "fn f() { a + b } struct S;"), [(u32::MAX, 1)]);
    }
}
