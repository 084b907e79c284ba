"""How often each of `assess`'s two bounds holds, with failure rates that are planted and known."""

import json
import statistics
import sys

from common import WORK, covrel, run

SAMPLES, CONFIDENCE = 1000, 0.9
# The first is just above the bound without failures, where a bound is most often wrong.
RATES = [0.0025, 0.02]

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
    flags = [f"--samples={SAMPLES}", f"--confidence={CONFIDENCE}", "--format=json"]
    for rate in RATES:
        (crate / "covrel.toml").write_text(CONFIG.replace("RATE", str(rate)))
        bounds: dict[str, list[float]] = {"plain sample": [], "optimized set": []}
        for seed in range(seeds):
            done = run([covrel(), "assess", *flags, f"--seed={seed}"], crate, codes=(0, 100))
            found = json.loads(done.stdout)
            bounds["plain sample"].append(found["plain_sample"]["bound"])
            bounds["optimized set"].append(found["bound"])
        for name, values in bounds.items():
            held = sum(value >= rate for value in values)
            median = statistics.median(values)
            print(f"rate {rate}, {name}: held {held} of {seeds}, median {median:.4f}", flush=True)


if __name__ == "__main__":
    main()
