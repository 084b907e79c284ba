//! Telling which of our functions each frame of a sampled stack stands for.
//!
//! Under `debug = "line-tables-only"` a profiler names an inlined function by one bare word, such as
//! `fold`, which the standard library may use too. Such a frame is ours only if the source of its
//! caller, or the frames after it, show that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::Call;
use super::code::{Code, FunctionId};
use super::outline::SourceFunction;
use super::paths;
use super::recording::{Frame, Stacks};
use super::symbols::{self, FunctionIndex, SymbolName, only};
use crate::model::Span;

/// The names of the standard library's public functions and methods. `scripts/std-names.sh` writes
/// the list.
static STANDARD_NAMES: LazyLock<FxHashSet<&str>> =
    LazyLock::new(|| include_str!("std_names.txt").split_whitespace().collect());

/// The standard library calls a closure or a function that it was given through these.
const TRAMPOLINES: [&str; 4] = ["call", "call_mut", "call_once", "__rust_begin_short_backtrace"];

/// Loops, operators and `?` call these without naming them. So do the forms that end in `_assign`.
const IMPLICIT_CALLS: &str = "into_iter next branch from from_residual deref deref_mut index \
    index_mut eq ne lt le gt ge add sub mul div rem neg not bitand bitor bitxor shl shr new poll";

#[derive(Default)]
pub struct SampleTally<'a> {
    /// For each function, the samples in which it is on the stack.
    pub counts: FxHashMap<FunctionId<'a>, u64>,
    pub total: u64,
    /// The samples of which it is known in which of our functions they were taken.
    pub matched: u64,
    /// Frames that may be ours, and were given to no function.
    pub unclear: BTreeSet<String>,
}

/// Counts the samples of each of our functions.
pub fn tally<'a>(stacks: &Stacks, code: &'a Code) -> SampleTally<'a> {
    let mut reader = StackReader::new(stacks, code);
    let mut tally = SampleTally::default();
    let mut unclear = FxHashSet::default();
    let mut seen = FxHashSet::default();
    for (stack, count) in stacks.samples.iter().filter(|(_, count)| *count > 0) {
        seen.clear();
        let mut is_matched = false;
        for (frame, meaning) in stack.iter().zip(reader.read(stack)) {
            match meaning {
                // perf can repeat the outer function in the place of the innermost inlined one.
                Meaning::Ours(function) => is_matched |= seen.insert(function),
                Meaning::Unclear => {
                    is_matched = false;
                    unclear.insert(*frame);
                }
                Meaning::Foreign => {}
            }
        }
        for &function in &seen {
            let sum = tally.counts.entry(function).or_default();
            *sum = sum.saturating_add(*count);
        }
        tally.total = tally.total.saturating_add(*count);
        if is_matched {
            tally.matched = tally.matched.saturating_add(*count);
        }
    }
    tally.unclear = unclear.into_iter().map(|frame| stacks.frames[frame].symbol.clone()).collect();
    tally
}

#[derive(Clone, Copy, PartialEq)]
enum Meaning<'a> {
    Ours(FunctionId<'a>),
    Foreign,
    Unclear,
}

