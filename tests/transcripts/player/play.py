"""Plays one case on one surface, and checks what holds in every case: nothing is sent that the
transcript does not expect, and no secret reaches the client, a hook, the log or the state."""

import json
import random
import subprocess

from .command import COMMAND, ENVIRONMENT, ROOT
from .names import Names, to_bytes
from .surface import Setup

SETTING = {"let", "secret", "config", "hook", "tool", "principal", "approver", "only"}


class Player:
    def __init__(self, case, start, state, config=None):
        self.case, self.start, self.state = case, start, state
        self.names = Names(random.Random(case.name))
        self.names.let("app", f"{ROOT}app")
        self.setup = Setup(config=config or {"state": str(state)})
        self.of_terminal = json.dumps(self.setup.config)
        self.surface = None
        self.secrets = []
        self.exposed = []
        self.last_sent = b""

    def play(self):
        try:
            for line in self.case.lines:
                try:
                    self.follow(line.verb, line.text)
                except Exception as error:
                    error.add_note(f"at {line.place}: {line.verb} {line.text[:200]}")
                    raise
            self.restart("")
        finally:
            if self.surface:
                self.surface.kill()
        self.exposed += [file.read_bytes() for file in self.state.rglob("*") if file.is_file()]
        for secret in self.secrets:
            assert not [text[:500] for text in self.exposed if secret in text], "a secret leaked"

    def follow(self, verb, text):
        if verb not in SETTING and not self.surface:
            self.surface = self.start(self.setup)
        actions = {">": self.send, "<": self.expect, "?": self.expect, "!": self.answer}
        if verb[-1] in actions:
            actions[verb[-1]](verb[:-1], text)
        else:
            getattr(self, verb)(text)

    def send(self, side, text):
        self.last_sent = self.names.message(text)
        self.surface.send(side, self.last_sent)

    def expect(self, side, pattern):
        message = self.surface.receive(side)
        if side != "server":
            self.exposed.append(message)
        same = (
            message == self.last_sent if pattern == "same" else self.names.match(pattern, message)
        )
        assert same, (
            f"\nwanted {self.names.fill(pattern)}\n   got {self.names.shorten(message)[:3000]}"
        )

    def answer(self, responder, text):
        self.surface.answer(responder, self.names.message(text))

    def let(self, text):
        name, _, value = text.partition(" = ")
        self.names.let(name, value)
        return self.names.values[name]

    def secret(self, text):
        self.secrets.append(to_bytes(self.let(text)))

    def config(self, text):
        self.setup.config |= json.loads(self.names.message(text))

    def hook(self, text):
        name, _, options = text.partition(" ")
        self.setup.hooks.append({"name": name} | json.loads(options))

    def tool(self, text):
        self.setup.tools.append(json.loads(self.names.message(text)))

    def principal(self, name):
        self.setup.principal = name

    def approver(self, _):
        self.setup.approves = True

    def only(self, _):
        """The choice of surfaces has been made before the case is played."""

    def verdict(self, wanted):
        self.surface.expect_verdict(wanted)

    def withdrawn(self, responder):
        self.surface.expect_withdrawn(responder)

    def wait(self, milliseconds):
        self.surface.wait(int(milliseconds) / 1000)

    def gone(self, _):
        self.surface.lose_server()

    def restart(self, _):
        if self.surface:
            unexpected = self.surface.stop()
            self.exposed += self.surface.log
            self.surface = None
            assert not unexpected, f"not in the transcript: {unexpected}"

    def callward(self, text):
        config = self.state.with_name("terminal.json")
        config.write_text(self.of_terminal)
        command = [*COMMAND, "--config", config, *self.names.fill(text).split()]
        return subprocess.check_output(command, env=ENVIRONMENT | {"HOME": str(self.state)})

    def log(self, pattern):
        self.surface.expect_log(lambda line: self.names.match(f"...{pattern}...", line))

    def audit(self, pattern):
        records = self.callward("audit --json").splitlines()
        assert any(self.names.match(f"...{pattern}...", record) for record in records), records
