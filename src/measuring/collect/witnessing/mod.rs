//! Reading and writing the [witnesses](crate::passes::proofs) of a build.

mod blueprint;
mod compiled;
mod inputs;
mod libraries;
mod notary;
mod orders;
mod standing;

pub use blueprint::Blueprint;
pub use compiled::Compiled;
pub use libraries::prove_by_libraries;
pub use notary::Notary;
pub use orders::{Demand, orders};
pub use standing::{Standing, Standings};
