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
from typing import NamedTuple

from common import CRATES, covrel, run, unpack

MARK = "COVREL_BENCH_KILLED"
KILLS: dict[str, Callable[[int], None]] = {
    "SIGKILL": lambda pid: os.kill(pid, signal.SIGKILL),
    "SIGKILL to the group": lambda pid: os.killpg(pid, signal.SIGKILL),
    "Ctrl-C": lambda pid: os.killpg(pid, signal.SIGINT),
}
COMMANDS = [["collect"], ["run"], ["import", "target/many.jsonl"], ["merge", "target/many.db"]]


class Case(NamedTuple):
    """A command, and what it does when it is left alone."""

    command: list[str]
    rebuild: bool
    seconds: float
    seconds_writing: float
    contents: list[dict[str, object]]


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
        self.journal.unlink(missing_ok=True)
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

    def wait_for_write(self, child: subprocess.Popen[bytes]) -> None:
        while not self.journal.exists() and child.poll() is None:
            time.sleep(0.0002)

    def rehearse(self, command: list[str], rebuild: bool) -> Case:
        self.reset(rebuild)
        run([covrel(), *command], self.crate)
        self.reset(rebuild)
        started, child = time.monotonic(), self.start(command)
        self.wait_for_write(child)
        writing = time.monotonic()
        if child.wait() != 0:
            raise SystemExit(f"{command} exited with {child.returncode} though it was left alone")
        ended = time.monotonic()
        return Case(command, rebuild, ended - started, ended - writing, self.contents())


def kill(subject: Subject, cases: list[Case], kills: int, while_writing: bool) -> None:
    subject.reset(rebuild=False)
    old, chance = subject.contents(), random.Random(0)
    tally, slowest = collections.Counter[str](), 0.0
    while tally["kills"] < kills:
        case, how = chance.choice(cases), chance.choice(list(KILLS))
        subject.reset(case.rebuild)
        child = subject.start(case.command)
        if while_writing:
            subject.wait_for_write(child)
        time.sleep(chance.uniform(0, case.seconds_writing if while_writing else case.seconds))
        if child.poll() is None:
            KILLS[how](child.pid)
        if child.wait() == 0:
            continue
        ended, after = time.monotonic(), f"after {how} of {case.command}"
        while left := survivors():
            if time.monotonic() - ended > 5:
                raise SystemExit(f"{after}, these live on: {left}")
        slowest = max(slowest, time.monotonic() - ended)
        tally["inside a transaction"] += subject.journal.exists()
        held = subject.contents()
        if held not in (old, case.contents):
            raise SystemExit(f"{after}, the store holds neither old nor new")
        if strays := [p for p in subject.crate.rglob("*.profraw") if "target" not in p.parts]:
            raise SystemExit(f"{after}, profiles are left: {strays}")
        tally.update(["kills", how, case.command[0], "old data" if held == old else "new data"])
    run([covrel(), "collect"], subject.crate)
    print("From the start of the write:" if while_writing else "At any moment:")
    print(", ".join(f"{name}: {count}" for name, count in sorted(tally.items())))
    print(f"nothing was lost; the last child ended within {slowest:.2f} s")


def main() -> None:
    # A shell has its background jobs ignore Ctrl-C, and their children would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    subject, kills = Subject(), int(sys.argv[1]) if sys.argv[1:] else 100
    cases = [subject.rehearse(command, rebuild=False) for command in COMMANDS]
    rebuilding = [subject.rehearse(command, rebuild=True) for command in COMMANDS[:2]]
    kill(subject, cases + rebuilding, kills, while_writing=False)
    # Few of those land in the moment in which data could be lost.
    kill(subject, cases, kills, while_writing=True)


if __name__ == "__main__":
    main()
