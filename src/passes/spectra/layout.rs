//! The entities of one build, file by file, and the function that each belongs to.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use camino::Utf8Path;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Anchor, ByKind, KINDS, position_of};
use crate::model::{Entity, EntityId, EntityKind, Measures, Place, Position, Span, digest, lines};

// Positions in [`super::KINDS`].
const FUNCTIONS: usize = 0;
const REGIONS: usize = 1;
const BRANCHES: usize = 2;
const TEST_FUNCTIONS: usize = 3;

/// The entities of one file. The store keeps each file apart, so an edit rewrites only its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileEntities {
    /// With their labels, in source order.
    entities: ByKind<Vec<(Span, Box<str>)>>,
    /// For each function and then each test function: a digest of its text, if it needs one to be
    /// told from others.
    text_keys: Vec<Option<u64>>,
    /// For each function, its [`Anchor::text`].
    texts: Vec<u32>,
}

pub struct Layout {
    files: BTreeMap<Arc<str>, FileEntities>,
    /// A digest of what was measured: branches or not, and which dependencies. Spectra that were
    /// recorded with other measures lack counts.
    pub(super) measures: u64,
    pub(super) holders: Vec<Holder>,
    /// For each entity, the position of its holder, and its own position among the holder's members.
    pub(super) homes: ByKind<Vec<(u32, u32)>>,
    pub(super) by_key: FxHashMap<u64, usize>,
}

/// A function with the entities in it. One more for each file holds those that are in no function.
pub(super) struct Holder {
    key: u64,
    pub text: u32,
    pub members: ByKind<Vec<EntityId>>,
}

impl Holder {
    pub fn anchor(&self) -> Anchor {
        Anchor {
            key: self.key,
            text: self.text,
            widths: self.members.each_ref().map(|all| all.len() as u32),
        }
    }
}

impl Layout {
    /// `entities` are in source order, and `texts` are those of their files.
    pub fn new<'a>(
        entities: impl IntoIterator<Item = (EntityKind, &'a [Entity])>,
        texts: &BTreeMap<String, String>,
        measures: &Measures,
    ) -> Self {
        let mut files = BTreeMap::<Arc<str>, FileEntities>::new();
        for (kind, entities) in entities {
            let Some(kind) = position_of(kind) else { continue };
            let placed =
                entities.iter().filter_map(|entity| Some((entity.place.as_ref()?, entity)));
            let placed: Vec<_> = placed.collect();
            for in_file in placed.chunk_by(|a, b| a.0.path == b.0.path) {
                let file = files.entry(in_file[0].0.path.clone()).or_default();
                let spans =
                    in_file.iter().map(|(place, entity)| (place.span, entity.label.clone()));
                file.entities[kind].extend(spans);
            }
        }
        add_text_keys(&mut files, texts);
        Self::of_files(files, measures)
    }

    pub fn of_files(files: BTreeMap<Arc<str>, FileEntities>, measures: &Measures) -> Self {
        let mut reused: Vec<&String> = measures.reused.values().collect();
        reused.sort();
        let mut layout = Self {
            files: BTreeMap::new(),
            measures: digest(format!("{} {reused:?}", measures.branch)),
            holders: Vec::new(),
            homes: ByKind::default(),
            by_key: FxHashMap::default(),
        };
        for (path, file) in &files {
            layout.add_file(path, file);
        }
        Self { files, ..layout }
    }

    pub fn files(&self) -> &BTreeMap<Arc<str>, FileEntities> {
        &self.files
    }

    pub fn entities(&self, kind: EntityKind) -> Vec<Entity> {
        let Some(kind) = position_of(kind) else {
            return self.lines().0.into_iter().map(|line| Entity::new(line, "")).collect();
        };
        let files = self.files.iter().flat_map(|(path, file)| {
            let place = |span| Place { path: path.clone(), span };
            file.entities[kind].iter().map(move |(span, label)| Entity::new(place(*span), label))
        });
        files.collect()
    }

    /// Those of every kind that has counters, in the files that are `wanted`.
    pub fn entities_in(&self, wanted: impl Fn(&str) -> bool) -> Vec<(EntityKind, Entity)> {
        let mut all = Vec::new();
        for (path, file) in self.files.iter().filter(|(path, _)| wanted(path)) {
            for (kind, entities) in KINDS.into_iter().zip(&file.entities) {
                let place = |span| Place { path: path.clone(), span };
                all.extend(
                    entities.iter().map(|(span, label)| (kind, Entity::new(place(*span), label))),
                );
            }
        }
        all
    }

    /// See [`lines::of_regions`].
    pub fn lines(&self) -> (Vec<Place>, Vec<Vec<EntityId>>) {
        let regions = self.entities(EntityKind::Region);
        lines::of_regions(&regions.iter().flat_map(|region| &region.place).collect::<Vec<_>>())
    }

