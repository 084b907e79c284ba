//! The files that a report leaves out: by package, by path, and those of proc macros.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use super::Reporting;
use crate::error::Result;
use crate::measuring::report::exclusion::{Cause, Exclusions};
use crate::model::scope::Packages;
use crate::model::{Coverage, EntityKind, Request};
use crate::pipeline::{PackageChoice, Project};
use crate::text;
use crate::toolchain::paths::canonical;
use crate::toolchain::paths::joined;
use crate::toolchain::workspace::{Workspace, binary_kind};

/// What flags say of the code that counts.
pub struct LeftOut {
    pub paths: Vec<Regex>,
    /// Names or globs of packages whose tests count, and whose code does not.
    pub from_report: Vec<String>,
    /// The reverse.
    pub from_test: Vec<String>,
}

/// Also returns the proc macros among the packages that count.
pub(super) fn find(
    project: &Project,
    reporting: &Reporting,
    request: &Request,
    packages: &Packages,
    coverage: &BTreeMap<EntityKind, Coverage>,
    texts: &BTreeMap<String, String>,
) -> Result<(Exclusions, Vec<String>)> {
    // Imported spectra come without texts, and their tests' packages need not be the workspace's.
    let workspace = project.find_workspace()?.filter(|_| !texts.is_empty());
    let others = workspace.map(|workspace| other_packages(project, reporting, request, workspace));
    let others = others.transpose()?.unwrap_or_default();
    let macros = workspace.iter().flat_map(|workspace| workspace.members()).filter(|member| {
        member.targets.iter().any(|target| binary_kind(target) == Some("proc-macro"))
    });
    let macros = Vec::from_iter(
        macros.map(|member| member.name.to_string()).filter(|name| !others.contains(name)),
    );

    let globs = project.config()?.excluded_from_reports()?;
    let root = canonical(project.root()?);
    let is_ignored = |path: &str| {
        let spellings = [joined(&root, path).into_string(), packages.shown(path)];
        globs.iter().any(|(_, glob)| glob.is_match(&spellings[1]))
            || reporting
                .left_out
                .paths
                .iter()
                .any(|regex| spellings.iter().any(|path| regex.is_match(path)))
    };
    let of_file = |path: &str| match packages.name_of(path).filter(|_| !packages.is_reused(path)) {
        Some(name) if others.contains(name) => Some(Cause::Package),
        Some(name) if macros.iter().any(|known| known == name) => Some(Cause::ProcMacro),
        _ => is_ignored(path).then_some(Cause::Path),
    };
    let mut exclusions = Exclusions::new(coverage, texts, of_file);

    let places =
        coverage.values().take(1).flat_map(|all| &all.entities).flat_map(|entity| &entity.place);
    let files: BTreeSet<_> =
        places.map(|place| &*place.path).chain(texts.keys().map(String::as_str)).collect();
    let idle = globs
        .iter()
        .filter(|(_, glob)| !files.iter().any(|file| glob.is_match(&packages.shown(file))));
    exclusions.notes.extend(idle.map(|(written, _)| {
        format!(
            "`{written}` in `[report]` excludes nothing; the nearest are {}",
            text::nearest(written, &files)
        )
    }));
    let Reporting { wanted, left_out, .. } = reporting;
    let names_packages = !(wanted.packages.named.is_empty()
        && wanted.packages.excluded.is_empty()
        && left_out.from_report.is_empty());
    if names_packages && workspace.is_none() {
        let note = "the files' packages are not known here, so the code of all of them counts";
        exclusions.notes.push(note.to_owned());
    }
    Ok((exclusions, macros))
}

/// The members whose code does not count.
fn other_packages(
    project: &Project,
    reporting: &Reporting,
    request: &Request,
    workspace: &Workspace,
) -> Result<BTreeSet<String>> {
    let members = workspace.member_names();
    let tested = &request.build.packages;
    let named = |specs: &[String]| {
        let choice = PackageChoice { named: specs.to_vec(), ..PackageChoice::default() };
        choice.choose(&members).map(Option::unwrap_or_default)
    };
    let scope = reporting.counting.scope.as_ref().map(|name| project.config()?.scope(name));
    let scope_chooses = scope.transpose()?.is_some_and(|scope| !scope.packages().is_empty());
    let is_chosen = !reporting.wanted.packages.named.is_empty()
        || reporting.wanted.packages.workspace
        || !workspace.is_at_root()
        || *tested != workspace.default_members();
    let untested = if is_chosen && !scope_chooses { &members - tested } else { BTreeSet::new() };
    let LeftOut { from_report, from_test, .. } = &reporting.left_out;
    Ok(&(&untested - &named(from_test)?) | &named(from_report)?)
}
