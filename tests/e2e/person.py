"""A user with a config, a notes server behind the guard, a client and a terminal."""

import json
import subprocess
import sys
import uuid

from e2e.peers import HERE, NAME, Connection
from tasks.shell import CALLWARD

ASKS_ABOUT_POSTS = {
    "policy": {"rules": [{"match": "post_message", "action": "approve", "reason": "it is public"}]}
}


def chose(decision):
    return {"action": "accept", "content": {"decision": decision}}


def refusal(result):
    assert result.get("isError"), result
    return result["_meta"]["callward/refusal"]


def new_text():
    return f"note {uuid.uuid4().int % 10**8}"


class Person:
    """`way` is `wrap`, `proxy` or `gateway`, and `era` is `legacy` or `modern`."""

    def __init__(self, folder, sdk, way, era, config=ASKS_ABOUT_POSTS, has_forms=True):
        self.file, self.received = folder / "config.json", folder / "received.jsonl"
        self.era, self.prefix = era, ""
        notes = [CALLWARD, "demo-server", folder / "note.txt"]
        command = [sys.executable, HERE / "tap.py", self.received, *notes]
        config = config | {"state": folder / "state"}
        if way == "gateway":
            config["servers"] = {
                NAME: {"command": command[0], "args": command[1:]},
                "spare": {"command": notes[0], "args": notes[1:]},
            }
            self.prefix = f"{NAME}__"
            way, command = "unguarded", [CALLWARD, "run", "--config", self.file]
        self.file.write_text(json.dumps(config, default=str))
        self.client = Connection(
            sdk,
            way,
            self.file,
            command,
            answers={"elicitation": {"action": "cancel"}} if has_forms else {},
            mode="legacy" if era == "legacy" else "auto",
        )
        assert (self.client.revision >= "2026-07-28") == (era == "modern")

    def close(self):
        # After a failure the client may still be waiting on a form.
        try:
            self.client.process.communicate(timeout=10)
        finally:
            self.client.process.kill()

    def begin(self, name, arguments, cancel=False, **how):
        self.client.met.clear()
        self.client.order(name=self.prefix + name, arguments=arguments, cancel=cancel, **how)

    def call(self, name, arguments, **how):
        self.begin(name, arguments, **how)
        return self.client.outcome()

    def post(self, text, **how):
        return self.call("post_message", {"text": text}, **how)

    def forms(self):
        """What the last call asked."""
        return [message for kind, message in self.client.met if kind == "elicitation"]

    def posts(self, text):
        """The params of each call with this text that has reached the server."""
        # The server has read all that came before a call that it answers.
        assert not self.call("search", {}).get("isError")
        messages = map(json.loads, self.received.read_text("utf-8").splitlines())
        everything = [message.get("params", {}) for message in messages]
        return [params for params in everything if params.get("arguments") == {"text": text}]

    def run(self, *words):
        done = subprocess.run(
            [CALLWARD, "--config", self.file, *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
