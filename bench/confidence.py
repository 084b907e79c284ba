"""What `--confidence` catches, and what it costs.

Usage: confidence.py subjects SUBJECTS_DIR     each seeded fault as an edit of seven lines
       confidence.py mixed SUBJECTS_DIR        the same among ten harmless edits
       confidence.py scale                     choosing among 10,000 affected tests
       confidence.py regressions CLONE COMMITS [FLAG...]

`regressions` takes back the source half of each of a clone's last commits, and keeps its tests.
Flags go to cargo-covrel.
"""

import csv
import gzip
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

from common import WORK, covrel, import_subject, run, spectra_of_tests, timed_run
from scale import make_store, measure

TARGETS = ["0.95", "0.99"]
SEEDS = 5
# Plain `--changed` is timed for one fault in so many. It also runs whenever no test has failed.
SAMPLED = 4


def rust_subjects(folder: Path) -> list[tuple[str, Path, Path]]:
    """The name, store and fault matrix of each subject whose faults have places."""
    found = []
    for spectra in spectra_of_tests(folder):
        if not spectra.parent.name.startswith("sir-"):
            store = import_subject(spectra)
            faults = store.with_suffix(".csv")
            faults.write_bytes(gzip.decompress((spectra.parent / "faults.csv.gz").read_bytes()))
            found.append((spectra.parent.name, store, faults))
    return found


def subjects(folder: Path) -> None:
    known = rust_subjects(folder)
    for target in TARGETS:
        totals = [0, 0, 0, 0]
        for name, store, faults in known:
            counts = [0, 0, 0, 0]
            for seed in range(SEEDS):
                flags = [f"--store={store}", f"--faults={faults}", f"--confidence={target}"]
                flags += ["--strategy=random", "--baseline=random", "--repetitions=1"]
                flags += [f"--seed={seed}", "--format=json"]
                result = json.loads(run([covrel(), "evaluate", *flags], WORK).stdout)["confidence"]
                for at, key in enumerate(["caught", "faults", "tests_taken", "tests_affected"]):
                    counts[at] += result[key]
                    totals[at] += result[key]
            report(f"{target}, {name}", *counts)
        report(f"{target}, all", *totals)


def report(label: str, caught: int, faults: int, taken: int, affected: int) -> None:
    share = f"{taken / affected:.1%} of the tests that run them"
    print(f"{label}: {caught / faults:.1%} of {faults} faulty edits, with {share}", flush=True)


def selected(store: Path, edits: list[str], *flags: str) -> set[str]:
    edited = [f"--edited={edit}" for edit in edits]
    command = [str(covrel()), "select", f"--store={store}", "--format=list", *edited, *flags]
    return set(run(command, WORK).stdout.splitlines())


def mixed(folder: Path) -> None:
    generator = random.Random(0)

    def around(place: str) -> str:
        path, line = place.rsplit(":", 1)
        first = max(1, int(line) - generator.randrange(7))
        return f"{path}:{first}-{first + 6}"

    for name, store, faults in rust_subjects(folder):
        export = run([covrel(), "export", f"--store={store}"], WORK).stdout.splitlines()
        header, *rows = map(json.loads, export)
        covered = sorted({header["entities"][at] for row in rows for at in row["covered"]})
        failing: dict[str, set[str]] = {}
        for row in csv.DictReader(faults.open()):
            failing.setdefault(row["fault"], set()).add(f"{row['binary']} {row['test']}")
        caught = trials = taken = affected = 0
        for fault, tests in failing.items():
            edits = [around(place) for place in generator.sample(covered, 10)]
            edits.append(around(fault.split("#")[0]))
            reaching = selected(store, edits)
            chosen = selected(store, edits, "--confidence=0.95")
            trials += bool(tests & reaching)
            caught += bool(tests & chosen)
            taken += len(chosen)
            affected += len(reaching)
        report(name, caught, trials, taken, affected)


