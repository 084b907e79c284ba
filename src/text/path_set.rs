//! The files that a user names by paths, directories or globs.

use globset::{GlobBuilder, GlobMatcher};

/// A directory stands for all that is in it. `*` stays within a directory, and `**` does not.
#[derive(Clone, Default)]
pub struct PathSet {
    written: Vec<String>,
    globs: Vec<GlobMatcher>,
}

impl PathSet {
    /// A pattern that is no valid glob still names a file of that name.
    pub fn of(pattern: &str) -> Self {
        let mut set = Self::default();
        let _ = set.add(pattern);
        set
    }

    pub fn add(&mut self, pattern: &str) -> Result<(), globset::Error> {
        let pattern = match pattern {
            "." | "./" => "**",
            path => path.trim_start_matches("./").trim_end_matches('/'),
        };
        self.written.push(pattern.to_owned());
        let glob = GlobBuilder::new(pattern).literal_separator(true).build()?;
        self.globs.push(glob.compile_matcher());
        Ok(())
    }

    /// The patterns as the user wrote them, without any leading `./` or trailing `/`.
    pub fn patterns(&self) -> &[String] {
        &self.written
    }

    pub fn is_match(&self, path: &str) -> bool {
        let directories = path.match_indices('/').map(|(slash, _)| &path[..slash]);
        directories.chain([path]).any(|path| {
            self.written.iter().any(|pattern| pattern == path)
                || self.globs.iter().any(|glob| glob.is_match(path))
        })
    }

    /// The file or directory that each pattern spells out before its first wildcard, if any.
    pub fn starts(&self) -> impl Iterator<Item = &str> {
        let starts = self.written.iter().map(|pattern| {
            let Some(wildcard) = pattern.find(['*', '?', '[', '{', '\\']) else {
                return pattern.as_str();
            };
            pattern[..wildcard].rsplit_once('/').map_or("", |(start, _)| start)
        });
        starts.filter(|start| !start.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_starts_at_its_last_whole_name() {
        let mut set = PathSet::default();
        for pattern in [".env", "./data/", "../schema/v*/a.sql", "**/*.sql", "a*", "."] {
            set.add(pattern).unwrap();
        }
        assert_eq!(set.starts().collect::<Vec<_>>(), [".env", "data", "../schema"]);
    }
}
