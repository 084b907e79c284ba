//! The sizes past which input is refused, all far above real use. docs/limits.md lists them.

use std::fmt::Display;

use crate::error::Error;

const MIB: u64 = 1 << 20;

/// Bytes in a file that a person writes, such as a configuration.
pub const FILE_BYTES: u64 = 64 * MIB;
/// Bytes in a fault matrix, or in one line of spectra. A million regions' names take about 50 MB.
pub const DATA_BYTES: u64 = 1024 * MIB;
pub const TESTS: usize = 10_000_000;
pub const ENTITIES: usize = 20_000_000;
/// The highest line number in a source file.
pub const SOURCE_LINES: u32 = 10_000_000;
/// How many times its own size a coverage map's names and paths may take. zlib alone can reach
/// about half of this.
pub const MAP_EXPANSION: u64 = 2048;
/// A store may unpack to this many bytes, and [`STORE_EXPANSION`] times its own size.
pub const STORE_ALLOWANCE: u64 = 32 * MIB;
pub const STORE_EXPANSION: u64 = 1024;
/// The builds that one store holds.
pub const COLLECTIONS: usize = 32;
/// Brackets and negations inside each other, in a filterset or in LLVM IR.
pub const NESTING: usize = 256;

/// Refuses `what` for having more than `bytes` bytes.
pub fn too_large(what: impl Display, bytes: u64) -> Error {
    Error::usage(format!("{what} is larger than the limit of {} MiB", bytes / MIB))
        .hint("check that this is the file that you meant")
}
