"""The cost of `collect` and `select` on pulldown-cmark, beside nextest and two other tools."""

import re
import sys

from common import CRATES, Command, commit, covrel, install, llvm_tools, median_seconds, run, unpack


def main() -> None:
    install("cargo-affected@0.4.1")
    install("cargo-llvm-cov@0.9.4")
    crate = unpack(CRATES[-1])
    commit(crate)
    peer = ["env", *(f"{name}={value}" for name, value in llvm_tools().items())]
    nextest = ["cargo", "nextest", "run"]
    floor = [*peer, "cargo", "llvm-cov", "nextest", "--no-report"]
    single = ["env", "NEXTEST_DOUBLE_SPAWN=0"]
    commands: dict[str, Command] = {
        "nextest": nextest,
        "instrumented, nothing decoded": floor,
        "collect": [covrel(), "collect"],
        "cargo-affected collect": [*peer, "cargo", "affected", "collect"],
        "select --budget 10%": [covrel(), "select", "--budget=10%"],
        "nextest, single spawn": [*single, *nextest],
        "instrumented, single spawn": [*single, *floor],
    }
    seconds = median_seconds(commands, crate, rounds=int(sys.argv[1]) if sys.argv[1:] else 5)
    for name, taken in seconds.items():
        print(
            f"{name}: {taken:.3f} s, {taken / seconds['nextest']:.3f} of nextest, "
            f"{taken / seconds['instrumented, nothing decoded']:.3f} of the instrumented run"
        )
    for store in ["covrel/store.db", "affected/coverage.db"]:
        print(f"{store}: {(crate / 'target' / store).stat().st_size / 1e6:.2f} MB")

    def decoding(*flags: str) -> float:
        # Every twentieth test or so: llvm-cov takes minutes for them all.
        sample = ["-E", "test(/[05]0$|[27]5$|33$/)", "--store", "target/covrel/sample.db"]
        log = run([covrel(), "collect", *sample, *flags], crate).stderr
        return float(re.findall(r"([\d.]+)ms each", log)[0])

    ours, theirs = decoding(), decoding("--reader=llvm-cov")
    print(f"decoding a test: {ours} ms, 1/{theirs / ours:.0f} of llvm-cov's {theirs:.0f} ms")


if __name__ == "__main__":
    main()
