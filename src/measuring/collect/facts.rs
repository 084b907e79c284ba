//! From what a test executed and was seen to do, to the facts that its passing rests on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::model::{Access, Fact, Ledger, Part, Prints, Spectrum, Subject, TestName, digest};
use crate::selecting::changes::{MISSING, Present};
use crate::toolchain::observer::Seen;

const NO_PRINTS: &str = "compiled code cannot be compared for this platform or linker";
const NO_PROFILE: &str = "they left no profile";
const OTHER_BUILD: &str = "they use what is built in the ordinary target directory";

/// Whether each attempt gets this variable anew, or it is one of the profile runtime's.
pub(super) fn is_per_attempt(name: &str) -> bool {
    let starts = ["NEXTEST", "__NEXTEST", "LLVM_PROFILE_", "__LLVM_PROFILE_", "LLVM_VP_"];
    starts.iter().any(|start| name.starts_with(start))
}

#[derive(Default)]
pub struct FactFinder {
    pub ledger: Ledger,
    /// See [`Seen::written`].
    pub written: BTreeSet<PathBuf>,
    /// For each program, by the hash that profiles have.
    functions: FxHashMap<String, FxHashMap<u64, Function>>,
}

struct Function {
    name: u64,
    /// Its fact, and whether it can go through all variables, once a test has executed it.
    fact: Option<(u32, bool)>,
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
struct Findings<'a> {
    finder: &'a mut FactFinder,
    present: &'a mut Present,
    ids: Vec<u32>,
    /// Whether it can read a variable without our seeing that.
    hides_variables: bool,
}

impl FactFinder {
    pub fn facts(&mut self, present: &mut Present, trail: &Trail<'_>) -> Spectrum {
        self.written.extend(trail.seen.written.iter().cloned());
        let mut findings =
            Findings { finder: self, present, ids: Vec::new(), hides_variables: false };
        findings.add(Subject::Settings);
        if let Err(reason) = findings.follow(trail) {
            findings.add_everything(trail.test, reason);
        }
        Ledger::set(findings.ids)
    }

    /// For a test that also depends on something that we cannot follow.
    pub fn widened(&mut self, present: &mut Present, test: &TestName, reason: &str) -> Spectrum {
        let seen = &Seen { hidden: Some(reason.to_owned()), ..Seen::default() };
        self.facts(present, &Trail { test, executed: None, seen, started: Duration::ZERO })
    }
}

impl Findings<'_> {
    fn add(&mut self, subject: Subject) {
        let state = self.present.state(&subject).unwrap_or(MISSING);
        self.ids.push(self.finder.ledger.id(Fact { subject, state }));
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
        let (own, seen) = (trail.test.binary.as_str(), trail.seen);
        let mut uses_other_build = false;
        for (path, &(access, existed)) in &seen.files {
            uses_other_build |= !self.add_file(own, path, access, existed.then_some(trail.started));
        }
        for name in seen.variables.iter().filter(|name| !is_per_attempt(name)) {
            self.add(Subject::Variable(name.clone()));
            self.add_code(own, Part::Variable(Some(name.clone())));
        }
        seen.hidden.as_deref().map_or(Ok(()), Err)?;
        let (prints, executed) =
            (self.prints(own).ok_or(NO_PRINTS)?, trail.executed.ok_or(NO_PROFILE)?);

        let entry = digest(&trail.test.test);
        self.add_code(own, Part::Test(entry));
        self.hides_variables |= prints.tests.get(&entry).is_some_and(|own| own.lists_variables);
        let mut counted = BTreeSet::from([own.to_owned()]);
        for (path, &has_counts) in &seen.programs {
            match self.name_of(path).filter(|name| self.prints(name).is_some()) {
                Some(name) if has_counts => _ = counted.insert(name),
                Some(name) => (self.add_code(&name, Part::Whole), self.hides_variables = true).0,
                None => self.hides_variables = true,
            }
        }
        counted.iter().for_each(|program| self.add_executed(program, executed));
        if self.hides_variables {
            self.add_code(own, Part::Variable(None));
        }
        if uses_other_build { Err(OTHER_BUILD) } else { Ok(()) }
    }

    fn add_executed(&mut self, program: &str, executed: &[u64]) {
        let Some(prints) = self.prints(program) else { return };
        self.add_code(program, Part::Startup);
        self.hides_variables |= !prints.has_probe || prints.startup.lists_variables;
        let FactFinder { ledger, functions, .. } = &mut *self.finder;
        let functions = functions.entry(program.to_owned()).or_insert_with(|| {
            prints.names.iter().map(|&(hash, name)| (hash, Function { name, fact: None })).collect()
        });
        // A function that is missing is in another program, or has been inlined into its callers.
        for hash in executed {
            let Some(Function { name, fact }) = functions.get_mut(hash) else { continue };
            let (id, lists_variables) = *fact.get_or_insert_with(|| {
                let print = prints.functions[name];
                let subject =
                    Subject::Code { program: program.to_owned(), part: Part::Function(*name) };
                (ledger.id(Fact { subject, state: print.digest }), print.lists_variables)
            });
            self.ids.push(id);
            self.hides_variables |= lists_variables;
        }
    }

    /// `met` is when the test started, if the file was there. False if it is of another build, which
    /// follows the source in ways that we cannot see.
    fn add_file(&mut self, own: &str, file: &Path, access: Access, met: Option<Duration>) -> bool {
        let files = &self.present.files;
        let is_target = file.starts_with(&files.target_dir);
        let (subject, path) = match self.name_of(file) {
            Some(name) if self.prints(&name).is_some() => {
                // A backtrace reads the test's own program, only for the names in it.
                if access == Access::Opened && name != own {
                    self.add_code(&name, Part::Whole);
                }
                return true;
            }
            Some(_) if access == Access::LookedAt && file.is_dir() => return true,
            Some(path) => (Subject::Built { path, access }, file.to_owned()),
            None if is_target && file.is_dir() => return true,
            None => {
                let path = self.present.files.name_of(file);
                let path = path.unwrap_or_else(|| file.to_string_lossy().into_owned());
                (Subject::File { path: path.clone(), access }, path.into())
            }
        };
        let is_ours = !is_target || subject.needs_build();
        let state = met.map_or(MISSING, |time| self.present.files.state_at(&path, access, time));
        self.ids.push(self.finder.ledger.id(Fact { subject, state }));
        is_ours
    }
}
