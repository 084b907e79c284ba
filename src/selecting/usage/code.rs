//! The code that usage is learned against, or applied to.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::outline::{Function, Outline};
use crate::limits;
use crate::model::scope::Entities;
use crate::model::{Entity, EntityKind};
use crate::text::isolated;

/// Paths are relative to the workspace root.
#[derive(Default)]
pub struct Code {
    pub files: BTreeMap<String, Outline>,
    pub packages: Vec<Package>,
}

pub struct Package {
    pub name: String,
    /// Empty for the root.
    pub directory: String,
    /// As they are written in symbols.
    pub crates: Vec<String>,
}

/// A file, and a position among its functions.
pub type FunctionId<'a> = (&'a str, usize);

impl Code {
    pub fn of_texts(texts: &BTreeMap<String, String>) -> Self {
        let outlines = texts
            .par_iter()
            .map(|(path, source)| (path.clone(), isolated(|| Outline::of_source(source))));
        Self { files: outlines.collect(), packages: Vec::new() }
    }

    /// Adds the files that it lacks, as far as a store's entities tell of them.
    pub fn add_entities(&mut self, entities: &Entities) {
        let mut files = BTreeMap::<&str, (u32, Vec<&Entity>)>::new();
        for (kind, entities) in entities {
            for (entity, place) in entities.iter().filter_map(|e| Some((e, e.place.as_ref()?))) {
                if place.span.end.line <= limits::SOURCE_LINES {
                    let (lines, functions) = files.entry(&place.path).or_default();
                    *lines = place.span.end.line.max(*lines);
                    functions.extend(Some(entity).filter(|entity| {
                        *kind == EntityKind::Function && !entity.label.is_empty()
                    }));
                }
            }
        }
        for (path, (lines, functions)) in files {
            self.files.entry(path.to_owned()).or_insert_with(|| match functions[..] {
                [] => Outline::of_lines(lines),
                _ => Outline::of_entities(&functions),
            });
        }
    }

    /// Without test code.
    pub fn functions(&self) -> impl Iterator<Item = (FunctionId<'_>, &Function)> {
        self.files.iter().flat_map(|(path, outline)| {
            let own = outline.functions.iter().enumerate().filter(|(_, one)| !one.is_test);
            own.map(move |(at, one)| ((path.as_str(), at), one))
        })
    }

    pub fn function(&self, (path, at): FunctionId<'_>) -> &Function {
        &self.files[path].functions[at]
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
