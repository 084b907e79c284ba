"""CI jobs that share a folder of passes.

Usage: jobs.py commits CLONE COMMITS [FLAG...]   three jobs for each commit, beside plain nextest
       jobs.py bucket                            eight writers at once on an S3 server, some killed
       jobs.py scale                             a folder with 100,000 passes
       jobs.py audit                             the seconds that an audit says, beside a real run

`bucket` needs `aws` and `minio` on PATH. Both are on conda-forge, as awscli and minio-server.
"""

import json
import os
import random
import re
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from common import PATH, REPOSITORY, WORK, Command, commit, covrel, run, timed_run
from scale import measure

HOME = WORK / "jobs"
KEY = {"COVREL_KEY": "the benchmark's key"}


def fresh(name: str) -> Path:
    shutil.rmtree(HOME / name, ignore_errors=True)
    HOME.mkdir(parents=True, exist_ok=True)
    return HOME / name


def timed(command: Command, cwd: Path) -> tuple[float, int]:
    """CPU seconds, and the exit code."""
    seconds, done = timed_run(command, cwd, KEY, range(256))
    (HOME / "last.log").write_text(done.stderr)
    return seconds, done.returncode


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.glob("*"))


def trim(directory: Path, members: set[str]) -> None:
    """Leave only the dependencies in a target directory, as a CI cache does."""
    for entry in directory.iterdir():
        if not entry.is_dir():
            if entry.name != "CACHEDIR.TAG":
                entry.unlink()
        elif (entry / "CACHEDIR.TAG").exists() or (entry / ".rustc_info.json").exists():
            trim(entry, members)
        else:
            kept = [entry / name for name in ["build", ".fingerprint", "deps"]]
            others = [part for part in entry.iterdir() if part not in kept]
            for file in [file for part in kept for file in part.glob("*")]:
                name = file.name.rsplit("-", 1)[0].replace("-", "_")
                if {name, name.removeprefix("lib")} & members:
                    others.append(file)
            for path in others:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def commits(clone: Path, count: int, flags: list[str]) -> None:
    """Plain nextest does the same in all three jobs of a commit, so it is measured in one."""
    folder = fresh("passes")
    caches = {side: fresh(f"cache-{side}") for side in ["plain", "ours"]}
    commands: dict[str, Command] = {
        "plain": ["cargo", "nextest", "run", "--no-fail-fast", *flags],
        "ours": [covrel(), "run", "--changed", "--no-fail-fast", f"--passes={folder}", *flags],
    }

    def job(side: str, revision: str, kind: str) -> tuple[float, int]:
        checkout = fresh(f"{side}-{revision}-{kind}")
        run(["git", "init", "--quiet", checkout])
        objects = run(["git", "rev-parse", "--absolute-git-dir"], clone).stdout.strip() + "/objects"
        (checkout / ".git/objects/info/alternates").write_text(objects)
        run(["git", "checkout", "--quiet", revision], checkout)
        if not (checkout / "Cargo.lock").exists():
            shutil.copy(clone / "Cargo.lock", checkout)
        if kind != "push":
            with (checkout / "README.md").open("a") as readme:
                readme.write("\nOne more line.\n")
            identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
            run(["git", *identity, "commit", "--quiet", "--all", f"--message={kind}"], checkout)
        if caches[side].exists():
            run(["cp", "-a", caches[side], checkout / "target"])
        result = timed(commands[side], checkout)
        if not caches[side].exists():
            metadata = ["cargo", "metadata", "--no-deps", "--format-version=1"]
            packages = json.loads(run(metadata, checkout).stdout)["packages"]
            names = {one["name"] for package in packages for one in [package, *package["targets"]]}
            trim(checkout / "target", {name.replace("-", "_") for name in names})
            (checkout / "target").rename(caches[side])
        shutil.rmtree(checkout)
        return result

    log = ["git", "log", "--first-parent", f"-{count + 1}", "--format=%H", "--", "*.rs"]
    first, *rest = run(log, clone).stdout.split()[::-1]
    for side in commands:
        job(side, first, "push")
    print(f"the first job adds {size_of(folder) / 1e6:.1f} MB", flush=True)
    ours_in_all = plain_in_all = 0.0
    for revision in rest:
        before = size_of(folder)
        plain, code = job("plain", revision, "push")
        jobs = [job("ours", revision, kind) for kind in ["push", "readme", "merge"]]
        differs = "" if all(ours == code for _, ours in jobs) else f" EXIT CODES DIFFER: {jobs}"
        times = ", ".join(f"{seconds:.0f}" for seconds, _ in jobs)
        added = f"{(size_of(folder) - before) / 1e6:.1f} MB"
        print(f"{revision[:8]}: {times} s of {plain:.0f} s each; {added}{differs}", flush=True)
        ours_in_all += sum(seconds for seconds, _ in jobs)
        plain_in_all += plain * len(jobs)
    print(f"{ours_in_all / plain_in_all:.2f} of nextest's CPU in all")


