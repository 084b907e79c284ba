//! From a recording to a part of the usage: its counts, by function and mark.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::code::Code;
use super::file::{Counts, RecordingKind, UsagePart};
use super::outline::{MarkedFile, SourceFunction};
use super::recording::{CountedFile, Recording, Stacks};
use super::symbols::{FunctionIndex, SymbolName};
use super::{paths, samples};
use crate::model::Span;
use crate::text;

/// What one recording has taught.
pub struct LearnedPart {
    pub part: UsagePart,
    /// How much of the recording was found in the code, in words for the user.
    pub matched: String,
    /// Files whose functions were elsewhere when they were recorded.
    pub shifted: Vec<String>,
    /// Frames that may be ours, and were given to no function.
    pub unclear: Vec<String>,
}

/// What keeps a recording from teaching anything.
pub enum Mismatch {
    /// It is of other code. These are some of the paths or functions that it has instead of ours.
    Foreign(Vec<String>),
    /// None of its frames is surely ours, and these may be.
    Unclear(Vec<String>),
    NothingRan,
}

pub fn learn(recording: &Recording, code: &Code) -> Result<LearnedPart, Mismatch> {
    match recording {
        Recording::Counted(files) => counted(files, code),
        Recording::Sampled(stacks) => sampled(stacks, code),
    }
}

fn counted(recorded: &BTreeMap<String, CountedFile>, code: &Code) -> Result<LearnedPart, Mismatch> {
    let index = FunctionIndex::new(code);
    let mut by_mark = BTreeMap::<&str, Vec<u64>>::new();
    let mut shifted = Vec::new();
    // For each file that is ours, how many of its lines ran.
    let mut found = Vec::new();
    for (written, path) in paths::resolve(recorded.keys().map(String::as_str), code) {
        let file = &recorded[written];
        let outline = &code.files[path];
        let Some(shifts) = shifts(file, path, outline, &index) else { continue };
        let Some(counts) = marks(file, outline, &shifts) else { continue };
        if shifts.0.values().any(|&by| by != Some(0)) {
            shifted.push(path.to_owned());
        }
        found.push(lines_run(file).into_iter().filter(|&line| shifts.of(line).is_some()).count());
        let sums = by_mark.entry(path).or_insert_with(|| vec![0; counts.len()]);
        for (sum, count) in sums.iter_mut().zip(counts) {
            *sum = sum.saturating_add(count);
        }
    }
    if found.is_empty() {
        return Err(Mismatch::Foreign(recorded.keys().cloned().collect()));
    }
    let mut part = UsagePart { kind: RecordingKind::Counted, weight: None, files: BTreeMap::new() };
    for (id, function) in code.functions() {
        let path = id.path;
        let counts = match by_mark.get(path) {
            Some(sums) => {
                Counts::new(&function.digest, function.marks.iter().map(|&mark| sums[mark]))
            }
            None => Counts::new(&function.digest, []),
        };
        // A type or a constant cannot run, and would only make the file longer.
        if counts.is_used() || !function.name.is_empty() || function.digest.is_empty() {
            part.files.entry(path.to_owned()).or_default().insert(function.key.clone(), counts);
        }
    }
    if !part.functions().any(|(.., counts)| counts.is_used()) {
        return Err(Mismatch::NothingRan);
    }
    let run = recorded.values().map(|file| lines_run(file).len());
    let run: Vec<_> = run.filter(|&lines| lines > 0).collect();
    let matched = format!(
        "{} of the {} that ran, in {} of {}",
        found.iter().sum::<usize>(),
        text::count(run.iter().sum(), "line"),
        found.iter().filter(|&&lines| lines > 0).count(),
        text::count(run.len(), "file")
    );
    Ok(LearnedPart { part, matched, shifted, unclear: Vec::new() })
}

