"""Published servers, and the official clients, each in a process of its own.

A client is given its setup as JSON, and reads one order a line: `{}` to list the tools, or
`{"name", "arguments", "cancel"}` to call one. It writes `[kind, value]` for each progress, sampling
or elicitation that it meets, and `["done", outcome]` once connected and after each order.
`{"method", "params"}` calls any other method of the client, by its TypeScript name.

A call may also have an `answer` for the forms that it meets. With `"never"` the client writes
`["withdrawn", null]` when the form is taken back. With `round`, the client adds those members to
the call, and hands over an `input_required` result instead of following it.
"""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

from tasks.shell import BUILT, CALLWARD, EXE, ROOT

HERE = Path(__file__).parent
SERVERS = HERE / "node_modules/@modelcontextprotocol"
NAME = "server"

EVERYTHING = ["node", SERVERS / "server-everything/dist/index.js", "stdio"]
FIXTURE = BUILT / f"examples/fixture{EXE}"


def filesystem(folder):
    return ["node", SERVERS / "server-filesystem/dist/index.js", folder]


def time_server(zone):
    return [sys.executable, "-m", "mcp_server_time", "--local-timezone", zone]


@dataclass
class Installed:
    """Where the command, a Python with the package, and a project with the Node package are."""

    command: Path = CALLWARD
    python: Path = Path(sys.executable)
    project: Path = ROOT


class Connection:
    """`way` is `wrap`, `proxy`, `serve` or `serve-all` (at `url`), or `unguarded`.
    `answers` are for the server. Only the Node client sends a `key`."""

    def __init__(
        self,
        sdk,
        way,
        config,
        command,
        answers=None,
        env=None,
        installed=None,
        mode="auto",
        url=None,
        key=None,
    ):
        installed = installed or Installed()
        clients = {
            "python": [installed.python, HERE / "client.py"],
            "node": ["node", HERE / "client.js"],
        }
        if way == "proxy":
            command = [installed.command, "run", "--config", config, "--name", NAME, "--", *command]
        wrap = {"config": config, "name": NAME, "project": installed.project}
        setup = {
            "server": {"command": command[0], "args": command[1:], "env": env or {}},
            "wrap": wrap if way == "wrap" else None,
            "answers": answers or {},
            "mode": mode,
            "url": url,
            "key": key,
        }
        self.process = subprocess.Popen(
            [*clients[sdk], json.dumps(setup, default=str)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        self.met = []
        self.revision = self.outcome()

    def hear(self):
        line = self.process.stdout.readline()
        assert line, f"the client ended with status {self.process.wait()}"
        return json.loads(line)

    def outcome(self):
        while (told := self.hear())[0] != "done":
            self.met.append(told)
        return told[1]

    def order(self, **order):
        print(json.dumps(order, default=str), file=self.process.stdin, flush=True)

    def tools(self):
        self.order()
        return {tool["name"]: tool for tool in self.outcome()["tools"]}

    def call(self, name, *, cancel=False, **arguments):
        self.order(name=name, arguments=arguments, cancel=cancel)
        return self.outcome()

    def text(self, name, **arguments):
        """The text of a call that must work."""
        result = self.call(name, **arguments)
        assert "content" in result and not result.get("isError"), result
        return "\n".join(block["text"] for block in result["content"])

    def refusal(self, name, **arguments):
        """The rule and the text of a call that must be refused."""
        result = self.call(name, **arguments)
        assert result.get("isError"), result
        return result["_meta"]["callward/refusal"]["rule"], result["content"][0]["text"]

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def close(self):
        if self.process.returncode is None:
            self.process.communicate()
            assert self.process.returncode == 0
