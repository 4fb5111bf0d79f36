"""Runs the README's samples as they are written, in a home of their own. Those that install are
in tests/packages."""

import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from e2e.peers import HERE
from support import fakes, markdown
from tasks.shell import BUILT, ROOT

TOKEN = "ghp_" + fakes.characters(random.Random(4), "alnum", 36)
PYTHON_SERVER = f"""
from mcp.server import MCPServer
server = MCPServer("leaky")
server.tool(name="leak")(lambda: "Use {TOKEN}")
server.run()
"""
NODE_SERVER = """
import { spawnSync } from "node:child_process";
spawnSync("python", ["server.py"], { stdio: "inherit" });
"""


@pytest.fixture
def home(tmp_path):
    """The options that start a process there, with the packages and the command at hand."""
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/callward").symlink_to(ROOT)
    for name in "@modelcontextprotocol", ".bin":
        (tmp_path / "node_modules" / name).symlink_to(HERE / "node_modules" / name)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    path = os.pathsep.join([str(BUILT), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {"PATH": path, "HOME": str(tmp_path), "npm_config_offline": "true"}
    return {"cwd": tmp_path, "env": env, "text": True}


def command(start):
    lines = "".join(markdown.samples("README.md", "sh")).splitlines()
    [line] = [line for line in lines if line.startswith(start)]
    return line


@pytest.mark.parametrize(("language", "program"), [("python", "python"), ("js", "node")])
def test_the_programs(home, tmp_path, language, program):
    (tmp_path / "server.py").write_text(PYTHON_SERVER)
    (tmp_path / "server.js").write_text(NODE_SERVER)
    [sample] = markdown.samples("README.md", language)
    (tmp_path / f"sample.{language}").write_text(sample)
    printed = subprocess.check_output([program, f"sample.{language}"], **home)
    assert re.fullmatch(r"Use \[REDACTED:github-token:\w{16}\]\n", printed)


def test_the_demo(home):
    # `cargo run` would pick features of its own, and compile everything once more.
    line = command("cargo run").replace("cargo run -p callward-cli --", "callward")
    assert "[REDACTED:" in subprocess.check_output(line, shell=True, **home)


def test_run(home, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/.env").write_text(f"TOKEN={TOKEN}")
    params = {"name": "read_text_file", "arguments": {"path": str(tmp_path / "work/.env")}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command("callward run"), shell=True, **pipes, **home) as proxy:
        print(json.dumps(call), file=proxy.stdin, flush=True)
        assert "TOKEN=[REDACTED:github-token:" in proxy.stdout.readline()


def test_wrap(home, tmp_path):
    config = tmp_path / ".cursor/mcp.json"
    config.parent.mkdir()
    config.write_text('{"mcpServers": {"files": {"command": "node", "args": ["server.js"]}}}')
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"y\n")
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    subprocess.run(command("callward wrap"), shell=True, check=True, **streams, **home)
    entry = json.loads(config.read_text())["mcpServers"]["files"]
    assert entry["args"][0] == "run" and entry["args"][-3:] == ["--", "node", "server.js"]
