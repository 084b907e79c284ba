//! Folded stacks, as flame graph tools take them: `outer;inner COUNT` on each line.

use rustc_hash::FxHashMap;

use super::{Frame, LineMistake, Stacks, count};

pub fn is_stack(line: &str) -> bool {
    split(line).is_some()
}

fn split(line: &str) -> Option<(&str, u64)> {
    let (stack, number) = line.rsplit_once(char::is_whitespace)?;
    if number.starts_with('-') {
        return None;
    }
    Some((stack.trim_end(), count(number)?))
}

pub fn read<'a>(lines: impl Iterator<Item = (&'a str, usize)>) -> Result<Stacks, LineMistake> {
    let mut stacks = Stacks::default();
    let mut known = FxHashMap::default();
    for (text, line) in lines {
        let (stack, count) = split(text).ok_or(LineMistake {
            line,
            problem: "expected a stack and its count, as in `main;app::parse 12`",
            hint: "`learn` reads lcov, .profraw, .profdata, pprof and folded stacks, \
                   which `perf script | inferno-collapse-perf` writes",
        })?;
        // The `;` of `[u8; 4]` is part of a name.
        let mut depth = 0usize;
        let frames = stack.split(|c| {
            depth = match c {
                '[' => depth + 1,
                ']' => depth.saturating_sub(1),
                _ => depth,
            };
            c == ';' && depth == 0
        });
        let frames = frames.map(|symbol| {
            *known.entry(symbol).or_insert_with(|| {
                stacks.frames.push(Frame { symbol: symbol.trim().to_owned(), place: None });
                stacks.frames.len() - 1
            })
        });
        stacks.samples.push((frames.collect(), count));
    }
    Ok(stacks)
}
