//! What a test would meet now: the state of each subject that a fact can have.

use std::path::Path;
use std::time::Duration;

use super::files::{Files, MISSING};
use crate::llvm::code::Roots;
use crate::model::{Access, BuildStamp, Fact, Ground, SourceTree, Subject, digest};
use crate::toolchain::git;
use crate::toolchain::nextest_config::NextestConfig;
use crate::toolchain::programs::Programs;
use crate::toolchain::workspace::Workspace;

pub struct Present {
    pub files: Files,
    /// `None` if nothing has been built.
    pub programs: Option<Programs>,
    settings: u64,
    source: u64,
    scanned: (Duration, Vec<String>),
    repository: Option<u64>,
}

impl Present {
    pub fn new(workspace: &Workspace, source: &SourceTree, nextest: &NextestConfig) -> Self {
        Self {
            files: Files::new(workspace),
            programs: None,
            settings: digest(format!("{} {}", source.toolchain, nextest.for_outcomes())),
            source: source.state(),
            scanned: (source.scanned_at, source.hashes.keys().cloned().collect()),
            repository: None,
        }
    }

    /// `None` if it takes a build to tell, and there is none.
    pub fn state(&mut self, subject: &Subject) -> Option<u64> {
        Some(match subject {
            Subject::Code { program, part } => {
                self.programs.as_mut()?.state(program, part).unwrap_or(MISSING)
            }
            Subject::Built { path, access } => {
                let path = self.programs.as_ref()?.directory.join(path);
                self.files.state(path.as_ref(), *access)
            }
            Subject::File { path, access } => self.files.state(path.as_ref(), *access),
            Subject::Variable(name) => self.variable(name),
            Subject::Settings => self.settings,
            Subject::Source(_) => self.source,
            Subject::Repository => self.repository(),
            Subject::Failure => !Fact::FAILURE.state,
        })
    }

    /// For each fact, whether it no longer holds. Without a build, the code is as it was stored.
    pub fn broken(&mut self, ground: &Ground) -> Vec<bool> {
        let facts = ground.facts.iter().enumerate();
        let broken = facts.map(|(at, fact)| match self.state(&fact.subject) {
            Some(state) => state != fact.state,
            None => ground.outdated.contains(&at),
        });
        broken.collect()
    }

    pub fn variable(&self, name: &str) -> u64 {
        let value = std::env::var_os(name);
        value.map_or(MISSING, |value| {
            digest(Roots::new(&[&self.files.root]).strip(value.as_encoded_bytes()))
        })
    }

    /// Whether cargo would get the settings and variables that it got for `stamp`.
    pub fn has_settings_of(&self, stamp: &BuildStamp, configuration: u64) -> bool {
        stamp.configuration.is_none_or(|own| own == configuration)
            && stamp.variables.iter().all(|(name, state)| self.variable(name) == *state)
    }

    /// Adds modes and links to what the source tree has, and all else that git tracks.
    fn repository(&mut self) -> u64 {
        let Self { files, scanned: (time, scanned), .. } = self;
        *self.repository.get_or_insert_with(|| {
            let mut all = git::files(&files.root).unwrap_or_default();
            all.extend(scanned.iter().cloned());
            all.into_iter().fold(0, |sum: u64, name| {
                let path = Path::new(&name);
                let state = match files.state(path, Access::LookedAt) {
                    MISSING => MISSING,
                    // The build writes this.
                    state if name == "Cargo.lock" => state,
                    _ => files.state_at(path, Access::LookedAt, *time),
                };
                sum.wrapping_add(digest(format!("{name} {state}")))
            })
        })
    }
}
