//! The `covrel.toml` that `init` drafts. Its partitions are those that a suite has without one.

use toml::Value;

use crate::model::{Coverage, Profile, Suite};
use crate::selecting::usage::fit;
use crate::text;
use crate::toolchain::filterset;

const INTRODUCTION: &str = "\
# How this software is used, for `cargo covrel`.
#
# A partition is a group of tests that stands for one kind of use:
#   tests  a nextest filterset. A test belongs to the first partition that matches it.
#   usage  how often that use occurs, on any scale: 70, 0.7 or a count of requests.
#
";

const COUNTED: &str = "\
# Each usage below is only the partition's number of tests. Replace it with what you know
# of real use, and merge or split partitions to suit.
";

const FITTED: &str = "\
# Each usage below is fitted to what `cargo covrel learn` saw. As written here it stays; remove
# them all to have them follow what is learned. Merge or split partitions to suit.
";

const SETTINGS: &str = "
# Settings of `--strategy covrel`, with their defaults.
# [strategies.covrel]
# gamma = 0.5
# xi = 0.2
# delta = 0.05
# weights = { low = 10, medium = 1, high = 0.1 }
";

/// Drafts the file. `learned` is some coverage, with the chance that a use executes each of its
/// entities.
pub fn draft(suite: &Suite, learned: Option<(&Coverage, &[f32])>) -> String {
    let mut profile = Profile::by_module(suite);
    if let Some((coverage, chances)) = learned {
        fit::reconcile(&mut profile, false, coverage, chances);
    }
    let mut draft = [INTRODUCTION, if learned.is_some() { FITTED } else { COUNTED }].concat();
    for (partition, tests) in profile.partitions.iter().zip(profile.members(suite.ids())) {
        let first = &suite[tests[0]].name;
        let usage = match learned {
            Some(_) => Value::from(text::percent(partition.usage)).to_string(),
            None => tests.len().to_string(),
        };
        draft += &format!(
            "\n[partitions.{}]\nusage = {usage} # {}\ntests = {}\n",
            toml_key(&partition.name),
            text::count(tests.len(), "test"),
            Value::from(filterset::module_of(first)),
        );
    }
    draft + SETTINGS
}

/// Quotes a key if TOML needs that. The toml crate writes keys only as part of a table.
fn toml_key(name: &str) -> String {
    let mut table = toml::Table::new();
    table.insert(name.to_owned(), Value::from(0));
    table.to_string().trim_end().trim_end_matches(" = 0").to_owned()
}