def scale() -> None:
    store, _ = make_store("clustered", 10_000)
    select = [str(covrel()), "select", f"--store={store}", "--format=list"]
    _, loading, _ = measure([*select, "--strategy=random", "--budget=1"])
    for edits in (1, 10):
        edited = [
            f"--edited=src/f0.rs:{25 * at + 1}-{25 * at + 250 // edits}" for at in range(edits)
        ]
        affected = len(measure([*select, *edited, "--strategy=random"])[0])
        for target in TARGETS:
            chosen, seconds, peak = measure([*select, *edited, f"--confidence={target}"])
            print(
                f"{edits} edits at {target}: {len(chosen)} of {affected} tests in {seconds:.2f} s "
                f"and {peak / 1e6:.0f} MB; `select --budget 1` takes {loading:.2f} s"
            )


def run_tests(clone: Path, flags: list[str]) -> tuple[float, int, set[str]]:
    """CPU seconds, the number of tests that ran or -1 if they do not build, and the failures."""
    command = [str(covrel()), "run", "--no-fail-fast", "--format=json", *flags]
    seconds, done = timed_run(command, clone, {}, range(256))
    output = done.stdout
    tests = json.loads(output)["tests"] if output else []
    failed = {f"{test['binary']} {test['test']}" for test in tests if test["outcome"] == "failed"}
    return seconds, len(tests) if output else -1, failed


def regressions(clone: Path, count: int, flags: list[str]) -> None:
    def git(*words: str) -> str:
        return run(["git", *words], clone).stdout

    run([covrel(), "collect", "--changed", *flags], clone, codes=(0, 100))
    broken = run_tests(clone, ["--changed", *flags])[2]
    store = clone / "target/covrel/store.db"
    saved = shutil.copy(store, WORK / "regressions.db")
    in_tests = ":(glob)**/tests/**"
    outcomes: list[bool] = []
    costs: list[tuple[float, float, int, int]] = []
    for commit in git("log", "--first-parent", f"-{count}", "--format=%h").split():
        patch = git("diff", f"{commit}~", commit, "--", "*.rs", ":(exclude,glob)**/tests/**")
        if not patch or not git("diff", "--name-only", f"{commit}~", commit, "--", in_tests):
            continue
        undo = ["git", "apply", "-R"]
        if subprocess.run(undo, cwd=clone, input=patch.encode(), capture_output=True).returncode:
            continue
        seconds, tests, failed = run_tests(clone, ["--confidence=0.95", *flags])
        is_caught = bool(failed - broken)
        is_sampled = len(outcomes) % SAMPLED == 0
        if tests >= 0 and (is_sampled or not is_caught):
            # Both sides must compile from the edited files on.
            shutil.copy(saved, store)
            for path in git("diff", "--name-only", "--diff-filter=d").splitlines():
                (clone / path).touch()
            all_seconds, all_tests, failed = run_tests(clone, ["--changed", *flags])
            if is_sampled and failed - broken:
                costs.append((seconds, all_seconds, tests, all_tests))
                print(f"  --changed: {all_tests} tests in {all_seconds:.0f} s")
        if failed - broken:
            outcomes.append(is_caught)
            verdict = "caught" if is_caught else f"MISSED {sorted(failed - broken)[:3]}"
            print(f"{commit} {verdict}: {tests} tests in {seconds:.0f} s", flush=True)
        shutil.copy(saved, store)
        git("checkout", "--quiet", ".")
        git("clean", "-fdq")
    seconds, all_seconds, taken, affected = map(sum, zip(*costs, strict=True))
    print(
        f"{sum(outcomes)} of {len(outcomes)} faults; beside --changed on {len(costs)}, "
        f"{taken / affected:.0%} of the tests and {seconds / all_seconds:.0%} of its CPU"
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["subjects", folder]:
            subjects(Path(folder))
        case ["mixed", folder]:
            mixed(Path(folder))
        case ["scale"]:
            scale()
        case ["regressions", clone, count, *flags]:
            regressions(Path(clone), int(count), flags)
        case _:
            raise SystemExit(__doc__)
