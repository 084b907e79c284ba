//! Whose code a function is: whether it is measured, and in which component.

use camino::{Utf8Path, Utf8PathBuf};

use super::link::Measured;
use crate::text;

/// A component that the user has named.
pub struct Group {
    pub name: String,
    /// Each is a file, a directory or a module, or a glob for them.
    pub patterns: Vec<String>,
}

pub struct Sources<'a> {
    pub root: &'a Utf8Path,
    /// The name and directory of each measured package.
    pub packages: &'a [(String, Utf8PathBuf)],
    /// The directories of the other packages, which may lie inside those.
    pub unmeasured: &'a [Utf8PathBuf],
    pub groups: &'a [Group],
    /// Returns the text of a file.
    pub read: &'a dyn Fn(&Utf8Path) -> Option<String>,
}

impl Sources<'_> {
    /// The path of a measured file, as reports show it.
    pub(super) fn shown(&self, file: &Utf8Path) -> Option<String> {
        let measured = self.packages.iter().map(|(_, directory)| (directory, true));
        let all = measured.chain(self.unmeasured.iter().map(|directory| (directory, false)));
        let (_, is_measured) = all
            .filter(|(directory, _)| file.starts_with(directory))
            .max_by_key(|(directory, _)| directory.as_str().len())?;
        is_measured.then(|| file.strip_prefix(self.root).unwrap_or(file).to_string())
    }

    pub(super) fn line(&self, shown: &str, line: u32) -> String {
        let text = (self.read)(&self.root.join(shown)).unwrap_or_default();
        text.lines().nth((line as usize).saturating_sub(1)).unwrap_or_default().to_owned()
    }

    /// The first group that matches, or else the module.
    pub(super) fn component(&self, routine: &Measured<'_>) -> Option<String> {
        let (path, module) = (routine.path.as_ref()?, &routine.rust_module);
        let matches = |pattern: &String| {
            Utf8Path::new(path).starts_with(pattern)
                || module.strip_prefix(pattern).is_some_and(|rest| rest.starts_with("::"))
                || [path, module].iter().any(|name| text::matches_glob(pattern, name))
        };
        let group = self.groups.iter().find(|group| group.patterns.iter().any(matches));
        Some(group.map_or(module, |group| &group.name).clone())
    }
}
