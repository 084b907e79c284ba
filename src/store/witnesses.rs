//! The witnesses of builds. Like the logs, they belong to no collection.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::parts::{self, Parts};
use super::{Store, StoreError};
use crate::error::Result;
use crate::model::outline::Outline;
use crate::passes::log::{Log, Logs};
use crate::passes::proofs::{ContentId, Witness, Witnesses};

/// This prefix is followed by the id of a root. The part has its witnesses, the latest first.
const WITNESSES: &str = "witnesses/";
// These two prefixes are followed by a `ContentId`.
const COMPONENT: &str = "component/";
const OUTLINE: &str = "outline/";

/// How many witnesses each root keeps. Losing one only ever makes us build.
const KEPT: usize = 4;

/// The witnesses as the store had them at one moment.
#[derive(Clone)]
pub struct Shelf {
    pub(super) store: Store,
    pub(super) parts: Arc<Parts>,
}

impl Store {
    pub fn shelf(&self) -> Result<Shelf> {
        let is_wanted = |name: &str| name.starts_with(WITNESSES) || is_named_part(name);
        Ok(Shelf { store: self.clone(), parts: Arc::new(self.read(&is_wanted)?) })
    }

    /// Adds witnesses, for a command that has learned of builds and has run no test.
    pub fn write_witnesses(&self, new: &Witnesses) -> Result<()> {
        self.change(|parts| add(parts, new))
    }
}

impl Shelf {
    /// All witnesses with their components. Outlines are large, and are read one at a time.
    pub fn witnesses(&self) -> Result<Witnesses> {
        self.store.attach(read(&self.parts))
    }

    pub fn outline(&self, id: ContentId) -> Result<Option<Outline>> {
        self.store.attach(self.parts.get(&name(OUTLINE, id)))
    }
}

fn name(prefix: &str, id: ContentId) -> String {
    format!("{prefix}{:x}", id.0)
}

fn of_root(parts: &Parts, root: &str) -> Result<Vec<Witness>, StoreError> {
    Ok(parts.get(&format!("{WITNESSES}{root}"))?.unwrap_or_default())
}

fn read(parts: &Parts) -> Result<Witnesses, StoreError> {
    let mut stored = Witnesses::default();
    for root in parts.names_under(WITNESSES) {
        let witnesses = of_root(parts, root)?;
        for used in witnesses.iter().flat_map(|witness| &witness.components) {
            if let Entry::Vacant(entry) = stored.components.entry(used.state) {
                let state = parts.get(&name(COMPONENT, used.state))?;
                let state =
                    state.ok_or_else(|| StoreError::damaged("a witness lacks its inputs"))?;
                entry.insert(Arc::new(state));
            }
        }
        stored.by_root.insert(root.to_owned(), witnesses.into_iter().map(Arc::new).collect());
    }
    Ok(stored)
}

/// Adds our own witnesses. `new` must have every component that they name, as another command may
/// have dropped one from the store by now.
pub fn add(parts: &mut Parts, new: &Witnesses) -> Result<(), StoreError> {
    for (root, added) in &new.by_root {
        let earlier = of_root(parts, root)?;
        let mut ids = BTreeSet::new();
        let latest_first = added.iter().map(|witness| &**witness).chain(&earlier);
        let kept: Vec<&Witness> =
            latest_first.filter(|witness| ids.insert(witness.id())).take(KEPT).collect();
        parts.put(format!("{WITNESSES}{root}"), parts::postcard(&kept));
    }
    // Finding the unused parts reads every witness, so it waits until there is a new part.
    let before = [COMPONENT, OUTLINE].map(|prefix| parts.digest_under(prefix));
    for (id, state) in &new.components {
        parts.put(name(COMPONENT, *id), parts::postcard(&**state));
    }
    for (id, outline) in &new.outlines {
        parts.put(name(OUTLINE, *id), parts::postcard(&**outline));
    }
    if before != [COMPONENT, OUTLINE].map(|prefix| parts.digest_under(prefix)) {
        drop_unused(parts)?;
    }
    Ok(())
}

/// Adds the witnesses of other jobs, after each root's own latest. `named` has the parts that they name,
/// and `logs` the records that have come with them.
pub fn add_foreign(
    parts: &mut Parts,
    by_root: &BTreeMap<String, Vec<Arc<Witness>>>,
    named: BTreeMap<String, Vec<u8>>,
    logs: &Logs,
) -> Result<(), StoreError> {
    if by_root.is_empty() {
        return Ok(());
    }
    let mut available = BTreeSet::new();
    for (name, bytes) in named.into_iter().filter(|(name, _)| is_named_part(name)) {
        available.insert(name.clone());
        parts.put(name, bytes);
    }
    for (root, foreign) in by_root {
        let local = of_root(parts, root)?;
        let complete = foreign
            .iter()
            .map(|witness| &**witness)
            .filter(|witness| parts_named_by(witness).all(|name| available.contains(&name)));
        let records = logs.get(root).map_or(&[][..], Log::records);
        let worth = |witness: &Witness| {
            records.iter().filter(|record| witness.check.records.contains(&record.key())).count()
        };
        let mut kept: Vec<&Witness> = Vec::new();
        for witness in local.iter().take(1).chain(complete).chain(local.iter().skip(1)) {
            // Of two witnesses of one build, the better answers for more of the records that we have.
            match kept.iter_mut().find(|known| known.id() == witness.id()) {
                Some(known) if worth(witness) > worth(known) => *known = witness,
                Some(_) => {}
                None => kept.push(witness),
            }
        }
        kept.truncate(KEPT);
        parts.put(format!("{WITNESSES}{root}"), parts::postcard(&kept));
    }
    drop_unused(parts)
}

/// The latest witness of each root.
pub fn latest(parts: &Parts) -> Result<BTreeMap<String, Witness>, StoreError> {
    let mut by_root = BTreeMap::new();
    for root in parts.names_under(WITNESSES) {
        if let Some(latest) = of_root(parts, root)?.into_iter().next() {
            by_root.insert(root.to_owned(), latest);
        }
    }
    Ok(by_root)
}

/// The names of the parts that hold a witness's components and outlines.
pub fn parts_named_by(witness: &Witness) -> impl Iterator<Item = String> {
    let components = witness.components.iter().map(|used| name(COMPONENT, used.state));
    let libraries = witness.libraries().into_iter().flatten();
    components.chain(libraries.map(|used| name(OUTLINE, used.outline)))
}

fn is_named_part(name: &str) -> bool {
    name.starts_with(COMPONENT) || name.starts_with(OUTLINE)
}

fn drop_unused(parts: &mut Parts) -> Result<(), StoreError> {
    let mut used = BTreeSet::new();
    for root in parts.names_under(WITNESSES) {
        used.extend(of_root(parts, root)?.iter().flat_map(parts_named_by));
    }
    parts.remove_where(|name| is_named_part(name) && !used.contains(name));
    Ok(())
}

/// Forgets the witnesses of the roots that are not `wanted`.
pub fn retain(parts: &mut Parts, wanted: impl Fn(&str) -> bool) {
    parts.remove_where(|name| name.strip_prefix(WITNESSES).is_some_and(|root| !wanted(root)));
}
