//! Which tests the edits seem to affect, as far as that shows without a build. An estimate ranks tests
//! and counts them. It never leaves one out.

use super::compare::{Edits, SourceDiff};
use super::since::Revision;
use crate::error::Result;
use crate::passes::judgement::Judgement;
use crate::selecting::changes::Impact;

/// Stands for a path, among the causes.
const BUILD_SETTINGS: &str = "cargo's settings and variables";

/// The verdicts answer for files and settings. For code, the diff of the source stands in.
pub fn estimate(
    diff: &mut SourceDiff<'_>,
    revision: Option<&Revision>,
) -> Result<(Edits, Judgement)> {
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
        || has_doctests && !diff.changed_inputs.is_empty();

    let terms = diff.unchecked_terms(None, needs_build)?;
    let judgement = diff.judge_as_collected(&terms, revision)?;
    impact.add_estimated_verdicts(&stored.suite, &judgement);
    revision.iter().for_each(|revision| revision.explain(&stored.suite, &mut impact));

    let changed = diff.then.paths_that_differ(&diff.now);
    let rules = diff.project.config()?.input_paths()?;
    for path in changed.iter().filter(|path| !rules.iter().any(|rule| rule.is_match(path))) {
        let is_input = diff.stamp.depends_on(path);
        let why = if is_input { "may be read by a build script" } else { "is read by no test" };
        impact.explain(path, why, false, Vec::new());
    }
    let edits = Edits {
        files: changed.len(),
        inputs: diff.changed_inputs.clone(),
        is_all_in_hunks: !impact.is_open && !has_other_settings,
        impact,
        needs_build,
        is_provisional: false,
    };
    Ok((edits, judgement))
}

/// Takes the tests that execute edited functions. Returns whether more than comments has changed.
fn add_edited_code(diff: &SourceDiff<'_>, impact: &mut Impact) -> Result<bool> {
    let mut hunks = diff.hunks(impact)?;
    let functions = (!hunks.is_empty()).then(|| diff.stored.functions()).transpose()?;
    let mut has_other_code = false;
    for path in &diff.changed_inputs {
        let in_file = hunks.remove(path);
        let meaning = match diff.stored.text(path)? {
            Some(_) => None,
            None => diff.then.meaning(path),
        };
        let is_same = meaning.is_some() && meaning == diff.now.meaning(path);
        if is_same || in_file.as_ref().is_some_and(Vec::is_empty) {
            impact.explain(path, "has other comments or layout", false, Vec::new());
            continue;
        }
        has_other_code = true;
        // A build script may be watching the directory that it is in, and most never read it.
        if !diff.stamp.names(path) {
            continue;
        }
        let both = in_file.as_ref().zip(functions.as_ref());
        let (tests, is_inside) =
            both.map(|(hunks, functions)| Impact::executing(functions, hunks)).unwrap_or_default();
        if !is_inside {
            impact.is_open = true;
            let why = "can change any code; it takes a build to tell which";
            impact.explain(path, why, true, diff.stored.suite.ids().collect());
        }
        impact.add(path, "has edits in functions", false, tests);
        impact.hunks.extend(in_file.into_iter().flatten());
    }
    if let Some([_, of_tests]) = &functions {
        impact.mark_edited(of_tests);
    }
    Ok(has_other_code)
}
