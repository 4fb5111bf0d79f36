"""Where things are, and how commands are run."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TESTS = ROOT / "tests"
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
BUILT = TARGET / "debug"
EXE = ".exe" if sys.platform == "win32" else ""
CALLWARD = BUILT / f"callward{EXE}"


@dataclass(frozen=True)
class Options:
    fix: bool
    only: str | None


class Failure(Exception):
    """A step did not pass. The steps after it still run."""


def run(
    *command: str | Path,
    cwd: Path = ROOT,
    env: Mapping[str, str | Path] | None = None,
    capture: bool = False,
) -> str:
    """Runs a command with `env` added, and returns its output if that is captured."""
    words = [str(word) for word in command]
    print("$", shlex.join(words).replace(f"{ROOT}{os.sep}", ""), flush=True)
    # On Windows this finds `npm.cmd`, which starting `npm` would not.
    program = shutil.which(words[0])
    if program is None:
        raise Failure(f"`{words[0]}` is not installed")
    done = subprocess.run(
        [program, *words[1:]],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if capture else None,
        encoding="utf-8",
    )
    if done.returncode != 0:
        raise Failure(f"`{Path(words[0]).name}` ended with status {done.returncode}")
    return done.stdout or ""
