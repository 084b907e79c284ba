//! The witnesses of builds. Like the logs, they belong to no collection.

use std::collections::BTreeSet;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::parts::{self, Parts};
use super::{Fault, Store};
use crate::error::Result;
use crate::model::outline::Outline;
use crate::passes::proofs::{ContentId, Witness, Witnesses};

/// The id of a test binary or an example follows. The part has its witnesses, the latest first.
const WITNESSES: &str = "witnesses/";
/// A [`ContentId`] follows these two.
const COMPONENT: &str = "component/";
const OUTLINE: &str = "outline/";

/// For each binary. Losing one only ever makes us build.
const KEPT: usize = 4;

/// The witnesses as the store had them at one moment.
#[derive(Clone)]
pub struct Shelf {
    pub(super) store: Store,
    pub(super) parts: Arc<Parts>,
}

impl Store {
    pub fn shelf(&self) -> Result<Shelf> {
        let is_wanted =
            |name: &str| [WITNESSES, COMPONENT, OUTLINE].iter().any(|one| name.starts_with(one));
        Ok(Shelf { store: self.clone(), parts: Arc::new(self.read(&is_wanted)?) })
    }

    /// For a command that has learned of builds, and has run no test.
    pub fn write_witnesses(&self, new: &Witnesses) -> Result<()> {
        self.transact(|parts| add(parts, new)).map(drop)
    }
}

impl Shelf {
    /// Without the outlines.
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

fn of_root(parts: &Parts, root: &str) -> Result<Vec<Witness>, Fault> {
    Ok(parts.get(&format!("{WITNESSES}{root}"))?.unwrap_or_default())
}

fn read(parts: &Parts) -> Result<Witnesses, Fault> {
    let mut all = Witnesses::default();
    for root in parts.names_under(WITNESSES) {
        let witnesses = of_root(parts, root)?;
        for used in witnesses.iter().flat_map(|witness| &witness.components) {
            if let Entry::Vacant(entry) = all.components.entry(used.state) {
                let state = parts.get(&name(COMPONENT, used.state))?;
                let state = state.ok_or_else(|| Fault::damaged("a witness lacks its inputs"))?;
                entry.insert(Arc::new(state));
            }
        }
        all.by_root.insert(root.to_owned(), witnesses.into_iter().map(Arc::new).collect());
    }
    Ok(all)
}

/// `new` must have every component that its witnesses name, as another command may have dropped one
/// from the store by now.
pub fn add(parts: &mut Parts, new: &Witnesses) -> Result<(), Fault> {
    for (root, added) in &new.by_root {
        let earlier = of_root(parts, root)?;
        let mut ids = BTreeSet::new();
        let all = added.iter().map(|witness| &**witness).chain(&earlier);
        let kept: Vec<&Witness> =
            all.filter(|witness| ids.insert(witness.id())).take(KEPT).collect();
        parts.put(format!("{WITNESSES}{root}"), parts::postcard(&kept));
    }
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

fn drop_unused(parts: &mut Parts) -> Result<(), Fault> {
    let mut components = BTreeSet::new();
    let mut outlines = BTreeSet::new();
    for root in parts.names_under(WITNESSES) {
        for witness in of_root(parts, root)? {
            components.extend(witness.components.iter().map(|used| used.state));
            outlines.extend(witness.libraries().into_iter().flatten().map(|used| used.outline));
        }
    }
    for (prefix, ids) in [(COMPONENT, components), (OUTLINE, outlines)] {
        let used: BTreeSet<String> = ids.into_iter().map(|id| name(prefix, id)).collect();
        let all = parts.names_under(prefix).into_iter().map(|id| format!("{prefix}{id}"));
        for unused in all.filter(|name| !used.contains(name)).collect::<Vec<_>>() {
            parts.remove(&unused);
        }
    }
    Ok(())
}

/// Forgets the witnesses of the roots that are not `wanted`.
pub fn retain(parts: &mut Parts, wanted: impl Fn(&str) -> bool) {
    let gone = parts.names_under(WITNESSES).into_iter().filter(|root| !wanted(root));
    for name in gone.map(|root| format!("{WITNESSES}{root}")).collect::<Vec<_>>() {
        parts.remove(&name);
    }
}
