//! The thresholds that a report can be held against. With a scope, they count the code in scope.

use super::Report;
use super::figures::Share;
use crate::model::EntityKind;
use crate::text;

#[derive(Clone, Copy)]
pub enum Gate {
    /// The least coverage in percent, of this kind or else of the report's own.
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
        let all = report.totals[&kind].headline();
        let what = format!("{}{kind} coverage", report.scope.map_or("", |_| "relevant "));
        // What measures nothing proves nothing.
        let nothing = || Some(format!("no {kind} is left to measure"));
        match self {
            Self::Uncovered(..) | Self::FileUnder(_) if all.total == 0 => nothing(),
            Self::Under(_, least) if all.total == 0 && least > 0.0 => nothing(),
            Self::Under(_, least) => {
                is_under(all, least).then(|| format!("{what} is under {least}%: {all}"))
            }
            Self::Uncovered(_, most) => (all.missed() > most).then(|| {
                format!("no test runs {}, and the limit is {most}", text::count(all.missed(), kind))
            }),
            Self::FileUnder(least) => {
                let files =
                    report.files.iter().map(|file| (file.path, file.coverage[&kind].headline()));
                let under = files.filter(|(_, share)| share.total > 0 && is_under(*share, least));
                let under = text::some_of(
                    under.map(|(path, share)| format!("{share} in {}", super::printable(path))),
                );
                (!under.is_empty())
                    .then(|| format!("{what} is under {least}% in these files:{under}"))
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
