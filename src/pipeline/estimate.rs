//! Which tests the edits seem to affect, as far as that shows without a build. An estimate ranks tests
//! and counts them. It never leaves one out.

use super::compare::{EditSummary, SourceDiff};
use super::since::Revision;
use super::terms::SelfCheck;
use crate::error::Result;
use crate::passes::judgement::Judgement;
use crate::selecting::changes::Impact;

/// What the list of causes shows in place of a path, if the settings of the build have changed.
const BUILD_SETTINGS: &str = "cargo's settings and variables";

/// Estimates which tests are affected. Facts about files and settings get their real verdicts.
/// Facts about code would need a build, so the diff of the source stands in for them.
pub fn estimate(
    diff: &mut SourceDiff<'_>,
    revision: Option<&Revision>,
) -> Result<(EditSummary, Judgement)> {
    let stored = diff.stored;
    let mut impact = Impact::new(&stored.suite);
    let has_other_code = add_edited_code(diff, &mut impact)?;
    let has_other_settings = !diff.present.has_settings_of(&diff.stamp);
    if has_other_settings {
        let why = "are not those of the collection; it takes a build to tell what that changes";
        impact.explain(BUILD_SETTINGS, why, true, stored.suite.ids().collect());
    }
    // A doc comment is no code, but can hold a new doctest.
    let has_doctests = stored.origin.request().is_some_and(|request| request.build.doctests);
    let needs_build = has_other_code
        || has_other_settings
        || !stored.origin.missing_shards().is_empty()
        || diff.then.toolchain != diff.now.toolchain
        || (has_doctests && !diff.changed_inputs.is_empty());

    let terms = diff.terms(None, needs_build, SelfCheck::Skipped)?;
    let judgement = diff.judge_as_collected(&terms, revision)?;
    impact.add_estimated_verdicts(&stored.suite, &judgement);
    if let Some(revision) = revision {
        revision.explain(&stored.suite, &mut impact);
    }

    // Every other edited file gets a cause too, so that `status` accounts for each.
    let changed = diff.then.paths_that_differ(&diff.now);
    let rules = diff.project.config()?.input_paths()?;
    for path in changed.iter().filter(|path| !rules.iter().any(|rule| rule.is_match(path))) {
        let is_input = diff.stamp.depends_on(path);
        let why = if is_input { "may be read by a build script" } else { "is read by no test" };
        impact.explain(path, why, false, Vec::new());
    }
    let edits = EditSummary {
        files: changed.len(),
        inputs: diff.changed_inputs.clone(),
        is_all_in_hunks: !impact.is_open && !has_other_settings,
        impact,
        needs_build,
        is_provisional: false,
    };
    Ok((edits, judgement))
}

/// Marks the tests that execute edited functions. Returns whether more than comments has changed.
fn add_edited_code(diff: &SourceDiff<'_>, impact: &mut Impact) -> Result<bool> {
    let mut hunks = diff.hunks(impact)?;
    let functions = if hunks.is_empty() { None } else { Some(diff.stored.functions()?) };
    let mut has_other_code = false;
    for path in &diff.changed_inputs {
        let in_file = hunks.remove(path);
        if in_file.as_ref().is_some_and(Vec::is_empty) || has_same_meaning(diff, path)? {
            impact.explain(path, "has other comments or layout", false, Vec::new());
            continue;
        }
        has_other_code = true;
        // A build script may be watching the directory that it is in, and most never read it.
        if !diff.stamp.names(path) {
            continue;
        }
        let (tests, is_inside) = match (&in_file, &functions) {
            (Some(hunks), Some(functions)) => Impact::executing(functions, hunks),
            _ => (Vec::new(), false),
        };
        if !is_inside {
            impact.is_open = true;
            let why = "can change any code; it takes a build to tell which";
            impact.explain(path, why, true, diff.stored.suite.ids().collect());
        }
        impact.add(path, "has edits in functions", false, tests);
        impact.hunks.extend(in_file.into_iter().flatten());
    }
    if let Some([_, test_functions]) = &functions {
        impact.mark_edited(test_functions);
    }
    Ok(has_other_code)
}

/// For a file whose text the store does not keep: whether the digest of its meaning is unchanged.
fn has_same_meaning(diff: &SourceDiff<'_>, path: &str) -> Result<bool> {
    if diff.stored.text(path)?.is_some() {
        return Ok(false);
    }
    let meaning = diff.then.meaning(path);
    Ok(meaning.is_some() && meaning == diff.now.meaning(path))
}
