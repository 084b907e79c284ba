//! Passes that jobs share through a folder, and the audit.

use std::path::PathBuf;

use serde_json::Value;

use crate::support::{Ran, Sandbox, manifest, sorted, test_name};

const LIBRARY: &str = "pub fn add(a: u32, b: u32) -> u32 {\n    a + b\n}
pub fn neg(marker_of_source: i32) -> i32 {\n    -marker_of_source\n}\n";

/// A repository with two test binaries, and a place for what its jobs share.
struct Team {
    origin: Sandbox,
    shared: Sandbox,
}

impl Team {
    fn new() -> Self {
        let origin = Sandbox::library(LIBRARY);
        origin
            .write("Cargo.toml", manifest("one") + "[lib]\ntest = false\n")
            .write("tests/add.rs", "#[test] fn adds() { assert_eq!(one::add(1, 2), 3); }")
            .write(
                "tests/neg.rs",
                "#[test] fn negates() { assert_eq!(one::neg(1), -1); }
                #[test] fn pin() { assert!(std::env::var(\"PIN\").is_ok()); }",
            )
            .write(".config/nextest.toml", "[profile.default.junit]\npath = 'junit.xml'\n")
            .write(".gitignore", "target\n");
        origin.cargo(&["generate-lockfile"]).succeeds();
        origin.git("init --quiet --initial-branch=main").git("add .").git("commit -qm first");
        Self { origin, shared: Sandbox::empty() }
    }

    /// A fresh clone at a path of its own.
    fn job(&self) -> Sandbox {
        let mut job = Sandbox::empty();
        job.git(&format!("clone --quiet {} .", self.origin.root().display()));
        job.set("COVREL_PASSES", &self.shared.path("passes").display().to_string());
        job.set("PIN", "secret-4711");
        job
    }

    fn commit(&self, old: &str, new: &str) {
        self.origin.edit("src/lib.rs", old, new).git("commit -qam edit");
    }

    fn files(&self) -> Vec<PathBuf> {
        let files = fs_err::read_dir(self.shared.path("passes")).unwrap();
        files.map(|file| file.unwrap().path()).collect()
    }
}

fn tests_of(ran: &Ran) -> Vec<String> {
    sorted(ran.json()["tests"].as_array().unwrap().iter().map(test_name).collect())
}

const RUN: &str = "run --changed --format json";

#[test]
fn a_job_with_only_the_folder_builds_and_runs_what_has_no_pass() {
    let team = Team::new();
    assert_eq!(tests_of(team.job().covrel(RUN).succeeds()).len(), 3);
    team.job().covrel(RUN).succeeds().never_says("Compiling").says("ran 0 tests and left out 3");
    assert_eq!(team.files().len(), 1, "a job that learns nothing adds nothing");

    team.commit("a + b", "b + a");
    let job = team.job();
    assert_eq!(job.covrel("order --format list").succeeds().lines()[0], "one::add adds");
    let ran = job.covrel(RUN);
    assert_eq!(
        tests_of(ran.succeeds().says("built 1 test binary and skipped 1")),
        ["one::add adds"]
    );
    let junit = job.read("target/nextest/default/junit.xml");
    assert!(junit.contains("tests=\"3\""), "{junit}");
    assert_eq!(
        junit.matches("<skipped message=\"left out by cargo covrel: it has passed").count(),
        2
    );

    // A fork has no key, and may not write.
    let files = team.files().len();
    let mut fork = team.job();
    fork.set("COVREL_PASSES", "");
    fork.set("COVREL_KEY", "another key");
    let reading = format!("--passes-from {}", team.shared.path("passes").display());
    assert_eq!(tests_of(fork.covrel(&format!("{RUN} {reading}")).succeeds()), ["one::neg pin"]);
    assert_eq!(team.files().len(), files);

    let report = team.job().covrel("report --since HEAD~ --format markdown");
    let page = &report.succeeds().never_says("Collecting").stdout;
    assert!(page.to_lowercase().contains("changed line"), "{page}");
    for file in team.files() {
        let bytes = fs_err::read(file).unwrap();
        let start = memchr::memmem::find(&bytes, &0xFD2F_B528_u32.to_le_bytes()).unwrap();
        let plain =
            String::from_utf8_lossy(&zstd::decode_all(&bytes[start..]).unwrap()).into_owned();
        assert!(plain.contains("one::add"));
        assert!(!plain.contains("secret-4711") && !plain.contains("marker_of_source"));
    }
}

