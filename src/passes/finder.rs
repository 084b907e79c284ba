//! From what a test executed and was seen to do, to the facts that its passing rests on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::model::{Access, Part, Prints, TestName, digest};
use crate::passes::Present;
use crate::passes::fact::{FactId, MISSING, Subject};
use crate::passes::writer::LogWriter;
use crate::toolchain::observer::Seen;

const NO_PRINTS: &str = "compiled code cannot be compared for this platform or linker";
const NO_PROFILE: &str = "they left no profile";
const OTHER_BUILD: &str = "they use what is built in the ordinary target directory";

/// Whether each attempt gets this variable anew, or it is one of the profile runtime's.
pub fn is_per_attempt(name: &str) -> bool {
    let starts = ["NEXTEST", "__NEXTEST", "LLVM_PROFILE_", "__LLVM_PROFILE_", "LLVM_VP_"];
    starts.iter().any(|start| name.starts_with(start))
}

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
}

struct CountedFunction {
    /// The digest of its name.
    name: u64,
    /// Once a test has executed it.
    fact: Option<FactId>,
    lists_variables: bool,
}

/// One attempt at a test.
pub struct Trail<'a> {
    pub test: &'a TestName,
    /// The hashes of the functions that it executed, unless its profiles cannot be read.
    pub executed: Option<&'a [u64]>,
    pub seen: &'a Seen,
    /// Since 1970.
    pub started: Duration,
}

/// The facts of one attempt, as they are found.
struct AttemptFacts<'a> {
    binary: &'a mut BinaryFacts,
    present: &'a mut Present,
    ids: Vec<FactId>,
    /// Whether the test can read a variable without our seeing that.
    hides_variables: bool,
}

impl FactFinder {
    /// The ids are those of [`Self::writer`], and can repeat.
    pub fn facts(&mut self, present: &mut Present, trail: &Trail<'_>) -> Vec<FactId> {
        self.written.extend(trail.seen.written.iter().cloned());
        let binary = self.binaries.entry(trail.test.binary.to_string()).or_default();
        let mut facts = AttemptFacts { binary, present, ids: Vec::new(), hides_variables: false };
        facts.add(Subject::Settings);
        if let Err(reason) = facts.follow(trail) {
            facts.add_everything(trail.test, reason);
        }
        facts.ids
    }

    /// For a test that also depends on something that we cannot follow.
    pub fn widened(&mut self, present: &mut Present, test: &TestName, reason: &str) -> Vec<FactId> {
        let seen = &Seen { hidden: Some(reason.to_owned()), ..Seen::default() };
        self.facts(present, &Trail { test, executed: None, seen, started: Duration::ZERO })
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

    fn add_everything(&mut self, test: &TestName, reason: &str) {
        self.add(Subject::Source(reason.to_owned()));
        self.add(Subject::Repository);
        self.add_code(test.binary.as_str(), Part::Whole);
        self.add_code(test.binary.as_str(), Part::Variable(None));
    }

    fn prints(&mut self, program: &str) -> Option<Arc<Prints>> {
        self.present.programs.as_mut()?.prints(program).cloned()
    }

    fn name_of(&self, file: &Path) -> Option<String> {
        self.present.programs.as_ref()?.name_of(file)
    }

    /// Fails with the reason if the test may depend on more than it has added.
    fn follow<'t>(&mut self, trail: &Trail<'t>) -> Result<(), &'t str> {
        let binary = trail.test.binary.as_str();
        let seen = trail.seen;
        let mut uses_other_build = false;
        for (path, &(access, existed)) in &seen.files {
            let met = existed.then_some(trail.started);
            uses_other_build |= !self.add_file(binary, path, access, met);
        }
        if seen.files.keys().any(|path| !path.starts_with(&self.present.files.target_dir)) {
            // A relative path starts in the package's folder, which can move.
            self.add_code(binary, Part::Variable(Some("CARGO_MANIFEST_DIR".to_owned())));
        }
        for name in seen.variables.iter().filter(|name| !is_per_attempt(name)) {
            self.add(Subject::Variable(name.clone()));
            self.add_code(binary, Part::Variable(Some(name.clone())));
        }
        if let Some(reason) = &seen.hidden {
            return Err(reason);
        }
        let prints = self.prints(binary).ok_or(NO_PRINTS)?;
        let executed = trail.executed.ok_or(NO_PROFILE)?;

