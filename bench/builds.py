"""What skipped builds save, beside plain nextest after the same edit."""

import argparse
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from common import WORK, Command, commit, covrel, cpu_seconds, run

ENDINGS = (0, 100)


class Pair:
    """Our command and plain nextest's, in one workspace."""

    def __init__(self, workspace: Path, flags: list[str]) -> None:
        self.workspace = workspace
        self.ours: Command = [covrel(), "run", "--changed", *flags]
        self.plain: Command = ["cargo", "nextest", "run", *flags]
        self.env = {"CARGO_PROFILE_DEV_DEBUG": "0", "CARGO_PROFILE_TEST_DEBUG": "0"}
        if run(["git", "status", "--porcelain"], workspace).stdout:
            raise SystemExit(f"{workspace} has edits, which this would undo")

    def warm(self) -> None:
        self.cpu(self.ours)
        run([*self.plain, "--no-run"], self.workspace, self.env)

    def cpu(self, command: Command) -> float:
        return cpu_seconds([*command, "--no-fail-fast"], self.workspace, self.env, ENDINGS)

    def compare(self, edit: str) -> None:
        ours = self.cpu(self.ours)
        log = (self.workspace / "target/covrel/debug.log").read_text()
        plain = self.cpu(self.plain)
        print(f"{edit}: {ours:.1f} s, {ours / plain:.2f} of nextest's {plain:.1f} s", flush=True)
        print(f"  {proofs(log)}", flush=True)

    def seconds_to_failure(self, command: Command) -> float:
        settings = [f"{name}={value}" for name, value in self.env.items()]
        started, found = time.perf_counter(), None
        with subprocess.Popen(
            ["env", *settings, *command], cwd=self.workspace, stderr=subprocess.PIPE, text=True
        ) as child:
            for line in child.stderr or []:
                if found is None and " FAIL [" in line:
                    found = time.perf_counter() - started
        if found is None:
            raise SystemExit(f"no test fails under {command}")
        return found

    def insert(self, place: str, statement: str) -> None:
        """Put a statement at the start of each function that FILE:FUNCTION names."""
        file, name = place.split(":")
        text = (self.workspace / file).read_text()
        start = rf"(?m)^\s*(?:pub\S* )?(?:async )?fn {name}\b[^{{]*\{{"
        (self.workspace / file).write_text(re.sub(start, rf"\g<0> {statement}", text))


def proofs(debug_log: str) -> dict[str, int]:
    """How many test binaries each proof has decided in the last command."""
    last = dict(re.findall(r"(?m)binary (\S+): (.*)$", debug_log.split("cargo-covrel ")[-1]))
    return {proof: list(last.values()).count(proof) for proof in sorted(set(last.values()))}


def costs(options: argparse.Namespace) -> None:
    """The edits add up, and are undone at the end."""
    clone = options.clone.resolve()
    pair = Pair(clone, options.flags)
    pair.warm()
    try:
        if options.comment:
            file = clone / options.comment
            file.write_text("// A remark.\n" + file.read_text())
            pair.compare(f"a comment in {options.comment}")
        for revision in options.revert:
            patch = WORK / "revert.patch"
            patch.write_text(run(["git", "show", revision, "--", "*src/*"], clone).stdout)
            run(["git", "apply", "--reverse", patch], clone)
            pair.compare(f"the source of {revision} reverted")
        if options.fault:
            pair.insert(options.fault, "assert!(core::hint::black_box(false));")
            ours, plain = map(pair.seconds_to_failure, [pair.ours, pair.plain])
            print(f"first failure: {ours:.1f} s, {ours / plain:.2f} of nextest's {plain:.1f} s")
    finally:
        run(["git", "checkout", "."], clone)


def cold(options: argparse.Namespace) -> None:
    """A job that has the store and no target directory, beside a job that has neither."""
    clone = options.clone.resolve()
    pair = Pair(clone, options.flags)
    pair.cpu(pair.ours)
    store = (clone / "target/covrel/store.db").read_bytes()
    shutil.rmtree(clone / "target")
    (clone / "target/covrel").mkdir(parents=True)
    (clone / "target/covrel/store.db").write_bytes(store)
    try:
        pair.insert(options.body, "core::hint::black_box(1);")
        pair.compare(f"a statement in {options.body}, with no target directory")
    finally:
        run(["git", "checkout", "."], clone)


def generated(binaries: int = 60, rounds: int = 5) -> None:
    """Each small test binary runs a generic function of its own."""
    crate = WORK / "builds/generated"
    shutil.rmtree(crate, ignore_errors=True)
    (crate / "src").mkdir(parents=True)
    (crate / "tests").mkdir()
    (crate / "Cargo.toml").write_text('[package]\nname = "many"\nedition = "2021"\n')
    function = "pub fn pick{0}<T: Ord>(a: T, b: T) -> T {{ a.max(b) }}\n"
    (crate / "src/lib.rs").write_text("".join(map(function.format, range(binaries))))
    for number in range(binaries):
        test = f"#[test]\nfn picks() {{ assert_eq!(many::pick{number}(1, 2), 2); }}\n"
        (crate / f"tests/t{number}.rs").write_text(test)
    run(["cargo", "generate-lockfile"], crate)
    commit(crate)
    pair = Pair(crate, [])
    pair.warm()
    for edit, place, plain in [
        ("a generic body", "src/lib.rs:pick0", pair.plain),
        ("one test, beside its binary alone", "tests/t0.rs:picks", [*pair.plain, "--test=t0"]),
    ]:
        times = []
        for number in range(rounds):
            pair.insert(place, f"core::hint::black_box({number});")
            times.append((pair.cpu(pair.ours), pair.cpu(plain)))
        ours, theirs = map(statistics.median, zip(*times, strict=True))
        print(f"{edit}: {ours:.2f} s, {ours / theirs:.2f} of nextest's {theirs:.2f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    warm = parts.add_parser("costs", help="edits to any workspace")
    warm.add_argument("--comment", help="a file of a library, to add a comment to")
    warm.add_argument("--revert", action="append", default=[], help="a commit")
    warm.add_argument("--fault", help="FILE:FUNCTION, to make panic")
    fresh = parts.add_parser("cold", help="one edit to any workspace; removes its target directory")
    fresh.add_argument("body", help="FILE:FUNCTION, to add a statement to")
    for part in [warm, fresh]:
        part.add_argument("clone", type=Path)
        part.add_argument("flags", nargs=argparse.REMAINDER, help="cargo's")
    parts.add_parser("generated")
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    if options.part == "generated":
        generated()
    else:
        (costs if options.part == "costs" else cold)(options)


if __name__ == "__main__":
    main()
