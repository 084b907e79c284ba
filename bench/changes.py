"""How safe and how small `--changed` is, beside cargo-affected, on edits that break tests.

Usage: changes.py [CRATE_NAME...]. Each crate's results are kept, so the run can be split.
"""

import hashlib
import json
import math
import random
import re
import shutil
import statistics
import sys
from pathlib import Path
from typing import TypedDict

import edits
from common import CRATES, WORK, commit, covrel, install, llvm_tools, run, unpack

# How many breaking edits to look for in each crate, and how many edits to try for one. Crates that
# build quickly get more.
WANTED = {"constant": 10, "macro": 10, "data file": 6, "type": 4}
BODIES = {"semver": 75, "regex-syntax": 35, "pulldown-cmark": 30}
TRIES = 2
ENV = {"CARGO_PROFILE_DEV_DEBUG": "0", "NEXTEST_DOUBLE_SPAWN": "0", "RUST_BACKTRACE": "0"}
# An edit can make a test loop for ever.
NEXTEST = """profile.default.slow-timeout = { period = "2s", terminate-after = 1 }
profile.patient.slow-timeout = { period = "30s", terminate-after = 1 }
"""


class Result(TypedDict):
    edit: str
    kind: str
    suite: int
    failed: list[str]
    ours: list[str]
    theirs: list[str]


def covered(crate: Path) -> set[str]:
    run([covrel(), "collect"], crate, ENV)
    lines = run([covrel(), "export", "--entity=line"], crate).stdout.splitlines()
    header, *rows = map(json.loads, lines)
    return {header["entities"][index] for row in rows for index in row["covered"]}


def prepare(spec: str) -> Path:
    """A copy of the crate in git, with both tools' coverage collected."""
    crate = WORK / "changes" / spec.split("@")[0]
    ignore = shutil.ignore_patterns(".git", "target", "benches", "examples")
    shutil.copytree(
        unpack(spec), crate, dirs_exist_ok=True, ignore=ignore, copy_function=shutil.copy
    )
    # Benches and examples only slow each build down.
    manifest = (crate / "Cargo.toml").read_text()
    unused = r"(?ms)^\[(\[bench\]|\[example\]|dev-dependencies.criterion)\].*?\n\n"
    (crate / "Cargo.toml").write_text(re.sub(unused, "", manifest))
    (crate / ".gitignore").write_text("target\n")
    (crate / ".config").mkdir(exist_ok=True)
    (crate / ".config/nextest.toml").write_text(NEXTEST)
    edits.hoist(crate, covered(crate), each=10)
    commit(crate)
    run(["cargo", "affected", "collect"], crate, ENV)
    return crate


def select(crate: Path, *flags: str) -> list[str]:
    return run([covrel(), "select", "--format=list", *flags], crate, ENV).stdout.splitlines()


def peer(crate: Path) -> list[str]:
    report = crate / "target/report.json"
    run(
        ["cargo", "affected", "status", "--report-json", report, "--report-detail=full"], crate, ENV
    )
    tests = json.loads(report.read_text())["selection"]["selected_tests"]
    return [f"{test['binary_id']} {test['test_name']}" for test in tests]


def failures(crate: Path, *flags: str) -> list[str]:
    """The tests that fail; none if the build does, or if so many hang that the run does."""
    # Memory is capped for tests that loop and allocate.
    capped = 'ulimit -v 8000000; timeout -s INT 40 cargo nextest run "$@"'
    quiet = ["--no-fail-fast", "--failure-output=never", "--status-level=none"]
    command = ["bash", "-c", capped, "-", *quiet, "--final-status-level=fail", *flags]
    done = run(command, crate, ENV, codes=(0, 100, 101, 124))
    pattern = r"(?:FAIL|TIMEOUT|SIG\w+|ABORT) \[.*?\] \(.*?\) (.*)"
    return sorted(set(re.findall(pattern, done.stderr))) if done.returncode == 100 else []


