//! From edited units to tests.
//!
//! A function has counters, so its spectra say who is affected, and the search ends there. Anything
//! else passes the edit on to every unit that mentions one of its names.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::code::{Code, Known};
use super::executions::{Executions, Function};
use super::taint::{Role, Taint};
use crate::model::{Span, Suite, TestId};
use crate::syntax::{Audience, Kind, Unit};

/// Attributes of items that act on a whole program, though nothing names them.
const GLOBAL: [&str; 5] =
    ["global_allocator", "panic_handler", "no_mangle", "export_name", "link_section"];

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// The tests that executed the edits when the spectra were collected.
    Executed,
    /// Those that could by any chain of calls: the search does not end at functions.
    Possible,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Edit {
    Body,
    Head,
    Added,
    Removed,
    /// The unit is as it was, but something that it uses is not.
    Indirect,
}

pub struct Seed {
    pub path: String,
    pub unit: Unit,
    pub stored_spans: Vec<Span>,
    pub edit: Edit,
}

#[derive(Default)]
pub struct Found {
    /// Tests whose own code was edited.
    pub edited: BTreeSet<TestId>,
    pub affected: BTreeSet<TestId>,
}

pub struct Spread<'a, 's> {
    code: &'a Code<'s>,
    suite: &'a Suite,
    executions: &'a Executions<'a>,
    reach: Reach,
    pending: Vec<Taint>,
    taints: FxHashSet<Taint>,
    /// By file and index.
    reached: FxHashSet<(&'a str, usize)>,
    expanded: FxHashSet<String>,
    found: Found,
}

impl<'a, 's> Spread<'a, 's> {
    pub fn new(
        code: &'a Code<'s>,
        suite: &'a Suite,
        executions: &'a Executions<'a>,
        reach: Reach,
    ) -> Self {
        let (pending, taints, reached, expanded, found) = Default::default();
        Self { code, suite, executions, reach, pending, taints, reached, expanded, found }
    }

    pub fn start(&mut self, Seed { path, unit, stored_spans, edit }: &Seed) {
        self.touch(path, unit, stored_spans, *edit);
        if matches!(edit, Edit::Body | Edit::Indirect) {
            return;
        }
        // A new or changed signature can change what a call resolves to, or a type is inferred as.
        self.pass_on(path, unit);
        let has = |word| unit.mentions.names.contains(word);
        match &unit.kind {
            Kind::Import { .. } => self.import_changed(path, unit, *edit),
            Kind::Structure if has("mod") && !has("macro_use") => {
                // The module's files are as they were, but now are compiled, or no longer are.
                let is_its = |file: &&&str| {
                    has("path")
                        || file
                            .split(['/', '.'])
                            .any(|part| unit.defines.iter().any(|name| name == part))
                };
                self.code
                    .children(path)
                    .iter()
                    .filter(is_its)
                    .for_each(|file| self.touch_subtree(file));
            }
            Kind::Structure => self.touch_subtree(path),
            Kind::Invocation { name } if has("mod") || has("use") || name == "include" => {
                self.touch_subtree(path)
            }
            _ if GLOBAL.into_iter().any(has) => self.add_users_of(path),
            _ => {}
        }
    }

    pub fn finish(mut self) -> Found {
        while self.found.affected.len() < self.suite.tests.len()
            && let Some(taint) = self.pending.pop()
        {
            for &file in self.code.files_with(&taint.name) {
                let units = self.code.units(file);
                if units.is_empty() {
                    // It cannot be parsed, so any of its functions may be the one.
                    self.add(self.executions.in_file(file), Edit::Indirect);
                }
                for (index, known) in units.iter().enumerate() {
                    if taint.reaches(self.code, self.suite, file, &known.unit) {
                        self.meet(&taint, file, index, known);
                    }
                }
            }
        }
        self.found
    }

