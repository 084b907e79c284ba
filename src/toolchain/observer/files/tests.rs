//! Each test tells the notes of a call, and then makes it, as the kernel's watcher would.

use std::time::SystemTime;

use super::*;

struct Bench {
    _folder: tempfile::TempDir,
    bounds: Bounds,
    started: Duration,
}

impl Bench {
    /// A checkout in `ws` and a temporary folder in `tmp`, with these files from before the test.
    fn with(files: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let top = dunce::canonicalize(folder.path()).unwrap();
        for file in files.iter().chain(&["ws/.keep", "tmp/.keep"]).map(|file| top.join(file)) {
            fs_err::create_dir_all(file.parent().unwrap()).unwrap();
            fs_err::write(file, "old").unwrap();
        }
        let bounds = Bounds {
            root: top.join("ws"),
            homes: vec![top.join("ws")],
            target_dir: top.join("ws").join("target"),
            temporary: vec![top.join("tmp")],
            attempts: top.join("ws").join("target").join("attempts"),
            ..Bounds::default()
        };
        // A file counts as written if its date is within the lag of the file system's clock.
        std::thread::sleep(Duration::from_millis(30));
        Self { _folder: folder, bounds, started: SystemTime::UNIX_EPOCH.elapsed().unwrap() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.bounds.root.with_file_name(name)
    }

    /// The files that count after these calls, by their names.
    fn after(&self, calls: &[(Use, &str)]) -> BTreeMap<String, FileUse> {
        let mut notes = FileNotes::new(&self.bounds, self.started, 77);
        for &(how, name) in calls {
            let path = self.path(name);
            notes.note(0, path.clone(), how, Source::Watcher);
            let _ = match how {
                Use::Create => fs_err::create_dir(path),
                Use::Replace | Use::Append => fs_err::write(path, "new"),
                Use::Remove => fs_err::remove_file(&path).or_else(|_| fs_err::remove_dir(&path)),
                _ => Ok(()),
            };
        }
        let mut seen = Seen::default();
        notes.finish(&mut seen);
        let name = |path: &Path| {
            path.strip_prefix(self.path("")).unwrap().to_string_lossy().replace('\\', "/")
        };
        seen.files.into_iter().map(|(path, file)| (name(&path), file)).collect()
    }

    fn digest(&self, name: &str) -> u64 {
        let hash = |file| text::digest_all(BufReader::new(file));
        self.bounds.checkout().digest(&self.path(name), Access::Opened, hash)
    }
}

fn kept(file: &FileUse) -> u64 {
    let Before::Kept(digests) = &file.before else { panic!("{file:?}") };
    digests[&Access::Opened]
}

#[test]
fn a_file_counts_as_it_was_before_the_test_first_changed_it() {
    let bench = Bench::with(&["ws/read", "ws/log", "ws/output", "ws/folder/a"]);
    let before = ["ws/read", "ws/log", "ws/folder"].map(|name| bench.digest(name));
    let files = bench.after(&[
        (Use::Read, "ws/read"),
        (Use::Replace, "ws/read"),
        (Use::Append, "ws/log"),
        (Use::Read, "ws/log"),
        (Use::Replace, "ws/output"),
        (Use::Read, "ws/output"),
        (Use::Replace, "ws/folder/b"),
        (Use::Read, "ws/folder"),
        (Use::Create, "ws/made"),
        (Use::Read, "ws/made/within"),
    ]);
    assert_eq!(["ws/read", "ws/log", "ws/folder"].map(|name| kept(&files[name])), before);
    assert_eq!(files["ws/output"].asked, [Access::Written].into());
    assert_eq!(files["ws/made"].before, Before::Missing);
    assert!(!files.contains_key("ws/made/within"));
}

#[test]
fn a_call_that_is_refused_hides_nothing() {
    let bench = Bench::with(&["ws/first/a", "ws/second/a"]);
    let files = bench.after(&[
        (Use::Replace, "ws/first"),
        (Use::Read, "ws/first/a"),
        (Use::Remove, "ws/second"),
        (Use::Read, "ws/second/a"),
        (Use::Read, "ws/second/absent"),
    ]);
    assert!(files["ws/first/a"].is_read() && files["ws/second/a"].is_read());
    assert!(!files["ws/second/absent"].existed());
}

#[test]
fn in_a_temporary_folder_only_what_the_test_has_found_counts() {
    let bench = Bench::with(&["tmp/fixture", "tmp/shared/left/a", "tmp/anothers/a"]);
    let files = bench.after(&[
        (Use::Read, "tmp/fixture"),
        (Use::Read, "tmp/shared/left"),
        (Use::Remove, "tmp/shared/left/a"),
        (Use::Remove, "tmp/shared/left"),
        (Use::Look, "tmp/shared/new-77"),
        (Use::Create, "tmp/anothers"),
        (Use::Create, "tmp/shared"),
        (Use::Create, "tmp/shared/new-77"),
        (Use::Replace, "tmp/shared/new-77/a"),
    ]);
    assert_eq!(files.keys().collect::<Vec<_>>(), ["tmp/fixture"]);
}

#[test]
fn a_fixed_name_in_a_temporary_folder_counts_if_the_test_asks_for_it_and_leaves_it() {
    let bench = Bench::with(&[]);
    let files = bench.after(&[
        (Use::Create, "tmp/left"),
        (Use::Replace, "tmp/left/within"),
        (Use::Look, "tmp/checked"),
        (Use::Replace, "tmp/checked"),
        (Use::Replace, "tmp/only-written"),
        (Use::Create, "tmp/cleared"),
        (Use::Remove, "tmp/cleared"),
        (Use::Create, "tmp/.tmpAb3xYz"),
    ]);
    assert_eq!(files.keys().collect::<Vec<_>>(), ["tmp/checked", "tmp/left"]);
    assert!(files.values().all(|file| !file.existed()));
}

#[test]
fn each_folder_that_a_path_leaves_is_a_step_on_its_way() {
    let bench = Bench::with(&["ws/passed/a", "beside"]);
    let files = bench.after(&[(Use::Read, "ws/passed/../../beside")]);
    assert_eq!(files.keys().collect::<Vec<_>>(), ["beside", "ws", "ws/passed"]);
    assert!(files["beside"].is_above);
}

#[test]
fn what_outlasts_a_write_still_counts() {
    let bench = Bench::with(&["ws/script", "tmp/needed/a", "tmp/ensured/a"]);
    let files = bench.after(&[
        (Use::Replace, "ws/script"),
        (Use::Start, "ws/script"),
        (Use::Append, "tmp/read-back"),
        (Use::Read, "tmp/read-back"),
        (Use::Append, "tmp/only-appended"),
        (Use::Replace, "tmp/needed/output"),
        (Use::Create, "tmp/ensured"),
        (Use::Replace, "tmp/ensured/output"),
    ]);
    assert_eq!(files["ws/script"].asked, [Access::Written, Access::Mode].into());
    let temporary: Vec<_> = files.keys().filter(|name| name.starts_with("tmp")).collect();
    assert_eq!(temporary, ["tmp/needed", "tmp/read-back"]);
}

#[test]
fn a_listing_is_forgotten_only_if_it_served_to_clear_the_folder() {
    let bench = Bench::with(&["ws/cleared/a", "ws/counted/a", "ws/refused/a"]);
    let files = bench.after(&[
        (Use::Read, "ws/cleared"),
        (Use::Remove, "ws/cleared/a"),
        (Use::Remove, "ws/cleared"),
        (Use::Read, "ws/counted"),
        (Use::Read, "ws/counted"),
        (Use::Remove, "ws/counted/a"),
        (Use::Remove, "ws/counted"),
        (Use::Remove, "ws/refused"),
        (Use::Replace, "ws/refused/lock"),
        (Use::Read, "ws/refused"),
    ]);
    let is_listed = ["ws/cleared", "ws/counted", "ws/refused"].map(|name| files[name].is_read());
    assert_eq!(is_listed, [false, true, true]);
}
