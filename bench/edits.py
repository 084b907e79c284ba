"""Edits to a crate's bodies, constants, macros, types, impls, manifest and data files."""

import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from common import WORK, unpack

ENV = {"CARGO_PROFILE_DEV_DEBUG": "0", "NEXTEST_DOUBLE_SPAWN": "0", "RUST_BACKTRACE": "0"}
# An edit can make a test loop or wait for ever.
NEXTEST = """profile.default.slow-timeout = { period = "4s", terminate-after = 1 }
profile.default.test-threads = 8
profile.patient.slow-timeout = { period = "20s", terminate-after = 1 }
"""
SWAPS = {" == ": " != ", " != ": " == ", " && ": " || ", " || ": " && ", " < ": " >= "}
SWAPS |= {" >= ": " < ", " > ": " <= ", " <= ": " > ", "true": "false", "false": "true"}
SWAPS |= {" + ": " - ", " - ": " + ", " * ": " + ", " / ": " * ", " += ": " -= ", "if !": "if "}
SWAPS |= {" | ": " & ", " & ": " | ", " ^ ": " | ", " << ": " >> ", " >> ": " << ", "& !": "& "}
SWAPS |= {".union(": ".difference(", ".intersection(": ".union(", "::empty()": "::all()"}
LITERAL = re.compile(r"b?'[^'\\]'|\b0x[0-9a-f]+\b|(?<![\w.{])\d+(?![\w.}])|(?<=\")[a-z]+(?=\")")
STATEMENT = re.compile(r"(?m)^ +((?!let |return|break|continue|debug_)[\w.*$:]+[( ].*;)$")
# Each is wrong, and stands in for a derive.
IMPLS = {
    "PartialEq": "impl PartialEq for {} {{ fn eq(&self, _: &Self) -> bool {{ false }} }}",
    "Clone": "impl Clone for {} {{ fn clone(&self) -> Self {{ panic!() }} }}",
    "Default": "impl Default for {} {{ fn default() -> Self {{ panic!() }} }}",
}
DATA = {".wav", ".txt", ".json", ".csv", ".bin"}


@dataclass(frozen=True)
class Edit:
    """Offsets count bytes."""

    kind: str
    path: Path
    start: int
    end: int
    text: str

    def line(self) -> int:
        return self.path.read_bytes().count(b"\n", 0, self.start) + 1


def workshop(spec: str, purpose: str) -> Path:
    """A copy of the crate to edit."""
    crate = WORK / purpose / spec.split("@")[0]
    ignore = shutil.ignore_patterns(".git", "target", "benches", "rust-toolchain*")
    shutil.copytree(
        unpack(spec), crate, dirs_exist_ok=True, ignore=ignore, copy_function=shutil.copy
    )
    # Benches and examples only slow each build down.
    shutil.rmtree(crate / "examples", ignore_errors=True)
    unused = r"(?ms)^\[(\[bench\]|\[example\]|dev-dependencies.(criterion|cpal))\].*?(\n\n|\Z)"
    (crate / "Cargo.toml").write_text(re.sub(unused, "", (crate / "Cargo.toml").read_text()))
    (crate / ".config").mkdir(exist_ok=True)
    (crate / ".config/nextest.toml").write_text(NEXTEST)
    return crate


def harmless(crate: Path, covered: set[str]) -> Iterator[Edit]:
    """A statement that does nothing, at the start of each function that a test runs."""
    for name in sorted({line.rsplit(":", 1)[0] for line in covered}):
        text = (crate / name).read_bytes()
        for hit in re.finditer(rb"(?m)^ *(?:pub\S* )?fn .*\{$", text):
            number = text.count(b"\n", 0, hit.start()) + 1
            if f"{name}:{number}" in covered:
                statement = " core::hint::black_box(1);"
                yield Edit("harmless", crate / name, hit.end(), hit.end(), statement)


@contextmanager
def applied(edit: Edit) -> Iterator[None]:
    before = edit.path.read_bytes()
    edit.path.write_bytes(before[: edit.start] + edit.text.encode("latin-1") + before[edit.end :])
    try:
        yield
    finally:
        edit.path.write_bytes(before)


def product(path: Path) -> str:
    """A file up to its unit tests, with one character for each byte, and comments blanked."""
    tests = r"#\[cfg\(test\)\]\s*mod \w+ \{|#\[test\]"
    text = re.split(tests, path.read_bytes().decode("latin-1"))[0]
    return re.sub(r"//.*", lambda comment: " " * len(comment[0]), text)


def another(literal: str) -> str:
    if literal.endswith("'"):
        return literal[:-2] + "Q'"
    if literal.isalpha():
        return literal + "q"
    return str(int(literal, 16 if literal.startswith("0x") else 10) ^ 1)


def in_code(kind: str, path: Path, start: int, text: str) -> Iterator[Edit]:
    """Other operators and literals, and statements left out."""
    for old, new in SWAPS.items():
        for hit in re.finditer(re.escape(old), text):
            yield Edit(kind, path, start + hit.start(), start + hit.end(), new)
    for hit in LITERAL.finditer(text):
        yield Edit(kind, path, start + hit.start(), start + hit.end(), another(hit[0]))
    for hit in STATEMENT.finditer(text):
        yield Edit(kind, path, start + hit.start(1), start + hit.end(1), "")


