//! The settings that covrel.toml gives to strategies and to `assess`.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CovrelSettings {
    /// γ in equation 1 of the covrel paper: how much of the allocation carries over from one batch
    /// to the next.
    pub gamma: f64,
    /// ξ in equation 2: the error that is tolerated.
    pub xi: f64,
    /// δ in equation 2: one less the confidence.
    pub delta: f64,
    /// The weight of an entity in the least, the middle and the most run third.
    pub weights: [f64; 3],
}

impl Default for CovrelSettings {
    /// The paper's, from section IV.C.
    fn default() -> Self {
        Self { gamma: 0.5, xi: 0.2, delta: 0.05, weights: [10.0, 1.0, 0.1] }
    }
}

/// When a sample passes the checks of fit and independence.
#[derive(Clone, Copy)]
pub struct Thresholds {
    pub significance: f64,
    pub lags: usize,
    /// If set, a coefficient passes by its size, whatever its p-value.
    pub max_correlation: Option<f64>,
}

/// A component that the user has named.
pub struct ComponentGroup {
    pub name: String,
    /// Each is a file, a directory or a module, or a glob for them.
    pub patterns: Vec<String>,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { significance: 0.1, lags: 3, max_correlation: None }
    }
}
