//! From a recording to a part of the usage: its counts, by function and mark.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Code, FunctionId};
use super::file::{Counts, Kind, Part};
use super::outline::{Function, Outline};
use super::paths;
use super::recording::{CountedFile, Frame, Recording, Stacks};
use super::symbols::{Index, Name};
use crate::model::Span;
use crate::text;

pub struct Learned {
    pub part: Part,
    /// How much of the recording was found in the code, for people.
    pub matched: String,
    /// Files whose functions were elsewhere when they were recorded.
    pub shifted: Vec<String>,
}

/// What keeps a recording from teaching anything.
pub enum Mismatch {
    /// Some of the paths or functions that it has instead of ours.
    Foreign(Vec<String>),
    NothingRan,
}

pub fn learn(recording: &Recording, code: &Code) -> Result<Learned, Mismatch> {
    match recording {
        Recording::Counted(files) => counted(files, code),
        Recording::Sampled(stacks) => sampled(stacks, code),
    }
}

fn counted(recorded: &BTreeMap<String, CountedFile>, code: &Code) -> Result<Learned, Mismatch> {
    let index = Index::new(code);
    let (mut by_mark, mut shifted) = (BTreeMap::<&str, Vec<u64>>::new(), Vec::new());
    // For each file that is ours, how many of its lines ran.
    let mut found = Vec::new();
    for (written, path) in paths::resolve(recorded.keys().map(String::as_str), code) {
        let (file, outline) = (&recorded[written], &code.files[path]);
        let Some(shifts) = shifts(file, path, outline, &index) else { continue };
        let Some(counts) = marks(file, outline, &shifts) else { continue };
        shifted.extend(shifts.values().any(|&by| by != 0).then(|| path.to_owned()));
        found.push(lines_run(file));
        let sums = by_mark.entry(path).or_insert_with(|| vec![0; counts.len()]);
        sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.saturating_add(count));
    }
    if found.is_empty() {
        return Err(Mismatch::Foreign(recorded.keys().cloned().collect()));
    }
    let mut part = Part { kind: Kind::Counted, weight: None, files: BTreeMap::new() };
    for ((path, _), function) in code.functions() {
        let counts = by_mark.get(path).map(|all| function.marks.iter().map(|&mark| all[mark]));
        let counts = Counts::new(&function.digest, counts.into_iter().flatten());
        // A type or a constant cannot run, and would only make the file longer.
        if counts.is_used() || !function.name.is_empty() || function.digest.is_empty() {
            part.files.entry(path.to_owned()).or_default().insert(function.key.clone(), counts);
        }
    }
    if !part.functions().any(|(.., counts)| counts.is_used()) {
        return Err(Mismatch::NothingRan);
    }
    let run = Vec::from_iter(recorded.values().map(lines_run).filter(|&lines| lines > 0));
    let matched = format!(
        "{} of the {} that ran, in {} of {}",
        found.iter().sum::<usize>(),
        text::count(run.iter().sum(), "line"),
        found.iter().filter(|&&lines| lines > 0).count(),
        text::count(run.len(), "file")
    );
    Ok(Learned { part, matched, shifted })
}

fn lines_run(file: &CountedFile) -> usize {
    let run = file.counts.iter().filter(|(_, count)| **count > 0);
    run.map(|(span, _)| span.start.line).collect::<FxHashSet<_>>().len()
}

/// By the line on which each function started, how far it has moved down since. `None` if the
/// functions of the recording are all strangers here.
fn shifts(
    file: &CountedFile,
    path: &str,
    outline: &Outline,
    index: &Index<'_>,
) -> Option<BTreeMap<u32, i64>> {
    let mut lines = BTreeMap::<usize, BTreeSet<u32>>::new();
    let (mut shifts, mut is_familiar) = (BTreeMap::new(), file.functions.is_empty());
    for (line, symbol) in &file.functions {
        let name = Name::of(symbol);
        let here = outline.function_at(Span::line(*line));
        // A macro can make a function of any name, and a file that is known by line has no names.
        let may_be_any = |own: &Function| own.name.is_empty() || own.key.contains("macro_rules ");
        is_familiar |= here.is_some_and(|at| may_be_any(&outline.functions[at]))
            || index.named(&name.last).iter().any(|id| id.0 == path);
        let is_in_place = |at: usize| {
            outline.functions[at].name == name.last && outline.first_line(at) == Some(*line)
        };
        if here.is_some_and(is_in_place) {
            shifts.insert(*line, 0);
        }
        if let Some((own, function)) = index.find(&name).filter(|_| !name.is_closure)
            && own == path
            && !outline.functions[function].has_attribute
        {
            lines.entry(function).or_default().insert(*line);
        }
    }
    for (function, lines) in lines {
        let (now, first) = (outline.first_line(function)?, *lines.first()?);
        if !lines.contains(&now) {
            shifts.entry(first).or_insert(i64::from(now) - i64::from(first));
        }
    }
    is_familiar.then_some(shifts)
}

