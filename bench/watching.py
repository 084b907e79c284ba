"""`watch`: how soon the first result follows a save, and what an hour's saves do to it."""

import argparse
import json
import queue
import random
import re
import statistics
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import edits
from common import CRATES, Command, covered_lines, covrel, run, unpack

RESULT = r"^ +(PASS|FAIL) \["
BUILT = r"^ +Finished .* in ([\d.]+)s"
# One every ten seconds. They come quicker here, so that more meet a build or a run.
SAVES = 360


class Follower:
    """A running command's lines, each with the time at which it came."""

    def __init__(self, command: Command, crate: Path) -> None:
        pipe = subprocess.PIPE
        self.child = subprocess.Popen(command, cwd=crate, stdin=pipe, stderr=pipe, text=True)
        self.lines = queue.Queue[tuple[float, str]]()
        self.last = ""
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        for line in self.child.stderr or []:
            self.lines.put((time.perf_counter(), line))
            self.last = line

    def until(self, pattern: str) -> tuple[float, re.Match[str]]:
        while True:
            when, line = self.lines.get(timeout=600)
            if found := re.search(pattern, line):
                return when, found

    def settle(self) -> None:
        """Waits until it has been idle for two seconds."""
        while True:
            count = self.lines.qsize()
            time.sleep(2)
            if "Watching" in self.last and count == self.lines.qsize():
                return


@contextmanager
def watching(crate: Path) -> Iterator[Follower]:
    watch = Follower([covrel(), "watch", "--no-fail-fast"], crate)
    try:
        watch.until("Watching")
        yield watch
    finally:
        watch.child.terminate()
        watch.child.wait()


def first_result(follower: Follower, start: float) -> tuple[float, float]:
    """The seconds until then, and those of them that cargo says that it built for."""
    built = float(follower.until(BUILT)[1][1])
    return follower.until(RESULT)[0] - start, built


def latency() -> None:
    crate = unpack(CRATES[-1])
    run([covrel(), "collect"], crate)
    chosen = random.Random(0).sample(list(edits.harmless(crate, covered_lines(crate))), 5)
    ours, theirs = [], []
    with watching(crate) as watch:
        for edit in chosen:
            with edits.applied(edit):
                ours.append(first_result(watch, time.perf_counter()))
                watch.until("Watching")
            watch.until("Watching")
    for edit in chosen:
        run(["cargo", "nextest", "list"], crate)
        with edits.applied(edit):
            start, plain = time.perf_counter(), Follower(["cargo", "nextest", "run"], crate)
            theirs.append(first_result(plain, start))
            plain.child.wait()
    run([covrel(), "run", "--changed"], crate)
    for name, times in [("watch", ours), ("nextest", theirs)]:
        whole, rest = (
            statistics.median(x) for x in zip(*((a, a - b) for a, b in times), strict=True)
        )
        print(f"{name}: median {whole:.2f} s, of which {rest:.2f} s outside cargo's build")


def soak() -> None:
    crate, chance = edits.workshop(CRATES[0], "watching"), random.Random(0)
    run([covrel(), "collect", "--profile=patient"], crate)
    covered = covered_lines(crate)
    possible = [edit for edit in edits.candidates(crate, covered) if edit.kind == "body"]
    possible += edits.harmless(crate, covered)
    originals = {edit.path: edit.path.read_bytes() for edit in possible}
    moments, store = Counter[str](), crate / "target/covrel/store.db"
    with watching(crate) as watch:
        previous = possible[0].path
        for number in range(1, SAVES + 1):
            edit, line = chance.choice(possible), watch.last
            is_building = re.search("Changed|Building|Compiling|Finished", line)
            moments["idle" if "Watching" in line else "build" if is_building else "run"] += 1
            previous.write_bytes(originals[previous])
            text, draft = originals[edit.path], crate / "target/draft"
            draft.write_bytes(text[: edit.start] + edit.text.encode("latin-1") + text[edit.end :])
            previous = draft.replace(edit.path)
            time.sleep(chance.uniform(0, 2.5))
            if number % (SAVES // 6) == 0:
                watch.settle()
                check(crate)
                status = Path(f"/proc/{watch.child.pid}/status").read_text()
                memory = int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1e3
                size = store.stat().st_size / 1e6
                print(f"{number} saves: {memory:.0f} MB of memory, store {size:.2f} MB", flush=True)
    print(f"saves came at these moments: {dict(moments)}")


def check(crate: Path) -> None:
    """The tests that have last failed for `watch` are those that fail for nextest."""
    plain = run(["cargo", "nextest", "run", "--no-fail-fast"], crate, codes=(0, 100, 101))
    if plain.returncode == 101:
        print("this save does not build")
        return
    theirs = set(re.findall(r"(?:FAIL|TIMEOUT|SIG\w+) \[.*?\] \(.*?\) (.*)", plain.stderr))
    history = json.loads(run([covrel(), "history", "--format=json"], crate).stdout)
    ours = {f"{own['binary']} {own['test']}" for own in history["failing"]}
    if ours != theirs:
        raise SystemExit(f"watch and nextest differ on {ours ^ theirs}")
    print(f"{len(ours)} tests fail, as for nextest")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["latency", "soak"])
    {"latency": latency, "soak": soak}[parser.parse_args().part]()


if __name__ == "__main__":
    main()