#[test]
fn a_failure_travels_and_a_damaged_file_is_no_pass() {
    let team = Team::new();
    // We do not see a test ask for its priority.
    let clock = "#[test] fn early() { assert!(!is_late()); }
        extern \"C\" { fn getpriority(which: i32, who: u32) -> i32; }
        fn is_late() -> bool { unsafe { getpriority(0, 0) == 19 } }";
    team.origin.write("tests/add.rs", clock).git("commit -qam clock");
    team.job().covrel(RUN).succeeds();
    let first = team.files().remove(0);

    let job = team.job();
    let audit: Value = job.covrel("run --audit --format json").succeeds().json()["audit"].take();
    assert_eq!((&audit["missed"], &audit["tests_left_out"]), (&Value::Array(vec![]), &3.into()));
    let mut late = job.command("nice");
    late.args(["-n19", crate::support::COVREL, "run", "--changed", "--audit", "--format=json"]);
    let audited = Ran::of(&mut late);
    let miss = &audited.exits(100).says("1 miss").json()["audit"]["missed"][0];
    assert_eq!(test_name(miss), "one::add early");
    assert_eq!(tests_of(team.job().covrel(RUN).succeeds()), ["one::add early"]);
    job.write("covrel.toml", format!("[passes]\n{}\n", miss["always"].as_str().unwrap()));
    assert_eq!(tests_of(job.covrel(RUN).succeeds()), ["one::add early"]);

    let bytes = fs_err::read(&first).unwrap();
    team.files().into_iter().for_each(|file| fs_err::remove_file(file).unwrap());
    let (mut flipped, mut newer) = (bytes.clone(), bytes.clone());
    flipped[bytes.len() / 2] ^= 1;
    newer[12] = 99;
    fs_err::write(&first, flipped).unwrap();
    let named = |digit: &str| format!("passes/{}.covrel-passes", digit.repeat(32));
    team.shared.write(&named("1"), &bytes[..bytes.len() - 1]).write(&named("2"), newer);
    let job = team.job();
    let ran = job.covrel(RUN);
    assert_eq!(tests_of(ran.succeeds().says("is from a newer release")).len(), 3);
    assert_eq!(ran.stderr.matches("is cut or damaged").count(), 2);
    job.covrel(RUN).succeeds().never_says("damaged");

    team.shared.write("passes/notes.txt", "not ours");
    job.covrel("prune --older-than 1d").succeeds().says("Removed 0 files");
    job.covrel("prune --max-size 1B").succeeds().says("Removed 2 files");
    assert!(team.shared.path("passes/notes.txt").exists());
}

#[test]
fn shards_record_passes_and_still_agree() {
    let team = Team::new();
    team.job().covrel(RUN).succeeds();
    team.commit("a + b", "b + a");
    team.commit("-marker_of_source", "0 - marker_of_source");
    let shard = |number| {
        let ran = team.job().covrel(&format!("{RUN} --partition hash:{number}/2"));
        tests_of(ran.succeeds().says("built 1 test binary"))
    };
    assert_eq!(sorted([shard(1), shard(2)].concat()), ["one::add adds", "one::neg negates"]);
    team.job().covrel(RUN).succeeds().never_says("Compiling").says("ran 0 tests");
}

#[test]
fn downloaded_crates_outlive_a_cache_that_trims_and_a_move() {
    let dependency = Sandbox::library(LIBRARY);
    dependency.git("init --quiet").git("add .").git("commit --quiet --message=first");
    let home = Sandbox::empty();
    let checkout = || {
        let mut sandbox = Sandbox::library("#[test] fn adds() { assert!(one::add(1, 1) == 2); }");
        let source = format!("[dependencies]\none.git = 'file://{}'", dependency.root().display());
        sandbox.write("Cargo.toml", manifest("user") + &source);
        sandbox.set("CARGO_HOME", &home.root().display().to_string());
        sandbox
    };
    let (first, second) = (checkout(), checkout());
    first.covrel("run --changed").succeeds().says("Compiling one");
    // Swatinem/rust-cache looks for the tag, and keeps only three folders of each profile.
    let trim = "test -f CACHEDIR.TAG && rm -r store.db cache && cd build-* && test -f CACHEDIR.TAG \
        && rm -r notes listings maps built-*";
    Ran::of(first.command("sh").args(["-c", &format!("cd target/covrel && {trim}")])).succeeds();
    fs_err::rename(first.path("target"), second.path("target")).unwrap();

    second.covrel("run --changed").succeeds().says("Compiling user").never_says("Compiling one");
    second.write("src/lib.rs", second.read("src/lib.rs") + "\n// A comment.\n");
    second.covrel("run --changed").succeeds().says("ran 0 tests");
    assert!(second.read("target/covrel/debug.log").contains("proved by its compiled code"));
}

/// The commands of each recipe, in their order. Those that install tools or need a server are left out.
#[test]
fn the_recipes_run_as_written() {
    let team = Team::new();
    let recipes = include_str!("../../docs/ci.md").split("```yaml\n").skip(1);
    let mut count = 0;
    for recipe in recipes.map(|rest| rest.split("```").next().unwrap()) {
        let mut job = team.job();
        job.install();
        job.set("COVREL_PASSES", "");
        let cache = team.shared.path("home");
        for (name, value) in [
            ("RUNNER_TEMP", cache.to_str().unwrap()),
            ("GITHUB_STEP_SUMMARY", "summary.md"),
            ("COVREL_ACCESS", "--passes"),
            ("COVREL_SHARD", "1"),
        ] {
            job.set(name, value);
        }
        let commands = recipe.lines().map(|line| line.trim_start_matches([' ', '-']));
        let commands = commands.map(|line| line.trim_start_matches("run: "));
        for command in commands.filter(|line| line.starts_with("cargo covrel")) {
            Ran::of(job.command("bash").args(["-ec", command])).succeeds();
            count += 1;
            if command.contains("GITHUB_STEP_SUMMARY") {
                assert!(job.read("summary.md").contains("### Tests passed"));
            }
        }
    }
    assert!(count >= 8, "{count}");
}
