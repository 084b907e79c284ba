//! A temporary directory to run commands in, and ways to check what they print.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

pub const COVREL: &str = env!("CARGO_BIN_EXE_cargo-covrel");
pub const ADD: &str = "pub fn add(a: u32, b: u32) -> u32 {\n    a + b\n}\n";
/// Takes the number of a system call, the error that it is to fail with, and a command.
const FAIL_CALL: &str = "import ctypes, os, struct, sys
number, error = map(int, sys.argv[1:3])
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, 0x50000 + error), (6, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack('HP', 4, ctypes.addressof(code))) == 0
os.execv(sys.argv[3], sys.argv[3:])";

pub struct Sandbox {
    directory: tempfile::TempDir,
    /// Where commands run, relative to the sandbox.
    current: PathBuf,
    variables: Vec<(String, String)>,
    /// The number of a system call that fails for our commands, and its error.
    failing_call: Option<(i64, i32)>,
}

/// For each test, as `BINARY_ID TEST_NAME`, the count of each entity that it executes.
pub type Spectra = BTreeMap<String, BTreeMap<String, u64>>;

impl Sandbox {
    pub fn empty() -> Self {
        Self {
            directory: tempfile::tempdir().unwrap(),
            current: PathBuf::new(),
            // The self-check would run for each of the toolchains that these tests make up.
            variables: vec![("COVREL_IN_SELF_CHECK".to_owned(), "1".to_owned())],
            failing_call: None,
        }
    }

    /// A copy of a crate in testdata/, whose manifests are renamed there for `cargo package`.
    pub fn of(fixture: &str) -> Self {
        Self::copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata").join(fixture))
    }

    pub fn copy_of(source: &Path) -> Self {
        let sandbox = Self::empty();
        copy(source, sandbox.root());
        sandbox
    }

    /// A package named `one`, whose library is `source`.
    pub fn library(source: &str) -> Self {
        let sandbox = Self::empty();
        sandbox.write("Cargo.toml", manifest("one")).write("src/lib.rs", source);
        sandbox
    }

    /// A library of [`ADD`], with `tests` in its module `t`.
    pub fn with_tests(tests: &str) -> Self {
        Self::library(&format!("{ADD}#[cfg(test)] mod t {{ use super::add; {tests} }}"))
    }

    /// A store imported from rows of test, seconds and covered lines, with no workspace.
    pub fn imported(lines: usize, tests: &[(&str, f64, &[usize])]) -> Self {
        let sandbox = Self::empty();
        sandbox.import(lines, tests);
        sandbox
    }

    pub fn import(&self, lines: usize, tests: &[(&str, f64, &[usize])]) {
        let entities: Vec<_> = (1..=lines).map(|line| format!("src/lib.rs:{line}")).collect();
        let mut text =
            json!({ "covrel_spectra": 1, "entity": "line", "entities": entities }).to_string();
        for (name, seconds, covered) in tests {
            let (binary, test) = name.split_once(' ').unwrap();
            let row =
                json!({ "binary": binary, "test": test, "seconds": seconds, "covered": covered });
            text += &format!("\n{row}");
        }
        self.write("spectra.jsonl", text).covrel("import spectra.jsonl").succeeds();
    }

    pub fn root(&self) -> &Path {
        self.directory.path()
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.root().join(file)
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs_err::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs_err::write(self.path(file), contents).unwrap();
        self
    }

    /// Writes a shell script that can be run.
    #[cfg(unix)]
    pub fn script(&self, file: &str, body: &str) {
        self.write(file, format!("#!/bin/sh\n{body}\n"));
        let runnable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        fs_err::set_permissions(self.path(file), runnable).unwrap();
    }

    pub fn read(&self, file: &str) -> String {
        fs_err::read_to_string(self.path(file)).unwrap()
    }

    /// Replaces the first `old` in a file.
    #[track_caller]
    pub fn edit(&self, file: &str, old: &str, new: &str) -> &Self {
        assert!(self.read(file).contains(old), "{file} has no {old:?}");
        self.write(file, self.read(file).replacen(old, new, 1))
    }

    pub fn store_bytes(&self) -> Vec<u8> {
        fs_err::read(self.path("target/covrel/store.db")).unwrap()
    }

    /// The names of the profiles anywhere in the sandbox.
    pub fn profiles(&self) -> Vec<String> {
        let files = ignore::WalkBuilder::new(self.root()).standard_filters(false).build();
        let names = files.map(|file| file.unwrap().file_name().display().to_string());
        names.filter(|name| name.ends_with(".profraw")).collect()
    }

    /// Puts the binary on PATH, where cargo looks for it.
    pub fn install(&mut self) {
        let directory = Path::new(COVREL).parent().unwrap().display();
        self.set("PATH", &format!("{directory}:{}", std::env::var("PATH").unwrap()));
    }

