//! From what a test executed and was seen to do, to the facts that its passing rests on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::model::{Abilities, Access, Part, Place, Prints, TestName, digest};
use crate::passes::fact::{FactId, Subject};
use crate::passes::terms::FROM_TERMS;
use crate::passes::writer::LogWriter;
use crate::passes::{Present, variables};
use crate::toolchain::file_state::CheckoutDirs;
use crate::toolchain::observer::{self, Before, FileUse, Seen};

const NO_PRINTS: &str = "compiled code cannot be compared for this platform or linker";
const NO_PROFILE: &str = "they left no profile";
const OTHER_BUILD: &str = "they use what is built in the ordinary target directory";

/// Writes the facts of one run into a new log for each test binary.
#[derive(Default)]
pub struct FactFinder {
    binaries: BTreeMap<String, BinaryFacts>,
    /// See [`Seen::written`].
    pub written: BTreeSet<PathBuf>,
}

#[derive(Default)]
struct BinaryFacts {
    writer: LogWriter,
    /// For each program that the binary's tests run, by the hash that profiles have.
    functions: FxHashMap<String, FxHashMap<u64, CountedFunction>>,
    /// The facts of a test that can read any variable, once one has needed them.
    environment: Vec<FactId>,
}

struct CountedFunction {
    /// The digest of its name.
    name: u64,
    /// Once a test has executed it.
    fact: Option<FactId>,
    abilities: Abilities,
}

/// All that was observed of one attempt at a test.
pub struct Observations<'a> {
    pub test: &'a TestName,
    /// The hashes of the functions that it executed, unless its profiles cannot be read.
    pub executed: Option<&'a [u64]>,
    /// The hashes of the functions that were on the stack in a panic, unless panics could not be observed.
    pub panicking: Option<&'a [u64]>,
    /// The source of a function, by its hash.
    pub place_of: &'a dyn Fn(u64) -> Option<&'a Place>,
    pub seen: &'a Seen,
    /// When the attempt started, since 1970.
    pub started: Duration,
}

/// The facts of one attempt, as they are found.
struct AttemptFacts<'a> {
    test: &'a TestName,
    binary: &'a mut BinaryFacts,
    present: &'a mut Present,
    ids: Vec<FactId>,
    /// What the code that the test has run is able to learn, such as a file's date.
    abilities: Abilities,
}

impl FactFinder {
    /// Returns the facts of one attempt, as ids in the log of [`Self::writer`]. An id can repeat.
    pub fn facts(&mut self, present: &mut Present, observed: &Observations<'_>) -> Vec<FactId> {
        let Observations { test, seen, .. } = *observed;
        self.written.extend(seen.written.iter().cloned());
        let binary = self.binaries.entry(test.binary.to_string()).or_default();
        let abilities = Abilities::default();
        let mut facts = AttemptFacts { test, binary, present, ids: Vec::new(), abilities };
        facts.add(Subject::Toolchain);
        if let Some(service) = &seen.service {
            facts.add(Subject::Service(service.clone()));
        }

        let unfollowed = match &seen.hidden {
            Some(reason) => Some(reason.clone()),
            None => match facts.add_programs(observed) {
                Ok(()) => observer::bypass_by(facts.abilities, seen),
                Err(reason) => Some(reason.to_owned()),
            },
        };
        // These come after the programs, as they depend on what the test's code is able to learn.
        let uses_other_build = facts.add_files(observed);
        facts.add_places(observed);
        if let Some(reason) = unfollowed.as_deref().or(uses_other_build.then_some(OTHER_BUILD)) {
            facts.add_everything(reason);
        }
        facts.add_variables(seen);
        facts.ids
    }

    /// For a test that also depends on something that we cannot follow.
    pub fn widened(&mut self, present: &mut Present, test: &TestName, reason: &str) -> Vec<FactId> {
        let observed = Observations {
            test,
            executed: None,
            panicking: None,
            place_of: &|_| None,
            seen: &Seen { hidden: Some(reason.to_owned()), ..Seen::default() },
            started: Duration::ZERO,
        };
        self.facts(present, &observed)
    }

    pub fn writer(&mut self, test: &TestName) -> &mut LogWriter {
        &mut self.binaries.entry(test.binary.to_string()).or_default().writer
    }

    pub fn into_writers(self) -> impl Iterator<Item = (String, LogWriter)> {
        self.binaries.into_iter().map(|(id, binary)| (id, binary.writer))
    }
}

