"""This release beside an earlier one, on pulldown-cmark: speed, size, and its store's migration."""

import argparse
import collections
import random
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

from common import CRATES, Command, covrel, median_seconds, run, unpack


def compare_costs(crate: Path, releases: dict[str, Path], rounds: int) -> None:
    for task in [["collect"], ["select", "--budget=10%"]]:
        commands: dict[str, Command] = {
            name: [binary, *task, f"--store=target/{name}.db"] for name, binary in releases.items()
        }
        seconds = median_seconds(commands, crate, rounds if task == ["collect"] else rounds * 5)
        ratio = seconds["now"] / seconds["earlier"]
        print(f"{task[0]}: {seconds['now']:.3f} s, {ratio:.2f} of {seconds['earlier']:.3f} s")
    earlier, now = ((crate / f"target/{name}.db").stat().st_size / 1e6 for name in releases)
    print(f"store: {now:.2f} MB, {now / earlier:.2f} of {earlier:.2f} MB")


def contents(binary: Path, store: Path, crate: Path, is_thorough: bool) -> list[str]:
    """All that a user can get out of a store."""
    tasks = [["export", "--entity=region"], ["order", "--format=list"]]
    if is_thorough:
        tasks += [["export", f"--entity={kind}"] for kind in ["function", "line"]]
        strategies = ["covrel", "operational", "greedy-additional", "fastest"]
        tasks += [["order", "--format=list", f"--strategy={name}"] for name in strategies]
    return [run([binary, *task, "--store", store], crate).stdout for task in tasks]


def format_of(store: Path) -> int:
    with closing(sqlite3.connect(store)) as connection:
        return int(connection.execute("PRAGMA user_version").fetchone()[0])


def migrate(crate: Path, earlier: Path, kills: int) -> None:
    original, store = crate / "target/earlier.db", crate / "target/migrated.db"
    journal = store.with_name(f"{store.name}-journal")

    def start() -> subprocess.Popen[bytes]:
        """Returns once the migration has begun to write."""
        journal.unlink(missing_ok=True)
        shutil.copy(original, store)
        command: Command = [covrel(), "export", "--entity=function", "--store", store]
        child = subprocess.Popen(command, cwd=crate, stdout=subprocess.DEVNULL)
        while not journal.exists() and child.poll() is None:
            time.sleep(0.0001)
        return child

    child, began = start(), time.monotonic()
    child.wait()
    seconds = time.monotonic() - began
    if format_of(store) == format_of(original):
        raise SystemExit("the store was not migrated")
    if contents(covrel(), store, crate, True) != contents(earlier, original, crate, True):
        raise SystemExit("the migrated store gives other spectra or another order")
    print("the migrated store gives the same spectra, and the same orders")

    expected, chance = contents(earlier, original, crate, False), random.Random(0)
    tally = collections.Counter[str]()
    while tally["kills"] < kills:
        child = start()
        time.sleep(chance.uniform(0, seconds))
        child.kill()
        if child.wait() == 0:
            continue
        tally["inside a transaction"] += journal.exists()
        if contents(covrel(), store, crate, False) != expected:
            raise SystemExit("a kill during the migration lost data")
        tally["kills"] += 1
    print(f"{kills} kills, {tally['inside a transaction']} inside a transaction: nothing was lost")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path, help="the binary of an earlier release")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--kills", type=int, default=50)
    options = parser.parse_args()
    crate, earlier = unpack(CRATES[-1]), options.earlier.resolve()
    for name in ["earlier", "now"]:
        (crate / f"target/{name}.db").unlink(missing_ok=True)
    compare_costs(crate, {"earlier": earlier, "now": covrel()}, options.rounds)
    migrate(crate, earlier, options.kills)


if __name__ == "__main__":
    main()
