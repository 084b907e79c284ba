//! Which code a report leaves out, and why. The store keeps all of it, for `--changed`.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use serde::Serialize;

use super::markers::{self, Markers};
use crate::model::{Coverage, EntityKind, Place};
use crate::selecting::syntax::{self, Attributes};
use crate::text;
use crate::toolchain::paths::normalized;

/// Why code is left out of a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Package,
    /// A proc macro runs in the compiler, where nothing counts it.
    ProcMacro,
    Path,
    Attribute,
    Marker,
}

impl Cause {
    /// The words that follow "left out" in a sentence.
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
    /// For each entity of each kind, why it is left out, if it is.
    causes: BTreeMap<EntityKind, Vec<Option<Cause>>>,
    pub notes: Vec<String>,
}

/// The attributes and comments by which one file leaves code out.
struct SourceExclusions<'a> {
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
        let in_source = read_sources(texts);
        let mut file_causes = BTreeMap::new();
        // An item that is off can share its first and last lines with code that counts.
        let mut counted_lines = BTreeSet::new();
        let mut causes = BTreeMap::new();
        // In reverse, lines come after the regions, which fill `counted_lines`.
        for (&kind, of_kind) in coverage.iter().rev() {
            let kind_causes = of_kind.entities.iter().map(|entity| {
                let Place { path, span } = entity.place.as_ref()?;
                if let Some(cause) = *file_causes.entry(&**path).or_insert_with(|| of_file(path)) {
                    return Some(cause);
                }
                let SourceExclusions { attributes, markers } = in_source.get(&**path)?;
                let is_off = match kind {
                    EntityKind::Line => {
                        attributes.is_off_on(span.start.line)
                            && !counted_lines.contains(&(path, span.start.line))
                    }
                    _ => attributes.is_off(span.start),
                };
                if is_off {
                    return Some(Cause::Attribute);
                }
                if kind == EntityKind::Region {
                    counted_lines.insert((path, span.start.line));
                }
                let is_marked = match kind {
                    EntityKind::Branch => markers.has_branch(*span),
                    _ => markers.has(*span),
                };
                is_marked.then_some(Cause::Marker)
            });
            causes.insert(kind, kind_causes.collect());
        }

        let counted = in_source.iter().filter(|(path, _)| file_causes.get(*path) == Some(&None));
        let unpaired = text::some_of(counted.flat_map(|(path, file)| {
            file.markers.unpaired.iter().map(move |line| format!("{path}:{line}"))
        }));
        let mut notes = Vec::new();
        if !unpaired.is_empty() {
            notes.push(format!(
                "these markers lack their START or STOP, so they exclude nothing:{unpaired}"
            ));
        }
        Self { causes, notes }
    }

    pub fn cause(&self, kind: EntityKind, entity: usize) -> Option<Cause> {
        self.causes[&kind][entity]
    }
}

/// Reads only the files that may leave something out, and the modules that they turn off.
fn read_sources(texts: &BTreeMap<String, String>) -> BTreeMap<&str, SourceExclusions<'_>> {
    let may_exclude = |source: &str| {
        let mut attributes = source.split("coverage").skip(1);
        source.contains(markers::INFIX)
            || source.contains("tarpaulin")
            || attributes.any(|rest| rest.trim_start().starts_with('('))
    };
    // Each file comes with whether an attribute on its `mod` item turns all of it off.
    let mut pending: Vec<(&str, bool)> = texts
        .iter()
        .filter(|(_, source)| may_exclude(source))
        .map(|(path, _)| (path.as_str(), false))
        .collect();
    let mut exclusions = BTreeMap::new();
    let mut off_files = BTreeSet::new();
    while let Some((path, is_off)) = pending.pop() {
        if off_files.contains(path) {
            continue;
        }
        if is_off {
            off_files.insert(path);
        }
        let source = &texts[path];
        let attributes = Attributes::of(source, is_off);
        if attributes.modules.values().any(|&is_off| is_off) {
            for module in syntax::outline(source).modules {
                if attributes.modules.get(&module.name) != Some(&true) {
                    continue;
                }
                // Any file can be a crate's root, whose modules are beside it.
                let file = Utf8Path::new(path);
                let places = [module.files(file, false), module.files(file, true)].concat();
                let child =
                    places.iter().find_map(|(place, _)| texts.get_key_value(&normalized(place)));
                if let Some((child, _)) = child {
                    pending.push((child, true));
                }
            }
        }
        let markers = Markers::of(source, &attributes);
        exclusions.insert(path, SourceExclusions { attributes, markers });
    }
    exclusions
}
