//! The command that the page offers, which runs tests as they were measured.
//!
//! A page is read on other machines too, so the command is for the workspace root of any checkout.

use std::collections::BTreeSet;

use camino::Utf8Path;

use crate::model::{Compilation, Request};
use crate::toolchain::nextest_config::NextestConfig;
use crate::toolchain::paths::{canonical, relative};
use crate::toolchain::workspace::Workspace;
use crate::{events, text};

/// What the commands of all builds have in common.
pub(super) struct CommandWriter<'a> {
    /// `None` for imported spectra, which say nothing of how their tests were built.
    pub workspace: Option<&'a Workspace>,
    pub nextest: &'a NextestConfig,
    /// The value of `--config-file`.
    pub nextest_file: Option<&'a Utf8Path>,
}

impl CommandWriter<'_> {
    /// Writes the command for a POSIX shell. The page adds the filtersets.
    pub fn write(&self, request: &Request, has_doctests: bool) -> String {
        let Request { build, filter, .. } = request;
        // nextest alone can neither run doctests nor set `cfg(coverage)`.
        let needs_covrel = has_doctests || build.compilation.cfg_coverage;
        let program = if needs_covrel { "covrel" } else { "nextest" };
        let mut words: Vec<String> = ["cargo", program, "run"].map(str::to_owned).into();
        if has_doctests {
            words.push("--doctests".to_owned());
        }
        if let Some(workspace) = self.workspace {
            words.extend(package_flags(workspace, &build.packages, needs_covrel));
            words.extend(build.targets.iter().map(|target| target.flag()));
            words.extend(compilation_flags(workspace, &build.compilation));
            if needs_covrel && build.compilation.features.flags().next().is_none() {
                // Otherwise we would take the features from covrel.toml or from the store.
                words.push("--features=".to_owned());
            }
            words.extend(filter.ignored_flag());
            words.extend(self.nextest_flags(workspace, &build.compilation));
        }
        let quoted: Vec<_> = words.iter().map(|word| text::for_shell(word)).collect();
        quoted.join(" ")
    }

    fn nextest_flags(&self, workspace: &Workspace, compilation: &Compilation) -> Vec<String> {
        let mut flags = Vec::new();
        if let Some(file) = self.nextest_file {
            flags.push(format!("--config-file={}", from_root(workspace, file)));
        }
        if self.nextest.profile() != "default" {
            flags.push(format!("--profile={}", self.nextest.profile()));
        }
        // The filtersets name each test, so a default filter could only take some away.
        if self.nextest.default_filter(compilation.target.as_deref()).is_some() {
            flags.push("--ignore-default-filter".to_owned());
        }
        flags
    }
}

/// Cargo's own choice depends on the current directory, so the flags leave nothing to it.
fn package_flags(
    workspace: &Workspace,
    packages: &BTreeSet<String>,
    is_for_covrel: bool,
) -> Vec<String> {
    let members = workspace.member_names();
    if members.len() == 1 {
        return Vec::new();
    }
    if *packages == members {
        return vec!["--workspace".to_owned()];
    }
    let lock_file = text::read(&workspace.root().join("Cargo.lock"));
    let lock_file =
        events::survive("look for namesakes in Cargo.lock", lock_file).unwrap_or_default();
    let flag = |name: &String| {
        let entry = format!("name = \"{name}\"");
        let has_namesake = lock_file.lines().filter(|line| *line == entry).count() > 1;
        // Cargo refuses a name that a dependency has too, and a full id holds the checkout's path.
        // A glob such as `[s]emver` matches members only, as our own `--package` always does.
        // <https://doc.rust-lang.org/cargo/commands/cargo-test.html#package-selection>
        match name.split_at_checked(name.ceil_char_boundary(1)) {
            Some((first, rest)) if has_namesake && !is_for_covrel => {
                format!("--package=[{first}]{rest}")
            }
            _ => format!("--package={name}"),
        }
    };
    packages.iter().map(flag).collect()
}

fn compilation_flags(workspace: &Workspace, compilation: &Compilation) -> Vec<String> {
    let anchored = |flag: String| match flag.strip_prefix("--config=").map(Utf8Path::new) {
        Some(file) if file.is_file() => format!("--config={}", from_root(workspace, file)),
        _ => flag,
    };
    compilation.shown().into_iter().map(anchored).collect()
}

/// The path from the workspace root to a file that was named from the current directory.
fn from_root(workspace: &Workspace, file: &Utf8Path) -> String {
    let file = canonical(file);
    relative(&file, &canonical(workspace.root())).unwrap_or_else(|| file.into_string())
}
