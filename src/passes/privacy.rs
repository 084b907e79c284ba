//! Which facts are sealed. A plain digest must not confirm a guess at anything that the repository does
//! not hold, and a sealed one serves only those who have the key. So we seal no more than that takes.

use std::collections::BTreeSet;
use std::sync::Arc;

use camino::Utf8PathBuf;

use super::code;
use super::fact::{Fact, State, Subject};
use crate::model::{Access, Part, SourceTree};
use crate::toolchain::secret;

pub struct Privacy {
    root: Utf8PathBuf,
    source: Arc<SourceTree>,
    has_private_source: bool,
    /// See [`BuildStamp::has_private_input`](super::inventory::BuildStamp::has_private_input).
    pub has_private_input: bool,
    /// The test binaries whose tests get no value from `[env]` or from a build script.
    pub with_public_overrides: BTreeSet<String>,
}

impl Privacy {
    pub fn new(root: Utf8PathBuf, source: &Arc<SourceTree>) -> Self {
        Self {
            root,
            source: Arc::clone(source),
            has_private_source: source.has_private_part(),
            has_private_input: false,
            with_public_overrides: BTreeSet::new(),
        }
    }

    /// The fact that a subject has this plain digest. Without a digest, the fact never holds.
    pub fn fact(&self, subject: Subject, digest: Option<u64>) -> Fact {
        let state = digest.map_or(State::Unsettled, |digest| {
            State::new(subject.name(), digest, self.is_private(&subject), secret::key())
        });
        Fact { subject, state }
    }

    fn is_private(&self, subject: &Subject) -> bool {
        let source = &self.source;
        match subject {
            Subject::Code { part: Part::Variable(Some(name)), .. } | Subject::Variable(name) => {
                !code::is_public(name)
            }
            Subject::Code { program, part: Part::Variable(None) } => {
                !self.with_public_overrides.contains(program)
            }
            Subject::Code { .. } => self.has_private_input,
            Subject::File { path, .. } if is_the_kernels(path) => false,
            // These tell no more than the path does.
            Subject::File { access: Access::Kind | Access::Written, path } => {
                self.root.join(path).is_symlink() && source.is_private(path)
            }
            Subject::File { path, access } => {
                let is_trivial = *access != Access::Opened && self.root.join(path).is_dir();
                !is_trivial && source.is_private(path)
            }
            Subject::Lines { path, .. } => source.is_private(path),
            Subject::Built { .. } | Subject::Setting(_) => true,
            Subject::AllSettings | Subject::Toolchain => source.has_private_flags,
            Subject::VariableNames | Subject::Service(_) | Subject::Umask => false,
            Subject::Source(_) | Subject::Repository => self.has_private_source,
            Subject::Rule(patterns) => {
                source.named_by(patterns).any(|path| source.is_private(path))
            }
        }
    }
}

/// Whether it is a device or a setting that a memory allocator or std may read for any test.
fn is_the_kernels(path: &str) -> bool {
    ["/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"].contains(&path)
        || ["/proc/sys/vm/", "/sys/kernel/mm/"].iter().any(|folder| path.starts_with(folder))
}
