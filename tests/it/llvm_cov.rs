//! Our counts beside llvm-cov's, from the same profiles: a second run can count differently, as
//! when a `HashMap` gets another seed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use crate::support::{Ran, Sandbox};

type Counts = BTreeMap<String, u64>;

/// `scripts/test.sh` sets these variables to tools that match the compiler.
pub fn tool(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run scripts/test.sh"))
}

/// A target runner that keeps a copy of each test's profiles, with its stderr and its binary's path.
const KEEPER: &str = r#"
[ "$NEXTEST_TEST_PHASE" = run ] || exec "$@"
kept="$NEXTEST_WORKSPACE_ROOT/target/kept/$NEXTEST_BINARY_ID $NEXTEST_TEST_NAME"
mkdir -p "$kept/profiles" && printf %s "$1" > "$kept/program" && "$@" 2> "$kept/stderr" &&
    cp "$(dirname "$LLVM_PROFILE_FILE")"/*.profraw "$kept/profiles"
"#;

struct Reference<'a> {
    sandbox: &'a Sandbox,
}

impl<'a> Reference<'a> {
    fn collect(sandbox: &'a Sandbox) -> Self {
        let runner = serde_json::json!(["bash", "-c", KEEPER, "keeper"]);
        sandbox.write(".cargo/config.toml", format!("target.'cfg(unix)'.runner = {runner}"));
        sandbox.covrel("collect --branch").succeeds();
        Self { sandbox }
    }

    /// One test's counts by kind of entity, zeros included, or `None` if it panics.
    fn counts(&self, name: &str) -> Option<BTreeMap<&'static str, Counts>> {
        let kept = format!("target/kept/{name}");
        if self.sandbox.read(&format!("{kept}/stderr")).contains("panicked at") {
            return None;
        }
        let merged = "target/merged.profdata";
        let mut merge = self.sandbox.command(tool("LLVM_PROFDATA"));
        Ran::of(merge.args(["merge", "-o", merged, &format!("{kept}/profiles")])).succeeds();

        let program = self.sandbox.read(&format!("{kept}/program"));
        let beside = fs_err::read_dir(Path::new(&program).ancestors().nth(2).unwrap()).unwrap();
        let beside = beside.map(|entry| entry.unwrap().path());
        let spawned = beside.filter(|path| {
            path.is_file() && !path.file_name().unwrap().to_string_lossy().contains('.')
        });
        let mut export = self.sandbox.command(tool("LLVM_COV"));
        export.args(["export", &program, "--instr-profile", merged]);
        export.args(spawned.map(|path| format!("--object={}", path.display())));
        let mut counts = self.entities_of(&Ran::of(&mut export).succeeds().json());
        counts
            .insert("line", self.lines_of(&Ran::of(export.arg("--format=lcov")).succeeds().stdout));
        Some(counts)
    }

    fn relative<'p>(&self, path: &'p str) -> &'p str {
        Path::new(path)
            .strip_prefix(self.sandbox.root())
            .map_or(path, |path| path.to_str().unwrap())
    }

    fn entities_of(&self, export: &Value) -> BTreeMap<&'static str, Counts> {
        let mut counts = BTreeMap::<_, Counts>::new();
        let mut add = |kind, name, count: &Value| {
            *counts.entry(kind).or_default().entry(name).or_default() += count.as_u64().unwrap();
        };
        for function in export["data"][0]["functions"].as_array().unwrap() {
            let file = self.relative(function["filenames"][0].as_str().unwrap());
            let span = |r: &Value| format!("{file}:{}:{}-{}:{}", r[0], r[1], r[2], r[3]);
            add("function", start_of(&span(&function["regions"][0])), &function["count"]);
            for region in function["regions"].as_array().unwrap() {
                add("region", span(region), &region[4]);
            }
            for branch in function["branches"].as_array().unwrap() {
                add("branch", format!("{} true", span(branch)), &branch[4]);
                add("branch", format!("{} false", span(branch)), &branch[5]);
            }
        }
        counts
    }

    fn lines_of(&self, lcov: &str) -> Counts {
        let (mut file, mut counts) = ("", Counts::new());
        for record in lcov.lines() {
            file = record.strip_prefix("SF:").map_or(file, |path| self.relative(path));
            if let Some((line, count)) =
                record.strip_prefix("DA:").and_then(|data| data.split_once(','))
            {
                counts.insert(format!("{file}:{line}"), count.parse().unwrap());
            }
        }
        counts
    }
}

/// llvm-cov knows a function by where it starts.
fn start_of(function: &str) -> String {
    function.split(' ').next().unwrap().rsplit_once('-').unwrap().0.to_owned()
}

/// Compares every count of every test that does not panic. Returns how many tests that is, and the
/// lines that llvm-cov measures and we do not.
fn compare(sandbox: &Sandbox) -> (usize, BTreeSet<String>) {
    let reference = Reference::collect(sandbox);
    let kinds = ["function", "line", "region", "branch"].map(|kind| (kind, sandbox.export(kind)));
    let (mut compared, mut left_out) = (0, BTreeSet::new());
    for test in kinds[0].1.1.keys() {
        let Some(mut theirs) = reference.counts(test) else { continue };
        for (kind, (entities, spectra)) in &kinds {
            let key =
                |name: &String| if *kind == "function" { start_of(name) } else { name.clone() };
            let mut theirs = theirs.remove(kind).unwrap_or_default();
            for entity in entities {
                let ours = spectra[test].get(entity).copied().unwrap_or(0);
                assert_eq!(
                    ours,
                    theirs.remove(&key(entity)).unwrap_or(0),
                    "{kind} {entity} in {test}"
                );
            }
            left_out.extend(theirs.into_keys().filter(|_| *kind == "line"));
        }
        compared += 1;
    }
    (compared, left_out)
}

#[test]
fn counts_equal_llvm_covs_and_only_test_code_is_left_out() {
    let sandbox = Sandbox::of("constructs");
    let (compared, left_out) = compare(&sandbox);
    assert_eq!(compared, 7);
    let product: Vec<_> = left_out
        .iter()
        .filter(|line| !line.starts_with("tests/") && !line.starts_with("src/checks.rs"))
        .collect();
    assert_eq!(product, ["src/lib.rs:59", "src/lib.rs:60", "src/lib.rs:61"]);
    assert!(
        !sandbox
            .export("line")
            .0
            .iter()
            .any(|line| line.starts_with("tests/") || line.contains("checks"))
    );
    assert_eq!(sandbox.export("branch").1["constructs::outside futures"].len(), 4);
}

#[test]
fn both_readers_store_the_same() {
    let sandbox = Sandbox::of("constructs");
    let collect = |reader| {
        sandbox.covrel(&format!("collect --branch --reader {reader}")).succeeds();
        ["function", "line", "region", "branch"].map(|kind| sandbox.export(kind))
    };
    assert_eq!(collect("auto"), collect("llvm-cov"));
}

#[test]
#[ignore = "compares the crate at COVREL_COMPARE; see docs/benchmarks.md"]
fn counts_equal_llvm_covs_on_another_crate() {
    let (compared, left_out) =
        compare(&Sandbox::copy_of(std::env::var("COVREL_COMPARE").unwrap().as_ref()));
    let files: BTreeSet<_> = left_out.iter().map(|line| line.rsplit_once(':').unwrap().0).collect();
    println!("{compared} tests are equal; lines are left out as test code in {files:?}");
    assert!(compared > 0);
}
