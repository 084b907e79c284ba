//! The thresholds that a report can be held against. With a scope, they count the code in scope.

use super::Report;
use super::figures::Share;
use crate::model::EntityKind;
use crate::text;

#[derive(Clone, Copy)]
pub enum Gate {
    /// The least coverage in percent, of this kind or else of the kind that the report is about.
    Under(Option<EntityKind>, f64),
    /// The most entities that no test may run.
    Uncovered(EntityKind, usize),
    /// The least line coverage of any file.
    FileUnder(f64),
    /// The least coverage of the changed lines. It passes if there are none.
    ChangedUnder(f64),
}

impl Gate {
    /// The kind of entity that the store must have for it.
    pub fn kind(self) -> Option<EntityKind> {
        match self {
            Self::Under(kind, _) => kind,
            Self::Uncovered(kind, _) => Some(kind),
            Self::FileUnder(_) | Self::ChangedUnder(_) => Some(EntityKind::Line),
        }
    }

    /// How the report falls short, if it does.
    pub fn shortfall(self, report: &Report<'_>) -> Option<String> {
        let kind = self.kind().unwrap_or(report.entity);
        let total = report.totals[&kind].headline();
        let what = format!("{}{kind} coverage", report.scope.map_or("", |_| "relevant "));
        // A report that measures nothing must not pass for one in which nothing is missed.
        let nothing = || Some(format!("no {kind} is left to measure"));
        match self {
            Self::Uncovered(..) | Self::FileUnder(_) if total.total == 0 => nothing(),
            Self::Under(_, least) if total.total == 0 && least > 0.0 => nothing(),
            Self::Under(_, least) => {
                is_under(total, least).then(|| format!("{what} is under {least}%: {total}"))
            }
            Self::Uncovered(_, most) => (total.missed() > most).then(|| {
                let missed = text::count(total.missed(), kind);
                format!("no test runs {missed}, and the limit is {most}")
            }),
            Self::FileUnder(least) => {
                let files = report
                    .files
                    .iter()
                    .map(|file| (file.path, file.coverage[&kind].headline()))
                    .filter(|(_, share)| share.total > 0 && is_under(*share, least))
                    .map(|(path, share)| format!("{share} in {}", super::printable(path)));
                let files = text::some_of(files);
                (!files.is_empty())
                    .then(|| format!("{what} is under {least}% in these files:{files}"))
            }
            Self::ChangedUnder(least) => {
                let share = report.changed.as_ref()?.share;
                (share.total > 0 && is_under(share, least))
                    .then(|| format!("coverage of the changed lines is under {least}%: {share}"))
            }
        }
    }
}

/// Exactly at the threshold is not under it, however the percentage rounds.
fn is_under(share: Share, percent: f64) -> bool {
    100.0 * share.covered as f64 / share.total.max(1) as f64 + 1e-9 < percent
}
