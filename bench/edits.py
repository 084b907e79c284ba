"""Seeded edits to a crate's bodies, constants, types, macros and data files."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SWAPS = {" == ": " != ", " != ": " == ", " && ": " || ", " || ": " && ", " < ": " >= "}
SWAPS |= {" >= ": " < ", " + 1": " + 2", " - 1": " - 0", "true": "false", "false": "true"}
LITERAL = re.compile(r"b?'[^'\\]'|\b0x[0-9a-f]+\b|(?<![\w.{])\d+(?![\w.}])|(?<=\")[a-z]+(?=\")")
COMPARED = re.compile(r"(?:(?<=[=!]= )|(?<=\())(b?)'[^'\\]'")
WRITTEN = re.compile(r"(write(?:_str)?\()\"([^\"\\{]+)\"\)")


@dataclass(frozen=True)
class Edit:
    kind: str
    path: Path
    start: int
    end: int
    text: str


def product(path: Path) -> str:
    """A file's text, up to its unit tests."""
    return re.split(r"#\[cfg\(test\)\]\s*mod ", path.read_text())[0]


def covered_lines(crate: Path, covered: set[str]) -> Iterator[tuple[Path, int, str]]:
    """Each line of code that some test executes, with its offset."""
    for path in sorted(crate.glob("src/**/*.rs")):
        offset = 0
        for number, line in enumerate(product(path).splitlines(keepends=True), start=1):
            if f"{path.relative_to(crate)}:{number}" in covered and "assert" not in line:
                yield path, offset, line.split("//")[0]
            offset += len(line)


def hoist(crate: Path, covered: set[str], each: int) -> None:
    """Move some literals into constants, macros and included files, which these crates have few
    of. The crate behaves as before."""
    generator = random.Random(0)
    lines = [site for site in covered_lines(crate, covered) if site[0].name != "main.rs"]

    def sample(pattern: re.Pattern[str], count: int) -> list[tuple[Path, int, re.Match[str]]]:
        found = [(path, at, hit) for path, at, line in lines if (hit := pattern.search(line))]
        return generator.sample(found, min(count, len(found)))

    module, edits = "", []
    for number, (path, at, hit) in enumerate(sample(COMPARED, 2 * each)):
        if number % 2:
            module += f"macro_rules! hoisted{number} {{\n    () => {{ {hit[0]} }};\n}}\n"
            text = f"hoisted{number}!()"
        else:
            module += f"pub const HOISTED{number}: {'u8' if hit[1] else 'char'} = {hit[0]};\n"
            text = f"crate::hoisted::HOISTED{number}"
        edits.append(Edit("", path, at + hit.start(), at + hit.end(), text))
    for number, (path, at, hit) in enumerate(sample(WRITTEN, each)):
        path.with_name(f"text{number}.txt").write_text(hit[2])
        text = f'{hit[1]}include_str!("text{number}.txt"))'
        edits.append(Edit("", path, at + hit.start(), at + hit.end(), text))
    for edit in sorted(edits, key=lambda edit: -edit.start):
        apply(edit)
    (crate / "src/hoisted.rs").write_text(module)
    root = crate / "src/lib.rs"
    declaration = r"\n#[macro_use]\nmod hoisted;\n\1"
    root.write_text(
        re.sub(r"\n\n((?:#\[.*\]\n)*(?:pub )?mod \w+;)", declaration, root.read_text(), count=1)
    )


def apply(edit: Edit) -> str:
    """Make the edit, and return the file's text before it."""
    before = edit.path.read_text()
    edit.path.write_text(before[: edit.start] + edit.text + before[edit.end :])
    return before


def another(literal: str) -> str:
    if literal.endswith("'"):
        return literal[:-2] + "Q'"
    return literal + "q" if literal.isalpha() else str(int(literal, 0) ^ 1)


def literals(kind: str, path: Path, item: re.Match[str], most: int) -> Iterator[Edit]:
    """Edits to the first literals in the first group of `item`."""
    text = re.sub(r"//.*", lambda comment: " " * len(comment[0]), item[1])
    for hit in list(LITERAL.finditer(text))[:most]:
        start = item.start(1) + hit.start()
        yield Edit(kind, path, start, start + len(hit[0]), another(hit[0]))


def candidates(crate: Path, covered: set[str]) -> Iterator[Edit]:
    for path, offset, line in covered_lines(crate, covered):
        for old, new in SWAPS.items():
            if (at := line.find(old)) >= 0:
                yield Edit("body", path, offset + at, offset + at + len(old), new)
    for path in sorted(crate.glob("src/**/*.txt")):
        yield Edit("data file", path, 0, 0, "q")
    for path in sorted(crate.glob("src/**/*.rs")):
        text = product(path)
        for item in re.finditer(r"(?ms)^ *(?:pub\S* )?(?:const|static) \w+: .*?= (.*?);$", text):
            yield from literals("constant", path, item, 0 if "unicode_tables" in path.parts else 2)
        for item in re.finditer(r"(?ms)^(?:macro_rules! \w+|\S*bitflags!) \{(.*?)^\}", text):
            yield from literals("macro", path, item, 12)
        # Order matters in types that derive it, and numbers in enums that have them.
        for item in re.finditer(r"(?ms)^#\[derive\([^\n]*\n.*?(?:struct|enum) (.*?)^\}", text):
            members = list(re.finditer(r"(?m)^    (?:pub )?\w+(?:: .*)?,$", item[1]))
            for a, b in zip(members, members[1:], strict=False):
                if "Ord" in item[0].split("\n")[0]:
                    swapped = b[0] + item[1][a.end() : b.start()] + a[0]
                    start = item.start(1)
                    yield Edit("type", path, start + a.start(), start + b.end(), swapped)
            for hit in re.finditer(r"(?m)^    \w+ = ([\d <]+),$", item[1]):
                start = item.start(1) + hit.start(1)
                yield Edit("type", path, start, start + len(hit[1]), "1 << 20")
