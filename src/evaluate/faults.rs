//! The fault matrix: which tests reveal which faults.

use std::collections::BTreeMap;

use camino::Utf8Path;
use csv::{Position, ReaderBuilder, StringRecord, Trim};

use crate::error::{Error, Result};
use crate::model::{Suite, TestId, TestName};
use crate::{console, text};

const COLUMNS: [&str; 3] = ["fault", "binary", "test"];
const FORMAT: &str = "a fault matrix has the header `fault,binary,test`, then a row for each test that reveals a fault";
const SEPARATE_ACCENT: &str = "has an accent as a character of its own";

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
    let mut records = reader.from_reader(source.as_bytes()).into_records();
    while let Some(row) = records.next() {
        let row = row.map_err(|error| Error::usage(format!("cannot read `{path}`: {error}")))?;
        if row.iter().all(str::is_empty) {
            continue;
        }
        let located = |mistake: Mistake| mistake.in_row(path, source, &row);
        if has_open_quote(source, &row, records.reader().position()) {
            let problem = "opens a double quote that is never closed".to_owned();
            let hint = "close it, and write a double quote inside a cell twice".to_owned();
            return Err(located(Mistake { problem, hint }));
        }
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
    warn_of_twins(faults.keys());
    Ok(faults.into_values().map(distinct).collect())
}

/// Whether a row has swallowed all those below it. `end` is where the reader stands after it.
fn has_open_quote(source: &str, row: &StringRecord, end: &Position) -> bool {
    let written = source.get(start_of(row)..).unwrap_or_default();
    end.byte() as usize == source.len()
        && row.iter().any(|cell| cell.contains(['\r', '\n']))
        && written.matches('"').count() % 2 == 1
}

fn start_of(row: &StringRecord) -> usize {
    row.position().map_or(0, |position| position.byte() as usize)
}

/// Names are compared exactly, so one fault that is spelled in two ways counts twice.
fn warn_of_twins<'a>(names: impl Iterator<Item = &'a String> + Clone) {
    let mut seen = BTreeMap::new();
    let twins =
        names.clone().find_map(|name| Some((seen.insert(name.to_lowercase(), name)?, name)));
    if let Some((one, other)) = twins {
        console::warn(format!(
            "`{one}` and `{other}` differ only in case, and count as two faults"
        ));
    }
    let has_joined_accent = |name: &String| name.contains(|c| matches!(c, '\u{c0}'..='\u{24f}'));
    if let Some(name) = names.clone().find(|name| has_separate_accent(name))
        && names.into_iter().any(has_joined_accent)
    {
        console::warn(format!(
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
            let hint = if has_separate_accent(test) {
                format!(
                    "the name {SEPARATE_ACCENT}, which Rust's do not; save the file in the form NFC"
                )
            } else {
                format!("the nearest are {}", text::nearest(&name.to_string(), known))
            };
            Mistake { problem: format!("names the test `{name}`, which is not in the store"), hint }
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
        let rest = source.get(start_of(row)..).unwrap_or_default().trim_start_matches(['\r', '\n']);
        let start = source.len() - rest.len();
        let end = start + rest.find(['\r', '\n']).unwrap_or(rest.len());
        let number = source[..start].replace("\r\n", "\n").split(['\r', '\n']).count();
        Error::usage(format!("row {number} of the fault matrix {}", self.problem))
            .at(path, source, start..end)
            .hint(self.hint)
    }
}
