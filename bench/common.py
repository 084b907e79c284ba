"""What the benchmarks share: the release binary, crates to measure, and timing."""

import functools
import gzip
import json
import os
import resource
import statistics
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
# Outside the repository, so that cargo and git do not take the crates for part of it.
WORK = Path(os.environ.get("COVREL_BENCH_DIR", Path(tempfile.gettempdir()) / "covrel-bench"))
PATH = f"{WORK / 'tools/bin'}{os.pathsep}{os.environ['PATH']}"
CRATES = ["semver@1.0.28", "regex-syntax@0.8.12", "pulldown-cmark@0.13.6"]

Command = Sequence[str | Path]


def run(
    command: Command,
    cwd: Path = REPOSITORY,
    env: Mapping[str, str] | None = None,
    codes: Sequence[int] = (0,),
) -> subprocess.CompletedProcess[str]:
    """Run a command. Stop with its output unless it exits with one of `codes`."""
    full_env = {**os.environ, "PATH": PATH, "CARGO_TERM_COLOR": "never", **(env or {})}
    done = subprocess.run(command, cwd=cwd, env=full_env, capture_output=True, text=True)
    if done.returncode not in codes:
        raise SystemExit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


@functools.cache
def covrel() -> Path:
    """The release binary: COVREL_BINARY if that is set, or else a fresh build."""
    if given := os.environ.get("COVREL_BINARY"):
        return Path(given).resolve()
    run(["cargo", "build", "--release", "--locked", "--target-dir", "target"])
    return REPOSITORY / "target/release/cargo-covrel"


def unpack(spec: str) -> Path:
    """The source of NAME@VERSION from crates.io."""
    name = spec.replace("@", "-")
    if not (WORK / name).exists():
        WORK.mkdir(parents=True, exist_ok=True)
        run(["cargo", "info", spec], WORK)
        home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
        with tarfile.open(next(home.glob(f"registry/cache/*/{name}.crate"))) as archive:
            archive.extractall(WORK, filter="data")
    return WORK / name


def install(spec: str, program: str | None = None) -> None:
    """Make the tool NAME@VERSION from crates.io, or one program of it, available to `run`."""
    program = program or spec.split("@")[0]
    if not (WORK / "tools/bin" / program).exists():
        run(["cargo", "install", "--locked", "--root", WORK / "tools", f"--bin={program}", spec])


@functools.cache
def llvm_tools() -> dict[str, str]:
    """The variables by which cargo-affected and cargo-llvm-cov find the compiler's LLVM tools."""
    found = ["bash", "-c", 'source scripts/tools.sh; need_llvm_tools; which "$LLVM_COV"']
    directory = Path(run(found).stdout.splitlines()[-1]).resolve().parent
    return {
        "PATH": f"{directory}{os.pathsep}{PATH}",
        "LLVM_COV": str(directory / "llvm-cov"),
        "LLVM_PROFDATA": str(directory / "llvm-profdata"),
    }


def commit(crate: Path) -> None:
    """Give the crate the clean git tree that cargo-affected needs."""
    (crate / ".gitignore").write_text("target\n")
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for command in [["init"], ["add", "."], ["commit", "--allow-empty", "-m", "base"]]:
        run([*git, *command], crate)


def covered_lines(crate: Path) -> set[str]:
    """Each line that a test executes, as PATH:NUMBER."""
    lines = run([covrel(), "export", "--entity=line"], crate).stdout.splitlines()
    header, *rows = map(json.loads, lines)
    return {header["entities"][index] for row in rows for index in row["covered"]}


def spectra_of_tests(subjects: Path) -> list[Path]:
    """Each subject's ENTITY.jsonl.gz."""
    kinds = ["function", "line", "region", "branch"]
    return sorted(path for kind in kinds for path in subjects.resolve().glob(f"*/{kind}.jsonl.gz"))


def import_subject(spectra: Path) -> Path:
    """Import a subject's ENTITY.jsonl.gz into a store of its own."""
    store = WORK / "subjects" / f"{spectra.parent.name}-{spectra.name.split('.')[0]}.db"
    store.parent.mkdir(parents=True, exist_ok=True)
    store.unlink(missing_ok=True)
    plain = store.with_suffix(".jsonl")
    plain.write_bytes(gzip.decompress(spectra.read_bytes()))
    run([covrel(), "import", plain, "--store", store], WORK)
    return store


def timed_run(
    command: Command, cwd: Path, env: Mapping[str, str], codes: Sequence[int] = (0,)
) -> tuple[float, subprocess.CompletedProcess[str]]:
    """The CPU time of a command and all its children, and how it has ended."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = run(command, cwd, env, codes)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done


def cpu_seconds(
    command: Command, cwd: Path, env: Mapping[str, str], codes: Sequence[int] = (0,)
) -> float:
    return timed_run(command, cwd, env, codes)[0]


def median_seconds(
    commands: Mapping[str, Command], cwd: Path, rounds: int, codes: Sequence[int] = (0,)
) -> dict[str, float]:
    """Time the commands in turn, so that all meet the same noise. The first round only warms up."""
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            start = time.perf_counter()
            run(command, cwd, codes=codes)
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
