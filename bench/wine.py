"""The steps of systems.py under Wine, with the Windows builds of Rust, nextest and our own program.

It needs Debian or one of its kin, and micromamba. Neither Visual Studio nor the Windows SDK is
installed: LLD stands in for `link.exe`, and MinGW's import libraries and the files in wine/ for
the C runtime. The first run compiles nextest and our program, which takes about twenty minutes.
"""

import os
import shutil
import subprocess
from pathlib import Path

from common import REPOSITORY, WORK, run
from systems import Machine, check

TARGET = "x86_64-pc-windows-msvc"
RUST = "1.93.1"
NEXTEST = "0.9.143"
GCC = "x86_64-w64-mingw32-gcc"
MINGW = Path("/usr/x86_64-w64-mingw32/lib")
SOURCES = REPOSITORY / "bench/wine"
HOME = WORK / "wine"
LIBRARIES = HOME / "lib"
PROGRAMS = HOME / "bin"


def with_tools(command: str) -> str:
    return run(["bash", "-c", f"source scripts/tools.sh; {command}"]).stdout.strip()


def make_libraries() -> None:
    """Those that rustc names for MSVC's linker."""
    shutil.rmtree(LIBRARIES, ignore_errors=True)
    LIBRARIES.mkdir(parents=True)
    for library in MINGW.glob("lib*.a"):
        if library.stem != "libmsvcrt":
            (LIBRARIES / f"{library.stem.removeprefix('lib')}.lib").symlink_to(library)
    run([GCC, "-O1", "-c", SOURCES / "program.c", SOURCES / "runtime.c"], LIBRARIES)
    exports = "LIBRARY vcruntime140.dll\nEXPORTS\n__CxxFrameHandler3\n_CxxThrowException\n"
    (LIBRARIES / "unwinding.def").write_text(exports)
    run([HOME / "llvm-dlltool", "-mi386:x86-64", "-dunwinding.def", "-lunwinding.lib"], LIBRARIES)
    libgcc = run([GCC, "-print-libgcc-file-name"]).stdout.strip()
    parts = ["program.o", "runtime.o", "unwinding.lib", "ucrtbase.lib", "mingwex.lib", libgcc]
    run([HOME / "llvm-ar", "qcsL", "msvcrt.lib", *parts], LIBRARIES)
    (LIBRARIES / "MSVCRT.lib").symlink_to("msvcrt.lib")
    for empty in ["legacy_stdio_definitions.lib", "oldnames.lib", "OLDNAMES.lib"]:
        run([HOME / "llvm-ar", "rc", empty], LIBRARIES)


def build_programs() -> None:
    cargo = Path(with_tools("cross_rust")) / "cargo"
    suffix = TARGET.replace("-", "_")
    variables = {
        "RUSTC": str(cargo.with_name("rustc")),
        "LIB": str(LIBRARIES),
        "CARGO_PROFILE_DEV_DEBUG": "false",
        f"CARGO_TARGET_{suffix.upper()}_LINKER": "rust-lld",
        f"CC_{suffix}": GCC,
        f"CFLAGS_{suffix}": "-D_UCRT -g0",
        f"AR_{suffix}": str(HOME / "llvm-lib"),
    }
    flags = ["--locked", f"--target={TARGET}"]
    if not (PROGRAMS / "cargo-nextest.exe").exists():
        features = ["--no-default-features", "--features=default-no-update"]
        install = ["install", "--debug", f"--root={HOME}", f"cargo-nextest@{NEXTEST}"]
        run([cargo, *install, *flags, *features], env=variables)
    run([cargo, "build", "--release", "--target-dir=target/wine", *flags], env=variables)
    for name in ["cargo-covrel.exe", "covrel-shim.exe"]:
        shutil.copy(REPOSITORY / "target/wine" / TARGET / "release" / name, PROGRAMS)


def on_drive(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def main() -> None:
    with_tools(f"has wine && has {GCC} || debian_install wine wine64 gcc-mingw-w64-x86-64")
    PROGRAMS.mkdir(parents=True, exist_ok=True)
    rust = HOME / "rust/Library"
    if not rust.exists():
        flags = ["--yes", "--platform=win-64", "--channel=conda-forge", f"--prefix={rust.parent}"]
        run(["micromamba", "create", *flags, f"rust={RUST}"])
    shutil.copy(rust / "lib/rustlib" / TARGET / "bin/rust-lld.exe", PROGRAMS / "link.exe")
    # It plays each of these parts, by the name that it is started under.
    archiver = Path(with_tools('need_llvm_tools; realpath "$(which "$LLVM_COV")"'))
    for name in ["llvm-ar", "llvm-dlltool", "llvm-lib"]:
        (HOME / name).unlink(missing_ok=True)
        (HOME / name).symlink_to(archiver.with_name("llvm-ar"))
    make_libraries()
    build_programs()

    variables = {
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
        "HOME": str(HOME),
        "WINEPREFIX": str(HOME / "prefix"),
        "WINEDEBUG": "-all",
        # Wine's desktop would hold the pipes of whichever program has had it started.
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;explorer.exe=",
        "WINEPATH": f"{on_drive(PROGRAMS)};{on_drive(rust / 'bin')}",
        "LIB": on_drive(LIBRARIES),
        "CARGO_TERM_COLOR": "never",
    }
    if not (HOME / "prefix").exists():
        run(["wineboot", "--init"], env=variables)
    random = HOME / "prefix/drive_c/windows/system32/bcryptprimitives.dll"
    if not random.exists():
        flags = ["-shared", "-nostdlib", "-Wl,-e0"]
        run([GCC, *flags, SOURCES / "random.c", "-ladvapi32", "-o", random])
    # With random addresses, Wine now and then cannot map its shared data, and starts no program.
    wine = ["setarch", "--addr-no-randomize", "wine"]
    covrel = [*wine, "cargo-covrel.exe", "covrel"]
    # While this waits for its input, Wine need not boot for each command.
    keeper = [*wine, "cmd"]
    with subprocess.Popen(keeper, env=variables, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL):
        check(Machine(covrel, variables, is_linux=False, is_windows=True))


if __name__ == "__main__":
    main()
