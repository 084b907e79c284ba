#[derive(Default, serde::Deserialize)]
pub struct Operations {}
