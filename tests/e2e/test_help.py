"""The command's own help: examples, completions and progress."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from e2e.peers import EVERYTHING
from tasks.shell import CALLWARD


def output(*arguments):
    return subprocess.run([CALLWARD, *arguments], capture_output=True, text=True, check=True).stdout


def commands():
    return set(re.findall(r"^  ([a-z]+)  ", output("--help"), re.MULTILINE)) - {"help"}


def test_every_command_has_examples_that_parse():
    assert {"run", "serve"} < commands()
    for command in commands():
        examples = re.findall(r"^  callward (.+)", output(command, "--help"), re.MULTILINE)
        assert examples, command
        for example in examples:
            # An unknown option is an error before `--help` is reached.
            output(*shlex.split(example.partition(" -- ")[0]), "--help")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "powershell"])
def test_completions_name_every_command(shell):
    script = output("completions", shell)
    assert all(command in script for command in commands())


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
def test_progress_is_shown_on_a_terminal_only(tmp_path):
    command = [CALLWARD, "pin", "--name", "all", "--", *EVERYTHING]
    env = os.environ | {"CALLWARD_HOME": str(tmp_path), "TERM": "xterm"}
    ours, its = os.openpty()
    subprocess.run(command, stderr=its, env=env, check=True)
    assert b"Listing all" in os.read(ours, 1 << 16)
    assert b"Listing" not in subprocess.run(command, capture_output=True, env=env).stderr
