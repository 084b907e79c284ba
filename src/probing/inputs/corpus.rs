//! Reading an input's `corpus`.

use std::io::Read;

use camino::Utf8Path;

use crate::error::Result;
use crate::model::operation::{Domain, Input, Operations};
use crate::text;

/// Fills the input's corpus, if it has one. Returns a warning if entries were left out.
pub fn read(input: &mut Input, root: &Utf8Path, file: &Operations) -> Result<Option<String>> {
    let Some(mut corpus) = input.corpus.take() else { return Ok(None) };
    let name = &corpus.path.text;
    let path = root.join(&corpus.path.text);
    let error = |problem: &str| file.error(corpus.path.span.clone(), format!("`{name}` {problem}"));
    let mut entries = if path.is_dir() {
        files(&path).collect::<Result<Vec<_>>>()?
    } else if path.exists() {
        let text = text::read(&path)?;
        text.lines().filter(|line| !line.is_empty()).map(Vec::from).collect()
    } else {
        let hint = "name a folder, or a file of lines, from the root of the workspace";
        return Err(error("does not exist").hint(hint));
    };
    if corpus.sets_max_len
        && let Domain::Text { max_len, .. } = &mut input.domain
    {
        let lengths = entries.iter().map(Vec::len).filter(|&len| len <= Domain::LONGEST_TEXT);
        *max_len = lengths.fold(*max_len, usize::max);
    }
    let total = entries.len();
    entries.retain(|entry| input.text_value(entry).is_some());
    let misfit = format!("`{}` of up to {} bytes", input.ty.name(), input.max_len());
    if total == 0 {
        return Err(error("is empty").hint("add entries, or leave `corpus` out"));
    }
    if entries.is_empty() {
        return Err(error(&format!("has no entry that is a {misfit}"))
            .hint("check the input's `type`, `min_len` and `max_len`"));
    }
    let left_out = total - entries.len();
    let warning = (left_out > 0).then(|| {
        format!("left out {left_out} of the {total} entries of `{name}`: each must be a {misfit}")
    });
    corpus.entries = entries;
    input.corpus = Some(corpus);
    Ok(warning)
}

/// The start of each file below a folder, in the order of their paths. Hidden ones are left out.
pub fn files(folder: &Utf8Path) -> impl Iterator<Item = Result<Vec<u8>>> + use<> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).hidden(true).follow_links(true).sort_by_file_path(Ord::cmp);
    let files = walk.build().filter(|found| match found {
        Ok(entry) => entry.path().is_file(),
        Err(_) => true,
    });
    files.map(|found| {
        let found = found.map_err(std::io::Error::other)?;
        let mut bytes = Vec::new();
        let file = fs_err::File::open(found.path())?;
        file.take(Domain::LONGEST_TEXT as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    })
}
