"""The cost of `collect` and `select` on pulldown-cmark, as ratios to plain nextest."""

import re
import sys

from common import CRATES, Command, covrel, median_seconds, run, unpack


def main() -> None:
    crate = unpack(CRATES[-1])
    commands: dict[str, Command] = {
        "nextest": ["cargo", "nextest", "run"],
        "nextest, single spawn": ["env", "NEXTEST_DOUBLE_SPAWN=0", "cargo", "nextest", "run"],
        "collect, double spawn": ["env", "NEXTEST_DOUBLE_SPAWN=1", covrel(), "collect"],
        "collect": [covrel(), "collect"],
        "select --budget 10%": [covrel(), "select", "--budget=10%"],
    }
    seconds = median_seconds(commands, crate, rounds=int(sys.argv[1]) if sys.argv[1:] else 5)
    for name, taken in seconds.items():
        print(f"{name}: {taken:.3f} s, {taken / seconds['nextest']:.3f} of nextest")
    print(f"store: {(crate / 'target/covrel/store.db').stat().st_size / 1e6:.2f} MB")

    def decoding(*flags: str) -> float:
        # Every twentieth test or so: llvm-cov takes minutes for them all.
        sample = ["-E", "test(/[05]0$|[27]5$|33$/)", "--store", "target/covrel/sample.db"]
        log = run([covrel(), "collect", *sample, *flags], crate).stderr
        return float(re.findall(r"([\d.]+)ms each", log)[0])

    ours, theirs = decoding(), decoding("--reader=llvm-cov")
    print(f"decoding a test: {ours} ms, 1/{theirs / ours:.0f} of llvm-cov's {theirs:.0f} ms")


if __name__ == "__main__":
    main()
