//! The fault matrix: which tests reveal which faults.

use std::collections::BTreeMap;

use camino::Utf8Path;
use csv::{ReaderBuilder, StringRecord, Trim};

use crate::error::{Error, Result};
use crate::model::{Suite, TestId, TestName};
use crate::text;

const COLUMNS: [&str; 3] = ["fault", "binary", "test"];
const FORMAT: &str = "a fault matrix has the header `fault,binary,test`, then a row for each test that reveals a fault";

/// For each fault, the tests that reveal it: at least one, in ascending order.
pub type Matrix = Vec<Vec<TestId>>;

/// A matrix, turned for looking up tests. Faults are numbered from 0.
pub struct Faults {
    by_test: Vec<Vec<usize>>,
    sizes: Vec<usize>,
}

impl Faults {
    pub fn new(matrix: impl IntoIterator<Item = Vec<TestId>>, tests: usize) -> Self {
        let mut faults = Self { by_test: vec![Vec::new(); tests], sizes: Vec::new() };
        for revealing in matrix {
            revealing.iter().for_each(|test| faults.by_test[test.index()].push(faults.sizes.len()));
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

    pub fn revealed_by(&self, test: TestId) -> &[usize] {
        &self.by_test[test.index()]
    }
}

/// Parses `source`, the text of the CSV file at `path`.
pub fn parse(path: &Utf8Path, source: &str, suite: &Suite) -> Result<Matrix> {
    let mut reader = ReaderBuilder::new();
    let reader = reader.has_headers(false).flexible(true).trim(Trim::All);
    let mut header = None;
    let mut faults: BTreeMap<String, Vec<TestId>> = BTreeMap::new();
    for row in reader.from_reader(source.as_bytes()).records() {
        let row = row.map_err(|error| Error::usage(format!("cannot read `{path}`: {error}")))?;
        if row.iter().all(str::is_empty) {
            continue;
        }
        let located = |mistake: Mistake| mistake.in_row(path, source, &row);
        match &header {
            None => header = Some(Header::new(&row).map_err(located)?),
            Some(header) => {
                let (fault, test) = header.read(&row, suite).map_err(located)?;
                faults.entry(fault.to_owned()).or_default().push(test);
            }
        }
    }
    if faults.is_empty() {
        let lack = if header.is_some() { "has no row after its header" } else { "is empty" };
        return Err(Error::usage(format!("the fault matrix `{path}` {lack}")).hint(FORMAT));
    }
    Ok(faults.into_values().map(distinct).collect())
}

pub fn distinct(mut tests: Vec<TestId>) -> Vec<TestId> {
    tests.sort_unstable();
    tests.dedup();
    tests
}

struct Header {
    /// Where each of [`COLUMNS`] is.
    places: [usize; 3],
    width: usize,
}

impl Header {
    fn new(row: &StringRecord) -> Result<Self, Mistake> {
        let mut places = [0; 3];
        for (place, column) in places.iter_mut().zip(COLUMNS) {
            let mut named = (0..row.len()).filter(|&at| row[at].eq_ignore_ascii_case(column));
            *place = match (named.next(), named.next()) {
                (Some(place), None) => place,
                (Some(_), Some(_)) => {
                    return Err(Mistake::new(format!("has two columns `{column}`")));
                }
                (None, _) if row.as_slice().contains([';', '\t']) => {
                    let found = if row.as_slice().contains(';') { "semicolons" } else { "tabs" };
                    let hint = "save it as CSV with commas between the columns".to_owned();
                    return Err(Mistake { problem: format!("is separated by {found}"), hint });
                }
                (None, _) => {
                    return Err(Mistake::new(format!(
                        "should be the header, but has no column `{column}`"
                    )));
                }
            };
        }
        Ok(Self { places, width: row.len() })
    }

    fn read<'a>(&self, row: &'a StringRecord, suite: &Suite) -> Result<(&'a str, TestId), Mistake> {
        if row.iter().skip(self.width).any(|cell| !cell.is_empty()) {
            let hint = "put double quotes around a name that has a comma".to_owned();
            return Err(Mistake { problem: "has more cells than the header".to_owned(), hint });
        }
        let cells @ [fault, binary, test] = self.places.map(|at| row.get(at).unwrap_or_default());
        if let Some(empty) = cells.iter().position(|cell| cell.is_empty()) {
            return Err(Mistake::new(format!("has no `{}`", COLUMNS[empty])));
        }
        let name = TestName::new(binary, test);
        let test = suite.find(&name).ok_or_else(|| {
            let known = suite.tests.iter().map(|test| test.name.to_string());
            Mistake {
                problem: format!("names the test `{name}`, which is not in the store"),
                hint: format!("the nearest are {}", text::nearest(&name.to_string(), known)),
            }
        })?;
        Ok((fault, test))
    }
}

struct Mistake {
    /// What is wrong with the row, as the rest of a sentence.
    problem: String,
    hint: String,
}

impl Mistake {
    fn new(problem: String) -> Self {
        Self { problem, hint: FORMAT.to_owned() }
    }

    fn in_row(self, path: &Utf8Path, source: &str, row: &StringRecord) -> Error {
        // A row's position is before the line ends that the reader skips to reach it.
        let skipped = row.position().map_or(0, |position| position.byte() as usize);
        let rest = source.get(skipped..).unwrap_or_default().trim_start_matches(['\r', '\n']);
        let start = source.len() - rest.len();
        let end = start + rest.find(['\r', '\n']).unwrap_or(rest.len());
        let number = source[..start].replace("\r\n", "\n").split(['\r', '\n']).count();
        Error::usage(format!("row {number} of the fault matrix {}", self.problem))
            .at(path, source, start..end)
            .hint(self.hint)
    }
}
