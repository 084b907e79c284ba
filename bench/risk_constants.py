"""Choose `risk`'s constants without each subject in turn, and score the choice on that subject.

Usage: risk_constants.py SUBJECTS_DIR. Needs NumPy, which it installs if it is missing.

This is a second implementation of `risk`, with its constants open. A choice is scored by its
lateness over `operational`'s, times the same ratio of the mean position of a fault (1 - APFD).
"""

import csv
import gzip
import heapq
import itertools
import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from common import WORK, covrel, import_subject, run, spectra_of_tests
from libraries import need

np = need("numpy")
Array = Any

PROFILES = 8


class Constants(NamedTuple):
    size_power: float
    repeated: float
    turned: float
    bonus: float
    decay: int


SHIPPED = Constants(0.5, 2, 0.125, 2, 4)
GRID = [
    Constants(*values) for values in itertools.product([0, 0.5], [1, 2], [0, 0.125], [0, 2], [3, 4])
]


def lines(path: Path) -> list[str]:
    return gzip.decompress(path.read_bytes()).decode().splitlines()


class Subject:
    def __init__(self, spectra: Path) -> None:
        self.name = spectra.parent.name
        header, *rows = (json.loads(line) for line in lines(spectra))
        index = {(row["binary"], row["test"]): test for test, row in enumerate(rows)}
        counts = np.zeros((len(header["entities"]) + 2, len(rows)), np.int64)
        for test, row in enumerate(rows):
            counts[np.array(row["covered"], int) + 1, test] = row.get("counts", 1)

        # For each set of tests, how many features of each kind it has.
        own = counts[1:-1]
        lanes = [own >= 1, own >= 2, own >= 4, own >= 16, own > counts[:-2], own > counts[2:]]
        kinds: dict[bytes, list[int]] = {}
        for kind, lane in zip([0, 1, 1, 1, 2, 2], lanes, strict=True):
            for tests in lane[lane.any(axis=1)]:
                kinds.setdefault(tests.tobytes(), [0, 0, 0])[kind] += 1
        self.kinds = np.array(list(kinds.values()))
        self.has = np.array([np.frombuffer(tests, bool) for tests in kinds])
        self.features = [np.flatnonzero(column) for column in self.has.T]

        faults: dict[str, Array] = defaultdict(lambda: np.zeros(len(rows), bool))
        for row in csv.DictReader(lines(spectra.parent / "faults.csv.gz")):
            faults[row["fault"]][index[row["binary"], row["test"]]] = True
        self.reveals = np.array(list(faults.values()))

        flags = [
            f"--store={import_subject(spectra)}",
            f"--covrel-config={spectra.parent}/covrel.toml",
        ]
        listed = json.loads(run([covrel(), "order", "--format=json", *flags], WORK).stdout)["tests"]
        listed.sort(key=lambda row: index[row["binary"], row["test"]])
        partition = np.unique([row["partition"] for row in listed], return_inverse=True)[1]
        generator, sizes = np.random.default_rng(0), np.bincount(partition)
        usages = generator.random((PROFILES, len(sizes)))
        self.profiles = [(usage / usage.sum() / sizes)[partition] for usage in usages]
        self.reach = [self.has @ chance for chance in self.profiles]
        drawn = [
            (operational(u, partition, generator), c)
            for u, c in zip(usages, self.profiles, strict=True)
            for _ in range(30)
        ]
        self.baseline = np.mean([self.measure(order, chance) for order, chance in drawn], axis=0)

    def measure(self, order: Array, chance: Array) -> tuple[float, float]:
        """Lateness, and 1 - APFD."""
        found = self.reveals[:, order].argmax(axis=1) + 1
        mended = (self.reveals * found[:, None]).max(axis=0)
        return mended @ chance / chance[mended > 0].sum(), (found.mean() - 0.5) / len(chance)

    def order(self, constants: Constants, reach: Array) -> list[int]:
        """As far as the last fault."""
        ran, repeated, turned = self.kinds.T
        weights = [ran**constants.size_power, constants.repeated, constants.turned]
        weight = np.max(
            [w * (n > 0) for w, n in zip(weights, (ran, repeated, turned), strict=True)], axis=0
        )
        stakes, times = weight * reach, np.ones(len(weight))
        risks = stakes + weight * (ran > 0) * constants.bonus / len(self.features)
        queue = [(-np.inf, test) for test in range(len(self.features))]
        order, hidden = [], np.ones(len(self.reveals), bool)
        while hidden.any():
            test = -1
            while queue[0][1] != test:
                test = queue[0][1]
                features = self.features[test]
                heapq.heapreplace(queue, (-float(risks.take(features).sum()), test))
            order.append(heapq.heappop(queue)[1])
            times[features] += 1
            risks[features] = stakes[features] / times[features] ** constants.decay
            hidden &= ~self.reveals[:, test]
        return order

    def score(self, constants: Constants) -> Array:
        """Lateness and 1 - APFD over `operational`'s, then APFD."""
        pairs = zip(self.reach, self.profiles, strict=True)
        mean = np.mean([self.measure(self.order(constants, r), c) for r, c in pairs], axis=0)
        return np.append(mean / self.baseline, 1 - mean[1])


def operational(usage: Array, partition: Array, generator: Any) -> Array:
    """Each partition gives out its shuffled tests at the times of a Poisson process."""
    times = np.zeros(len(partition))
    for number, rate in enumerate(usage):
        tests = generator.permutation(np.flatnonzero(partition == number))
        times[tests] = generator.exponential(1 / rate, len(tests)).cumsum()
    return times.argsort()


def main() -> None:
    subjects = [Subject(path) for path in spectra_of_tests(Path(sys.argv[1]))]
    names = np.array([subject.name for subject in subjects])
    logs = np.log([[subject.score(constants) for constants in GRID] for subject in subjects])
    # Each program has one vote, however many kinds of entity it comes in.
    costs = {name: logs[names == name, :, :2].sum(axis=2).mean(axis=0) for name in np.unique(names)}
    total = np.sum(list(costs.values()), axis=0)
    chosen = {name: (total - costs[name]).argmin() for name in costs}
    for name, choice in chosen.items():
        print(f"without {name}: {GRID[choice]}")
    print(f"with all: {GRID[total.argmin()]}\nshipped: {SHIPPED}")
    held_out = np.array([logs[at, chosen[name]] for at, name in enumerate(names)])
    is_sir = np.char.startswith(names, "sir-")
    for label, figures in (("held out", held_out), ("shipped", logs[:, GRID.index(SHIPPED)])):
        for kind, rows in (("sir", is_sir), ("Rust", ~is_sir)):
            lateness, _, apfd = np.exp(figures[rows].mean(axis=0))
            print(f"{label}, {kind}: lateness {lateness:.3f}, APFD {apfd:.3f}")


if __name__ == "__main__":
    main()
