//! The formats other than JSON and the page.

pub mod annotations;
pub mod cobertura;
pub mod codecov;
pub mod lcov;
pub mod markdown;
pub mod plain;

use crate::text::for_log;
