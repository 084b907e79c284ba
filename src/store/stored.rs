//! Taking collections out of the store. Their large parts stay packed until a command asks for them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::collections::{self, CollectionHeader, Entry, Packed, Rank};
use super::parts::Parts;
use super::witnesses::Shelf;
use super::{Store, StoreError, history, logs, matrix};
use crate::error::{Error, Result};
use crate::llvm::catalog::Catalog;
use crate::model::{
    Collection, Compilation, Coverage, Covered, Entity, EntityKind, History, Label, Origin,
    SourceTree, Spectrum, Suite, Test, TestName,
};
use crate::passes::inventory::{BuildStamp, Checks, Inventory};
use crate::passes::log::{self, Logs, RecordTag};
use crate::passes::spectra::Layout;

/// A store as it was at one moment.
pub struct Snapshot {
    store: Store,
    parts: Arc<Parts>,
    entries: Vec<Entry>,
    /// The label of each collection, the latest first. There is at least one.
    pub labels: Vec<Label>,
}

/// One collection, as it was loaded from a store.
pub struct Stored {
    pub origin: Origin,
    pub suite: Suite,
    /// The source that it describes, sealed and without its texts. Imported spectra have none.
    pub source: Option<SourceTree>,
    kinds: Vec<EntityKind>,
    has_matrix: bool,
    store: Store,
    parts: Arc<Parts>,
    pub(super) entry: Entry,
    layout: OnceLock<Layout>,
    logs: OnceLock<Arc<Logs>>,
}

impl Store {
    /// Returns `None` if no collection has been stored at this path. A store of an earlier format is
    /// migrated, if it may be written.
    pub fn open(&self) -> Result<Option<Snapshot>> {
        self.migrate();
        self.open_as_it_is()
    }

    /// Like [`Self::open`], for a store that is only an input.
    pub fn open_as_it_is(&self) -> Result<Option<Snapshot>> {
        let parts = Arc::new(self.read(&|_| true)?);
        let entries = self.attach(collections::entries(&parts))?;
        if entries.is_empty() {
            return Ok(None);
        }
        let labels = entries.iter().map(|entry| entry.label.clone()).collect();
        Ok(Some(Snapshot { store: self.clone(), parts, entries, labels }))
    }

    pub fn missing(&self) -> Error {
        Error::unfinished(format!("there is no store at `{}`", self.path))
            .hint("make one with `cargo covrel collect` or `cargo covrel import`, with the same `--store`")
    }

    /// The log of each test binary. They can be there before any collection is.
    pub fn logs(&self) -> Result<Arc<Logs>> {
        let parts = self.read(&|name| name.starts_with(logs::LOG))?;
        self.attach(logs::read_all(&parts)).map(Arc::new)
    }

    /// Gives a collection the form of a stored one, and writes nothing.
    pub fn pack(&self, collection: &Collection) -> Result<Stored> {
        let mut parts = Parts::default();
        let entry = collections::put(&mut parts, Packed::of_matrix(collection), Rank::Latest);
        self.attach(entry.and_then(|entry| Stored::new(self, Arc::new(parts), entry)))
    }
}

impl Snapshot {
    /// Loads the collection at this index of [`Self::labels`].
    pub fn load(&self, index: usize) -> Result<Stored> {
        let entry = self.entries[index].clone();
        self.store.attach(Stored::new(&self.store, Arc::clone(&self.parts), entry))
    }

    pub fn history(&self, compilation: &Compilation) -> Result<History> {
        self.store.attach(history::read(&self.parts, compilation))
    }
}

