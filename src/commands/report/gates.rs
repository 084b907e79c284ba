//! The flags that make a report pass or fail.

use crate::commands::flags::percentage;
use crate::measuring::report::gates::Gate;
use crate::model::EntityKind;

#[derive(clap::Args)]
#[group(id = "gates", multiple = true)]
#[command(next_help_heading = "Thresholds, which exit with 100")]
pub struct GateFlags {
    /// The least coverage of the `--entity`; with a scope, relevant coverage
    #[arg(long, value_name = "PERCENT", value_parser = percentage, allow_negative_numbers = true)]
    fail_under: Option<f64>,
    /// The least coverage of the changed lines
    #[arg(long, value_name = "PERCENT", value_parser = percentage, allow_negative_numbers = true)]
    #[arg(requires = "since")]
    fail_under_changed: Option<f64>,
    /// The least coverage of lines
    #[arg(long, value_name = "PERCENT", value_parser = percentage, allow_negative_numbers = true)]
    fail_under_lines: Option<f64>,
    /// The least coverage of lines, in each file
    #[arg(long, value_name = "PERCENT", value_parser = percentage, allow_negative_numbers = true)]
    fail_under_file_lines: Option<f64>,
    /// The least coverage of regions
    #[arg(long, value_name = "PERCENT", value_parser = percentage, allow_negative_numbers = true)]
    fail_under_regions: Option<f64>,
    /// The least coverage of functions
    #[arg(long, value_name = "PERCENT", value_parser = percentage, allow_negative_numbers = true)]
    fail_under_functions: Option<f64>,
    /// The most lines that no test runs
    #[arg(long, value_name = "MAX")]
    fail_uncovered_lines: Option<usize>,
    /// The most regions that no test runs
    #[arg(long, value_name = "MAX")]
    fail_uncovered_regions: Option<usize>,
    /// The most functions that no test runs
    #[arg(long, value_name = "MAX")]
    fail_uncovered_functions: Option<usize>,
}

impl From<GateFlags> for Vec<Gate> {
    fn from(flags: GateFlags) -> Self {
        let mut gates = Vec::new();
        gates.extend(flags.fail_under.map(|least| Gate::Under(None, least)));
        for (kind, least, most) in [
            (EntityKind::Line, flags.fail_under_lines, flags.fail_uncovered_lines),
            (EntityKind::Region, flags.fail_under_regions, flags.fail_uncovered_regions),
            (EntityKind::Function, flags.fail_under_functions, flags.fail_uncovered_functions),
        ] {
            gates.extend(least.map(|least| Gate::Under(Some(kind), least)));
            gates.extend(most.map(|most| Gate::Uncovered(kind, most)));
        }
        gates.extend(flags.fail_under_changed.map(Gate::ChangedUnder));
        gates.extend(flags.fail_under_file_lines.map(Gate::FileUnder));
        gates
    }
}
