//! Coverage of the lines that were added or edited since a revision.

use serde::Serialize;

use super::figures::Share;
use super::gaps::{self, Missed};
use super::measurement::{Item, Measurement};
use crate::model::scope::ScopeStatus;
use crate::model::{EntityKind, Place};
use crate::toolchain::diff::Diff;

#[derive(Serialize)]
pub struct Changed<'a> {
    /// The revision, as the user gave it.
    pub since: &'a str,
    /// The commit that the lines are new since.
    base: &'a str,
    #[serde(flatten)]
    pub share: Share,
    /// Every line of a range is changed, measured and missed.
    missed: Vec<Missed<'a>>,
    pub files: Vec<ChangedFile<'a>>,
    /// How many changed lines of code are left out, and so are not in the total.
    pub excluded: usize,
    /// For people: the same lines, in ranges that run on over comments and blank lines.
    #[serde(skip)]
    pub gaps: Vec<Missed<'a>>,
    #[serde(skip)]
    pub diff: &'a Diff,
}

#[derive(Serialize)]
pub struct ChangedFile<'a> {
    pub path: &'a str,
    #[serde(flatten)]
    pub share: Share,
    /// The first changed line that no test runs, or else the first changed line.
    #[serde(skip)]
    pub line_to_review: u32,
}

impl<'a> Changed<'a> {
    pub fn new(measurement: &'a Measurement<'_>, diff: &'a Diff) -> Self {
        let is_changed = |place: &Place| diff.has(&place.path, place.span.start.line);
        let mut total = Share::default();
        let mut files = Vec::new();
        for (path, mut lines) in measurement.by_file(EntityKind::Line, ScopeStatus::is_in_scope) {
            lines.retain(|(place, _)| is_changed(place));
            let first_missed = lines.iter().find(|(_, line)| line.is_missed());
            let Some((to_review, _)) = first_missed.or(lines.first()) else { continue };
            let mut share = Share::default();
            for (_, line) in &lines {
                share.add(line.count > 0);
                total.add(line.count > 0);
            }
            files.push(ChangedFile { path, share, line_to_review: to_review.span.start.line });
        }
        let is_missed = |place: &Place, line: &Item<'_>| line.is_missed() && is_changed(place);
        let excluded =
            measurement.excluded(EntityKind::Line).flat_map(|(_, line)| &line.entity.place);
        Self {
            since: &diff.since,
            base: &diff.base,
            share: total,
            missed: gaps::unbroken_lines(measurement, is_missed),
            files,
            excluded: excluded.filter(|place| is_changed(place)).count(),
            gaps: gaps::ranges(measurement, EntityKind::Line, is_missed),
            diff,
        }
    }
}
