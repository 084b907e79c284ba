//! What rustdoc prints when it runs doctests one at a time.

use std::collections::BTreeMap;

#[derive(Debug, PartialEq)]
pub enum Ending<'a> {
    Passed,
    Ignored,
    /// Holds rustdoc's message.
    Failed(&'a str),
}

/// One doctest. Those that a macro makes can share a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case<'a> {
    pub label: &'a str,
    /// How many earlier doctests have the same label.
    twins: usize,
}

/// The doctest that has begun and not ended.
pub fn running(log: &str) -> Option<Case<'_>> {
    let (before, last) = log.rsplit_once('\n')?;
    let current = label(last.strip_prefix("test ")?.strip_suffix(" ... ")?);
    let earlier = before.lines().filter_map(result);
    let twins = earlier.filter(|&(label, _)| label == current).count();
    Some(Case { label: current, twins })
}

/// Splits a line such as `test LABEL ... ok` into the label and the outcome.
fn result(line: &str) -> Option<(&str, &str)> {
    let (shown, word) = line.strip_prefix("test ")?.split_once(" ... ")?;
    Some((label(shown), word))
}

/// Removes the mode that can follow a label, as in `src/lib.rs - f (line 3) - should panic`.
fn label(shown: &str) -> &str {
    match shown.rfind(") - ") {
        Some(end) if !shown.ends_with(')') => &shown[..=end],
        _ => shown,
    }
}

/// `None` if the log does not account for every doctest that it announces.
pub fn endings(log: &str) -> Option<BTreeMap<Case<'_>, Ending<'_>>> {
    let mut endings = BTreeMap::new();
    let mut lines = log.lines();
    let mut has_begun = false;
    let announced = |line: &str| line.strip_prefix("running ")?.split(' ').next()?.parse().ok();
    while let Some(count) = lines.find_map(announced) {
        has_begun = true;
        for _ in 0..count {
            let (label, word) = result(lines.next()?)?;
            let ending = match word.split(',').next()? {
                "ok" => Ending::Passed,
                "ignored" => Ending::Ignored,
                "FAILED" => Ending::Failed(complaint(log, label)),
                _ => return None,
            };
            let free =
                (0..).map(|twins| Case { label, twins }).find(|case| !endings.contains_key(case));
            endings.insert(free?, ending);
        }
    }
    has_begun.then_some(endings)
}

fn complaint<'a>(log: &'a str, label: &str) -> &'a str {
    let (_, rest) = log.split_once(&format!("---- {label} stdout ----\n")).unwrap_or_default();
    let ends = ["\n---- ", "\nfailures:\n"].into_iter().filter_map(|end| rest.find(end));
    rest[..ends.min().unwrap_or(rest.len())].trim_end()
}

/// Names each doctest by its file and item, so that the name survives an edit above it. An item's second
/// and later doctests also get a number, as in `a.rs - f #2`.
pub fn names<'a>(cases: impl Iterator<Item = Case<'a>>) -> BTreeMap<String, Case<'a>> {
    let mut placed = Vec::new();
    for case in cases {
        let (item, line) = case.label.rsplit_once(" (line ").unwrap_or((case.label, ""));
        let line = line.trim_end_matches(')').parse::<u32>().ok();
        placed.push((item.trim_end_matches(" -"), line, case));
    }
    placed.sort_unstable();

    let mut names = BTreeMap::new();
    for of_one_item in placed.chunk_by(|a, b| a.0 == b.0) {
        for (&(item, _, case), number) in of_one_item.iter().zip(1..) {
            let name = if number == 1 { item.to_owned() } else { format!("{item} #{number}") };
            names.insert(name, case);
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = "\nrunning 2 tests
test a.md - (line 2) ... ignored, slow
test a.rs - f (line 10) - should panic ... FAILED

failures:

---- a.rs - f (line 10) stdout ----
did not panic

failures:
    a.rs - f (line 10)

running 1 test
test a.rs - f (line 9) - compile fail ... ";

    #[test]
    fn a_log_is_read_whole_or_not_at_all() {
        assert_eq!(running(LOG), Some(Case { label: "a.rs - f (line 9)", twins: 0 }));
        assert_eq!(endings(LOG), None);
        assert_eq!(endings("error: expected item"), None);
        let log = format!("{LOG}ok\n");
        let endings = endings(&log).unwrap();
        let named = names(endings.keys().copied()).into_iter();
        let named: Vec<_> =
            named.map(|(name, case)| format!("{name}: {:?}", endings[&case])).collect();
        let expected =
            ["a.md: Ignored", "a.rs - f: Passed", r#"a.rs - f #2: Failed("did not panic")"#];
        assert_eq!(running(&log), None);
        assert_eq!(named, expected);
    }
}
