//! `explore`: the verdict on each entity, suggested tests and findings. Serialized, [`Exploration`]
//! is the JSON format.

pub mod test_source;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use serde::Serialize;
use serde_json::json;

use crate::llvm::catalog::Catalog;
use crate::model::operation::{Argument, Operation, Value};
use crate::model::scope::{Packages, ScopeStatus};
use crate::model::{Entity, EntityKind, Place};
use crate::probing::driver::{Checks, Outcome, wire};
use crate::probing::symbolic;
use crate::probing::symbolic::{Example, Explored, Obstacle, Statistics};

#[derive(Serialize)]
pub struct Exploration<'a> {
    pub scope: &'a str,
    pub entity: EntityKind,
    pub build: VerdictBuilds<'a>,
    pub totals: BTreeMap<EntityKind, Totals>,
    pub operations: Vec<Searched<'a>>,
    pub entities: Vec<Judged<'a>>,
    pub suggestions: Vec<Suggestion<'a>>,
    pub findings: Vec<Finding<'a>>,
    #[serde(skip)]
    pub packages: &'a Packages,
}

/// The builds that verdicts are for.
#[derive(Serialize)]
pub struct VerdictBuilds<'a> {
    pub profiles: Vec<Checks>,
    pub target: &'a str,
    /// As cargo's flags.
    pub features: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reachability {
    Witnessed,
    Unreachable,
    Unknown,
}

impl Reachability {
    pub fn of(standing: ScopeStatus) -> Option<Self> {
        match standing {
            ScopeStatus::Unmeasured => None,
            ScopeStatus::Outside => Some(Self::Unreachable),
            ScopeStatus::Unknown => Some(Self::Unknown),
            ScopeStatus::Inside => Some(Self::Witnessed),
        }
    }
}

#[derive(Serialize)]
pub struct Totals {
    pub witnessed: usize,
    pub unreachable: usize,
    pub unknown: usize,
}

impl Totals {
    pub fn of(standings: &[ScopeStatus]) -> Self {
        let count = |verdict| {
            standings
                .iter()
                .filter(|&&standing| Reachability::of(standing) == Some(verdict))
                .count()
        };
        Self {
            witnessed: count(Reachability::Witnessed),
            unreachable: count(Reachability::Unreachable),
            unknown: count(Reachability::Unknown),
        }
    }
}

#[derive(Serialize)]
pub struct Searched<'a> {
    name: &'a str,
    runs: Statistics,
    obstacles: &'a BTreeSet<Obstacle>,
}

impl<'a> Searched<'a> {
    pub fn new(operation: &'a Operation, explored: &'a Explored) -> Self {
        Self { name: &operation.name, runs: explored.statistics, obstacles: &explored.obstacles }
    }
}

#[derive(Serialize)]
pub struct Judged<'a> {
    pub name: &'a Entity,
    pub verdict: Reachability,
    /// Whether a test executes it.
    pub covered: bool,
    pub witness: Option<Call<'a>>,
}

/// An operation with a value for each of its inputs.
#[derive(Clone)]
pub struct Call<'a> {
    pub operation: &'a Operation,
    pub values: Vec<Value>,
}

impl<'a> Call<'a> {
    pub fn new(operations: &'a [Operation], example: Example) -> Self {
        Self { operation: &operations[example.operation], values: example.values }
    }

    fn arguments(&self) -> Vec<Argument<'_>> {
        self.operation.arguments(&self.values)
    }

    fn steps(&self) -> Vec<String> {
        self.operation.steps_taken(&self.values)
    }
}

impl Serialize for Call<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let as_json = |value: &Value| match value {
            Value::Int(number) => json!(number),
            Value::Bool(value) => json!(value),
            Value::Char(letter) => json!(letter),
            // Widening would add digits.
            Value::F32(number) if number.is_finite() => {
                json!(number.to_string().parse::<f64>().ok())
            }
            Value::F64(number) if number.is_finite() => json!(number),
            Value::F32(number) => json!(number.to_string()),
            Value::F64(number) => json!(number.to_string()),
            Value::Str(text) => json!(text),
            Value::Bytes(bytes) => json!(bytes),
        };
        let mut inputs = BTreeMap::new();
        for argument in self.arguments() {
            let value = argument.value.map_or_else(|| json!(argument.code), as_json);
            inputs.insert(argument.name, value);
        }
        let mut call = json!({ "operation": self.operation.name, "inputs": inputs });
        if !self.operation.steps.is_empty() {
            call["steps"] = json!(self.steps());
        }
        call.serialize(serializer)
    }
}

