//! What the filtersets of covrel.toml mean for a suite: its profile, and who reads which files.

use std::collections::BTreeSet;

use super::filterset::{Matcher, Mistake};
use crate::config::{Config, Filterset};
use crate::error::{Error, Result};
use crate::model::{PartitionId, Profile, Suite, TestName};
use crate::passes::terms::InputRule;
use crate::{events, text};

/// Finds the mistakes that show without a suite, so that no collection is spent first.
pub fn check(config: &Config) -> Result<()> {
    let partitions = config.partitions().into_iter().map(|(_, tests)| tests);
    let readers = config.inputs()?.into_iter().map(|(_, tests)| tests);
    let filtersets: Vec<_> = partitions.chain(readers).chain(config.always()).collect();
    if filtersets.is_empty() {
        return Ok(());
    }
    let no_tests = Suite::default();
    let matcher = Matcher::new(&no_tests)?;
    for filterset in filtersets {
        // An empty suite knows no package, so an unknown name is no mistake yet.
        if let Err(mistake) = matcher.matches(filterset.source())
            && !mistake.is_unknown_name
        {
            return Err(explain(filterset, mistake));
        }
    }
    Ok(())
}

/// Puts each test in the first partition that matches it. If the suite is only `partial`, a
/// partition may have all its tests elsewhere.
pub fn profile(
    config: &Config,
    suite: &Suite,
    matcher: &Matcher<'_>,
    partial: bool,
) -> Result<Profile> {
    let mut membership = vec![None; suite.tests.len()];
    let mut partitions = Vec::new();
    for (partition, tests) in config.partitions() {
        let matches = matcher.matches(tests.source()).map_err(|mistake| explain(tests, mistake))?;
        let id = Some(PartitionId::new(partitions.len()));
        let name = &partition.name;
        for (owner, &is_match) in membership.iter_mut().zip(&matches) {
            if is_match && owner.is_none() {
                *owner = id;
            }
        }
        if !membership.contains(&id) {
            if partial {
                events::warn(format!(
                    "partition `{name}` has no test in the part of the suite that was collected"
                ));
            } else if matches.contains(&true) {
                let error = tests.error(format!("partition `{name}` matches no test of its own"));
                return Err(error.hint(
                    "a test belongs to the first partition that matches it; move this one up",
                ));
            } else {
                let error = tests.error(format!("partition `{name}` matches no test"));
                return Err(error.hint(nearest_modules(suite, tests.source())));
            }
        }
        partitions.push(partition);
    }
    Ok(if partitions.is_empty() {
        Profile::by_module(suite)
    } else {
        Profile::new(partitions, membership)
    })
}

/// The `[[inputs]]` rules, each with its tests. If the suite is only `partial`, a rule may have all
/// its tests elsewhere.
pub fn inputs(
    config: &Config,
    suite: &Suite,
    matcher: &Matcher<'_>,
    partial: bool,
) -> Result<Vec<InputRule>> {
    let hint = "for files that no test reads, write `tests = \"none()\"`";
    let rules = config.inputs()?.into_iter().map(|(paths, filterset)| {
        Ok(InputRule { paths, tests: named(filterset, suite, matcher, partial, hint)? })
    });
    rules.collect()
}

/// The tests of `[passes] always`.
pub fn always(
    config: &Config,
    suite: &Suite,
    matcher: &Matcher<'_>,
    partial: bool,
) -> Result<BTreeSet<TestName>> {
    let hint = "check the names with `cargo nextest list -E`, or take the key out";
    config.always().map_or(Ok(BTreeSet::new()), |tests| named(tests, suite, matcher, partial, hint))
}

/// The tests that a rule names. `hint` goes with the error if it names none.
fn named(
    filterset: Filterset<'_>,
    suite: &Suite,
    matcher: &Matcher<'_>,
    partial: bool,
    hint: &str,
) -> Result<BTreeSet<TestName>> {
    let source = filterset.source();
    let matches = matcher.matches(source).map_err(|mistake| explain(filterset, mistake))?;
    let tests = suite.ids().filter(|test| matches[test.index()]);
    let tests: BTreeSet<TestName> = tests.map(|test| suite[test].name.clone()).collect();
    if tests.is_empty() && source.trim() != "none()" {
        if !partial {
            return Err(filterset.error("this rule matches no test").hint(hint));
        }
        events::warn(format!(
            "the rule `{source}` matches no test in the part of the suite that was collected"
        ));
    }
    Ok(tests)
}

fn explain(filterset: Filterset<'_>, mistake: Mistake) -> Error {
    filterset.error_within(mistake.span, mistake.message).hint(Mistake::HINT)
}

fn nearest_modules(suite: &Suite, filterset: &str) -> String {
    let wanted = filterset.replace("test(", "").replace(['/', '^', '$', ')'], "");
    let names = suite.tests.iter().map(|test| test.name.test.as_str());
    let modules: BTreeSet<_> =
        names.map(|name| name.rsplit_once("::").map_or(name, |(module, _)| module)).collect();
    if modules.is_empty() {
        return "the suite has no tests".to_owned();
    }
    format!("the nearest modules and tests are {}", text::nearest(&wanted, modules))
}
