"""Installs Callward as a user would, outside the checkout, and shows that the result works."""

import json
import os
import random
import subprocess
import sys
import tomllib
from contextlib import closing

from e2e.peers import Connection, Installed, filesystem
from support import fakes
from tasks.prepare import programs_of
from tasks.shell import ROOT, TESTS, run

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]


def build_python(kind, folder, env):
    build = [
        sys.executable,
        "-m",
        "build",
        "--no-isolation",
        f"--{kind}",
        "--outdir",
        folder / "dist",
    ]
    run(*build, ROOT / "bindings/python", env=env)
    return next((folder / "dist").iterdir())


def with_pip(source, folder, env):
    run(sys.executable, "-m", "venv", folder / "venv")
    programs = programs_of(folder / "venv")
    run(programs / "pip", "install", source, cwd=folder, env=env)
    # The package needs nothing else. Only the client below needs the SDK.
    version = "import callward; callward.Guard().scan(''); print(callward.__version__)"
    assert run(programs / "python", "-c", version, cwd=folder, capture=True).strip() == VERSION
    run(programs / "pip", "install", "--quiet", "--constraint", TESTS / "requirements.txt", "mcp")
    works(Installed(programs / "callward", python=programs / "python"), folder, library="python")


def with_npm(source, folder, env, *options):
    (folder / "package.json").write_text("{}")
    run("npm", "install", "--no-audit", "--no-fund", *options, source, cwd=folder, env=env)
    assert (
        json.loads((folder / "node_modules/callward/package.json").read_text())["version"]
        == VERSION
    )
    as_module = "import { Guard } from 'callward'; new Guard().scan('')"
    run("node", "--input-type=module", "--eval", as_module, cwd=folder)
    works(Installed(folder / "node_modules/.bin/callward", project=folder), folder, library="node")


def works(installed, folder, library=None):
    """Runs the demo, and guards a published server with the command and with the library."""

    def callward(word):
        env = os.environ | {"CALLWARD_HOME": str(folder / "home")}
        return subprocess.check_output([installed.command, word], cwd=folder, env=env, text=True)

    assert callward("--version").split() == ["callward", VERSION]
    demo = callward("demo")
    assert "[REDACTED:" in demo and "refused" in demo

    (folder / "files").mkdir()
    (folder / "files/.env").write_text(
        "TOKEN=ghp_" + fakes.characters(random.Random(3), "alnum", 36)
    )
    (folder / "config.json").write_text('{"state": "state"}')
    for sdk, way in [("node", "proxy"), *([(library, "wrap")] if library else [])]:
        server = filesystem(folder / "files")
        with closing(
            Connection(sdk, way, folder / "config.json", server, installed=installed)
        ) as files:
            text = files.text("read_text_file", path=folder / "files/.env")
            assert text.startswith("TOKEN=[REDACTED:github-token:")