/// The count of each mark. `None` if most of the places that ran hold no code here.
fn marks(file: &CountedFile, outline: &Outline, shifts: &BTreeMap<u32, i64>) -> Option<Vec<u64>> {
    let (mut counts, mut astray) = (vec![None; outline.marks.len()], 0);
    for (&(mut span), &count) in &file.counts {
        let by = shifts.range(..=span.start.line).next_back().map_or(0, |(_, &by)| by);
        for line in [&mut span.start.line, &mut span.end.line] {
            *line = u32::try_from(i64::from(*line) + by).unwrap_or(0);
        }
        let marks = outline.marks_in(span);
        astray += usize::from(marks.is_empty() && count > 0);
        // A span without marks borrows one, which keeps the count that it has of its own.
        let is_own = |mark: &usize| span.lines().contains(&outline.marks[*mark].at.line);
        marks.filter(is_own).for_each(|mark| counts[mark] = counts[mark].max(Some(count)));
    }
    // A keyword or a pattern is in no region. It goes with what follows on its line, or else with
    // what came before there, so that no line seems to have run more often than it did.
    let place = |mark: usize| (outline.marks[mark].function, outline.marks[mark].at.line);
    let pairs = || (1..outline.marks.len()).map(|mark| (mark - 1, mark));
    for (mark, from) in pairs().rev().chain(pairs().map(|(before, mark)| (mark, before))) {
        if place(mark) == place(from) {
            counts[mark] = counts[mark].or(counts[from]);
        }
    }
    let counts = counts.into_iter().map(Option::unwrap_or_default);
    let ran = file.counts.values().filter(|&&count| count > 0).count();
    (2 * astray <= ran).then(|| counts.collect())
}

