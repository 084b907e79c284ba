//! `--since REV`: which passes are known to have held at a git revision.

use std::collections::BTreeSet;

use camino::Utf8Path;

use crate::error::Result;
use crate::model::{Access, SourceTree, Suite};
use crate::passes::fact::Subject;
use crate::passes::inputs;
use crate::passes::log::{Log, Record, RecordTag};
use crate::selecting::changes::Impact;
use crate::store::Stored;
use crate::text::PathSet;
use crate::toolchain::{git, secret};

/// What is known of the passes at a git revision.
pub struct Revision {
    name: String,
    /// The passes that held at the revision, unless they rest on one of the `edited` files.
    passes: BTreeSet<RecordTag>,
    /// The files that have changed since the revision, if the collection may be later than it.
    edited: Vec<String>,
    /// The inputs of the build whose contents at the revision the store has never seen.
    unseen: Vec<String>,
}

impl Revision {
    /// `then` is the source that `stored` describes.
    pub fn find(
        name: &str,
        root: &Utf8Path,
        stored: &Stored,
        then: &SourceTree,
        now: &SourceTree,
    ) -> Result<Self> {
        let commit = git::commit(root, name)?;
        let mut revision = Self {
            name: name.to_owned(),
            passes: BTreeSet::new(),
            edited: Vec::new(),
            unseen: Vec::new(),
        };
        if let Some(passes) = stored.held_at(&commit)? {
            return Ok(Self { passes, ..revision });
        }

        // No run was recorded at the revision, so the collection must stand in for it. That is safe
        // if it is older. Otherwise its passes may rest on edits that were made since.
        let stamp = stored.stamp()?;
        let is_collection_older = stamp
            .commit
            .as_ref()
            .is_some_and(|collected| git::is_ancestor(root, collected, &commit));
        if !is_collection_older {
            let older = git::older_files(root, &commit)?;
            revision.edited = older.iter().map(|(path, _)| path.clone()).collect();
            let base = inputs::with_older_files(now, older)?;
            let mut then = then.clone();
            then.unseal(&base, secret::key());
            let is_unseen = |path: &&String| {
                stamp.depends_on(path) && base.hashes.get(*path) != then.hashes.get(*path)
            };
            revision.unseen = revision.edited.iter().filter(is_unseen).cloned().collect();
        }
        if revision.unseen.is_empty() {
            let tests = stored.suite.tests.iter().filter(|test| !test.is_outdated());
            let tags = tests.filter_map(|test| {
                Some(RecordTag::new(&test.name.test, test.measured.as_ref()?.run))
            });
            revision.passes = tags.collect();
        }
        Ok(revision)
    }

    /// Whether a pass is known to have held at the revision.
    pub fn held(&self, log: &Log, record: &Record) -> bool {
        if !self.passes.contains(&record.tag()) {
            return false;
        }
        self.edited.is_empty() || !log.facts_of(record).any(|(subject, _)| self.is_edited(subject))
    }

    fn is_edited(&self, subject: &Subject) -> bool {
        match subject {
            // What was opened may be a directory.
            Subject::File { path, access: Access::Opened } => {
                self.edited.iter().any(|file| Utf8Path::new(file).starts_with(path))
            }
            Subject::File { path, .. } | Subject::Lines { path, .. } => self.edited.contains(path),
            Subject::Rule(patterns) => patterns
                .iter()
                .map(|pattern| PathSet::of(pattern))
                .any(|paths| self.edited.iter().any(|file| paths.is_match(file))),
            _ => subject.is_catch_all(),
        }
    }

    /// Adds a cause to `impact` for each unseen input, since each makes every test affected.
    pub fn explain(&self, suite: &Suite, impact: &mut Impact) {
        let why = format!("has changed since `{}`, whose code the store has never seen", self.name);
        for path in &self.unseen {
            impact.explain(path, &why, true, suite.ids().collect());
        }
    }
}
