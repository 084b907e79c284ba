//! Which code a report leaves out, and why. The store keeps all of it, for `--changed`.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use serde::Serialize;

use super::markers::{self, Markers};
use crate::model::{Coverage, EntityKind, Place};
use crate::selecting::syntax::{self, Attributes};
use crate::text;
use crate::toolchain::paths::normalized;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Package,
    /// It runs in the compiler, where nothing counts it.
    ProcMacro,
    Path,
    Attribute,
    Marker,
}

impl Cause {
    /// Completes "left out".
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Package => "in other packages",
            Self::ProcMacro => "in proc macros",
            Self::Path => "by path",
            Self::Attribute => "by attributes",
            Self::Marker => "by comment markers",
        }
    }
}

pub struct Exclusions {
    causes: BTreeMap<EntityKind, Vec<Option<Cause>>>,
    pub notes: Vec<String>,
}

/// What one file's text leaves out.
struct Written<'a> {
    attributes: Attributes,
    markers: Markers<'a>,
}

impl Exclusions {
    /// `of_file` says why a whole file is left out, if it is.
    pub fn new(
        coverage: &BTreeMap<EntityKind, Coverage>,
        texts: &BTreeMap<String, String>,
        of_file: impl Fn(&str) -> Option<Cause>,
    ) -> Self {
        let written = written(texts);
        let mut files = BTreeMap::new();
        // An item that is off can share its first and last lines with code that counts.
        let mut shared = BTreeSet::new();
        let mut causes = BTreeMap::new();
        // Lines come after the regions.
        for (&kind, all) in coverage.iter().rev() {
            let of_kind = all.entities.iter().map(|entity| {
                let Place { path, span } = entity.place.as_ref()?;
                if let Some(cause) = *files.entry(&**path).or_insert_with(|| of_file(path)) {
                    return Some(cause);
                }
                let Written { attributes, markers } = written.get(&**path)?;
                let is_off = match kind {
                    EntityKind::Line => {
                        attributes.is_off_on(span.start.line)
                            && !shared.contains(&(path, span.start.line))
                    }
                    _ => attributes.is_off(span.start),
                };
                if kind == EntityKind::Region && !is_off {
                    shared.insert((path, span.start.line));
                }
                let is_marked = match kind {
                    EntityKind::Branch => markers.has_branch(*span),
                    _ => markers.has(*span),
                };
                is_off.then_some(Cause::Attribute).or(is_marked.then_some(Cause::Marker))
            });
            causes.insert(kind, of_kind.collect());
        }
        let counted = written.iter().filter(|(path, _)| files.get(*path) == Some(&None));
        let unpaired = text::some_of(counted.flat_map(|(path, file)| {
            file.markers.unpaired.iter().map(move |line| format!("{path}:{line}"))
        }));
        let note =
            format!("these markers lack their START or STOP, so they exclude nothing:{unpaired}");
        Self { causes, notes: Vec::from_iter((!unpaired.is_empty()).then_some(note)) }
    }

    pub fn cause(&self, kind: EntityKind, entity: usize) -> Option<Cause> {
        self.causes[&kind][entity]
    }
}

/// Reads only the files that may leave something out, and the modules that they turn off.
fn written(texts: &BTreeMap<String, String>) -> BTreeMap<&str, Written<'_>> {
    let may_exclude = |source: &str| {
        let mut attributes = source.split("coverage").skip(1);
        source.contains(markers::INFIX)
            || source.contains("tarpaulin")
            || attributes.any(|rest| rest.trim_start().starts_with('('))
    };
    let due = texts.iter().filter(|(_, source)| may_exclude(source));
    let mut due = Vec::from_iter(due.map(|(path, _)| (path.as_str(), false)));
    let mut written = BTreeMap::new();
    let mut off = BTreeSet::new();
    while let Some((path, is_off)) = due.pop() {
        if off.contains(path) {
            continue;
        }
        off.extend(is_off.then_some(path));
        let source = &texts[path];
        let attributes = Attributes::of(source, is_off);
        if attributes.modules.values().any(|&is_off| is_off) {
            let modules = syntax::outline(source).modules.into_iter();
            for module in
                modules.filter(|module| attributes.modules.get(&module.name) == Some(&true))
            {
                // Any file can be a crate's root, whose modules are beside it.
                let file = Utf8Path::new(path);
                let places = [module.files(file, false), module.files(file, true)].concat();
                let child =
                    places.iter().find_map(|(place, _)| texts.get_key_value(&normalized(place)));
                due.extend(child.map(|(child, _)| (child.as_str(), true)));
            }
        }
        written.insert(path, Written { markers: Markers::of(source, &attributes), attributes });
    }
    written
}
