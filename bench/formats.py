"""Whether an edit changes the same fingerprints in Mach-O and COFF objects as in ELF.

It compiles testdata/formats for three targets, once for each edit in edits.toml there, and links
nothing. Fingerprints are no part of any output, so an ignored unit test compares them.
"""

import re

from common import REPOSITORY, run


def main() -> None:
    toolchain = run(["bash", "-c", "source scripts/tools.sh; cross_rust"]).stdout.strip()
    test = [str(REPOSITORY / "scripts/test.sh"), "--bin=cargo-covrel", "--run-ignored=only"]
    done = run(
        [*test, "--no-capture", "an_edit_changes_in_each_format"],
        env={"COVREL_CROSS_RUSTC": f"{toolchain}/rustc"},
    )
    for line in done.stdout.splitlines():
        if line and not re.match(r"running \d|test ", line):
            print(line)


if __name__ == "__main__":
    main()
