"""Check that nextest runs exactly what is selected: on published crates, and for 20,000 tests."""

import json
import re
import shutil

from common import CRATES, REPOSITORY, WORK, covrel, run, unpack


def compare(label: str, chosen: list[str], ran: list[str]) -> None:
    if sorted(ran) != sorted(chosen):
        raise SystemExit(f"{label}: {len(chosen)} selected, but {len(ran)} ran, and not the same")
    print(f"{label}: nextest ran exactly the {len(chosen)} selected")


def published(spec: str) -> None:
    crate = unpack(spec)
    run([covrel(), "collect"], crate)
    select = [str(covrel()), "select", "--budget=10%"]
    chosen = run([*select, "--format=list"], crate).stdout.splitlines()
    log = run(["cargo", "nextest", "run", "-E", run(select, crate).stdout], crate).stderr
    ran = re.findall(r"PASS \[.*?\] \(.*?\) (.*)", log)
    compare(spec, chosen, ran)


def many() -> None:
    crate = WORK / "harness"
    shutil.copytree(REPOSITORY / "testdata/harness", crate, dirs_exist_ok=True)
    (crate / "Cargo_test.toml").replace(crate / "Cargo.toml")
    names = [f"módule {n % 7}::case({n}, é)" for n in range(11_000)]
    (crate / "names.txt").write_text("\n".join(names))
    rows: list[object] = [{"covrel_spectra": 1, "entity": "line", "entities": ["a.rs:1"]}]
    for binary in ["harness::one", "harness::two"]:
        rows += [{"binary": binary, "test": name, "covered": [0]} for name in names]
    (crate / "spectra.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run([covrel(), "import", "spectra.jsonl"], crate)

    flags = ["--strategy=random", "--budget=20000"]
    chosen = run([covrel(), "select", *flags, "--format=list"], crate).stdout.splitlines()
    run([covrel(), "select", *flags, "--format=nextest-config", "-o", "chosen.toml"], crate)
    for way, command in {
        "run": [str(covrel()), "run", *flags],
        "nextest-config": ["cargo", "nextest", "run", "--config-file=chosen.toml"],
    }.items():
        (crate / "started.txt").write_text("")
        run(command, crate, {"NEXTEST_DOUBLE_SPAWN": "0"})
        compare(way, chosen, (crate / "started.txt").read_text().splitlines())


if __name__ == "__main__":
    for spec in CRATES:
        published(spec)
    many()
