//! What a program can import from the system without getting past its recorder. Any symbol that is not
//! listed here, and that the recorder does not stand in for, counts as one that can.

use std::sync::LazyLock;

use super::System;

const COMMON: &str = include_str!("common.txt");

/// Whether the function names no file, address or program, and neither does any that it calls.
pub fn is_harmless(system: System, name: &str) -> bool {
    type Patterns = LazyLock<Vec<&'static str>>;
    const UNIX: &str = include_str!("unix.txt");
    static LINUX: Patterns = LazyLock::new(|| words([COMMON, UNIX, include_str!("linux.txt")]));
    static MACOS: Patterns = LazyLock::new(|| words([COMMON, UNIX, include_str!("macos.txt")]));
    static WINDOWS: Patterns = LazyLock::new(|| words([COMMON, include_str!("windows.txt")]));
    let patterns = match system {
        System::Linux => &LINUX,
        System::MacOs => &MACOS,
        System::Windows => &WINDOWS,
        System::Other => return false,
    };
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == *pattern,
    })
}

fn words(lists: impl IntoIterator<Item = &'static str>) -> Vec<&'static str> {
    let lines = lists.into_iter().flat_map(str::lines).filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace).collect()
}

/// Whether it is harmless to miss the standard library's calls of this function, if not those of other code.
pub fn is_harmless_in_std(system: System, name: &str) -> bool {
    match system {
        // std calls this only if the program asks for a pidfd, which its abilities then show.
        System::Linux => name == "pidfd_spawnp",
        // The recorder needs this itself, so it cannot intercept it. std only uses it to look up a function
        // that changes a child's working directory.
        System::MacOs => name == "dlsym",
        System::Windows | System::Other => false,
    }
}
