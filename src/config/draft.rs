//! The `covrel.toml` that `init` drafts. As drafted, it changes no selection.

use std::fmt::Write;

use toml::Value;

use crate::model::{Profile, Suite};
use crate::{filterset, text};

const INTRODUCTION: &str = "\
# How this software is used, for `cargo covrel`.
#
# A partition is a group of tests that stands for one kind of use:
#   tests  a nextest filterset. A test belongs to the first partition that matches it.
#   usage  how often that use occurs, on any scale: 70, 0.7 or a count of requests.
#
# Each usage below is only the partition's number of tests. Replace it with what you know
# of real use, and merge or split partitions to suit.
";

const SETTINGS: &str = "
# Settings of `--strategy covrel`, with their defaults.
# [strategies.covrel]
# gamma = 0.5
# xi = 0.2
# delta = 0.05
# weights = { low = 10, medium = 1, high = 0.1 }
";

pub fn draft(suite: &Suite) -> String {
    let profile = Profile::by_module(suite);
    let mut draft = INTRODUCTION.to_owned();
    for (partition, tests) in profile.partitions.iter().zip(profile.members(suite.ids())) {
        let first = &suite[tests[0]].name;
        let key = toml::Table::from_iter([(partition.name.clone(), Value::from(0))]).to_string();
        let _ = write!(
            draft,
            "\n[partitions.{}]\nusage = {} # {}\ntests = {}\n",
            key.trim_end().trim_end_matches(" = 0"),
            tests.len(),
            text::count(tests.len(), "test"),
            Value::from(filterset::module_of(first)),
        );
    }
    draft + SETTINGS
}
