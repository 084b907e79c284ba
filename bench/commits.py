"""What `--changed` takes for a clone's recent commits, and whether it misses a real fault.

Usage: commits.py CLONE [shares | faults]

It works in a copy of the clone, with a store of the head. Each commit is undone alone, if it still
comes off and builds. One that also changed a `tests` folder is then undone without that folder: if
its tests fail, that is a real fault. Those are rare, so they are looked for further back.
"""

import shutil
import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common import WORK, run
from crates import NEXTEST, TESTS_MAY_FAIL, failing, ours, ranked

COPY = WORK / "commits"
TESTS = "**/tests/**"
COMMITS = 80
FAULTS, COMMITS_FOR_FAULTS = 10, 400


def touches(commit: str, paths: str) -> bool:
    return bool(run(["git", "diff", "--name-only", commit, f"{commit}~", paths], COPY).stdout)


@contextmanager
def undone(commit: str, paths: str) -> Iterator[bool]:
    """Gives whether the commit's changes to those paths came off."""
    patch = WORK / "commit.patch"
    run(["git", "diff", "--binary", f"--output={patch}", commit, f"{commit}~", paths], COPY)
    try:
        refused = run(["git", "apply", "--3way", patch], COPY, codes=range(256)).returncode
        yield not refused and bool(run(["git", "status", "--porcelain"], COPY).stdout)
    finally:
        run(["git", "reset", "--hard"], COPY)


def fault(commit: str, broken: set[str]) -> tuple[set[str], float] | None:
    """The failing tests that are left out, and how far down the order the first failure is."""
    with undone(commit, f":(exclude,glob){TESTS}") as is_undone:
        taken = ranked(COPY, "select", "--changed") if is_undone else None
        if taken is None or not (failed := failing([*NEXTEST, "--retries=2"], COPY) - broken):
            return None
        order = ranked(COPY, "order") or []
    return failed - set(taken), (1 + min(map(order.index, failed))) / len(order)


def recent(count: int) -> list[str]:
    flags = ["--first-parent", "--min-parents=1", "--abbrev-commit", f"--max-count={count}"]
    return run(["git", "rev-list", *flags, "HEAD"], COPY).stdout.split()


def shares() -> None:
    suite, found = len(ranked(COPY, "order") or []), []
    for commit in recent(COMMITS):
        with undone(commit, ".") as is_undone:
            taken = ranked(COPY, "select", "--changed") if is_undone else None
        if taken is not None:
            found.append(len(taken) / suite)
            print(f"{commit}: {found[-1]:.0%} taken", flush=True)
    mean = f", mean {statistics.mean(found):.0%} taken" if found else ""
    print(f"{suite:,} tests; {len(found)} commits{mean}")


def faults() -> None:
    broken, firsts, misses = failing(NEXTEST, COPY), [], 0
    for commit in recent(COMMITS_FOR_FAULTS):
        if touches(commit, f":(glob){TESTS}") and (found := fault(commit, broken)):
            missed, first = found
            firsts.append(first)
            misses += bool(missed)
            print(f"{commit}: a fault, first met at {first:.1%}", *sorted(missed), flush=True)
        if len(firsts) == FAULTS:
            break
    mean = f", first met at {statistics.mean(firsts):.1%}" if firsts else ""
    print(f"{len(firsts)} faults, {misses} missed{mean}")
    sys.exit(misses > 0)


def main() -> None:
    parts = {"shares": shares, "faults": faults}
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(parts):
        raise SystemExit(__doc__)
    shutil.rmtree(COPY, ignore_errors=True)
    run(["git", "clone", Path(sys.argv[1]).resolve(), COPY])
    run(ours("collect"), COPY, codes=TESTS_MAY_FAIL)
    # A test that has left a fixed name in the temporary folder runs once more, whatever is edited.
    run(ours("run", "--changed", "--no-fail-fast"), COPY, codes=TESTS_MAY_FAIL)
    for name, part in parts.items():
        if name in (sys.argv[2:] or parts):
            part()


if __name__ == "__main__":
    main()
