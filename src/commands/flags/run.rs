//! What `run` and `watch` share.

use std::num::NonZeroUsize;

use super::ranking::RankingFlags;
use super::suite::{MoreFlags, SuiteFlags};
use crate::model::Budget;
use crate::pipeline::RunSettings;
use crate::pipeline::tasks::select::Selection;

#[derive(clap::Args)]
pub struct RunFlags {
    /// Only the tests whose names contain one of these
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Tests (50), a share of them (10%), estimated wall time (30s, 2m), or `adequate` [default:
    /// every test]
    #[arg(long, allow_negative_numbers = true)]
    budget: Option<Budget>,
    #[command(flatten)]
    stop: StopFlags,
    /// Run tests one at a time, and show their output
    #[arg(long, alias = "nocapture")]
    no_capture: bool,
    #[command(flatten)]
    more: MoreFlags,
    #[command(flatten)]
    ranking: RankingFlags,
    #[command(flatten)]
    suite: SuiteFlags,
}

#[derive(clap::Args)]
#[group(multiple = false)]
struct StopFlags {
    /// Stop at the first failure
    #[arg(long, alias = "ff")]
    fail_fast: bool,
    /// Run the whole selection, whatever fails
    #[arg(long, alias = "nff")]
    no_fail_fast: bool,
    /// Stop after this many failures
    #[arg(long, value_name = "N")]
    max_fail: Option<NonZeroUsize>,
}

impl StopFlags {
    /// How many failures end the run, if a flag says so.
    fn limit(&self) -> Option<usize> {
        if self.fail_fast {
            Some(1)
        } else if self.no_fail_fast {
            Some(usize::MAX)
        } else {
            self.max_fail.map(NonZeroUsize::get)
        }
    }
}

impl RunFlags {
    /// Which tests to run, and how. With `implies_changed`, the command acts as if `--changed` were
    /// given.
    pub fn request(self, implies_changed: bool) -> (Selection, RunSettings) {
        let mut selection = self.ranking.selection(self.suite, self.budget, Budget::Everything);
        selection.changes.changed |= implies_changed;
        selection.suite_options.narrow_to(&self.names);
        let settings = RunSettings {
            max_fail: self.stop.limit(),
            no_capture: self.no_capture,
            flags: self.more.nextest_flags,
            ..RunSettings::default()
        };
        (selection, settings)
    }
}
