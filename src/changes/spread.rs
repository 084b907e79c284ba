//! From edited units to tests.
//!
//! A function has counters, so its spectra say who is affected, and the search ends there. Anything
//! else passes the edit on to every unit that mentions one of its names. Names are not resolved:
//! two items of one name count as one, which can only add tests.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::code::Code;
use super::executions::{Executions, Function};
use crate::model::{Span, Suite, TestId};
use crate::syntax::{Kind, Unit};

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

/// A name whose meaning may have changed.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Taint {
    name: String,
    /// The file that defines it.
    origin: String,
    is_private: bool,
    /// It is a `const fn`: counters see it run, except inside the compiler.
    at_compile_time: bool,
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
        self.taint(path, unit, &unit.defines, false);
        self.taint_implementor(path, unit);
        let has = |word| unit.mentions.names.contains(word);
        match &unit.kind {
            Kind::Import if self.may_act_unnamed(path, unit, *edit) => self.touch_subtree(path),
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
            // These act on a whole program, and nothing names them.
            _ if [
                "global_allocator",
                "panic_handler",
                "no_mangle",
                "export_name",
                "link_section",
            ]
            .into_iter()
            .any(has) =>
            {
                let package = self.code.layout.owner(path).map(|owner| &owner.name);
                let uses = |test: &TestId| {
                    package.is_none_or(|package| {
                        self.suite.depends_on(self.suite[*test].name.package(), package)
                    })
                };
                self.found.affected.extend(self.suite.ids().filter(uses));
            }
            _ => {}
        }
    }

    pub fn finish(mut self) -> Found {
        while let Some(taint) =
            self.pending.pop().filter(|_| self.found.affected.len() < self.suite.tests.len())
        {
            for &file in self.code.files_with(&taint.name) {
                let units = self.code.units(file);
                if units.is_empty() {
                    // It cannot be parsed, so any of its functions may be the one.
                    self.add(self.executions.in_file(file), Edit::Indirect);
                }
                let can_name = self.can_name(&taint, file);
                for (index, known) in units.iter().enumerate() {
                    let Unit { kind, mentions, .. } = &known.unit;
                    // A macro's names are resolved where it is used.
                    if !mentions.names.contains(&taint.name)
                        || !(can_name || matches!(kind, Kind::Macro { .. }))
                    {
                        continue;
                    }
                    let runs_later =
                        taint.at_compile_time && !mentions.at_compile_time.contains(&taint.name);
                    match kind {
                        Kind::Function { is_const: true, .. }
                        | Kind::Macro { .. }
                        | Kind::Import
                            if runs_later =>
                        {
                            self.taint(file, &known.unit, &known.unit.defines, true);
                        }
                        Kind::Function { .. } if runs_later => {}
                        _ if self.reached.insert((file, index)) => self.touch(
                            file,
                            &known.unit,
                            known.stored_span.as_slice(),
                            Edit::Indirect,
                        ),
                        _ => {}
                    }
                }
            }
        }
        self.found
    }

    /// Takes the tests that execute a unit, and passes the edit on if they may not be all.
    fn touch(&mut self, path: &str, unit: &Unit, stored_spans: &[Span], edit: Edit) {
        let executions = self.executions;
        let functions: Vec<_> =
            stored_spans.iter().flat_map(|&span| executions.within(path, span)).collect();
        let is_counted = !functions.is_empty();
        self.add(functions, edit);
        match &unit.kind {
            &Kind::Function { is_const, is_test } => {
                if is_test && !is_counted {
                    self.add_tests_named(path, &unit.defines);
                }
                let is_left_out = !stored_spans.is_empty()
                    && (unit.is_conditional || executions.in_file(path).is_empty());
                if self.reach == Reach::Possible || !is_counted && !is_left_out {
                    self.taint(path, unit, &unit.defines, false);
                    self.taint_implementor(path, unit);
                } else if is_const {
                    self.taint(path, unit, &unit.defines, true);
                }
            }
            Kind::Invocation { name } => {
                self.taint(path, unit, &unit.defines, false);
                self.taint_implementor(path, unit);
                if !self.expand(name) && !is_counted {
                    // Nothing shows what a macro from elsewhere makes.
                    self.add(executions.in_file(path), Edit::Indirect);
                    self.add_tests_named(path, &unit.defines);
                }
            }
            Kind::Structure => {}
            Kind::Macro { .. } | Kind::Declaration | Kind::Import => {
                self.taint(path, unit, &unit.defines, false)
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
                    self.taint(file, &known.unit, declares, false);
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

    /// Whether an import may matter to code that never says its name: a glob, or a trait.
    fn may_act_unnamed(&self, path: &str, import: &Unit, edit: Edit) -> bool {
        let Some(name) = import.defines.first() else { return true };
        let is_used =
            || self.code.units(path).iter().any(|known| known.unit.mentions.names.contains(name));
        !name.starts_with(char::is_lowercase)
            && (edit != Edit::Added || import.is_private && !is_used())
    }

    fn can_name(&self, taint: &Taint, file: &str) -> bool {
        let [user, origin] = [file, &taint.origin].map(|file| self.code.layout.owner(file));
        if taint.is_private {
            // An included file shares the module of the file that includes it.
            let includes_origin = || {
                self.code.files_with("include").contains(&file)
                    && self.code.children(file).contains(&&*taint.origin)
            };
            return self.code.subtree(&taint.origin).contains(file) || includes_origin();
        }
        let shares_file = |user: &super::layout::Member| {
            user.roots.iter().any(|(root, _)| self.code.subtree(root).contains(&*taint.origin))
        };
        user.zip(origin).is_none_or(|(user, origin)| {
            self.suite.depends_on(&user.name, &origin.name) || shares_file(user)
        })
    }

    fn taint(&mut self, path: &str, unit: &Unit, names: &[String], at_compile_time: bool) {
        let mut names = names.to_vec();
        if unit.coins_names {
            let longer = self
                .code
                .files_by_word()
                .keys()
                .filter(|word| unit.defines.first().is_some_and(|name| word.contains(name)));
            names.extend(longer.map(ToString::to_string));
        }
        for name in names {
            self.push(Taint {
                name,
                origin: path.to_owned(),
                is_private: unit.is_private,
                at_compile_time,
            });
        }
    }

    fn taint_implementor(&mut self, path: &str, unit: &Unit) {
        for name in unit.implementor.iter().cloned() {
            self.push(Taint {
                name,
                origin: path.to_owned(),
                is_private: false,
                at_compile_time: false,
            });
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