def attempt(crate: Path, edit: edits.Edit, suite: int) -> Result | None:
    """The result of one edit, or None if it fails no test."""
    before = edits.apply(edit)
    try:
        failed = failures(crate)
        if not failed:
            return None
        ours, theirs = select(crate, "--changed", "--budget=100%"), peer(crate)
        # On a busy machine a sound test can time out, so a miss by either tool must repeat.
        if missed := [test for test in failed if test not in ours or test not in theirs]:
            names = [test.split(" ")[1] for test in missed]
            again = failures(crate, "--profile=patient", "--", "--exact", *names)
            failed = [test for test in failed if test not in missed or test in again]
        line = before.count("\n", 0, edit.start) + 1
        name = f"{edit.path.relative_to(crate)}:{line} to {edit.text!r}"
        result = Result(
            edit=name, kind=edit.kind, suite=suite, failed=failed, ours=ours, theirs=theirs
        )
        return result if failed else None
    finally:
        edit.path.write_text(before)


def measure(spec: str, saved: Path) -> None:
    crate = prepare(spec)
    possible = list(edits.candidates(crate, covered(crate)))
    random.Random(0).shuffle(possible)
    suite = len(select(crate, "--budget=100%"))
    if crate.name == "pulldown-cmark":
        path = crate / "src/firstpass.rs"
        at = path.read_text().index("{\n", path.read_text().index("fn parse_block")) + 2
        before = edits.apply(edits.Edit("", path, at, at, "// A comment.\n"))
        print(f"a comment: {len(select(crate, '--changed'))} tests; peer {len(peer(crate))}")
        path.write_text(before)
    results: list[Result] = []
    for kind, wanted in {**WANTED, "body": BODIES[crate.name]}.items():
        enough = len(results) + wanted
        for edit in [edit for edit in possible if edit.kind == kind][: wanted * TRIES]:
            if len(results) < enough and (result := attempt(crate, edit, suite)):
                results.append(result)
                print(crate.name, result["edit"], file=sys.stderr)
    saved.write_text(json.dumps(results))


def report(name: str, results: list[Result]) -> None:
    def misses(chosen: list[list[str]]) -> int:
        return sum(not set(r["failed"]) <= set(c) for r, c in zip(results, chosen, strict=True))

    columns = []
    for chosen in [[r["ours"] for r in results], [r["theirs"] for r in results]]:
        share = statistics.median(len(c) / r["suite"] for r, c in zip(results, chosen, strict=True))
        size = statistics.median(map(len, chosen))
        columns.append(f"{misses(chosen)} missed, median {size:g} tests, {share:.1%}")
    print(f"{name}: {len(results)} edits; ours {columns[0]}; cargo-affected {columns[1]}")


def report_budgets(name: str, results: list[Result]) -> None:
    wide = [result for result in results if len(result["ours"]) > result["suite"] / 2]
    for percent in [5, 10]:
        caught, by_chance = 0, 0.0
        for result in wide:
            size, affected = math.ceil(result["suite"] * percent / 100), len(result["ours"])
            # A budget keeps the head of the order.
            caught += not set(result["failed"]).isdisjoint(result["ours"][:size])
            passing = affected - len(result["failed"])
            by_chance += 1 - math.comb(passing, size) / math.comb(affected, size)
        print(f"{name} at {percent}%: {caught} of {len(wide)} caught; {by_chance:.1f} at random")


def main() -> None:
    install("cargo-affected@0.4.1")
    ENV.update(llvm_tools())
    # Results are kept, as each crate takes long, but only for the binary that gave them.
    binary = hashlib.sha256(covrel().read_bytes()).hexdigest()[:8]
    by_crate: dict[str, list[Result]] = {}
    for spec in CRATES:
        name = spec.split("@")[0]
        saved = WORK / f"changes-{name}-{binary}.json"
        if not saved.exists() and name in (sys.argv[1:] or [name]):
            measure(spec, saved)
        if saved.exists():
            by_crate[name] = json.loads(saved.read_text())
    results = [result for own in by_crate.values() for result in own]
    for kind in sorted({result["kind"] for result in results}):
        report(kind, [result for result in results if result["kind"] == kind])
    for name, own in [*by_crate.items(), ("all", results)]:
        report(name, own)
        report_budgets(name, own)
    safe = [result for result in results if set(result["failed"]) <= set(result["theirs"])]
    report("where cargo-affected misses nothing", safe)
    excess = [len(result["ours"]) - len(result["theirs"]) for result in results]
    fewer, same = sum(n < 0 for n in excess), excess.count(0)
    print(
        f"we select fewer on {fewer} edits, as many on {same}, more on {len(excess) - fewer - same}"
    )


if __name__ == "__main__":
    main()
