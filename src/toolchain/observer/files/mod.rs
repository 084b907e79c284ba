//! From a test's calls on files to the questions that it has asked, and the states that it has found.
//!
//! What a test has written itself tells it nothing new, so only a file's state before the first change
//! counts. The call that makes that change is stopped, and we keep the state then.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::bounds::{self, Bounds, Place};
use super::links::Links;
use super::names;
use super::seen::{Before, FileUse, Seen};
use crate::model::Access;
use crate::platform::{Source, Use};
use crate::text;
use crate::toolchain::file_state::{self, Entry};

/// A larger file is not hashed on the chance that the test reads it later, which would stall the test.
const HASHED_IN_CASE: u64 = 16 << 20;

pub struct FileNotes<'a> {
    bounds: &'a Bounds,
    /// When the test started, since 1970.
    started: Duration,
    /// The test's first.
    process: u32,
    links: Links,
    files: FxHashMap<PathBuf, FileUse>,
    /// What the test has put there itself, with all that is under it.
    own: FxHashMap<PathBuf, Origin>,
    /// Whether any of that can be a link.
    has_own_links: bool,
    /// What it has tried to make, and found there already.
    taken: FxHashSet<PathBuf>,
    /// What it has made in a temporary folder, by a name that its next run will use again.
    fixed_names: FxHashSet<PathBuf>,
    /// Each entry of a folder that the test has changed, as it was before.
    earlier_entries: FxHashMap<PathBuf, Option<Entry>>,
    /// The questions since the last change. Asking again adds nothing.
    recent: FxHashSet<(PathBuf, Use, bool)>,
    written: BTreeSet<PathBuf>,
    moves_folder: bool,
    reads_environment: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// Nothing was there before.
    Made,
    /// For these two we have seen the call, which may have failed.
    Replaced,
    Removed,
}

impl<'a> FileNotes<'a> {
    pub fn new(bounds: &'a Bounds, started: Duration, process: u32) -> Self {
        Self {
            bounds,
            started,
            process,
            links: Links::default(),
            files: FxHashMap::default(),
            own: FxHashMap::default(),
            has_own_links: false,
            taken: FxHashSet::default(),
            fixed_names: FxHashSet::default(),
            earlier_entries: FxHashMap::default(),
            recent: FxHashSet::default(),
            written: BTreeSet::new(),
            moves_folder: false,
            reads_environment: false,
        }
    }

    pub fn note(&mut self, thread: u32, path: PathBuf, how: Use, source: Source) {
        if bounds::is_the_processes_own(&path) || self.bounds.is_loaders_guess(&path) {
            return;
        }
        if how.can_change() {
            self.recent = FxHashSet::default();
        } else if !self.recent.insert((path.clone(), how, source == Source::Watcher)) {
            return;
        }
        let Self { links, own, has_own_links, .. } = self;
        let is_made = |path: &Path| !*has_own_links && own.get(path) == Some(&Origin::Made);
        let way = links.follow(&path, how.follows_link(), thread, is_made);
        let is_above = way.goes_up && self.bounds.is_home(&path);
        let bounds = self.bounds;
        let is_ignored = bounds.place(&way.end) == Place::Ignored;
        for step in way.steps.iter().filter(|step| !is_ignored || bounds.is_home(step)) {
            self.note_end(step, Use::ReadLink, Source::Watcher, is_above);
        }
        self.reads_environment |= way.end.starts_with("/proc") && way.end.ends_with("environ");
        // The answer to such a call may have come from a step on the way.
        let source = match source {
            Source::Recorder { existed: Some(false) } if way.goes_up => {
                Source::Recorder { existed: None }
            }
            source => source,
        };
        self.note_end(&way.end, how, source, is_above);
        if self.own.get(&way.end) == Some(&Origin::Made)
            && let Some(within) = bounds.within_temporary(&way.end)
            && !names::is_for_one_run(within, self.process)
        {
            self.fixed_names.insert(way.end);
        }
    }

