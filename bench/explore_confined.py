"""What confinement costs `explore`: calls a second and regions found, beside `--unconfined`.

Usage: explore_confined.py [SECONDS [RUNS]].
"""

import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fuzzing
from common import WORK

TEXT = '{ type = "str", max_len = 64 }'
# Each operation's package, and its call on `text`.
CALLS = {
    "parse": ("semver", "semver::VersionReq::parse(&text)"),
    "read": ("user", "user::read(&text)"),
    "write": ("user", "user::write(&text)"),
}
LIBRARY = """
pub fn read(text: &str) -> bool {
    let fixture = std::fs::read_to_string("fixture.txt").unwrap();
    if fixture.len() > 1000 { return false }
    semver::VersionReq::parse(text).is_ok()
}

pub fn write(text: &str) -> bool {
    let file = std::env::temp_dir().join(format!("explore-confined-{}", std::process::id()));
    std::fs::write(&file, text).unwrap();
    std::fs::remove_file(file).unwrap();
    read(text)
}

#[test]
fn seed() { assert!(write(">=1.2.3, <2")) }
"""


def side_by_side(root: Path, name: str, *flags: str) -> list[tuple[int, int]]:
    """Calls and regions, confined and not. Both run at once, so other load slows them alike."""
    with ThreadPoolExecutor() as pool:
        modes: list[list[str]] = [[], ["--unconfined"]]
        results = pool.map(lambda mode: fuzzing.explore(root, name, *flags, *mode)[0], modes)
    return [
        (result["operations"][0]["runs"]["native"], len(fuzzing.judged(result, "witnessed")))
        for result in results
    ]


def main() -> None:
    seconds = int(sys.argv[1]) if sys.argv[1:] else 5
    runs = int(sys.argv[2]) if sys.argv[2:] else 5
    config = "".join(
        f'scopes.{name} = {{ packages = ["{package}", "semver"], operations = ["{name}"] }}\n'
        f'operations.{name} = {{ call = "{call}", inputs.text = {TEXT} }}\n'
        for name, (package, call) in CALLS.items()
    )
    files = {
        "Cargo.toml": fuzzing.MANIFEST.format(name="user") + 'semver = "=1.0.28"',
        "covrel.toml": config,
        "src/lib.rs": LIBRARY,
        "fixture.txt": "small",
    }
    root = fuzzing.write(WORK / "explore-confined", files)
    for name in CALLS:
        # The builds do not count.
        fuzzing.explore(root, name, "--time=1s")
        pairs = [side_by_side(root, name, f"--time={seconds}s", f"--seed={n}") for n in range(runs)]
        ratios = [round(confined[0] / unconfined[0], 2) for confined, unconfined in pairs]
        print(f"{name}: confined, {statistics.median(ratios):.0%} of the calls; each run {ratios}")
        print(f"  calls and regions, confined and unconfined: {pairs}")


if __name__ == "__main__":
    main()
