//! The code that usage is learned against, or applied to.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::outline::{MarkedFile, SourceFunction};
use crate::limits;
use crate::model::scope::Entities;
use crate::model::{Entity, EntityKind};
use crate::text::isolated;

/// The source files of a workspace, by their paths from its root.
#[derive(Default)]
pub struct Code {
    pub files: BTreeMap<String, MarkedFile>,
    pub packages: Vec<Package>,
}

pub struct Package {
    pub name: String,
    /// The path from the workspace root, which is empty for the root package.
    pub directory: String,
    /// The names of its crates, as they are written in symbols.
    pub crates: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId<'a> {
    pub path: &'a str,
    /// Its position among the functions of that file.
    pub index: usize,
}

impl Code {
    pub fn of_texts(texts: &BTreeMap<String, String>) -> Self {
        let outlines = texts
            .par_iter()
            .map(|(path, source)| (path.clone(), isolated(|| MarkedFile::of_source(source))));
        Self { files: outlines.collect(), packages: Vec::new() }
    }

    /// Adds the files whose source we lack, as far as a store's entities tell of them.
    pub fn add_entities(&mut self, entities: &Entities) {
        // For each file, its last known line and its named functions.
        let mut files = BTreeMap::<&str, (u32, Vec<&Entity>)>::new();
        for (&kind, entities) in entities {
            for entity in entities {
                let Some(place) = &entity.place else { continue };
                if place.span.end.line > limits::SOURCE_LINES {
                    continue;
                }
                let (lines, functions) = files.entry(&place.path).or_default();
                *lines = place.span.end.line.max(*lines);
                if kind == EntityKind::Function && !entity.label.is_empty() {
                    functions.push(entity);
                }
            }
        }
        for (path, (lines, functions)) in files {
            self.files.entry(path.to_owned()).or_insert_with(|| match functions[..] {
                [] => MarkedFile::of_lines(lines),
                _ => MarkedFile::of_entities(&functions),
            });
        }
    }

    /// Every function that is not test code.
    pub fn functions(&self) -> impl Iterator<Item = (FunctionId<'_>, &SourceFunction)> {
        self.files.iter().flat_map(|(path, outline)| {
            outline
                .functions
                .iter()
                .enumerate()
                .filter(|(_, function)| !function.is_test)
                .map(move |(index, function)| (FunctionId { path, index }, function))
        })
    }

    pub fn function(&self, id: FunctionId<'_>) -> &SourceFunction {
        &self.files[id.path].functions[id.index]
    }

    /// The innermost package that holds a file, and the file's path from there.
    pub fn package_of<'a>(&self, path: &'a str) -> Option<(&Package, &'a str)> {
        let holding = self.packages.iter().filter_map(|package| match &*package.directory {
            "" => Some((package, path)),
            directory => Some((package, path.strip_prefix(directory)?.strip_prefix('/')?)),
        });
        holding.min_by_key(|(_, rest)| rest.len())
    }
}

#[cfg(test)]
impl Code {
    /// The package `app`, with these paths and texts.
    pub fn of_app(files: &[(&str, &str)]) -> Self {
        let texts = files.iter().map(|(path, text)| (path.to_string(), text.to_string()));
        let app = Package { name: "app".into(), directory: "".into(), crates: vec!["app".into()] };
        Self { packages: vec![app], ..Self::of_texts(&texts.collect()) }
    }
}
