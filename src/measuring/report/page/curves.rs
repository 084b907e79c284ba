//! The plot of coverage against budget, for each strategy.

use maud::Markup;

use crate::measuring::report::sections::plural;
use crate::measuring::report::{Measurement, Report};
use crate::model::Budget;
use crate::model::scope::ScopeStatus;
use crate::selecting::budget::Plan;
use crate::selecting::strategy::StrategyName;
use crate::text::plot::{Plot, Series};

/// Where the curves end. A pick can cost a look at every test, so a whole order would be quadratic.
const PICKS: usize = 300;

pub fn render(report: &Report<'_>) -> Markup {
    let measurement = report.measurement;
    let mut plan = Plan { budget: Budget::Tests(PICKS), ..measurement.plan.clone() };
    let applies = |strategy: &StrategyName| match strategy {
        // Without a scope, it is `greedy-additional`.
        StrategyName::Relevant => report.scope.is_some(),
        StrategyName::Fastest => measurement.plan.seconds.is_some(),
        // Its first batch is `operational`'s, with as many tests as there are partitions.
        StrategyName::Covrel => report.partitions.len() <= PICKS,
        _ => true,
    };
    let standings = measurement.standings(report.entity).into_iter();
    let in_scope: Vec<bool> =
        standings.map(|standing| standing.is_some_and(ScopeStatus::is_in_scope)).collect();
    let series = StrategyName::all().filter(applies).map(|strategy| {
        plan.strategy = strategy;
        Series { name: strategy.to_string(), points: curve(measurement, &plan, in_scope.clone()) }
    });
    let kind = if report.scope.is_some() { "relevant " } else { "" };
    let y_label = format!("{kind}{} coverage, %", report.entity);
    let title = "Coverage against budget";
    let x_label = "tests run";
    Plot { title, x_label, y_label: &y_label, series: series.collect() }.render(&format!(
        "Each line runs the tests in one strategy's order, up to {PICKS} of them. Across is how \
         many have run, and up is the share of the {} that they cover. The sooner a line rises, \
         the better it suits a small budget.",
        plural(report.entity)
    ))
}

/// The coverage after each test that `plan` picks. At first, `is_uncovered` holds for each entity
/// that counts.
fn curve(
    measurement: &Measurement<'_>,
    plan: &Plan,
    mut is_uncovered: Vec<bool>,
) -> Vec<(f64, f64)> {
    let coverage = &measurement.coverage[&plan.coverage.kind];
    let total = is_uncovered.iter().filter(|&&counts| counts).count().max(1);
    let mut count = 0;
    let mut points = vec![(0.0, 0.0)];
    for (pick, budget) in plan.select().iter().zip(1..) {
        let spectrum = coverage.spectrum(pick.test);
        for entity in spectrum.into_iter().flat_map(|spectrum| spectrum.entities()) {
            if is_uncovered[entity.index()] {
                is_uncovered[entity.index()] = false;
                count += 1;
            }
        }
        points.push((f64::from(budget), 100.0 * count as f64 / total as f64));
    }
    points
}
