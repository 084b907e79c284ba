"""`explore` beside cargo-fuzz on published parsers, with the same seeds and the same CPU time.

Usage: explore_parsers.py [SECONDS [RUNS]]. cargo-fuzz needs a nightly toolchain and a C++ compiler.
"""

import json
import math
import statistics
import sys

import fuzzing
from common import WORK

MAX_LEN = 64
# Each package's version, a call on `text`, and a seed.
PARSERS = {
    "semver": ("1.0.28", "semver::VersionReq::parse(&text)", ">=1.2.3, <2"),
    "serde_json": ("1.0.157", "serde_json::from_str::<serde_json::Value>(&text)", '{"a": [1]}'),
    "httpdate": ("1.0.3", "httpdate::parse_http_date(&text)", "Sun, 06 Nov 1994 08:49:37 GMT"),
    "humantime": ("2.4.0", "humantime::parse_duration(&text)", "2h 37min"),
    "roxmltree": ("0.20.0", "roxmltree::Document::parse(&text).is_ok()", "<a b='c'>d</a>"),
}
SEEDS = [seed for _, _, seed in PARSERS.values()]
NEEDS = "".join(f'{name} = "={version}"\n' for name, (version, _, _) in PARSERS.items())
FEEDS = {
    name: f"if let Ok(text) = std::str::from_utf8(data) {{ let _ = {call}; }}"
    for name, (_, call, _) in PARSERS.items()
}


def main() -> None:
    seconds = int(sys.argv[1]) if sys.argv[1:] else 5
    runs = range(1, 1 + (int(sys.argv[2]) if sys.argv[2:] else 5))
    text = f'{{ type = "str", max_len = {MAX_LEN} }}'
    calls = "".join(f"let _ = {call};\n" for _, call, _ in PARSERS.values())
    files = {
        "Cargo.toml": fuzzing.MANIFEST.format(name="user") + NEEDS,
        "covrel.toml": "".join(fuzzing.scope(name, own[1], text) for name, own in PARSERS.items()),
        "src/lib.rs": f"#[test]\nfn seeds() {{ for text in {json.dumps(SEEDS)} {{ {calls} }} }}",
        "tests/corpora.rs": "",
    }
    root = fuzzing.write(WORK / "explore-parsers", files)
    programs = fuzzing.build_fuzzers(root, NEEDS, FEEDS)
    ours, times, tests = {}, {}, ""
    for name, feed in FEEDS.items():
        # As for the fuzzer, the builds do not count.
        fuzzing.explore(root, name, "--time=2s")
        for seed in runs:
            key = f"{name}_{seed}"
            flags = [f"--time={seconds}s", f"--seed={seed}"]
            ours[key], times[key] = fuzzing.explore(root, name, *flags)
            flags = [f"-max_len={MAX_LEN}", f"-seed={seed}"]
            fuzzing.fuzz(programs[name], key, SEEDS, math.ceil(times[key]), *flags)
            tests += fuzzing.replay_test(key, feed)
    theirs = fuzzing.executed(fuzzing.write(root, {"tests/corpora.rs": tests}))
    is_sound = True
    for name in PARSERS:
        keys = [f"{name}_{seed}" for seed in runs]
        measured = fuzzing.judged(ours[keys[0]], "witnessed", "unknown", "unreachable")
        found = [len(fuzzing.judged(ours[key], "witnessed")) for key in keys]
        fuzzed = [len(theirs[key] & measured) for key in keys]
        refuted = sum(len(theirs[key] & fuzzing.judged(ours[key], "unreachable")) for key in keys)
        cpu = statistics.median(times[key] for key in keys)
        print(f"{name}, {cpu:.1f} s of CPU: explore {found}, cargo-fuzz {fuzzed}")
        print(f"  proofs refuted: {refuted}")
        is_sound &= not refuted
    sys.exit(not is_sound)


if __name__ == "__main__":
    main()
