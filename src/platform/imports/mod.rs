//! What a program can import from the system without getting past its recorder. Any symbol that is not
//! listed here, and that the recorder does not stand in for, counts as one that can.

use std::sync::LazyLock;

/// A system that has no recorder has no list.
const HARMLESS: &str = if cfg!(target_os = "linux") { include_str!("linux.txt") } else { "" };

/// Whether the function names no file, address or program, and neither does any that it calls.
pub fn is_harmless(name: &str) -> bool {
    static PATTERNS: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let lines = HARMLESS.lines().filter(|line| !line.starts_with('#'));
        lines.flat_map(str::split_whitespace).collect()
    });
    PATTERNS.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == *pattern,
    })
}

/// Whether std calls the function only for code that has asked for that, which its abilities then show.
pub fn is_std_opt_in(name: &str) -> bool {
    name == "pidfd_spawnp"
}
