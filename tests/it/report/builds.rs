//! One report over several builds.

use std::collections::BTreeMap;

use super::lcov_lines;
use crate::support::Sandbox;

#[test]
fn builds_add_up_and_cfg_coverage_makes_one_of_its_own() {
    let sandbox = Sandbox::library(
        "pub fn both() {} // 1
        #[cfg(feature = \"extra\")] pub fn extra() {} // 2
        #[cfg(coverage)] pub fn measured() {} // 3
        #[test] fn t() { both(); #[cfg(coverage)] measured(); }
        #[cfg(feature = \"extra\")] #[test] fn u() { extra() }",
    );
    sandbox.edit("Cargo.toml", "[package]", "[features]\nextra = []\n[package]");
    let counts = |flags: &str, expected: &[(u32, u64)]| {
        let lcov = sandbox.covrel(&format!("report --lcov {flags}"));
        let expected = expected.iter().map(|(line, count)| (format!("src/lib.rs:{line}"), *count));
        assert_eq!(
            lcov_lines(&lcov.succeeds().stdout, &sandbox),
            BTreeMap::from_iter(expected),
            "{flags}"
        );
    };
    sandbox.covrel("collect --features extra").succeeds();
    fs_err::copy(sandbox.path("target/covrel/store.db"), sandbox.path("target/extra.db")).unwrap();
    sandbox.covrel("collect --cfg-coverage").succeeds();
    counts("--cfg-coverage", &[(1, 1), (3, 1)]);
    counts("--all-builds", &[(1, 2), (2, 1), (3, 1)]);
    counts("--cfg-coverage --with-store target/extra.db", &[(1, 2), (2, 1), (3, 1)]);
    let text = sandbox.covrel("report --all-builds").succeeds().stdout.clone();
    assert!(text.contains("Coverage by 2 tests in 2 builds"), "{text}");
    sandbox.covrel("report --with-store absent.db").exits(1).says("absent.db");

    sandbox.edit("src/lib.rs", "pub fn both", "\npub fn both");
    counts("--all-builds --fail-under 100", &[(2, 2), (3, 1), (4, 1)]);
    sandbox.covrel("report --with-store target/extra.db").exits(2).says("`src/lib.rs` differs");
}
