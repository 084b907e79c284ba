"""What an input costs `assess` on semver, beside a process for each, and how that scales."""

import json
import resource
import shutil
import statistics

from common import CRATES, WORK, Command, covrel, run, unpack

CONFIG = """
[operations.matches]
call = '''
let version = semver::Version::new(major, 1, 0);
semver::VersionReq::parse(&text).map(|requirement| requirement.matches(&version))
'''
inputs.text = { type = "str", min_len = 5, max_len = 12, alphabet = "00112233....*^~>=-a" }
inputs.major = { type = "u64", distribution = "poisson", mean = 1 }
"""
# The same call, unoptimized too but not instrumented.
PROGRAM = """
fn main() {
    let input = std::env::args().nth(1).unwrap();
    let (text, major) = input.split_once(',').unwrap();
    let version = semver::Version::new(major.parse().unwrap(), 1, 0);
    let _ = semver::VersionReq::parse(text).map(|requirement| requirement.matches(&version));
}
"""
PROCESSES = 2000
CRATE = WORK / "semver-assessed"


def cpu_seconds(command: Command) -> float:
    """The median of three runs, children included."""
    times = []
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        run(command, CRATE)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return statistics.median(times)


def assess(samples: int, generations: int) -> Command:
    flags = [f"--samples={samples}", f"--generations={generations}", "--format=json"]
    return [covrel(), "assess", *flags]


def main() -> None:
    source = unpack(CRATES[0])
    shutil.copytree(source, CRATE, dirs_exist_ok=True, ignore=shutil.ignore_patterns("target"))
    (CRATE / "covrel.toml").write_text(CONFIG)
    (CRATE / "one.rs").write_text(PROGRAM)
    run(["cargo", "build"], CRATE)
    run(["rustc", "--edition=2021", "one.rs", "--extern=semver=target/debug/libsemver.rlib"], CRATE)
    run([*assess(PROCESSES, 0), "--inputs=inputs.csv"], CRATE)
    rows = (CRATE / "inputs.csv").read_text().splitlines()[1:]
    (CRATE / "arguments").write_text("\0".join(row.split(",", 2)[2].lstrip("'") for row in rows))
    theirs = cpu_seconds(["sh", "-c", "xargs -0 -n 1 ./one < arguments"]) / PROCESSES

    start_up = cpu_seconds(assess(1, 0))
    print(f"start-up with a warm build: {start_up:.2f} s; a process each: {theirs * 1e6:.0f} µs")
    for samples, generations in [(20_000, 0), (2_000, 10)]:
        small, large = (cpu_seconds(assess(n, generations)) for n in (samples, 10 * samples))
        found = json.loads(run(assess(10 * samples, generations), CRATE).stdout)
        ours = (large - start_up) / found["inputs_run"]
        print(
            f"{10 * samples} samples, {generations} generations:",
            f"{found['pairs_covered']} of {found['pairs_total']} pairs;",
            f"{ours * 1e6:.1f} µs an input, {theirs / ours:.0f} times faster;",
            f"{large / small:.1f} times the time of a tenth of the samples,",
            f"or {(large - start_up) / (small - start_up):.1f} without start-up",
        )


if __name__ == "__main__":
    main()
