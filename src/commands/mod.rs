//! The command line. Each command turns its flags into a request, gives it to the pipeline and prints.

mod archive;
mod assess;
mod clean;
mod collect;
mod completions;
mod doctor;
mod evaluate;
mod explore;
mod export;
mod flags;
mod history;
mod import;
mod init;
mod learn;
mod merge;
mod order;
mod output;
mod prune;
mod report;
pub mod reporter;
mod run;
mod schema;
mod select;
mod status;
mod watch;
mod who;
mod why;

use std::ffi::OsString;

use clap::{ArgAction, ColorChoice, Parser, Subcommand};
use reporter::{Reporter, Verbosity};

use crate::error::{Exit, Result};
use crate::{events, platform};

/// Run the tests that buy the most reliability for a budget
#[derive(Parser)]
#[command(name = "cargo-covrel", bin_name = "cargo covrel", version, max_term_width = 100)]
#[command(after_help = "Example:\n  cargo nextest run -E \"$(cargo covrel select --budget 10%)\"")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    messages: MessageFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Messages")]
struct MessageFlags {
    /// Print only results and errors
    #[arg(long, short, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Also print each command that is started, and each stage's time
    #[arg(long, short, global = true, action = ArgAction::Count)]
    verbose: u8,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    #[arg(env = "CARGO_TERM_COLOR", hide_env_values = true)]
    color: ColorChoice,
}

impl MessageFlags {
    /// The choice is global, so it also holds for errors that are printed after the command.
    fn apply_color(&self) {
        match self.color {
            ColorChoice::Auto => {}
            ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
            ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
        }
    }

    fn verbosity(&self) -> Verbosity {
        if self.quiet {
            Verbosity::Quiet
        } else if self.verbose > 0 {
            Verbosity::Verbose
        } else {
            Verbosity::Normal
        }
    }
}

#[derive(clap::Subcommand)]
enum Command {
    Init(init::Init),
    Collect(collect::Collect),
    Learn(learn::Learn),
    Order(order::Order),
    Select(select::Select),
    Run(run::Run),
    Watch(watch::Watch),
    History(history::History),
    Who(who::Who),
    Why(why::Why),
    Explore(explore::Explore),
    Report(Box<report::Report>),
    Evaluate(evaluate::Evaluate),
    Assess(assess::Assess),
    Import(import::Import),
    Export(export::Export),
    Archive(archive::Archive),
    Merge(merge::Merge),
    Status(status::Status),
    Doctor(doctor::Doctor),
    Clean(clean::Clean),
    Prune(prune::Prune),
    Completions(completions::Completions),
    Schema(schema::Schema),
}

pub fn main(args: Vec<OsString>) -> Result<Exit> {
    // Cargo passes the subcommand's name first; a direct call need not.
    // https://doc.rust-lang.org/cargo/reference/external-tools.html#custom-subcommands
    let args = args.strip_prefix(&["covrel".into()]).unwrap_or(&args);
    let cli = Cli::parse_from(["cargo-covrel".into()].iter().chain(args));
    cli.messages.apply_color();
    events::listen(Reporter::new(cli.messages.verbosity()));

    // The log gets only the command's name, as its arguments can hold secrets.
    let command_name =
        args.iter().filter_map(|word| word.to_str()).find(|word| Command::has_subcommand(word));
    reporter::start_log(command_name.unwrap_or_default());
    platform::files::survive_size_limit()?;

    match cli.command {
        Command::Init(command) => command.execute(),
        Command::Collect(command) => command.execute(),
        Command::Learn(command) => command.execute(),
        Command::Order(command) => command.execute(),
        Command::Select(command) => command.execute(),
        Command::Run(command) => command.execute(),
        Command::Watch(command) => command.execute(),
        Command::History(command) => command.execute(),
        Command::Who(command) => command.execute(),
        Command::Why(command) => command.execute(),
        Command::Explore(command) => command.execute(),
        Command::Report(command) => command.execute(),
        Command::Evaluate(command) => command.execute(),
        Command::Assess(command) => command.execute(),
        Command::Import(command) => command.execute(),
        Command::Export(command) => command.execute(),
        Command::Archive(command) => command.execute(),
        Command::Merge(command) => command.execute(),
        Command::Status(command) => command.execute(),
        Command::Doctor(command) => command.execute(),
        Command::Clean(command) => command.execute(),
        Command::Prune(command) => command.execute(),
        Command::Completions(command) => command.execute(),
        Command::Schema(command) => command.execute(),
    }
}