    fn meet(
        &mut self,
        taint: &Taint,
        file: &'a str,
        index: usize,
        Known { unit, stored_span }: &Known,
    ) {
        let runs_later = taint.role == Role::AtCompileTime
            && !unit.mentions.at_compile_time.contains(&taint.name);
        match &unit.kind {
            Kind::Function { is_const: true, .. } | Kind::Macro { .. } if runs_later => {
                self.taint(file, unit, &unit.defines, taint.role)
            }
            Kind::Function { .. } if runs_later => {}
            // An enum's variants are tainted with it; a module's items are not.
            Kind::Import { source: None } if taint.name.starts_with(char::is_uppercase) => {}
            Kind::Import { source: Some(_) } => self.taint(file, unit, &unit.defines, taint.role),
            _ if !self.reached.insert((file, index)) => {}
            Kind::Import { source: None } => self.import_changed(file, unit, Edit::Indirect),
            _ => self.touch(file, unit, stored_span.as_slice(), Edit::Indirect),
        }
    }

    /// Takes the tests that execute a unit, and passes the edit on if they may not be all.
    fn touch(&mut self, path: &str, unit: &Unit, stored_spans: &[Span], edit: Edit) {
        let executions = self.executions;
        let functions: Vec<_> =
            stored_spans.iter().flat_map(|&span| executions.within(path, span)).collect();
        let is_counted = !functions.is_empty();
        self.add(functions, edit);
        if !is_counted {
            unit.wrappers.iter().for_each(|name| _ = self.expand(name));
        }
        match &unit.kind {
            &Kind::Function { is_const, is_test } => {
                // A macro can move a function's counters to its own source.
                let may_be_hidden = is_test || !unit.wrappers.is_empty();
                if may_be_hidden && !is_counted {
                    self.add_tests_named(path, &unit.defines);
                }
                let is_left_out = !stored_spans.is_empty()
                    && !may_be_hidden
                    && (unit.is_conditional || executions.in_file(path).is_empty());
                if self.reach == Reach::Possible || !is_counted && !is_left_out {
                    self.pass_on(path, unit);
                } else if is_const {
                    self.taint(path, unit, &unit.defines, Role::AtCompileTime);
                }
            }
            Kind::Invocation { name } => {
                self.pass_on(path, unit);
                if !self.expand(name) && !is_counted {
                    // Nothing shows what a macro from elsewhere makes.
                    self.add(executions.in_file(path), Edit::Indirect);
                    self.add_tests_named(path, &unit.defines);
                }
            }
            Kind::Structure => {}
            Kind::Macro { .. } | Kind::Declaration | Kind::Import { .. } => {
                self.pass_on(path, unit)
            }
        }
    }

    /// Takes what the workspace's macros of this name generate. Returns whether there is one.
    fn expand(&mut self, name: &str) -> bool {
        let (mut is_defined, is_first) = (false, self.expanded.insert(name.to_owned()));
        for &file in self
            .code
            .files_with("macro_rules")
            .iter()
            .filter(|file| self.code.files_with(name).contains(file))
        {
            for known in self.code.units(file).iter().filter(|known| known.unit.defines == [name]) {
                let Kind::Macro { declares } = &known.unit.kind else { continue };
                is_defined = true;
                if is_first {
                    let executions = self.executions;
                    self.add(
                        known.stored_span.iter().flat_map(|&span| executions.within(file, span)),
                        Edit::Indirect,
                    );
                    self.taint(file, &known.unit, declares, Role::Any);
                    known.unit.mentions.names.iter().for_each(|inner| _ = self.expand(inner));
                }
            }
        }
        is_defined
    }

    fn touch_subtree(&mut self, path: &str) {
        for &file in self.code.subtree(path).iter() {
            self.add(self.executions.in_file(file), Edit::Indirect);
            for known in self.code.units(file).iter() {
                self.touch(file, &known.unit, known.stored_span.as_slice(), Edit::Indirect);
            }
        }
    }