impl Stored {
    pub(super) fn new(store: &Store, parts: Arc<Parts>, entry: Entry) -> Result<Self, StoreError> {
        let prefix = entry.prefix();
        let outline = parts.get_json(&format!("{prefix}{}", collections::OUTLINE))?;
        let CollectionHeader { binaries, packages, kinds, has_matrix } =
            outline.ok_or_else(|| StoreError::damaged("a collection has no outline"))?;
        let mut tests = Vec::new();
        for binary in parts.names_under(&format!("{prefix}{}", collections::TESTS)) {
            tests.extend(collections::tests(&parts, &entry, binary)?);
        }
        // nextest's order of binaries is not that of their ids as text.
        tests.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self {
            origin: entry.label.origin.clone(),
            suite: Suite::new(super::in_order(tests)?, binaries, packages),
            source: parts.get_json(&format!("{prefix}{}", collections::SOURCE))?,
            kinds,
            has_matrix,
            store: store.clone(),
            parts,
            entry,
            layout: OnceLock::new(),
            logs: OnceLock::new(),
        })
    }

    /// A digest of all its parts, as they were when it was loaded.
    pub(super) fn digest(&self) -> u64 {
        self.parts.digest_under(&self.entry.prefix())
    }

    pub fn label(&self) -> Label {
        Label::new(&self.origin, &self.suite)
    }

    /// The kinds of entity that a user can ask for.
    pub fn kinds(&self) -> Vec<EntityKind> {
        self.kinds.iter().copied().filter(|&kind| kind != EntityKind::TestFunction).collect()
    }

    /// Whether the workspace had tests that the collection left out.
    pub fn is_partial(&self) -> bool {
        self.origin.is_partial(&self.suite)
    }

    /// When the oldest spectrum was recorded, in seconds since 1970. Imported spectra have no date.
    pub fn collected_at(&self) -> Option<u64> {
        let measured = self.suite.tests.iter().flat_map(|test| &test.measured);
        let oldest = measured.map(|measured| measured.occasion.at / 1000).min();
        self.source.as_ref().map(|source| oldest.unwrap_or(source.read_at))
    }

    /// The tests whose spectra are not of the collection's source.
    pub fn outdated(&self) -> Vec<&TestName> {
        let has_never_run = |test: &Test| test.outcome.is_none() && self.source.is_some();
        self.suite
            .tests
            .iter()
            .filter(|test| test.is_outdated() || has_never_run(test))
            .map(|test| &test.name)
            .collect()
    }

    /// The kind that a user asked for, if it is there. The default is regions, or the only kind.
    pub fn kind(&self, wanted: Option<EntityKind>) -> Result<EntityKind> {
        let kinds = self.kinds();
        let kind = match (wanted, &kinds[..]) {
            (Some(kind), _) | (None, &[kind]) => kind,
            (None, _) => EntityKind::Region,
        };
        if kinds.contains(&kind) {
            return Ok(kind);
        }
        let error = Error::usage(format!("the store `{}` has no {kind} spectra", self.store.path));
        Err(match (&self.origin, kinds.first()) {
            (Origin::Imported, Some(only)) => {
                error.hint(format!("it was imported with {only} spectra; leave out `--entity`"))
            }
            _ => error.hint("collect them with `cargo covrel collect --branch`"),
        })
    }

    pub fn coverage(&self, kind: EntityKind) -> Result<Coverage> {
        if self.has_matrix {
            let coverage =
                self.store.attach(matrix::unpack(&self.parts, &self.entry.prefix(), kind))?;
            if coverage.spectra.len() != self.suite.tests.len() {
                return Err(self
                    .store
                    .explain(StoreError::damaged("its spectra do not match its tests")));
            }
            return Ok(coverage);
        }
        // Lines are not stored, as they follow from the regions.
        if kind == EntityKind::Line {
            return Ok(Catalog::line_coverage(self.coverage(EntityKind::Region)?));
        }
        Ok(Coverage { kind, entities: self.layout()?.entities(kind), spectra: self.spectra(kind)? })
    }

    /// Each test's spectrum, from the record in the log that the test points to.
    fn spectra(&self, kind: EntityKind) -> Result<Vec<Option<Spectrum>>> {
        let layout = self.layout()?;
        let logs = self.logs()?;
        let records = log::measured_records(logs, &self.suite.tests);
        let mut translations = FxHashMap::default();
        let spectra = self.suite.tests.iter().zip(records).map(|(test, record)| {
            let (log, record) = record?;
            let translation =
                translations.entry(&test.name.binary).or_insert_with(|| log.translation(layout));
            translation.spectrum(record.spectra.as_ref()?, kind)
        });
        Ok(spectra.collect())
    }

    /// The spectra of the product's functions and of the tests' own.
    pub fn functions(&self) -> Result<[Coverage; 2]> {
        Ok([self.coverage(EntityKind::Function)?, self.coverage(EntityKind::TestFunction)?])
    }

    /// The entities of each of [`Self::kinds`], without their spectra.
    pub fn entities(&self) -> Result<BTreeMap<EntityKind, Vec<Entity>>> {
        let entities = |kind| {
            if self.has_matrix {
                self.store.attach(matrix::entities(&self.parts, &self.entry.prefix(), kind))
            } else {
                Ok(self.layout()?.entities(kind))
            }
        };
        self.kinds().into_iter().map(|kind| Ok((kind, entities(kind)?))).collect()
    }

    /// How many entities of each kind the suite executes.
    pub fn covered(&self) -> Result<Vec<Covered>> {
        let covered = self.kinds().into_iter().map(|kind| {
            let coverage = self.coverage(kind)?;
            let executed = coverage.count_covered(self.suite.ids());
            Ok(Covered { kind, executed, all: coverage.entities.len() })
        });
        covered.collect()
    }

    /// The text of a Rust file that the workspace compiles.
    pub fn text(&self, path: &str) -> Result<Option<String>> {
        let name = format!("{}{}{path}", self.entry.prefix(), collections::TEXT);
        let bytes = self.store.attach(self.parts.bytes(&name))?;
        let text =
            bytes.map(|bytes| String::from_utf8(bytes.into_owned()).map_err(StoreError::damaged));
        self.store.attach(text.transpose())
    }

    /// The text of every such file.
    pub fn texts(&self) -> Result<BTreeMap<String, String>> {
        let paths = self.parts.names_under(&(self.entry.prefix() + collections::TEXT)).into_iter();
        paths.map(|path| Ok((path.to_owned(), self.text(path)?.unwrap_or_default()))).collect()
    }

    /// Decodes the collection's parts whose names have this `start`, each with the rest of its
    /// name.
    fn all_under<T: serde::de::DeserializeOwned + Default>(
        &self,
        start: &str,
    ) -> Result<Vec<(&str, T)>> {
        let prefix = self.entry.prefix() + start;
        let mut values = Vec::new();
        for name in self.parts.names_under(&prefix) {
            let value = self.store.attach(self.parts.get(&format!("{prefix}{name}")))?;
            values.push((name, value.unwrap_or_default()));
        }
        Ok(values)
    }

    pub fn layout(&self) -> Result<&Layout> {
        if let Some(layout) = self.layout.get() {
            return Ok(layout);
        }
        let layout = self.read_layout()?;
        Ok(self.layout.get_or_init(|| layout))
    }

    fn read_layout(&self) -> Result<Layout> {
        let files = self.all_under(collections::ENTITIES)?.into_iter();
        let files = files.map(|(path, entities)| (path.into(), entities)).collect();
        let measures = self.origin.request().map(|request| request.measures.clone());
        Ok(Layout::of_files(files, &measures.unwrap_or_default()))
    }

    /// The logs of the whole store, as no log belongs to a collection.
    pub fn logs(&self) -> Result<&Arc<Logs>> {
        if let Some(logs) = self.logs.get() {
            return Ok(logs);
        }
        let logs = self.store.attach(logs::read_all(&self.parts))?;
        Ok(self.logs.get_or_init(|| Arc::new(logs)))
    }

    /// The witnesses of the whole store, as no witness belongs to a collection.
    pub fn shelf(&self) -> Shelf {
        Shelf { store: self.store.clone(), parts: Arc::clone(&self.parts) }
    }

    pub fn stamp(&self) -> Result<BuildStamp> {
        let stamp = self.parts.get(&(self.entry.prefix() + collections::STAMP));
        Ok(self.store.attach(stamp)?.unwrap_or_default())
    }

    /// For each test binary that has been timed, how long it took to compile.
    pub fn build_seconds(&self) -> Result<BTreeMap<String, f64>> {
        let seconds = self.parts.get(&(self.entry.prefix() + collections::BUILD_SECONDS));
        Ok(self.store.attach(seconds)?.unwrap_or_default())
    }

    pub fn checks(&self) -> Result<Checks> {
        let checks = self.all_under(collections::CHECK)?.into_iter();
        Ok(checks.map(|(binary, check)| (binary.to_owned(), check)).collect())
    }

    /// The passes that held when git had `commit` checked out, if that is remembered.
    pub fn held_at(&self, commit: &str) -> Result<Option<BTreeSet<RecordTag>>> {
        self.store.attach(logs::held_at(&self.parts, commit))
    }

    fn source_with_texts(&self) -> Result<Option<SourceTree>> {
        let texts = self.texts()?;
        Ok(self.source.clone().map(|source| SourceTree { texts, ..source }))
    }

    /// Unpacks the collection with all its spectra.
    pub fn collection(&self) -> Result<Collection> {
        Ok(Collection {
            origin: self.origin.clone(),
            suite: self.suite.clone(),
            coverage: self.kinds.iter().map(|&kind| self.coverage(kind)).collect::<Result<_>>()?,
            source: self.source_with_texts()?,
        })
    }

    /// Unpacks all but the spectra. Returns `None` if those are imported, and so not in the log.
    pub fn inventory(&self) -> Result<Option<Inventory>> {
        if self.has_matrix {
            return Ok(None);
        }
        let Some(source) = self.source_with_texts()? else { return Ok(None) };
        Ok(Some(Inventory {
            origin: self.origin.clone(),
            suite: self.suite.clone(),
            source,
            layout: self.read_layout()?,
            stamp: self.stamp()?,
            checks: self.checks()?,
        }))
    }
}
