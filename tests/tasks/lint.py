"""Checks that run no test."""

import difflib
import sys
from pathlib import Path

from . import prepare
from .shell import BUILT, CALLWARD, EXE, ROOT, Failure, Options, run

PYTHON_SOURCE = [
    "benches",
    "bindings/config_types.py",
    "bindings/python",
    "ffi/install.py",
    "tests/release.py",
    "tests/run.py",
    "tests/tasks",
]

CONFIG_TYPES = [sys.executable, "bindings/config_types.py"]
GENERATORS: dict[str, list[str | Path]] = {
    "ffi/include/callward.h": [BUILT / f"examples/header{EXE}"],
    "docs/config.schema.json": [CALLWARD, "check", "--schema"],
    "bindings/node/lib/config.ts": [*CONFIG_TYPES, "typescript", CALLWARD],
    "bindings/python/callward/config.py": [*CONFIG_TYPES, "python", CALLWARD],
}


def rustfmt(options: Options) -> None:
    """the format of all Rust"""
    run("cargo", "fmt", "--all", *([] if options.fix else ["--check"]))


def clippy(_: Options) -> None:
    """lints on all Rust"""
    run("cargo", "clippy", "--locked", "--workspace", "--all-targets", "--", "-D", "warnings")


def ruff(options: Options) -> None:
    """the format of all Python, and lints on it"""
    program = prepare.python_tools() / "ruff"
    run(program, "format", *([] if options.fix else ["--diff"]))
    run(program, "check", *(["--fix"] if options.fix else []))


def mypy(_: Options) -> None:
    """the types of Python source"""
    run(prepare.python_tools() / "mypy", "--config-file", "tests/mypy.ini", *PYTHON_SOURCE)


def biome(options: Options) -> None:
    """the format of all JavaScript and TypeScript, and lints on it"""
    program = prepare.node_modules(ROOT) / ".bin/biome"
    run(program, "check", "--error-on-warnings", *(["--write"] if options.fix else []))


def tsc(_: Options) -> None:
    """the types of TypeScript source, and of the admin page"""
    for project in "bindings/node", "cli/src/admin/page":
        run(prepare.node_modules(ROOT) / ".bin/tsc", "--project", project, "--noEmit")


def generated(options: Options) -> None:
    """that the C header and the config's schema and types match the source"""
    prepare.workspace()
    stale = []
    for name, command in GENERATORS.items():
        fresh, kept = run(*command, capture=True), (ROOT / name).read_text("utf-8")
        if options.fix:
            (ROOT / name).write_text(fresh, "utf-8", newline="\n")
        elif fresh != kept:
            print(*difflib.unified_diff(kept.splitlines(True), fresh.splitlines(True)), sep="")
            stale.append(name)
    if stale:
        raise Failure(f"stale: {', '.join(stale)}; run `python3 tests/run.py generated --fix`")
