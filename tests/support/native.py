"""Builds C programs against the library, installed as a user would install it."""

import os
import shutil
import subprocess
import sys

import pytest

from tasks.shell import BUILT, ROOT

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
SANITIZED = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def need(program):
    """The path of a tool that a developer may lack, and CI may not."""
    path = shutil.which(program)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"`{program}` is not installed")
    return path


def install(prefix):
    script = ROOT / "ffi/install.py"
    subprocess.run([sys.executable, script, "--built", BUILT, "--prefix", prefix], check=True)
    return prefix


def compile_sanitized(source, prefix, program):
    library = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lcallward"]
    command = [need("cc"), "-std=c99", "-pthread", *STRICT, *SANITIZED, source, *library]
    subprocess.run([*command, "-o", program], check=True)
    return program
