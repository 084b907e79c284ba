//! Which variables count for a test. docs/promise.md prints these lists.

use std::ffi::OsString;

use crate::toolchain::reading::ANY_VARIABLE;

/// These differ in every shell or job. They count only for a test that asks for one by its name.
/// A `*` stands for any ending.
const INCIDENTAL: [&str; 41] = [
    // The shell and the terminal.
    "_",
    "COLORTERM",
    "COLUMNS",
    "DBUS_SESSION_BUS_ADDRESS",
    "HOSTNAME",
    "LINES",
    "LS_COLORS",
    "OLDPWD",
    "PWD",
    "SHLVL",
    "SSH_*",
    "STY",
    "TERM",
    "TERM_*",
    "TMPDIR",
    "TMUX*",
    "VSCODE_*",
    "WINDOWID",
    "XDG_SESSION_*",
    // The job.
    "ACTIONS_*",
    "BUILDKITE_*",
    "CIRCLE_*",
    "CI_*",
    "GITHUB_*",
    "GITLAB_*",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "RUNNER_*",
    "SYSTEMD_EXEC_PID",
    // How we were started.
    "CARGO",
    "CARGO_HOME",
    "CARGO_MAKEFLAGS",
    "CARGO_TARGET_DIR",
    "CARGO_TERM_*",
    "COVREL_*",
    "MAKEFLAGS",
    "MAKELEVEL",
    "NEXTEST*",
    "RUSTUP_*",
    "RUST_RECURSION_COUNT",
    "SSL_CERT_*",
];

/// Each attempt gets these anew, or they are the profile runtime's.
const PER_ATTEMPT: [&str; 10] = [
    "NEXTEST_ATTEMPT*",
    "NEXTEST_RUN_ID",
    "NEXTEST_STRESS_*",
    "NEXTEST_TEST_GLOBAL_SLOT",
    "NEXTEST_TEST_GROUP_SLOT",
    "NEXTEST_TEST_PHASE",
    "__NEXTEST*",
    "LLVM_PROFILE_*",
    "__LLVM_PROFILE_*",
    "LLVM_VP_*",
];

pub fn is_per_attempt(name: &str) -> bool {
    is_among(name, &PER_ATTEMPT)
}

/// The sorted names of the user's variables that count for a test which can read any variable.
pub fn significant_names() -> Vec<String> {
    let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    let mut names: Vec<String> =
        names.filter(|name| !is_among(name, &INCIDENTAL) && !is_per_attempt(name)).collect();
    names.sort();
    names
}

/// The value that the user has given a variable. For [`ANY_VARIABLE`] it holds the values of all
/// [`significant_names`].
pub fn value(name: &str) -> Option<OsString> {
    if name != ANY_VARIABLE {
        return std::env::var_os(name);
    }
    let assignments = significant_names()
        .into_iter()
        .map(|name| format!("{name}={:?}\n", std::env::var_os(&name)));
    Some(assignments.collect::<String>().into())
}

fn is_among(name: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == *pattern,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_prints_each_name_by_which_a_test_is_spared() {
        let manual = include_str!("../../docs/promise.md");
        for name in INCIDENTAL.iter().chain(&PER_ATTEMPT) {
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }
}
