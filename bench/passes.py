"""What the log of passes costs: our own work after an edit, and the store after many commits."""

import argparse
import json
import random
import re
import shutil
import statistics
from pathlib import Path

from common import CRATES, WORK, Command, commit, covered_lines, covrel, cpu_seconds, run
from edits import ENV, harmless, workshop

ROUNDS = 5
TEST_START = re.compile(r"test\]\s*(?:async )?fn \w+\(\) \{")


def own_work(workspace: Path, test_file: Path, flags: list[str]) -> float:
    """Edit the first test of a file, and return what we take beyond cargo's build."""
    ours: Command = [covrel(), "run", "--changed", "--no-fail-fast", *flags]
    build: Command = ["cargo", "test", "--no-run", "--tests", *flags]
    run(build, workspace, ENV)
    # A test that fails is taken each time, and is no part of our own work.
    first = json.loads(run([*ours, "--format=json"], workspace, ENV, (0, 100)).stdout)
    if failed := [test["test"] for test in first["tests"] if test["outcome"] == "failed"]:
        ours = [*ours, "-E", " & ".join(f"not test(={name})" for name in failed)]
    idle = statistics.median(cpu_seconds(ours, workspace, ENV) for _ in range(ROUNDS))

    text = test_file.read_text()
    totals, builds = [], []
    try:
        for number in random.sample(range(1 << 30), ROUNDS):
            statement = f" core::hint::black_box({number});"
            test_file.write_text(TEST_START.sub(rf"\g<0>{statement}", text, count=1))
            totals.append(cpu_seconds(ours, workspace, ENV))
            builds.append(cpu_seconds(build, workspace, ENV))
    finally:
        test_file.write_text(text)
    total, built = statistics.median(totals), statistics.median(builds)
    print(
        f"{workspace.name}: no edit {idle:.2f} s; one test edited {total:.2f} s, "
        f"of which {total - built:.2f} s is beyond cargo's {built:.2f} s"
    )
    return total - built


def generate(binaries: int) -> Path:
    """A crate with ten tests in each of its test binaries."""
    crate = WORK / "passes" / f"binaries-{binaries}"
    shutil.rmtree(crate, ignore_errors=True)
    (crate / "src").mkdir(parents=True)
    (crate / "tests").mkdir()
    (crate / "Cargo.toml").write_text('[package]\nname = "many"\nedition = "2021"\n')
    functions = (f"pub fn add{n}(a: u32) -> u32 {{ a + {n} }}\n" for n in range(100))
    (crate / "src/lib.rs").write_text("".join(functions))
    for binary in range(binaries):
        calls = (f"many::add{(binary + n) % 100}(1)" for n in range(10))
        tests = (f"#[test]\nfn t{n}() {{ {call}; }}\n" for n, call in enumerate(calls))
        (crate / f"tests/b{binary}.rs").write_text("".join(tests))
    run(["cargo", "generate-lockfile"], crate)
    commit(crate)
    return crate


def scale() -> None:
    crates = [generate(20), generate(200)]
    small, large = (own_work(crate, crate / "tests/b0.rs", []) for crate in crates)
    print(f"ten times the tests and binaries take {large / small:.1f} times the work")


def history(commits: int) -> None:
    """Each commit changes a function that some tests run, for good."""
    shutil.rmtree(WORK / "passes-history", ignore_errors=True)
    crate = workshop(CRATES[0], "passes-history")
    run(["cargo", "generate-lockfile"], crate)
    commit(crate)
    store = crate / "target/covrel/store.db"
    verdict: Command = [covrel(), "select", "--changed"]

    def costs() -> tuple[int, float]:
        return store.stat().st_size, sum(cpu_seconds(verdict, crate, ENV) for _ in range(40)) / 40

    run([covrel(), "run", "--changed"], crate, ENV)
    first_size, first_seconds = costs()
    covered = covered_lines(crate)
    chance = random.Random(0)
    largest = first_size
    for _ in range(commits):
        edit = chance.choice(list(harmless(crate, covered)))
        text = edit.path.read_bytes()
        # The brace stays at the end of its line, so that the function can be drawn again.
        end = text.index(b"\n", edit.start + 1)
        line = b"\n core::hint::black_box(1);" + text[edit.start + 1 : end]
        edit.path.write_bytes(text[: edit.start] + line + text[end:])
        commit(crate)
        run([covrel(), "run", "--changed"], crate, ENV)
        largest = max(largest, store.stat().st_size)
    _, seconds = costs()
    print(
        f"over {commits} commits the store grows from {first_size / 1e3:.0f} kB to at most "
        f"{largest / first_size:.1f} times that, and the verdict takes "
        f"{seconds / first_seconds:.2f} times its first {first_seconds:.3f} s"
    )


def flips(count: int) -> None:
    """Flip one bit of a store at a time, in a byte that is not zero."""
    crate = workshop(CRATES[0], "passes-flips")
    run([covrel(), "collect"], crate, ENV)
    original = (crate / "target/covrel/store.db").read_bytes()
    store = crate / "target/flipped.db"
    tasks = [["select", "--changed", "--format=json"], ["export"], ["history", "--format=json"]]

    def answers(contents: bytes) -> list[str | None]:
        store.write_bytes(contents)
        ran = [run([covrel(), *task, "--store", store], crate, ENV, (0, 1)) for task in tasks]
        if unclear := [
            one.stderr for one in ran if one.returncode and store.name not in one.stderr
        ]:
            raise SystemExit(f"a refusal does not name the store: {unclear[0]}")
        return [None if one.returncode else one.stdout for one in ran]

    expected = answers(original)
    used = [position for position, byte in enumerate(original) if byte]
    chance = random.Random(0)
    refused = 0
    for _ in range(count):
        flipped = bytearray(original)
        position = chance.choice(used)
        flipped[position] ^= 1 << chance.randrange(8)
        given = answers(bytes(flipped))
        if any(one not in (None, right) for one, right in zip(given, expected, strict=True)):
            raise SystemExit(f"a flip in byte {position} gives another answer")
        refused += None in given
    print(f"{count} flips: {refused} were refused, and the rest gave the same answers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    edit = parts.add_parser("edit", help="edit one test of any workspace")
    edit.add_argument("clone", type=Path)
    edit.add_argument("file", help="a file of tests, from the workspace root")
    edit.add_argument("flags", nargs=argparse.REMAINDER, help="cargo's")
    parts.add_parser("scale", help="the same edit in a suite, and in one of ten times the size")
    parts.add_parser("history").add_argument("--commits", type=int, default=200)
    parts.add_parser("flips").add_argument("--count", type=int, default=1000)
    options = parser.parse_args()
    if options.part == "edit":
        clone = options.clone.resolve()
        own_work(clone, clone / options.file, options.flags)
    elif options.part == "scale":
        scale()
    elif options.part == "history":
        history(options.commits)
    else:
        flips(options.count)


if __name__ == "__main__":
    main()