    fn note_end(&mut self, path: &Path, how: Use, source: Source, is_above: bool) {
        let place = self.bounds.place(path);
        if how.can_change() {
            self.before_change(path, how, place);
        }
        if place == Place::Ignored || self.is_own(path) {
            return;
        }
        let existed = match source {
            Source::Recorder { existed: Some(existed) } => existed,
            _ => path.symlink_metadata().is_ok(),
        };
        // These fail on a folder.
        let how = match how {
            Use::Replace | Use::Append | Use::Update if existed && path.is_dir() => Use::Check,
            how => how,
        };
        let before = if existed { Before::Unchanged } else { Before::Missing };
        let new = || FileUse { asked: BTreeSet::new(), gives_metadata: false, is_above, before };
        let file = self.files.entry(path.to_owned()).or_insert_with(new);
        file.asked.extend(questions(how, source));
        file.gives_metadata |=
            matches!(how, Use::Look | Use::LookAtLink | Use::Read | Use::Update | Use::Append);
        // That fails unless the folder is empty.
        file.asked
            .extend((how == Use::Remove && existed && is_folder(path)).then_some(Access::Opened));
        file.is_above |= is_above;
        if how.can_change() {
            self.note_change(path, how, existed, place, is_above);
        }
    }

    /// For any path, also one of the test's own.
    fn before_change(&mut self, path: &Path, how: Use, place: Place) {
        self.links.forget(path);
        let moves_others =
            how == Use::Move && path.symlink_metadata().is_ok_and(|it| !it.is_file());
        if moves_others {
            self.links = Links::default();
        }
        self.has_own_links |= how == Use::CreateLink || how == Use::Move && !self.is_own(path);
        if place == Place::Source {
            self.written.insert(path.to_owned());
        }
    }

    fn note_change(&mut self, path: &Path, how: Use, existed: bool, place: Place, is_above: bool) {
        // Both calls fail.
        if existed && matches!(how, Use::Create | Use::CreateLink) {
            self.taken.insert(path.to_owned());
            return;
        } else if !existed && matches!(how, Use::Alter | Use::Remove | Use::Move) {
            return;
        }
        let entry = path.symlink_metadata().ok().filter(|_| existed);
        let name = path.file_name().unwrap_or_default();
        let earlier = entry.as_ref().map(|it| (name.to_owned(), it.is_dir(), it.is_symlink()));
        self.earlier_entries.entry(path.to_owned()).or_insert(earlier);
        if let Some(parent) = path.parent() {
            self.note_end(parent, Use::ReadLink, Source::Watcher, is_above);
        }

        let keeps_contents = matches!(how, Use::Update | Use::Alter | Use::Append);
        if !existed {
            // Next time a file that was appended to is there, and reading it gives more.
            if !keeps_contents || place == Place::Scratch {
                self.own.insert(path.to_owned(), Origin::Made);
            }
            return;
        }
        let is_small = entry.as_ref().is_some_and(|file| file.len() <= HASHED_IN_CASE);
        self.keep_state(path, keeps_contents && is_small);
        self.moves_folder |= how == Use::Move && entry.as_ref().is_some_and(|it| it.is_dir());
        let is_device = entry.is_some_and(|it| !it.is_file() && !it.is_dir() && !it.is_symlink());
        match how {
            Use::Remove | Use::Move => drop(self.own.insert(path.to_owned(), Origin::Removed)),
            Use::Replace | Use::MoveOver if !is_device => {
                self.own.insert(path.to_owned(), Origin::Replaced);
            }
            _ => {}
        }
    }

    fn keep_state(&mut self, path: &Path, may_be_read_later: bool) {
        let Some(file) = self.files.get_mut(path).filter(|file| file.before == Before::Unchanged)
        else {
            return;
        };
        let is_wanted = |access: &Access| match access {
            Access::Opened | Access::LookedAt => may_be_read_later || file.asked.contains(access),
            _ => true,
        };
        let known = Access::ALL.into_iter().filter(is_wanted).filter(|&access| {
            path.symlink_metadata().is_ok()
                && !file_state::may_have_changed(path, access, self.started)
        });
        let mut contents = None;
        let mut hash = |file: fs_err::File| -> io::Result<String> {
            if contents.is_none() {
                contents = Some(text::digest_all(BufReader::new(file))?);
            }
            Ok(contents.clone().unwrap_or_default())
        };
        let checkout = self.bounds.checkout();
        let digests = known.map(|access| (access, checkout.digest(path, access, &mut hash)));
        file.before = Before::Kept(digests.collect());
    }

