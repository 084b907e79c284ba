//! Spectra as JSON Lines: a header that lists the entities, then a line for each test.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::{self, BufRead, Read, Write};

use nextest_metadata::RustBinaryId;
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::model::{
    Binary, Collection, Coverage, Entity, EntityId, EntityKind, Origin, Outcome, Spectrum, Suite,
    Test, TestName,
};
use crate::{events, limits, text};

const VERSION: u64 = 1;
const HEADER_HINT: &str =
    r#"the first line is {"covrel_spectra":1,"entity":"line","entities":["src/lib.rs:1",...]}"#;
const ROW_HINT: &str =
    r#"a test's line is {"binary":"app","test":"parses","covered":[0,2],"counts":[1,7]}"#;

#[derive(Serialize, Deserialize)]
struct Header<'a> {
    covrel_spectra: u64,
    entity: EntityKind,
    entities: Cow<'a, [Entity]>,
    #[serde(default)]
    binaries: BTreeMap<RustBinaryId, Binary>,
    #[serde(default)]
    packages: BTreeMap<String, Vec<String>>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    binary: String,
    test: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<Outcome>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unknown: bool,
    covered: Vec<usize>,
    counts: Option<Vec<u64>>,
}

pub fn write(suite: &Suite, coverage: &Coverage, out: &mut dyn Write) -> io::Result<()> {
    let header = Header {
        covrel_spectra: VERSION,
        entity: coverage.kind,
        entities: Cow::Borrowed(&coverage.entities),
        binaries: suite.binaries.clone(),
        packages: suite.packages.clone(),
    };
    writeln!(out, "{}", serde_json::to_string(&header)?)?;
    for (test, spectrum) in suite.tests.iter().zip(&coverage.spectra) {
        let pairs = spectrum.iter().flat_map(Spectrum::counts);
        let (covered, counts) = pairs.map(|(entity, count)| (entity.index(), count)).unzip();
        let row = Row {
            binary: test.name.binary.to_string(),
            test: test.name.test.clone(),
            seconds: test.seconds,
            outcome: test.outcome,
            unknown: spectrum.is_none(),
            covered,
            counts: Some(counts),
        };
        writeln!(out, "{}", serde_json::to_string(&row)?)?;
    }
    Ok(())
}

/// Reads spectra from `input`, which messages call `origin`.
pub fn read(origin: &str, input: impl BufRead) -> Result<Collection> {
    let mut lines = LineReader { origin, input, number: 0, ignored_keys: BTreeSet::new() };
    let Some(header) = lines.next::<Header>(HEADER_HINT)? else {
        return Err(Error::usage(format!("{origin} holds no spectra")).hint(HEADER_HINT));
    };
    header.check().map_err(|problem| lines.error(problem).hint(HEADER_HINT))?;

    let mut rows = BTreeMap::new();
    while let Some(row) = lines.next::<Row>(ROW_HINT)? {
        let spectrum = row
            .check(header.entities.len())
            .map_err(|problem| lines.error(problem).hint(ROW_HINT))?;
        let name = TestName::new(&row.binary, &row.test);
        let test = Test { seconds: row.seconds, outcome: row.outcome, ..Test::new(name.clone()) };
        if let Some((test, ..)) = rows.insert(name, (test, spectrum)) {
            let error = lines.error(format!("the test `{}` comes a second time", test.name));
            return Err(error.hint("keep one line for each test"));
        }
        if rows.len() > limits::TESTS {
            let error = lines.error(format!("there are more than {} tests", limits::TESTS));
            return Err(error.hint("import a part of the suite"));
        }
    }
    for key in lines.ignored_keys {
        events::warn(format!("{origin}: the key `{key}` is unknown and was ignored"));
    }

    let (tests, spectra) = rows.into_values().unzip();
    Ok(Collection {
        origin: Origin::Imported,
        source: None,
        suite: Suite::new(tests, header.binaries, header.packages),
        coverage: vec![Coverage {
            kind: header.entity,
            entities: header.entities.into_owned(),
            spectra,
        }],
    })
}

