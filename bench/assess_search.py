"""The genetic search on testdata/plant, with the chosen inputs checked again by SciPy."""

import csv
import itertools
import json
import math
import shutil
import sys
from pathlib import Path
from typing import Any

from common import REPOSITORY, WORK, covrel, run
from libraries import need

stats = need("scipy.stats")

LAWS = {
    "load": stats.randint(0, 1000),
    "queue": stats.poisson(40),
    "heat": stats.norm(60, 15),
    "pressure": stats.gamma(4, scale=2.5),
}
# Anderson-Darling's critical value at 0.1, for a distribution that is given in full.
CRITICAL = 1.933


def plant() -> Path:
    crate = WORK / "plant"
    shutil.copytree(REPOSITORY / "testdata/plant", crate, dirs_exist_ok=True)
    (crate / "Cargo_test.toml").replace(crate / "Cargo.toml")
    return crate


def chi_squared(values: list[float], name: str) -> Any:
    """With the bins that docs/assess.md describes."""
    law, n = LAWS[name], len(values)
    bins = min(int(2 * n**0.4), 100)
    cuts = [float(law.ppf(k / bins + 1e-15)) for k in range(1, bins)]
    if name in ("load", "queue"):
        cuts = [cut + step for cut in cuts for step in (-1, 0)]
    edges, below = [-math.inf], 0.0
    for cut in cuts:
        if n * (law.cdf(cut) - below) >= 5 and n * law.sf(cut) >= 5:
            edges.append(cut)
            below = law.cdf(cut)
    edges.append(math.inf)
    drawn = stats.ecdf(values).cdf.evaluate(edges)
    stated = law.cdf(edges)
    return stats.chisquare(n * (drawn[1:] - drawn[:-1]), n * (stated[1:] - stated[:-1])).pvalue


def scipy_passes(path: Path) -> list[bool]:
    with path.open() as file:
        rows = list(csv.DictReader(file))
    columns = {name: [float(row[name]) for row in rows] for name in LAWS}
    n = len(rows)
    p_values = [chi_squared(values, name) for name, values in columns.items()]
    passes = []
    for name in ("heat", "pressure"):
        p_values.append(stats.kstest(columns[name], LAWS[name].cdf).pvalue)
        ordered = sorted(columns[name])
        logs = LAWS[name].logcdf(ordered) + LAWS[name].logsf(ordered)[::-1]
        passes.append(-n - sum((2 * i + 1) * log for i, log in enumerate(logs)) / n <= CRITICAL)
    for values, lag in itertools.product(columns.values(), (1, 2, 3)):
        p_values.append(stats.pearsonr(values[:-lag], values[lag:]).pvalue)
    for x, y in itertools.combinations(columns.values(), 2):
        tenths = [(stats.rankdata(values) - 1) * 10 // n for values in (x, y)]
        table = stats.contingency.crosstab(*tenths).count
        tests = [stats.pearsonr(x, y), stats.spearmanr(x, y), stats.chi2_contingency(table)]
        p_values += [test.pvalue for test in tests]
    return passes + [p_value >= 0.1 for p_value in p_values]


def main() -> None:
    crate = plant()
    seeds = int(sys.argv[1]) if sys.argv[1:] else 5
    for samples, seed in itertools.product((10_000, 50_000), range(seeds)):
        flags = [f"--samples={samples}", f"--seed={seed}", "--format=json", "--inputs=inputs.csv"]
        found = json.loads(run([covrel(), "assess", *flags], crate).stdout)
        ours, theirs = (
            [test["passed"] for test in found["tests"]],
            scipy_passes(crate / "inputs.csv"),
        )
        print(
            f"{samples} samples, seed {seed}: of {found['pairs_total']} pairs,",
            f"the best random set covers {found['generations'][0]['pairs_most']}",
            f"and the search {found['pairs_covered']};",
            f"tests passed: {sum(ours)} of {len(ours)}, by SciPy {sum(theirs)} of {len(theirs)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
