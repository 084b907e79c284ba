//! Following learned functions into the code as it is now.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BinaryHeap};
use std::fmt::{self, Display};
use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::code::{Code, FunctionId};
use super::file::{Counts, Kind, Part, Usage};
use super::outline::{BY_LINE, unnumbered};
use super::symbols::Index;
use crate::text;

/// Usage is stale once this share of the functions that it ran are edited or gone.
const STALE: f64 = 0.25;

/// A learned function's path and key.
type Key<'a> = (&'a str, &'a str);

/// What a part says of each function of the code that it knows.
pub struct Followed<'a> {
    pub functions: FxHashMap<FunctionId<'a>, &'a Counts>,
    pub drift: Drift,
}

/// What has become of the functions that were used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Drift {
    pub unchanged: usize,
    /// They keep the count of their calls.
    pub edited: usize,
    pub gone: usize,
}

impl Drift {
    /// Whether so much has changed that the usage should be learned again.
    pub fn is_stale(self) -> bool {
        let changed = self.edited + self.gone;
        changed > 0 && changed as f64 >= STALE * (changed + self.unchanged) as f64
    }
}

impl Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { unchanged, edited, gone } = self;
        let all = text::count(unchanged + edited + gone, "function");
        write!(f, "of the {all} that it ran, {edited} edited and {gone} gone")
    }
}

impl<'a> Followed<'a> {
    pub fn new(part: &'a Part, code: &'a Code) -> Self {
        let learned = part.functions().filter(|(_, key, _)| *key != BY_LINE);
        let mut pairing = Pairing {
            then: learned
                .map(|(path, key, counts)| ((path, key), &*counts.digest, counts))
                .collect(),
            now: code.functions().map(|(id, f)| ((id.0, &*f.key), &*f.digest, id)).collect(),
            pairs: FxHashMap::default(),
        };
        let name = |key: &'a str| unnumbered(key).rsplit("::").next().unwrap_or(key);
        // From the surest sign to the least sure: as it was, moved, edited, renamed, moved and edited.
        pairing.by(|place, digest| (place, digest));
        pairing.by(|(path, key), digest| (path, unnumbered(key), digest));
        pairing.by(|(_, key), digest| (unnumbered(key), digest));
        pairing.by(|place, _| place);
        pairing.by(|(_, key), digest| (name(key), digest));
        pairing.by(|(path, _), digest| (path, digest));
        pairing.by(|(_, key), _| unnumbered(key));

        let gone = pairing.then.iter().filter(|(.., counts)| counts.is_used()).count();
        let mut drift = Drift { gone, ..Drift::default() };
        for (&id, counts) in pairing.pairs.iter().filter(|(_, counts)| counts.is_used()) {
            let is_same = code.function(id).digest == counts.digest;
            *(if is_same { &mut drift.unchanged } else { &mut drift.edited }) += 1;
        }
        Self { functions: pairing.pairs, drift }
    }

    /// For each function that the part does not know, the greatest count among the places that name
    /// it. Those that only such functions name count as they do.
    pub fn by_callers(&self, code: &'a Code) -> FxHashMap<FunctionId<'a>, u64> {
        let index = Index::new(code);
        let mut counts = FxHashMap::default();
        let new = code.functions().filter(|(id, _)| !self.functions.contains_key(id));
        let names = FxHashSet::from_iter(new.map(|(_, function)| function.name.as_str()));
        let calls = |caller: FunctionId<'a>| {
            let marks = &code.files[caller.0].marks;
            let function = code.function(caller);
            let named = function.marks.windows(2).map(|pair| (&marks[pair[0]], &marks[pair[1]]));
            let named =
                named.filter(|(before, mark)| names.contains(&*mark.text) && &*before.text != "fn");
            let mut calls = Vec::new();
            for (before, mark) in named {
                let all = index.named(&mark.text);
                let is_owner = |id: &FunctionId<'_>| {
                    let is_own = matches!(&*before.text, "self" | "Self");
                    let owner =
                        if is_own { function.owner.as_deref() } else { Some(&*before.text) };
                    owner.is_some() && code.function(*id).owner.as_deref() == owner
                };
                // A name that several functions have tells nothing without its type or its file.
                let is_near = |id: &FunctionId<'_>| all.len() == 1 || id.0 == caller.0;
                let has_owner = all.iter().any(is_owner);
                let meant =
                    all.iter().filter(|id| if has_owner { is_owner(id) } else { is_near(id) });
                let meant = meant.filter(|id| !self.functions.contains_key(*id));
                calls.extend(meant.map(|&id| (mark.offset, id)));
            }
            calls
        };
        let mut due = BinaryHeap::new();
        for (&caller, own) in &self.functions {
            let is_same = code.function(caller).digest == own.digest;
            let count = |offset| if is_same { own.at(offset) } else { own.entry() };
            due.extend(calls(caller).into_iter().map(|(offset, id)| (count(offset), id)));
        }
        while let Some((count, function)) = due.pop() {
            if let Entry::Vacant(entry) = counts.entry(function) {
                entry.insert(count);
                due.extend(calls(function).into_iter().map(|(_, id)| (count, id)));
            }
        }
        counts
    }
}

