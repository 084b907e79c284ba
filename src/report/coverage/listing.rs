//! The data behind the page's source view: each file's text, and who runs each of its lines.

use std::collections::BTreeMap;
use std::fmt::Write;

use base64::Engine;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Measurement;
use crate::model::EntityKind;
use crate::model::scope::Standing;

#[derive(Serialize)]
pub struct Listing<'a> {
    tests: Vec<String>,
    pub files: Vec<File<'a>>,
}

#[derive(Serialize)]
pub struct File<'a> {
    #[serde(skip)]
    pub path: &'a str,
    name: String,
    /// `None` if the file cannot be read.
    source: Option<&'a str>,
    /// Each measured line's number, state and count, and its position in `runs`.
    lines: Vec<(u32, &'static str, u64, usize)>,
    /// A JSON array, deflated and in base64, which the page opens only when the file is shown.
    /// Each item lists tests, as pairs of the gap since the test before and a count. Most lines
    /// share theirs with others.
    runs: String,
}

impl<'a> Listing<'a> {
    pub fn new(measurement: &'a Measurement<'_>, sources: &'a BTreeMap<&str, String>) -> Self {
        let (plan, runs) = (measurement.plan, runs_by_line(measurement));
        let files = measurement.by_file(EntityKind::Line, |_| true).into_iter();
        let files = files.map(|(path, items)| {
            let (mut distinct, mut positions) = (Vec::new(), FxHashMap::default());
            let lines = items.iter().map(|(place, line)| {
                let position = *positions.entry(&runs[line.index]).or_insert_with_key(|own| {
                    distinct.push(format!("[{}]", own.trim_end_matches(',')));
                    distinct.len() - 1
                });
                (place.span.start.line, state(line.standing, line.count), line.count, position)
            });
            let lines = lines.collect();
            let json = format!("[{}]", distinct.join(","));
            let deflated = miniz_oxide::deflate::compress_to_vec_zlib(json.as_bytes(), 6);
            File {
                path,
                name: measurement.packages.shown(path),
                source: sources.get(path).map(String::as_str),
                lines,
                runs: base64::prelude::BASE64_STANDARD.encode(deflated),
            }
        });
        let tests = plan.candidates.iter().map(|&test| plan.suite[test].name.to_string());
        Self { tests: tests.collect(), files: files.collect() }
    }

    /// JSON in which no text can end the `script` element that holds it.
    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string().replace('<', "\\u003c")
    }
}

fn runs_by_line(measurement: &Measurement<'_>) -> Vec<String> {
    let Some(coverage) = measurement.coverage.get(&EntityKind::Line) else { return Vec::new() };
    let mut runs = vec![(0, String::new()); coverage.entities.len()];
    for (position, &test) in measurement.plan.candidates.iter().enumerate() {
        for (line, count) in coverage.spectrum(test).into_iter().flat_map(|all| all.counts()) {
            let (last, text) = &mut runs[line.index()];
            write!(text, "{},{count},", position - *last).expect("a string takes any text");
            *last = position;
        }
    }
    runs.into_iter().map(|(_, text)| text).collect()
}

fn state(standing: Standing, count: u64) -> &'static str {
    match (standing, count) {
        (Standing::Outside | Standing::Unmeasured, _) => "outside",
        (_, 1..) => "covered",
        (Standing::Unknown, 0) => "unknown",
        (Standing::Inside, 0) => "missed",
    }
}
