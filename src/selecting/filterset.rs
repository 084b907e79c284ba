//! Evaluating filtersets against a stored suite, with no cargo workspace at hand.

use std::ops::Range;

use guppy::PackageId;
use guppy::graph::PackageGraph;
use miette::Diagnostic;
use nextest_filtering::{
    BinaryQuery, CompiledExpr, EvalContext, Filterset, FiltersetKind, KnownGroups, ParseContext,
    TestQuery,
};
use nextest_metadata::{BuildPlatform, RustTestBinaryKind, TestCaseName};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::limits;
use crate::model::{Binary, Suite, TestKind};

/// Evaluates filtersets with nextest's own parser, which needs a package graph. We make one up.
pub struct Matcher<'a> {
    suite: &'a Suite,
    graph: PackageGraph,
    default_filter: CompiledExpr,
}

/// What is wrong with a filterset, and where in it.
#[derive(Debug)]
pub struct Mistake {
    pub message: String,
    pub span: Range<usize>,
    /// Whether the filterset is well formed, but names a package or a binary that does not exist.
    pub is_unknown_name: bool,
}

impl Mistake {
    /// An error for the filterset `source`, which came from the flag or setting `origin`.
    pub fn in_source(self, origin: &str, source: &str) -> Error {
        Error::usage(self.message).at(origin, source, self.span).hint(Self::HINT)
    }

    pub const HINT: &str =
        "filtersets are described at https://nexte.st/docs/filtersets/reference/";
}

impl<'a> Matcher<'a> {
    pub fn new(suite: &'a Suite) -> Result<Self> {
        let graph = PackageGraph::from_json(metadata(suite).to_string()).map_err(|error| {
            Error::unfinished(format!("the store's packages and binaries do not agree: {error}"))
        })?;
        Ok(Self { suite, graph, default_filter: CompiledExpr::ALL })
    }

    /// Sets what `default()` stands for.
    pub fn set_default_filter(&mut self, source: &str) -> Result<(), Mistake> {
        self.default_filter = self.parse(source, FiltersetKind::DefaultFilter)?.compiled;
        Ok(())
    }

    /// For each test of the suite, whether it matches.
    pub fn matches(&self, source: &str) -> Result<Vec<bool>, Mistake> {
        // The kind rules out `group()`, which only a running nextest can answer.
        let filterset = self.parse(source, FiltersetKind::OverrideFilter)?;
        let context = EvalContext { default_filter: &self.default_filter };
        let mut matches = Vec::with_capacity(self.suite.tests.len());
        for tests in self.suite.tests.chunk_by(|a, b| a.name.binary == b.name.binary) {
            let name = &tests[0].name;
            let binary = &self.suite.binaries[&name.binary];
            let binary_query = BinaryQuery {
                package_id: &PackageId::new(name.package()),
                binary_id: &name.binary,
                binary_name: &binary.name,
                kind: &RustTestBinaryKind::new(binary.kind.clone()),
                platform: match binary.platform {
                    BuildPlatform::Target => guppy::graph::cargo::BuildPlatform::Target,
                    BuildPlatform::Host => guppy::graph::cargo::BuildPlatform::Host,
                },
            };
            matches.extend(tests.iter().map(|test| {
                let test_name = &TestCaseName::new(&test.name.test);
                filterset.matches_test(&TestQuery { binary_query, test_name }, &context)
            }));
        }
        Ok(matches)
    }

    fn parse(&self, source: &str, kind: FiltersetKind) -> Result<Filterset, Mistake> {
        use nextest_filtering::errors::ParseSingleError::*;
        if nesting(source) > limits::NESTING {
            let message = format!("invalid filterset: it nests more than {} deep", limits::NESTING);
            return Err(Mistake { message, span: 0..source.len(), is_unknown_name: false });
        }
        let parsed = Filterset::parse(
            source.to_owned(),
            &ParseContext::new(&self.graph),
            kind,
            &KnownGroups::Unavailable,
        );
        parsed.map_err(|errors| {
            let error = errors.errors.first().unwrap_or(&Unknown);
            let label = error.labels().and_then(|mut labels| labels.next());
            let message = match (error, label.as_ref().and_then(|label| label.label())) {
                (BannedPredicate { kind: FiltersetKind::OverrideFilter, .. }, _) => {
                    "the store does not know test groups; use the group's own filter".to_owned()
                }
                (_, Some(detail)) => format!("{error} ({detail})"),
                (_, None) => error.to_string(),
            };
            Mistake {
                message: format!("invalid filterset: {message}"),
                span: label
                    .map_or(0..source.len(), |label| label.offset()..label.offset() + label.len()),
                is_unknown_name: matches!(
                    error,
                    NoPackageMatch(_) | NoBinaryIdMatch(_) | NoBinaryNameMatch(_)
                ),
            }
        })
    }
}

