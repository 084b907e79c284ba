"""Whether `explore` finds the known panics of published crates, with one ordinary test as its hint.

Usage: explore_bugs.py [RUNS].
"""

import json
import sys

import fuzzing
from common import WORK, run

# Each package's version, a call on `text`, the longest input, and the text of the one test.
BUGS = {
    "humantime": ("2.1.0", "humantime::parse_duration(&text)", 48, "2h 37min"),
    "chrono": (
        "0.4.19",
        "chrono::DateTime::parse_from_rfc2822(&text)",
        40,
        "Tue, 1 Jul 2003 10:52:37 +0200",
    ),
}


def is_always_found(name: str, runs: int) -> bool:
    version, call, max_len, example = BUGS[name]
    test = f"#[test]\nfn parses() {{ let text = {json.dumps(example)}; {call}.unwrap(); }}"
    files = {
        "Cargo.toml": fuzzing.MANIFEST.format(name="user") + f'{name} = "={version}"',
        "covrel.toml": fuzzing.scope(name, call, f'{{ type = "str", max_len = {max_len} }}'),
        "src/lib.rs": test,
    }
    root, tests = fuzzing.write(WORK / f"explore-bug-{name}", files), []
    for seed in range(runs):
        findings = fuzzing.explore(root, name, "--time=20s", f"--seed={seed}")[0]["findings"]
        shown = [(found["inputs"]["text"], found["message"]) for found in findings]
        print(f"{name} {version}, seed {seed}: {shown}", flush=True)
        tests += [f"mod seed_{seed} {{ {found['test']} }}" for found in findings[:1]]
    fuzzing.write(root, {"tests/found.rs": "\n".join(tests)})
    tested = run(["cargo", "test", "--test=found"], root, codes=(0, 101)).stdout
    # They would be seeds next time.
    (root / "tests/found.rs").unlink()
    print(f"{name}: found in {len(tests)} of {runs} runs")
    return f"0 passed; {runs} failed" in tested


def main() -> None:
    runs = int(sys.argv[1]) if sys.argv[1:] else 3
    results = [is_always_found(name, runs) for name in BUGS]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
