//! How much of real use the tests cover, and the code that use runs and no test does.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Serialize;

use super::figures::Share;
use super::gaps::{self, Missed};
use super::measurement::Measurement;
use crate::model::EntityKind;
use crate::selecting::usage::{AppliedUsage, UsageDrift};
use crate::text;

#[derive(Serialize)]
pub struct RealUse {
    /// The share of all that was seen to run which is of tested code. `None` if nothing that counts
    /// was seen.
    covered: Option<f64>,
    entity: EntityKind,
    /// The entities that were seen to run, each counted once.
    used: Share,
    /// Whether some of the usage tells only which functions ran.
    sampled: bool,
    functions: UsageDrift,
}

#[derive(Serialize)]
pub struct Untested<'a> {
    #[serde(flatten)]
    pub range: Missed<'a>,
    /// Its share of all that was seen to run.
    pub usage: f64,
}

impl Untested<'_> {
    /// Its usage as a percentage, with two significant digits however small it is. A few hot loops
    /// hold most of all execution, so most shares are tiny.
    pub fn percent(&self) -> String {
        let percent = 100.0 * self.usage;
        if percent < 1.0 {
            let decimals = (1.0 - percent.log10().floor()).min(12.0) as usize;
            format!("{percent:.decimals$}%")
        } else {
            text::percent(self.usage)
        }
    }
}

/// Compares real use with the tests, line by line, as lcov has nothing finer. The most used of the
/// untested code comes first.
pub fn find<'a>(
    measurement: &'a Measurement<'_>,
    usage: &AppliedUsage<'_>,
) -> (RealUse, Vec<Untested<'a>>) {
    let kind = gaps::kind_or_own(measurement, EntityKind::Line);
    let entities = &measurement.coverage[&kind].entities;
    let mut tested = vec![None; entities.len()];
    for item in measurement.items(kind).filter(|item| item.standing.is_in_scope()) {
        tested[item.index] = Some(item.count > 0);
    }
    let execution = usage.execution(kind, entities, &tested);

    let mut used = Share::default();
    let mut total = 0.0;
    let mut by_line = BTreeMap::<_, f64>::new();
    for (entity, executed) in entities.iter().zip(&execution) {
        if executed.share > 0.0 {
            used.add(executed.untested == 0.0);
            total += executed.share;
            if let Some(place) = &entity.place {
                let line = (&*place.path, Some(place.span.start.line));
                *by_line.entry(line).or_default() += executed.untested;
            }
        }
    }
    let ranges = gaps::ranges(measurement, kind, |_, item| execution[item.index].untested > 0.0);
    let mut untested: Vec<_> = ranges
        .into_iter()
        .map(|range| {
            let lines =
                by_line.range((range.path, range.first_line)..=(range.path, range.last_line));
            Untested { usage: lines.map(|(_, share)| share / total).sum(), range }
        })
        .collect();
    untested.sort_by(|a, b| b.usage.total_cmp(&a.usage));
    let covered = (total > 0.0).then(|| 1.0 - by_line.values().sum::<f64>() / total);
    let sampled = usage.has_samples();
    let functions = usage.drift();
    (RealUse { covered, entity: kind, used, sampled, functions }, untested)
}

impl Display for RealUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(covered) = self.covered.map(text::percent) else {
            return f.write_str("Real use ran none of the code that counts.");
        };
        write!(f, "Tests cover {covered} of real execution")?;
        if self.sampled {
            f.write_str(" at most: samples tell only which functions ran.")
        } else {
            let in_use = text::count(self.used.total, self.entity);
            write!(f, ", and {} of the {in_use} in use.", self.used.covered)
        }
    }
}
