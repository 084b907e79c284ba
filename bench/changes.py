"""How safe and how small `--changed` is, beside cargo-affected, on edits that break tests.

Usage: changes.py [CRATE_NAME...]. Each crate's results are kept, so the run can be split.
"""

import json
import random
import re
import statistics
import sys
from pathlib import Path
from typing import TypedDict

import edits
from common import WORK, commit, covered_lines, covrel, install, llvm_tools, run
from edits import ENV

# How many breaking edits to look for. Edits to bodies make up for what the other kinds lack.
CRATES = {
    "semver@1.0.28": 80,
    "bitflags@2.9.4": 60,
    "async-lock@3.5.0": 50,
    "hound@3.5.1": 120,
    "strsim@0.11.1": 60,
    "humantime@2.4.0": 100,
    "hexyl@0.17.0": 35,
    "textwrap@0.16.4": 8,
}
OPTIMIZED = "strsim"
# How many edits of each kind are tried on a crate, at most.
TRIES = {"manifest": 6, "data file": 40, "impl": 16, "type": 10, "constant": 16, "macro": 70}


class Result(TypedDict):
    edit: str
    kind: str
    suite: int
    failed: list[str]
    ours: list[str]
    theirs: list[str]


def prepare(spec: str) -> Path:
    """A copy of the crate in git, with both tools' coverage collected."""
    crate = edits.workshop(spec, "changes")
    if crate.name == OPTIMIZED:
        with (crate / "Cargo.toml").open("a") as manifest:
            manifest.write("\n[profile.test]\nopt-level = 3\n")
    run([covrel(), "collect", "--profile=patient"], crate, ENV)
    commit(crate)
    run([covrel(), "collect"], crate, ENV)
    run(["cargo", "affected", "collect"], crate, ENV)
    return crate


def select(crate: Path, *flags: str) -> list[str]:
    return run([covrel(), "select", "--format=list", *flags], crate, ENV).stdout.splitlines()


def peer(crate: Path) -> list[str]:
    report = crate / "target/report.json"
    run(
        ["cargo", "affected", "status", "--report-json", report, "--report-detail=full"], crate, ENV
    )
    selection = json.loads(report.read_text())["selection"]
    # It gives no list when it would run everything.
    if selection.get("selected_tests") is None:
        return select(crate, "--budget=100%")
    return [f"{test['binary_id']} {test['test_name']}" for test in selection["selected_tests"]]


def failures(crate: Path, *flags: str) -> list[str]:
    """The tests that fail; none if the build does, or if so many hang that the run does."""
    # Memory is capped for tests that loop and allocate.
    capped = 'ulimit -v 3000000; timeout -s INT 90 cargo nextest run "$@"'
    quiet = ["--no-fail-fast", "--failure-output=never", "--status-level=none"]
    command = ["bash", "-c", capped, "-", *quiet, "--final-status-level=fail", *flags]
    done = run(command, crate, ENV, codes=(0, 4, 96, 100, 101, 102, 104, 124))
    pattern = r"(?:FAIL|TIMEOUT|SIG\w+|ABORT) \[.*?\] \(.*?\) (.*)"
    return sorted(set(re.findall(pattern, done.stderr))) if done.returncode == 100 else []


def attempt(crate: Path, edit: edits.Edit, suite: int) -> Result | None:
    """The result of one edit, or None if it fails no test."""
    with edits.applied(edit):
        failed = failures(crate)
        if not failed:
            return None
        ours, theirs = select(crate, "--changed"), peer(crate)
        # On a busy machine a sound test can time out, so a miss by either tool must repeat.
        if missed := [test for test in failed if test not in ours or test not in theirs]:
            names = [test.split(" ")[1] for test in missed]
            again = failures(crate, "--profile=patient", "--", "--exact", *names)
            failed = [test for test in failed if test not in missed or test in again]
    name = f"{edit.path.relative_to(crate)}:{edit.line()} to {edit.text[:40]!r}"
    result = Result(edit=name, kind=edit.kind, suite=suite, failed=failed, ours=ours, theirs=theirs)
    return result if failed else None


def measure(spec: str, saved: Path) -> None:
    crate = prepare(spec)
    if broken := failures(crate):
        raise SystemExit(f"these fail with no edit: {broken}")
    possible = list(edits.candidates(crate, covered_lines(crate)))
    random.Random(0).shuffle(possible)
    suite = len(select(crate, "--budget=100%"))
    results: list[Result] = []
    for kind, tries in {**TRIES, "body": len(possible)}.items():
        for edit in [edit for edit in possible if edit.kind == kind][:tries]:
            if len(results) < CRATES[spec] and (result := attempt(crate, edit, suite)):
                results.append(result)
                missed = set(result["failed"]) - set(result["ours"])
                print(crate.name, kind, result["edit"], missed or "", file=sys.stderr, flush=True)
    saved.write_text(json.dumps(results))


def report(name: str, results: list[Result]) -> None:
    columns = []
    for chosen in [[r["ours"] for r in results], [r["theirs"] for r in results]]:
        pairs = list(zip(results, chosen, strict=True))
        misses = sum(not set(result["failed"]) <= set(tests) for result, tests in pairs)
        share = statistics.median(len(tests) / result["suite"] for result, tests in pairs)
        columns.append(f"{misses} missed, median {share:.0%}")
    print(f"{name}: {len(results)} edits; ours {columns[0]}; cargo-affected {columns[1]}")


def main() -> None:
    install("cargo-affected@0.4.1")
    ENV.update(llvm_tools())
    # Results are kept, as each crate takes long, but only for the binary that gave them.
    binary = covrel().stat().st_mtime_ns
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
    safe = [result for result in results if set(result["failed"]) <= set(result["theirs"])]
    report("where cargo-affected misses nothing", safe)


if __name__ == "__main__":
    main()
