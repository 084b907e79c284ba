"""What the benchmarks of `explore` share: crates to explore, and cargo-fuzz beside it."""

import json
import resource
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from common import WORK, covrel, install, run

MANIFEST = '[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\n'
FUZZ_TARGET = "#![no_main]\nlibfuzzer_sys::fuzz_target!(|data: &[u8]| {{ {feed} }});\n"
# Outside every subject, where `explore` cannot take them for the data of its tests.
CORPORA = WORK / "explore-corpora"
REPLAY = """
#[test]
fn {name}() {{
    for file in std::fs::read_dir({folder}).unwrap() {{
        let data: &[u8] = &std::fs::read(file.unwrap().path()).unwrap();
        {feed}
    }}
}}
"""


def write(root: Path, files: Mapping[str, str]) -> Path:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if not (root / name).exists() or (root / name).read_text() != text:
            (root / name).write_text(text)
    return root


def scope(package: str, call: str, text: str) -> str:
    """A scope and an operation, both named after the package that they explore."""
    keys = f'[scopes.{package}]\npackages = ["{package}"]\noperations = ["{package}"]\n'
    return f'{keys}[operations.{package}]\ncall = "{call}"\ninputs.text = {text}\n'


def replay_test(name: str, feed: str) -> str:
    """A test that feeds each file of the corpus of that name."""
    return REPLAY.format(name=name, folder=json.dumps(str(CORPORA / name)), feed=feed)


def build_fuzzers(root: Path, dependencies: str, feeds: Mapping[str, str]) -> dict[str, Path]:
    """Optimized and without a sanitizer, which is cargo-fuzz at its fastest."""
    install("cargo-fuzz@0.13.2")
    manifest = MANIFEST.format(name="fuzz") + f'libfuzzer-sys = "0.4"\n{dependencies}\n'
    manifest += "[package.metadata]\ncargo-fuzz = true\n[workspace]\n"
    manifest += "".join(f'[[bin]]\nname = "{name}"\npath = "{name}.rs"\n' for name in feeds)
    targets = {f"{name}.rs": FUZZ_TARGET.format(feed=feed) for name, feed in feeds.items()}
    write(root / "fuzz", {"Cargo.toml": manifest, **targets})
    target = WORK / "explore-fuzz-target"
    run(["cargo", "+nightly", "fuzz", "build", "--sanitizer=none", "--target-dir", target], root)
    return {name: next(target.glob(f"*/release/{name}")) for name in feeds}


def fuzz(program: Path, corpus: str, seeds: Sequence[str], seconds: int, *flags: str) -> None:
    """Fill a corpus afresh from `seeds`, for so many seconds of CPU."""
    folder = CORPORA / corpus
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    write(folder, {f"seed-{number}": seed for number, seed in enumerate(seeds)})
    limit = f'ulimit -c 0; ulimit -t {seconds}; exec "$@"'
    command = ["sh", "-c", limit, "sh", str(program), str(folder), *flags]
    run(command, CORPORA, codes=(-signal.SIGKILL, -signal.SIGXCPU))


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def explore(root: Path, name: str, *flags: str) -> tuple[Any, float]:
    """The result, and the CPU time of the whole command."""
    before = cpu_seconds()
    done = run([covrel(), "explore", name, "--format=json", *flags], root, codes=(0, 100))
    return json.loads(done.stdout), cpu_seconds() - before


def judged(result: Any, *verdicts: str) -> set[str]:
    return {entity["name"] for entity in result["entities"] if entity["verdict"] in verdicts}


def executed(root: Path, *flags: str) -> dict[str, set[str]]:
    """The regions that each test executes."""
    run([covrel(), "collect", *flags], root)
    head, *rows = map(json.loads, run([covrel(), "export", *flags], root).stdout.splitlines())
    return {row["test"]: {head["entities"][n] for n in row["covered"]} for row in rows}
