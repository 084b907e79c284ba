//! An order or a selection, as a table, a list or JSON.

use std::io::{self, Write};

use serde::Serialize;

use crate::model::{Confidence, EntityKind, Outcome, Summary, Test, TestName, Urgency};
use crate::selecting::budget::Plan;
use crate::selecting::confidence::Assurance;
use crate::selecting::strategy::{Pick, StrategyName};
use crate::selecting::usage::UsageDrift;
use crate::text;
use crate::text::table::Table;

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

pub fn json(out: &mut dyn Write, plan: &Plan, picks: &[Pick], summary: &Summary) -> io::Result<()> {
    #[derive(Serialize)]
    struct Selection<'a> {
        strategy: StrategyName,
        budget: String,
        confidence: Option<Confidence>,
        assurance: Option<Assurance>,
        entity: EntityKind,
        seed: u64,
        learned_usage: Option<UsageDrift>,
        summary: &'a Summary,
        tests: Vec<Row<'a>>,
    }
    let Plan { strategy, budget, seed, .. } = *plan;
    let tests = rows(plan, picks).collect();
    text::write_json(
        out,
        Selection {
            strategy,
            budget: budget.to_string(),
            confidence: plan.confidence,
            assurance: plan.assurance(picks.iter().map(|pick| pick.test)),
            entity: plan.coverage.kind,
            seed,
            learned_usage: plan.in_use.as_ref().map(|in_use| in_use.drift),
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
    /// The share of the used code that it runs, if usage was learned.
    usage: Option<f64>,
    why: String,
}

fn rows<'a>(plan: &'a Plan, picks: &'a [Pick]) -> impl Iterator<Item = Row<'a>> {
    (1..).zip(picks).map(|(rank, pick)| {
        let test = &plan.suite[pick.test];
        let partition = plan.profile.name_of(pick.test);
        let mut why = why(plan, pick);
        let mut usage = None;
        if let Some(in_use) = &plan.in_use
            && let Some(spectrum) = plan.coverage.spectrum(pick.test)
        {
            let share = in_use.share_of(spectrum);
            usage = Some(share);
            if plan.strategy == StrategyName::Risk {
                why += &format!("; runs {} of the code in real use", text::percent(share));
            }
        }
        let Test { name, seconds, outcome, .. } = test;
        Row { rank, name, partition, seconds: *seconds, outcome: *outcome, usage, why }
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
