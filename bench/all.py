"""Reproduce every figure in the manual, page by page.

That takes hours, so what each benchmark prints is kept, for the binary that it measured. A run that
was stopped goes on from there.
"""

import argparse
import hashlib
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from common import CRATES, REPOSITORY, WORK, Command, covrel, unpack


def script(name: str, *arguments: str | Path) -> Command:
    return [sys.executable, REPOSITORY / "bench" / f"{name}.py", *arguments]


def benchmarks(
    subjects: Path | None, earlier: Path | None, clone: Path | None, use: str | None
) -> dict[str, list[Command]]:
    """The commands for each page of docs/."""

    def on_subjects(name: str) -> list[Command]:
        return [script(name, subjects.resolve())] if subjects else []

    def on_clone(name: str, *before: str) -> list[Command]:
        return [script(name, *before, clone.resolve())] if clone else []

    drift = [script("usage", "drift", clone.resolve(), *shlex.split(use))] if clone and use else []
    compare = [
        REPOSITORY / "scripts/test.sh",
        "--run-ignored=only",
        "--no-capture",
        "another_crate",
    ]
    semver = f"--manifest-path={unpack(CRATES[0]) / 'Cargo.toml'}"
    return {
        "benchmarks": [
            *map(script, ["collect", "crates", "exactness"]),
            *on_clone("crates", "3"),
            *(["env", f"COVREL_COMPARE={unpack(spec)}", *map(str, compare)] for spec in CRATES),
            *map(script, ["kills", "fuzz"]),
            *([script("upgrade", earlier.resolve())] if earlier else []),
            *on_subjects("papers"),
        ],
        "strategies": [
            *on_subjects("strategies"),
            *on_subjects("risk_constants"),
            script("scale", "clustered"),
            script("scale", "scattered", "risk"),
        ],
        "usage": [
            *([script("usage", "lateness", subjects.resolve())] if subjects else []),
            script("usage", "workloads"),
            *drift,
            script("usage", "scale"),
        ],
        "evaluate": [[covrel(), "collect", semver], [covrel(), "evaluate", "--mutants", semver]],
        "daily-loop": [
            *(script("watching", part) for part in ["latency", "soak"]),
            *map(script, ["suspects", "doctests"]),
        ],
        "changes": [
            script("changes"),
            *(script("passes", part) for part in ["scale", "history", "flips"]),
            *on_clone("commits"),
        ],
        "promise": [script("observing", part) for part in ["overhead", "files", "outcomes"]],
        "builds": [
            script("builds", "generated"),
            script("proofs", "seeded"),
            *([script("proofs", "commits", clone.resolve(), "20")] if clone else []),
        ],
        "confidence": [
            *(
                script("confidence", part, subjects.resolve())
                for part in ["subjects", "mixed"]
                if subjects
            ),
            script("confidence", "scale"),
            *([script("confidence", "regressions", clone.resolve(), "200")] if clone else []),
        ],
        "ci": [
            *(script("jobs", part) for part in ["bucket", "scale", "audit"]),
            *([script("jobs", "commits", clone.resolve(), "6")] if clone else []),
        ],
        "systems": [script("formats"), script("systems"), script("wine")],
        "scopes": [script("scopes")],
        "reports": [
            *map(script, ["reports", "report_flags", "report_edits", "report_scale"]),
            script("report_scale", "collected"),
            *on_clone("report_commits"),
        ],
        "explore": [
            script("explore_bugs"),
            script("explore_parsers", "3"),
            script("explore", "5"),
            script("explore_confined"),
        ],
        "assess": [script("assess_search", "3"), script("assess_bounds"), script("assess_speed")],
    }


def renew(command: Command) -> bool:
    """Print the command's figures, and return whether it succeeded."""
    key = hashlib.sha256(covrel().read_bytes() + shlex.join(map(str, command)).encode())
    kept = WORK / "figures" / f"{key.hexdigest()[:16]}.txt"
    if kept.exists():
        print(f"{kept.read_text()}(kept in {kept}; delete that to measure again)", flush=True)
        return True
    env = {**os.environ, "COVREL_BINARY": str(covrel()), "PYTHONUNBUFFERED": "1"}
    started, lines = time.monotonic(), []
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as child:
        for line in child.stdout or []:
            print(line, end="", flush=True)
            lines.append(line)
    print(f"({time.monotonic() - started:.0f} s)", flush=True)
    if child.returncode == 0:
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text("".join(lines))
    return child.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", help="such as `scopes`; the default is all")
    parser.add_argument("--subjects", type=Path, help="a directory of spectra with known faults")
    parser.add_argument("--earlier", type=Path, help="the binary of an earlier release")
    parser.add_argument("--clone", type=Path, help="a git clone of a crate, for its commits")
    parser.add_argument("--use", help="a command that uses the clone's program, to learn from")
    options = parser.parse_args()
    by_page, failed = benchmarks(options.subjects, options.earlier, options.clone, options.use), []
    if unknown := set(options.pages) - set(by_page):
        parser.error(f"{', '.join(sorted(unknown))}: the pages are {', '.join(by_page)}")
    if not options.subjects:
        print("Without --subjects, the figures from spectra with known faults are left out.")
    if not options.earlier:
        print("Without --earlier, the comparison with an earlier release is left out.")
    if not options.clone:
        print("Without --clone, the comparison on real commits is left out.")
    if not options.use:
        print("Without --use, how long learned usage lasts is left out.")
    for page in options.pages or by_page:
        for command in by_page[page]:
            words = shlex.join(map(str, command))
            print(f"\n## docs/{page}.md: {words}", flush=True)
            if not renew(command):
                failed.append(words)
    if failed:
        raise SystemExit("these failed:\n" + "\n".join(failed))


if __name__ == "__main__":
    main()
