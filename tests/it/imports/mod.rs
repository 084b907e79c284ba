//! The shape of `src/`: which module may import which, and what only a few of them may do.

mod cycles;
mod examples;
mod rules;
mod tree;

use std::path::Path;

use tree::Tree;

#[test]
fn the_source_keeps_its_shape() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let violations = rules::violations(&Tree::read(&|file| {
        // The driver's runtime is another crate, of which we borrow a file.
        if file.starts_with("probing/driver/runtime/") {
            return Some(String::new());
        }
        fs_err::read_to_string(src.join(file)).ok()
    }));
    assert!(violations.is_empty(), "\n{}\n", violations.join("\n"));
}