fn lines_run(file: &CountedFile) -> FxHashSet<u32> {
    let run = file.counts.iter().filter(|(_, count)| **count > 0);
    run.map(|(span, _)| span.start.line).collect()
}

/// How far each function has moved down since it was recorded, by the line on which it started
/// then. The shift is `None` if the function is gone, or cannot be told from another.
struct Shifts(BTreeMap<u32, Option<i64>>);

impl Shifts {
    /// The shift of the function that a recorded line is in.
    fn of(&self, line: u32) -> Option<i64> {
        self.0.range(..=line).next_back().map_or(Some(0), |(_, &by)| by)
    }
}

/// Works out how a file's functions have moved. Returns `None` if none of the recorded ones is
/// known here.
fn shifts(
    file: &CountedFile,
    path: &str,
    outline: &MarkedFile,
    index: &FunctionIndex<'_>,
) -> Option<Shifts> {
    let mut shifts = BTreeMap::new();
    // For each function that is found by its name, the lines on which it was recorded.
    let mut found = BTreeMap::<usize, BTreeSet<u32>>::new();
    // The line of each function that is not found, and whether another one starts there now.
    let mut lost = Vec::new();
    let mut is_familiar = file.functions.is_empty();
    for &(line, ref symbol) in &file.functions {
        let name = SymbolName::of(symbol);
        let here = outline.function_at(Span::line(line));
        // A macro can make a function of any name, and a file that is known by line has no names.
        let may_be_any = |function: &SourceFunction| {
            function.name.is_empty() || function.key.contains("macro_rules ")
        };
        let is_in_macro = here.is_some_and(|function| may_be_any(&outline.functions[function]));
        is_familiar |= is_in_macro || index.named(&name.last).iter().any(|id| id.path == path);
        if name.is_closure || name.last.starts_with('{') {
            continue;
        }
        let starting_here = here
            .filter(|&function| outline.first_line(function) == Some(line))
            .map(|function| &outline.functions[function]);
        match index.find_in(path, &name) {
            Some(id) => {
                found.entry(id.index).or_default().insert(line);
            }
            None if starting_here.is_some_and(|function| function.name == name.last) => {
                shifts.insert(line, Some(0));
            }
            None => {
                let is_replaced = !is_in_macro
                    && starting_here.is_some_and(|other| other.rewritten_head.is_none());
                lost.push((line, is_replaced));
            }
        }
    }
    for (function, lines) in found {
        let now = outline.first_line(function)?;
        let first = *lines.first()?;
        let head = outline.functions[function].rewritten_head.as_ref();
        if lines.contains(&now) {
            shifts.insert(now, Some(0));
        } else if head.is_some_and(|head| head.contains(&first)) {
            shifts.insert(first, Some(0));
        } else {
            shifts.entry(first).or_insert(Some(i64::from(now) - i64::from(first)));
        }
    }
    // In a file that is as it was, a function that we do not find was made by a macro. Otherwise its
    // counts must not go to whatever has taken its place.
    let has_moved = shifts.values().any(|&by| by != Some(0));
    for (line, is_replaced) in lost {
        if has_moved || is_replaced {
            shifts.entry(line).or_insert(None);
        }
    }
    is_familiar.then_some(Shifts(shifts))
}

