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
# The function that `explore` calls. Only the first says by its type whether it accepts an input.
WRAPPERS = {
    "a Result": "pub fn call(text: String) -> Result<impl Sized, impl Sized> {{ {call} }}",
    "a bool": "pub fn call(text: String) -> bool {{ {call}.is_ok() }}",
    "nothing": "pub fn call(text: String) {{ let _ = {call}; }}",
}


def is_always_found(name: str, returns: str, runs: int) -> bool:
    version, call, max_len, example = BUGS[name]
    test = f"#[test]\nfn parses() {{ let _ = call({json.dumps(example)}.to_owned()); }}"
    text = f'{{ type = "str", max_len = {max_len} }}'
    files = {
        "Cargo.toml": fuzzing.MANIFEST.format(name="user") + f'{name} = "={version}"',
        "covrel.toml": fuzzing.scope(name, "user::call(text)", text),
        "src/lib.rs": f"{WRAPPERS[returns].format(call=call)}\n{test}",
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
    print(f"{name}, returning {returns}: found in {len(tests)} of {runs} runs", flush=True)
    return f"0 passed; {runs} failed" in tested


def main() -> None:
    runs = int(sys.argv[1]) if sys.argv[1:] else 3
    results = [is_always_found(name, returns, runs) for name in BUGS for returns in WRAPPERS]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
