"""`select` on 10,000 and 100,000 synthetic tests, and `greedy-additional` against the textbook's.

Usage: scale.py [clustered|scattered] [STRATEGY...]

Each test executes about 1,000 of 500,000 entities, 200 of them from a shared core. The rest come in
runs, mostly from the test's own module (clustered), or one by one from anywhere (scattered).
"""

import json
import os
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from common import REPOSITORY, WORK, Command, covrel, run

ENTITIES, CORE, MODULES, RUN = 500_000, 250, 100, 10
COUNTS = [1, 1, 1, 1, 2, 3, 8, 40]


def spectra(shape: str, tests: int) -> Iterator[dict[int, int]]:
    """The count of each entity, for tests in order of name."""
    generator = random.Random(tests)
    for test in range(tests):
        size = generator.randrange(400, 1200)
        runs = [generator.randrange(CORE // RUN) for _ in range(40)]
        counts: dict[int, int] = {}
        if shape == "clustered":
            width = ENTITIES // RUN // MODULES
            home = test * MODULES // tests * width
            runs += generator.sample(range(home, home + width), size // RUN * 3 // 4)
            runs += generator.sample(range(ENTITIES // RUN), size // RUN // 4)
        else:
            anywhere = generator.choices(range(ENTITIES), k=size)
            counts.update(zip(anywhere, generator.choices(COUNTS, k=size), strict=True))
        for first, count in zip(runs, generator.choices(COUNTS, k=len(runs)), strict=True):
            counts.update(dict.fromkeys(range(first * RUN, (first + 1) * RUN), count))
        yield counts


def name(test: int, tests: int) -> str:
    return f"m{test * MODULES // tests:03}::t{test:06}"


def make_store(shape: str, tests: int) -> tuple[Path, int]:
    """A store, and how many pairs of a test and an entity it has."""
    store = WORK / f"scale-{shape}-{tests}.db"
    note, plain = store.with_suffix(".pairs"), store.with_suffix(".jsonl")
    if not note.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        names = [f"src/f{entity // 1000}.rs:{entity % 1000 + 1}" for entity in range(ENTITIES)]
        pairs = 0
        with plain.open("w") as out:
            print(json.dumps({"covrel_spectra": 1, "entity": "line", "entities": names}), file=out)
            for test, counts in enumerate(spectra(shape, tests)):
                row = {"covered": list(counts), "counts": list(counts.values())}
                print(json.dumps({"binary": "s", "test": name(test, tests), **row}), file=out)
                pairs += len(counts)
        store.unlink(missing_ok=True)
        run([covrel(), "import", plain, "--store", store], WORK)
        plain.unlink()
        note.write_text(str(pairs))
    return store, int(note.read_text())


def measure(command: Command, stdin: Path = Path(os.devnull)) -> tuple[list[str], float, int]:
    """The lines that a command prints, its seconds of CPU, and its peak memory in bytes."""
    with stdin.open() as source:
        child = subprocess.Popen(
            command, cwd=WORK, stdin=source, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
    assert child.stdout
    lines = child.stdout.read().decode().splitlines()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return lines, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit


def select(store: Path, strategy: str, budget: str) -> Command:
    flags = [f"--store={store}", f"--strategy={strategy}", f"--budget={budget}", "--format=list"]
    return [covrel(), "select", *flags]


def growth(shape: str, strategy: str) -> None:
    times = []
    for tests in (10_000, 100_000):
        store, pairs = make_store(shape, tests)
        _, seconds, peak = measure(select(store, strategy, "10%"))
        times.append(seconds)
        limit = 8 * pairs + 200e6
        print(
            f"{strategy}, {tests} tests: {seconds:.1f} s, {peak / 1e6:.0f} of {limit / 1e6:.0f} MB"
        )
    print(f"{strategy}: {times[1] / times[0]:.1f} times as long")


def against_textbook(shape: str, tests: int = 10_000) -> None:
    textbook, rows = WORK / "textbook-greedy", WORK / "textbook-rows.txt"
    source = REPOSITORY / "bench/textbook_greedy.rs"
    run(["rustc", "--edition=2024", "-Copt-level=3", "-o", textbook, source])
    rows.write_text("".join(" ".join(map(str, sorted(s))) + "\n" for s in spectra(shape, tests)))
    ours, our_seconds, _ = measure(select(make_store(shape, tests)[0], "greedy-additional", "100%"))
    theirs, seconds, _ = measure([textbook], rows)
    if ours != [f"s {name(int(test), tests)}" for test in theirs]:
        raise SystemExit("greedy-additional's order is not the textbook's")
    print(f"same order in {our_seconds:.2f} s as the textbook's in {seconds:.1f} s")
    print(f"greedy-additional: {seconds / our_seconds:.0f} times as fast")


def main() -> None:
    shape, strategies = (sys.argv[1:] or ["clustered"])[0], sys.argv[2:]
    for strategy in strategies or ["risk", "greedy-additional", "covrel"]:
        growth(shape, strategy)
    if not strategies:
        against_textbook(shape)


if __name__ == "__main__":
    main()