/// The count of each mark. Returns `None` if most of the places that ran hold no code here.
fn marks(file: &CountedFile, outline: &MarkedFile, shifts: &Shifts) -> Option<Vec<u64>> {
    let mut counts = vec![None; outline.marks.len()];
    let mut astray = 0;
    for (&(mut span), &count) in &file.counts {
        let Some(by) = shifts.of(span.start.line) else { continue };
        for line in [&mut span.start.line, &mut span.end.line] {
            *line = u32::try_from(i64::from(*line) + by).unwrap_or(0);
        }
        let marks = outline.marks_in(span);
        if marks.is_empty() && count > 0 {
            astray += 1;
        }
        for mark in marks {
            // A span without marks borrows one from an earlier line, which keeps its own count.
            if span.lines().contains(&outline.marks[mark].at.line) {
                counts[mark] = counts[mark].max(Some(count));
            }
        }
    }
    let spans_run = file.counts.values().filter(|&&count| count > 0).count();
    if 2 * astray > spans_run {
        return None;
    }

    // A keyword or a pattern is in no region. It goes with what follows on its line, or else with
    // what came before there, so that no line seems to have run more often than it did.
    let place = |mark: usize| (outline.marks[mark].function, outline.marks[mark].at.line);
    let follows_on_line = |&mark: &usize| place(mark) == place(mark - 1);
    for mark in (1..counts.len()).rev().filter(follows_on_line) {
        counts[mark - 1] = counts[mark - 1].or(counts[mark]);
    }
    for mark in (1..counts.len()).filter(follows_on_line) {
        counts[mark] = counts[mark].or(counts[mark - 1]);
    }
    Some(counts.into_iter().map(Option::unwrap_or_default).collect())
}

fn sampled(stacks: &Stacks, code: &Code) -> Result<LearnedPart, Mismatch> {
    let tally = samples::tally(stacks, code);
    let unclear: Vec<_> = tally.unclear.into_iter().collect();
    if tally.total == 0 {
        return Err(Mismatch::NothingRan);
    }
    if tally.counts.is_empty() {
        if !unclear.is_empty() {
            return Err(Mismatch::Unclear(unclear));
        }
        let names: BTreeSet<_> = stacks.frames.iter().map(|frame| frame.symbol.clone()).collect();
        return Err(Mismatch::Foreign(names.into_iter().collect()));
    }
    let share = text::percent(tally.matched as f64 / tally.total as f64);
    let matched =
        format!("{share} of the samples, in {}", text::count(tally.counts.len(), "function"));
    let mut part = UsagePart { kind: RecordingKind::Sampled, weight: None, files: BTreeMap::new() };
    for (id, count) in tally.counts {
        let function = code.function(id);
        let file = part.files.entry(id.path.to_owned()).or_default();
        file.insert(function.key.clone(), Counts::new(&function.digest, [count]));
    }
    Ok(LearnedPart { part, matched, shifted: Vec::new(), unclear })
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
    fn counts_follow_functions_that_have_changed_places() {
        let free = "#[inline] fn cold() {}\n#[inline] fn hot() {}";
        let methods = "impl B { fn parse() {} }\nimpl A { fn parse() {} }";
        for (source, functions, expected) in [
            (free, "FNL:0,1,1\nFNA:0,9,app::hot\nFNL:1,2\nFNA:1,0,app::cold", ["cold 0", "hot 9"]),
            (free, "FN:1,hot\nFN:2,cold", ["cold 0", "hot 9"]),
            (methods, "FN:1,<app::A>::parse\nFN:2,<app::B>::parse", ["A::parse 9", "B::parse 0"]),
            (methods, "FN:1,A::parse\nFN:2,B::parse", ["A::parse 9", "B::parse 0"]),
        ] {
            let lcov = format!("SF:src/lib.rs\n{functions}\nDA:1,9\nDA:2,0\nend_of_record");
            assert_eq!(learned(source, &lcov).ok().unwrap(), expected, "{functions}");
        }
    }

    #[test]
    fn the_counts_of_a_function_that_is_gone_go_to_no_other() {
        let lcov = "SF:src/lib.rs\nFN:1,app::a\nFN:2,app::gone\nFN:3,app::b\n\
                    DA:1,1\nDA:2,9\nDA:3,0\nend_of_record";
        assert_eq!(learned("fn a() {}\nfn b() {}", lcov).ok().unwrap(), ["a 1", "b 0"]);
        let replaced = learned("fn a() {}\nfn new() {}\nfn b() {}", lcov);
        assert_eq!(replaced.ok().unwrap(), ["a 1", "b 0", "new 0"]);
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
