//! Turns a test's calls on files into what it has asked about each file, and the state that it found
//! the file in.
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
use crate::platform::{self, Source, Use};
use crate::text;
use crate::toolchain::file_state::{self, Entry};

/// A larger file is not hashed on the chance that the test reads it later, which would stall the test.
const HASHED_IN_CASE: u64 = 16 << 20;

pub struct FileNotes<'a> {
    bounds: &'a Bounds,
    /// When the test started, as the time since the Unix epoch.
    started: Duration,
    /// The id of the test's first process.
    process: u32,
    links: Links,
    files: FxHashMap<PathBuf, FileUse>,
    /// The paths that the test has made, replaced or removed. It does not depend on anything under them.
    changed_by_test: FxHashMap<PathBuf, Origin>,
    /// Whether any of those paths can be a symbolic link.
    may_have_made_links: bool,
    /// The paths that the test has tried to create, but that existed already.
    taken: FxHashSet<PathBuf>,
    /// The paths that the test has made in a temporary folder, and that its next run will use again.
    fixed_names: FxHashSet<PathBuf>,
    /// Each entry of a folder that the test has changed, as it was before.
    earlier_entries: FxHashMap<PathBuf, Option<Entry>>,
    /// The files that the test has made by appending to them.
    appended: FxHashSet<PathBuf>,
    /// The folders in which the test has written a file. That fails if the folder is not there.
    written_in: FxHashSet<PathBuf>,
    /// The paths that the test has read twice. Clearing a folder lists it once, so the test has looked at
    /// such a folder for its own sake.
    read_again: FxHashSet<PathBuf>,
    /// How often each call was made since the last change to a file. A third tells us nothing new.
    recent: FxHashMap<(PathBuf, Use, bool), u8>,
    /// See [`Seen::looks_at_new_file`].
    looks_at_new_file: bool,
    written: BTreeSet<PathBuf>,
    moves_folder: bool,
    reads_environment: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// Nothing was there before.
    Made,
    /// For this variant and the next, we have only seen the call, which may have failed.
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
            changed_by_test: FxHashMap::default(),
            may_have_made_links: false,
            taken: FxHashSet::default(),
            fixed_names: FxHashSet::default(),
            earlier_entries: FxHashMap::default(),
            appended: FxHashSet::default(),
            written_in: FxHashSet::default(),
            read_again: FxHashSet::default(),
            recent: FxHashMap::default(),
            looks_at_new_file: false,
            written: BTreeSet::new(),
            moves_folder: false,
            reads_environment: false,
        }
    }

    pub fn note(&mut self, thread: u32, path: PathBuf, how: Use, source: Source) {
        if bounds::describes_process(&path) || self.bounds.is_loaders_guess(&path) {
            return;
        }
        if how.can_change() {
            self.recent = FxHashMap::default();
        } else {
            let call = (path.clone(), how, source == Source::Watcher);
            let times = self.recent.entry(call).or_default();
            if *times == 2 {
                return;
            }
            *times += 1;
        }
        let Self { links, changed_by_test, may_have_made_links, .. } = self;
        let is_made =
            |path: &Path| !*may_have_made_links && changed_by_test.get(path) == Some(&Origin::Made);
        let way = links.follow(&path, how.follows_link(), thread, is_made);
        let is_above = way.goes_up && self.bounds.is_home(&path);
        let bounds = self.bounds;
        let is_ignored = bounds.place(&way.end) == Place::Ignored;
        for step in way.steps.iter().filter(|step| !is_ignored || bounds.is_home(step)) {
            self.note_end(step, Use::ReadLink, Source::Watcher, is_above);
        }
        self.reads_environment |= way.end.starts_with("/proc") && way.end.ends_with("environ");
        // If the path has a `..`, "not found" may be about a folder on the way, and not about its end.
        let source = match source {
            Source::Recorder { existed: Some(false) } if way.goes_up => {
                Source::Recorder { existed: None }
            }
            source => source,
        };
        self.note_end(&way.end, how, source, is_above);
        if self.changed_by_test.get(&way.end) == Some(&Origin::Made)
            && let Some(within) = bounds.within_temporary(&way.end)
            && !names::is_for_one_run(within, self.process)
        {
            self.fixed_names.insert(way.end);
        }
    }

    /// Notes one use of a path whose symbolic links have been resolved.
    fn note_end(&mut self, path: &Path, how: Use, source: Source, is_above: bool) {
        let place = self.bounds.place(path);
        if how.can_change() {
            self.before_change(path, how, place);
        }
        if place == Place::Ignored {
            return;
        }
        if self.is_tests_work(path) {
            return self.note_use_of_own_file(path, how, place);
        }
        let existed = match source {
            Source::Recorder { existed: Some(existed) } => existed,
            _ => path.symlink_metadata().is_ok(),
        };
        // These calls fail on a folder, so the test only learns what is there.
        let how = match how {
            Use::Replace | Use::Append | Use::Update if existed && path.is_dir() => Use::Check,
            how => how,
        };
        let before = if existed { Before::Unchanged } else { Before::Missing };
        let first_use =
            || FileUse { asked: BTreeSet::new(), gives_metadata: false, is_above, before };
        let file = self.files.entry(path.to_owned()).or_insert_with(first_use);
        if how == Use::Read && file.asked.contains(&Access::Opened) && place != Place::Scratch {
            self.read_again.insert(path.to_owned());
        }
        file.asked.extend(questions(how, source));
        // An open file can be asked for its metadata, and a moved one keeps it.
        file.gives_metadata |= matches!(
            how,
            Use::Look | Use::LookAtLink | Use::Read | Use::Update | Use::Append | Use::Move
        );
        // Removing a folder fails unless it is empty, so the result depends on its entries.
        if how == Use::Remove && existed && is_folder(path) {
            file.asked.insert(Access::Opened);
        }
        file.is_above |= is_above;
        if how.can_change() {
            self.note_change(path, how, existed, place, is_above);
        }
    }

    /// A file that the test has written can still tell it something of what was there before.
    fn note_use_of_own_file(&mut self, path: &Path, how: Use, place: Place) {
        let is_look = matches!(how, Use::Look | Use::LookAtLink);
        let is_overwritten = self.changed_by_test.get(path) == Some(&Origin::Replaced);
        self.looks_at_new_file |= is_look && !is_overwritten;
        let Some(file) = self.files.get_mut(path) else { return };
        let asks_for_mode = is_look || matches!(how, Use::Check | Use::Start);
        if is_overwritten && asks_for_mode && place != Place::Scratch {
            file.asked.insert(Access::Mode);
        }
        // If the file had been there, the test would now find more in it than it has appended.
        if (is_look || matches!(how, Use::Read | Use::Update)) && self.appended.contains(path) {
            file.asked.insert(Access::Kind);
        }
    }

    /// Drops the cached links that a change makes stale. This also applies to the test's own paths.
    fn before_change(&mut self, path: &Path, how: Use, place: Place) {
        self.links.forget(path);
        let moves_others =
            how == Use::Move && path.symlink_metadata().is_ok_and(|entry| !entry.is_file());
        if moves_others {
            self.links = Links::default();
        }
        if how == Use::CreateLink || (how == Use::Move && !self.is_tests_work(path)) {
            self.may_have_made_links = true;
        }
        if place == Place::Source {
            self.written.insert(path.to_owned());
        }
    }

    fn note_change(&mut self, path: &Path, how: Use, existed: bool, place: Place, is_above: bool) {
        // A call that is going to fail changes nothing.
        if existed && matches!(how, Use::Create | Use::CreateLink) {
            self.taken.insert(path.to_owned());
            return;
        }
        if !existed && matches!(how, Use::Alter | Use::Remove | Use::Move) {
            return;
        }
        if how == Use::Remove && has_entries(path) {
            return;
        }
        let entry = path.symlink_metadata().ok().filter(|_| existed);
        let name = path.file_name().unwrap_or_default();
        let earlier =
            entry.as_ref().map(|entry| (name.to_owned(), entry.is_dir(), entry.is_symlink()));
        self.earlier_entries.entry(path.to_owned()).or_insert(earlier);
        if let Some(parent) = path.parent() {
            self.note_end(parent, Use::ReadLink, Source::Watcher, is_above);
            if matches!(how, Use::Replace | Use::Append | Use::Update | Use::MoveOver) {
                self.written_in.insert(parent.to_owned());
            }
        }

        let keeps_contents = matches!(how, Use::Update | Use::Alter | Use::Append);
        if !existed {
            // A file that the test appends to will exist in its next run, which then reads more from it.
            // So outside scratch folders such a file stays an input.
            if !keeps_contents || place == Place::Scratch {
                self.changed_by_test.insert(path.to_owned(), Origin::Made);
            }
            if how == Use::Append {
                self.appended.insert(path.to_owned());
            }
            return;
        }
        let is_small = entry.as_ref().is_some_and(|file| file.len() <= HASHED_IN_CASE);
        self.keep_state(path, keeps_contents && is_small);
        self.moves_folder |= how == Use::Move && entry.as_ref().is_some_and(|entry| entry.is_dir());
        let is_device =
            entry.is_some_and(|entry| !entry.is_file() && !entry.is_dir() && !entry.is_symlink());
        match how {
            Use::Remove | Use::Move => {
                self.changed_by_test.insert(path.to_owned(), Origin::Removed);
            }
            Use::Replace | Use::MoveOver if !is_device => {
                self.changed_by_test.insert(path.to_owned(), Origin::Replaced);
            }
            _ => {}
        }
    }

    /// Takes the digests of a file that the test is about to change for the first time.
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

    /// Whether the present state of `path` is the test's own work, so that the test cannot depend on it.
    fn is_tests_work(&self, path: &Path) -> bool {
        let is_changed = |path: &Path| {
            let file = path.symlink_metadata().ok();
            file.is_none_or(|file| file_state::is_written_since(&file, self.started))
        };
        !self.changed_by_test.is_empty()
            && path.ancestors().any(|above| match self.changed_by_test.get(above) {
                Some(Origin::Made) => true,
                Some(_) => is_changed(above) && (above == path || is_changed(path)),
                None => false,
            })
    }

    pub fn finish(mut self, seen: &mut Seen) {
        let mut files = std::mem::take(&mut self.files);
        let mut folders_with_changes = FxHashSet::default();
        for path in self.changed_by_test.keys() {
            for folder in path.ancestors().skip(1) {
                // If a folder is in the set already, so are its ancestors.
                if !folders_with_changes.insert(folder) {
                    break;
                }
            }
        }
        files.retain(|path, file| self.counts(path, file, &folders_with_changes));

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

        let is_anothers_pipe = |(path, file): (&PathBuf, &FileUse)| {
            let is_opened = file.is_read() || file.asked.contains(&Access::Written);
            file.existed() && is_opened && platform::files::is_named_pipe(path)
        };
        if files.iter().any(is_anothers_pipe) {
            seen.service.get_or_insert_with(|| "a named pipe".to_owned());
        }
        seen.looks_at_new_file = self.looks_at_new_file;
        seen.files = files.into_iter().collect();
        seen.written = self.written;
        seen.reads_any_variable |= self.reads_environment;
        if self.moves_folder {
            seen.hidden = Some("they move a directory that they did not make".to_owned());
        }
    }

    /// Whether the test depends on this file. It does not if its calls only served to clear or prepare
    /// a place to work in. For a folder that the test has cleared, this also forgets the listing.
    fn counts(
        &self,
        path: &Path,
        file: &mut FileUse,
        folders_with_changes: &FxHashSet<&Path>,
    ) -> bool {
        let was_folder = matches!(self.earlier_entries.get(path), Some(Some((_, true, _))));
        let is_tests_work = self.is_tests_work(path);
        if was_folder && is_tests_work && !self.read_again.contains(path) {
            file.asked.remove(&Access::Opened);
        }
        if file.existed() && file.is_read() {
            return true;
        }
        // The test found nothing at this path, but its next run will find what this run has left there.
        let is_left = || self.fixed_names.contains(path) && path.symlink_metadata().is_ok();
        if file.asked.contains(&Access::Kind) && is_left() {
            return true;
        }
        // What a test clears away with its folder is what its last run has left.
        let mut folders = path.ancestors().skip(1);
        let is_cleared = is_tests_work
            && folders.any(|folder| self.changed_by_test.get(folder) == Some(&Origin::Removed));
        if is_cleared {
            return false;
        }
        if self.bounds.is_or_contains_known_folder(path) && !self.bounds.is_home(path) {
            return false;
        }
        if self.bounds.place(path) != Place::Scratch {
            return true;
        }
        // A test that makes a folder mostly makes its parents too, if they are missing.
        let is_on_the_way = folders_with_changes.contains(path) && !self.written_in.contains(path);
        let is_prepared = is_tests_work || is_on_the_way || self.taken.contains(path);
        !is_prepared
    }

    /// For a folder that the test has listed and changed, takes the digest of the entries that it had
    /// before those changes.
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

fn has_entries(path: &Path) -> bool {
    is_folder(path) && fs_err::read_dir(path).is_ok_and(|mut entries| entries.next().is_some())
}

/// What a call can tell the test about a file.
fn questions(how: Use, source: Source) -> &'static [Access] {
    match how {
        // The call got past the recorder, so we know nothing of the code that gets the metadata.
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
