//! The files and functions that a scope's `exclude` names.

use std::collections::BTreeSet;

use super::pattern;
use crate::config::Definition;
use crate::error::Result;
use crate::llvm::symbol;
use crate::model::scope::{Entities, Packages};
use crate::model::{Entity, EntityKind};
use crate::text;

#[derive(Default)]
pub struct Exclusion<'a> {
    files: BTreeSet<&'a str>,
    functions: BTreeSet<&'a str>,
}

impl<'a> Exclusion<'a> {
    /// An item that matches nothing only gets a note, as the code may be behind a feature.
    pub fn new(
        definition: Definition<'_>,
        entities: &'a Entities,
        packages: &Packages,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let places = entities.values().flatten().flat_map(|entity| &entity.place);
        let files: BTreeSet<&str> = places.map(|place| &*place.path).collect();
        let functions = entities.get(&EntityKind::Function);
        let paths: BTreeSet<_> = functions.into_iter().flatten().flat_map(Entity::paths).collect();
        let mut exclusion = Self::default();
        for item in definition.exclude() {
            let text = item.get_ref();
            if text.contains("::") && functions.is_none() {
                let error = definition.error(item, "this store has no functions to exclude");
                return Err(error.hint("exclude the file by its path, or collect the spectra here"));
            }
            let set = pattern::files(text);
            let named = files.iter().filter(|file| {
                set.is_match(file) || packages.by_name(file).is_some_and(|path| set.is_match(&path))
            });
            let named: Vec<&str> = named.copied().collect();
            let is_file = !named.is_empty() || text.contains(['/', '\\', '.']);
            let found = if is_file { BTreeSet::new() } else { pattern::functions(text, &paths) };
            if named.is_empty() && found.is_empty() {
                let nearest = if is_file {
                    text::nearest(text, files.iter().map(|file| packages.shown(file)))
                } else {
                    text::nearest(text, &paths)
                };
                notes.push(format!("`{text}` excludes nothing; the nearest are {nearest}"));
            }
            exclusion.files.extend(named);
            exclusion.functions.extend(found);
        }
        Ok(exclusion)
    }

    pub fn has_function(&self, file: &str, path: &str) -> bool {
        self.files.contains(file) || self.has_path(path)
    }

    pub fn has_file_of(&self, entity: &Entity) -> bool {
        entity.place.as_ref().is_some_and(|place| self.files.contains(&*place.path))
    }

    /// Functions that share their source are one entity, which stays unless all are excluded.
    pub fn has_entity(&self, function: &Entity) -> bool {
        self.has_file_of(function) || function.paths().all(|path| self.has_path(path))
    }

    fn has_path(&self, path: &str) -> bool {
        self.functions.contains(path) || self.functions.contains(symbol::outside_closures(path))
    }
}
