"""Learned usage: what it does for the order, how long it lasts, and what it costs."""

import argparse
import gzip
import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from common import (
    CRATES,
    WORK,
    covrel,
    import_subject,
    install,
    llvm_tools,
    median_seconds,
    run,
    unpack,
)

PROGRAM = "pulldown-cmark"
# The modules of its tests that are about what only the second workload has.
EXTENSIONS = re.compile(r"suite::(\w*table|\w*footnotes|math|\w*strikethrough)::")

Lines = dict[tuple[str, int], int]


def lateness(subjects: Path) -> None:
    """Field lateness as a share of a random order's, without usage and with it."""
    rows = []
    for recording in sorted(subjects.resolve().glob("*/use.info")):
        subject = recording.parent
        store = import_subject(subject / "line.jsonl.gz")
        faults, usage = store.with_suffix(".csv"), store.with_suffix(".json")
        faults.write_bytes(gzip.decompress((subject / "faults.csv.gz").read_bytes()))
        run([covrel(), "learn", recording, f"--store={store}", f"--output={usage}"], WORK)
        flags = [f"--store={store}", f"--faults={faults}", "--strategy=risk", "--baseline=risk"]
        flags += [f"--field-rates={subject / 'field-rates.csv'}", "--format=json"]
        row = []
        for choice in ["--no-usage", f"--usage={usage}"]:
            report = json.loads(run([covrel(), "evaluate", *flags, choice], WORK).stdout)
            own = report["strategies"][0]["field_lateness"]
            row.append(own / report["field_lateness_by_chance"])
        rows.append(row)
        print(f"{subject.name}: {row[0]:.3f} without usage, {row[1]:.3f} with")
    without, learned = map(geometric_mean, zip(*rows, strict=True))
    print(f"geometric mean: {without:.3f} without usage, {learned:.3f} with")


def write_workloads() -> dict[str, list[str]]:
    """The program's arguments for each workload."""
    prose, tables = WORK / "prose.md", WORK / "tables.md"
    prose.write_text("\n".join((unpack(spec) / "README.md").read_text() for spec in CRATES))
    rows = "".join(f"| item {n}[^{n % 3}] | $x^{n}$ | ~~{n}~~ {n + 1} |\n" for n in range(20))
    notes = "".join(f"[^{n}]: Note {n}, with $$a_{n}$$.\n\n" for n in range(3))
    tables.write_text(f"| name | rate | price |\n|:--|:-:|--:|\n{rows}\n{notes}")
    return {"prose": [str(prose)], "tables": ["-T", "-F", "-m", "-S", str(tables)]}


def first_tenth(crate: Path, usage: str) -> set[str]:
    order = run([covrel(), "order", "--budget=10%", "--format=list", usage], crate)
    return set(order.stdout.splitlines())


def llvm_cov_lines(crate: Path, action: list[str]) -> Lines:
    """The line counts of a cargo command, by a build and tools that are not ours."""
    profiles, target = WORK / "profiles", f"--target-dir={WORK / 'usage-llvm-cov'}"
    shutil.rmtree(profiles, ignore_errors=True)
    env = {"RUSTFLAGS": "-Cinstrument-coverage", "LLVM_PROFILE_FILE": f"{WORK}/built/%m.profraw"}
    build = ["cargo", "test", "--tests", "--no-run", target, "--message-format=json"]
    messages = map(json.loads, run(build, crate, env).stdout.splitlines())
    programs = [f"--object={one['executable']}" for one in messages if one.get("executable")]
    env["LLVM_PROFILE_FILE"] = f"{profiles}/%m.profraw"
    run(["cargo", action[0], target, *action[1:]], crate, env)
    tools, merged = llvm_tools(), profiles / "all.profdata"
    run([tools["LLVM_PROFDATA"], "merge", "-o", merged, *profiles.glob("*.profraw")])
    export = [tools["LLVM_COV"], "export", "--format=lcov", f"--instr-profile={merged}", *programs]
    lines, path = {}, ""
    for key, _, value in (line.partition(":") for line in run(export).stdout.splitlines()):
        if key == "SF":
            path = os.path.relpath(value, crate.resolve())
        elif key == "DA":
            number, count = map(int, value.split(",")[:2])
            lines[path, number] = count
    return {line: count for line, count in lines.items() if not line[0].startswith("..")}


def confirm(report: Any, used: Lines, tested: Lines) -> str:
    """Hold the lines that a report lists against llvm-cov's."""
    listed = used.keys() & {
        (one["path"], line)
        for one in report["used_but_untested"]
        for line in range(one["first_line"], one["last_line"] + 1)
    }
    theirs = {line for line, count in used.items() if count and not tested.get(line)}
    if not listed or listed - theirs:
        raise SystemExit(f"of {len(listed)} lines, llvm-cov disputes {sorted(listed - theirs)}")
    return f"llvm-cov confirms all {len(listed)} lines, and has {len(theirs - listed)} more"


