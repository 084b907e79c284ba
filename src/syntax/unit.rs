//! A unit is the piece of source that edits are counted in: a function, a type, one name of a
//! `use`. Units are known by key, not by place, so moving one is no edit.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::tokens::{Mentions, Token};
use crate::model::Span;

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Function {
        is_const: bool,
        is_test: bool,
    },
    /// A type, constant, static or trait, or the head of an impl.
    Declaration,
    /// One name that a `use` brings in, as its path ends; or a glob.
    Import {
        source: Option<String>,
    },
    /// `mod name;`, `extern crate`, or a file's inner attributes: it bears on whole modules.
    Structure,
    /// A `macro_rules!`, with the names that its expansions declare.
    Macro {
        declares: Vec<String>,
    },
    /// A macro in the place of items. If its input is items, those are units too.
    Invocation {
        name: String,
    },
}

/// The code that can depend on a unit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Audience {
    /// This [`Unit::module`], and the modules below it.
    Module(String),
    /// Its package, and those that depend on it.
    Dependents,
    /// Generic code in a dependency too: it is part of a trait's impl.
    Anyone,
}

#[derive(Clone, Debug)]
pub struct Unit {
    pub key: String,
    pub kind: Kind,
    pub span: Span,
    /// The names by which other code depends on this.
    pub defines: Vec<String>,
    /// For a part of a trait's impl, the type: it is used by operators and std without being named.
    pub implementor: Vec<String>,
    /// The inline modules around it, each followed by `::`.
    pub module: String,
    /// The macros that it is input to.
    pub wrappers: Vec<String>,
    pub audience: Audience,
    /// It is under a `cfg`, so it may not be compiled.
    pub is_conditional: bool,
    /// A macro may derive longer names from its own, as `FooBuilder` from `Foo`.
    pub coins_names: bool,
    pub mentions: Mentions,
    /// All but a function's body.
    pub(super) head: Vec<Token>,
    pub(super) body: Vec<Token>,
}

/// How one unit of a file fares between two versions, by index in the old and in the new.
#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    Same(usize, usize),
    /// Only a function's body differs.
    Body(usize, usize),
    Head(usize, usize),
    Removed(usize),
    Added(usize),
}

pub fn differences(old: &[Unit], new: &[Unit]) -> Vec<Difference> {
    let mut by_key: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
    new.iter()
        .enumerate()
        .for_each(|(index, unit)| by_key.entry(&unit.key).or_default().push(index));
    let mut claim = |unit: &Unit, fits: &dyn Fn(&Unit) -> bool| {
        let rivals = by_key.get_mut(&*unit.key)?;
        let found = rivals.iter().position(|&index| fits(&new[index]))?;
        Some(rivals.remove(found))
    };
    // Units can share a key, as the invocations of one macro do, so equal ones pair up first.
    let same: Vec<_> = old
        .iter()
        .map(|unit| claim(unit, &|other| other.head == unit.head && other.body == unit.body))
        .collect();
    let mut differences = Vec::new();
    for (index, (unit, same)) in old.iter().zip(same).enumerate() {
        differences.push(match same.ok_or_else(|| claim(unit, &|_| true)) {
            Ok(other) => Difference::Same(index, other),
            Err(Some(other)) if new[other].head == unit.head => Difference::Body(index, other),
            Err(Some(other)) => Difference::Head(index, other),
            Err(None) => Difference::Removed(index),
        });
    }
    let mut added: Vec<_> = by_key.into_values().flatten().collect();
    added.sort_unstable();
    differences.extend(added.into_iter().map(Difference::Added));
    differences
}

impl Unit {
    /// The lines of this function's body from the first token that `other` lacks to the last.
    pub fn lines_that_differ(&self, other: &Self) -> RangeInclusive<u32> {
        let same_start = self.body.iter().zip(&other.body).take_while(|(a, b)| a == b).count();
        let (rest, other_rest) = (&self.body[same_start..], &other.body[same_start..]);
        let same_end =
            rest.iter().rev().zip(other_rest.iter().rev()).take_while(|(a, b)| a == b).count();
        match rest.first() {
            Some(first) => first.line..=rest[..rest.len() - same_end].last().unwrap_or(first).line,
            None => self.span.lines(),
        }
    }
}
