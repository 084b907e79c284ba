"""From saving an edit to the end of `run --changed`, beside `cargo nextest run`.

Each edit adds a harmless statement to a function that a test runs, drawn with a fixed seed.
"""

import argparse
import random
import re
import statistics
import time
from pathlib import Path

from common import CRATES, Command, covered_lines, covrel, run, unpack
from edits import applied, harmless

# The same build as ours, by cargo alone.
INSTRUMENTED = {
    "RUSTFLAGS": "-Cinstrument-coverage",
    "CARGO_TARGET_DIR": "target/instrumented",
    "LLVM_PROFILE_FILE": "/dev/null",
}
LIST: Command = ["cargo", "nextest", "list", "--list-type=binaries-only"]


def timed(command: Command, clone: Path, env: dict[str, str] | None = None) -> tuple[float, str]:
    start = time.perf_counter()
    log = run(command, clone, env, codes=(0, 100)).stderr
    return time.perf_counter() - start, log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, nargs="?", help="any workspace; or pulldown-cmark")
    parser.add_argument("--edits", type=int, default=9)
    options = parser.parse_args()
    clone = options.clone or unpack(CRATES[-1])
    ours: Command = [covrel(), "run", "--changed", "--no-fail-fast"]
    theirs: Command = ["cargo", "nextest", "run", "--no-fail-fast"]
    for command, env in [(ours, None), (LIST, None), (LIST, INSTRUMENTED)]:
        timed(command, clone, env)

    ratios, shares = [], []
    possible = list(harmless(clone, covered_lines(clone)))
    for edit in random.Random(0).sample(possible, options.edits):
        with applied(edit):
            plain, log = timed(theirs, clone)
            tests = float(re.findall(r"Summary \[ *([\d.]+)s", log)[0])
            taken, log = timed(ours, clone)
            timed(LIST, clone, INSTRUMENTED)
        # The edit is taken back, which is one more, and the next starts from a fresh store.
        build = timed(LIST, clone, INSTRUMENTED)[0]
        analysis = timed([covrel(), "select", "--changed"], clone)[0] - build
        timed(ours, clone), timed(LIST, clone)
        ratios.append(taken / plain)
        shares.append(analysis / (build / 10 + 0.2))
        ran = re.findall(r"(\d+) tests? run", log) or ["0"]
        print(
            f"{edit.path.relative_to(clone)}: {ran[0]} tests, {taken:.1f} s, {ratios[-1]:.2f} of "
            f"{plain:.1f} s, of which tests {tests:.1f} s; analysis {analysis:.2f} s beside "
            f"a build of {build:.1f} s",
            flush=True,
        )
    print(f"of nextest: median {statistics.median(ratios):.2f}, at most {max(ratios):.2f}")
    print(f"analysis, of a tenth of the build and 0.2 s: median {statistics.median(shares):.2f}")


if __name__ == "__main__":
    main()
