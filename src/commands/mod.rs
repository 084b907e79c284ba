//! The command line. Each command reads its arguments, calls the features and prints.

mod archive;
mod assess;
mod clean;
mod collect;
mod completions;
mod edits;
mod evaluate;
mod explore;
mod export;
mod flags;
mod import;
mod init;
mod merge;
mod order;
mod output;
mod project;
mod ranking;
mod report;
mod run;
mod schema;
mod scoping;
mod select;
mod spectra;
mod status;
mod who;

use std::ffi::OsString;

use clap::Parser;

use crate::error::{Exit, Result};

/// Run the tests that buy the most reliability for a budget
#[derive(Parser)]
#[command(name = "cargo-covrel", bin_name = "cargo covrel", version, max_term_width = 100)]
#[command(after_help = "Example:\n  cargo nextest run -E \"$(cargo covrel select --budget 10%)\"")]
enum Command {
    Init(init::Init),
    Collect(collect::Collect),
    Order(order::Order),
    Select(select::Select),
    Run(run::Run),
    Who(who::Who),
    Explore(explore::Explore),
    Report(report::Report),
    Evaluate(evaluate::Evaluate),
    Assess(assess::Assess),
    Import(import::Import),
    Export(export::Export),
    Archive(archive::Archive),
    Merge(merge::Merge),
    Status(status::Status),
    Clean(clean::Clean),
    Completions(completions::Completions),
    Schema(schema::Schema),
}

pub fn main(args: Vec<OsString>) -> Result<Exit> {
    // Cargo passes the subcommand's name first; a direct call need not.
    let own = args.strip_prefix(&["covrel".into()]).unwrap_or(&args);
    match Command::parse_from(["cargo-covrel".into()].iter().chain(own)) {
        Command::Init(command) => command.execute(),
        Command::Collect(command) => command.execute(),
        Command::Order(command) => command.execute(),
        Command::Select(command) => command.execute(),
        Command::Run(command) => command.execute(),
        Command::Who(command) => command.execute(),
        Command::Explore(command) => command.execute(),
        Command::Report(command) => command.execute(),
        Command::Evaluate(command) => command.execute(),
        Command::Assess(command) => command.execute(),
        Command::Import(command) => command.execute(),
        Command::Export(command) => command.execute(),
        Command::Archive(command) => command.execute(),
        Command::Merge(command) => command.execute(),
        Command::Status(command) => command.execute(),
        Command::Clean(command) => command.execute(),
        Command::Completions(command) => command.execute(),
        Command::Schema(command) => command.execute(),
    }
}
