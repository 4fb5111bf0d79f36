"""Runs each Python sample of the guides as a program of its own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import mcp
import pytest

from tasks.shell import ROOT

from . import server
from .peers import IS_V1, assert_masked, call, connect

SAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def samples():
    for page in "docs/python.md", "docs/frameworks.md", "docs/backends.md":
        text = (ROOT / page).read_text("utf-8")
        for found in SAMPLE.finditer(text):
            if found[1].startswith("# mcp 1.x") == IS_V1:
                line = text.count("\n", 0, found.start()) + 1
                yield pytest.param(page, found[1], found[2], id=f"{page}:{line}")


@pytest.mark.anyio
@pytest.mark.parametrize(("page", "code", "output"), list(samples()))
async def test_sample(page, code, output, tmp_path):
    shutil.copy(server.__file__, tmp_path)
    (tmp_path / ".env").write_text(f"GITHUB_TOKEN={server.SECRET}")
    (tmp_path / "sample.py").write_text(code, "utf-8")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "FASTMCP_CHECK_FOR_UPDATES": "off"}
    if ".protect(" in code:
        run = mcp.StdioServerParameters(
            command=sys.executable, args=["sample.py"], cwd=tmp_path, env=env
        )
        async with connect(mcp.stdio_client(run)) as client:
            assert_masked(await call(client, "read_env"))
        return
    command = [sys.executable, "sample.py"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=env, input="y\n", text=True)
    if output is not None:
        assert re.sub(r":\w{16}\]", ":…]", printed) == output
    elif page == "docs/frameworks.md":
        assert_masked(printed)
