//! The distribution functions of gamma and beta, for shapes of any size. Near the mean of a large
//! shape, statrs' gamma takes very long, and its beta stops too early and is far out.

use statrs::function::beta::beta_reg;
use statrs::function::erf::erfc;
use statrs::function::gamma::gamma_lr;

/// From this shape on, the cube root is normal to within 1e-6.
const LARGE: f64 = 1e4;

pub fn gamma(shape: f64, x: f64) -> f64 {
    match x {
        ..=0.0 => 0.0,
        _ if shape < LARGE => gamma_lr(shape, x),
        _ => paulson(shape, f64::INFINITY, x / shape),
    }
}

pub fn beta(a: f64, b: f64, x: f64) -> f64 {
    match x {
        ..=0.0 => 0.0,
        1.0.. => 1.0,
        _ if a.min(b) < LARGE => beta_reg(a, b, x),
        _ => paulson(a, b, x / (1.0 - x) * (b / a)),
    }
}

/// Paulson's approximation for the ratio of two gamma variables, each over its shape. With an
/// endless `b` it is Wilson and Hilferty's.
fn paulson(a: f64, b: f64, ratio: f64) -> f64 {
    let root = ratio.min(1e300).cbrt();
    let over = 1.0 / 9.0 / a;
    let under = 1.0 / 9.0 / b;
    let z = (root - 1.0 + over - under * root) / (over + under * root * root).sqrt();
    erfc(-z / std::f64::consts::SQRT_2) / 2.0
}
