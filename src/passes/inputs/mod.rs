//! The files of a workspace: which there are, and their states now.

mod digests;
mod files;
mod paths;
mod scan;
mod tree;

pub use files::Files;
pub use paths::Paths;
pub use scan::{add_files, add_named, scan, with_older_files};
pub use tree::{Ignoring, Tree};
