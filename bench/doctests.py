"""`--doctests` beside `cargo test --doc`: outcomes, and edits that break only doctests."""

import json
import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import edits
from common import covrel, run

COMPARED = ["itertools@0.16.0", "lru@0.19.2"]
# How many edits to look for. The first is of edition 2024.
EDITED = {"lru@0.19.2": 36, "heck@0.5.0": 14}


def of_cargo(crate: Path) -> dict[str, bool] | None:
    """Whether each doctest passes, by our name for it. None if the library does not build."""
    done = run(["timeout", "600", "cargo", "test", "--doc"], crate, edits.ENV, codes=(0, 101))
    lines = re.findall(r"(?m)^test (.*?)(?: -)? \(line (\d+)\).* \.\.\. (\w+)", done.stdout)
    seen, outcomes = Counter[str](), {}
    for item, _, word in sorted(lines, key=lambda line: int(line[1])):
        seen[item] += 1
        if word != "ignored":
            outcomes[item if seen[item] == 1 else f"{item} #{seen[item]}"] = word == "ok"
    return outcomes or None


def compare(spec: str) -> None:
    crate = edits.workshop(spec, "doctests")
    theirs = of_cargo(crate)
    command = [str(covrel()), "run", "--changed", "--doctests", "--lib", "-Ekind(doctest)"]
    done = run([*command, "--profile=patient", "--format=json"], crate, edits.ENV, codes=(0, 100))
    ours = {own["test"]: own["outcome"] == "passed" for own in json.loads(done.stdout)["tests"]}
    if ours != theirs:
        raise SystemExit(f"{spec}: these differ: {ours.items() ^ (theirs or {}).items()}")
    print(f"{spec}: {len(ours)} doctests, {sum(ours.values())} pass, as for cargo", flush=True)


def possible(crate: Path) -> Iterator[list[edits.Edit]]:
    """Edits to code that only doctests run, to what only they may call, and to themselves."""
    rows = run([covrel(), "export", "--entity=line"], crate).stdout.splitlines()
    header, *tests = map(json.loads, rows)
    lines: dict[bool, set[str]] = {True: set(), False: set()}
    for test in tests:
        lines["::doctest/" in test["binary"]] |= {header["entities"][n] for n in test["covered"]}
    only = lines[True] - lines[False]
    yield [edit for edit in edits.candidates(crate, only) if edit.kind == "body"]
    renamed: list[edits.Edit] = []
    examples: list[edits.Edit] = []
    for path in sorted(crate.glob("src/**/*.rs")):
        text = path.read_bytes().decode("latin-1")
        for hit in re.finditer(r"\bpub fn ", text):
            edit = edits.Edit("signature", path, hit.end(), hit.end(), "other_")
            renamed += [edit] if f"{path.relative_to(crate)}:{edit.line()}" in only else []
        for hit in re.finditer(r"(?m)^ *//[/!] +(assert.*)", text):
            examples += edits.in_code("doctest", path, hit.start(1), hit[1])
            examples += [edits.Edit("doctest", path, hit.start(1), hit.start(1), "panic!(); ")]
    yield from (renamed, examples)


def break_doctests(spec: str) -> int:
    """Returns how many edits had a miss."""
    crate, kinds, misses = edits.workshop(spec, "doctests"), Counter[str](), 0
    run([covrel(), "collect", "--doctests", "--profile=patient"], crate, edits.ENV)
    run([covrel(), "collect", "--doctests"], crate, edits.ENV)
    for edit in (e for own in possible(crate) for e in random.Random(0).sample(own, len(own))):
        if kinds.total() == EDITED[spec]:
            break
        with edits.applied(edit):
            failed = {name for name, passes in (of_cargo(crate) or {}).items() if not passes}
            others = ["cargo", "nextest", "run", "--no-tests=pass"]
            if not failed or run(others, crate, edits.ENV, codes=range(256)).returncode:
                continue
            chosen = run([covrel(), "select", "--changed", "--format=list"], crate, edits.ENV)
        kinds[edit.kind] += 1
        if missed := failed - {line.split(" ", 1)[1] for line in chosen.stdout.splitlines()}:
            print(f"{edit} misses {missed}")
            misses += 1
    print(f"{spec}: {dict(kinds)}, {misses} with a miss", flush=True)
    return misses


def main() -> None:
    for spec in COMPARED:
        compare(spec)
    if sum(map(break_doctests, EDITED)):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