/// What a frame says by itself.
enum Clue<'a> {
    /// The frame has a whole name or a place, which settles its meaning.
    Whole(Meaning<'a>),
    /// A bare name, and our functions that have it.
    Bare(Vec<FunctionId<'a>>),
}

/// What the frame before a bare one is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Parent<'a> {
    Ours(FunctionId<'a>),
    /// A closure or a trampoline, and the last of our functions before it.
    Indirect(Option<FunctionId<'a>>),
    /// There is none, or it is unclear.
    Unknown,
    Foreign,
}

struct StackReader<'a> {
    code: &'a Code,
    /// The name of each frame.
    names: Vec<SymbolName>,
    clues: Vec<Clue<'a>>,
    /// The `main` of the only program.
    main: Option<FunctionId<'a>>,
    /// A cache of what bare frames have turned out to be, by their parent, themselves and their
    /// child.
    decided: FxHashMap<(Parent<'a>, usize, Option<usize>), Option<FunctionId<'a>>>,
}

impl<'a> StackReader<'a> {
    fn new(stacks: &Stacks, code: &'a Code) -> Self {
        let index = FunctionIndex::new(code);
        let places = stacks.frames.iter().flat_map(|frame| &frame.place);
        let files = paths::resolve(places.map(|(path, _)| path.as_str()), code);
        let names: Vec<_> =
            stacks.frames.iter().map(|frame| SymbolName::of(&frame.symbol)).collect();
        let frames = stacks.frames.iter().zip(&names);
        let clues = frames.map(|(frame, name)| clue(frame, name, &files, code, &index)).collect();
        let mains = index.named("main").iter().copied();
        let main =
            only(mains.filter(|&id| code.function(id).key == "main" && id.path != "build.rs"));
        Self { code, names, clues, main, decided: FxHashMap::default() }
    }

    /// The meaning of each frame of a stack.
    fn read(&mut self, stack: &[usize]) -> Vec<Meaning<'a>> {
        let mut meanings = Vec::with_capacity(stack.len());
        let mut parent = Parent::Unknown;
        let mut last_of_ours = None;
        for (depth, &frame) in stack.iter().enumerate() {
            let meaning = match self.clues[frame] {
                Clue::Whole(meaning) => meaning,
                Clue::Bare(_) => self.read_bare(parent, frame, &stack[depth + 1..]),
            };
            let name = &self.names[frame];
            parent = match meaning {
                Meaning::Ours(function) => {
                    last_of_ours = Some(function);
                    Parent::Ours(function)
                }
                Meaning::Unclear => {
                    last_of_ours = None;
                    Parent::Unknown
                }
                // A folded stack may start with the name of the process, or with C's `main`.
                Meaning::Foreign if name.is_bare() && name.last == "main" => {
                    self.main.map_or(Parent::Unknown, Parent::Ours)
                }
                Meaning::Foreign if is_indirect(name) => Parent::Indirect(last_of_ours),
                Meaning::Foreign if depth == 0 && name.is_bare() => Parent::Unknown,
                Meaning::Foreign => Parent::Foreign,
            };
            meanings.push(meaning);
        }
        meanings
    }

    /// Works out what a bare frame stands for. `inner` are the frames after it.
    fn read_bare(&mut self, parent: Parent<'a>, frame: usize, inner: &[usize]) -> Meaning<'a> {
        // Every program also has a `main` of C's.
        if self.names[frame].last == "main" && !matches!(parent, Parent::Indirect(_)) {
            return Meaning::Foreign;
        }
        let child = inner.first().copied();
        let key = (parent, frame, child);
        let decided = self.decided.get(&key).copied().unwrap_or_else(|| {
            self.called_by(parent, frame).or_else(|| self.calling(parent, frame, child?))
        });
        self.decided.insert(key, decided);
        // perf calls a function that holds inlined ones by its bare name, and may give its whole
        // name further in.
        let repeated = || {
            let mut functions = inner.iter().filter_map(|&inner| self.whole(inner));
            let function = functions.next().filter(|id| self.candidates(frame).contains(id))?;
            let is_last = inner.last().is_some_and(|&last| self.whole(last) == Some(function));
            is_last.then_some(function)
        };
        decided.or_else(repeated).map_or(Meaning::Unclear, Meaning::Ours)
    }

    /// The function that the frame before a bare one shows it to be.
    fn called_by(&self, parent: Parent<'a>, frame: usize) -> Option<FunctionId<'a>> {
        let distinctive =
            || self.distinctive(frame).filter(|&id| self.code.function(id).implemented.is_none());
        match parent {
            Parent::Ours(caller) => only(self.targets(caller, frame))?,
            Parent::Indirect(Some(caller)) if self.is_called_in(caller, frame) => {
                only(self.targets(caller, frame))?
            }
            Parent::Indirect(_) | Parent::Unknown => distinctive(),
            Parent::Foreign => None,
        }
    }

    /// The function that the frame after a bare one shows it to be.
    fn calling(&self, parent: Parent<'a>, frame: usize, child: usize) -> Option<FunctionId<'a>> {
        let calls_ours = |&id: &FunctionId<'a>| {
            let targets = self.targets(id, child);
            // The standard library calls no function of ours by name, but for a trait's.
            let is_by_name = |target: FunctionId<'a>| {
                target != id && self.code.function(target).implemented.is_none()
            };
            let is_ours = self.whole(child).is_some() || self.distinctive(child).is_some();
            is_ours && targets.into_iter().flatten().any(is_by_name)
        };
        if let Some(function) = only(self.candidates(frame).iter().copied().filter(calls_ours)) {
            return Some(function);
        }
        // If the caller calls only functions of ours by this name, any call in one of them will do.
        let Parent::Ours(caller) = parent else { return None };
        let targets: Vec<_> = self.targets(caller, frame).into_iter().collect::<Option<_>>()?;
        let called = self.names[child].last.trim_end_matches("_assign");
        if IMPLICIT_CALLS.split(' ').any(|implicit| implicit == called) {
            return None;
        }
        only(targets.into_iter().filter(|&id| self.is_called_in(id, child)))
    }

    fn is_called_in(&self, caller: FunctionId<'a>, frame: usize) -> bool {
        self.code.function(caller).calls.of(&self.names[frame].last).next().is_some()
    }

    /// What the calls of a frame's name in `caller` lead to. `None` stands for those that may lead
    /// to any function.
    fn targets(&self, caller: FunctionId<'a>, frame: usize) -> BTreeSet<Option<FunctionId<'a>>> {
        let calls = self.code.function(caller).calls.of(&self.names[frame].last);
        calls.map(|call| self.target(caller, call, frame)).collect()
    }

    /// The function of ours that one call in `caller` leads to, if the source shows that.
    fn target(&self, caller: FunctionId<'a>, call: &Call, frame: usize) -> Option<FunctionId<'a>> {
        let function = self.code.function(caller);
        // Among several that fit, the one in the caller's file is meant.
        let best = |fits: &dyn Fn(FunctionId<'a>, &SourceFunction) -> bool| {
            let candidates = self.candidates(frame).iter().copied();
            let fitting = candidates.filter(|&id| fits(id, self.code.function(id)));
            only(fitting.clone()).or_else(|| only(fitting.filter(|id| id.path == caller.path)))
        };
        let is_free = |other: &SourceFunction| other.owner.is_none() && other.implemented.is_none();
        let type_name = match call {
            Call::Plain => return best(&|_, other| is_free(other)),
            Call::InModule(module) => {
                let in_module = |id, other: &SourceFunction| {
                    is_free(other) && symbols::is_reached_through(module, id, self.code)
                };
                return best(&in_module).or_else(|| self.distinctive(frame));
            }
            Call::OfType(name) => Some(name.as_str()),
            Call::OnVariable(name) => function.calls.type_of(name),
            Call::OnField(name) => self.type_of_field(caller, name),
            Call::OfUnknownType => None,
        };
        let type_name =
            if type_name == Some("Self") { function.owner.as_deref() } else { type_name };
        let of_type =
            type_name.and_then(|name| best(&|_, other| other.owner.as_deref() == Some(name)));
        of_type.or_else(|| self.distinctive(frame).filter(|&id| !is_free(self.code.function(id))))
    }

    fn type_of_field(&self, method: FunctionId<'a>, field: &str) -> Option<&'a str> {
        let key = format!("struct {}", self.code.function(method).owner.as_ref()?);
        let items = self.code.files[method.path].functions.iter();
        only(items.filter(|item| item.key.ends_with(&key)))?.calls.type_of(field)
    }

    /// Our only function of a frame's name, if the standard library has none.
    fn distinctive(&self, frame: usize) -> Option<FunctionId<'a>> {
        if STANDARD_NAMES.contains(self.names[frame].last.as_str()) {
            return None;
        }
        only(self.candidates(frame).iter().copied())
    }

    fn candidates(&self, frame: usize) -> &[FunctionId<'a>] {
        match &self.clues[frame] {
            Clue::Bare(functions) => functions,
            Clue::Whole(Meaning::Ours(function)) => std::slice::from_ref(function),
            Clue::Whole(_) => &[],
        }
    }

    /// The function that a frame names in full.
    fn whole(&self, frame: usize) -> Option<FunctionId<'a>> {
        match self.clues[frame] {
            Clue::Whole(Meaning::Ours(function)) => Some(function),
            _ => None,
        }
    }
}

fn is_indirect(name: &SymbolName) -> bool {
    TRAMPOLINES.contains(&name.last.as_str()) || (name.is_bare() && name.last.starts_with('{'))
}

fn clue<'a>(
    frame: &Frame,
    name: &SymbolName,
    files: &BTreeMap<&str, &'a str>,
    code: &'a Code,
    index: &FunctionIndex<'a>,
) -> Clue<'a> {
    let by_place = frame.place.as_ref().and_then(|(path, line)| {
        let path = *files.get(path.as_str())?;
        Some(FunctionId { path, index: code.files[path].function_at(Span::line(*line))? })
    });
    // Lines move, and an inlined function's line can be filed under its caller.
    let by_place = by_place.filter(|&id| {
        let found = &code.function(id).name;
        *found == name.last || found.is_empty() || name.last.starts_with('{')
    });
    // A name goes first, since a namesake may have moved to the line.
    if let Some(function) = index.find(name).or(by_place) {
        return Clue::Whole(Meaning::Ours(function));
    }
    if !name.is_bare() {
        let is_ours = index.may_be_ours(name);
        return Clue::Whole(if is_ours { Meaning::Unclear } else { Meaning::Foreign });
    }
    if frame.place.as_ref().is_some_and(|(path, _)| !files.contains_key(path.as_str())) {
        return Clue::Whole(Meaning::Foreign);
    }
    let mut functions = index.named(&name.last).to_vec();
    functions.retain(|&id| !name.has_arguments || code.function(id).may_be_generic);
    if functions.is_empty() { Clue::Whole(Meaning::Foreign) } else { Clue::Bare(functions) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selecting::usage::recording::Recording;

    const TYPES: &str = "struct A; struct B { a: A, all: Vec<u8> }
        impl A { fn parse(&self) { 1u8.wrapping_mul(2); } fn tokenize(&self) {} }
        impl B { fn parse(&self) { helper() } fn fold(&self) {} fn both(&self) { self.a.parse(); self.all.fold(); } }
        fn helper() {}";

    /// The functions on a stack, and a `?` if its samples are not matched.
    fn read(main: &str, stack: &str) -> String {
        let source = format!("{TYPES} fn main() {{ {main} }}");
        let code = Code::of_app(&[("src/main.rs", &source)]);
        let Ok(Recording::Sampled(stacks)) =
            Recording::parse("r".into(), format!("{stack} 1").into())
        else {
            panic!("{stack} is no stack");
        };
        let tally = tally(&stacks, &code);
        let mut keys: Vec<_> = tally.counts.keys().map(|&id| &*code.function(id).key).collect();
        keys.sort_unstable();
        keys.extend((tally.matched == 0).then_some("?"));
        keys.join(" ")
    }

    #[test]
    fn the_caller_s_source_tells_namesakes_apart() {
        for main in [
            "A::parse(&A)",
            "A.parse()",
            "let a = A::new(); a.parse()",
            "let mut a: &'static crate::A = make(); a.parse()",
            "for _ in 0..A.parse() {}",
        ] {
            assert_eq!(read(main, "app::main;parse"), "A::parse main", "{main}");
        }
        assert_eq!(read("", "app::B::both;parse"), "A::parse B::both");
        assert_eq!(
            read("v.map(|_| A.parse())", "app::main;map;{closure#0};parse"),
            "A::parse main"
        );
        assert_eq!(read("make().tokenize()", "app::main;tokenize"), "A::tokenize main");
        assert_eq!(read("helper()", "main;call_once<fn(), ()>;main;helper"), "helper main");
    }

    #[test]
    fn the_standard_library_s_frames_are_not_ours() {
        for (main, stack) in [
            ("v.iter().fold(0, f)", "app::main;fold"),
            ("v.iter().fold(0, f); B::fold(b)", "app::main;fold"),
            ("let all = B::items(); all.fold(0, f)", "app::main;fold"),
            ("v.iter().sum(); B::fold(b)", "app::main;sum;fold"),
            ("text.parse::<u8>()", "app::main;parse"),
        ] {
            assert_eq!(read(main, stack), "main ?", "{main}");
        }
        assert_eq!(read("", "app::B::both;fold"), "B::both ?");
        // Ours is not generic, so this is surely another.
        assert_eq!(read("B::fold(b)", "app::main;fold<u64, app::main::{closure_env#0}>"), "main");
    }

    #[test]
    fn where_the_caller_calls_both_only_a_frame_further_in_tells() {
        let main = "A::parse(a); B::parse(b)";
        assert_eq!(read(main, "app::main;parse"), "main ?");
        assert_eq!(read(main, "app::main;parse;next<u8>;app::main"), "main ?");
        assert_eq!(read(main, "app::main;parse;wrapping_mul"), "A::parse main");
        assert_eq!(read(main, "app::main;parse;helper"), "B::parse helper main");
        assert_eq!(read("make().parse()", "app::main;parse;helper"), "B::parse helper main");
        assert_eq!(read("make().parse()", "app::main;parse;wrapping_mul"), "main ?");
    }

    #[test]
    fn a_function_of_ours_that_is_gone_is_not_matched() {
        assert_eq!(read("", "app::main;app::gone"), "main ?");
        assert_eq!(read("", "app::main;other::parse"), "main");
    }
}
