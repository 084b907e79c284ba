//! Which source is measured: the libraries and programs of the workspace, and the libraries that
//! scopes name, less their test code.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::Package;
use rustc_hash::FxHashMap;

use crate::llvm::Region;
use crate::model::{Place, Position, Span, digest};
use crate::selecting::syntax;
use crate::selecting::syntax::Outline;
use crate::toolchain::paths::canonical;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::{paths, side_file, workspace};
use crate::{events, text};

/// All paths in here are canonical, since the compiler's may go through links or `..`.
pub struct MeasuredFiles {
    root: Utf8PathBuf,
    target_dir: Utf8PathBuf,
    manifests: BTreeSet<Utf8PathBuf>,
    /// The files that the module trees reach: their test spans, or `None` if only tests use them.
    reached: FxHashMap<Utf8PathBuf, Option<Vec<Span>>>,
    /// By the path in the coverage map.
    measured: FxHashMap<Arc<str>, Option<MeasuredFile>>,
}

/// The outlines of files, kept between commands so that a file is parsed once for each change.
struct Outlines {
    file: Utf8PathBuf,
    /// Each with a digest of the text.
    known: BTreeMap<Utf8PathBuf, (u64, Outline)>,
    has_changed: bool,
}

impl Outlines {
    fn load(workspace: &Workspace) -> Self {
        // Another release may find another outline in the same text.
        let name = concat!("outlines-", env!("CARGO_PKG_VERSION"));
        let file = workspace.own_dir().join("cache").join(name);
        Self { known: side_file::load(file.as_ref()).unwrap_or_default(), file, has_changed: false }
    }

    fn of(&mut self, file: &Utf8Path) -> Outline {
        let Some(source) = events::survive("read a module", text::read(file)) else {
            return Outline::default();
        };
        let version = digest(&source);
        if self.known.get(file).is_none_or(|(known, _)| *known != version) {
            self.known.insert(file.to_owned(), (version, syntax::outline(&source)));
            self.has_changed = true;
        }
        self.known[file].1.clone()
    }

    fn save(mut self) {
        if self.has_changed && fs_err::create_dir_all(self.file.with_file_name("")).is_ok() {
            self.known.retain(|file, _| file.exists());
            events::survive(
                "keep the outlines of files",
                side_file::save(self.file.as_ref(), &self.known),
            );
        }
    }
}

struct MeasuredFile {
    path: Arc<str>,
    test_spans: Vec<Span>,
}

impl MeasuredFiles {
    /// `reused` are the dependencies that are measured too.
    pub fn scan(workspace: &Workspace, reused: &[&Package]) -> Self {
        let packages = || workspace.members().iter().chain(reused.iter().copied());
        let mut sources = Self {
            root: canonical(workspace.root()),
            target_dir: canonical(workspace.target_dir()),
            manifests: packages().map(|package| canonical(&package.manifest_path)).collect(),
            reached: FxHashMap::default(),
            measured: FxHashMap::default(),
        };
        let mut outlines = Outlines::load(workspace);
        for target in workspace.members().iter().flat_map(|member| &member.targets) {
            let is_product =
                matches!(workspace::binary_kind(target), Some("lib" | "bin" | "proc-macro"));
            sources.walk(&mut outlines, &target.src_path, true, !is_product);
        }
        let targets = reused.iter().flat_map(|package| &package.targets);
        for library in targets.filter(|target| workspace::binary_kind(target) == Some("lib")) {
            sources.walk(&mut outlines, &library.src_path, true, false);
        }
        outlines.save();
        sources
    }

    /// Whether a region is in a file that a `mod` declares. If it is not measured, it is test code.
    pub fn is_in_module_tree(&self, region: &Region) -> bool {
        self.reached.contains_key(&canonical(&self.root.join(&*region.file)))
    }

    /// The files of every target's module tree, by their paths in the store.
    pub fn declared(&self) -> BTreeSet<String> {
        self.reached.keys().filter_map(|file| paths::relative(file, &self.root)).collect()
    }