/// How deep parentheses and negations go. nextest's parser recurses for each, without a limit.
fn nesting(source: &str) -> usize {
    // The depth inside each parenthesis that is still open.
    let mut open = Vec::new();
    let mut depth = 0;
    let mut deepest = 0;
    let mut rest = source.as_bytes();
    while let [first, tail @ ..] = rest {
        rest = tail;
        // An operand or a closing parenthesis ends the negations before it.
        let outside_negations = |open: &[usize]| open.last().copied().unwrap_or(0);
        match (first, tail) {
            (b'n', [b'o', b't', after @ ..]) | (b'!', after) => {
                depth += 1;
                rest = after;
            }
            (b'\\', [_escaped, after @ ..]) => {
                depth = outside_negations(&open);
                rest = after;
            }
            (b'(', _) => {
                depth += 1;
                open.push(depth);
            }
            (b')', _) => {
                open.pop();
                depth = outside_negations(&open);
            }
            _ if first.is_ascii_whitespace() => {}
            _ => depth = outside_negations(&open),
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// What `cargo metadata` would say of a workspace with the suite's packages and binaries.
fn metadata(suite: &Suite) -> Value {
    let library = |package: &str| {
        let binary = suite.binaries.get(&package.into());
        binary.map(|binary| binary.name.replace('-', "_"))
    };
    let mut packages = Vec::new();
    let mut nodes = Vec::new();
    for (index, (name, dependencies)) in suite.packages.iter().enumerate() {
        let targets: Vec<_> = suite
            .binaries
            .iter()
            .filter(|(id, _)| id.components().package_name == name)
            .map(|(_, binary)| target(binary))
            .collect();
        let mut declared = Vec::new();
        let mut resolved = Vec::new();
        for dependency in dependencies {
            let Some(library) = library(dependency) else { continue };
            declared.push(json!({
                "name": dependency, "req": "*", "kind": "dev", "optional": false,
                "uses_default_features": true, "features": [],
            }));
            resolved.push(json!({
                "name": library, "pkg": dependency, "dep_kinds": [{ "kind": "dev" }],
            }));
        }
        packages.push(json!({
            "id": name, "name": name, "version": "0.0.0", "features": {},
            "manifest_path": format!("/workspace/{index}/Cargo.toml"),
            "targets": targets, "dependencies": declared,
        }));
        nodes.push(json!({ "id": name, "dependencies": [], "deps": resolved }));
    }
    let members: Vec<_> = suite.packages.keys().collect();
    json!({
        "version": 1, "workspace_root": "/workspace", "target_directory": "/workspace/target",
        "workspace_members": members, "packages": packages, "resolve": { "nodes": nodes },
    })
}

/// What `cargo metadata` would say of the target that a binary is built from.
fn target(binary: &Binary) -> Value {
    let is_library = matches!(binary.kind.as_str(), "lib" | "proc-macro");
    let crate_type = if is_library { &binary.kind } else { "bin" };
    let kind = if binary.kind == TestKind::DOCTEST { "test" } else { &binary.kind };
    json!({ "name": binary.name, "kind": [kind], "crate_types": [crate_type], "src_path": "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_predicate_works_from_binary_ids_and_dependencies() {
        let mut suite =
            crate::testing::suite(["app::cli a", "app::bin/tool b", "my-core a::x", "other c"]);
        suite.packages.insert("app".to_owned(), vec!["my-core".to_owned()]);
        let mut matcher = Matcher::new(&suite).unwrap();
        matcher.set_default_filter("not test(c)").unwrap();
        for (source, expected) in [
            ("package(app)", [1, 1, 0, 0]),
            ("rdeps(my-core)", [1, 1, 1, 0]),
            ("deps(my-core)", [0, 0, 1, 0]),
            ("kind(bin) | binary(my_core)", [0, 1, 1, 0]),
            ("binary_id(app::cli) & platform(target)", [1, 0, 0, 0]),
            ("default() - test(/^a/)", [0, 1, 0, 0]),
        ] {
            assert_eq!(matcher.matches(source).unwrap(), expected.map(|bit| bit == 1), "{source}");
        }
        assert!(matcher.matches("package(absent)").unwrap_err().is_unknown_name);
        assert!(!matcher.matches("group(serial)").unwrap_err().is_unknown_name);
    }

    #[test]
    fn nesting_is_limited_and_length_is_not() {
        let suite = crate::testing::suite(["app a"]);
        let matcher = Matcher::new(&suite).unwrap();
        for (open, close) in [("(", ")"), ("not ", ""), ("!", ""), ("not (", ")")] {
            let nested = |depth| format!("{}all(){}", open.repeat(depth), close.repeat(depth));
            assert_eq!(matcher.matches(&nested(20)).unwrap(), [true]);
            assert!(matcher.matches(&nested(9000)).unwrap_err().message.contains("nests more"));
        }
        let long = r"not test(/\(nothing/) & ".repeat(300) + "all()";
        assert_eq!(matcher.matches(&long).unwrap(), [true]);
    }
}
