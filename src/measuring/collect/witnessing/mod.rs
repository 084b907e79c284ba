//! Reading and writing the [witnesses](crate::passes::proofs) of a build.
//!
//! The [`Blueprint`] says what a build would consist of. Each test binary in it has a [`Standing`], which
//! starts with the proof by inputs. The [`orders`] tell the wrapper which crates to compile, and
//! [`Compiled`] reads what that has left. [`prove_by_libraries`] then decides on more binaries, and the
//! [`Notary`] makes a new witness of each that was compiled.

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
pub use orders::{WantedRoots, orders};
pub use standing::{Standing, Standings};