#[derive(Serialize)]
pub struct Suggestion<'a> {
    #[serde(flatten)]
    call: Call<'a>,
    /// The regions or branches that it adds.
    adds: Vec<&'a Entity>,
    /// The source of the test.
    test: String,
}

/// Writes each suggestion as a test with a name of its own. They add entities of `kind`.
pub fn suggestions<'a>(
    found: Vec<symbolic::Suggestion>,
    operations: &'a [Operation],
    (catalog, kind): (&'a Catalog, EntityKind),
    packages: &Packages,
) -> Vec<Suggestion<'a>> {
    let mut names = BTreeSet::new();
    let first = symbolic::marks_of(catalog, kind).start;
    let written = found.into_iter().map(|found| {
        let call = Call::new(operations, found.example);
        let adds: Vec<_> =
            found.adds.iter().map(|&mark| &catalog.entities(kind)[mark - first]).collect();
        let name = test_source::name(
            &format!("{} reaches {}", call.operation.name, start_of(&adds)),
            &mut names,
        );
        let purpose = format!(
            "Adds {}: {}",
            crate::text::count(adds.len(), kind),
            text::places(adds.iter().copied(), packages).join("; ")
        );
        let test = test_source::passing(&name, &purpose, &call, found.observed.as_deref());
        Suggestion { call, adds, test }
    });
    written.collect()
}

/// Where the first of them starts, so that tests from different runs rarely share a name.
fn start_of(entities: &[&Entity]) -> String {
    let place = entities.first().and_then(|entity| entity.place.as_ref());
    let words = place.map(|Place { path, span }| {
        let file = Utf8Path::new(&**path).file_stem().unwrap_or_default();
        format!("{file} {} {}", span.start.line, span.start.column)
    });
    words.unwrap_or_default()
}

#[derive(Serialize)]
pub struct Finding<'a> {
    #[serde(flatten)]
    call: Call<'a>,
    failure: &'static str,
    message: String,
    /// Where it panicked, as `PATH:LINE:COLUMN`.
    place: Option<String>,
    /// The source of a test that fails.
    test: String,
    /// Why a file of tests should not run it unasked.
    #[serde(skip)]
    caution: Option<&'static str>,
}

/// Writes each finding as a test with a name of its own. Paths in messages are shown from `root`.
pub fn findings<'a>(
    found: Vec<symbolic::Finding>,
    operations: &'a [Operation],
    root: &str,
) -> Vec<Finding<'a>> {
    let mut names = BTreeSet::new();
    let written = found.into_iter().map(|found| {
        let call = Call::new(operations, found.example);
        let (failure, message, caution) = match found.outcome {
            Outcome::Panicked(message) => ("panic", message.replace(&format!("{root}/"), ""), None),
            Outcome::Aborted(how) => {
                ("abort", format!("ended the process: {how}"), Some("it ends the process"))
            }
            Outcome::Hung => {
                let timeout = crate::text::duration(call.operation.timeout.as_secs_f64());
                ("hang", format!("did not return within {timeout}"), Some("it hangs"))
            }
            _ => ("check", "`check` is false".to_owned(), None),
        };
        let caution =
            caution.or((!found.fails_alone).then_some("it failed only after other calls"));
        let place = message.strip_prefix("panicked at ").and_then(|rest| rest.split(": ").next());
        let site = place.and_then(|place| place.rsplit('/').next()).unwrap_or_default();
        let wanted = format!("{} {failure} {}", call.operation.name, site.replace(".rs:", " "));
        let name = test_source::name(&wanted, &mut names);
        let test = if message.ends_with(wire::IN_ANOTHER_THREAD) {
            test_source::failing_in_a_thread(&name, &call)
        } else {
            test_source::failing(&name, &call, failure == "hang")
        };
        Finding { place: place.map(str::to_owned), call, failure, message, test, caution }
    });
    written.collect()
}
