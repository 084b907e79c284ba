//! `covrel-usage.json`. docs/usage.md describes it.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const VERSION: u64 = 1;
const HINT: &str = "restore it from version control, or write it again with `cargo covrel learn`";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The version of the format.
    covrel_usage: u64,
    pub parts: Vec<UsagePart>,
}

/// The sum of some recordings of one kind.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct UsagePart {
    pub kind: RecordingKind,
    /// Recordings that were given no weight add up in one part, which weighs 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<f64>,
    /// The counts, by path and then by the function's key.
    pub files: BTreeMap<String, BTreeMap<String, Counts>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RecordingKind {
    /// The part has every function. What has no count did not run.
    Counted,
    /// The part has one count for each function that was seen, and says nothing of the others.
    Sampled,
}

/// A function's counts, written as `DIGEST COUNT MARK:COUNT...` to take one line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Counts {
    pub digest: String,
    /// Each count holds from its mark on. The marks ascend from 0.
    steps: Vec<(usize, u64)>,
}

impl Usage {
    pub fn new(parts: Vec<UsagePart>) -> Self {
        Self { covrel_usage: VERSION, parts }
    }

    /// Reads `source`, the text of the file at `path`.
    pub fn parse(path: &Utf8Path, source: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct VersionOnly {
            covrel_usage: u64,
        }
        let wrong = |problem: &dyn Display| {
            Error::usage(format!("cannot read the usage `{path}`: {problem}")).hint(HINT)
        };
        if source.lines().any(|line| line.starts_with("<<<<<<<")) {
            return Err(wrong(&"it has a merge conflict").hint("keep one side of the whole file"));
        }
        if !source.trim_start().starts_with('{') {
            return Err(wrong(&"it is not JSON")
                .hint("a recording goes to `cargo covrel learn`, which writes this file"));
        }
        // The version is read first, as another one may not parse as ours.
        let VersionOnly { covrel_usage } =
            serde_json::from_str(source).map_err(|error| wrong(&error))?;
        if covrel_usage != VERSION {
            return Err(wrong(&format!(
                "this release reads version {VERSION}, not {covrel_usage}"
            )));
        }
        let usage: Self = serde_json::from_str(source).map_err(|error| wrong(&error))?;
        if !usage.parts.iter().all(|part| is_weight(part.weight())) {
            return Err(wrong(&"a weight is not above 0"));
        }
        if usage.parts.iter().all(|part| part.functions().all(|(.., counts)| !counts.is_used())) {
            return Err(wrong(&"it holds no use"));
        }
        Ok(usage)
    }
}

/// Whether a number can be a weight. The upper limit keeps the sum of all weights finite.
pub fn is_weight(number: f64) -> bool {
    number > 0.0 && number < 1e300
}

impl UsagePart {
    pub fn weight(&self) -> f64 {
        self.weight.unwrap_or(1.0)
    }

    /// The counts of each function, with its path and its key.
    pub fn functions(&self) -> impl Iterator<Item = (&str, &str, &Counts)> {
        self.files.iter().flat_map(|(path, functions)| {
            functions.iter().map(move |(key, counts)| (path.as_str(), key.as_str(), counts))
        })
    }
}

impl Counts {
    /// `counts` has the count of each of the function's marks.
    pub fn new(digest: &str, counts: impl IntoIterator<Item = u64>) -> Self {
        let mut steps: Vec<_> = counts.into_iter().enumerate().collect();
        steps.dedup_by_key(|(_, count)| *count);
        if steps.is_empty() {
            steps.push((0, 0));
        }
        Self { digest: digest.to_owned(), steps }
    }

    pub fn at(&self, mark: usize) -> u64 {
        let begun = self.steps.partition_point(|&(first, _)| first <= mark);
        let (_, count) = self.steps[begun - 1];
        count
    }

    /// How often the function is called. Only an item that is no function starts with a 0.
    pub fn entry(&self) -> u64 {
        self.steps.iter().map(|&(_, count)| count).find(|&count| count > 0).unwrap_or(0)
    }

    pub fn is_used(&self) -> bool {
        self.entry() > 0
    }

    /// Adds the counts of a function with the same digest.
    pub fn add(&mut self, other: &Self) {
        let mut marks: Vec<_> =
            self.steps.iter().chain(&other.steps).map(|&(mark, _)| mark).collect();
        marks.sort_unstable();
        let sums =
            marks.into_iter().map(|mark| (mark, self.at(mark).saturating_add(other.at(mark))));
        self.steps = sums.collect();
        self.steps.dedup_by_key(|(_, count)| *count);
    }
}

impl Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.digest.is_empty() { "-" } else { &self.digest }, self.at(0))?;
        self.steps[1..].iter().try_for_each(|(mark, count)| write!(f, " {mark}:{count}"))
    }
}

impl From<Counts> for String {
    fn from(counts: Counts) -> Self {
        counts.to_string()
    }
}

impl TryFrom<String> for Counts {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = || {
            let mut words = text.split_whitespace();
            let digest = words.next()?.trim_start_matches('-').to_owned();
            let mut steps = vec![(0, words.next()?.parse().ok()?)];
            for word in words {
                let (mark, count) = word.split_once(':')?;
                steps.push((mark.parse().ok()?, count.parse().ok()?));
            }
            steps.is_sorted_by(|a, b| a.0 < b.0).then_some(Self { digest, steps })
        };
        parse().ok_or("a function's counts are damaged")
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn counts_add_mark_by_mark_and_survive_as_text(pairs in vec((0..3u64, 0..3u64), 1..12)) {
            let mut sum = Counts::new("d", pairs.iter().map(|pair| pair.0));
            sum.add(&Counts::new("d", pairs.iter().map(|pair| pair.1)));
            prop_assert_eq!(&sum, &Counts::new("d", pairs.iter().map(|(a, b)| a + b)));
            prop_assert_eq!(Counts::try_from(sum.to_string()), Ok(sum));
        }
    }

    #[test]
    fn a_damaged_file_is_refused_with_its_cause() {
        let file = |weight, counts| {
            let part =
                format!(r#""kind":"counted","weight":{weight},"files":{{"a":{{"f":"{counts}"}}}}"#);
            format!(r#"{{"covrel_usage":1,"parts":[{{{part}}}]}}"#)
        };
        assert!(Usage::parse("u".into(), &file(2, "d 1 4:0")).is_ok());
        for (source, cause) in [
            (file(0, "d 1"), "a weight is not above 0"),
            (file(1, "d 0"), "it holds no use"),
            (file(1, "d 1 4:0 4:1"), "a function's counts are damaged"),
            (r#"{"covrel_usage":2}"#.into(), "this release reads version 1, not 2"),
            ("{\n<<<<<<< HEAD\n".into(), "it has a merge conflict"),
            ("SF:a.rs".into(), "it is not JSON"),
        ] {
            let message = Usage::parse("u".into(), &source).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