def in_types(path: Path, text: str) -> Iterator[Edit]:
    for item in re.finditer(r"(?ms)^(?:pub\S* )?(?:struct|enum) [^;]*?\{(.*?)^\}", text):
        start = item.start(1)
        members = list(re.finditer(r"(?m)^    (?:pub\S* )?\w+(?:: .*|\(.*\))?,$", item[1]))
        for a, b in zip(members, members[1:], strict=False):
            swapped = b[0] + item[1][a.end() : b.start()] + a[0]
            yield Edit("type", path, start + a.start(), start + b.end(), swapped)
        for hit in re.finditer(r"(?m)^    \w+ = ([\d <]+),$", item[1]):
            yield Edit("type", path, start + hit.start(1), start + hit.end(1), "1 << 20")
    for hit in re.finditer(r"(?m)^#\[repr\((?:transparent|C)\)\]", text):
        yield Edit("type", path, hit.start(), hit.end(), "#[repr(align(64))]")
    for hit in re.finditer(r"(?m)^(?=(?:pub\S* )?struct )", text):
        yield Edit("type", path, hit.start(), hit.end(), "#[repr(C, align(256))]\n")


def in_impls(path: Path, text: str) -> Iterator[Edit]:
    derives = r"(?m)^#\[derive\((.*)\)\]\n(?=(?:#.*\n)*(?:pub\S* )?(?:struct|enum) (\w+)[ (])"
    for item in re.finditer(derives, text):
        names = item[1].split(", ")
        for name in sorted(set(names) & set(IMPLS)):
            others = ", ".join(other for other in names if other != name)
            written = f"{IMPLS[name].format(item[2])}\n#[derive({others})]\n"
            yield Edit("impl", path, item.start(), item.end(), written)
    for item in re.finditer(r"(?ms)^impl\b[^{]*? ([\w:]+)(?:<[^{]*>)? for [^{]*\{\n(.*?)^\}", text):
        if item[1] == "Drop":
            yield Edit("impl", path, item.start(), item.end(), "")
        methods = list(re.finditer(r"(?ms)^(?:    #[^\n]*\n)*    fn .*?^    \}\n", item[2]))
        # The trait's own method takes the place of one that is left out.
        for method in methods[1:]:
            start = item.start(2)
            yield Edit("impl", path, start + method.start(), start + method.end(), "")


def in_manifest(path: Path) -> Iterator[Edit]:
    text = path.read_bytes().decode("latin-1")
    profile = "\n[profile.test.package.{}]\n".format(tomllib.loads(text)["package"]["name"])
    for setting in ["overflow-checks = false", "debug-assertions = false"]:
        yield Edit("manifest", path, len(text), len(text), profile + setting)
    for hit in re.finditer(r"(?m)^default = \[([^]]+)\]", text):
        yield Edit("manifest", path, hit.start(1), hit.end(1), "")
    # A feature that is on, and does nothing, changes what code says `cfg!` or `cfg(not(..))`.
    for hit in re.finditer(r'(?m)^std = \[(\s*"[^]]+)\]', text):
        yield Edit("manifest", path, hit.start(1), hit.end(1), "")
    for hit in re.finditer(r'(?m)^(?:version|description) = "(\w)', text[: text.find("\n[lib]")]):
        yield Edit("manifest", path, hit.start(1), hit.end(1), "9")


def candidates(crate: Path, covered: set[str]) -> Iterator[Edit]:
    """`covered` has each line that a test executes, as PATH:NUMBER."""
    for path in sorted(crate.glob("src/**/*.rs")):
        if "tests" in path.relative_to(crate).with_suffix("").parts:
            continue
        text, offset = product(path), 0
        macros = list(re.finditer(r"(?ms)^macro_rules! \w+ [{(](.*?)^[})]", text))
        for item in macros:
            yield from in_code("macro", path, item.start(1), item[1])
        for number, line in enumerate(text.split("\n"), start=1):
            is_plain = "assert" not in line and not any(
                m.start() <= offset < m.end() for m in macros
            )
            if is_plain and f"{path.relative_to(crate)}:{number}" in covered:
                yield from in_code("body", path, offset, line)
            offset += len(line) + 1
        for item in re.finditer(r"(?ms)^ *(?:pub\S* )?(?:const|static) \w+: .*?= (.*?);$", text):
            yield from in_code("constant", path, item.start(1), item[1])
        yield from in_types(path, text)
        yield from in_impls(path, text)
    yield from in_manifest(crate / "Cargo.toml")
    for path in sorted(crate.glob("*/**/*")):
        if path.suffix in DATA and path.relative_to(crate).parts[0] not in ("target", ".git"):
            size = path.stat().st_size
            yield Edit("data file", path, size // 2, size, "")
            yield Edit("data file", path, 0, 1, "q")
