//! Which source is measured: the libraries and programs of the workspace, less their test code.

use std::collections::BTreeSet;
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};
use rustc_hash::FxHashMap;

use crate::llvm::Region;
use crate::model::{Place, Span};
use crate::syntax::{self, Outline};
use crate::text;
use crate::toolchain::workspace::{self, Workspace, canonical};

/// All paths in here are canonical, since the compiler's may go through links or `..`.
pub struct Sources {
    root: Utf8PathBuf,
    target_dir: Utf8PathBuf,
    manifests: BTreeSet<Utf8PathBuf>,
    /// The files that the module trees reach: their test spans, or `None` if only tests use them.
    reached: FxHashMap<Utf8PathBuf, Option<Vec<Span>>>,
    /// By the path in the coverage map.
    measured: FxHashMap<Arc<str>, Option<Measured>>,
}

struct Measured {
    path: Arc<str>,
    test_spans: Vec<Span>,
}

impl Sources {
    pub fn scan(workspace: &Workspace) -> Self {
        let mut sources = Self {
            root: canonical(workspace.root()),
            target_dir: canonical(workspace.target_dir()),
            manifests: workspace
                .members()
                .iter()
                .map(|member| canonical(&member.manifest_path))
                .collect(),
            reached: FxHashMap::default(),
            measured: FxHashMap::default(),
        };
        for target in workspace.members().iter().flat_map(|member| &member.targets) {
            let is_product =
                matches!(workspace::binary_kind(target), Some("lib" | "bin" | "proc-macro"));
            sources.walk(&target.src_path, true, !is_product);
        }
        sources
    }

    /// Follows module declarations. `owns_directory` is true of files that act as a `mod.rs`.
    fn walk(&mut self, file: &Utf8Path, owns_directory: bool, is_test: bool) {
        let Ok(key) = file.canonicalize_utf8() else { return };
        // A file that both tests and the product use is the product's.
        if self.reached.get(&key).is_some_and(|earlier| earlier.is_some() || is_test) {
            return;
        }
        let outline = outline_of(file);
        self.reached.insert(key, (!is_test).then_some(outline.test_spans));
        for module in outline.modules {
            for (child, owns_directory) in module.files(file, owns_directory) {
                self.walk(&child, owns_directory, is_test || module.is_test);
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

    fn measure(&self, file: &Utf8Path) -> Option<Measured> {
        let test_spans = match self.reached.get(file) {
            Some(test_spans) => test_spans.clone()?,
            None => self.is_included_by_product(file).then(|| outline_of(file).test_spans)?,
        };
        let path = pathdiff::diff_utf8_paths(file, &self.root)?;
        Some(Measured { path: path.iter().collect::<Vec<_>>().join("/").into(), test_spans })
    }

    /// Judges by its directory a file that came in through `include!` or a macro's `mod $name`.
    fn is_included_by_product(&self, file: &Utf8Path) -> bool {
        let manifest =
            workspace::nearest_manifest(file).filter(|manifest| self.manifests.contains(manifest));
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

fn outline_of(file: &Utf8Path) -> Outline {
    text::read(file).map(|source| syntax::outline(&source)).unwrap_or_default()
}
