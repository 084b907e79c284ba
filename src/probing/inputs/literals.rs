//! The literals in the workspace's source, among which are the values that its tests pass to an
//! operation. Running them shows which those are, so nothing here tries to tell.

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::corpus;
use crate::model::operation::Operation;
use crate::text;

/// Brackets with more literals than this are no call's arguments.
const LONGEST_ROW: usize = 32;
const LARGEST_SOURCE: u64 = 1 << 22;
/// The most bytes that are read of all the data files that literals name.
const MOST_DATA: usize = 1 << 24;

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Text(Vec<u8>),
    Int(i128),
    Float(f64),
    Char(char),
    Bool(bool),
}

/// Literals that stand together, in order.
type LiteralRow = Vec<Literal>;

#[derive(Default)]
pub struct Literals {
    /// The words and the rows of each file.
    files: Vec<(BTreeSet<String>, Vec<LiteralRow>)>,
}

impl Literals {
    /// Reads the Rust files below `root`, and the data files that they name. These are only hints,
    /// so a file that cannot be read or split into tokens gives none.
    pub fn read(root: &Utf8Path) -> Self {
        let mut walk = ignore::WalkBuilder::new(root);
        walk.sort_by_file_path(Ord::cmp).filter_entry(|entry| !is_cache(entry.path()));
        let paths = walk.build().flatten().map(|entry| Utf8PathBuf::try_from(entry.into_path()));
        let mut data = Data { root, seen: BTreeSet::new(), room: MOST_DATA };
        let files = paths.flatten().filter(|path| path.extension() == Some("rs"));
        let files = files.filter_map(|path| {
            let source = text::read_at_most(&path, LARGEST_SOURCE).ok()?;
            let mut rows = Vec::new();
            gather(source.parse().ok()?, &mut rows);
            let named: Vec<_> = rows.iter().flat_map(|row| data.named_by(row, &path)).collect();
            rows.extend(named.into_iter().map(|text| vec![Literal::Text(text)]));
            Some((text::words(&source).map(str::to_owned).collect(), rows))
        });
        Self { files: files.collect() }
    }

    /// All rows. Those of the files that share most words with the call come first.
    pub fn rows_for(&self, operation: &Operation) -> impl Iterator<Item = &[Literal]> {
        let mut files: Vec<_> = self.files.iter().collect();
        files.sort_by_cached_key(|(words, _)| {
            text::words(&operation.call.text).filter(|word| !words.contains(*word)).count()
        });
        files.into_iter().flat_map(|(_, rows)| rows).map(Vec::as_slice)
    }
}

/// Whether a directory has the tag that cargo puts in its target directories.
fn is_cache(path: &std::path::Path) -> bool {
    path.join("CACHEDIR.TAG").exists()
}

/// Adds a row for each text and for each pair of brackets, and returns all literals in order.
fn gather(tokens: TokenStream, rows: &mut Vec<LiteralRow>) -> LiteralRow {
    let mut literals = LiteralRow::new();
    let mut sign = 1;
    let mut is_doc = false;
    for token in tokens {
        match &token {
            TokenTree::Group(group) => {
                let inner = gather(group.stream(), rows);
                let bytes = as_bytes(&inner).filter(|_| group.delimiter() == Delimiter::Bracket);
                rows.extend(bytes.iter().map(|bytes| vec![bytes.clone()]));
                if (1..=LONGEST_ROW).contains(&inner.len()) {
                    rows.push(inner.clone());
                }
                literals.extend(bytes.into_iter().chain(inner));
            }
            TokenTree::Ident(word) if word == "doc" => is_doc = true,
            TokenTree::Ident(word) => literals.extend(word.to_string().parse().map(Literal::Bool)),
            TokenTree::Literal(written) => match literal(&syn::Lit::new(written.clone()), sign) {
                // A line of a doc comment may be a line of a doctest.
                Some(Literal::Text(line)) if is_doc => {
                    gather(String::from_utf8_lossy(&line).parse().unwrap_or_default(), rows);
                }
                Some(text @ Literal::Text(_)) => {
                    rows.push(vec![text.clone()]);
                    literals.push(text);
                }
                other => literals.extend(other),
            },
            TokenTree::Punct(_) => {}
        }
        sign =
            if matches!(token, TokenTree::Punct(mark) if mark.as_char() == '-') { -1 } else { 1 };
    }
    literals
}

fn literal(written: &syn::Lit, sign: i8) -> Option<Literal> {
    Some(match written {
        syn::Lit::Str(text) => Literal::Text(text.value().into()),
        syn::Lit::ByteStr(bytes) => Literal::Text(bytes.value()),
        syn::Lit::Byte(byte) => Literal::Int(byte.value().into()),
        syn::Lit::Char(letter) => Literal::Char(letter.value()),
        syn::Lit::Int(number) => {
            Literal::Int(i128::from(sign) * number.base10_parse::<i128>().ok()?)
        }
        syn::Lit::Float(number) => {
            Literal::Float(f64::from(sign) * number.base10_parse::<f64>().ok()?)
        }
        _ => return None,
    })
}

fn as_bytes(row: &[Literal]) -> Option<Literal> {
    let byte = |literal: &Literal| match *literal {
        Literal::Int(number) => u8::try_from(number).ok(),
        _ => None,
    };
    row.iter().map(byte).collect::<Option<_>>().filter(|_| row.len() > 1).map(Literal::Text)
}

/// The data files of the workspace that literals have named.
struct Data<'a> {
    root: &'a Utf8Path,
    seen: BTreeSet<Utf8PathBuf>,
    /// The bytes that may still be read.
    room: usize,
}

impl Data<'_> {
    /// If the row is a path from a folder above `source`: the files there, and their lines.
    fn named_by(&mut self, row: &[Literal], source: &Utf8Path) -> Vec<Vec<u8>> {
        let [Literal::Text(name)] = row else { return Vec::new() };
        let name = str::from_utf8(name).unwrap_or_default().trim_start_matches('/');
        if !name.contains(['.', '/']) || !name.contains(char::is_alphabetic) {
            return Vec::new();
        }
        let mut folders =
            source.ancestors().skip(1).take_while(|above| above.starts_with(self.root));
        let found = folders.find_map(|folder| folder.join(name).canonicalize_utf8().ok());
        let found =
            found.filter(|path| path.starts_with(self.root) && self.seen.insert(path.clone()));
        let mut texts = Vec::new();
        for bytes in found.iter().flat_map(|path| corpus::files(path)).flatten() {
            let Some(room) = self.room.checked_sub(bytes.len() + 1000) else { break };
            self.room = room;
            texts.extend(str::from_utf8(&bytes).unwrap_or_default().lines().map(Vec::from));
            texts.push(bytes);
        }
        texts
    }
}

#[cfg(test)]
mod tests {
    use super::Literal::{Bool, Char, Float, Int, Text};
    use super::*;

    #[test]
    fn arguments_stay_together_and_doctests_count() {
        let source = "/// assert!(f(\"in a doctest\"));\n\
                      fn t() { assert_eq!(g(-3, &[1, 0xff], 'é', true), -0.5); f(b\"\\xff\"); }";
        let mut rows = Vec::new();
        gather(source.parse().unwrap(), &mut rows);
        for row in [
            vec![Text(b"in a doctest".into())],
            vec![Text(vec![0xff])],
            vec![Int(-3), Text(vec![1, 0xff]), Int(1), Int(255), Char('é'), Bool(true)],
        ] {
            assert!(rows.contains(&row), "{row:?}");
        }
        assert!(rows.iter().any(|row| row.last() == Some(&Float(-0.5))));
    }
}
