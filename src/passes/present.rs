//! What a test would meet now: the state of each subject that a fact can have.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::code::Programs;
use super::fact::{self, Fact, MISSING, State, Subject};
use super::inputs::Files;
use super::inventory::{BuildStamp, Check};
use super::log::{Log, Record, RecordKey};
use super::privacy::Privacy;
use super::proofs::Proof;
use super::terms::{FROM_TERMS, Terms, Vouched};
use super::variables;
use super::verdict::Finding;
use crate::llvm::code::PathPrefixes;
use crate::model::{Access, Place, SourceTree, digest};
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::nextest_config::NextestConfig;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::{git, secret};
use crate::{events, platform, text};

pub struct Present {
    pub files: Files,
    /// `None` if nothing has been built.
    pub programs: Option<Programs>,
    pub privacy: Privacy,
    source: Arc<SourceTree>,
    vouched: Vouched,
    /// See [`Terms::variables`].
    from_terms: [u64; FROM_TERMS.len()],
    /// The digest of [`Subject::AllSettings`].
    all_settings: u64,
    /// The files that mention `Location::caller`, once a test has needed them.
    naming_caller: Option<BTreeSet<String>>,
    /// The digests that are costly to work out, such as that of the whole repository.
    cached_digests: FxHashMap<Subject, u64>,
}

impl Present {
    pub fn new(workspace: &Workspace, source: &Arc<SourceTree>, nextest: &NextestConfig) -> Self {
        let files = Files::new(workspace);
        Self {
            privacy: Privacy::new(files.root.clone(), source),
            files,
            programs: None,
            source: Arc::clone(source),
            vouched: Vouched::default(),
            from_terms: Default::default(),
            naming_caller: None,
            all_settings: digest(format!("{} {}", source.toolchain, nextest.for_outcomes())),
            cached_digests: FxHashMap::default(),
        }
    }

    /// This must come before any finding or fact about a test.
    pub fn take_terms(&mut self, terms: &Terms) {
        self.vouched = terms.vouched.clone();
        self.from_terms = terms.variables();
    }

    pub fn source(&self) -> &Arc<SourceTree> {
        &self.source
    }

    /// What has become of each fact in the log of a `binary`, and a check that can stand for this build
    /// later.
    ///
    /// The `earlier` check answers for a program that has not been built since. If there is no
    /// build, it answers for all that takes one: the caller has made sure that the inputs are the same.
    /// For a binary that is proved, its witness answers.
    pub fn findings(
        &mut self,
        binary: &str,
        log: &Log,
        earlier: Option<&Check>,
    ) -> (Vec<Finding>, Check) {
        let proved = self.programs.as_ref().and_then(|programs| programs.proved.get(binary));
        let proved = proved.map(|proved| (proved.proof, Arc::clone(&proved.witness)));
        let no_check = Check::default();
        let earlier =
            proved.as_ref().map(|(_, witness)| &witness.check).or(earlier).unwrap_or(&no_check);
        let mut check = Check::default();
        let mut findings = Vec::with_capacity(log.facts.len());
        for ((subject, state), was_checked) in log.facts().zip(earlier.covers(log)) {
            let has_same_code = match &proved {
                Some((proof, _)) => is_covered_by(*proof, binary, subject),
                None => self.is_as_checked(subject, earlier, &mut check),
            };
            let can_reuse_check = was_checked && has_same_code;
            let finding = if matches!(subject, Subject::Setting(_)) {
                Finding::PerTest
            } else if !can_reuse_check {
                self.finding(subject, state)
            } else if earlier.is_broken(subject, state) {
                Finding::Broken
            } else {
                Finding::Holds
            };
            if finding == Finding::Broken && subject.needs_build() {
                check.broken.insert(fact::key(subject, state));
            }
            // This comes after the check, which must stay true if the user stops ignoring the subject.
            let is_vouched = finding == Finding::Broken && self.vouched.covers(subject);
            findings.push(if is_vouched { Finding::Holds } else { finding });
        }
        if self.programs.is_none() {
            return (findings, earlier.clone());
        }
        check.records = checked_records(log, &findings);
        (findings, check)
    }

