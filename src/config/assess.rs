#[derive(Default, serde::Deserialize)]
pub struct Assess {}
