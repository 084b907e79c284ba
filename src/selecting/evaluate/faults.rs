//! The fault matrix: which tests reveal which faults, and how often each strikes in real use.

use std::collections::BTreeMap;

use camino::Utf8Path;

use super::sheet::{RowMistake, Sheet};
use crate::error::{Error, Result};
use crate::model::{Suite, TestId, TestName};
use crate::{events, text};

const MATRIX: Sheet<3> = Sheet {
    name: "fault matrix",
    columns: ["fault", "binary", "test"],
    format: "a fault matrix has the header `fault,binary,test`, then a row for each test that reveals a fault",
};
const RATES: Sheet<2> = Sheet {
    name: "table of rates",
    columns: ["fault", "rate"],
    format: "a table of rates has the header `fault,rate`, then a row for each fault",
};
const SEPARATE_ACCENT: &str = "has an accent as a character of its own";

/// For each fault, the tests that reveal it: at least one, in ascending order.
pub type Matrix = Vec<Vec<TestId>>;
/// A [`Matrix`] with each fault under its name.
pub type NamedMatrix = BTreeMap<String, Vec<TestId>>;

/// A fault matrix, arranged for looking up what a test reveals. Faults are numbered from 0.
pub struct Faults {
    by_test: Vec<Vec<usize>>,
    sizes: Vec<usize>,
    /// How often each fault strikes in real use, on any scale, if that is known. The sum is above
    /// 0.
    pub rates: Option<Vec<f64>>,
}

impl Faults {
    pub fn new(matrix: impl IntoIterator<Item = Vec<TestId>>, tests: usize) -> Self {
        let mut faults = Self { by_test: vec![Vec::new(); tests], sizes: Vec::new(), rates: None };
        for (fault, revealing) in matrix.into_iter().enumerate() {
            for test in &revealing {
                faults.by_test[test.index()].push(fault);
            }
            faults.sizes.push(revealing.len());
        }
        faults
    }

    pub fn len(&self) -> usize {
        self.sizes.len()
    }

    /// How many tests reveal each fault.
    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    /// The mean of a `value` of each fault, weighted by their rates. Returns `None` without rates.
    pub fn mean_in_field(&self, value: impl Fn(usize) -> f64) -> Option<f64> {
        let rates = self.rates.as_ref()?;
        let total: f64 = rates.iter().sum();
        Some(rates.iter().enumerate().map(|(fault, rate)| rate / total * value(fault)).sum())
    }

    pub fn revealed_by(&self, test: TestId) -> &[usize] {
        &self.by_test[test.index()]
    }
}

/// Parses `source`, the text of the CSV file at `path`.
pub fn parse(path: &Utf8Path, source: &str, suite: &Suite) -> Result<NamedMatrix> {
    let mut faults = NamedMatrix::new();
    MATRIX.read(path, source, |[fault, binary, test]| {
        faults.entry(fault.to_owned()).or_default().push(find(suite, binary, test)?);
        Ok(())
    })?;
    warn_of_twins(faults.keys());
    Ok(faults.into_iter().map(|(name, tests)| (name, distinct(tests))).collect())
}

/// The rate of each of `faults` in turn, from `source`, the text of the CSV file at `path`.
pub fn rates(path: &Utf8Path, source: &str, faults: &NamedMatrix) -> Result<Vec<f64>> {
    let mut rates = BTreeMap::new();
    RATES.read(path, source, |[fault, written]| {
        let rate = parse_rate(written).ok_or_else(|| RowMistake {
            problem: format!("has the rate `{written}`"),
            hint: "write a number that is not negative, such as 0.25, 25% or 130".to_owned(),
        })?;
        match rates.insert(fault.to_owned(), rate) {
            Some(earlier) if earlier != rate => Err(RowMistake {
                problem: format!("gives `{fault}` a second rate"),
                hint: "keep one row for each fault".to_owned(),
            }),
            _ => Ok(()),
        }
    })?;
    let rate_of = |fault: &String| {
        rates.get(fault).copied().ok_or_else(|| {
            let nearest = text::nearest(fault, rates.keys());
            Error::usage(format!("`{path}` has no rate for the fault `{fault}`"))
                .hint(format!("give it one, or 0 if it never strikes; the nearest are {nearest}"))
        })
    };
    let in_order = faults.keys().map(rate_of).collect::<Result<Vec<_>>>()?;
    rates.retain(|fault, rate| *rate > 0.0 && !faults.contains_key(fault));
    if !rates.is_empty() {
        let lost = text::some_of(rates.keys());
        events::warn(format!(
            "field lateness leaves out these faults, which no test reveals:{lost}"
        ));
    }
    Ok(in_order)
}

/// Parses a number or a percentage. The upper limit keeps the sum of all rates finite.
fn parse_rate(written: &str) -> Option<f64> {
    let (number, scale) = match written.strip_suffix('%') {
        Some(number) => (number, 100.0),
        None => (written, 1.0),
    };
    let number: f64 = number.trim().parse().ok()?;
    (0.0..1e300).contains(&number).then_some(number / scale)
}

/// Names are compared exactly, so one fault that is spelled in two ways counts twice.
fn warn_of_twins<'a>(mut names: impl Iterator<Item = &'a String> + Clone) {
    let mut by_lowercase = BTreeMap::new();
    for name in names.clone() {
        if let Some(twin) = by_lowercase.insert(name.to_lowercase(), name) {
            events::warn(format!(
                "`{twin}` and `{name}` differ only in case, and count as two faults"
            ));
            break;
        }
    }
    let has_joined_accent = |name: &String| name.contains(|c| matches!(c, '\u{c0}'..='\u{24f}'));
    if let Some(name) = names.clone().find(|name| has_separate_accent(name))
        && names.any(has_joined_accent)
    {
        events::warn(format!(
            "the fault `{name}` {SEPARATE_ACCENT}, and others do not; a name that is written in \
             both ways counts as two faults"
        ));
    }
}

fn has_separate_accent(name: &str) -> bool {
    name.contains(|c| matches!(c, '\u{300}'..='\u{36f}'))
}

pub fn distinct(mut tests: Vec<TestId>) -> Vec<TestId> {
    tests.sort_unstable();
    tests.dedup();
    tests
}

fn find(suite: &Suite, binary: &str, test: &str) -> Result<TestId, RowMistake> {
    let name = TestName::new(binary, test);
    suite.find(&name).ok_or_else(|| {
        let known = suite.tests.iter().map(|test| test.name.to_string());
        let hint = if has_separate_accent(test) {
            format!(
                "the name {SEPARATE_ACCENT}, which Rust's do not; save the file in the form NFC"
            )
        } else {
            format!("the nearest are {}", text::nearest(&name.to_string(), known))
        };
        RowMistake { problem: format!("names the test `{name}`, which is not in the store"), hint }
    })
}
