"""`explore` beside cargo-fuzz at equal CPU time, and its proofs against a million random inputs.

Usage: explore.py [CPU_SECONDS]. cargo-fuzz needs a nightly toolchain and a C++ compiler.
"""

import json
import resource
import shutil
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from common import REPOSITORY, WORK, covrel, install, run

MANIFEST = '[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\n'
FUZZ_MANIFEST = """libfuzzer-sys = "0.4"
{dependency}
[package.metadata]
cargo-fuzz = true
[[bin]]
name = "feed"
path = "feed.rs"
[workspace]
"""
FUZZ_TARGET = """#![no_main]
libfuzzer_sys::fuzz_target!(|data: &[u8]| {{ {feed} }});
"""
# The suite of each subject: it replays the fuzzer's corpus, and draws inputs of its own. Half of
# those are of any bytes, and half of the letters that the code treats specially.
TESTS = """fn feed(data: &[u8]) {{ {feed} }}

#[test]
fn corpus() {{
    for file in std::fs::read_dir("fuzz/corpus").unwrap() {{
        feed(&std::fs::read(file.unwrap().path()).unwrap());
    }}
}}

#[test]
fn random() {{
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = |limit: usize| {{
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 20) as usize % limit
    }};
    let (letters, mut fed) = ({letters}, 0);
    while fed < 1_000_000 {{
        let len = if below(2) == 0 {{ {max_len} }} else {{ below({max_len} + 1) }};
        let any = fed % 2 == 0;
        let byte = |_| if any {{ below(256) as u8 }} else {{ letters[below(letters.len())] }};
        let data: &[u8] = &Vec::from_iter((0..len).map(byte));
        if {is_in_domain} {{
            feed(data);
            fed += 1;
        }}
    }}
}}
"""


@dataclass
class Subject:
    name: str
    config: str
    feed: str
    max_len: int
    letters: str
    is_in_domain: str = "true"
    version: str | None = None


def dependency(name: str, call: str, text: str) -> str:
    scope = f'[scopes.all]\npackages = ["{name}"]\noperations = ["all"]\n'
    return f'{scope}[operations.all]\ncall = "{call}"\ninputs.text = {text}\n'


SUBJECTS = [
    Subject(
        "guards",
        (REPOSITORY / "testdata/guards/covrel.toml").read_text(),
        """if data.len() >= 16 {
            let number = |n: usize| i32::from_le_bytes(data[4 * n..][..4].try_into().unwrap());
            guards::gate(number(0), number(1), number(2), number(3), &data[16..]);
        }""",
        20,
        r'b"\0\0\0\0\0\0\0\0\x3c\x5a\xb4\xff"',
        "data.len() >= 16",
    ),
    Subject(
        "semver",
        dependency("semver", "semver::Version::parse(&text)", '{ type = "str", max_len = 7 }'),
        "if let Ok(text) = std::str::from_utf8(data) { let _ = semver::Version::parse(text); }",
        7,
        'b"000119...-+a* "',
        "std::str::from_utf8(data).is_ok()",
        "1.0.28",
    ),
    Subject(
        "serde_json",
        dependency(
            "serde_json",
            "serde_json::from_slice::<serde_json::Value>(&text)",
            '{ type = "bytes", max_len = 4 }',
        ),
        "let _ = serde_json::from_slice::<serde_json::Value>(data);",
        4,
        r'b"019-+.eE[]{}\"\":,\\/ \ntrufalsnb"',
        version="1.0.157",
    ),
]


def create(subject: Subject) -> Path:
    root = WORK / f"explore-{subject.name}"
    needs = f'{subject.name} = "={subject.version}"' if subject.version else ""
    source = "" if subject.version else (REPOSITORY / "testdata/guards/src/lib.rs").read_text()
    fuzzed = needs or 'guards = { path = ".." }'
    files = {
        "Cargo.toml": MANIFEST.format(name="user" if needs else subject.name) + needs,
        "covrel.toml": subject.config,
        "src/lib.rs": source,
        "tests/inputs.rs": TESTS.format(**vars(subject)),
        "fuzz/Cargo.toml": MANIFEST.format(name="fuzz") + FUZZ_MANIFEST.format(dependency=fuzzed),
        "fuzz/feed.rs": FUZZ_TARGET.format(feed=subject.feed),
    }
    shutil.rmtree(root / "fuzz/corpus", ignore_errors=True)
    (root / "fuzz/corpus").mkdir(parents=True)
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return root


def fuzz(root: Path, subject: Subject, seconds: int) -> None:
    """Optimized and without a sanitizer, which is cargo-fuzz at its fastest."""
    target = WORK / "explore-fuzz-target"
    run(["cargo", "+nightly", "fuzz", "build", "--sanitizer=none", "--target-dir", target], root)
    limit = f'ulimit -c 0; ulimit -t {seconds}; exec "$@"'
    program = next(target.glob("*/release/feed"))
    command = [str(program), "fuzz/corpus", f"-max_len={subject.max_len}", "-seed=1"]
    run(["sh", "-c", limit, "sh", *command], root, codes=(-signal.SIGKILL, -signal.SIGXCPU))


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def executed(root: Path) -> dict[str, set[str]]:
    """The regions that each test executes."""
    head, *rows = map(json.loads, run([covrel(), "export"], root).stdout.splitlines())
    return {row["test"]: {head["entities"][n] for n in row["covered"]} for row in rows}


def measure(subject: Subject, seconds: int) -> bool:
    root = create(subject)
    fuzz(root, subject, seconds)
    run([covrel(), "collect"], root)
    explore = [str(covrel()), "explore", "all", "--format=json"]
    # As for the fuzzer, the build does not count.
    run([*explore, "--time=1ms"], root)
    # Each search ends by itself. A limit in wall time would depend on how busy the machine is.
    before = cpu_seconds()
    result = json.loads(run([*explore, "--time=30m"], root).stdout)
    used = cpu_seconds() - before

    def judged(verdict: str) -> set[str]:
        return {entity["name"] for entity in result["entities"] if entity["verdict"] == verdict}

    ours, unreachable, tests = judged("witnessed"), judged("unreachable"), executed(root)
    measured = ours | unreachable | judged("unknown")
    theirs, drawn = tests["corpus"] & measured, tests["random"] & measured
    runs, refuted = result["operations"][0]["runs"], (theirs | drawn) & unreachable
    print(f"{subject.name}: {len(measured)} regions")
    print(
        f"  explore: {len(ours)} witnessed in {used:.1f} s of CPU, {len(unreachable)} unreachable"
    )
    print(f"  {runs['confirmed']} of {runs['interpreted']} interpreted runs were the same natively")
    print(f"  cargo-fuzz: {len(theirs)} in {seconds} s of CPU, {len(theirs - ours)} not among ours")
    print(f"  a million random inputs: {len(drawn)}; proofs refuted: {len(refuted)}")
    is_sound = not refuted and runs["confirmed"] == runs["interpreted"]
    return is_sound and len(ours) >= len(theirs) and used <= seconds


def main() -> None:
    install("cargo-fuzz@0.13.2")
    seconds = int(sys.argv[1]) if sys.argv[1:] else 20
    results = [measure(subject, seconds) for subject in SUBJECTS]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
