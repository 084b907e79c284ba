//! Following a path as the kernel does, step by step.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::platform;

/// Linux follows at most this many links in one path.
/// <https://man7.org/linux/man-pages/man7/path_resolution.7.html>
const MOST_LINKS: usize = 40;

/// Resolves symbolic links, and caches the results for folders.
#[derive(Default)]
pub struct Links {
    targets: FxHashMap<PathBuf, Option<PathBuf>>,
    /// See [`platform::stored_spelling`].
    spellings: FxHashMap<PathBuf, PathBuf>,
}

/// A resolved path.
#[derive(Debug, Default, PartialEq)]
pub struct Way {
    /// Where the path leads. No part of this is a link, but perhaps the last.
    pub end: PathBuf,
    /// What else must be there for the path to lead to its end: each link, and each folder that `..` leaves.
    pub steps: Vec<PathBuf>,
    /// Whether a `..` was followed.
    pub goes_up: bool,
}

impl Links {
    /// Resolves `path`, in which `/proc/self` stands for `thread`. Below a path for which `has_no_links`
    /// returns true, we do not look for links.
    pub fn follow(
        &mut self,
        path: &Path,
        follows_last: bool,
        thread: u32,
        has_no_links: impl Fn(&Path) -> bool,
    ) -> Way {
        let mut way = Way { end: self.root_of(path), ..Way::default() };
        let mut rest = parts_from_last(path);
        let mut links = 0;
        let mut is_free_of_links = false;
        while let Some(part) = rest.pop() {
            if part == ".." {
                way.steps.push(way.end.clone());
                way.end.pop();
                way.goes_up = true;
                is_free_of_links = false;
                continue;
            }
            let is_self =
                way.end == Path::new("/proc") && (part == "self" || part == "thread-self");
            way.end.push(if is_self { thread.to_string().into() } else { part });
            self.respell(&mut way.end, !rest.is_empty());
            is_free_of_links = is_free_of_links || has_no_links(&way.end);
            let keeps_last_link = rest.is_empty() && !follows_last;
            if is_free_of_links || links >= MOST_LINKS || keeps_last_link {
                continue;
            }
            let Some(target) = self.target_of(&way.end, !rest.is_empty()) else { continue };
            links += 1;
            way.steps.push(way.end.clone());
            way.end.pop();
            if target.is_absolute() {
                way.end = self.root_of(&target);
            }
            rest.extend(parts_from_last(&target));
        }
        way
    }

    /// On Windows, the root is a drive or a share.
    fn root_of(&mut self, path: &Path) -> PathBuf {
        let topmost = path.ancestors().last().filter(|ancestor| ancestor.has_root());
        let mut root = topmost.unwrap_or("/".as_ref()).to_owned();
        self.respell(&mut root, true);
        root
    }

    /// A file must have one name here, however the test spells it.
    fn respell(&mut self, path: &mut PathBuf, is_folder: bool) {
        if let Some(known) = self.spellings.get(path) {
            path.clone_from(known);
        } else if let Some(stored) = platform::stored_spelling(path) {
            let given = std::mem::replace(path, stored);
            if is_folder {
                self.spellings.insert(given, path.clone());
            }
        }
    }

    fn target_of(&mut self, path: &Path, is_folder: bool) -> Option<PathBuf> {
        if let Some(known) = self.targets.get(path) {
            return known.clone();
        }
        let target = path.read_link().ok().map(|target| dunce::simplified(&target).to_owned());
        if is_folder && !path.starts_with("/proc") {
            self.targets.insert(path.to_owned(), target.clone());
        }
        target
    }

    pub fn forget(&mut self, path: &Path) {
        self.targets.remove(path);
        self.spellings.retain(|_, stored| stored != path);
    }
}

fn parts_from_last(path: &Path) -> Vec<OsString> {
    let parts = path.components().rev();
    let parts = parts.filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    parts.map(|part| part.as_os_str().to_owned()).collect()
}
