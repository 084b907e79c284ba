//! Following learned functions into the code as it is now.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BinaryHeap};
use std::fmt::{self, Display};
use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::code::{Code, FunctionId};
use super::file::{Counts, RecordingKind, Usage, UsagePart};
use super::outline::{BY_LINE, unnumbered};
use super::symbols::FunctionIndex;
use crate::text;

/// Usage is stale once this share of the functions that it ran are edited or gone.
const STALE: f64 = 0.25;

/// A learned function's path and key.
type FunctionKey<'a> = (&'a str, &'a str);

/// What a part says of each function of the code that it knows.
pub struct FollowedCounts<'a> {
    pub functions: FxHashMap<FunctionId<'a>, &'a Counts>,
    pub drift: UsageDrift,
}

/// What has become of the functions that were used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct UsageDrift {
    pub unchanged: usize,
    /// An edited function keeps only the count of its calls.
    pub edited: usize,
    pub gone: usize,
}

impl UsageDrift {
    /// Whether so much has changed that the usage should be learned again.
    pub fn is_stale(self) -> bool {
        let changed = self.edited + self.gone;
        changed > 0 && changed as f64 >= STALE * (changed + self.unchanged) as f64
    }
}

impl Display for UsageDrift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { unchanged, edited, gone } = self;
        let functions = text::count(unchanged + edited + gone, "function");
        write!(f, "of the {functions} that it ran, {edited} edited and {gone} gone")
    }
}

