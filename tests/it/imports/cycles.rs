//! Cycles among the modules of one folder. What a module's descendants import counts as its own.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::imports::tree::Site;

/// For each module, the siblings that it imports, with the first place where it does.
#[derive(Default)]
pub struct Siblings(BTreeMap<String, BTreeMap<String, Site>>);

impl Siblings {
    /// An import between a module and its ancestor has no two siblings, and is left out.
    pub fn add(&mut self, from: &[String], to: &[String], site: &Site) {
        if let Some(fork) = from.iter().zip(to).position(|(one, other)| one != other) {
            let [from, to] = [from, to].map(|module| module[..=fork].join("::"));
            self.0.entry(from).or_default().entry(to).or_insert_with(|| site.clone());
        }
    }

    pub fn cycles(&self) -> Vec<String> {
        let describe = |cycle: Vec<&String>| {
            let edges = cycle.windows(2).map(|edge| {
                format!("\n  {}: `{}` imports `{}`", self.0[edge[0]][edge[1]], edge[0], edge[1])
            });
            format!("a cycle:{}", String::from_iter(edges))
        };
        self.0.keys().filter_map(|start| self.shortest_cycle(start)).map(describe).collect()
    }

    /// Only through modules that sort after `start`, so that no cycle is found twice.
    fn shortest_cycle<'a>(&'a self, start: &'a String) -> Option<Vec<&'a String>> {
        let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
        while let Some(way) = ways.pop_front() {
            for next in self.0.get(way[way.len() - 1]).into_iter().flat_map(BTreeMap::keys) {
                let longer = [&way[..], &[next]].concat();
                if next == start {
                    return Some(longer);
                }
                if next > start && seen.insert(next) {
                    ways.push_back(longer);
                }
            }
        }
        None
    }
}
