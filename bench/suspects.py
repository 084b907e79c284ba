"""How often the faulty function is named, when its edit is one among ten harmless ones."""

import json
import random
import re
import shutil
from contextlib import ExitStack

import edits
from common import covered_lines, covrel, run

# How many breaking edits to look for.
CRATES = {"semver@1.0.28": 34, "humantime@2.4.0": 33, "hound@3.5.1": 33}
HARMLESS = 10
# Memory is capped for tests that loop and allocate.
RUN = 'ulimit -v 8000000; exec "$0" run --changed --no-fail-fast --format=json'


def ranks(spec: str) -> list[int | None]:
    """For each fault, its place among the suspects, from 0."""
    crate, chance = edits.workshop(spec, "suspects"), random.Random(0)
    run([covrel(), "collect", "--profile=patient"], crate, edits.ENV)
    run([covrel(), "collect"], crate, edits.ENV)
    store, clean = crate / "target/covrel/store.db", crate / "target/clean.db"
    shutil.copy(store, clean)
    header = json.loads(run([covrel(), "export", "--entity=function"], crate).stdout.split("\n")[0])
    spans = [re.split(r"[:\-]", name.split(" ")[0]) for name in header["entities"]]

    def function(path: str, line: int) -> tuple[str, int] | None:
        """The outermost, so that a closure counts as the function that it is in."""
        around = [s for s in spans if s[0] == path and int(s[1]) <= line <= int(s[3])]
        return min(((path, int(span[1])) for span in around), default=None)

    def home(edit: edits.Edit) -> tuple[str, int] | None:
        return function(str(edit.path.relative_to(crate)), edit.line())

    covered = covered_lines(crate)
    faults = [edit for edit in edits.candidates(crate, covered) if edit.kind == "body"]
    others = {home(edit): edit for edit in edits.harmless(crate, covered)}
    found: list[int | None] = []
    for fault in chance.sample(faults, len(faults)):
        faulty = home(fault)
        hiding = chance.sample([own for at, own in others.items() if at != faulty], HARMLESS)
        shutil.copy(clean, store)
        with ExitStack() as stack:
            for edit in sorted([fault, *hiding], key=lambda edit: -edit.start):
                stack.enter_context(edits.applied(edit))
            done = run(["bash", "-c", RUN, covrel()], crate, edits.ENV, codes=(0, 100, 101))
        if done.returncode == 100:
            named = [function(s["path"], s["line"]) for s in json.loads(done.stdout)["suspects"]]
            found.append(named.index(faulty) if faulty in named else None)
        if len(found) == CRATES[spec]:
            break
    shutil.copy(clean, store)
    return found


def report(name: str, found: list[int | None]) -> None:
    named = len(found) - found.count(None)
    print(f"{name}: {len(found)} faults, {found.count(0)} first, {named} among three", flush=True)


def main() -> None:
    every = []
    for spec in CRATES:
        every += (own := ranks(spec))
        report(spec, own)
    report("all", every)
    print(f"a random pick: {1 / (HARMLESS + 1):.0%} first, {3 / (HARMLESS + 1):.0%} among three")


if __name__ == "__main__":
    main()