impl<'a> FollowedCounts<'a> {
    pub fn new(part: &'a UsagePart, code: &'a Code) -> Self {
        let learned = part.functions().filter(|(_, key, _)| *key != BY_LINE);
        let mut pairing = Pairing {
            then: learned
                .map(|(path, key, counts)| ((path, key), &*counts.digest, counts))
                .collect(),
            now: code
                .functions()
                .map(|(id, function)| ((id.path, &*function.key), &*function.digest, id))
                .collect(),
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
        let mut drift = UsageDrift { gone, ..UsageDrift::default() };
        for (&id, counts) in pairing.pairs.iter().filter(|(_, counts)| counts.is_used()) {
            if code.function(id).digest == counts.digest {
                drift.unchanged += 1;
            } else {
                drift.edited += 1;
            }
        }
        Self { functions: pairing.pairs, drift }
    }

    /// Gives each function that the part does not know the greatest count among the places that
    /// name it. A function that only such new functions name counts as they do.
    pub fn by_callers(&self, code: &'a Code) -> FxHashMap<FunctionId<'a>, u64> {
        let index = FunctionIndex::new(code);
        let new_names: FxHashSet<&str> = code
            .functions()
            .filter(|(id, _)| !self.functions.contains_key(id))
            .map(|(_, function)| function.name.as_str())
            .collect();
        let calls = |caller| self.calls_of_new_functions(caller, code, &index, &new_names);

        // The greatest count is taken first, so the first that a function gets is final.
        let mut due = BinaryHeap::new();
        for (&caller, learned) in &self.functions {
            let is_same = code.function(caller).digest == learned.digest;
            let count = |offset| if is_same { learned.at(offset) } else { learned.entry() };
            due.extend(calls(caller).into_iter().map(|(offset, id)| (count(offset), id)));
        }
        let mut counts = FxHashMap::default();
        while let Some((count, function)) = due.pop() {
            if let Entry::Vacant(entry) = counts.entry(function) {
                entry.insert(count);
                due.extend(calls(function).into_iter().map(|(_, id)| (count, id)));
            }
        }
        counts
    }

    /// The new functions that `caller` names, each with the offset of the mark that names it.
    fn calls_of_new_functions(
        &self,
        caller: FunctionId<'a>,
        code: &'a Code,
        index: &FunctionIndex<'a>,
        new_names: &FxHashSet<&str>,
    ) -> Vec<(usize, FunctionId<'a>)> {
        let marks = &code.files[caller.path].marks;
        let function = code.function(caller);
        let mut calls = Vec::new();
        for pair in function.marks.windows(2) {
            let word_before = &*marks[pair[0]].text;
            let mark = &marks[pair[1]];
            if !new_names.contains(&*mark.text) || word_before == "fn" {
                continue;
            }
            let namesakes = index.named(&mark.text);
            let owner = match word_before {
                "self" | "Self" => function.owner.as_deref(),
                _ => Some(word_before),
            };
            let is_of_owner =
                |id: FunctionId<'_>| owner.is_some() && code.function(id).owner.as_deref() == owner;
            let is_owner_known = namesakes.iter().copied().any(is_of_owner);
            for &id in namesakes {
                // A name that several functions have tells nothing without its type or its file.
                let is_meant = if is_owner_known {
                    is_of_owner(id)
                } else {
                    namesakes.len() == 1 || id.path == caller.path
                };
                if is_meant && !self.functions.contains_key(&id) {
                    calls.push((mark.offset, id));
                }
            }
        }
        calls
    }
}

/// The functions that have no partner yet, each with its place and its digest.
struct Pairing<'a> {
    then: Vec<(FunctionKey<'a>, &'a str, &'a Counts)>,
    now: Vec<(FunctionKey<'a>, &'a str, FunctionId<'a>)>,
    pairs: FxHashMap<FunctionId<'a>, &'a Counts>,
}

impl<'a> Pairing<'a> {
    /// Pairs each learned function with a present one, if only those two have the same `sign`.
    fn by<Sign: Eq + Hash>(&mut self, sign: impl Fn(FunctionKey<'a>, &'a str) -> Sign) {
        let mut groups = FxHashMap::<Sign, (Vec<_>, Vec<_>)>::default();
        for &(key, digest, counts) in &self.then {
            let (then, _) = groups.entry(sign(key, digest)).or_default();
            then.push((key, counts));
        }
        for &(key, digest, id) in &self.now {
            if let Some((_, now)) = groups.get_mut(&sign(key, digest)) {
                now.push(id);
            }
        }
        let mut paired = FxHashSet::default();
        for (then, now) in groups.values() {
            if let (&[(key, counts)], &[id]) = (&then[..], &now[..]) {
                self.pairs.insert(id, counts);
                paired.insert(key);
            }
        }
        self.then.retain(|(key, ..)| !paired.contains(key));
        self.now.retain(|(.., id)| !self.pairs.contains_key(id));
    }
}

impl Usage {
    /// Adds a part that has just been learned against `code`. Parts of one kind without weights are
    /// summed.
    pub fn add(&mut self, mut part: UsagePart, code: &Code) {
        let adds_up = |other: &UsagePart| {
            other.kind == part.kind && other.weight.is_none() && part.weight.is_none()
        };
        let Some(earlier) = self.parts.iter_mut().find(|other| adds_up(other)) else {
            self.parts.push(part);
            self.parts.sort_by_key(|part| part.kind == RecordingKind::Sampled);
            return;
        };
        let followed = FollowedCounts::new(earlier, code).functions.into_iter();
        let followed = followed.map(|(id, counts)| (id.path, &*code.function(id).key, counts));
        let by_line = earlier.functions().filter(|(_, key, _)| *key == BY_LINE);
        for (path, key, old) in followed.chain(by_line).filter(|(.., old)| old.is_used()) {
            let file: &mut BTreeMap<_, _> = part.files.entry(path.to_owned()).or_default();
            match file.get_mut(key) {
                Some(new) if new.digest == old.digest => new.add(old),
                // The counts of another version have no place in this one.
                Some(new) if new.is_used() => {}
                _ => {
                    file.insert(key.to_owned(), old.clone());
                }
            }
        }
        *earlier = part;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each function of `code` has run as often as its place in `counts` says.
    fn part(code: &Code, counts: &[u64]) -> UsagePart {
        let mut part =
            UsagePart { kind: RecordingKind::Counted, weight: None, files: BTreeMap::new() };
        for ((id, function), &count) in code.functions().zip(counts) {
            let counts = Counts::new(&function.digest, [count]);
            part.files.entry(id.path.into()).or_default().insert(function.key.clone(), counts);
        }
        part
    }

    #[test]
    fn counts_follow_moves_renamings_and_edits() {
        let then = "fn moved() { 1 } fn old() { 2 } fn edited() { 3 } fn gone() { 4 } fn idle() {}";
        let part = part(&Code::of_app(&[("a.rs", then)]), &[1, 2, 3, 4, 0]);
        let now = [("a.rs", "fn edited() { 30 } fn new() { 2 }"), ("b.rs", "fn moved() { 1 }")];
        let code = Code::of_app(&now);
        let followed = FollowedCounts::new(&part, &code);
        let counts = code.functions().map(|(id, _)| followed.functions[&id].entry());
        assert_eq!(counts.collect::<Vec<_>>(), [3, 2, 1]);
        assert_eq!(followed.drift, UsageDrift { unchanged: 2, edited: 1, gone: 1 });
    }

    #[test]
    fn new_code_counts_as_its_callers_do() {
        let part = part(&Code::of_app(&[("a.rs", "fn hot() {} fn idle() {}")]), &[9, 0]);
        let code = Code::of_app(&[(
            "a.rs",
            "fn hot() { A::new() } fn idle() { B::new(); deep() } fn deep() { deep() } fn alone() {}
             impl A { fn new() { deep() } } impl B { fn new() { 1 } }",
        )]);
        let counts = FollowedCounts::new(&part, &code).by_callers(&code);
        let counts: Vec<_> = code.functions().map(|(id, _)| counts.get(&id).copied()).collect();
        assert_eq!(counts, [None, None, Some(9), None, Some(9), Some(0)]);
    }

    #[test]
    fn only_parts_without_a_weight_add_up() {
        let then = Code::of_app(&[("a.rs", "fn a() {} fn b() { 1 } fn c() { 2 }")]);
        let now = Code::of_app(&[("a.rs", "fn a() {} fn b() { 10 } fn c() { 20 }")]);
        let mut usage = Usage::new(vec![part(&then, &[1, 2, 3])]);
        usage.add(part(&now, &[10, 20, 0]), &now);
        usage.add(UsagePart { weight: Some(2.0), ..part(&now, &[7, 7, 7]) }, &now);
        let entries = |part: &UsagePart| {
            part.functions().map(|(.., counts)| counts.entry()).collect::<Vec<_>>()
        };
        assert_eq!(usage.parts.iter().map(entries).collect::<Vec<_>>(), [[11, 20, 3], [7, 7, 7]]);
    }
}
