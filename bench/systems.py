"""Whether `--changed` takes the right tests on this system, and a run ends when it is cut short.

It edits testdata/systems step by step, with the `cargo covrel` that is installed. wine.py runs the
same steps with a Windows toolchain. This script runs on Windows too, so it does without common.py.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

SUBJECT = Path(__file__).resolve().parent.parent / "testdata/systems"
SERVICE_USERS = {"uses_service", "uses_service_by_number"}
# Without the kernel's watcher, any edit takes these.
PAST_RECORDER = {"starts_other_program", "calls_unknown_function"}
PATIENCE = 120

MACRO = """#[proc_macro]
pub fn number(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
    std::fs::read_to_string("data/macros.txt").unwrap().parse().unwrap()
}
"""
SCRIPT = """fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    let text = std::fs::read_to_string("data/scripts.txt").unwrap();
    println!("cargo:rustc-env=FROM_SCRIPT={text}");
}
"""


@dataclass
class Machine:
    """What starts our program: the words before its arguments, and the variables."""

    covrel: Sequence[str]
    variables: Mapping[str, str]
    is_linux: bool
    is_windows: bool


@dataclass
class Trial:
    machine: Machine
    root: Path
    variables: dict[str, str] = field(default_factory=dict)
    faults: int = 0

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        # A file does not make us wait for the other processes that hold it.
        with (
            open(self.root.parent / "out", "wb") as out,
            open(self.root.parent / "log", "wb") as log,
        ):
            return subprocess.Popen(
                [*self.machine.covrel, *arguments],
                cwd=self.root,
                env={**self.machine.variables, **self.variables},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=log,
            )

    def output(self) -> str:
        return (self.root.parent / "out").read_text("utf-8")

    def log(self) -> str:
        return (self.root.parent / "log").read_text("utf-8")

    def covrel(self, *arguments: str) -> str:
        if self.start(*arguments).wait() != 0:
            raise SystemExit(f"{arguments} failed:\n{self.output()}{self.log()}")
        return self.output()

    def write(self, path: str, text: str) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def replace(self, path: str, old: str, new: str) -> None:
        self.write(path, (self.root / path).read_text().replace(old, new))

    def report(self, what: str, is_right: bool, detail: str) -> None:
        self.faults += not is_right
        print(f"{'ok   ' if is_right else 'WRONG'}  {what}: {detail}", flush=True)

    def expect(self, edit: str, tests: set[str], allowed: Sequence[str] = ()) -> None:
        """After an edit. The `allowed` tests are taken on some systems, and need not be."""
        self.covrel("run", "--changed", "--", "--status-level=pass")
        lines = map(str.split, self.log().splitlines())
        taken = {words[-1] for words in lines if words[:1] == ["PASS"]}
        always = SERVICE_USERS | (set() if self.machine.is_linux else PAST_RECORDER)
        is_right = tests | SERVICE_USERS <= taken <= tests | always | set(allowed)
        self.report(edit, is_right, ", ".join(sorted(taken - always)) or "no test")

    def expect_proof(self, proof: str) -> None:
        """That the last command has not linked tests/pure.rs."""
        lines = (self.root / "target/covrel/debug.log").read_text("utf-8").splitlines()
        outcome = [line for line in lines if "binary systems::pure: " in line][-1].split(": ")[-1]
        self.report("  its binary `pure`", outcome == f"proved by its {proof}", outcome)

    def expect_edit(self, path: str, *tests: str, allowed: Sequence[str] = ()) -> None:
        self.write(path, "22")
        self.expect(path, set(tests), allowed)

    def expect_end(self, what: str, arguments: Sequence[str], kills: bool) -> None:
        """Cuts the test `beats` short, by a kill or else by a save."""
        beats = self.root / "target/beats"
        beats.unlink(missing_ok=True)
        self.write("slow", "")
        command = self.start(*arguments)
        has_begun = wait_until(beats.exists, PATIENCE)
        (self.root / "slow").unlink()
        if kills:
            command.kill()
        else:
            self.replace("src/lib.rs", "501", "502")

        def is_still() -> bool:
            size = beats.stat().st_size
            time.sleep(2)
            return beats.stat().st_size == size

        # Left alone, the test would go on for a minute.
        has_ended = has_begun and wait_until(is_still, 20)
        command.kill()
        command.wait()
        self.report(what, has_ended, "the test has ended" if has_ended else "the test goes on")


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def edit_inputs(trial: Trial) -> None:
    trial.expect("nothing", set())
    trial.write("notes.txt", "")
    trial.expect("a file that no test reads", set())
    if not trial.machine.is_linux:
        for test in sorted(PAST_RECORDER):
            trial.write("notes.txt", test)
            why = trial.covrel("why", test, "--format=json")
            trial.report(f"why {test}", "does not let us watch" in why, "it gets past the recorder")
    trial.expect_edit("data/read.txt", "reads")
    trial.expect_proof("inputs")
    trial.expect_edit("data/spelled.txt", "reads_in_other_case")
    trial.expect_edit("data/missing.txt", "checks")
    trial.expect_edit("data/measured.txt", "measures")
    trial.expect_edit("data/rewritten.txt", "writes_back")
    trial.expect_edit("data/childs.txt", "child_reads")
    trial.expect_edit("data/folder/first.txt", "measures_listing")
    trial.expect_edit("data/folder/second.txt", "lists", "measures_listing")
    own = "OF_TEST" if trial.machine.is_windows else "Of_Test"
    for variable, test in [(own, "reads_variable"), ("OF_CHILD", "child_reads_variable")]:
        trial.variables[variable] = "1"
        trial.expect(f"${variable}", {test}, ["starts_other_program"])


def edit_code(trial: Trial) -> None:
    # Without continuous profiles, a child that does not end in the usual way loses its counts.
    uncounted = [] if trial.machine.is_linux else ["child_is_killed", "child_exits"]
    trial.replace("src/lib.rs", "pub fn first", "// A comment.\npub fn first")
    trial.expect("a comment", set())
    trial.replace("src/lib.rs", "100", "101")
    trial.expect("a function", {"calls_first"})
    trial.expect_proof("libraries")
    trial.replace("src/lib.rs", "pub u8", "pub u16")
    trial.expect("a type that no test uses", set())
    trial.expect_proof("compiled code")
    trial.replace("src/lib.rs", "500", "501")
    trial.expect("what that test calls", {"calls_third"})
    trial.replace("src/main.rs", "300", "301")
    trial.expect("what a killed child has run", {"child_is_killed"}, uncounted)
    trial.replace("src/main.rs", "400", "401")
    trial.expect("what a child has run before `exit`", {"child_exits"}, uncounted)


def edit_inputs_of_build(trial: Trial) -> None:
    package = '[package]\nname = "macros"\nedition = "2021"\n[lib]\nproc-macro = true\n'
    trial.write("macros/Cargo.toml", package)
    trial.write("macros/src/lib.rs", MACRO)
    trial.write("data/macros.txt", "1")
    trial.replace(
        "Cargo.toml", "[workspace]", '[dependencies]\nmacros.path = "macros"\n[workspace]'
    )
    trial.replace("src/lib.rs", "101", "macros::number!()")
    trial.covrel("run", "--changed")
    trial.expect_edit("data/macros.txt", "calls_first")
    trial.expect_edit("notes.txt")
    is_afresh = "built afresh" in trial.log()
    trial.report("a file that the macro does not read", not is_afresh, "the build is kept")

    trial.write("build.rs", SCRIPT)
    trial.write("data/scripts.txt", "1")
    trial.replace("src/lib.rs", "200", 'env!("FROM_SCRIPT").parse().unwrap()')
    trial.covrel("run", "--changed")
    trial.expect_edit("data/scripts.txt", "calls_second", allowed=["starts_other_program"])


def check(machine: Machine) -> None:
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        socket.create_server(("127.0.0.1", 0), backlog=1024) as service,
    ):
        trial = Trial(machine, Path(folder).resolve() / "systems")
        shutil.copytree(SUBJECT, trial.root)
        (trial.root / "Cargo_test.toml").rename(trial.root / "Cargo.toml")
        trial.write("data/port.txt", str(service.getsockname()[1]))
        print(trial.covrel("doctor"), flush=True)
        trial.covrel("run", "--changed")
        edit_inputs(trial)
        edit_code(trial)
        edit_inputs_of_build(trial)
        trial.expect_end("a save under `watch`", ["watch"], kills=False)
        trial.expect_end("a kill", ["run", "--changed"], kills=True)
    if trial.faults:
        raise SystemExit(f"{trial.faults} steps went wrong")


def main() -> None:
    # To kill cargo would leave our program running, where cargo does not become it.
    covrel = [shutil.which("cargo-covrel") or "cargo-covrel", "covrel"]
    variables = {**os.environ, "CARGO_TERM_COLOR": "never"}
    check(Machine(covrel, variables, sys.platform == "linux", sys.platform == "win32"))


if __name__ == "__main__":
    main()
