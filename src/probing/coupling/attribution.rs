//! Whose code a function is: whether it is measured, and in which component.

use camino::{Utf8Path, Utf8PathBuf};

use crate::model::settings::ComponentGroup;
use crate::text;

pub struct Attribution<'a> {
    pub root: &'a Utf8Path,
    /// The name and directory of each measured package.
    pub packages: &'a [(String, Utf8PathBuf)],
    /// The directories of the other packages, which may lie inside those.
    pub unmeasured: &'a [Utf8PathBuf],
    pub groups: &'a [ComponentGroup],
    /// Returns the text of a file.
    pub read: &'a dyn Fn(&Utf8Path) -> Option<String>,
}

impl Attribution<'_> {
    /// The path of a measured file, as reports show it.
    pub fn shown(&self, file: &Utf8Path) -> Option<String> {
        let measured = self.packages.iter().map(|(_, directory)| (directory, true));
        let unmeasured = self.unmeasured.iter().map(|directory| (directory, false));
        let (_, is_measured) = measured
            .chain(unmeasured)
            .filter(|(directory, _)| file.starts_with(directory))
            .max_by_key(|(directory, _)| directory.as_str().len())?;
        is_measured.then(|| file.strip_prefix(self.root).unwrap_or(file).to_string())
    }

    pub(super) fn line(&self, shown: &str, line: u32) -> String {
        let text = (self.read)(&self.root.join(shown)).unwrap_or_default();
        text.lines().nth((line as usize).saturating_sub(1)).unwrap_or_default().to_owned()
    }

    /// The name of a function's component: that of the first group that matches, or else its
    /// module.
    pub(super) fn component(&self, path: &str, module: &str) -> String {
        let matches = |pattern: &String| {
            text::PathSet::of(pattern).is_match(path)
                || module.strip_prefix(pattern).is_some_and(|rest| rest.starts_with("::"))
                || [path, module].iter().any(|name| text::matches_glob(pattern, name))
        };
        let group = self.groups.iter().find(|group| group.patterns.iter().any(matches));
        group.map_or(module, |group| &group.name).to_owned()
    }
}
