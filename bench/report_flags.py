"""Runs each row of the tables in docs/cargo-llvm-cov.md, on a small workspace.

Where a row says "The same", both tools get the flags. Both must pass or both fail, and where they
can write lcov, the same lines must have run. Where it says "None", `report` must refuse the flag.
"""

import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from common import REPOSITORY, WORK, covrel, install, llvm_tools, run
from reports import counts

PACKAGE = '[package]\nname = "{}"\nedition = "2024"\n'
FILES = {
    "Cargo.toml": '[workspace]\nmembers = ["app", "base"]\nresolver = "3"',
    "covrel.toml": '[scopes.deps]\npackages = ["base"]',
    "app/Cargo.toml": PACKAGE.format("app")
    + '[dependencies]\nbase.path = "../base"\n'
    + '[features]\ndefault = ["usual"]\nusual = []\nextra = []',
    "app/src/lib.rs": "".join(
        f"pub fn {name}() {{ base::used() }}\n" for name in ["lib", "bin", "api", "demo", "speed"]
    )
    + '#[cfg(feature = "usual")] pub fn usual() {}\n#[cfg(feature = "extra")] pub fn extra() {}\n'
    + "#[test] fn test() { lib() }",
    "app/src/main.rs": "fn main() {}\n#[test] fn test() { app::bin() }",
    "app/tests/api.rs": "#[test] fn test() { app::api() }",
    "app/examples/demo.rs": "fn main() {}\n#[test] fn test() { app::demo() }",
    "app/benches/speed.rs": "#[test] fn test() { app::speed() }",
    "base/Cargo.toml": PACKAGE.format("base"),
    "base/src/lib.rs": "pub fn used() {}\npub fn own() {}\n#[test] fn test() { own() }",
}
# Flags that choose another output than lcov.
OTHER_OUTPUT = re.compile(r"--(cobertura|codecov|text|html|open|lcov|summary|show-missing)")
Done = subprocess.CompletedProcess[str]


def rows() -> Iterator[tuple[list[str], str]]:
    """The examples in each row's first cell, and its second cell."""
    for line in (REPOSITORY / "docs/cargo-llvm-cov.md").read_text().splitlines():
        if line.startswith("| `"):
            first, second = line.split("|")[1:3]
            yield re.findall("`(.*?)`", first), second.strip()


def ours(root: Path, words: str) -> Done:
    words = words.removeprefix("cargo covrel ") if words[0] != "-" else f"report {words}"
    # As with theirs, no earlier collection has a say.
    (root / "target/covrel/store.db").unlink(missing_ok=True)
    return run([covrel(), *shlex.split(words)], root, {"BROWSER": "true"}, range(256))


def theirs(root: Path, words: str) -> Done:
    # Its branches need a nightly compiler.
    env = {**llvm_tools(), "BROWSER": "true"} | (
        {"RUSTC_BOOTSTRAP": "1"} if "branch" in words else {}
    )
    return run(["cargo", "llvm-cov", "nextest", *words.split()], root, env, range(256))


def executed(root: Path, lcov: str) -> set[tuple[Path, int]]:
    """The lines outside tests that ran."""
    lines = ((root / file, line) for (file, line), count in counts(lcov).items() if count)
    return {(f, n) for f, n in lines if "#[test]" not in f.read_text().splitlines()[n - 1]}


def mistake(root: Path, example: str, answer: str) -> str | None:
    if answer == "None":
        done = ours(root, f"report {example}")
        return None if "unexpected argument" in done.stderr else "it is not refused"
    if answer != "The same":
        all_done = [ours(root, words) for words in re.findall("`(.*?)`", answer)]
        return next((done.stderr for done in all_done if done.returncode), None)
    words = example if OTHER_OUTPUT.match(example) else f"--lcov {example}"
    own, other = ours(root, words), theirs(root, words)
    if (own.returncode, other.returncode) != ((100, 1) if "--fail-" in example else (0, 0)):
        return f"exit codes {own.returncode} and {other.returncode}\n{own.stderr}{other.stderr}"
    differing = executed(root, own.stdout) ^ executed(root, other.stdout)
    return f"these lines differ: {sorted(differing)}" if differing else None


def main() -> None:
    install("cargo-llvm-cov@0.9.4")
    root = WORK / "report-flags"
    shutil.rmtree(root, ignore_errors=True)
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    examples = {example: answer for first, answer in rows() for example in first}
    listed = r"^ +(?:-\w, )?(--[\w-]+|-Z)(?: <.*)?$|^    ([a-z-]+)$"
    helped = re.findall(listed, run(["cargo", "llvm-cov", "--help"], root).stdout, re.MULTILINE)
    names = set(map("".join, helped))
    mistakes = dict.fromkeys(names - set(" ".join(examples).split()), "it has no row")
    for example, answer in examples.items():
        if found := mistake(root, example, answer):
            mistakes[example] = found
    for example, found in mistakes.items():
        print(f"{example}: {found}")
    print(f"{len(names)} flags and subcommands, {len(examples)} examples, {len(mistakes)} mistakes")
    if mistakes:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