/// A function's count is that of the samples in which it is on the stack.
fn sampled(stacks: &Stacks, code: &Code) -> Result<Learned, Mismatch> {
    let index = Index::new(code);
    let places = stacks.frames.iter().flat_map(|frame| &frame.place);
    let files = paths::resolve(places.map(|(path, _)| path.as_str()), code);
    let frames = stacks.frames.iter().map(|frame| Found::of(frame, &files, code, &index));
    let frames = Vec::from_iter(frames);

    let (mut counts, mut calls) =
        (FxHashMap::<FunctionId<'_>, u64>::default(), FxHashMap::default());
    let (mut total, mut matched, mut seen) = (0u64, 0u64, Vec::new());
    for (stack, count) in &stacks.samples {
        seen.clear();
        for &frame in stack {
            match &frames[frame] {
                Found::Surely(function) => seen.extend(function),
                Found::Perhaps(functions) => {
                    let caller = seen.last().copied();
                    let callee = || callee(functions, caller, code);
                    seen.extend(*calls.entry((caller, frame)).or_insert_with(callee));
                }
            }
        }
        seen.sort_unstable();
        seen.dedup();
        for &function in &seen {
            let sum = counts.entry(function).or_default();
            *sum = sum.saturating_add(*count);
        }
        total = total.saturating_add(*count);
        matched = matched.saturating_add(if seen.is_empty() { 0 } else { *count });
    }
    counts.retain(|_, count| *count > 0);
    if total == 0 {
        return Err(Mismatch::NothingRan);
    } else if counts.is_empty() {
        let names = BTreeSet::from_iter(stacks.frames.iter().map(|frame| frame.symbol.clone()));
        return Err(Mismatch::Foreign(names.into_iter().collect()));
    }
    let (share, functions) = (matched as f64 / total as f64, text::count(counts.len(), "function"));
    let mut part = Part { kind: Kind::Sampled, weight: None, files: BTreeMap::new() };
    for (id, count) in counts {
        let (function, file) = (code.function(id), part.files.entry(id.0.to_owned()).or_default());
        file.insert(function.key.clone(), Counts::new(&function.digest, [count]));
    }
    let matched = format!("{} of the samples, in {functions}", text::percent(share));
    Ok(Learned { part, matched, shifted: Vec::new() })
}

/// Which of our functions a frame stands for.
enum Found<'a> {
    Surely(Option<FunctionId<'a>>),
    /// It has a bare name, which the standard library may use too.
    Perhaps(Vec<FunctionId<'a>>),
}

impl<'a> Found<'a> {
    fn of(
        frame: &Frame,
        files: &BTreeMap<&str, &'a str>,
        code: &'a Code,
        index: &Index<'a>,
    ) -> Self {
        let name = Name::of(&frame.symbol);
        let by_place = frame.place.as_ref().and_then(|(path, line)| {
            let path = *files.get(path.as_str())?;
            Some((path, code.files[path].function_at(Span::line(*line))?))
        });
        // Lines move, and an inlined function's line can be filed under its caller.
        let by_place = by_place.filter(|&id| {
            let own = &code.function(id).name;
            *own == name.last || own.is_empty() || name.last.starts_with('{')
        });
        let is_ours =
            frame.place.as_ref().is_none_or(|(path, _)| files.contains_key(path.as_str()));
        match by_place {
            Some(function) => Self::Surely(Some(function)),
            // Every program has a `main` of C's.
            None if name.is_bare() && is_ours && name.last != "main" => {
                Self::Perhaps(index.named(&name.last).to_vec())
            }
            None => Self::Surely(index.find(&name)),
        }
    }
}

/// The one of some functions of one name that `caller` can mean.
fn callee<'a>(
    functions: &[FunctionId<'a>],
    caller: Option<FunctionId<'a>>,
    code: &Code,
) -> Option<FunctionId<'a>> {
    let only = |all: &[FunctionId<'a>]| if let [only] = *all { Some(only) } else { None };
    let Some(caller) = caller else {
        return only(functions).filter(|&id| code.function(id).implemented.is_none());
    };
    let (name, marks) = (&code.function(*functions.first()?).name, &code.files[caller.0].marks);
    let is_named = code.function(caller).marks.iter().any(|&mark| *marks[mark].text == *name);
    let near = Vec::from_iter(functions.iter().copied().filter(|id| id.0 == caller.0));
    only(functions).or(only(&near)).filter(|_| is_named)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "fn a(x: bool) {\n    if x {\n        b();\n    } else {\n        c();\n    }\n}\n\
                          fn b() {}\nfn c() {}\nfn len() {}\n";

    /// Each function with its counts, less its digest.
    fn learned(source: &str, recording: &str) -> Result<Vec<String>, Mismatch> {
        let recording = Recording::parse("r".into(), recording.into()).unwrap();
        let part = learn(&recording, &Code::of_app(&[("src/lib.rs", source)]))?.part;
        Ok(part.functions().map(|(_, key, n)| format!("{key}{}", &n.to_string()[8..])).collect())
    }

    #[test]
    fn lines_become_marks_wherever_their_function_has_moved() {
        let lcov = "SF:/ci/src/lib.rs\nFN:1,app::a\nFN:9,app::c\nDA:1,5\nDA:2,5\nDA:3,0\nDA:4,0\nDA:5,5\n\
                    DA:7,5\nDA:9,5\nend_of_record";
        for source in [SOURCE.to_owned(), format!("\n\n{}", SOURCE.replace("fn c", "\nfn c"))] {
            assert_eq!(
                learned(&source, lcov).ok().unwrap(),
                ["a 5 8:0 12:5 13:0 14:5", "b 0", "c 5", "len 0"]
            );
        }
    }

    #[test]
    fn namesakes_and_attribute_macros_are_not_taken_for_moved_code() {
        let source = "impl At<u8> for A { fn at() {} }\nimpl At<u16> for A { fn at() {} }\n\
                      #[wraps]\nfn b() {\n}";
        let lcov = "SF:src/lib.rs\nFN:2,<app::A as app::At<u16>>::at\nFN:3,app::b\n\
                    DA:2,7\nDA:3,1\nDA:4,1\nDA:5,0\nend_of_record";
        let expected = ["<A as At>::at 0", "<A as At>::at #2 7", "b 1 3:0"];
        assert_eq!(learned(source, lcov).ok().unwrap(), expected);
        let folded = "app::b;<app::A as app::At<u16>>::at 2";
        assert_eq!(learned(source, folded).ok().unwrap(), ["b 2"]);
    }

    #[test]
    fn a_sample_counts_once_for_each_function_on_its_stack() {
        let folded = "main;app::a;app::a;b;len 3\nmain;app::a::{{closure}} 2\nmain;other::c 9";
        assert_eq!(learned(SOURCE, folded).ok().unwrap(), ["a 5", "b 3"]);
    }

    #[test]
    fn a_recording_of_something_else_is_refused() {
        for recording in [
            "SF:src/other.rs\nDA:1,1\nend_of_record",
            "SF:src/lib.rs\nFN:1,other::z\nDA:1,1\nend_of_record",
            "SF:src/lib.rs\nDA:100,1\nend_of_record",
            "main;other::a 1",
        ] {
            assert!(matches!(learned(SOURCE, recording), Err(Mismatch::Foreign(_))), "{recording}");
        }
        let idle = learned(SOURCE, "SF:src/lib.rs\nDA:1,0\nend_of_record");
        assert!(matches!(idle, Err(Mismatch::NothingRan)));
    }
}
