//! The files that a report leaves out: by package, by path, and those of proc macros.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use super::ReportArgs;
use crate::error::Result;
use crate::measuring::report::exclusion::{Cause, Exclusions};
use crate::model::scope::Packages;
use crate::model::{Coverage, EntityKind, Request};
use crate::pipeline::{PackageChoice, Project};
use crate::text;
use crate::toolchain::paths::{canonical, joined};
use crate::toolchain::workspace::{Workspace, binary_kind};

/// What the flags say of the code that counts.
pub struct ExclusionOptions {
    /// Files whose path matches one of these do not count.
    pub paths: Vec<Regex>,
    /// Names or globs of packages whose tests count, and whose code does not.
    pub from_report: Vec<String>,
    /// Names or globs of packages whose code counts, and whose tests do not.
    pub from_test: Vec<String>,
}

/// Finds the code that does not count. Also returns the proc macros among the packages that do.
pub(super) fn find(
    project: &Project,
    args: &ReportArgs,
    request: &Request,
    packages: &Packages,
    coverage: &BTreeMap<EntityKind, Coverage>,
    texts: &BTreeMap<String, String>,
) -> Result<(Exclusions, Vec<String>)> {
    // Imported spectra come without texts, and their tests' packages need not be the workspace's.
    let workspace = project.find_workspace()?.filter(|_| !texts.is_empty());
    let (other_packages, macros) = match workspace {
        Some(workspace) => {
            let others = other_packages(project, args, request, workspace)?;
            let macros = proc_macros(workspace).filter(|name| !others.contains(name)).collect();
            (others, macros)
        }
        None => (BTreeSet::new(), Vec::new()),
    };

    let ReportArgs { suite_options, left_out, .. } = args;
    let globs = project.config()?.excluded_from_reports()?;
    let root = canonical(project.root()?);
    let is_ignored = |path: &str| {
        let shown = packages.shown(path);
        let absolute = joined(&root, path).into_string();
        globs.iter().any(|(_, glob)| glob.is_match(&shown))
            || left_out
                .paths
                .iter()
                .any(|regex| regex.is_match(&absolute) || regex.is_match(&shown))
    };
    let cause_for = |path: &str| {
        let member = if packages.is_reused(path) { None } else { packages.name_of(path) };
        match member {
            Some(name) if other_packages.contains(name) => Some(Cause::Package),
            Some(name) if macros.iter().any(|known| known == name) => Some(Cause::ProcMacro),
            _ => is_ignored(path).then_some(Cause::Path),
        }
    };
    let mut exclusions = Exclusions::new(coverage, texts, cause_for);

    // A glob that matches nothing is most likely mistyped. Any one kind of entity names all files.
    let mut files: BTreeSet<&str> = texts.keys().map(String::as_str).collect();
    if let Some(coverage) = coverage.values().next() {
        let places = coverage.entities.iter().flat_map(|entity| &entity.place);
        files.extend(places.map(|place| &*place.path));
    }
    for (written, glob) in &globs {
        if !files.iter().any(|file| glob.is_match(&packages.shown(file))) {
            exclusions.notes.push(format!(
                "`{written}` in `[report]` excludes nothing; the nearest are {}",
                text::nearest(written, &files)
            ));
        }
    }
    let names_packages = !suite_options.packages.named.is_empty()
        || !suite_options.packages.excluded.is_empty()
        || !left_out.from_report.is_empty();
    if names_packages && workspace.is_none() {
        let note = "the files' packages are not known here, so the code of all of them counts";
        exclusions.notes.push(note.to_owned());
    }
    Ok((exclusions, macros))
}

fn proc_macros(workspace: &Workspace) -> impl Iterator<Item = String> {
    let is_proc_macro = |target| binary_kind(target) == Some("proc-macro");
    workspace
        .members()
        .iter()
        .filter(move |member| member.targets.iter().any(is_proc_macro))
        .map(|member| member.name.to_string())
}

/// The members whose code does not count.
fn other_packages(
    project: &Project,
    args: &ReportArgs,
    request: &Request,
    workspace: &Workspace,
) -> Result<BTreeSet<String>> {
    let members = workspace.member_names();
    let tested = &request.build.packages;
    let named = |specs: &[String]| {
        let choice = PackageChoice { named: specs.to_vec(), ..PackageChoice::default() };
        choice.choose(&members).map(Option::unwrap_or_default)
    };
    // A scope that names packages decides for itself which code counts.
    let scope_chooses = match &args.counting.scope {
        Some(name) => !project.config()?.scope(name)?.packages().is_empty(),
        None => false,
    };
    let user_chooses = !args.suite_options.packages.named.is_empty()
        || args.suite_options.packages.workspace
        || !workspace.is_at_root()
        || *tested != workspace.default_members();
    let untested = if user_chooses && !scope_chooses { &members - tested } else { BTreeSet::new() };
    let mut others = &untested - &named(&args.left_out.from_test)?;
    others.extend(named(&args.left_out.from_report)?);
    Ok(others)
}
