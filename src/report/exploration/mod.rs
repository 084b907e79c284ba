//! `explore`: the verdict on each entity, suggested tests and findings. Serialized, [`Exploration`]
//! is the JSON format.

mod test_source;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::json;

use crate::collect::catalog::Catalog;
use crate::driver::Outcome;
use crate::model::operation::{Operation, Value};
use crate::model::scope::{Packages, Standing};
use crate::model::{Entity, EntityKind};
use crate::symbolic::{self, Example, Explored, Obstacle, Statistics};

#[derive(Serialize)]
pub struct Exploration<'a> {
    pub scope: &'a str,
    pub entity: EntityKind,
    pub totals: BTreeMap<EntityKind, Totals>,
    pub operations: Vec<Searched<'a>>,
    pub entities: Vec<Judged<'a>>,
    pub suggestions: Vec<Suggestion<'a>>,
    pub findings: Vec<Finding<'a>>,
    #[serde(skip)]
    pub packages: &'a Packages,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Witnessed,
    Unreachable,
    Unknown,
}

impl Verdict {
    pub fn of(standing: Standing) -> Option<Self> {
        match standing {
            Standing::Unmeasured => None,
            Standing::Outside => Some(Self::Unreachable),
            Standing::Unknown => Some(Self::Unknown),
            Standing::Inside => Some(Self::Witnessed),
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
    pub fn of(standings: &[Standing]) -> Self {
        let count =
            |verdict| standings.iter().filter(|&&s| Verdict::of(s) == Some(verdict)).count();
        Self {
            witnessed: count(Verdict::Witnessed),
            unreachable: count(Verdict::Unreachable),
            unknown: count(Verdict::Unknown),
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
    pub verdict: Verdict,
    /// Whether a test executes it.
    pub covered: bool,
    pub witness: Option<Call<'a>>,
}

/// An operation with a value for each of its inputs.
#[derive(Clone)]
pub struct Call<'a> {
    operation: &'a Operation,
    values: Vec<Value>,
}

impl<'a> Call<'a> {
    pub fn new(operations: &'a [Operation], example: Example) -> Self {
        Self { operation: &operations[example.operation], values: example.values }
    }

    fn inputs(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.operation.inputs.iter().map(|input| input.name.as_str()).zip(&self.values)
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
        let inputs = BTreeMap::from_iter(self.inputs().map(|(name, value)| (name, as_json(value))));
        json!({ "operation": self.operation.name, "inputs": inputs }).serialize(serializer)
    }
}

#[derive(Serialize)]
pub struct Suggestion<'a> {
    #[serde(flatten)]
    call: Call<'a>,
    /// The regions or branches that it adds.
    adds: Vec<&'a Entity>,
    /// Its source.
    test: String,
}

/// Writes each suggestion as a test with a name of its own. They add entities of `kind`.
pub fn suggestions<'a>(
    found: Vec<symbolic::Suggestion>,
    operations: &'a [Operation],
    (catalog, kind): (&'a Catalog, EntityKind),
    packages: &Packages,
) -> Vec<Suggestion<'a>> {
    let (mut names, first) = (BTreeSet::new(), symbolic::marks_of(catalog, kind).start);
    let written = found.into_iter().map(|found| {
        let call = Call::new(operations, found.example);
        let adds =
            Vec::from_iter(found.adds.iter().map(|&mark| &catalog.entities(kind)[mark - first]));
        let name = test_source::name(&call.operation.name, &adds, &mut names);
        let purpose = format!(
            "Adds {}: {}",
            crate::text::count(adds.len(), kind),
            text::places(adds.iter().copied(), packages).join("; ")
        );
        let test = test_source::test(&name, &purpose, &call, found.observed.as_deref());
        Suggestion { call, adds, test }
    });
    written.collect()
}

#[derive(Serialize)]
pub struct Finding<'a> {
    #[serde(flatten)]
    call: Call<'a>,
    failure: &'static str,
    message: String,
}

impl<'a> Finding<'a> {
    /// Paths in messages are shown from `root`.
    pub fn new(found: symbolic::Finding, operations: &'a [Operation], root: &str) -> Self {
        let call = Call::new(operations, found.example);
        let (failure, message) = match found.outcome {
            Outcome::Panicked(message) => ("panic", message.replace(&format!("{root}/"), "")),
            Outcome::Aborted(how) => ("abort", format!("ended the process: {how}")),
            Outcome::Hung => {
                let timeout = crate::text::duration(call.operation.timeout.as_secs_f64());
                ("hang", format!("did not return within {timeout}"))
            }
            _ => ("check", "`check` is false".to_owned()),
        };
        Self { call, failure, message }
    }
}
