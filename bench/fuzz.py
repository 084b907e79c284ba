"""Fuzz the readers with cargo-fuzz, from seeds that rustc makes of the crates in testdata/.

Needs a nightly toolchain and objcopy. Takes the seconds for each reader, then any of their names.
"""

import re
import struct
import sys
from pathlib import Path

from common import REPOSITORY, WORK, install, run

ROOT = WORK / "fuzz"
TARGETS = ["coverage_map", "raw_profile", "object", "ir", "recording", "spectra"]
LIMITS = ["-max_len=16384", "-malloc_limit_mb=256", "-rss_limit_mb=2048", "-timeout=10"]
SPECTRA = """\
{"covrel_spectra":1,"entity":"region","entities":["a.rs:1","a.rs:2:1-3:4 true","b"],\
"binaries":{"a::b":{"name":"b","kind":"test","platform":"target"}},"packages":{"a":["c"]}}
{"binary":"a::b","test":"m::t","seconds":0.5,"outcome":"flaky","covered":[2,0],"counts":[1,300]}
{"binary":"a::bin/c","test":"t","unknown":true,"covered":[]}
"""
RECORDINGS = {
    "lcov": b"TN:\nSF:src/a.rs\nFN:1,4,f\nDA:1,2\nend_of_record\n",
    "folded": b"main;<[u8; 4] as a::B>::f 3\nmain 1.5\n",
    # A kind of value, a sample, its location, its function, and three strings.
    "pprof": bytes.fromhex("0a021001 120408091003 2208080922040801 1007 2a0408011002")
    + b"2\x002\x05count2\x01f",
}


def seed(target: str, name: str, data: bytes) -> None:
    (ROOT / target).mkdir(parents=True, exist_ok=True)
    (ROOT / target / name).write_bytes(data)


def section(program: Path, name: str) -> bytes:
    run(["objcopy", f"--dump-section={name}={ROOT / 'section'}", program, ROOT / "copy"])
    return (ROOT / "section").read_bytes()


def seed_from(fixture: str) -> None:
    source, program = REPOSITORY / "testdata" / fixture / "src/lib.rs", ROOT / fixture
    rustc = ["rustc", "--edition=2021", "-Cinstrument-coverage", str(source), "-o", str(program)]
    run([*rustc, "--test", "-Zcoverage-options=branch"], env={"RUSTC_BOOTSTRAP": "1"})
    run([program], env={"LLVM_PROFILE_FILE": str(ROOT / "raw_profile" / fixture)})
    files, functions, names = (
        section(program, f"__llvm_{name}") for name in ["covmap", "covfun", "prf_names"]
    )
    lengths = struct.pack("<II", len(files), len(functions))
    seed("coverage_map", fixture, lengths + files + functions + names)

    run([*rustc, "--crate-type=lib", "--emit=obj"])
    seed("object", fixture, program.read_bytes())

    run([*rustc, "--crate-type=lib", "--emit=llvm-ir", "-Cdebuginfo=1"])
    module = program.read_text()
    functions_and_rest = re.split(r"(?ms)^(define .*?^})", module)
    seed("ir", fixture, "".join(functions_and_rest[::2]).encode())
    for number, function in enumerate(functions_and_rest[1::2]):
        seed("ir", f"{fixture}-{number}", function.encode())


def main() -> None:
    install("cargo-fuzz@0.13.2")
    seed("spectra", "seed", SPECTRA.encode())
    for name, recording in RECORDINGS.items():
        seed("recording", name, recording)
    for fixture in ["triangle", "guards", "language"]:
        seed_from(fixture)
    seconds = int(sys.argv[1]) if sys.argv[1:] else 180
    for target in sys.argv[2:] or TARGETS:
        fuzz = ["cargo", "+nightly", "fuzz", "run", target, str(ROOT / target), "--"]
        # Warnings of unknown keys would fill the log.
        log = run([*fuzz, *LIMITS, f"-max_total_time={seconds}", "-close_fd_mask=2"]).stderr
        runs, edges = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", log)[0]
        print(f"{target}: {int(runs):,} inputs, {edges} edges, nothing found", flush=True)


if __name__ == "__main__":
    main()
