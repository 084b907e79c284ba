"""Every strategy on subjects with known faults, by `evaluate`. Usage: strategies.py SUBJECTS_DIR"""

import gzip
import json
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from common import WORK, covrel, import_subject, run, spectra_of_tests

# For each strategy, its part of `evaluate`'s JSON.
Result = dict[str, Any]


def evaluate(store: Path, subject: Path, *flags: str) -> Result:
    faults = store.with_suffix(".csv")
    faults.write_bytes(gzip.decompress((subject / "faults.csv.gz").read_bytes()))
    command = [str(covrel()), "evaluate", f"--store={store}", f"--faults={faults}", *flags]
    report = json.loads(run([*command, "--format=json"], WORK).stdout)
    return {one["strategy"]: one for one in report["strategies"]}


def print_table(title: str, results: list[Result]) -> None:
    """Geometric means over subjects and entities."""
    print(f"\n{title}\n{'':18} lateness  last fault   APFD  APFDc  at 10%  adequate  wins")
    for name in results[0]:

        def mean(figure: Callable[[Any], float], name: str = name) -> float:
            return geometric_mean(figure(result[name]) for result in results)

        def ratio(key: str) -> float:
            return mean(lambda one: one[key]) / mean(lambda one: one[key], "operational")

        records = [result[name]["against_baseline"] for result in results]
        wins = [record["tests_to_last_fault"]["wins"] / 50 for record in records if record]
        print(
            f"{name:18} {ratio('lateness'):8.3f} {ratio('tests_to_last_fault'):11.3f}"
            f" {mean(lambda one: one['apfd']):6.4f}"
            f" {mean(lambda one: one['apfdc'] or float('nan')):6.3f}"
            f" {mean(lambda one: one['budgets'][2]['share']):7.1%}"
            f" {mean(lambda one: 1 - one['adequate']['reduction']):9.1%}"
            f" {sum(wins) / len(results):5.0%}"
        )


def main() -> None:
    groups: dict[str, list[Result]] = {}
    for spectra in spectra_of_tests(Path(sys.argv[1])):
        store, subject = import_subject(spectra), spectra.parent
        kind = "sir" if subject.name.startswith("sir-") else "Rust"
        config = f"--covrel-config={subject / 'covrel.toml'}"
        profiled = evaluate(store, subject, config, "--random-profiles=50")
        groups.setdefault(f"{kind}, 50 random profiles", []).append(profiled)
        groups.setdefault(f"{kind}, no profile", []).append(evaluate(store, subject))

        lateness = {name: one["lateness"] for name, one in profiled.items()}
        risk, baseline = lateness.pop("risk"), lateness["operational"]
        rival = min(lateness, key=lambda name: lateness[name])
        print(f"{store.stem}: risk {risk / baseline:.2f}, {rival} {lateness[rival] / baseline:.2f}")
    for title, results in sorted(groups.items()):
        print_table(title, results)


if __name__ == "__main__":
    main()
