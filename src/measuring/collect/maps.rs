//! The coverage maps of a build, at a cost that follows the edit.
//!
//! A collection has the entities of every program, but counters come only from the few that run. So
//! we keep where each program's functions lie in the source, and read a program only if it has been
//! rebuilt or is about to run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::reader;
use crate::error::Result;
use crate::events;
use crate::llvm::{Branch, Formulas, FunctionKey, Mapping, Region, Term, Unreadable, symbol};
use crate::model::{Span, digest};
use crate::platform::{self, FileVersion};
use crate::toolchain::{doctests, side_file};

/// No profile has this key, so a mapping under it adds entities and no counts.
const NO_COUNTERS: FunctionKey = FunctionKey { name_hash: 0, body_hash: 0 };

/// A [`Mapping`] without its counters. The instances of a generic function share one.
#[derive(Clone, Serialize, Deserialize)]
struct Shape {
    /// A digest of the function's path and places.
    identity: u64,
    /// The symbol of any one instance.
    symbol: String,
    /// Each with the position of its file.
    regions: Vec<(usize, Span)>,
    branches: Vec<(usize, Span)>,
    files: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Maps {
    shapes: Vec<Shape>,
    /// The positions of each program's shapes.
    programs: BTreeMap<Utf8PathBuf, (Option<FileVersion>, Vec<u32>)>,
}

impl Maps {
    /// The mappings of all `programs`. Only those of the programs that will `run` have counters. `cache`
    /// is the file that keeps the rest. The inner error is a format that is not known.
    pub fn read(
        cache: &Utf8Path,
        programs: &[Utf8PathBuf],
        run: &BTreeSet<Utf8PathBuf>,
    ) -> Result<Result<Vec<Mapping>, Unreadable>> {
        let mut maps =
            side_file::load::<Self>(cache.as_ref()).filter(Self::is_sound).unwrap_or_default();
        maps.programs
            .retain(|path, (version, _)| platform::file_version(path.as_ref()) == *version);
        let mut ids: FxHashMap<u64, u32> =
            maps.shapes.iter().map(|shape| shape.identity).zip(0..).collect();
        let mut shape_of_key = FxHashMap::<FunctionKey, Option<u32>>::default();
        let mut counted = Vec::new();
        let mut has_changed = false;

        // A function that several programs have is read from the first, and only then keeps its counters.
        let (running, resting): (Vec<_>, Vec<_>) =
            programs.iter().partition(|program| run.contains(*program));
        for program in running.into_iter().chain(resting) {
            let is_known = maps.programs.contains_key(program);
            if is_known && !run.contains(program) {
                continue;
            }
            events::debug(format!("reading the coverage map of `{program}`"));
            let version = platform::file_version(program.as_ref());
            let mut keys = Vec::new();
            let is_new = |key| {
                keys.push(key);
                let is_new = !shape_of_key.contains_key(&key);
                if is_new {
                    shape_of_key.insert(key, None);
                }
                is_new
            };
            let mappings = match reader::mappings_of(program, is_new)? {
                Ok(mappings) => mappings,
                Err(format) => return Ok(Err(format)),
            };
            for mapping in mappings {
                if doctests::is_test_code(&mapping.symbol) {
                    continue;
                }
                shape_of_key.insert(mapping.key, Some(maps.add_shape(&mapping, &mut ids)));
                if run.contains(program) {
                    counted.push(mapping);
                }
            }
            if !is_known {
                let shapes: BTreeSet<u32> =
                    keys.iter().filter_map(|key| shape_of_key[key]).collect();
                maps.programs.insert(program.clone(), (version, shapes.into_iter().collect()));
                has_changed = true;
            }
        }

        let mut mappings =
            maps.without_counters(programs.iter().filter(|program| !run.contains(*program)));
        mappings.append(&mut counted);
        if has_changed {
            maps.drop_unused_shapes();
            events::survive("keep the coverage maps", side_file::save(cache.as_ref(), &maps));
        }
        Ok(Ok(mappings))
    }

    /// Checks a cache that was read from a file.
    fn is_sound(&self) -> bool {
        let has_files = |shape: &Shape| {
            shape.regions.iter().chain(&shape.branches).all(|(file, _)| *file < shape.files.len())
        };
        let mut ids = self.programs.values().flat_map(|(_, ids)| ids);
        ids.all(|&id| (id as usize) < self.shapes.len()) && self.shapes.iter().all(has_files)
    }

    /// Returns the position of a mapping's shape, and adds the shape if it is new. `ids` has the position for
    /// each identity.
    fn add_shape(&mut self, mapping: &Mapping, ids: &mut FxHashMap<u64, u32>) -> u32 {
        let mut files = Vec::<&str>::new();
        let all = mapping.regions.iter().chain(mapping.branches.iter().map(|branch| &branch.taken));
        for region in all {
            if !files.contains(&&*region.file) {
                files.push(&region.file);
            }
        }
        let place = |region: &Region| {
            (files.iter().position(|file| **file == *region.file).unwrap_or(0), region.span)
        };
        let regions: Vec<_> = mapping.regions.iter().map(place).collect();
        let branches: Vec<_> = mapping.branches.iter().map(|branch| place(&branch.taken)).collect();
        let all = (symbol::path(&mapping.symbol), &files, &regions, &branches);
        let identity = digest(postcard::to_allocvec(&all).expect("places serialize"));
        *ids.entry(identity).or_insert_with(|| {
            let files = files.iter().map(|file| file.to_string()).collect();
            let symbol = mapping.symbol.clone();
            self.shapes.push(Shape { identity, symbol, regions, branches, files });
            self.shapes.len() as u32 - 1
        })
    }

    fn without_counters<'a>(
        &self,
        programs: impl Iterator<Item = &'a Utf8PathBuf>,
    ) -> Vec<Mapping> {
        let mut is_wanted = vec![false; self.shapes.len()];
        for &id in programs.flat_map(|program| &self.programs[program].1) {
            is_wanted[id as usize] = true;
        }
        let mut paths = FxHashSet::<Arc<str>>::default();
        let shapes = self.shapes.iter().zip(is_wanted).filter(|(_, is_wanted)| *is_wanted);
        let mappings = shapes.map(|(shape, _)| {
            let files: Vec<Arc<str>> =
                shape.files.iter().map(|file| shared(&mut paths, file)).collect();
            let region = |&(file, span): &(usize, Span)| Region {
                file: Arc::clone(&files[file]),
                span,
                count: Term::Zero,
            };
            let branch = |place| Branch { taken: region(place), not_taken: Term::Zero };
            Mapping {
                key: NO_COUNTERS,
                symbol: shape.symbol.clone(),
                formulas: Formulas::default(),
                regions: shape.regions.iter().map(region).collect(),
                branches: shape.branches.iter().map(branch).collect(),
            }
        });
        mappings.collect()
    }

    fn drop_unused_shapes(&mut self) {
        let mut new_ids = vec![None; self.shapes.len()];
        let mut used = Vec::new();
        for id in self.programs.values_mut().flat_map(|(_, ids)| ids) {
            *id = *new_ids[*id as usize].get_or_insert_with(|| {
                used.push(self.shapes[*id as usize].clone());
                used.len() as u32 - 1
            });
        }
        self.shapes = used;
    }
}

/// One copy of each path serves all its regions.
fn shared(paths: &mut FxHashSet<Arc<str>>, path: &str) -> Arc<str> {
    if !paths.contains(path) {
        paths.insert(path.into());
    }
    paths.get(path).cloned().unwrap_or_else(|| path.into())
}
