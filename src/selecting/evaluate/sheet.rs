//! CSV files with named columns, and errors that point at a row.

use camino::Utf8Path;
use csv::{Position, ReaderBuilder, StringRecord, StringRecordsIntoIter, Trim};

use crate::error::{Error, Result};

/// Spreadsheets use each of these, by language and by format.
const SEPARATORS: [u8; 3] = *b",;\t";
/// The header must be among this many rows from the top.
const LOWEST_HEADER: usize = 20;

/// A kind of file. Its columns may come in any order, among others.
pub struct Sheet<const N: usize> {
    pub name: &'static str,
    pub columns: [&'static str; N],
    /// A hint that says what it looks like.
    pub format: &'static str,
}

struct Header<const N: usize> {
    /// Where each of the columns is.
    places: [usize; N],
    width: usize,
}

impl<const N: usize> Sheet<N> {
    /// Calls `each` with the cells of every row of `source`, the text of the file at `path`. There
    /// is at least one row, and no cell is empty.
    pub fn read(
        &self,
        path: &Utf8Path,
        source: &str,
        mut each: impl FnMut([&str; N]) -> Result<(), RowMistake>,
    ) -> Result<()> {
        let mut header = None;
        let mut has_rows = false;
        let (separator, above) = self.find_header(source).unwrap_or((b',', 0));
        let mut records = rows(source, separator);
        records.by_ref().take(above).for_each(drop);
        while let Some(row) = records.next() {
            let row =
                row.map_err(|error| Error::usage(format!("cannot read `{path}`: {error}")))?;
            if row.iter().all(str::is_empty) {
                continue;
            }
            let located = |mistake: RowMistake| mistake.in_row(self.name, path, source, &row);
            if has_open_quote(source, &row, records.reader().position()) {
                let problem = "opens a double quote that is never closed".to_owned();
                let hint = "close it, and write a double quote inside a cell twice".to_owned();
                return Err(located(RowMistake { problem, hint }));
            }
            match &header {
                None => header = Some(self.header(&row).map_err(located)?),
                Some(header) => {
                    self.cells(header, &row).and_then(&mut each).map_err(located)?;
                    has_rows = true;
                }
            }
        }
        if !has_rows {
            let lack = if header.is_some() { "has no row after its header" } else { "is empty" };
            return Err(
                Error::usage(format!("the {} `{path}` {lack}", self.name)).hint(self.format)
            );
        }
        Ok(())
    }

    /// Finds the separator with which a row is the header, and how many rows, such as a title, are
    /// above it.
    fn find_header(&self, source: &str) -> Option<(u8, usize)> {
        let is_header = |row: csv::Result<_>| row.is_ok_and(|row| self.header(&row).is_ok());
        SEPARATORS
            .into_iter()
            .filter_map(|separator| {
                let above = rows(source, separator).take(LOWEST_HEADER).position(is_header)?;
                Some((separator, above))
            })
            .min_by_key(|&(_, above)| above)
    }

    fn header(&self, row: &StringRecord) -> Result<Header<N>, RowMistake> {
        let mut places = [0; N];
        for (place, column) in places.iter_mut().zip(self.columns) {
            let mut named = (0..row.len()).filter(|&at| row[at].eq_ignore_ascii_case(column));
            *place = match (named.next(), named.next()) {
                (Some(place), None) => place,
                (Some(_), Some(_)) => {
                    return Err(self.mistake(format!("has two columns `{column}`")));
                }
                (None, _) => {
                    let problem = format!("should be the header, but has no column `{column}`");
                    return Err(self.mistake(problem));
                }
            };
        }
        Ok(Header { places, width: row.len() })
    }

    fn cells<'a>(
        &self,
        header: &Header<N>,
        row: &'a StringRecord,
    ) -> Result<[&'a str; N], RowMistake> {
        if row.iter().skip(header.width).any(|cell| !cell.is_empty()) {
            let hint = "put double quotes around a name that has a comma".to_owned();
            return Err(RowMistake { problem: "has more cells than the header".to_owned(), hint });
        }
        let cells = header.places.map(|at| row.get(at).unwrap_or_default());
        match cells.iter().position(|cell| cell.is_empty()) {
            Some(empty) => Err(self.mistake(format!("has no `{}`", self.columns[empty]))),
            None => Ok(cells),
        }
    }

    fn mistake(&self, problem: String) -> RowMistake {
        RowMistake { problem, hint: self.format.to_owned() }
    }
}

fn rows(source: &str, separator: u8) -> StringRecordsIntoIter<&[u8]> {
    let mut reader = ReaderBuilder::new();
    reader.has_headers(false).flexible(true).trim(Trim::All).delimiter(separator);
    reader.from_reader(source.as_bytes()).into_records()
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

pub struct RowMistake {
    /// What is wrong with the row, as the rest of a sentence.
    pub problem: String,
    pub hint: String,
}

impl RowMistake {
    fn in_row(self, sheet: &str, path: &Utf8Path, source: &str, row: &StringRecord) -> Error {
        // A row's position is before the line ends that the reader skips to reach it.
        let rest = source.get(start_of(row)..).unwrap_or_default().trim_start_matches(['\r', '\n']);
        let start = source.len() - rest.len();
        let end = start + rest.find(['\r', '\n']).unwrap_or(rest.len());
        let number = source[..start].replace("\r\n", "\n").split(['\r', '\n']).count();
        Error::usage(format!("row {number} of the {sheet} {}", self.problem))
            .at(path, source, start..end)
            .hint(self.hint)
    }
}
