"""Published crates with no configuration: the same outcomes as plain nextest, and at what cost."""

import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

from common import WORK, Command, covrel, median_seconds, run, unpack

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
NEXTEST = ["cargo", "nextest", "run", "--no-fail-fast"]

Outcomes = dict[str, bool]


def reported(command: Command, crate: Path) -> Outcomes:
    """Whether each test passed, by nextest's own JUnit report."""
    report, config = WORK / "junit.xml", WORK / "junit.toml"
    report.unlink(missing_ok=True)
    config.write_text(f"profile.default.junit.path = {json.dumps(str(report))}")
    run([*command, "--config-file", config], crate, codes=TESTS_MAY_FAIL)
    return {
        f"{case.get('classname')} {case.get('name')}": case.find("failure") is None
        and case.find("error") is None
        for case in ElementTree.parse(report).iter("testcase")
    }


def stored(crate: Path) -> Outcomes:
    tests = json.loads(run([covrel(), "order", "--format=json"], crate).stdout)["tests"]
    return {f"{test['binary']} {test['test']}": test["outcome"] == "passed" for test in tests}


def differences(ours: Outcomes, theirs: Outcomes) -> list[str]:
    return sorted({name for name, _ in ours.items() ^ theirs.items()})


def measure(spec: str, rounds: int) -> list[str]:
    """Print a row for the crate, and return the tests whose outcome differs."""
    crate = unpack(spec)
    plain = reported(NEXTEST, crate)
    log = run([covrel(), "collect"], crate, codes=TESTS_MAY_FAIL).stderr
    wrong = differences(stored(crate), plain)
    wrong += differences(reported([covrel(), "run", "--no-fail-fast"], crate), plain)

    select: Command = [covrel(), "select", "--budget=10%"]
    chosen = run([*select, "--format=list"], crate).stdout.splitlines()
    ran = reported([*NEXTEST, "-E", run(select, crate).stdout], crate)
    wrong += differences(ran, {name: plain[name] for name in chosen})
    run([covrel(), "report"], crate)

    commands: dict[str, Command] = {"nextest": NEXTEST, "collect": [covrel(), "collect"]}
    seconds = median_seconds({**commands, "select": select}, crate, rounds, TESTS_MAY_FAIL)
    cells = [
        spec.split("+")[0].replace("@", " "),
        f"{len(plain):,}",
        sum(not passed for passed in plain.values()),
        len(set(wrong)),
        f"{seconds['nextest']:.1f} s",
        f"{seconds['collect'] / seconds['nextest']:.2f}",
        f"{seconds['select'] / seconds['nextest']:.3f}",
        f"{(crate / 'target/covrel/store.db').stat().st_size / 1e6:.2f} MB",
    ]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    for warning in re.findall(r"^warning: (?:coverage|the counts).*", log, re.MULTILINE):
        print(f"{spec}: {warning}", file=sys.stderr)
    return sorted(set(wrong))


def main() -> None:
    rounds = int(sys.argv[1]) if sys.argv[1:] else 3
    print("| Crate | Tests | Fail | Differ | nextest | `collect` | `select` | Store |")
    wrong = [test for spec in sys.argv[2:] or CRATES for test in measure(spec, rounds)]
    if wrong:
        raise SystemExit("these outcomes differ from plain nextest's:\n" + "\n".join(wrong))


if __name__ == "__main__":
    main()
