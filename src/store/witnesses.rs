//! The witnesses of builds. Like the logs, they belong to no collection.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::parts::{self, Parts};
use super::{Fault, Store};
use crate::error::Result;
use crate::model::outline::Outline;
use crate::passes::log::{Log, Logs};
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

/// Adds the witnesses of other jobs, after each root's own latest. `named` has the parts that they name,
/// and `logs` the records that have come with them.
pub fn add_foreign(
    parts: &mut Parts,
    by_root: &BTreeMap<String, Vec<Arc<Witness>>>,
    named: BTreeMap<String, Vec<u8>>,
    logs: &Logs,
) -> Result<(), Fault> {
    if by_root.is_empty() {
        return Ok(());
    }
    let mut available = BTreeSet::new();
    for (name, bytes) in named.into_iter().filter(|(name, _)| is_named_part(name)) {
        available.insert(name.clone());
        parts.put(name, bytes);
    }
    for (root, foreign) in by_root {
        let own = of_root(parts, root)?;
        let foreign = foreign.iter().map(|witness| &**witness);
        let whole = foreign.filter(|one| parts_named_by(one).all(|name| available.contains(&name)));
        let records = logs.get(root).map_or(&[][..], Log::records);
        let worth = |witness: &Witness| {
            records.iter().filter(|record| witness.check.records.contains(&record.key())).count()
        };
        let mut kept: Vec<&Witness> = Vec::new();
        for witness in own.iter().take(1).chain(whole).chain(own.iter().skip(1)) {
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

/// That of each root.
pub fn latest(parts: &Parts) -> Result<BTreeMap<String, Witness>, Fault> {
    let mut all = BTreeMap::new();
    for root in parts.names_under(WITNESSES) {
        all.extend(of_root(parts, root)?.into_iter().next().map(|first| (root.to_owned(), first)));
    }
    Ok(all)
}

/// The names of its components and outlines.
pub fn parts_named_by(witness: &Witness) -> impl Iterator<Item = String> {
    let components = witness.components.iter().map(|used| name(COMPONENT, used.state));
    let libraries = witness.libraries().into_iter().flatten();
    components.chain(libraries.map(|used| name(OUTLINE, used.outline)))
}

fn is_named_part(name: &str) -> bool {
    name.starts_with(COMPONENT) || name.starts_with(OUTLINE)
}

fn drop_unused(parts: &mut Parts) -> Result<(), Fault> {
    let mut used = BTreeSet::new();
    for root in parts.names_under(WITNESSES) {
        used.extend(of_root(parts, root)?.iter().flat_map(parts_named_by));
    }
    let all = parts.names_under("").into_iter();
    let unused = all.filter(|name| is_named_part(name) && !used.contains(*name));
    for name in unused.map(str::to_owned).collect::<Vec<_>>() {
        parts.remove(&name);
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
