//! An order or a selection, as a table, a list or JSON.

use std::io::{self, Write};

use serde::Serialize;

use super::summary::Summary;
use super::table::Table;
use crate::model::{EntityKind, Outcome, TestName, Urgency};
use crate::selection::Plan;
use crate::strategy::{Pick, StrategyName};
use crate::text;

pub fn list(out: &mut dyn Write, plan: &Plan, picks: &[Pick]) -> io::Result<()> {
    picks.iter().try_for_each(|pick| writeln!(out, "{}", plan.suite[pick.test].name))
}

pub fn table(out: &mut dyn Write, plan: &Plan, picks: &[Pick]) -> io::Result<()> {
    let mut table = Table::new([">rank", "test", "partition", ">time", "why"]);
    for row in rows(plan, picks) {
        let time = row.seconds.map_or_else(|| "-".to_owned(), text::duration);
        table.row([&row.rank, row.name, &row.partition.unwrap_or("-"), &time, &row.why]);
    }
    write!(out, "{table}")
}

pub fn json(
    out: &mut dyn Write,
    plan: &Plan,
    picks: &[Pick],
    summary: &Summary<'_>,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Selection<'a> {
        strategy: StrategyName,
        budget: String,
        entity: EntityKind,
        seed: u64,
        summary: &'a Summary<'a>,
        tests: Vec<Row<'a>>,
    }
    let Plan { strategy, budget, seed, .. } = *plan;
    let tests = rows(plan, picks).collect();
    super::write_json(
        out,
        Selection {
            strategy,
            budget: budget.to_string(),
            entity: plan.coverage.kind,
            seed,
            summary,
            tests,
        },
    )
}

#[derive(Serialize)]
struct Row<'a> {
    rank: usize,
    #[serde(flatten)]
    name: &'a TestName,
    partition: Option<&'a str>,
    seconds: Option<f64>,
    outcome: Option<Outcome>,
    why: String,
}

fn rows<'a>(plan: &'a Plan, picks: &'a [Pick]) -> impl Iterator<Item = Row<'a>> {
    (1..).zip(picks).map(|(rank, pick)| {
        let test = &plan.suite[pick.test];
        let (partition, why) = (plan.profile.name_of(pick.test), why(plan, pick));
        Row { rank, name: &test.name, partition, seconds: test.seconds, outcome: test.outcome, why }
    })
}

fn why(plan: &Plan, pick: &Pick) -> String {
    let reason = pick.reason.describe(plan.coverage.kind);
    match plan.urgency[pick.test.index()] {
        Some(Urgency::New) => Urgency::New.to_string(),
        Some(urgency) if plan.strategy == StrategyName::Risk => format!("{urgency}; {reason}"),
        _ => reason.to_string(),
    }
}