/// The functions that have no partner yet, each with its place and its digest.
struct Pairing<'a> {
    then: Vec<(Key<'a>, &'a str, &'a Counts)>,
    now: Vec<(Key<'a>, &'a str, FunctionId<'a>)>,
    pairs: FxHashMap<FunctionId<'a>, &'a Counts>,
}

impl<'a> Pairing<'a> {
    /// Pairs those that are alone on both sides with their sign.
    fn by<Sign: Eq + Hash>(&mut self, sign: impl Fn(Key<'a>, &'a str) -> Sign) {
        let mut groups = FxHashMap::<Sign, (Vec<_>, Vec<_>)>::default();
        for &(key, digest, counts) in &self.then {
            groups.entry(sign(key, digest)).or_default().0.push((key, counts));
        }
        for &(key, digest, id) in &self.now {
            groups.get_mut(&sign(key, digest)).into_iter().for_each(|group| group.1.push(id));
        }
        let mut paired = FxHashSet::default();
        for (then, now) in groups.values() {
            if let ([then], [now]) = (&then[..], &now[..]) {
                self.pairs.insert(*now, then.1);
                paired.insert(then.0);
            }
        }
        self.then.retain(|(key, ..)| !paired.contains(key));
        self.now.retain(|(.., id)| !self.pairs.contains_key(id));
    }
}

impl Usage {
    /// Takes in a part that has just been learned against `code`.
    pub fn add(&mut self, mut part: Part, code: &Code) {
        let is_open =
            |other: &Part| other.kind == part.kind && other.weight.or(part.weight).is_none();
        let Some(earlier) = self.parts.iter_mut().find(|part| is_open(part)) else {
            self.parts.push(part);
            self.parts.sort_by_key(|part| part.kind == Kind::Sampled);
            return;
        };
        let followed = Followed::new(earlier, code).functions.into_iter();
        let followed = followed.map(|(id, counts)| (id.0, &*code.function(id).key, counts));
        let by_line = earlier.functions().filter(|(_, key, _)| *key == BY_LINE);
        for (path, key, old) in followed.chain(by_line).filter(|(.., old)| old.is_used()) {
            let file: &mut BTreeMap<_, _> = part.files.entry(path.to_owned()).or_default();
            match file.get_mut(key) {
                Some(new) if new.digest == old.digest => new.add(old),
                // The counts of another version have no place in this one.
                Some(new) if new.is_used() => {}
                _ => drop(file.insert(key.to_owned(), old.clone())),
            }
        }
        *earlier = part;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each function of `code` has run as often as its place in `counts` says.
    fn part(code: &Code, counts: &[u64]) -> Part {
        let mut part = Part { kind: Kind::Counted, weight: None, files: BTreeMap::new() };
        for (((path, _), function), &count) in code.functions().zip(counts) {
            let counts = Counts::new(&function.digest, [count]);
            part.files.entry(path.into()).or_default().insert(function.key.clone(), counts);
        }
        part
    }

    #[test]
    fn counts_follow_moves_renamings_and_edits() {
        let then = "fn moved() { 1 } fn old() { 2 } fn edited() { 3 } fn gone() { 4 } fn idle() {}";
        let part = part(&Code::of_app(&[("a.rs", then)]), &[1, 2, 3, 4, 0]);
        let now = [("a.rs", "fn edited() { 30 } fn new() { 2 }"), ("b.rs", "fn moved() { 1 }")];
        let code = Code::of_app(&now);
        let followed = Followed::new(&part, &code);
        let counts = code.functions().map(|(id, _)| followed.functions[&id].entry());
        assert_eq!(Vec::from_iter(counts), [3, 2, 1]);
        assert_eq!(followed.drift, Drift { unchanged: 2, edited: 1, gone: 1 });
    }

    #[test]
    fn new_code_counts_as_its_callers_do() {
        let part = part(&Code::of_app(&[("a.rs", "fn hot() {} fn idle() {}")]), &[9, 0]);
        let code = Code::of_app(&[(
            "a.rs",
            "fn hot() { A::new() } fn idle() { B::new(); deep() } fn deep() { deep() } fn alone() {}
             impl A { fn new() { deep() } } impl B { fn new() { 1 } }",
        )]);
        let counts = Followed::new(&part, &code).by_callers(&code);
        let counts = Vec::from_iter(code.functions().map(|(id, _)| counts.get(&id).copied()));
        assert_eq!(counts, [None, None, Some(9), None, Some(9), Some(0)]);
    }

    #[test]
    fn only_parts_without_a_weight_add_up() {
        let then = Code::of_app(&[("a.rs", "fn a() {} fn b() { 1 } fn c() { 2 }")]);
        let now = Code::of_app(&[("a.rs", "fn a() {} fn b() { 10 } fn c() { 20 }")]);
        let mut usage = Usage::new(vec![part(&then, &[1, 2, 3])]);
        usage.add(part(&now, &[10, 20, 0]), &now);
        usage.add(Part { weight: Some(2.0), ..part(&now, &[7, 7, 7]) }, &now);
        let entries = |part: &Part| Vec::from_iter(part.functions().map(|(.., n)| n.entry()));
        assert_eq!(usage.parts.iter().map(entries).collect::<Vec<_>>(), [[11, 20, 3], [7, 7, 7]]);
    }
}
