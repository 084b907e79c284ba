"""How often `assess`'s leading bound holds, with failure rates that are planted and known."""

import json
import statistics
import sys

from common import WORK, covrel, run

CONFIDENCE = 0.9
# Each rate, with a sample whose bound without failures is just below it. There a bound is most
# often wrong.
SAMPLES = {1e-4: 24_000, 1e-3: 2400, 1e-2: 240, 0.1: 24}

LIBRARY = """
pub mod front {
    pub fn run(x: f64, y: f64, rate: f64) -> f64 {
        let mut gain = 1.0;
        if y > 0.99 {
            gain = 2.0;
        }
        crate::back::apply(x, gain, rate)
    }
}
pub mod back {
    pub fn apply(x: f64, gain: f64, rate: f64) -> f64 {
        assert!(x >= rate, "planted");
        if x > 0.99 {
            return gain;
        }
        x * gain
    }
}
"""
CONFIG = """
[operations.run]
call = "planted::front::run(x, y, RATE)"
inputs.x = { type = "f64", min = 0, max = 1 }
inputs.y = { type = "f64", min = 0, max = 1 }
"""


def main() -> None:
    seeds = int(sys.argv[1]) if sys.argv[1:] else 200
    crate = WORK / "planted"
    (crate / "src").mkdir(parents=True, exist_ok=True)
    (crate / "Cargo.toml").write_text('[package]\nname = "planted"\nedition = "2021"\n')
    (crate / "src/lib.rs").write_text(LIBRARY)
    flags = [f"--confidence={CONFIDENCE}", "--generations=0", "--format=json"]
    for rate, samples in SAMPLES.items():
        (crate / "covrel.toml").write_text(CONFIG.replace("RATE", str(rate)))
        bounds = []
        for seed in range(seeds):
            command = [str(covrel()), "assess", *flags, f"--samples={samples}", f"--seed={seed}"]
            found = json.loads(run(command, crate, codes=(0, 100)).stdout)
            bounds.append(found["plain_sample"]["bound"])
        held, median = sum(bound >= rate for bound in bounds), statistics.median(bounds)
        print(f"rate {rate}: held {held} of {seeds}, median {median:.2g}", flush=True)


if __name__ == "__main__":
    main()
