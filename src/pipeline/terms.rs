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
use crate::toolchain::self_check::{self, Outcome};

/// Whether verdicts must rest on the self-check, which may have to build.
#[derive(Clone, Copy, PartialEq)]
pub enum SelfCheck {
    /// The verdicts may leave tests out.
    Required,
    /// The verdicts only rank and explain.
    Skipped,
}

/// Gathers the terms for the tests of these suites. If they `may_lack_tests`, a rule that names
/// none of their tests is no mistake.
pub fn gather<'s>(
    project: &Project,
    nextest: &NextestOptions,
    suites: impl IntoIterator<Item = &'s Suite>,
    may_lack_tests: bool,
    self_check: SelfCheck,
) -> Result<Terms> {
    let config = project.config()?;
    // `Terms::threads` covers the flag that we add ourselves.
    let threads_flag = format!("--test-threads={}", nextest.threads);
    let flags: Vec<String> =
        nextest.run_flags.iter().filter(|flag| **flag != threads_flag).cloned().collect();
    let settings = nextest.config.run_settings(&flags);

    // Most workspaces have no filtersets here, and need neither the joined suite nor a matcher.
    let has_filtersets = !config.inputs()?.is_empty()
        || config.always().is_some()
        || settings.iter().any(|setting| setting.filter.is_some());
    let suite = if has_filtersets { joined(project, suites)? } else { Suite::default() };
    let matcher = if has_filtersets { Some(Matcher::new(&suite)?) } else { None };
    let mut input_rules = Vec::new();
    let mut always = BTreeSet::new();
    if let Some(matcher) = &matcher {
        input_rules = rules::inputs(config, &suite, matcher, may_lack_tests)?;
        always = rules::always(config, &suite, matcher, may_lack_tests)?;
    }

    Ok(Terms {
        rules: input_rules,
        settings: settings
            .into_iter()
            .map(|setting| setting_rule(setting, &suite, matcher.as_ref()))
            .collect(),
        profile: nextest.config.profile().to_owned(),
        threads: nextest.threads,
        always,
        vouched: Vouched { variables: config.ignored_variables()?, paths: config.ignored_paths()? },
        is_distrusted: self_check == SelfCheck::Required
            && self_check::outcome()? != Outcome::Passed,
    })
}

/// Joins the suites, and adds every binary of the workspace. A rule can be about tests that are
/// new, or that a part of the suite lacks.
fn joined<'s>(project: &Project, suites: impl IntoIterator<Item = &'s Suite>) -> Result<Suite> {
    let mut joined = Suite::default();
    for suite in suites {
        joined.tests.extend(suite.tests.iter().cloned());
        joined.binaries.extend(suite.binaries.clone());
        joined.packages.extend(suite.packages.clone());
    }
    joined.tests.sort_by(|a, b| a.name.cmp(&b.name));
    joined.tests.dedup_by(|a, b| a.name == b.name);
    joined.binaries.extend(project.workspace()?.binaries());
    Ok(Suite::new(joined.tests, joined.binaries, joined.packages))
}

fn setting_rule(setting: RunSetting, suite: &Suite, matcher: Option<&Matcher<'_>>) -> SettingRule {
    let RunSetting { filter, mut text, is_for_retries, is_from_flag } = setting;
    let tests = match (&filter, matcher) {
        (Some(filter), Some(matcher)) => matching(filter, suite, matcher),
        _ => None,
    };
    if tests.is_none() {
        // The setting then counts for every test, and so does a change to its filter.
        text.extend(filter);
    }
    let setting = if is_for_retries { Setting::Retries } else { Setting::Running };
    SettingRule { setting, text, is_private: is_from_flag, tests }
}

/// The tests that the filter of one of nextest's overrides matches, or `None` if we cannot tell.
fn matching(filter: &str, suite: &Suite, matcher: &Matcher<'_>) -> Option<BTreeSet<TestName>> {
    if filter.contains("default()") {
        return None;
    }
    let matches = matcher.matches(filter).map_err(|mistake| mistake.message);
    let matches = events::survive("tell which tests an override of nextest's is for", matches)?;
    let tests = suite.tests.iter().zip(matches).filter(|(_, is_match)| *is_match);
    Some(tests.map(|(test, _)| test.name.clone()).collect())
}
