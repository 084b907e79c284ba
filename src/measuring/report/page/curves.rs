//! The plot of coverage against budget, for each strategy.

use maud::Markup;

use crate::measuring::report::sections::plural;
use crate::measuring::report::{Measurement, Report};
use crate::model::Budget;
use crate::model::scope::Standing;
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
    let counts = measurement.standings(report.entity).into_iter();
    let counts = Vec::from_iter(counts.map(|standing| standing.is_some_and(Standing::is_in_scope)));
    let series = StrategyName::all().filter(applies).map(|strategy| {
        plan.strategy = strategy;
        Series { name: strategy.to_string(), points: curve(measurement, &plan, counts.clone()) }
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

/// `is_due` has the entities that count.
fn curve(measurement: &Measurement<'_>, plan: &Plan, mut is_due: Vec<bool>) -> Vec<(f64, f64)> {
    let coverage = &measurement.coverage[&plan.coverage.kind];
    let total = is_due.iter().filter(|&&is_due| is_due).count().max(1);
    let mut count = 0;
    let mut points = vec![(0.0, 0.0)];
    for (pick, budget) in plan.select().iter().zip(1..) {
        let entities = coverage.spectrum(pick.test).into_iter().flat_map(|all| all.entities());
        count += entities.filter(|id| std::mem::take(&mut is_due[id.index()])).count();
        points.push((f64::from(budget), 100.0 * count as f64 / total as f64));
    }
    points
}
