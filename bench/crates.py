"""Crates with no configuration: the outcomes of plain nextest, the cost, and one edit in each.

Usage: crates.py [ROUNDS [NAME@VERSION | WORKSPACE]...]
"""

import json
import random
import re
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from common import WORK, Command, covered_lines, covrel, median_seconds, run, unpack
from edits import applied, harmless

CRATES = [
    "aho-corasick@1.1.3",
    "async-lock@3.5.0",
    "bitflags@2.9.4",
    "csv@1.4.0",
    "hexyl@0.17.0",
    "indexmap@2.15.0",
    "itertools@0.16.0",
    "just@1.59.0",
    "thiserror@2.0.24",
    "walkdir@3.1.1",
]
# Some published crates lack files that their tests read.
TESTS_MAY_FAIL = (0, 100)
NEXTEST = ["cargo", "nextest", "run", "--workspace", "--no-fail-fast"]
PANIC = " if std::hint::black_box(true) { panic!() }"

Outcomes = dict[str, bool]


def reported(command: Command, crate: Path) -> Outcomes:
    """Whether each test passed, by nextest's own JUnit report."""
    report, config = WORK / "junit.xml", WORK / "junit.toml"
    report.unlink(missing_ok=True)
    # An edit can make a test wait for ever.
    config.write_text(
        f"profile.default.junit.path = {json.dumps(str(report))}\n"
        'profile.default.slow-timeout = { period = "60s", terminate-after = 1 }'
    )
    run([*command, "--config-file", config], crate, codes=TESTS_MAY_FAIL)
    return {
        f"{case.get('classname')} {case.get('name')}": case.find("failure") is None
        and case.find("error") is None
        for case in ElementTree.parse(report).iter("testcase")
    }


def failing(command: Command, crate: Path) -> set[str]:
    return {name for name, passed in reported(command, crate).items() if not passed}


def ours(*arguments: str) -> Command:
    return [covrel(), *arguments, "--workspace"]


def ranked(crate: Path, *arguments: str) -> list[str] | None:
    """The tests that `select` or `order` gives. None if plain cargo cannot build them either."""
    done = run(ours(*arguments, "--format=list"), crate, codes=range(256))
    if not done.returncode:
        return done.stdout.splitlines()
    build = ["cargo", "test", "--workspace", "--no-run"]
    if not run(build, crate, codes=(0, 101)).returncode:
        raise SystemExit(f"{crate} builds, but {arguments} failed:\n{done.stderr}")
    return None


def stored(crate: Path) -> Outcomes:
    tests = json.loads(run(ours("order", "--format=json"), crate).stdout)["tests"]
    return {f"{test['binary']} {test['test']}": test["outcome"] == "passed" for test in tests}


def differences(these: Outcomes, those: Outcomes) -> list[str]:
    return sorted({name for name, _ in these.items() ^ those.items()})


def after_an_edit(crate: Path, plain: Outcomes) -> tuple[set[str], set[str]]:
    """The tests that fail when a function drawn at random panics, and those that are taken."""
    possible = list(harmless(crate, covered_lines(crate)))
    random.Random(0).shuffle(possible)
    for place in possible:
        # Which of the two a function can name depends on its crate.
        for library in ["std", "core"]:
            with applied(replace(place, text=PANIC.replace("std", library))):
                taken = ranked(crate, "select", "--changed")
                failed = set() if taken is None else failing(NEXTEST, crate)
            if any(plain[name] for name in failed):
                return failed, set(taken or [])
    raise SystemExit(f"no edit fails a test of {crate}")


def measure(spec: str, rounds: int) -> list[str]:
    """Print a row for the crate, and return the tests whose outcome differs or is missed."""
    crate = Path(spec).resolve() if Path(spec).is_dir() else unpack(spec)
    plain = reported(NEXTEST, crate)
    log = run(ours("collect"), crate, codes=TESTS_MAY_FAIL).stderr
    wrong = differences(stored(crate), plain)
    wrong += differences(reported(ours("run", "--no-fail-fast"), crate), plain)

    select = ours("select", "--budget=10%")
    chosen = run([*select, "--format=list"], crate).stdout.splitlines()
    ran = reported([*NEXTEST, "-E", run(select, crate).stdout], crate)
    wrong += differences(ran, {name: plain[name] for name in chosen})
    run(ours("report", "--ignore-run-fail"), crate)

    commands = {"nextest": NEXTEST, "collect": ours("collect"), "select": select}
    seconds = median_seconds(commands, crate, rounds, TESTS_MAY_FAIL)
    size = (crate / "target/covrel/store.db").stat().st_size
    failed, taken = after_an_edit(crate, plain)
    wrong += failed - taken
    cells = [
        spec.split("+")[0].replace("@", " "),
        f"{len(plain):,}",
        sum(not passed for passed in plain.values()),
        len(set(wrong)),
        f"{seconds['nextest']:.1f} s",
        f"{seconds['collect'] / seconds['nextest']:.2f}",
        f"{seconds['select'] / seconds['nextest']:.3f}",
        f"{size / 1e6:.2f} MB",
        len(failed),
        len(taken),
    ]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    for warning in re.findall(r"^warning: (?:coverage|the counts).*", log, re.MULTILINE):
        print(f"{spec}: {warning}", file=sys.stderr)
    return sorted(set(wrong))


def main() -> None:
    rounds = int(sys.argv[1]) if sys.argv[1:] else 3
    print(
        "| Crate | Tests | Fail | Differ | nextest | `collect` | `select` | Store | Fail | Taken |"
    )
    wrong = [test for spec in sys.argv[2:] or CRATES for test in measure(spec, rounds)]
    if wrong:
        raise SystemExit("these differ from plain nextest, or are missed:\n" + "\n".join(wrong))


if __name__ == "__main__":
    main()
