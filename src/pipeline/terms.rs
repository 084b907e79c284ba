//! Gathering the terms on which tests run now: from covrel.toml and nextest's settings.

use std::collections::BTreeSet;

use super::project::Project;
use crate::error::Result;
use crate::events;
use crate::model::{Suite, TestName};
use crate::passes::fact::Setting;
use crate::passes::terms::{SettingRule, Terms, Vouched};
use crate::selecting::filterset::Matcher;
use crate::selecting::rules;
use crate::toolchain::nextest::NextestOptions;
use crate::toolchain::nextest_config::RunSetting;

/// For the tests of these suites. If they `may_lack_tests`, a rule that names none of them is no mistake.
pub fn terms<'s>(
    project: &Project,
    nextest: &NextestOptions,
    suites: impl IntoIterator<Item = &'s Suite>,
    may_lack_tests: bool,
) -> Result<Terms> {
    let config = project.config()?;
    // `threads` stands for our own flag.
    let is_ours = |flag: &&String| **flag == format!("--test-threads={}", nextest.threads);
    let flags: Vec<String> =
        nextest.run_flags.iter().filter(|flag| !is_ours(flag)).cloned().collect();
    let settings = nextest.config.run_settings(&flags);
    let has_filters = !config.inputs()?.is_empty()
        || config.always().is_some()
        || settings.iter().any(|setting| setting.filter.is_some());
    let suite = if has_filters { joined(project, suites)? } else { Suite::default() };
    let matcher = has_filters.then(|| Matcher::new(&suite)).transpose()?;

    let settings =
        settings.into_iter().map(|setting| setting_rule(setting, &suite, matcher.as_ref()));
    Ok(Terms {
        rules: rules::inputs(config, &suite, may_lack_tests)?,
        settings: settings.collect(),
        profile: nextest.config.profile().to_owned(),
        threads: nextest.threads,
        always: rules::always(config, &suite, may_lack_tests)?,
        is_distrusted: false,
        vouched: Vouched { variables: config.ignored_variables()?, paths: config.ignored_paths()? },
    })
}

/// A rule can be about tests that are new, or that a part of the suite lacks.
fn joined<'s>(project: &Project, suites: impl IntoIterator<Item = &'s Suite>) -> Result<Suite> {
    let mut all = Suite::default();
    for suite in suites {
        all.tests.extend(suite.tests.iter().cloned());
        all.binaries.extend(suite.binaries.clone());
        all.packages.extend(suite.packages.clone());
    }
    all.tests.sort_by(|a, b| a.name.cmp(&b.name));
    all.tests.dedup_by(|a, b| a.name == b.name);
    all.binaries.extend(project.workspace()?.binaries());
    Ok(Suite::new(all.tests, all.binaries, all.packages))
}

fn setting_rule(setting: RunSetting, suite: &Suite, matcher: Option<&Matcher<'_>>) -> SettingRule {
    let RunSetting { filter, mut text, is_for_retries, is_from_flag } = setting;
    let tests =
        filter.as_ref().zip(matcher).and_then(|(filter, matcher)| matching(filter, suite, matcher));
    if tests.is_none() {
        // It counts for every test then, and so does a change to its filter.
        text.extend(filter);
    }
    let setting = if is_for_retries { Setting::Retries } else { Setting::Running };
    SettingRule { setting, text, is_private: is_from_flag, tests }
}

/// `None` if we cannot tell.
fn matching(filter: &str, suite: &Suite, matcher: &Matcher<'_>) -> Option<BTreeSet<TestName>> {
    if filter.contains("default()") {
        return None;
    }
    let matches = matcher.matches(filter).map_err(|mistake| mistake.message);
    let matches = events::survive("tell which tests an override of nextest's is for", matches)?;
    let tests = suite.tests.iter().zip(matches).filter(|(_, is_match)| *is_match);
    Some(tests.map(|(test, _)| test.name.clone()).collect())
}
