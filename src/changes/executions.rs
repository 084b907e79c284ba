//! Which tests execute the functions at a place.
//!
//! Whole functions, since their entry counts are the only ones that stay right after a panic.

use rustc_hash::FxHashMap;

use super::layout::Layout;
use crate::model::{Coverage, Position, Span, Suite, TestId};

pub struct Executions<'a> {
    by_file: FxHashMap<&'a str, Vec<Function>>,
    product: &'a Coverage,
}

pub struct Function {
    start: Position,
    pub is_test_code: bool,
    pub tests: Vec<TestId>,
}

impl<'a> Executions<'a> {
    pub fn new([product, test_code]: [&'a Coverage; 2]) -> Self {
        let mut by_file: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (coverage, is_test_code) in [(product, false), (test_code, true)] {
            let mut tests = vec![Vec::new(); coverage.entities.len()];
            for (test, spectrum) in coverage.spectra.iter().enumerate() {
                let entities = spectrum.iter().flat_map(|spectrum| spectrum.entities());
                entities.for_each(|entity| tests[entity.index()].push(TestId::new(test)));
            }
            for (entity, tests) in coverage.entities.iter().zip(tests) {
                let Some(place) = &entity.place else { continue };
                by_file.entry(&*place.path).or_default().push(Function {
                    start: place.span.start,
                    is_test_code,
                    tests,
                });
            }
        }
        Self { by_file, product }
    }

    pub fn in_file(&self, path: &str) -> &[Function] {
        self.by_file.get(path).map_or(&[], Vec::as_slice)
    }

    /// Closures and nested functions are among them.
    pub fn within(&self, path: &str, span: Span) -> impl Iterator<Item = &Function> {
        self.in_file(path).iter().filter(move |function| span.contains(function.start))
    }

    /// The tests of a package and of those that depend on it, and any that start its programs.
    pub fn users_of(&self, package: &str, suite: &Suite, layout: &Layout) -> Vec<TestId> {
        let linked =
            suite.ids().filter(|&test| suite.depends_on(suite[test].name.package(), package));
        let own = self
            .by_file
            .iter()
            .filter(|(path, _)| layout.owner(path).is_some_and(|owner| owner.name == package));
        linked
            .chain(
                own.flat_map(|(_, functions)| functions)
                    .flat_map(|function| &function.tests)
                    .copied(),
            )
            .collect()
    }

    pub fn is_unknown(&self, test: TestId) -> bool {
        self.product.spectrum(test).is_none()
    }
}
