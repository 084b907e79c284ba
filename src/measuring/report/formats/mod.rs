//! The formats other than JSON and the page.

pub mod annotations;
pub mod cobertura;
pub mod codecov;
pub mod lcov;
pub mod markdown;
pub mod plain;

/// Text as one line that may end up in a CI log.
fn for_log(text: &str) -> String {
    crate::text::without_commands(&super::printable(text))
}
