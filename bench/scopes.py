"""Static scopes on published crates: soundness, what they rule out, their cost, and suite sizes."""

import json
import random
import re
import resource
import shutil
from pathlib import Path
from typing import Any

from common import CRATES, WORK, Command, covrel, run, unpack

# For each scope: its entries, and a Rust statement that uses `text` through them alone.
SCOPES = {
    "regex-syntax": {
        "ast": (
            ["regex_syntax::ast::parse::Parser::new", "regex_syntax::ast::parse::Parser::parse"],
            "drop(regex_syntax::ast::parse::Parser::new().parse(text))",
        ),
        "hir": (["regex_syntax::parse"], "drop(regex_syntax::parse(text))"),
    },
    "pulldown-cmark": {
        "events": (
            ["pulldown_cmark::Parser::new_ext", "pulldown_cmark::Parser::next"],
            "for o in OPTIONS { for _ in Parser::new_ext(text, o) {} }",
        ),
        "html": (
            ["pulldown_cmark::Parser::new_ext", "pulldown_cmark::html::push_html"],
            "for o in OPTIONS { html::push_html(&mut String::new(), Parser::new_ext(text, o)) }",
        ),
    },
}
PRELUDES = {
    "regex-syntax": "",
    "pulldown-cmark": "use pulldown_cmark::*;"
    "const OPTIONS: [Options; 2] = [Options::empty(), Options::all()];",
}
LITERAL = re.compile(r'r(#*)"(.*?)"\1|"((?:[^"\\\n]|\\.)*)"', re.DOTALL)


def inputs(crate: Path) -> list[str]:
    """The crate's own short string literals, and as many splices of two of them."""
    sources = (path.read_text() for path in sorted(crate.rglob("*.rs")))
    found = {m[2] or m[3] or "" for source in sources for m in LITERAL.finditer(source)}
    texts = sorted(text for text in found if 0 < len(text) < 1000 and "\0" not in text)
    chance = random.Random(0)
    pairs = (chance.sample(texts, 2) for _ in texts)
    return texts + [
        a[: chance.randint(0, len(a))] + b[chance.randrange(len(b)) :] for a, b in pairs
    ]


def prepare(spec: str) -> tuple[Path, int]:
    """A copy with a program for each scope. The call graph is built without those programs."""
    name = spec.split("@")[0]
    crate = WORK / f"scopes-{name}"
    shutil.rmtree(crate, ignore_errors=True)
    shutil.copytree(unpack(spec), crate, ignore=shutil.ignore_patterns("target"))
    texts = inputs(crate)
    (crate / "inputs").write_text("\0".join(texts))
    config, manifest = "", (crate / "Cargo.toml").read_text()
    for scope, (entries, statement) in SCOPES[name].items():
        (crate / f"{scope}.rs").write_text(
            f"{PRELUDES[name]} fn main() {{ for text in include_str!(\"inputs\").split('\\0') "
            f"{{ {statement}; }} }}"
        )
        manifest += f'\n[[example]]\nname = "use-{scope}"\npath = "{scope}.rs"\ntest = false\n'
        entry = f"entry = {json.dumps(entries)}\n"
        workload = f'workload = [["cargo", "run", "--example", "use-{scope}"]]\n'
        config += f"[scopes.{scope}]\n{entry}[scopes.{scope}-again]\n{entry}"
        config += f"[scopes.{scope}-run]\n{workload}[scopes.{scope}-both]\n{entry}{workload}"
    (crate / "Cargo.toml").write_text(manifest)
    (crate / "covrel.toml").write_text(config)
    return crate, len(texts)


def cpu_seconds(command: Command, cwd: Path) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    run(command, cwd)
    return spent() - before


def output(crate: Path, *args: str) -> Any:
    return json.loads(run([covrel(), *args, "--format=json"], crate).stdout)


def soundness(crate: Path, scope: str) -> int:
    """A run that strayed from the entries' scope would make the union of the two larger."""
    reports = [output(crate, "report", f"--scope={scope}{end}") for end in ("", "-run", "-both")]
    misses = sum("workload ran" in note for note in reports[1]["notes"])
    for kind, figures in reports[0]["totals"].items():
        static, ran, both = (report["totals"][kind]["relevant"]["total"] for report in reports)
        total = figures["traditional"]["total"]
        misses += both - static
        print(
            f"  {kind}s: {static} of {total} in scope ({1 - static / total:.1%} ruled out), "
            f"{ran} executed, {both - static} missed"
        )
    return misses


def suite_sizes(crate: Path, scope: str) -> None:
    for flags in (["--strategy=greedy-additional"], ["--strategy=relevant", f"--scope={scope}"]):
        size = output(crate, "select", *flags)["summary"]["tests_selected"]
        chosen = run([covrel(), "select", *flags], crate).stdout.strip()
        report = output(crate, "report", f"--scope={scope}", "-E", chosen)
        share = report["totals"]["region"]["relevant"]
        print(
            f"  {flags[0]}: {size} tests, {share['covered']} of {share['total']} relevant regions"
        )


def main() -> None:
    misses = 0
    for spec in CRATES[1:]:
        crate, count = prepare(spec)
        run([covrel(), "collect"], crate)
        scopes = list(SCOPES[spec.split("@")[0]])
        plain, cold, warm, saved = (
            cpu_seconds([covrel(), "select", "--budget=1", *flags], crate)
            for flags in [[], *([f"--scope={scopes[0]}{end}"] for end in ("", "-again", ""))]
        )
        print(
            f"{spec}: CPU for the build {cold - warm:.2f} s, for the scope {warm - plain:.2f} s "
            f"({(warm - plain) / (cold - warm):.3f} of it), for a saved scope {saved - plain:.2f} s"
        )
        for scope in scopes:
            print(f"{spec}, scope {scope}, {count} inputs")
            misses += soundness(crate, scope)
            suite_sizes(crate, scope)
    if misses:
        raise SystemExit("a run left its scope")


if __name__ == "__main__":
    main()