def sampled(crate: Path, arguments: list[str], name: str) -> Path:
    """Usage from perf's samples of the release build, which is given its input many times over."""
    env = {"CARGO_PROFILE_RELEASE_DEBUG": "true"}
    run(["cargo", "build", "--release"], crate, env)
    *flags, source = arguments
    long, data, text = WORK / "long.md", WORK / "perf.data", WORK / "perf.txt"
    long.write_text(Path(source).read_text() * (5_000_000 // Path(source).stat().st_size))
    record = ["perf", "record", "-F", "4999", "--call-graph=dwarf", "-o", str(data)]
    run([*record, f"target/release/{PROGRAM}", *flags, long], crate)
    text.write_text(run(["perf", "script", "-i", data], crate).stdout)
    folded = WORK / f"{name}.folded"
    folded.write_text(run(["inferno-collapse-perf", text]).stdout)
    usage = WORK / f"{name}-sampled.json"
    print(run([covrel(), "learn", folded, f"--output={usage}"], crate).stderr.splitlines()[0])
    return usage


def workloads() -> None:
    """Two workloads of one program. Needs perf."""
    install("inferno@0.12.8", "inferno-collapse-perf")
    crate = unpack(next(spec for spec in CRATES if spec.startswith(PROGRAM)))
    run([covrel(), "collect"], crate)
    tested = llvm_cov_lines(crate, ["test", "--tests"])
    tenths = {"no usage": first_tenth(crate, "--no-usage")}
    for name, arguments in write_workloads().items():
        usage = WORK / f"{name}.json"
        run([covrel(), "learn", f"--output={usage}", "--", PROGRAM, *arguments], crate)
        tenths[name] = first_tenth(crate, f"--usage={usage}")
        report = json.loads(
            run([covrel(), "report", f"--usage={usage}", "--format=json"], crate).stdout
        )
        verdict = confirm(report, llvm_cov_lines(crate, ["run", "--", *arguments]), tested)
        files = Counter(one["path"] for one in report["used_but_untested"])
        print(f"{name}: {usage.stat().st_size:,} bytes; untested ranges {dict(files)}; {verdict}")
        tenths[f"{name}, sampled"] = first_tenth(
            crate, f"--usage={sampled(crate, arguments, name)}"
        )
    for name, tenth in tenths.items():
        extensions = sum(bool(EXTENSIONS.search(test)) for test in tenth)
        shared = {other: len(tenth & tests) for other, tests in tenths.items() if other != name}
        print(f"{name}: {len(tenth)} tests, {extensions} of extensions; shared with {shared}")


def drift(clone: Path, command: list[str]) -> None:
    """Learn 50 commits back in a clean clone, then check after formatting and at its head."""
    if run(["git", "status", "--porcelain"], clone).stdout:
        raise SystemExit(f"{clone} has uncommitted changes")
    head = run(["git", "rev-parse", "HEAD"], clone).stdout.strip()
    learn = [str(covrel()), "learn", f"--output={WORK / 'drift.json'}"]

    def check(when: str) -> None:
        files = run(["git", "diff", "--shortstat", f"{head}~50", "--", "*.rs"], clone).stdout
        verdict = run([*learn, "--check"], clone, codes=(0, 100)).stderr
        print(f"{when} ({files.strip()}):\n{verdict}", end="")

    try:
        run(["git", "checkout", f"{head}~50"], clone)
        run([*learn, "--", *command], clone)
        for width in [50, 160]:
            run(["cargo", "fmt", "--all", "--", f"--config=max_width={width}"], clone, codes=(0, 1))
            check(f"formatted to {width} columns")
    finally:
        run(["git", "checkout", "--force", head], clone)
    check("50 commits later")


def scale() -> None:
    """The time that `learn` takes for a recording, and for one ten times as long."""
    crate = unpack(CRATES[0])
    names = [
        f"semver::{path.stem}::{name}"
        for path in (crate / "src").glob("*.rs")
        for name in re.findall(r"^fn (\w+)", path.read_text(), re.MULTILINE)
    ]
    files = "".join(
        f"SF:/ci/src/{path.name}\n"
        + "".join(f"DA:{n},7\n" for n, line in enumerate(path.open(), 1) if line.strip())
        + "end_of_record\n"
        for path in (crate / "src").glob("*.rs")
    )
    for size in [1, 10]:
        stacks = (
            f"main;dep::f{n};{names[n % len(names)]};{names[n * n % len(names)]} 3\n"
            for n in range(100_000 * size)
        )
        (WORK / f"{size}.folded").write_text("".join(stacks))
        (WORK / f"{size}.info").write_text(files * 400 * size)
    for kind in ["info", "folded"]:
        paths = [WORK / f"{size}.{kind}" for size in [1, 10]]
        commands = {path.name: [str(covrel()), "learn", str(path), "-o", "-"] for path in paths}
        short, long = median_seconds(commands, crate, 3).values()
        megabytes = paths[0].stat().st_size / 1e6
        print(f"{kind}: {megabytes:.1f} MB in {short:.2f} s; ten times that: ×{long / short:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    for part in [lateness, workloads, drift, scale]:
        own = parts.add_parser(part.__name__, help=part.__doc__)
        own.set_defaults(part=part)
        if part is lateness:
            own.add_argument("subjects", type=Path)
        elif part is drift:
            own.add_argument("clone", type=Path)
            own.add_argument("command", nargs=argparse.REMAINDER)
    options = vars(parser.parse_args())
    WORK.mkdir(parents=True, exist_ok=True)
    options.pop("part")(**options)


if __name__ == "__main__":
    main()