    pub fn run_in(&mut self, directory: &str) {
        self.current = directory.into();
    }

    /// Sets a variable for every later command.
    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.push((name.to_owned(), value.to_owned()));
    }

    #[cfg(target_os = "linux")]
    pub fn unset(&mut self, name: &str) {
        self.variables.retain(|(set, _)| set != name);
    }

    /// As a container's seccomp profile does, for every later `cargo covrel` and all that it starts.
    #[cfg(target_os = "linux")]
    pub fn fail_system_call(&mut self, number: i64, error: i32) {
        self.failing_call = Some((number, error));
    }

    /// A command in the sandbox, free of the settings of the run that these tests are part of.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars() {
            let prefixes = [
                "NEXTEST",
                "CARGO_BUILD_",
                "CARGO_TARGET_DIR",
                "CARGO_INCREMENTAL",
                "RUSTFLAGS",
                "COVREL_PASSES",
            ];
            if prefixes.iter().any(|prefix| name.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command
            .current_dir(self.root().join(&self.current))
            .env("CARGO_TERM_COLOR", "never")
            // So that no key is made in the home of whoever runs these tests.
            .env("COVREL_KEY", "the tests' key")
            .envs(self.variables.clone());
        command
    }

    /// Runs `cargo covrel` with arguments that are separated by spaces.
    pub fn covrel(&self, args: &str) -> Ran {
        self.covrel_with(&args.split_whitespace().collect::<Vec<_>>())
    }

    pub fn covrel_with(&self, args: &[&str]) -> Ran {
        let mut command = self.command(COVREL);
        if let Some((number, error)) = self.failing_call {
            command = self.command("python3");
            command.args(["-c", FAIL_CALL, &number.to_string(), &error.to_string(), COVREL]);
        }
        Ran::of(command.arg("covrel").args(args))
    }

    pub fn cargo(&self, args: &[&str]) -> Ran {
        Ran::of(self.command("cargo").args(args))
    }

    pub fn git(&self, args: &str) -> &Self {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
        Ran::of(self.command("git").args(identity).args(args.split(' '))).succeeds();
        self
    }

    /// The tests that nextest would run with these flags, sorted.
    pub fn nextest_list(&self, flags: &[&str]) -> Vec<String> {
        let args = [&["nextest", "list", "--message-format=oneline"], flags].concat();
        sorted(self.cargo(&args).succeeds().lines())
    }

    /// The tests that execute some code, each with its count.
    pub fn who(&self, code: &str) -> Vec<String> {
        let json = self.covrel(&format!("who {code} --format json")).succeeds().json();
        let matches = json["matches"].as_array().unwrap().iter();
        let tests = matches.flat_map(|found| found["tests"].as_array().unwrap());
        tests.map(|test| format!("{} {}", test_name(test), test["count"])).collect()
    }

    /// The stored entities of one kind, and the spectra over them.
    pub fn export(&self, kind: &str) -> (Vec<String>, Spectra) {
        let lines = self.covrel(&format!("export --entity {kind}")).succeeds().lines();
        let mut rows = lines.iter().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let entities: Vec<String> =
            serde_json::from_value(rows.next().unwrap()["entities"].take()).unwrap();
        let spectra = rows.map(|row| {
            let numbers = |key: &str| serde_json::from_value::<Vec<u64>>(row[key].clone()).unwrap();
            let covered =
                numbers("covered").into_iter().map(|index| entities[index as usize].clone());
            (test_name(&row), covered.zip(numbers("counts")).collect())
        });
        let spectra = spectra.collect();
        (entities, spectra)
    }
}

/// A command that has ended.
#[derive(Debug)]
#[must_use = "check its exit code"]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.exits(0)
    }

    /// Checks that stderr has this text.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "expected {text:?} in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        assert!(!self.stderr.contains(text), "unexpected {text:?} in:\n{}", self.stderr);
        self
    }

    pub fn lines(&self) -> Vec<String> {
        self.stdout.lines().map(str::to_owned).collect()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub fn manifest(package: &str) -> String {
    format!("[package]\nname = \"{package}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n")
}

/// `BINARY_ID TEST_NAME`, from JSON that has both.
pub fn test_name(row: &Value) -> String {
    format!("{} {}", row["binary"].as_str().unwrap(), row["test"].as_str().unwrap())
}

pub fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

fn copy(from: &Path, to: &Path) {
    fs_err::create_dir_all(to).unwrap();
    for entry in fs_err::read_dir(from).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().replace("Cargo_test.toml", "Cargo.toml");
        if entry.path().is_file() {
            fs_err::copy(entry.path(), to.join(name)).unwrap();
        } else if name != "target" {
            copy(&entry.path(), &to.join(name));
        }
    }
}