def generate(name: str, functions: int, tests: int, seconds: float = 0) -> Path:
    """A crate in which each of some functions has some tests."""
    crate = fresh(name)
    (crate / "src").mkdir(parents=True)
    (crate / "Cargo.toml").write_text('[package]\nname = "made"\nedition = "2021"\n')
    pause = f"std::thread::sleep(std::time::Duration::from_secs_f64({seconds:f}));"
    lines = ["#[cfg(test)] mod tests;"]
    checks = []
    for function in range(functions):
        lines.append(f"pub fn f{function}(n: u32) -> u32 {{ n + {function} }}")
        body = f"{pause} assert_eq!(crate::f{function}(1), {function + 1});"
        checks += [f"#[test] fn f{function}_{test}() {{ {body} }}" for test in range(tests)]
    (crate / "src/lib.rs").write_text("\n".join(lines))
    (crate / "src/tests.rs").write_text("\n".join(checks))
    run(["cargo", "generate-lockfile"], crate)
    commit(crate)
    return crate


def replace(file: Path, old: str, new: str) -> None:
    file.write_text(file.read_text().replace(old, new, 1))


def outcomes(crate: Path, *flags: str) -> dict[str, str]:
    command = [str(covrel()), "run", "--changed", "--no-fail-fast", "--format=json", *flags]
    tests = json.loads(run(command, crate, KEY, codes=(0, 100)).stdout)["tests"]
    return {test["test"]: test["outcome"] for test in tests}


def bucket() -> None:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    variables = {
        "MINIO_ROOT_USER": "benchmark",
        "MINIO_ROOT_PASSWORD": "benchmark",
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "AWS_ACCESS_KEY_ID": "benchmark",
        "AWS_SECRET_ACCESS_KEY": "benchmark",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
    }
    env = {**os.environ, **KEY, **variables, "PATH": PATH}
    serve = ["minio", "server", f"--address=127.0.0.1:{port}", str(fresh("minio"))]
    with subprocess.Popen(serve, env=env, stdout=subprocess.DEVNULL) as server:
        try:
            while run(["aws", "s3", "mb", "s3://bucket"], env=env, codes=range(256)).returncode:
                time.sleep(1)
            write_at_once(env)
        finally:
            server.terminate()


