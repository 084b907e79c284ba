//! No module of ours: the root of the probe that is linked into test binaries and programs.
//!
//! Nothing in the probe may allocate or leave a trace in `errno`. Nor may it panic or call through a
//! pointer, which takes symbols of std's that LTO hides. It must compile with Rust 1.71.

#![no_std]

mod unwinding;

// Elsewhere the kernel's watcher sees to files, and a test depends on every variable.
#[cfg(all(target_arch = "x86_64", target_env = "gnu", target_pointer_width = "64"))]
#[path = "."]
mod recorder {
    mod alone;
    mod files;
    mod journal;
    mod layout;
    mod sockets;
    mod start;
    mod variables;
}
