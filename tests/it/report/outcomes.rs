//! What a report makes of edits since the collection, and of tests that fail.

use super::lcov_lines;
use crate::support::Sandbox;

#[test]
fn a_report_is_of_the_present_source_and_fails_with_a_test_that_it_counts() {
    let sandbox = Sandbox::with_tests(
        "#[test] fn right() { add(1, 1); } #[test] fn wrong() { assert_eq!(add(1, 1), 3) }",
    );
    sandbox.covrel("collect").exits(100);
    sandbox.edit("src/lib.rs", "pub fn add", "pub fn idle() {}\npub fn add");

    let lcov = sandbox.covrel("report --lcov");
    lcov.exits(100).says("1 test failed").says("--ignore-run-fail");
    let counts: Vec<_> = lcov_lines(&lcov.stdout, &sandbox).into_values().collect();
    assert_eq!(counts, [0, 2, 2, 2]);

    sandbox.covrel("report --fail-under 1").exits(100);
    sandbox.covrel("report --fail-under 1 -E test(right)").succeeds();
    sandbox.covrel("report --fail-under 1 --ignore-run-fail").succeeds().says("t::wrong");
    sandbox.covrel("report --fail-under 99 --ignore-run-fail").exits(100).says("is under 99%");
}
