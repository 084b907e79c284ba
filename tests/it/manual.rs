//! The README and docs/: what they show is run as written.

use std::path::Path;

/// Each page's name and text.
fn pages() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs_err::read_dir(root.join("docs")).unwrap().map(|page| page.unwrap().path());
    let pages = docs.chain([root.join("README.md")]);
    let pages = pages.filter(|path| path.extension() == Some("md".as_ref())).map(|path| {
        (path.file_stem().unwrap().display().to_string(), fs_err::read_to_string(path).unwrap())
    });
    pages.collect()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Every example of a `covrel.toml`.
pub fn configurations() -> Vec<String> {
    pages().iter().flat_map(|(_, page)| blocks(page, "toml").map(str::to_owned)).collect()
}
