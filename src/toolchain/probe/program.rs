//! The root of the probe that is linked into test binaries and programs. This is not a module of covrel:
//! the user's rustc compiles it. On macOS and Windows, procedural macros get it too, with `--cfg=for_macro`.
//!
//! Nothing in the probe may allocate or change `errno`. Nor may it panic, or on Linux call through a
//! pointer, because that needs symbols of std which LTO hides. It must compile with Rust 1.71.

#![no_std]

#[cfg(target_os = "linux")]
#[path = "linux/unwinding.rs"]
mod unwinding;

mod journal;
mod layout;
#[cfg(not(target_os = "linux"))]
mod polled;
#[macro_use]
mod precede;

// Other Linux targets have no recorder. There the kernel's watcher sees the files, and a test depends on
// every variable.
#[cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu", target_pointer_width = "64"))]
mod linux {
    use super::{journal, layout};

    mod alone;
    mod files;
    mod kernel;
    mod sockets;
    mod start;
    mod variables;
}

#[cfg(all(target_os = "macos", target_arch = "aarch64"))]
mod macos;

#[cfg(all(windows, target_arch = "x86_64", target_env = "msvc"))]
mod windows {
    use super::{journal, layout, polled};

    #[macro_use]
    mod imports;
    mod calls;
    mod paths;
    mod start;
}
