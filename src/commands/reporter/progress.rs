//! The words for each event.

use std::process::Command;
use std::time::Duration;

use camino::Utf8Path;

use crate::events::{Event, Stage};
use crate::model::scope::{Scope, ScopeStatus};
use crate::model::{self, Covered, PartitionShare, Summary};
use crate::text::table::Table;
use crate::text::{self, count};

/// More rows would push the totals off the screen.
const PARTITIONS_SHOWN: usize = 12;

pub enum MessageLine<'a> {
    /// A right-aligned verb, then what it applies to.
    Status(&'a str, String),
    /// Indented lines that belong to the status above them.
    Detail(String),
    Warning(&'a str),
    Note(&'a str),
    Verbatim(&'a str),
}

type Out<'o> = &'o mut dyn FnMut(MessageLine<'_>);

/// Gives `out` each line that says what `event` means to a user.
pub fn describe(event: Event<'_>, out: Out<'_>) {
    let time = |took: Duration| text::duration(took.as_secs_f64());
    let (verb, message) = match event {
        Event::Warning(message) => return out(MessageLine::Warning(message)),
        Event::Note(message) => return out(MessageLine::Note(message)),
        Event::Debug(_) | Event::Located(_) => return,
        Event::ChildFailed(output) => {
            return out(MessageLine::Verbatim(&String::from_utf8_lossy(output)));
        }
        Event::Failed(error) => return out(MessageLine::Verbatim(&error.render())),
        Event::Stored { tests, covered, store } => return stored(tests, covered, store, out),
        Event::Selected(summary) => return selected(summary, out),
        Event::Concluded { verb, message } => (verb, message.to_owned()),
        Event::StageEnded { stage, took } => ("Timed", format!("{}: {}", name(stage), time(took))),
        Event::Spawning(command) => ("Running", format!("`{}`", command_line(command))),
        Event::Waiting => ("Blocking", "waiting for another command in this workspace".to_owned()),

        Event::BuildingTests => ("Building", "the tests with coverage instrumentation".to_owned()),
        Event::Collecting { due, kept: 0 } => ("Collecting", count(due, "test")),
        Event::Collecting { due, kept } => {
            ("Collecting", format!("{}; no edit affects the other {kept}", count(due, "test")))
        }
        Event::Collected { done, due } => ("Progress", format!("{done} of {due} tests")),
        Event::Decoded { tests, took } => {
            let each = took.as_secs_f64() * 1000.0 / tests.max(1) as f64;
            ("Decoded", format!("{}, {each:.3}ms each", count(tests, "test")))
        }
        Event::Compared { collected_at, files, affected, new, is_estimate } => {
            let age = text::age(collected_at);
            let about = if is_estimate { "about " } else { "" };
            let tests = format!("{about}{} affected, {new} new", count(affected, "test"));
            match (files, affected + new) {
                (0, 0) => ("Unchanged", format!("since the tests were recorded {age}")),
                (0, _) => ("Unchanged", format!("source since it was recorded {age}; {tests}")),
                _ => {
                    let files = count(files, "file");
                    ("Edited", format!("{files} since the tests were recorded {age}; {tests}"))
                }
            }
        }
        Event::Watching => {
            ("Watching", "for saves; `a` runs all tests, `f` the failed, `q` quits".to_owned())
        }
        Event::CatchingUp { tests } => {
            ("Running", format!("the other {}, until you save", count(tests, "affected test")))
        }
        Event::Woken { changed: [] } => ("Running", "again".to_owned()),
        Event::Woken { changed: [only] } => ("Changed", only.clone()),
        Event::Woken { changed: [first, rest @ ..] } => {
            ("Changed", format!("{first} and {} more", rest.len()))
        }
        Event::Batch { number, tests } => ("Batch", format!("{number}: {}", count(tests, "test"))),
        Event::MutantsSampled { chosen, all, tested } => {
            ("Sampled", format!("{chosen} of {}; {tested} already tested", count(all, "mutant")))
        }
        Event::Replaying { strategies, faults } => {
            let strategies = count(strategies, "strategy");
            let faults = count(faults, "fault");
            ("Replaying", format!("{strategies} against {faults}"))
        }

        Event::BuildingCallGraph => ("Building", "the code for its call graph".to_owned()),
        Event::CallsRead { functions, took } => {
            ("Read", format!("the calls of {} in {}", count(functions, "function"), time(took)))
        }
        Event::RunningWorkload(words) => ("Running", format!("`{}`", words.join(" "))),
        Event::Scoped(scope) => ("Scope", scope_size(scope)),

        Event::BuildingDriver { purpose } => ("Building", format!("the driver {purpose}")),
        Event::Exploring { operations, limit } => {
            ("Exploring", format!("{} for up to {}", count(operations, "operation"), time(limit)))
        }
        Event::Explored { operation, regions, interpreted, native } => {
            let regions = count(regions, "region");
            let runs = format!("{interpreted} interpreted and {native} native");
            ("Searching", format!("{operation}: {regions} witnessed; runs: {runs}"))
        }
        Event::PairsFound { pairs, components } => {
            let components = count(components, "component");
            ("Found", format!("{} between {components}", count(pairs, "def-use pair")))
        }
        Event::Sampling { inputs } => ("Sampling", count(inputs, "input")),
        Event::Evolving { sets } => ("Searching", format!("from {sets} random sets")),
        Event::Generation { number, last, covered, pairs, checks_failed } => {
            let pairs = count(pairs, "pair");
            let checks = count(checks_failed, "knock-out test");
            let fittest = format!("covers {covered} of {pairs} and misses {checks}");
            ("Generation", format!("{number} of {last}: the fittest set {fittest}"))
        }
    };
    out(MessageLine::Status(verb, message));
}

pub fn name(stage: Stage) -> &'static str {
    match stage {
        Stage::Load => "load",
        Stage::Refresh => "refresh",
        Stage::Build => "build",
        Stage::List => "list",
        Stage::Verdict => "verdict",
        Stage::Catalog => "catalog",
        Stage::Plan => "plan",
        Stage::Execute => "execute",
        Stage::Record => "record",
    }
}

/// Formats a command as a shell would read it. Secrets are masked, as a CI log can be public.
fn command_line(command: &Command) -> String {
    let mut words = Vec::new();
    for word in std::iter::once(command.get_program()).chain(command.get_args()) {
        let word = word.to_string_lossy();
        let masked = match word.split_once("--config=") {
            Some((flag, setting)) => format!("{flag}--config={}", model::without_secrets(setting)),
            None => word.into_owned(),
        };
        words.push(text::for_shell(&masked));
    }
    words.join(" ")
}

fn scope_size(scope: &Scope) -> String {
    let mut shares = Vec::new();
    for (kind, standings) in &scope.standings {
        let inside = standings.iter().filter(|standing| standing.is_in_scope()).count();
        let measured =
            standings.iter().filter(|standing| **standing != ScopeStatus::Unmeasured).count();
        shares.push(format!("{inside} of {}", count(measured, kind)));
    }
    let name = scope.name.as_deref().unwrap_or("the workspace");
    format!("{name} holds {}", shares.join(", "))
}

fn stored(tests: usize, covered: &[Covered], store: &Utf8Path, out: Out<'_>) {
    let shares: Vec<String> = covered
        .iter()
        .map(|tally| format!("{} of {}", tally.executed, count(tally.all, tally.kind)))
        .collect();
    out(MessageLine::Status("Covered", shares.join(", ")));
    out(MessageLine::Status("Stored", format!("{} in {store}", count(tests, "test"))));
}

fn selected(summary: &Summary, out: Out<'_>) {
    let Summary { tests_selected, tests_total, entities_selected, entities_covered, .. } = *summary;
    let tests = count(tests_total, "test");
    let part = share(tests_selected, tests_total);
    let strategy = &summary.strategy;
    out(MessageLine::Status(
        "Selected",
        format!("{tests_selected} of {tests} ({part}) by {strategy}"),
    ));
    if let (Some(selected), Some(total)) = (summary.seconds_selected, summary.seconds_total) {
        let selected = text::duration(selected);
        let total = text::duration(total);
        let threads = count(summary.threads, "thread");
        out(MessageLine::Status("Time", format!("about {selected} of {total}, on {threads}")));
    }
    let entities = count(entities_covered, summary.entity);
    let kept = share(entities_selected, entities_covered);
    let coverage = format!("{entities_selected} of the {entities} that the suite covers ({kept})");
    out(MessageLine::Status("Coverage", coverage));
    if summary.has_profile && !summary.partitions.is_empty() {
        out(MessageLine::Detail(usage_table(summary)));
    }
}

fn usage_table(summary: &Summary) -> String {
    let mut partitions: Vec<_> = summary.partitions.iter().collect();
    partitions.sort_by(|a, b| b.usage.total_cmp(&a.usage));
    let mut table = Table::new(["partition", ">usage", ">share", ">tests"]);
    let mut add_row = |name: &str, summed: &[&PartitionShare]| {
        let selected: usize = summed.iter().map(|partition| partition.tests_selected).sum();
        let total: usize = summed.iter().map(|partition| partition.tests_total).sum();
        let usage = text::percent(summed.iter().map(|partition| partition.usage).sum());
        let tests = format!("{selected} of {total}");
        table.row([&name, &usage, &share(selected, summary.tests_selected), &tests]);
    };
    // If they do not all fit, the last row sums up the rest.
    let shown =
        if partitions.len() > PARTITIONS_SHOWN { PARTITIONS_SHOWN - 1 } else { partitions.len() };
    let (shown, rest) = partitions.split_at(shown);
    for partition in shown {
        add_row(&partition.name, &[partition]);
    }
    if !rest.is_empty() {
        add_row(&format!("({} more)", rest.len()), rest);
    }
    table.to_string()
}

fn share(part: usize, whole: usize) -> String {
    text::percent(part as f64 / whole.max(1) as f64)
}
