"""`report` in every format, on ten times the tests and on ten times the modules.

A module is a file of 40 lines with a module of tests. Each test runs half of its own module, and a
quarter of the first one, which all share. With `collected`, the spectra come from a generated crate
with a test for each module, so they also have functions and regions.
"""

import json
import random
import sys
from pathlib import Path

from common import WORK, covrel, run
from scale import measure

FORMATS = "text json lcov cobertura codecov markdown html github gitlab source".split()  # noqa: SIM905
LINES, ROUNDS, LIMIT = 40, 5, 12


def imported(tests: int, modules: int) -> Path:
    """The manifest of a crate whose store was imported."""
    crate = new_crate(f"report-{tests}-{modules}", modules)
    generator, spectra = random.Random(0), crate / "spectra.jsonl"
    for module in range(modules):
        (crate / f"src/m{module}.rs").write_text(f"const _: u32 = {module};\n" * LINES)
    with spectra.open("w") as out:
        names = [f"src/m{m}.rs:{line + 1}" for m in range(modules) for line in range(LINES)]
        print(json.dumps({"covrel_spectra": 1, "entity": "line", "entities": names}), file=out)
        del names
        for test in range(tests):
            module = test % modules
            # No test runs a module's last lines.
            own = generator.sample(range(module * LINES, (module + 1) * LINES - 4), LINES // 2)
            covered = sorted({*own, *generator.sample(range(LINES), LINES // 4)})
            row = {"binary": "big", "test": f"m{module}::t{test}", "covered": covered}
            print(json.dumps({**row, "seconds": generator.uniform(0.01, 1)}), file=out)
    run([covrel(), "import", spectra], crate)
    return crate / "Cargo.toml"


def collected(modules: int) -> Path:
    """The manifest of a crate whose store was collected."""
    crate = new_crate(f"report-collected-{modules}", modules)
    for module in range(modules):
        (crate / f"src/m{module}.rs").write_text(
            "pub fn f(n: u32) -> u32 {\n    if n > 9 {\n        return 0;\n    }\n"
            "    if n == 8 {\n        unreachable!(); // LCOV_EXCL_LINE\n    }\n"
            "    if n > 5 { n } else { n + 1 }\n}\n"
            "#[test]\nfn t() {\n    f(crate::m0::f(1));\n}\n"
        )
    run([covrel(), "collect"], crate)
    return crate / "Cargo.toml"


def new_crate(name: str, modules: int) -> Path:
    crate = WORK / name
    (crate / "src").mkdir(parents=True, exist_ok=True)
    (crate / "Cargo.toml").write_text('[package]\nname = "big"\nedition = "2024"\n')
    (crate / "src/lib.rs").write_text("".join(f"pub mod m{m};\n" for m in range(modules)))
    return crate


def growth(what: str, manifests: list[Path]) -> bool:
    """Prints the least CPU time and peak memory of each size. Returns whether all are in bounds."""
    print(f"\n{what}")
    ratios = []
    for name in FORMATS:
        command = [str(covrel()), "report", f"--format={name}", f"--output={WORK / 'report.out'}"]
        rounds = [
            [measure([*command, f"--manifest-path={manifest}"])[1:] for manifest in manifests]
            for _ in range(ROUNDS)
        ]
        seconds, peak = ([min(one[size][at] for one in rounds) for size in (0, 1)] for at in (0, 1))
        ratios += [seconds[1] / seconds[0], peak[1] / peak[0]]
        print(
            f"{name:>10}: {seconds[0]:.2f} to {seconds[1]:.2f} s ({ratios[-2]:.1f} times), "
            f"{peak[0] / 1e6:.0f} to {peak[1] / 1e6:.0f} MB ({ratios[-1]:.1f} times)",
            flush=True,
        )
    return max(ratios) <= LIMIT


def main() -> None:
    if sys.argv[1:] == ["collected"]:
        results = [growth("400 to 4,000 modules and tests", [collected(400), collected(4000)])]
    else:
        small = imported(4000, 400)
        results = [
            growth("4,000 to 40,000 tests, 400 modules", [small, imported(40_000, 400)]),
            growth("400 to 4,000 modules, 4,000 tests", [small, imported(4000, 4000)]),
        ]
    if not all(results):
        raise SystemExit(f"a format grows more than {LIMIT} times")


if __name__ == "__main__":
    main()
