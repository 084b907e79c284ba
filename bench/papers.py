"""The papers' greedy figures, from `import` and `select`. Usage: papers.py SUBJECTS_DIR"""

import csv
import gzip
import sys
from pathlib import Path

from common import WORK, covrel, import_subject, run


def select(store: Path, *flags: str) -> list[str]:
    command = [str(covrel()), "select", f"--store={store}", "--format=list", *flags]
    return run(command, WORK).stdout.splitlines()


def tests_to_last_fault(order: list[str], subject: Path) -> int:
    rank = {test: place for place, test in enumerate(order, start=1)}
    found: dict[str, int] = {}
    with gzip.open(subject / "faults.csv.gz", "rt") as faults:
        for row in csv.DictReader(faults):
            place = rank[f"{row['binary']} {row['test']}"]
            found[row["fault"]] = min(place, found.get(row["fault"], place))
    return max(found.values())


def main() -> None:
    for spectra in sorted(Path(sys.argv[1]).glob("sir-*/*.jsonl.gz")):
        store = import_subject(spectra)
        flags = ["--strategy=greedy-total", "--budget=100%"]
        orders = [select(store, *flags, f"--seed={seed}") for seed in range(10)]
        last = [tests_to_last_fault(order, spectra.parent) for order in orders]
        adequate = len(select(store, "--strategy=greedy-additional"))
        print(f"{store.stem}: last fault at {min(last)} to {max(last)}; adequate with {adequate}")


if __name__ == "__main__":
    main()
