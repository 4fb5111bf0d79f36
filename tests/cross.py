#!/usr/bin/env python3
"""Builds for another system on x86-64 Linux, and runs its tests there under an emulator: the Rust
tests, which include `wrap` and the hooks, and the transcripts through the proxy. They run
in a network namespace that has only loopback.

On Debian, `windows` needs gcc-mingw-w64-x86-64, wine and wine64, and `arm` needs qemu-user,
gcc-aarch64-linux-gnu and libc6-dev-arm64-cross. Each needs Rust's standard library for its target,
from `rustup target add`, or else its source, which `--rust-src` names."""

import argparse
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tasks import prepare
from tasks.shell import TARGET, TESTS, Failure, run

Environment = dict[str, str | Path]
WORK = TARGET / "cross"
CRATES = ["callward", "callward-scan", "callward-wire", "callward-gateway", "callward-cli"]

# Wine 8 lacks this function, with which Rust's standard library gets random numbers.
PROCESS_PRNG = """
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return SystemFunction036(data, size); }
"""

# Tests start further programs, which the kernel has to hand to qemu. Since Linux 6.7, a user
# namespace can have such a rule of its own. It matches the header of a 64-bit Arm program.
ARM_PROGRAMS = rf"""
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc &&
printf %s ':arm:M:18:\xb7\x00::{WORK}/qemu:' > /proc/sys/fs/binfmt_misc/register &&
exec "$@"
"""
# Options, and not variables, since some programs are started with an empty environment. This
# processor has NEON, and none of the newer extensions that are slow to emulate.
QEMU = """#!/bin/sh
exec {qemu} -L /usr/aarch64-linux-gnu -cpu neoverse-n1 "$@"
"""


@dataclass(frozen=True)
class System:
    triple: str
    compiler: str
    command: str
    # What the tests run inside.
    inside: list[str]


WINDOWS = System("x86_64-pc-windows-gnu", "x86_64-w64-mingw32-gcc", "callward.exe", [])
ARM = System(
    "aarch64-unknown-linux-gnu",
    "aarch64-linux-gnu-gcc",
    "callward",
    ["unshare", "--mount", "sh", "-c", ARM_PROGRAMS, "sh"],
)


def wine(folder: Path) -> Environment:
    """Sets up a Windows of its own in `folder`."""
    environment: Environment = {
        "WINEPREFIX": folder,
        "WINEDEBUG": "-all",
        "CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER": "wine",
        "CALLWARD_TEST_EMULATOR": "wine",
    }
    run("wine", "wineboot", "--init", env=environment)
    (source := folder / "prng.c").write_text(PROCESS_PRNG)
    library = folder / "drive_c/windows/system32/bcryptprimitives.dll"
    run(WINDOWS.compiler, "-shared", source, "-ladvapi32", "-o", library)
    # The tests start a server of their own, inside their namespace.
    run("wineserver", "--wait", env=environment)
    return environment


def qemu() -> Environment:
    """Writes the script that `ARM_PROGRAMS` hands programs to."""
    (script := WORK / "qemu").write_text(QEMU.format(qemu=shutil.which("qemu-aarch64")))
    script.chmod(0o755)
    return {}


def standard_library(system: System, source: Path) -> Environment:
    """What makes Cargo build the standard library from the folder `library` of its source."""
    environment: Environment = {
        "RUSTC_BOOTSTRAP": "1",
        "CARGO_UNSTABLE_BUILD_STD": "std,test",
        "__CARGO_TESTS_ONLY_SRC_ROOT": source,
    }
    if system == WINDOWS:
        for name in "rsbegin", "rsend":
            rustc = ["rustc", "--target", system.triple, "--emit", f"obj={WORK / name}.o"]
            run(*rustc, source / f"rtstartup/{name}.rs", env=environment)
        environment["CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS"] = f"-L native={WORK}"
    return environment


def test(
    system: System, scratch: Path, rust_src: Path | None, parts: list[str], only: str | None
) -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    setting = "CARGO_TARGET_" + system.triple.upper().replace("-", "_")
    environment: Environment = {
        f"{setting}_LINKER": system.compiler,
        "CARGO_PROFILE_DEV_DEBUG": "false",
        # Build scripts see other settings here, which would outdate the usual build.
        "CARGO_TARGET_DIR": WORK,
    }
    environment |= wine(scratch) if system == WINDOWS else qemu()
    environment |= standard_library(system, rust_src.resolve()) if rust_src else {}
    selection = ["--locked", "--target", system.triple, *(f"--package={it}" for it in CRATES)]
    run("cargo", "build", *selection, "--lib", "--bins", "--tests", "--examples", env=environment)
    inside: list[str | Path] = [sys.executable, TESTS / "agents/isolated.py", *system.inside]
    if "rust" in parts:
        filters = [only] if only else []
        tests = ["cargo", "test", "--offline", *selection, "--tests", "--no-fail-fast", *filters]
        run(*inside, *tests, "--", "--quiet", env=environment)
    if "transcripts" in parts:
        pytest = [str(prepare.python_tools() / "pytest"), "--config-file", TESTS / "pytest.ini"]
        environment["CALLWARD_TEST_COMMAND"] = WORK / system.triple / "debug" / system.command
        chosen = f"proxy and {only}" if only else "proxy"
        # A debug build under qemu takes too long for that transcript.
        chosen += " and not (50 and MB)" if system == ARM else ""
        run(*inside, *pytest, "-k", chosen, TESTS / "transcripts", env=environment)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("system", choices=["windows", "arm"])
    parser.add_argument("--rust-src", type=Path, metavar="FOLDER", help="the source's `library`")
    parser.add_argument("--parts", nargs="*", choices=["rust", "transcripts"], help="or none")
    parser.add_argument("-k", dest="only", metavar="TEXT", help="only tests with this in the name")
    given = parser.parse_args()
    parts = ["rust", "transcripts"] if given.parts is None else given.parts
    try:
        # Outside the checkout, since Wine links to `/` there, and linters follow links.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            system = WINDOWS if given.system == "windows" else ARM
            test(system, Path(scratch), given.rust_src, parts, given.only)
    except Failure as failure:
        print(f"failed: {failure}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