struct LineReader<'a, R> {
    origin: &'a str,
    input: R,
    number: usize,
    ignored_keys: BTreeSet<String>,
}

impl<R: BufRead> LineReader<'_, R> {
    /// Parses the next line that is not blank.
    fn next<T: DeserializeOwned>(&mut self, hint: &str) -> Result<Option<T>> {
        let mut line = String::new();
        while line.trim().is_empty() {
            line.clear();
            self.number += 1;
            let mut within = self.input.by_ref().take(limits::DATA_BYTES + 1);
            let read = within.read_line(&mut line);
            if within.limit() == 0 {
                return Err(limits::too_large(self.place(), limits::DATA_BYTES));
            }
            if read.map_err(|error| text::unreadable(self.place(), error))? == 0 {
                return Ok(None);
            }
        }
        let mut json = serde_json::Deserializer::from_str(line.trim_end());
        let value = serde_ignored::deserialize(&mut json, |key| {
            self.ignored_keys.insert(key.to_string());
        });
        let explain = |error: serde_json::Error| {
            // The parser sees one line at a time, and our message has that line's real number.
            self.error(error.to_string().replace(" at line 1 column ", " at column ")).hint(hint)
        };
        let value = value.map_err(explain)?;
        json.end().map_err(explain)?;
        Ok(Some(value))
    }

    fn place(&self) -> String {
        format!("{}, line {}", self.origin, self.number)
    }

    fn error(&self, problem: impl Display) -> Error {
        Error::usage(format!("{}: {problem}", self.place()))
    }
}

impl Header<'_> {
    fn check(&self) -> Result<(), String> {
        if self.covrel_spectra != VERSION {
            return Err(format!(
                "this release reads spectra of version {VERSION}, not {}",
                self.covrel_spectra
            ));
        }
        if self.entity == EntityKind::TestFunction {
            return Err("`entity` must be function, line, region or branch".to_owned());
        }
        if self.entities.len() > limits::ENTITIES {
            return Err(format!("there are more than {} entities", limits::ENTITIES));
        }
        let mut seen = FxHashSet::default();
        match self.entities.iter().find(|&entity| !seen.insert(entity)) {
            Some(entity) => Err(format!("the entity `{entity}` is listed twice")),
            None => Ok(()),
        }
    }
}

impl Row {
    /// Returns the row's spectrum, or what is wrong with the row.
    fn check(&self, entities: usize) -> Result<Option<Spectrum>, String> {
        if [&self.binary, &self.test]
            .iter()
            .any(|name| name.is_empty() || name.contains(['\n', '\r']))
        {
            return Err("`binary` and `test` must each be one line of text".to_owned());
        }
        if self.seconds.is_some_and(|seconds| !(0.0..1e9).contains(&seconds)) {
            return Err("`seconds` must be from 0 to 1e9".to_owned());
        }
        if let Some(index) = self.covered.iter().find(|&&index| index >= entities) {
            return Err(format!(
                "`covered` has {index}, but the header lists {entities} entities, counted from 0"
            ));
        }
        let covered = self.covered.iter().map(|&index| EntityId::new(index));
        let mut pairs: Vec<_> = match &self.counts {
            None => covered.map(|entity| (entity, 1)).collect(),
            Some(counts) if counts.len() == covered.len() => {
                covered.zip(counts.iter().copied()).collect()
            }
            Some(counts) => {
                return Err(format!(
                    "`covered` has {} items and `counts` has {}",
                    covered.len(),
                    counts.len()
                ));
            }
        };
        pairs.sort_unstable();
        for pair in pairs.windows(2) {
            if let [(entity, _), (next, _)] = pair
                && entity == next
            {
                return Err(format!("`covered` has {} twice", entity.index()));
            }
        }
        Ok((!self.unknown).then(|| Spectrum::new(pairs)))
    }
}
