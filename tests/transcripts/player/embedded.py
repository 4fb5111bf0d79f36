"""Drives a replayer: a small host of the library in one language.

A replayer reads one command a line, and answers each with some lines and then `done VERDICT`:

    approver | guard CONFIG | hook OPTIONS | tool DEFINITION | session SERVER PRINCIPAL
    client BYTES | server BYTES | resume TICKET ANSWER | expire | close

    client BYTES | server BYTES | ask TICKET ROLE INDEX QUESTION | withdrawn TICKET | log MESSAGE
"""

import json
import subprocess
import time

from .surface import SERVER, Surface


class Embedded(Surface):
    def __init__(self, command, setup):
        super().__init__()
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.responders = {
            b"hook": setup.config.get("hooks", []) + setup.hooks,
            b"tool": setup.tools,
        }
        self.withdrawn = set()
        if setup.approves:
            self.command("approver")
        self.command("guard", json.dumps(setup.config).encode())
        for role, additions in (("hook", setup.hooks), ("tool", setup.tools)):
            for addition in additions:
                self.command(role, json.dumps(addition).encode())
        self.command("session", f"{SERVER} {setup.principal}".encode())

    def command(self, verb, argument=b""):
        assert not self.unread(), f"not in the transcript: {self.unread()}"
        self.process.stdin.write(b"%s %s\n" % (verb.encode(), argument))
        self.process.stdin.flush()
        for line in self.process.stdout:
            kind, _, rest = line.removesuffix(b"\n").partition(b" ")
            match kind:
                case b"done":
                    self.verdict = rest.decode()
                    return
                case b"ask":
                    self.take_ask(*rest.split(b" ", 3))
                case b"withdrawn":
                    self.withdrawn.add(rest)
                case b"log":
                    self.log.append(rest)
                case _:
                    self.arrived[kind.decode()].put(rest)
        raise AssertionError(f"the replayer ended with status {self.process.wait()}")

    def take_ask(self, ticket, role, index, question):
        asked = json.loads(question)
        if role == b"person":
            self.note_ask("person", ticket, "approval", asked["tool"], asked["arguments"])
        else:
            name, stage = self.responders[role][int(index)]["name"], asked["stage"]
            body = asked.get(stage, asked.get("params"))
            self.note_ask(name, ticket, stage, asked["method"], body)

    def send(self, side, message):
        self.command(side, message)

    def answer(self, responder, answer):
        self.command("resume", b"%s %s" % (self.tickets[responder].popleft(), answer))

    def wait(self, seconds):
        time.sleep(seconds)
        self.command("expire")

    def lose_server(self):
        self.command("close")

    def expect_verdict(self, wanted):
        assert self.verdict == wanted, f"the verdict is `{self.verdict}`"

    def expect_withdrawn(self, responder):
        assert self.tickets[responder][0] in self.withdrawn

    def expect_log(self, matches):
        assert any(map(matches, self.log)), self.log

    def stop(self):
        self.command("close")
        self.process.communicate()
        assert self.process.returncode == 0
        return self.unread()

    def kill(self):
        self.process.kill()
        self.process.wait()
