"""Coverage of changed lines on real commits, beside diff-cover's over cargo-llvm-cov's lcov.

Usage: report_commits.py CLONE [COMMITS]

It works in a copy of the clone. From the newest back, it takes each commit that adds at least ten
lines to Rust files, builds, and has changed lines that either tool counts. The store is kept from
one commit to the next.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from common import WORK, covrel, install, llvm_tools, run
from crates import TESTS_MAY_FAIL, ours
from reports import counts, is_test_code

Line = tuple[str, int]
DIFF_COVER = WORK / "diff-cover/bin/diff-cover"
REPEATS = 4


def commits(clone: Path) -> Iterator[str]:
    log = ["git", "log", "--no-merges", "--format=%x00%h", "--numstat", "--", "*src/*.rs"]
    for entry in run(log, clone).stdout.split("\0")[1:]:
        commit, *files = filter(None, entry.splitlines())
        if sum(int(file.split()[0]) for file in files) >= 10:
            yield commit


def theirs(clone: Path) -> dict[Line, bool] | None:
    """Whether each changed line ran. None if the commit does not build."""
    lcov, result = clone / "target/theirs.info", clone / "target/theirs.json"
    measure = [
        "cargo",
        "llvm-cov",
        "nextest",
        "--ignore-run-fail",
        "--lcov",
        f"--output-path={lcov}",
    ]
    if run(measure, clone, llvm_tools(), range(256)).returncode:
        return None
    run([DIFF_COVER, lcov, "--compare-branch=HEAD~1", f"--format=json:{result}"], clone)
    return {
        (file, line): key == "covered_lines"
        for file, lines in json.loads(result.read_text())["src_stats"].items()
        for key in ("covered_lines", "violation_lines")
        for line in lines[key]
    }


def compare(clone: Path, commit: str, expected: dict[Line, bool]) -> set[str] | None:
    """The differences that test code does not explain. None if neither tool counts a line."""
    report = [str(covrel()), "report", "--since=HEAD~1"]
    changed = json.loads(run([*report, "--format=json"], clone).stdout)["changed"]
    measured = counts(run([*report, "--lcov", "--remap-path-prefix"], clone).stdout)
    missed = {
        (gap["path"], line)
        for gap in changed["missed"]
        for line in range(gap["first_line"], gap["last_line"] + 1)
    }
    in_tests = {
        (file, line)
        for file, line in expected
        if (file, line) not in measured and is_test_code(str(clone / file), line)
    }
    product = {line: ran for line, ran in expected.items() if line not in in_tests}
    differing = missed ^ {line for line, ran in product.items() if not ran}
    totals = {file["path"]: file["total"] for file in changed["files"]}
    files = {*totals, *(file for file, _ in product)}
    uneven = [f for f in files if totals.get(f, 0) != sum(file == f for file, _ in product)]
    found = {f"{file}:{line} ran for them: {product.get((file, line))}" for file, line in differing}
    found.update(uneven)
    print(
        f"{commit}: {changed['covered']} of {changed['total']}; diff-cover has "
        f"{sum(expected.values())} of {len(expected)}, {len(in_tests)} of them test code",
        *sorted(found),
        flush=True,
    )
    return found if expected or any(totals.values()) else None


def lasting(clone: Path, commit: str, found: set[str]) -> set[str]:
    """The differences that every new run repeats. Tests with random inputs make others."""
    for _ in range(REPEATS):
        if found and (expected := theirs(clone)):
            run(ours("collect"), clone, codes=TESTS_MAY_FAIL)
            found = found & (compare(clone, commit, expected) or set())
    return found


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    clone, due = WORK / "report-commits", int((sys.argv[2:] or ["20"])[0])
    install("cargo-llvm-cov@0.9.4")
    if not DIFF_COVER.exists():
        run([sys.executable, "-m", "venv", DIFF_COVER.parents[1]])
        run([DIFF_COVER.with_name("pip"), "install", "diff-cover==12.0.0"])
    shutil.rmtree(clone, ignore_errors=True)
    run(["git", "clone", Path(sys.argv[1]).resolve(), clone])
    (clone / "target").mkdir()
    compared, differences = 0, 0
    for commit in commits(clone):
        run(["git", "checkout", "--force", commit], clone)
        if (expected := theirs(clone)) is None:
            print(f"{commit}: does not build")
        elif (found := compare(clone, commit, expected)) is not None:
            compared, differences = compared + 1, differences + len(lasting(clone, commit, found))
        if compared == due:
            break
    print(f"{compared} commits with changed code, {differences} differences outside test code")
    if differences or compared < due:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
