//! The workspace's Rust code, parsed only as far as an analysis asks about it.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use camino::Utf8Path;
use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::{Layout, Member, normalized};
use crate::model::{Source, Span};
use crate::syntax::{self, Difference, Kind, Unit};
use crate::text;

pub struct Code<'a> {
    pub stored: &'a Source,
    pub current: &'a Source,
    pub layout: &'a Layout,
    units: Memo<[Known]>,
    subtrees: Memo<BTreeSet<&'a str>>,
    children: Memo<[&'a str]>,
    files_by_word: OnceCell<FxHashMap<&'a str, Vec<&'a str>>>,
}

/// A unit of either version of a file, and where the stored spectra have its code.
pub struct Known {
    pub unit: Unit,
    pub stored_span: Option<Span>,
}

struct Memo<T: ?Sized>(RefCell<FxHashMap<String, Rc<T>>>);

impl<T: ?Sized> Memo<T> {
    fn new() -> Self {
        Self(RefCell::default())
    }

    fn get(&self, key: &str, make: impl FnOnce() -> Rc<T>) -> Rc<T> {
        let known = self.0.borrow().get(key).cloned();
        known.unwrap_or_else(|| {
            let value = make();
            self.0.borrow_mut().insert(key.to_owned(), value.clone());
            value
        })
    }
}

impl<'a> Code<'a> {
    pub fn new(stored: &'a Source, current: &'a Source, layout: &'a Layout) -> Self {
        Self {
            stored,
            current,
            layout,
            units: Memo::new(),
            subtrees: Memo::new(),
            children: Memo::new(),
            files_by_word: OnceCell::new(),
        }
    }

    /// The distinct texts of a file, the stored one first.
    fn texts(&self, path: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let (stored, current) = (self.stored.texts.get(path), self.current.texts.get(path));
        stored.into_iter().chain(current.filter(|_| current != stored)).map(String::as_str)
    }

    /// The path with the lifetime of the sources, if either has the text.
    pub fn existing(&self, path: &str) -> Option<&'a str> {
        let found = self
            .stored
            .texts
            .get_key_value(path)
            .or_else(|| self.current.texts.get_key_value(path));
        found.map(|(path, _)| path.as_str())
    }

    /// The stored units of a file, then the current ones that differ from them.
    pub fn units(&self, path: &str) -> Rc<[Known]> {
        self.units.get(path, || {
            let parse = |text: Option<&String>| {
                text.and_then(|text| syntax::units(text)).unwrap_or_default()
            };
            let (stored, current) = (self.stored.texts.get(path), self.current.texts.get(path));
            let (old, new) = (parse(stored), parse(current.filter(|_| current != stored)));
            let changed =
                syntax::differences(&old, &new).into_iter().filter_map(
                    |difference| match difference {
                        Difference::Body(was, is) | Difference::Head(was, is) => {
                            Some((is, Some(old[was].span)))
                        }
                        Difference::Added(is) => Some((is, None)),
                        Difference::Same(..) | Difference::Removed(_) => None,
                    },
                );
            let changed: Vec<_> = changed
                .map(|(is, stored_span)| Known { unit: new[is].clone(), stored_span })
                .collect();
            old.into_iter()
                .map(|unit| Known { stored_span: Some(unit.span), unit })
                .chain(changed)
                .collect()
        })
    }

    /// Each word of the Rust files, with the files that have it.
    pub fn files_by_word(&self) -> &FxHashMap<&'a str, Vec<&'a str>> {
        self.files_by_word.get_or_init(|| {
            let paths: BTreeSet<&String> =
                self.stored.texts.keys().chain(self.current.texts.keys()).collect();
            let mut index: FxHashMap<_, Vec<_>> = FxHashMap::default();
            for path in paths.into_iter().filter(|path| path.ends_with(".rs")) {
                let words: FxHashSet<_> = self.texts(path).flat_map(text::words).collect();
                words
                    .into_iter()
                    .for_each(|word| index.entry(word).or_default().push(path.as_str()));
            }
            index
        })
    }

    pub fn files_with(&self, word: &str) -> &[&'a str] {
        self.files_by_word().get(word).map_or(&[], Vec::as_slice)
    }

    /// The files of the modules that a file declares, and those that it brings in by `include!`.
    pub fn children(&self, path: &str) -> Rc<[&'a str]> {
        self.children.get(path, || {
            let mut children = Vec::new();
            for text in self.texts(path) {
                for module in syntax::outline(text).modules {
                    let files = |owns_directory| -> Vec<_> {
                        let files = module.files(path.as_ref(), owns_directory).into_iter();
                        files.filter_map(|(file, _)| self.existing(&normalized(&file))).collect()
                    };
                    children.extend(
                        [false, true]
                            .map(files)
                            .into_iter()
                            .find(|files| !files.is_empty())
                            .unwrap_or_default(),
                    );
                }
                if text.contains("include!") {
                    let units = self.units(path);
                    let includes = units.iter().flat_map(|known| &known.unit.mentions.includes);
                    children.extend(
                        includes
                            .filter(|file| file.ends_with(".rs"))
                            .filter_map(|file| self.existing(&beside(path, file))),
                    );
                }
            }
            children.into()
        })
    }

    /// A file, and all the files below it in the module tree.
    pub fn subtree(&self, path: &str) -> Rc<BTreeSet<&'a str>> {
        self.subtrees.get(path, || {
            let (mut files, mut pending) = (BTreeSet::new(), Vec::from_iter(self.existing(path)));
            while let Some(file) = pending.pop() {
                if files.insert(file) {
                    pending.extend(&*self.children(file));
                }
            }
            files.into()
        })
    }

    /// Whether an inline module of a file, or the file itself for `""`, may have modules in files.
    pub fn has_files_below(&self, path: &str, module: &str) -> bool {
        let declares = |unit: &Unit| matches!(unit.kind, Kind::Structure | Kind::Invocation { .. });
        module.is_empty()
            || self
                .units(path)
                .iter()
                .any(|Known { unit, .. }| unit.module.starts_with(module) && declares(unit))
    }

    /// The targets that compile a file, each as its package and kind. Other packages are searched
    /// only if the file's own does not use it, or if they have a `#[path]` or `include!` for it.
    pub fn targets_of(&self, path: &str) -> Vec<(&'a Member, Option<&'static str>)> {
        let stem = Utf8Path::new(path).file_stem().unwrap_or_default();
        let names_it =
            |file: &&&str| self.texts(file).any(|text| text.contains(&format!("{stem}.rs\"")));
        let naming = text::words(stem)
            .next()
            .into_iter()
            .flat_map(|word| self.files_with(word))
            .filter(names_it);
        let near: BTreeSet<_> = naming
            .copied()
            .chain([path])
            .filter_map(|file| Some(&self.layout.owner(file)?.name))
            .collect();
        let search = |wanted: &dyn Fn(&Member) -> bool| -> Vec<_> {
            let members = self.layout.members.iter().filter(|member| wanted(member));
            let roots = members.flat_map(|member| {
                member.roots.iter().map(move |(root, kind)| (member, root, *kind))
            });
            roots
                .filter(|(_, root, _)| self.subtree(root).contains(path))
                .map(|(member, _, kind)| (member, kind))
                .collect()
        };
        let found = search(&|member| near.contains(&member.name));
        if found.is_empty() && near.is_empty() { search(&|_| true) } else { found }
    }
}

/// The path that `relative` names, as seen from `file`.
pub fn beside(file: &str, relative: &str) -> String {
    normalized(&Utf8Path::new(file).with_file_name("").join(relative))
}