    /// Adds a holder for each function of a file, and gives each region and branch to the innermost one.
    fn add_file(&mut self, path: &str, file: &FileEntities) {
        let first_function = self.holders.len();
        let functions = [FUNCTIONS, TEST_FUNCTIONS]
            .into_iter()
            .flat_map(|kind| file.entities[kind].iter().map(move |(_, label)| (kind, label)));
        for (position, (kind, label)) in functions.enumerate() {
            let holder = match file.text_keys.get(position).copied().flatten() {
                Some(key) => self.add_holder([key]),
                None => self.add_holder(label.split(Entity::PATH_SEPARATOR).map(digest)),
            };
            self.holders[holder].text = file.texts.get(position).copied().unwrap_or_default();
            self.add_member(holder, kind);
        }

        let outside = self.add_holder([digest(file_name(path))]);
        let functions = &file.entities[FUNCTIONS];
        for kind in [REGIONS, BRANCHES] {
            // The functions that have started, the innermost last.
            let mut open: Vec<usize> = Vec::new();
            let mut next = 0;
            for (span, _) in &file.entities[kind] {
                while functions.get(next).is_some_and(|(function, _)| function.start <= span.start)
                {
                    open.push(next);
                    next += 1;
                }
                while open.pop_if(|&mut last| functions[last].0.end <= span.start).is_some() {}
                self.add_member(open.last().map_or(outside, |at| first_function + at), kind);
            }
        }
    }

    /// A function that a macro has expanded several times has a key for each expansion.
    fn add_holder(&mut self, keys: impl IntoIterator<Item = u64>) -> usize {
        let holder = self.holders.len();
        let mut first_key = None;
        for mut key in keys {
            // Functions with the very same text go by their order.
            while self.by_key.contains_key(&key) {
                key = key.wrapping_add(1);
            }
            self.by_key.insert(key, holder);
            first_key.get_or_insert(key);
        }
        self.holders.push(Holder {
            key: first_key.unwrap_or_default(),
            text: 0,
            members: ByKind::default(),
        });
        holder
    }

    /// Gives the next entity of a kind to a holder.
    fn add_member(&mut self, holder: usize, kind: usize) {
        let members = &mut self.holders[holder].members[kind];
        self.homes[kind].push((holder as u32, members.len() as u32));
        members.push(EntityId::new(self.homes[kind].len() - 1));
    }
}

/// Gives a key to each function that its path does not identify. A test function has no path, and two functions can share one, as in `impl From<u8> for A` and
/// `impl From<u16> for A`.
fn add_text_keys(files: &mut BTreeMap<Arc<str>, FileEntities>, texts: &BTreeMap<String, String>) {
    let mut bearers = FxHashMap::<u64, usize>::default();
    for (_, label) in files.values().flat_map(|file| &file.entities[FUNCTIONS]) {
        for path in label.split(Entity::PATH_SEPARATOR) {
            *bearers.entry(digest(path)).or_default() += 1;
        }
    }
    let is_ambiguous = |label: &str| {
        let mut paths = label.split(Entity::PATH_SEPARATOR);
        label.is_empty() || paths.any(|path| bearers.get(&digest(path)) != Some(&1))
    };
    for (path, file) in files {
        let lines: Vec<&str> = texts.get(&**path).iter().flat_map(|text| text.lines()).collect();
        let functions = file.entities[FUNCTIONS].iter().chain(&file.entities[TEST_FUNCTIONS]);
        let keys = functions.map(|(span, label)| {
            let key = || digest([file_name(path), label, &bare_text(&lines, *span)].join(" "));
            is_ambiguous(label).then(key)
        });
        file.text_keys = keys.collect();
        file.texts = function_texts(file, &lines);
    }
}

/// The [`Anchor::text`] of each function of a file. *Twins* are functions with the same path and text.
fn function_texts(file: &FileEntities, lines: &[&str]) -> Vec<u32> {
    let has_twin = |key: &Option<u64>| {
        key.is_some() && file.text_keys.iter().filter(|one| *one == key).count() > 1
    };
    let whole_file =
        LazyCell::new(|| lines.iter().flat_map(|line| bare_words(line)).collect::<String>());
    let functions = file.entities[FUNCTIONS].iter().zip(&file.text_keys);
    // Twins go by their order, and only the text around them shows if they have changed places.
    let texts = functions.map(|((span, _), key)| {
        if has_twin(key) { digest(&*whole_file) } else { digest(bare_text(lines, *span)) }
    });
    texts.map(|text| text as u32).collect()
}

/// A dependency's directory differs between machines, and the names of its files do not.
fn file_name(path: &str) -> &str {
    Utf8Path::new(path).file_name().unwrap_or(path)
}

/// The text of a span without comments and spaces, or else the span itself.
fn bare_text(lines: &[&str], span: Span) -> String {
    let offset = |position: Position| position.column.saturating_sub(1) as usize;
    let mut bare = String::new();
    for number in span.lines() {
        let Some(line) = lines.get((number as usize).wrapping_sub(1)) else {
            return span.to_string();
        };
        let start = if number == span.start.line { offset(span.start) } else { 0 };
        let end = if number == span.end.line { offset(span.end) } else { line.len() };
        let within = line.get(start..end).unwrap_or(line);
        bare.extend(bare_words(within));
    }
    bare
}

fn bare_words(line: &str) -> impl Iterator<Item = &str> {
    let is_outside_string = |(code, _): &(&str, &str)| code.matches('"').count() % 2 == 0;
    let code = line.split_once("//").filter(is_outside_string).map_or(line, |(code, _)| code);
    code.split_ascii_whitespace()
}
