"""Reports on published crates: lcov beside cargo-llvm-cov's, and the page's size and speed."""

import re
import shutil
import subprocess
from pathlib import Path

from common import CRATES, REPOSITORY, WORK, covrel, install, llvm_tools, run, unpack

# Times each step up to its layout, on the largest file and the line that most tests run.
DRIVER = """<script type="module">(async () => {
  const [menu, list, chosen, more] =
    ["file", "lines", "chosen", "more"].map((id) => document.getElementById(id));
  const { files } = JSON.parse(document.getElementById("data").textContent);
  const shown = () => new Promise((done) =>
    new MutationObserver(done).observe(chosen, { childList: true }));
  if (!chosen.textContent) await shown();
  const times = { "load": performance.now() };
  const time = async (name, act) => {
    const start = performance.now();
    await act();
    document.body.offsetHeight;
    times[name] = performance.now() - start;
  };
  const most = (items, size) => items.reduce((a, b) => (size(b) > size(a) ? b : a));
  const largest = most(files, (file) => file.lines.length);
  menu.selectedIndex = files.indexOf(largest);
  await time("open the largest file", () => (menu.dispatchEvent(new Event("change")), shown()));
  const [busiest] = most(largest.lines, (line) => largest.tests[line[3]]);
  const row = document.getElementById("line-" + busiest);
  await time("choose its busiest line", () => (row.click(), shown()));
  await time(more.textContent, () => more.click());
  const key = new KeyboardEvent("keydown", { key: "ArrowDown", bubbles: true });
  await time("move down", () => (list.dispatchEvent(key), shown()));
  const phrases = Object.entries(times).map(([name, ms]) => `${name}: ${ms.toFixed(0)} ms`);
  console.log("TIMES " + phrases.join(", "));
})()</script></body>"""


def counts(lcov: str) -> dict[tuple[str, int], int]:
    found, file = {}, ""
    for record in lcov.splitlines():
        if record.startswith("SF:"):
            file = record[3:]
        elif record.startswith("DA:"):
            line, count = record[3:].split(",")[:2]
            found[file, int(line)] = int(count)
    return found


def is_test_code(file: str, line: int) -> bool:
    """By a rule of its own: the line's item, or one around it, has a test attribute."""
    lines = Path(file).read_text().splitlines()
    if lines[line - 1].lstrip().startswith("#[test]"):
        return True
    marks = (n for n, text in enumerate(lines[:line]) if re.match(r"\s*#\[.*\btest\b", text))
    for mark in marks:
        end = " " * (len(lines[mark]) - len(lines[mark].lstrip())) + "}"
        if end not in lines[mark : line - 1] or lines[mark + 1].startswith("mod test"):
            return True
    return False


def compare(crate: Path) -> int:
    """Returns the number of lines that differ. Tests that panic on purpose are left out."""
    sources = "".join(path.read_text() for path in crate.glob("src/**/*.rs"))
    panics = re.findall(r"#\[should_panic.*\]\s+(?:#.*\s+)*fn (\w+)", sources)
    tests = ["-E", " & ".join(["all()", *(f"not test(/::{name}$/)" for name in panics)])]
    tracefile = crate / "target/covrel.info"

    def collect() -> dict[tuple[str, int], int]:
        run([covrel(), "collect"], crate)
        run([covrel(), "report", "--format=lcov", "-o", tracefile, *tests], crate)
        return counts(tracefile.read_text())

    ours = collect()
    run(["genhtml", tracefile, "-o", crate / "target/genhtml"], WORK)
    theirs = counts(
        run(["cargo", "llvm-cov", "nextest", "--lcov", *tests], crate, llvm_tools()).stdout
    )
    differing = [line for line in ours if ours[line] != theirs.get(line)]
    # A hash map's random keys change how often some lines run, whatever measures them.
    varying: set[tuple[str, int]] = set()
    for _ in range(4):
        if differing := [line for line in differing if line not in varying]:
            varying |= {line for line, count in collect().items() if count != ours[line]}
    differing = [line for line in differing if line not in varying]
    lost = [line for line in theirs if line not in ours and not is_test_code(*line)]
    print(
        f"{crate.name}: {len(ours)} lines, {len(varying)} vary from run to run, "
        f"{len(differing)} others differ; cargo-llvm-cov has "
        f"{len(theirs.keys() - ours.keys())} more, {len(lost)} of them not test code"
    )
    for line in (differing + lost)[:10]:
        print(f"  {line}: {ours.get(line)} against {theirs.get(line)}")
    return len(differing) + len(lost)


def page(crate: Path) -> None:
    path = crate / "target/covrel.html"
    run([covrel(), "report", "--format=html", "-o", path], crate)
    print(f"{crate.name}: the page has {path.stat().st_size / 1e6:.2f} MB")
    path.write_text(path.read_text().replace("</body>", DRIVER))
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking"]
    flags = [f"--user-data-dir={WORK / 'browser'}", "--enable-logging=stderr", path.as_uri()]
    with subprocess.Popen(["timeout", "60", *browser, *flags], stderr=subprocess.PIPE) as shown:
        logged = (re.search(r'"TIMES (.*)"', line.decode()) for line in shown.stderr or [])
        times = next(filter(None, logged), None)
        shown.terminate()
    if not times:
        raise SystemExit("the page did not respond")
    print(" ", times[1])


def main() -> None:
    for tool, package in [("chromium", "chromium"), ("genhtml", "lcov")]:
        if not shutil.which(tool):
            run(["bash", "-c", f"source scripts/tools.sh && debian_install {package}"], REPOSITORY)
    install("cargo-llvm-cov@0.9.4")
    differences = sum(compare(unpack(spec)) for spec in CRATES)
    page(unpack(CRATES[-1]))
    if differences:
        raise SystemExit("the tracefiles differ")


if __name__ == "__main__":
    main()
