"""What watching tests costs, and that it changes no outcome."""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from common import CRATES, WORK, Command, commit, covrel, cpu_seconds, run, unpack

SINGLE_SPAWN = {"NEXTEST_DOUBLE_SPAWN": "0"}
ROUNDS = 5

ON_FILES = """
use std::{env, fs};
fn count() -> usize { env::var("COUNT").unwrap().parse().unwrap() }

#[test]
fn looks() { for _ in 0..100_000 { fs::metadata("Cargo.toml").unwrap(); } }

#[test]
fn writes_and_reads() {
    let folder = env::temp_dir().join(format!("observing-{}", std::process::id()));
    fs::create_dir(&folder).unwrap();
    for number in 0..33_333 {
        let file = folder.join((number % 100).to_string());
        fs::write(&file, "").unwrap();
        fs::read(&file).unwrap();
        fs::remove_file(&file).unwrap();
    }
    fs::remove_dir(folder).unwrap();
}

#[test]
fn copies() {
    fs::create_dir_all("target/copies").unwrap();
    for number in 0..count() {
        let text = fs::read(format!("data/{number}")).unwrap();
        fs::write(format!("target/copies/{number}"), text).unwrap();
    }
}
"""

ON_SIGNALS = """
use std::process::{Command, Stdio};
extern "C" {
    fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
    fn siginterrupt(number: i32, interrupts: i32) -> i32;
    fn gettid() -> i32;
    fn tgkill(process: u32, thread: i32, number: i32) -> i32;
}
extern "C" fn ignore(_: i32) {}
fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

#[test]
fn takes_signals() {
    let thread = unsafe { signal(10, ignore); siginterrupt(10, 1); gettid() };
    std::thread::spawn(move || loop {
        unsafe { tgkill(std::process::id(), thread, 10) };
        std::thread::sleep(std::time::Duration::from_micros(200));
    });
    for _ in 0..500 { std::fs::canonicalize("Cargo.toml").unwrap().metadata().unwrap(); }
}

#[test]
fn starts_background_jobs() {
    let script = "for i in $(seq 200); do true & [ -f Cargo.toml ] || exit 1; done; wait";
    assert!(shell(script).status().unwrap().success());
}

#[test]
fn leaves_a_daemon() {
    let script = "sleep 0.5; cat Cargo.toml > /dev/null && echo >> target/daemons";
    shell(script).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
}
"""


def crate_of(name: str, source: str) -> Path:
    crate = WORK / "observing" / name
    shutil.rmtree(crate, ignore_errors=True)
    (crate / "src").mkdir(parents=True)
    (crate / "Cargo.toml").write_text(f'[package]\nname = "{name}"\nedition = "2021"\n')
    (crate / "src/lib.rs").write_text(source)
    return crate


def overhead() -> None:
    """Beside a run that is instrumented as by cargo-llvm-cov, and decodes nothing."""
    crate = unpack(CRATES[-1])
    commit(crate)
    profiles = crate / "target/profiles"
    instrumented = {
        "RUSTFLAGS": "-Cinstrument-coverage",
        "LLVM_PROFILE_FILE": str(profiles / "%p-%m.profraw"),
        "CARGO_TARGET_DIR": "target/floor",
    }
    times = []
    for _ in range(ROUNDS + 1):
        floor = cpu_seconds(["cargo", "nextest", "run"], crate, SINGLE_SPAWN | instrumented)
        shutil.rmtree(profiles)
        times.append((cpu_seconds([covrel(), "collect"], crate, SINGLE_SPAWN), floor))
    ours, floor = map(statistics.median, zip(*times[1:], strict=True))
    print(f"collect: {ours:.2f} s of CPU, {ours / floor:.2f} of an instrumented {floor:.2f} s")


def files() -> None:
    crate = crate_of("files", ON_FILES)
    (crate / "data").mkdir()
    watched: Command = [covrel(), "collect", "--", "--status-level=pass"]
    plain: Command = ["cargo", "nextest", "run", "--"]

    def seconds(command: Command, test: str) -> float:
        filtered = [*command[: command.index("--")], "-E", f"test({test})"]
        rest = command[command.index("--") :]
        logs = (run([*filtered, *rest], crate).stderr for _ in range(ROUNDS))
        return statistics.median(float(re.findall(r"PASS \[ *([\d.]+)s", log)[0]) for log in logs)

    for test in ["looks", "writes_and_reads"]:
        ours, theirs = seconds(watched, test), seconds(plain, test)
        print(f"100,000 calls, {test}: {ours:.3f} s, {ours / theirs:.2f} of its {theirs:.3f} s")

    costs = []
    for count in [4_000, 40_000]:
        for number in range(count):
            (crate / f"data/{number}").write_text(str(number))
        env = {"COUNT": str(count)}
        commands: list[Command] = [[covrel(), "collect"], ["cargo", "nextest", "run"]]
        for command in commands:
            times = [cpu_seconds([*command, "-E", "test(copies)"], crate, env) for _ in range(3)]
            costs.append(statistics.median(times))
        print(f"{count} files read and written: {costs[-2]:.2f} s, and nextest {costs[-1]:.2f} s")
    print(f"ten times the files cost {costs[2] / costs[0]:.1f} times as much")


def outcomes(rounds: int) -> None:
    """A loop beside them keeps the machine busy."""
    crate = crate_of("signals", ON_SIGNALS)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as load:
        try:
            ran = [run([covrel(), "collect"], crate, codes=(0, 100)) for _ in range(rounds)]
        finally:
            load.kill()
    passed = sum(one.returncode == 0 and "run again" not in one.stderr for one in ran)
    run(["sleep", "1"])
    daemons = len((crate / "target/daemons").read_text())
    print(f"of {rounds} runs, {passed} passed at the first try, and {daemons} daemons finished")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["overhead", "files", "outcomes"])
    parser.add_argument("--rounds", type=int, default=100, help="for the outcomes")
    options = parser.parse_args()
    if options.part == "outcomes":
        outcomes(options.rounds)
    else:
        (overhead if options.part == "overhead" else files)()


if __name__ == "__main__":
    main()
