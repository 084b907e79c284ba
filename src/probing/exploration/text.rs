//! The text format. All but the tests is comments, so the whole is a Rust file.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use super::{Call, Exploration, Finding, Reachability, VerdictBuilds};
use crate::model::Entity;
use crate::model::scope::Packages;
use crate::text;
use crate::text::table::Table;

/// The most line ranges that are named for one file.
const RANGES_SHOWN: usize = 12;

impl Exploration<'_> {
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = Table::new(["entity", ">witnessed", ">unreachable", ">unknown"]);
        for (kind, totals) in &self.totals {
            table.row([kind, &totals.witnessed, &totals.unreachable, &totals.unknown]);
        }
        let mut sections = vec![
            format!("Exploration of scope {}\n{}", self.scope, builds(&self.build)),
            table.to_string(),
        ];
        for (verdict, word) in
            [(Reachability::Unreachable, "Unreachable"), (Reachability::Unknown, "Unknown")]
        {
            let judged = self.entities.iter().filter(|judged| judged.verdict == verdict);
            let places = places(judged.map(|judged| judged.name), self.packages);
            if !places.is_empty() {
                let title = format!("{word}, by the line on which each {} starts:", self.entity);
                sections.push(title + &text::some_of(places));
            }
        }
        for searched in self.operations.iter().filter(|searched| !searched.obstacles.is_empty()) {
            let reasons = text::some_of(searched.obstacles.iter().map(|obstacle| &obstacle.detail));
            sections
                .push(format!("What kept the search of {} from a proof:{reasons}", searched.name));
        }
        if self.suggestions.is_empty() {
            sections.push("There is no test to suggest.".to_owned());
        }
        let sections: Vec<_> = sections.iter().map(|section| comment("//", section)).collect();
        write!(out, "{}", sections.join("//\n"))?;
        for Finding { call, message, caution, test, .. } in &self.findings {
            let message = message.replace('\n', "\n    ");
            let heading = comment("//", &format!("Finding: {}\n    {message}", written(call)));
            let ignore = caution.map(|why| format!("#[ignore = {why:?}]\n")).unwrap_or_default();
            write!(out, "\n{heading}{ignore}{test}")?;
        }
        self.suggestions.iter().try_for_each(|suggestion| write!(out, "\n{}", suggestion.test))
    }
}

fn builds(VerdictBuilds { profiles, target, features }: &VerdictBuilds<'_>) -> String {
    let profiles = if profiles.len() > 1 { "test and release profiles" } else { "test profile" };
    let features =
        if features.is_empty() { "default features".to_owned() } else { features.join(" ") };
    format!("Verdicts are for the {profiles}, with {features}, on {target}")
}

fn written(call: &Call<'_>) -> String {
    let inputs: Vec<String> = call
        .arguments()
        .into_iter()
        .map(|argument| format!("{} = {}", argument.name, argument.code))
        .collect();
    format!("{}({})", call.operation.name, inputs.join(", "))
}

/// Lines behind `mark`, without the characters that would end a comment or that rustc refuses in one.
pub fn comment(mark: &str, lines: &str) -> String {
    let is_refused =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let line = |line: &str| {
        format!("{mark} {}", line.replace(is_refused, "\u{fffd}")).trim_end().to_owned() + "\n"
    };
    lines.lines().map(line).collect()
}

/// For each file, the lines on which entities start: `src/lib.rs:3, 7-9`.
pub fn places<'a>(entities: impl Iterator<Item = &'a Entity>, packages: &Packages) -> Vec<String> {
    let mut files = BTreeMap::<&str, BTreeSet<u32>>::new();
    for place in entities.flat_map(|entity| &entity.place) {
        files.entry(&place.path).or_default().insert(place.span.start.line);
    }
    let files = files.into_iter().map(|(path, lines)| {
        let lines: Vec<u32> = lines.into_iter().collect();
        let ranges = lines.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        let mut ranges: Vec<String> = ranges.collect();
        if ranges.len() > RANGES_SHOWN {
            ranges.splice(RANGES_SHOWN.., ["…".to_owned()]);
        }
        format!("{}:{}", packages.shown(path), ranges.join(", "))
    });
    files.collect()
}