    fn finding(&mut self, subject: &Subject, state: State) -> Finding {
        match self.digest(subject) {
            _ if state == State::Unsettled => Finding::Broken,
            Some(digest) if state.holds(subject.name(), digest, secret::key()) => Finding::Holds,
            Some(_) => Finding::Broken,
            None => Finding::Unchecked,
        }
    }

    /// Whether the subject's program is the very file that the `earlier` check was made on.
    fn is_as_checked(&self, subject: &Subject, earlier: &Check, check: &mut Check) -> bool {
        if self.programs.is_none() {
            return subject.needs_build();
        }
        let version = self.note_version(subject, check);
        let earlier = subject.compiled_in().and_then(|program| earlier.programs.get(program));
        version.is_some() && version == earlier.copied()
    }

    /// The version of the program that a subject is compiled in. The check keeps it.
    fn note_version(&self, subject: &Subject, check: &mut Check) -> Option<u64> {
        let program = subject.compiled_in()?;
        if !check.programs.contains_key(program) {
            let programs = self.programs.as_ref().filter(|programs| programs.knows(program))?;
            check.programs.insert(program.to_owned(), programs.version(program));
        }
        Some(check.programs[program])
    }

    /// The fact that a test would get now. If that takes a build and there is none, it never holds.
    pub fn fact(&mut self, subject: Subject) -> Fact {
        let digest = self.digest(&subject);
        self.privacy.fact(subject, digest)
    }

    /// The present state of a subject. `None` if only a build can tell it, and that has not been made.
    fn digest(&mut self, subject: &Subject) -> Option<u64> {
        Some(match subject {
            Subject::Code { program, part } => {
                let programs = self.programs.as_mut().filter(|programs| programs.knows(program))?;
                programs.digest(program, part).unwrap_or(MISSING)
            }
            Subject::Built { path, access } => {
                let is_known = |programs: &&Programs| {
                    programs.has_all_outputs || !subject.is_output_of_build()
                };
                let path = self.programs.as_ref().filter(is_known)?.directory.join(path);
                self.files.digest(path.as_ref(), *access)
            }
            Subject::File { path, access } => self.files.digest(path.as_ref(), *access),
            Subject::Variable(name) => match FROM_TERMS.iter().position(|known| known == name) {
                Some(position) => self.from_terms[position],
                None => self.variable(name),
            },
            Subject::VariableNames => self.cached(subject, |present| {
                let mut names = variables::significant_names();
                names.retain(|name| !present.vouched.has_variable(name));
                digest(names.join("="))
            }),
            Subject::Lines { path, first, last } => self.cached(subject, |present| {
                present.lines(path, *first, *last).map_or(MISSING, digest)
            }),
            Subject::Umask => self.cached(subject, |_| digest(platform::files::umask())),
            Subject::AllSettings => self.all_settings,
            Subject::Toolchain => digest(&self.source.toolchain),
            Subject::Setting(_) | Subject::Service(_) => return None,
            Subject::Source(_) => self.cached(subject, |present| digest(present.source.digest())),
            Subject::Repository => self.cached(subject, Self::repository),
            Subject::Rule(patterns) => self.cached(subject, |now| now.source.digest_of(patterns)),
        })
    }

    fn cached(&mut self, subject: &Subject, work_out: impl FnOnce(&mut Self) -> u64) -> u64 {
        if let Some(&digest) = self.cached_digests.get(subject) {
            return digest;
        }
        let digest = work_out(self);
        self.cached_digests.insert(subject.clone(), digest);
        digest
    }

    fn lines(&self, path: &str, first: u32, last: u32) -> Option<String> {
        let lines = self.source.texts.get(path)?.split_inclusive('\n');
        Some(lines.take(last as usize).skip(first.saturating_sub(1) as usize).collect())
    }