def write_at_once(env: Mapping[str, str]) -> None:
    """Each writer has a branch of its own, on which one function is rewritten or broken."""
    recipe = (REPOSITORY / "docs/ci.md").read_text().replace("BUCKET", "bucket")
    download, upload = re.findall(r"^aws s3 sync .*", recipe, re.MULTILINE)
    base = generate("bucket", 24, 2)
    script = f'{download}; {covrel()} run --changed --passes "$RUNNER_TEMP/passes"; {upload}'

    def start(checkout: Path) -> subprocess.Popen[bytes]:
        own = {**env, "RUNNER_TEMP": str(checkout / "target")}
        quiet = subprocess.DEVNULL
        return subprocess.Popen(
            ["sh", "-c", script], cwd=checkout, env=own, stdout=quiet, stderr=quiet, process_group=0
        )

    def branch(name: str, function: int) -> Path:
        checkout = Path(shutil.copytree(base, fresh(name), ignore=shutil.ignore_patterns("target")))
        sign = "*" if function % 4 == 0 else "+ 0 +"
        replace(checkout / "src/lib.rs", f"n + {function} ", f"n {sign} {function} ")
        return checkout

    start(base).wait()
    generator = random.Random(0)
    span = 0.0
    killed = lost = hidden = 0
    for first in range(0, 24, 8):
        began = time.perf_counter()
        jobs = {n: start(branch(f"writer-{n}", n)) for n in range(first, first + 8)}
        # The first round shows how long a job takes.
        victims = generator.sample(sorted(jobs), 4) if span else []
        for victim, share in zip(victims, [0.5, 0.7, 0.8, 0.9], strict=False):
            time.sleep(max(0, began + share * span - time.perf_counter()))
            if jobs[victim].poll() is None:
                os.killpg(jobs[victim].pid, signal.SIGKILL)
        codes = {function: job.wait() for function, job in jobs.items()}
        span = time.perf_counter() - began
        for function, code in codes.items():
            checkout = branch("reader", function)
            run(["sh", "-c", download], checkout, {**env, "RUNNER_TEMP": str(checkout / "target")})
            ran = outcomes(checkout, "--passes-from=target/passes")
            failing = {f"tests::f{function}_{test}" for test in range(2) if function % 4 == 0}
            killed += code != 0
            lost += code == 0 and bool(set(ran) - failing)
            hidden += bool(failing - {test for test, end in ran.items() if end == "failed"})
    print(f"24 jobs, {killed} killed: {lost} lost a pass, and {hidden} left out a failing test")


def scale() -> None:
    """100 jobs run 1,000 tests each. Each has edited another function."""
    crate = generate("scale", 100, 10)
    folder = fresh("scale-passes")
    os.environ.update(KEY)
    for function in range(100):
        replace(crate / "src/lib.rs", f"n + {function} ", f"{function} + n ")
        run([covrel(), "collect", f"--passes={folder}"], crate)
    print(f"{len(list(folder.glob('*')))} files of {size_of(folder) / 1e6:.1f} MB in all")
    select = [str(covrel()), "select", "--changed", f"--manifest-path={crate / 'Cargo.toml'}"]
    _, alone, peak_alone = measure(select)
    (crate / "target/covrel/store.db").unlink()
    chosen, seconds, peak = measure([*select, f"--passes-from={folder}"])
    print(f"with its own store: {alone:.2f} s and {peak_alone / 1e6:.0f} MB")
    print(f"with only the folder: {seconds:.2f} s and {peak / 1e6:.0f} MB; it selects {chosen}")


def audit() -> None:
    crate = generate("audit", 20, 2, 0.5)
    outcomes(crate)
    store = crate / "target/covrel/store.db"

    def wall(command: Command) -> float:
        began = time.perf_counter()
        run(command, crate, KEY)
        return time.perf_counter() - began

    wall(["cargo", "nextest", "run"])
    said = []
    real = []
    for function in range(3):
        replace(crate / "src/lib.rs", f"n + {function} ", f"{function} + n ")
        before = store.read_bytes()
        audited = run([covrel(), "run", "--changed", "--audit", "--format=json"], crate, KEY)
        said.append(json.loads(audited.stdout)["audit"]["seconds_saved"])
        store.write_bytes(before)
        (crate / "src/lib.rs").touch()
        real.append(wall(["cargo", "nextest", "run"]) - wall([covrel(), "run", "--changed"]))
    print(
        f"the audit says {statistics.mean(said):.1f} s; a run saves {statistics.mean(real):.1f} s"
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["commits", clone, count, *flags]:
            commits(Path(clone), int(count), flags)
        case ["bucket"]:
            bucket()
        case ["scale"]:
            scale()
        case ["audit"]:
            audit()
        case _:
            raise SystemExit(__doc__)