impl AttemptFacts<'_> {
    fn add(&mut self, subject: Subject) {
        let fact = self.present.fact(subject);
        self.ids.push(self.binary.writer.fact(fact));
    }

    fn add_code(&mut self, program: &str, part: Part) {
        self.add(Subject::Code { program: program.to_owned(), part });
    }

    /// Fails closed for a test that we could not follow: any edit then breaks one of its facts.
    fn add_everything(&mut self, reason: &str) {
        self.add(Subject::Source(reason.to_owned()));
        self.add(Subject::Repository);
        self.add_code(self.test.binary.as_str(), Part::Whole);
        self.abilities |= Abilities::VARIABLES;
    }

    fn prints(&mut self, program: &str) -> Option<Arc<Prints>> {
        self.present.programs.as_mut()?.prints(program).cloned()
    }

    fn name_of(&self, file: &Path) -> Option<String> {
        self.present.programs.as_ref()?.name_of(file)
    }

    /// Adds the code of the test's binary and of the programs that it started. Fails with the reason if
    /// the test may have run more code than that.
    fn add_programs(&mut self, observed: &Observations<'_>) -> Result<(), &'static str> {
        let binary = self.test.binary.as_str();
        let prints = self.prints(binary).ok_or(NO_PRINTS)?;
        let executed = observed.executed.ok_or(NO_PROFILE)?;

        let entry = digest(&self.test.test);
        self.add_code(binary, Part::Test(entry));
        self.abilities |= prints.tests.get(&entry).map(|test| test.abilities).unwrap_or_default();
        let mut counted = BTreeSet::from([binary.to_owned()]);
        for (path, &has_counts) in &observed.seen.programs {
            let name = self.name_of(path);
            let Some((prints, name)) = name.and_then(|name| Some((self.prints(&name)?, name)))
            else {
                // The program is not ours. `add_files` adds it as a file that the test has read.
                self.abilities |= Abilities::UNKNOWN_CODE;
                continue;
            };
            if has_counts {
                counted.insert(name);
            } else {
                // Its counts were lost, so any of its code may have run.
                self.add_code(&name, Part::Whole);
                self.abilities |= prints.abilities();
            }
        }
        for program in &counted {
            self.add_executed(program, executed);
        }
        Ok(())
    }

    fn add_executed(&mut self, program: &str, executed: &[u64]) {
        let Some(prints) = self.prints(program) else { return };
        self.add_code(program, Part::Startup);
        self.abilities |= prints.startup.abilities;
        let BinaryFacts { writer, functions, .. } = &mut *self.binary;
        let functions = functions.entry(program.to_owned()).or_insert_with(|| {
            let function =
                |name| CountedFunction { name, fact: None, abilities: Abilities::default() };
            prints.names.iter().map(|&(hash, name)| (hash, function(name))).collect()
        });
        // A function that is missing is in another program, or has been inlined into its callers.
        for hash in executed {
            let Some(function) = functions.get_mut(hash) else { continue };
            if function.fact.is_none() {
                let part = Part::Function(function.name);
                let fact = self.present.fact(Subject::Code { program: program.to_owned(), part });
                function.fact = Some(writer.fact(fact));
                function.abilities = prints.functions[&function.name].abilities;
            }
            self.ids.extend(function.fact);
            self.abilities |= function.abilities;
        }
    }

    fn add_variables(&mut self, seen: &Seen) {
        let binary = self.test.binary.as_str();
        // Another harness than libtest may have read those for the test.
        let is_libtest = self.prints(binary).is_some_and(|prints| !prints.tests.is_empty());
        let of_harness = seen.variables_of_harness.iter().filter(|_| !is_libtest);
        let names = seen.variables.iter().chain(of_harness);
        for name in names.filter(|name| !variables::is_per_attempt(name)) {
            self.add(Subject::Variable(name.clone()));
            if !FROM_TERMS.contains(&name.as_str()) {
                self.add_code(binary, Part::Variable(Some(name.clone())));
            }
        }
        if !seen.reads_any_variable && !self.abilities.has(Abilities::VARIABLES) {
            return;
        }
        // The test can read any variable. Those facts are the same for the whole binary.
        if self.binary.environment.is_empty() {
            let first = self.ids.len();
            self.add_code(binary, Part::Variable(None));
            self.add(Subject::Variable("NEXTEST_PROFILE".to_owned()));
            self.add(Subject::VariableNames);
            for name in variables::significant_names() {
                self.add(Subject::Variable(name));
            }
            self.binary.environment = self.ids.split_off(first);
        }
        self.ids.extend(&self.binary.environment);
    }

    /// Prints leave out where code is in its file, or any new line would take most tests. That counts
    /// only for a test which can learn it: from `Location::caller()`, or from a panic that it gets to see.
    fn add_places(&mut self, observed: &Observations<'_>) {
        let executed = observed.executed.unwrap_or_default();
        let sees_panics = observed.seen.has_children || self.abilities.has(Abilities::PANICS);
        let is_optimized =
            self.prints(self.test.binary.as_str()).is_some_and(|prints| prints.is_optimized);
        let sources = executed.iter().filter_map(|&hash| (observed.place_of)(hash));
        let asks_for_caller = if is_optimized {
            self.present.names_caller(sources)
        } else {
            self.abilities.has(Abilities::CALLERS) && self.abilities.has(Abilities::PLACES)
        };
        let functions = match (asks_for_caller, sees_panics) {
            (true, _) => executed,
            (false, true) => observed.panicking.unwrap_or(executed),
            (false, false) => return,
        };
        let places: BTreeSet<&Place> =
            functions.iter().filter_map(|&hash| (observed.place_of)(hash)).collect();
        for Place { path, span } in places {
            self.add(Subject::Lines {
                path: path.to_string(),
                first: span.start.line,
                last: span.end.line,
            });
        }
    }

    /// Adds the files that the test has used. Returns whether one belongs to another build, which depends on
    /// the source in ways that we cannot see.
    fn add_files(&mut self, observed: &Observations<'_>) -> bool {
        let mut uses_other_build = false;
        let mut uses_checkout = false;
        for (path, file) in &observed.seen.files {
            let is_in_target = path.starts_with(&self.present.files.target_dir);
            let is_folder = || !file.asked.contains(&Access::Opened) && path.is_dir();
            match self.name_of(path) {
                Some(name) if self.prints(&name).is_some() => {
                    // A backtrace reads the test's own program, only for the names in it.
                    if file.asked.contains(&Access::Opened) && name != self.test.binary.as_str() {
                        self.add_code(&name, Part::Whole);
                    }
                }
                // Tests keep their output in the target directory, and walk through its folders.
                _ if is_in_target && (is_folder() || file.asked == [Access::Written].into()) => {}
                Some(name) => {
                    let subject = |access| Subject::Built { path: name.clone(), access };
                    self.add_file(subject, path, file, observed.started);
                }
                None if is_in_target && path.is_dir() => {}
                None => {
                    uses_other_build |= is_in_target && file.existed();
                    for name in self.present.files.names_of(path, file.is_above) {
                        uses_checkout |= !name.starts_with('/');
                        let subject = |access| Subject::File { path: name.clone(), access };
                        self.add_file(subject, name.as_ref(), file, observed.started);
                    }
                }
            }
        }
        if observed.seen.looks_at_new_file && self.abilities.has(Abilities::METADATA) {
            self.add(Subject::Umask);
        }
        if uses_checkout || self.abilities.has(Abilities::WORKING_DIRECTORY) {
            // A relative path starts in the package's folder, which can move.
            let part = Part::Variable(Some("CARGO_MANIFEST_DIR".to_owned()));
            self.add_code(self.test.binary.as_str(), part);
        }
        uses_other_build
    }

    fn add_file(
        &mut self,
        subject: impl Fn(Access) -> Subject,
        path: &Path,
        file: &FileUse,
        started: Duration,
    ) {
        let mut asked = file.asked.clone();
        if file.gives_metadata {
            if self.abilities.has(Abilities::METADATA) {
                asked.extend([Access::Kind, Access::Metadata]);
            }
            if self.abilities.has(Abilities::DATES) {
                asked.insert(Access::Date);
            }
        }
        match file.before {
            // That it was missing answers every question but whether the test wrote it.
            Before::Missing => {
                asked.retain(|access| matches!(access, Access::Kind | Access::Written))
            }
            // Any write gives it a new date, so `cp` over its last copy would never be left out.
            Before::Kept(_) if !self.abilities.has(Abilities::DATES) => {
                asked.remove(&Access::Date);
            }
            _ => {}
        }
        for access in asked {
            let digest = match &file.before {
                Before::Missing => Some(CheckoutDirs::digest_of_nothing(access)),
                Before::Unchanged => self.present.files.digest_at(path, access, started),
                Before::Kept(digests) => digests.get(&access).copied(),
            };
            let fact = self.present.privacy.fact(subject(access), digest);
            self.ids.push(self.binary.writer.fact(fact));
        }
    }
}