    /// A glob or a trait matters to code that never says its name.
    fn import_changed(&mut self, path: &str, import: &Unit, edit: Edit) {
        let (code, is_private) = (self.code, matches!(import.audience, Audience::Module(_)));
        let is_used =
            |name| code.units(path).iter().any(|known| known.unit.mentions.names.contains(name));
        let is_glob = match import.defines.first() {
            None if !is_private => return self.add_users_of(path),
            None => true,
            Some(name) if name.starts_with(char::is_lowercase) => return,
            Some(name) if edit == Edit::Added && (!is_private || is_used(name)) => return,
            Some(_) => false,
        };
        // Other modules get it through a glob of their own.
        let is_inheriting = |file: &&str| {
            let globs_parent = |known: &Known| {
                let from = |name| known.unit.mentions.names.contains(name);
                known.unit.kind == Kind::Import { source: None }
                    && (from("super") || from("crate") || !is_private)
            };
            *file == path || code.units(file).iter().any(globs_parent)
        };
        let files: Vec<&str> = match (is_private, code.has_files_below(path, &import.module)) {
            (false, _) => code.files_with("use").to_vec(),
            (true, true) => code.subtree(path).iter().copied().collect(),
            (true, false) => vec![path],
        };
        for file in files.into_iter().filter(is_inheriting) {
            for Known { unit, stored_span } in code.units(file).iter() {
                let is_inside = file != path || unit.module.starts_with(&import.module);
                // A trait changes what a method call does, but not what a type is.
                let has_calls = stored_span
                    .is_some_and(|span| self.executions.within(file, span).next().is_some());
                if is_inside
                    && (is_glob
                        || has_calls
                        || matches!(unit.kind, Kind::Invocation { .. })
                        || !unit.wrappers.is_empty())
                {
                    self.touch(file, unit, stored_span.as_slice(), Edit::Indirect);
                }
            }
        }
    }

    /// Taints every name by which other code depends on a unit.
    fn pass_on(&mut self, path: &str, unit: &Unit) {
        let role =
            if matches!(unit.kind, Kind::Function { .. }) { Role::Function } else { Role::Any };
        self.taint(path, unit, &unit.defines, role);
        for name in unit.implementor.iter().cloned() {
            self.push(Taint {
                name,
                origin: path.to_owned(),
                audience: Audience::Dependents,
                role: Role::Any,
            });
        }
    }

    fn taint(&mut self, path: &str, unit: &Unit, names: &[String], role: Role) {
        let mut names = names.to_vec();
        if unit.coins_names {
            let words = self.code.files_by_word().keys();
            let longer =
                words.filter(|word| unit.defines.first().is_some_and(|name| word.contains(name)));
            names.extend(longer.map(ToString::to_string));
        }
        for name in names {
            self.push(Taint {
                name,
                origin: path.to_owned(),
                audience: unit.audience.clone(),
                role,
            });
        }
    }

    /// Takes every test that links a file's package, or that executes any of its code.
    fn add_users_of(&mut self, path: &str) {
        match self.code.layout.owner(path) {
            Some(owner) => self.found.affected.extend(self.executions.users_of(
                &owner.name,
                self.suite,
                self.code.layout,
            )),
            None => self.found.affected.extend(self.suite.ids()),
        }
    }

    fn push(&mut self, taint: Taint) {
        if self.taints.insert(taint.clone()) {
            self.pending.push(taint);
        }
    }

    fn add(&mut self, functions: impl IntoIterator<Item = &'a Function>, edit: Edit) {
        for function in functions {
            self.found.affected.extend(&function.tests);
            if function.is_test_code && edit != Edit::Indirect {
                self.found.edited.extend(&function.tests);
            }
        }
    }

    /// For tests whose attribute macro hides them from coverage.
    fn add_tests_named(&mut self, path: &str, names: &[String]) {
        let package = self.code.layout.owner(path).map(|owner| owner.name.as_str());
        let is_named = |test: &TestId| {
            let name = &self.suite[*test].name;
            package.is_none_or(|package| name.package() == package)
                && name.test.split("::").any(|part| names.iter().any(|name| name == part))
        };
        self.found.affected.extend(self.suite.ids().filter(is_named));
    }
}
