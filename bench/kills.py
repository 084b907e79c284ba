"""Kill commands at random moments: the store must be whole, and no child may live on."""

import collections
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from common import CRATES, covrel, run, unpack

MARK = "COVREL_BENCH_KILLED"
KILLS: dict[str, Callable[[int], None]] = {
    "SIGKILL": lambda pid: os.kill(pid, signal.SIGKILL),
    "SIGKILL to the group": lambda pid: os.killpg(pid, signal.SIGKILL),
    "Ctrl-C": lambda pid: os.killpg(pid, signal.SIGINT),
}
COMMANDS = [["collect"], ["run"], ["import", "target/many.jsonl"], ["merge", "target/many.db"]]


def survivors() -> list[str]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if f"{MARK}={os.getpid()}\0".encode() in (process / "environ").read_bytes():
                found.append((process / "cmdline").read_text())
        except OSError:
            continue
    return found


class Subject:
    def __init__(self) -> None:
        self.crate = unpack(CRATES[0])
        self.store = self.crate / "target/covrel/store.db"
        self.journal = self.store.with_name("store.db-journal")
        run([covrel(), "collect", "-E", "test(parse)"], self.crate)
        shutil.copy(self.store, self.crate / "target/old.db")
        rows: list[object] = [{"covrel_spectra": 1, "entity": "line", "entities": ["a.rs:1"]}]
        rows += [{"binary": "a", "test": f"t{n}", "covered": [0]} for n in range(60_000)]
        (self.crate / "target/many.jsonl").write_text("\n".join(map(json.dumps, rows)))
        run([covrel(), "import", "target/many.jsonl", "--store=target/many.db"], self.crate)

    def contents(self) -> list[dict[str, object]]:
        rows = map(json.loads, run([covrel(), "export"], self.crate).stdout.splitlines())
        return [{**row, "seconds": None} for row in rows]

    def reset(self, rebuild: bool) -> None:
        shutil.copy(self.crate / "target/old.db", self.store)
        if rebuild:
            (self.crate / "src/lib.rs").touch()

    def start(self, command: list[str]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [covrel(), *command],
            cwd=self.crate,
            env={**os.environ, MARK: str(os.getpid())},
            process_group=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )


def main() -> None:
    subject, chance = Subject(), random.Random(0)
    old, cases = subject.contents(), []
    for command, rebuild in [(c, False) for c in COMMANDS] + [(c, True) for c in COMMANDS[:2]]:
        for _ in range(2):
            subject.reset(rebuild)
            started = time.monotonic()
            run([covrel(), *command], subject.crate)
        cases.append((command, rebuild, time.monotonic() - started, subject.contents()))

    tally, slowest = collections.Counter[str](), 0.0
    while tally["kills"] < (int(sys.argv[1]) if sys.argv[1:] else 100):
        (command, rebuild, seconds, new), how = chance.choice(cases), chance.choice(list(KILLS))
        subject.reset(rebuild)
        child = subject.start(command)
        time.sleep(chance.uniform(0, seconds))
        KILLS[how](child.pid)
        if child.wait() == 0:
            continue
        ended = time.monotonic()
        while left := survivors():
            if time.monotonic() - ended > 5:
                raise SystemExit(f"after {how} of {command}, these live on: {left}")
        slowest = max(slowest, time.monotonic() - ended)
        tally["inside a transaction"] += subject.journal.exists()
        held = subject.contents()
        if held not in (old, new):
            raise SystemExit(f"after {how} of {command}, the store holds neither old nor new")
        strays = [p for p in subject.crate.rglob("*.profraw") if "target" not in p.parts]
        if strays:
            raise SystemExit(f"after {how} of {command}, profiles are left: {strays}")
        tally.update(["kills", how, command[0], "old data" if held == old else "new data"])
    run([covrel(), "collect"], subject.crate)
    print(", ".join(f"{name}: {count}" for name, count in sorted(tally.items())))
    print(f"nothing was lost; the last child ended within {slowest:.2f} s")


if __name__ == "__main__":
    main()
