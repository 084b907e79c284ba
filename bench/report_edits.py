"""A fresh report after a small edit to pulldown-cmark, beside `cargo llvm-cov nextest`.

Each edit adds a statement to one function. The functions that tests run are put in order of how
many do, and those a tenth, half and nine tenths of the way up are taken. Both sides start from a
warm build, and their wall time includes building.
"""

import json
import re
import shutil
import time
from collections import Counter
from pathlib import Path

from common import CRATES, WORK, Command, commit, covrel, install, llvm_tools, run, unpack

SHARES = [0.1, 0.5, 0.9]


def functions(crate: Path) -> list[tuple[int, str, int]]:
    """Those that tests run and whose signature is one line: how many tests, the file, the line."""
    rows = map(
        json.loads, run([covrel(), "export", "--entity=function"], crate).stdout.splitlines()
    )
    names = next(rows)["entities"]
    found = []
    for function, tests in Counter(at for row in rows for at in row["covered"]).items():
        file, line, _ = names[function].split(":", 2)
        if re.search(r"\bfn .*\{$", (crate / file).read_text().splitlines()[int(line) - 1]):
            found.append((tests, file, int(line)))
    return sorted(found)


def seconds(command: Command, crate: Path) -> float:
    start = time.perf_counter()
    run(command, crate, llvm_tools())
    return time.perf_counter() - start


def main() -> None:
    install("cargo-llvm-cov@0.9.4")
    crate = WORK / "report-edits"
    shutil.rmtree(crate, ignore_errors=True)
    shutil.copytree(unpack(CRATES[-1]), crate, ignore=shutil.ignore_patterns("target", ".git"))
    commit(crate)
    ours: Command = [covrel(), "report", "--since=HEAD"]
    theirs: Command = ["cargo", "llvm-cov", "nextest"]
    for command in (ours, theirs):
        seconds(command, crate)
    ranked = functions(crate)
    for tests, file, line in (ranked[int(share * len(ranked))] for share in SHARES):
        # Edits pile up, so each stays on its function's line and moves no other.
        lines = (crate / file).read_text().splitlines(keepends=True)
        lines[line - 1] = lines[line - 1].rstrip() + " core::hint::black_box(0);\n"
        (crate / file).write_text("".join(lines))
        own, other = seconds(ours, crate), seconds(theirs, crate)
        print(
            f"{file}:{line}, run by {tests} tests: {own:.1f} s against {other:.1f} s, "
            f"{own / other:.2f} of the time",
            flush=True,
        )


if __name__ == "__main__":
    main()