    fn is_own(&self, path: &Path) -> bool {
        let is_changed = |path: &Path| {
            let file = path.symlink_metadata().ok();
            file.is_none_or(|file| file_state::is_written_since(&file, self.started))
        };
        !self.own.is_empty()
            && path.ancestors().any(|above| match self.own.get(above) {
                Some(Origin::Made) => true,
                Some(_) => is_changed(above) && (above == path || is_changed(path)),
                None => false,
            })
    }

    pub fn finish(mut self, seen: &mut Seen) {
        let mut files = std::mem::take(&mut self.files);
        let mut folders_of_own = FxHashSet::default();
        for path in self.own.keys() {
            // Those above a known one are known too.
            path.ancestors().skip(1).all(|folder| folders_of_own.insert(folder));
        }
        files.retain(|path, file| self.counts(path, file, &folders_of_own));

        let mut changes = FxHashMap::<&Path, Vec<(&OsStr, Option<&Entry>)>>::default();
        for (path, entry) in &self.earlier_entries {
            if let Some((folder, name)) = path.parent().zip(path.file_name()) {
                changes.entry(folder).or_default().push((name, entry.as_ref()));
            }
        }
        for (path, file) in &mut files {
            if let Some(earlier) = changes.get(path.as_path()) {
                self.undo_in_listing(path, file, earlier);
            }
        }

        seen.files = files.into_iter().collect();
        seen.written = self.written;
        seen.reads_any_variable |= self.reads_environment;
        if self.moves_folder {
            seen.hidden = Some("they move a directory that they did not make".to_owned());
        }
    }

    /// Takes out the questions that were only a part of clearing or making something.
    fn counts(&self, path: &Path, file: &mut FileUse, folders_of_own: &FxHashSet<&Path>) -> bool {
        let was_folder = matches!(self.earlier_entries.get(path), Some(Some((_, true, _))));
        let is_own = self.is_own(path);
        if was_folder && is_own {
            file.asked.remove(&Access::Opened);
        }
        if file.existed() && file.is_read() {
            return true;
        }
        // It has found nothing there, and its next run will find what it has left.
        let is_left = || self.fixed_names.contains(path) && path.symlink_metadata().is_ok();
        if file.asked.contains(&Access::Kind) && is_left() {
            return true;
        }
        // What a test clears away with its folder is what its last run has left.
        let mut folders = path.ancestors().skip(1);
        let is_cleared = is_own && folders.any(|one| self.own.get(one) == Some(&Origin::Removed));
        let is_prepared = || is_own || folders_of_own.contains(path) || self.taken.contains(path);
        !(is_cleared
            || self.bounds.is_on_the_way(path) && !self.bounds.is_home(path)
            || self.bounds.place(path) == Place::Scratch && is_prepared())
    }

    /// Gives a folder that the test has listed the names that it had before the test changed them.
    fn undo_in_listing(
        &self,
        path: &Path,
        file: &mut FileUse,
        earlier: &[(&OsStr, Option<&Entry>)],
    ) {
        if !file.asked.contains(&Access::Opened) || file.before != Before::Unchanged {
            return;
        }
        let checkout = self.bounds.checkout();
        let Ok(listing) = checkout.digest_of_earlier_folder(path, earlier) else { return };
        let digest = |access| match access {
            Access::Opened => listing,
            _ => checkout.digest(path, access, |_| Err(io::ErrorKind::IsADirectory.into())),
        };
        let digests: BTreeMap<_, _> = Access::ALL.map(|access| (access, digest(access))).into();
        file.before = Before::Kept(digests);
    }
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|entry| entry.is_dir())
}

fn questions(how: Use, source: Source) -> &'static [Access] {
    match how {
        // We know nothing of the code that gets this answer.
        Use::Look | Use::LookAtLink if source == Source::Watcher => {
            &[Access::Kind, Access::Metadata, Access::Date]
        }
        Use::Look | Use::LookAtLink | Use::ReadLink => &[Access::Kind],
        Use::Create | Use::CreateLink | Use::Alter | Use::Remove => &[Access::Kind],
        Use::Check => &[Access::Kind, Access::Permissions],
        Use::Read | Use::Update | Use::Move => &[Access::Kind, Access::Opened],
        Use::Start => &[Access::Kind, Access::LookedAt],
        Use::Append | Use::Replace | Use::MoveOver => &[Access::Written],
    }
}
