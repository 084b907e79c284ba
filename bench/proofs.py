"""The cheap proofs beside a whole build, which is their oracle: both must take the same tests."""

import argparse
import collections
import random
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import edits
from builds import proofs
from common import WORK, Command, commit, covered_lines, covrel, run
from edits import ENV, Edit

# These have several test binaries each.
CRATES = [
    "semver@1.0.28",
    "async-lock@3.5.0",
    "bytes@1.10.1",
    "slab@0.4.9",
    "fastrand@2.3.0",
    "arrayvec@0.7.6",
]
# No witness holds under other settings of cargo's, and this one changes no code.
WHOLE_BUILD = {"CARGO_BUILD_JOBS": "2"}
BUILD_FAILED = 101


class Oracle:
    def __init__(self, workspace: Path, flags: list[str]) -> None:
        self.workspace, self.flags = workspace, flags
        self.tally = collections.Counter[str]()

    def record(self) -> None:
        command: Command = [covrel(), "run", "--changed", "--no-fail-fast", *self.flags]
        run(command, self.workspace, ENV, (0, 100, BUILD_FAILED))

    def select(self, env: dict[str, str]) -> tuple[int, set[str]]:
        command: Command = [covrel(), "select", "--changed", "--format=list", *self.flags]
        ran = run(command, self.workspace, ENV | env, (0, BUILD_FAILED))
        return ran.returncode, set(ran.stdout.splitlines())

    def check(self, edit: object) -> bool:
        """Return whether the source builds, and no test is taken."""
        code, taken = self.select({})
        self.tally.update(proofs((self.workspace / "target/covrel/debug.log").read_text()))
        true_code, truly_taken = self.select(WHOLE_BUILD)
        self.tally.update(["edits", *["that do not build"] * (true_code != 0)])
        if (code, taken) != (true_code, truly_taken):
            self.tally["that differ"] += 1
            print(f"{edit}: exit {code}, not {true_code}; {sorted(taken ^ truly_taken)}")
        return (true_code, truly_taken) == (0, set())

    def conclude(self) -> None:
        print(f"{self.workspace.name}: {dict(self.tally)}", flush=True)


def in_names(path: Path) -> Iterator[Edit]:
    """Edits that change what a name means, or that a caller can see into."""
    text = edits.product(path)
    for hit in re.finditer(r"(?m)^use .*;$", text):
        for added in ["core::borrow::Borrow", "core::ops::Deref as _", "core::cmp::min as max"]:
            yield Edit("import", path, hit.end(), hit.end(), f"\n#[allow(unused)] use {added};")
        yield Edit("import", path, hit.start(), hit.end(), "")
    # An inherent method takes the place of a trait's.
    methods = ["clone(&self) -> Self", "eq(&self, _: &Self) -> bool", "default() -> Self", "x()"]
    for hit in re.finditer(r"(?m)^impl\b(?!.* for ).*\{$", text):
        for method in methods:
            written = f" #[allow(warnings)] #[doc(hidden)] pub fn {method} {{ panic!() }}"
            yield Edit("new method", path, hit.end(), hit.end(), written)
    for hit in re.finditer(r"(?m)^(?:pub\S* )?(?:unsafe )?trait .*\{$", text):
        written = " #[allow(warnings)] #[doc(hidden)] fn added(&self) {}"
        yield Edit("trait", path, hit.end(), hit.end(), written)
    for hit in re.finditer(r"(?m)^(?=(?:pub\S* )?(?:struct|enum) (\w+))", text):
        yield Edit("layout", path, hit.end(), hit.end(), "#[repr(align(64))] ")
    for hit in re.finditer(r"(?m)^impl(<.*?>)? (\w+(?:<.*>)?) \{$", text):
        written = f"impl{hit[1] or ''} Drop for {hit[2]} {{ fn drop(&mut self) {{}} }}\n"
        yield Edit("new impl", path, hit.start(), hit.start(), written)
    for hit in re.finditer(r"(?m)^ *(?:pub\S* )?(?:async|const) fn .*\{$", text):
        yield Edit("open body", path, hit.end(), hit.end(), " let _held = [7u8; 64];")
    for hit in re.finditer(r"(?m)^ *(?=(?:pub\S* )?fn )", text):
        yield Edit("signature", path, hit.end(), hit.end(), "#[track_caller] ")


def seeded(spec: str, count: int) -> bool:
    """An edit that takes no test stays, so later ones meet witnesses that were carried over."""
    shutil.rmtree(WORK / "proofs" / spec.split("@")[0], ignore_errors=True)
    crate = edits.workshop(spec, "proofs")
    run(["cargo", "generate-lockfile"], crate)
    commit(crate)
    oracle = Oracle(crate, ["--profile=patient"])
    oracle.record()
    covered, chance = covered_lines(crate), random.Random(0)
    for _ in range(count):
        by_kind = collections.defaultdict(list)
        named = (edit for path in sorted(crate.glob("src/**/*.rs")) for edit in in_names(path))
        for edit in [*edits.candidates(crate, covered), *named]:
            by_kind[edit.kind].append(edit)
        kinds = ["body"] * 3 + sorted(set(by_kind) - {"data file"})
        edit = chance.choice(by_kind[chance.choice(kinds)])
        with edits.applied(edit):
            edited = edit.path.read_bytes()
            is_kept = oracle.check(edit)
        if is_kept:
            edit.path.write_bytes(edited)
            oracle.record()
    oracle.conclude()
    return not oracle.tally["that differ"]


def real(clone: Path, count: int, flags: list[str]) -> bool:
    head = run(["git", "rev-parse", "HEAD"], clone).stdout.strip()
    log: Command = ["git", "log", "--first-parent", f"-{count + 1}", "--format=%h", "--", "*.rs"]
    oracle = Oracle(clone, flags)
    for position, revision in enumerate(reversed(run(log, clone).stdout.split())):
        run(["git", "checkout", "--force", revision], clone)
        if position > 0:
            oracle.check(revision)
        oracle.record()
    run(["git", "checkout", "--force", head], clone)
    oracle.conclude()
    return not oracle.tally["that differ"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    drawn = parts.add_parser("seeded", help="edits to published crates")
    drawn.add_argument("--edits", type=int, default=50, help="to each")
    drawn.add_argument("crates", nargs="*", default=CRATES, help="as NAME@VERSION")
    history = parts.add_parser("commits", help="the last commits of any clone")
    history.add_argument("clone", type=Path)
    history.add_argument("count", type=int)
    history.add_argument("flags", nargs=argparse.REMAINDER, help="cargo's")
    options = parser.parse_args()
    if options.part == "seeded":
        results = [seeded(spec, options.edits) for spec in options.crates]
    else:
        results = [real(options.clone.resolve(), options.count, options.flags)]
    if not all(results):
        raise SystemExit("a cheap proof has changed a verdict")


if __name__ == "__main__":
    main()
