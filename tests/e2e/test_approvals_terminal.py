"""`approve` and `review` as a person uses them, in a pseudo-terminal."""

import json
import os
import re
import select
import subprocess
import sys
from contextlib import closing

import pytest

from e2e.peers import HERE
from e2e.person import Person, new_text, refusal
from tasks.shell import CALLWARD

pty = pytest.importorskip("pty", reason="Windows has no pseudo-terminal of this kind")


class Terminal:
    def __init__(self, config, *words):
        self.screen, device = pty.openpty()
        command = [CALLWARD, "--config", config, *words]
        self.process = subprocess.Popen(command, stdin=device, stdout=device, stderr=device)
        os.close(device)

    def type(self, line):
        os.write(self.screen, f"{line}\n".encode())

    def read_until(self, wanted):
        shown = b""
        while wanted.encode() not in shown:
            assert select.select([self.screen], [], [], 20)[0], shown
            shown += os.read(self.screen, 1 << 16)
        return re.sub(r"\x1b\[[\d;]*m|\r", "", shown.decode())

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.screen)


def test_watching_asks_about_each_call_and_ignores_what_was_typed_before_it(tmp_path):
    with (
        closing(Person(tmp_path, "node", "proxy", "legacy", has_forms=False)) as person,
        closing(Terminal(person.file, "approve")) as terminal,
    ):
        terminal.read_until("Watching")
        for key, outcome in [("", "Left waiting"), ("n", "Denied"), ("y", "Approved")]:
            terminal.type("y")
            text = new_text()
            refusal(person.post(text))
            assert text in terminal.read_until("Enter to skip:")
            terminal.type(key)
            terminal.read_until(outcome)
            person.post(text)
            assert len(person.posts(text)) == (key == "y")


def test_an_upgrade_shows_a_repeated_change_once_and_is_approved_tool_by_tool(tmp_path):
    config, listing = tmp_path / "config.json", tmp_path / "tools.json"
    config.write_text(json.dumps({"state": str(tmp_path / "state")}))

    def pin(tools):
        listing.write_text(json.dumps(tools))
        server = [sys.executable, HERE / "listing_server.py", listing]
        command = [CALLWARD, "pin", "--config", config, "--name", "notes", "--", *server]
        return subprocess.run(command, capture_output=True).returncode

    old = [{"name": f"tool{n}", "inputSchema": {"type": "object"}} for n in range(8)]
    new = [tool | {"execution": {"taskSupport": "forbidden"}} for tool in old]
    for tool in new[1:]:
        tool["title"] = "Notes"
    for tool in new[:3]:
        tool["annotations"] = {"readOnlyHint": True}
    new[7]["description"] = "Saves\u202e a note."
    assert (pin(old), pin(new)) == (0, 1)

    with closing(Terminal(config, "review")) as terminal:
        shown = " ".join(terminal.read_until("[N]o:").split())
        for part in [
            'In all 8 other /execution + {"taskSupport":"forbidden"}',
            "In all but tool0 wording /title + Notes",
            'In tool0, tool1, tool2 annotations /annotations + {"readOnlyHint":true}',
            r"wording /description + Saves\u{202e} a note.",
        ]:
            assert shown.count(part) == 1, shown
        # The hidden character is a finding, so that tool is shown whole as well.
        assert shown.count("/execution") == 2
        terminal.type("o")
        for key in ["y", "", "q"]:
            assert "/execution" in terminal.read_until("[q]uit:")
            terminal.type(key)
        terminal.read_until("Approved 1 of 8")
    assert (pin(new[:1]), pin(new[:2])) == (0, 1)