    /// Whether a file holds code of the product.
    pub fn is_measured(&self, file: &Utf8Path) -> bool {
        self.measure(&canonical(file)).is_some()
    }

    /// The path and the text, without test code, of each file of the product that has been seen.
    pub fn product_texts(&self) -> impl Iterator<Item = (String, String)> {
        let declared = self.reached.iter().filter_map(|(file, test_spans)| {
            Some((paths::relative(file, &self.root)?, test_spans.as_ref()?))
        });
        let included = self.measured.values().flatten();
        let included = included.map(|file| (file.path.to_string(), &file.test_spans));
        let files: BTreeMap<_, _> = declared.chain(included).collect();
        files.into_iter().filter_map(|(path, test_spans)| {
            let source = text::read(&self.root.join(&path)).ok()?;
            Some((path, without(&source, test_spans)))
        })
    }

    /// Follows module declarations. `owns_directory` is true of files that act as a `mod.rs`.
    fn walk(
        &mut self,
        outlines: &mut Outlines,
        file: &Utf8Path,
        owns_directory: bool,
        is_test: bool,
    ) {
        let Ok(key) = file.canonicalize_utf8() else { return };
        // A file that both tests and the product use is the product's.
        if self.reached.get(&key).is_some_and(|earlier| earlier.is_some() || is_test) {
            return;
        }
        let outline = outlines.of(&key);
        self.reached.insert(key, (!is_test).then_some(outline.test_spans));
        for module in outline.modules {
            for (child, owns_directory) in module.files(file, owns_directory) {
                self.walk(outlines, &child, owns_directory, is_test || module.is_test);
            }
        }
    }

    /// Where a region is in the workspace, or `None` if it is not measured.
    pub fn place_of(&mut self, region: &Region) -> Option<Place> {
        if !self.measured.contains_key(&region.file) {
            let measured = self.measure(&canonical(&self.root.join(&*region.file)));
            self.measured.insert(region.file.clone(), measured);
        }
        let file = self.measured[&region.file].as_ref()?;
        let is_test = file.test_spans.iter().any(|span| span.contains(region.span.start));
        (!is_test).then(|| Place { path: file.path.clone(), span: region.span })
    }

    fn measure(&self, file: &Utf8Path) -> Option<MeasuredFile> {
        let test_spans = match self.reached.get(file) {
            Some(test_spans) => test_spans.clone()?,
            None => self.is_included_by_product(file).then(|| outline_of(file).test_spans)?,
        };
        Some(MeasuredFile { path: paths::relative(file, &self.root)?.into(), test_spans })
    }

    /// Judges by its directory a file that came in through `include!` or a macro's `mod $name`.
    fn is_included_by_product(&self, file: &Utf8Path) -> bool {
        let manifest =
            paths::nearest_manifest(file).filter(|manifest| self.manifests.contains(manifest));
        let within =
            manifest.as_deref().and_then(|manifest| file.strip_prefix(manifest.parent()?).ok());
        let is_test = |path: &Utf8Path| {
            ["tests", "benches", "examples"].iter().any(|dir| path.starts_with(dir))
        };
        file.is_file()
            && !file.starts_with(&self.target_dir)
            && within.is_some_and(|path| !is_test(path))
    }
}

/// Leaves every line where it was.
fn without(source: &str, spans: &[Span]) -> String {
    let mut kept = String::with_capacity(source.len());
    for (text, line) in source.lines().zip(1..) {
        let spans: Vec<_> = spans.iter().filter(|span| span.lines().contains(&line)).collect();
        let is_kept = |offset: usize| {
            !spans.iter().any(|span| span.contains(Position { line, column: offset as u32 + 1 }))
        };
        kept.extend(text.char_indices().filter(|(offset, _)| is_kept(*offset)).map(|(_, c)| c));
        kept.push('\n');
    }
    kept
}

fn outline_of(file: &Utf8Path) -> Outline {
    text::read(file).map(|source| syntax::outline(&source)).unwrap_or_default()
}
