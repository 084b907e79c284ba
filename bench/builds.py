"""Skipped builds: what they save beside plain nextest, and whether they ever change a verdict."""

import argparse
import collections
import random
import re
import shutil
from pathlib import Path

import edits
from common import WORK, Command, commit, covered_lines, covrel, cpu_seconds, run
from edits import ENV

# These have several test binaries each.
CRATES = ["semver@1.0.28", "async-lock@3.5.0", "textwrap@0.16.4"]


def count_skipped(workspace: Path) -> int:
    return len(list(workspace.glob("target/covrel/build-*/debug/deps/*.skipped")))


def costs(
    clone: Path, comment: str | None, body: str | None, reverts: list[str], flags: list[str]
) -> None:
    """The edits add up, and are undone at the end."""
    ours: Command = [covrel(), "run", "--changed", "--no-fail-fast", *flags]
    plain: Command = ["cargo", "nextest", "run", "--no-fail-fast", *flags]

    def measure(edit: str) -> None:
        our_seconds = cpu_seconds(ours, clone, ENV, (0, 100))
        plain_seconds = cpu_seconds(plain, clone, ENV, (0, 100))
        print(
            f"{edit}: {our_seconds:.1f} s, {our_seconds / plain_seconds:.2f} of nextest's "
            f"{plain_seconds:.1f} s; {count_skipped(clone)} binaries skipped",
            flush=True,
        )

    if run(["git", "status", "--porcelain"], clone).stdout:
        raise SystemExit(f"{clone} has edits, which this would undo")
    run(ours, clone, ENV, (0, 100))
    run(["cargo", "nextest", "run", "--no-run", *flags], clone, ENV)
    try:
        if comment:
            (clone / comment).write_text("// A remark.\n" + (clone / comment).read_text())
            measure(f"a comment in {comment}")
        if body:
            file, name = body.split(":")
            start = rf"fn {name}\b[^{{]*\{{"
            text = re.sub(start, r"\g<0> core::hint::black_box(1);", (clone / file).read_text())
            (clone / file).write_text(text)
            measure(f"a statement in {body}")
        for revision in reverts:
            patch = WORK / "revert.patch"
            patch.write_text(run(["git", "show", revision, "--", "*src/*"], clone).stdout)
            run(["git", "apply", "--reverse", patch], clone)
            measure(f"the source of {revision} reverted")
    finally:
        run(["git", "checkout", "."], clone)


def oracle(spec: str, count: int) -> None:
    """After each edit, the selection with skips must be the selection after a whole build."""
    shutil.rmtree(WORK / "builds" / spec.split("@")[0], ignore_errors=True)
    crate = edits.workshop(spec, "builds")
    run(["cargo", "generate-lockfile"], crate)
    commit(crate)

    def select(epoch: int) -> tuple[int, set[str]]:
        # No binary is skipped that was built with other variables.
        command: Command = [covrel(), "select", "--changed", "--format=list"]
        ran = run(command, crate, {**ENV, "BENCH_EPOCH": str(epoch)}, (0, 101))
        return ran.returncode, set(ran.stdout.splitlines())

    run([covrel(), "collect", "--profile=patient"], crate, {**ENV, "BENCH_EPOCH": "0"}, (0, 100))
    by_kind = collections.defaultdict(list)
    for edit in edits.candidates(crate, covered_lines(crate)):
        by_kind[edit.kind].append(edit)
    kinds = ["body"] * 8 + sorted(set(by_kind) - {"data file"})
    chance = random.Random(0)
    tally = collections.Counter[str]()
    epoch = 0
    for _ in range(count):
        edit = chance.choice(by_kind[chance.choice(kinds)])
        with edits.applied(edit):
            code, taken = select(epoch)
            tally["with a skip"] += count_skipped(crate) > 0
            tally["that do not build"] += code != 0
            epoch += 1
            true_code, truly_taken = select(epoch)
        if code != true_code or taken != truly_taken:
            tally["that differ"] += 1
            print(f"{edit}: exit {code}, not {true_code}; {sorted(taken ^ truly_taken)}")
    summary = ", ".join(f"{number} {name}" for name, number in tally.items())
    print(f"{spec}: {count} edits, {summary}", flush=True)
    if tally["that differ"]:
        raise SystemExit("a skipped build has changed a verdict")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    cost = parts.add_parser("costs", help="edits to any workspace")
    cost.add_argument("--comment", help="a file of a library, to add a comment to")
    cost.add_argument("--body", help="FILE:FUNCTION, to add a statement to")
    cost.add_argument("--revert", action="append", default=[], help="a commit")
    cost.add_argument("clone", type=Path)
    cost.add_argument("flags", nargs=argparse.REMAINDER, help="cargo's")
    parts.add_parser("oracle").add_argument("--edits", type=int, default=20)
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    if options.part == "costs":
        costs(options.clone.resolve(), options.comment, options.body, options.revert, options.flags)
    else:
        for spec in CRATES:
            oracle(spec, options.edits)


if __name__ == "__main__":
    main()