    /// Whether one of these functions calls `Location::caller()` by name. In an optimized build, its code
    /// does not show that.
    pub fn names_caller<'a>(&mut self, mut functions: impl Iterator<Item = &'a Place>) -> bool {
        const CALL: &str = "Location::caller";
        if self.naming_caller.is_none() {
            let files = self.source.texts.iter().filter(|(_, text)| text.contains(CALL));
            self.naming_caller = Some(files.map(|(path, _)| path.clone()).collect());
        }
        let Some(files) = self.naming_caller.as_ref().filter(|files| !files.is_empty()) else {
            return false;
        };
        functions.any(|Place { path, span }| {
            let text = || self.lines(path, span.start.line, span.end.line);
            files.contains(&**path) && text().is_some_and(|text| text.contains(CALL))
        })
    }

    fn variable(&self, name: &str) -> u64 {
        let value = variables::value(name);
        value.map_or(MISSING, |value| {
            digest(PathPrefixes::new(&[&self.files.root]).strip(value.as_encoded_bytes()))
        })
    }

    /// A digest of every file that git tracks or the source tree has, with its mode and its link target.
    fn repository(&mut self) -> u64 {
        let tracked = git::top(&self.files.root).map(|_| git::files(&self.files.root));
        let tracked = tracked.and_then(|all| events::survive("list the repository's files", all));
        let mut all = tracked.unwrap_or_default();
        all.extend(self.source.hashes.keys().cloned());
        let mut sum = 0u64;
        for name in all {
            let path = Path::new(&name);
            let state = match self.files.digest(path, Access::LookedAt) {
                MISSING => MISSING,
                // The build writes this.
                state if name == "Cargo.lock" => state,
                // A file that was written after the scan may not be the one that a test has met.
                state => {
                    let scanned_at = self.source.scanned_at;
                    self.files.digest_at(path, Access::LookedAt, scanned_at).unwrap_or(!state)
                }
            };
            sum = sum.wrapping_add(digest(format!("{name} {state}")));
        }
        sum
    }

    /// For [`BuildStamp::variables`].
    pub fn variable_state(&self, name: &str) -> State {
        self.privacy.fact(Subject::Variable(name.to_owned()), Some(self.variable(name))).state
    }

    /// For [`BuildStamp::untold`]: the state of a file or a folder that was read at `time`.
    pub fn input_state(&mut self, path: &str, time: Duration) -> State {
        let digest = self.files.digest_at(path.as_ref(), Access::Opened, time).or_else(|| {
            // A build script can write its data back as it was.
            let scanned = self.source.hashes.get(path).filter(|_| !path.ends_with(".rs"))?;
            let contents = fs_err::read(self.files.root.join(path)).ok()?;
            (text::digest(contents) == *scanned)
                .then(|| self.files.digest(path.as_ref(), Access::Opened))
        });
        self.privacy
            .fact(Subject::File { path: path.to_owned(), access: Access::Opened }, digest)
            .state
    }

    /// Those of [`BuildStamp::untold`] that have changed.
    pub fn changed_inputs<'a>(&mut self, stamp: &'a BuildStamp) -> BTreeSet<&'a str> {
        let changed = stamp.untold.iter().filter(|(path, state)| {
            !state.holds(path, self.files.digest(path.as_ref(), Access::Opened), secret::key())
        });
        changed.map(|(path, _)| path.as_str()).collect()
    }

    /// Whether cargo would get the settings and variables that it got for `stamp`.
    pub fn has_settings_of(&self, stamp: &BuildStamp) -> bool {
        let key = secret::key();
        stamp.configuration.is_none_or(|state| state.holds("", CargoConfig::digest(), key))
            && stamp
                .variables
                .iter()
                .all(|(name, state)| state.holds(name, self.variable(name), key))
    }
}

/// Whether a `proof` for a test binary shows that a subject is as it was for the witness.
fn is_covered_by(proof: Proof, binary: &str, subject: &Subject) -> bool {
    let Subject::Code { program, .. } = subject else { return false };
    // The programs that cargo builds for a binary's tests are among its inputs.
    program == binary || proof == Proof::Inputs
}

/// The records of which no fact is left unchecked.
fn checked_records(log: &Log, findings: &[Finding]) -> BTreeSet<RecordKey> {
    let has_unchecked = findings.contains(&Finding::Unchecked);
    let is_unchecked = |record: &Record| {
        has_unchecked && record.facts.iter().any(|id| findings[id.index()] == Finding::Unchecked)
    };
    log.records().iter().filter(|record| !is_unchecked(record)).map(Record::key).collect()
}