        let entry = digest(&trail.test.test);
        self.add_code(binary, Part::Test(entry));
        self.hides_variables |= prints.tests.get(&entry).is_some_and(|print| print.lists_variables);
        let mut counted = BTreeSet::from([binary.to_owned()]);
        for (path, &has_counts) in &seen.programs {
            match self.name_of(path).filter(|name| self.prints(name).is_some()) {
                Some(name) if has_counts => {
                    counted.insert(name);
                }
                Some(name) => {
                    self.add_code(&name, Part::Whole);
                    self.hides_variables = true;
                }
                None => self.hides_variables = true,
            }
        }
        for program in &counted {
            self.add_executed(program, executed);
        }
        if self.hides_variables {
            self.add_code(binary, Part::Variable(None));
        }
        if uses_other_build { Err(OTHER_BUILD) } else { Ok(()) }
    }

    fn add_executed(&mut self, program: &str, executed: &[u64]) {
        let Some(prints) = self.prints(program) else { return };
        self.add_code(program, Part::Startup);
        self.hides_variables |= !prints.has_probe || prints.startup.lists_variables;
        let BinaryFacts { writer, functions } = &mut *self.binary;
        let functions = functions.entry(program.to_owned()).or_insert_with(|| {
            let function = |name| CountedFunction { name, fact: None, lists_variables: false };
            prints.names.iter().map(|&(hash, name)| (hash, function(name))).collect()
        });
        // A function that is missing is in another program, or has been inlined into its callers.
        for hash in executed {
            let Some(function) = functions.get_mut(hash) else { continue };
            if function.fact.is_none() {
                let part = Part::Function(function.name);
                let fact = self.present.fact(Subject::Code { program: program.to_owned(), part });
                function.fact = Some(writer.fact(fact));
                function.lists_variables = prints.functions[&function.name].lists_variables;
            }
            self.ids.extend(function.fact);
            self.hides_variables |= function.lists_variables;
        }
    }

    /// `met` is when the test started, if the file was there. False if the file is of another build,
    /// which follows the source in ways that we cannot see.
    fn add_file(
        &mut self,
        binary: &str,
        file: &Path,
        access: Access,
        met: Option<Duration>,
    ) -> bool {
        let is_in_target = file.starts_with(&self.present.files.target_dir);
        let paths = match self.name_of(file) {
            Some(name) if self.prints(&name).is_some() => {
                // A backtrace reads the test's own program, only for the names in it.
                if access == Access::Opened && name != binary {
                    self.add_code(&name, Part::Whole);
                }
                return true;
            }
            Some(_) if access == Access::LookedAt && file.is_dir() => return true,
            Some(path) => {
                self.add_state(Subject::Built { path, access }, file, access, met);
                return true;
            }
            None if is_in_target && file.is_dir() => return true,
            None => self.present.files.names_of(file, access),
        };
        // A test that finds a file may go on to open it. Its passes with and without the file must
        // contradict each other, and only facts with the same subject can.
        let accesses =
            if met.is_some() { &[access][..] } else { &[Access::LookedAt, Access::Opened] };
        for path in paths {
            for &access in accesses {
                self.add_state(
                    Subject::File { path: path.clone(), access },
                    path.as_ref(),
                    access,
                    met,
                );
            }
        }
        !is_in_target
    }

    fn add_state(&mut self, subject: Subject, path: &Path, access: Access, met: Option<Duration>) {
        let digest = match met {
            Some(time) => self.present.files.digest_at(path, access, time),
            None => Some(MISSING),
        };
        self.ids.push(self.binary.writer.fact(self.present.privacy.fact(subject, digest)));
    }
}
