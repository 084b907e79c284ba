//! The readers and what they use, compiled from their own source, since the package has no library.

#![expect(clippy::len_without_is_empty, reason = "these modules are private in the package")]

#[path = "../../src/error.rs"]
pub mod error;
#[path = "../../src/events.rs"]
pub mod events;
#[path = "../../src/probing/ir/mod.rs"]
pub mod ir;
#[path = "../../src/store/jsonl.rs"]
pub mod jsonl;
#[path = "../../src/limits.rs"]
pub mod limits;
#[path = "../../src/llvm/mod.rs"]
pub mod llvm;
#[path = "../../src/model/mod.rs"]
pub mod model;
#[path = "../../src/selecting/usage/recording/mod.rs"]
pub mod recording;
#[path = "../../src/text/mod.rs"]
pub mod text;
