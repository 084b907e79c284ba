//! What a selection keeps of a suite. Serialized, it is the `summary` of the JSON formats.

use serde::Serialize;

use super::EntityKind;

#[derive(Serialize)]
pub struct Summary {
    pub tests_selected: usize,
    pub tests_total: usize,
    pub seconds_selected: Option<f64>,
    pub seconds_total: Option<f64>,
    pub entities_selected: usize,
    pub entities_covered: usize,
    pub entities_total: usize,
    pub partitions: Vec<PartitionShare>,
    /// Tests that are new or that edits affect, and that the budget left out.
    pub tests_affected_left_out: usize,
    #[serde(skip)]
    pub strategy: String,
    #[serde(skip)]
    pub threads: usize,
    #[serde(skip)]
    pub entity: EntityKind,
    /// See [`Profile::is_given`](super::Profile::is_given).
    #[serde(skip)]
    pub has_profile: bool,
}

#[derive(Serialize)]
pub struct PartitionShare {
    pub name: String,
    pub usage: f64,
    pub tests_selected: usize,
    pub tests_total: usize,
}
