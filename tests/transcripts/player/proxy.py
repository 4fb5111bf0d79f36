"""Plays both peers of `callward run`, and its hooks."""

import json
import socket
import subprocess
import threading

from support.waiting import eventually

from .command import COMMAND, ENVIRONMENT, PROGRAM
from .remote_hooks import HookServer
from .surface import SERVER, Surface

RELAY = PROGRAM.parent / f"examples/relay{PROGRAM.suffix}"
# Once this has come through, the proxy has dealt with all that the same side sent before it.
FENCE_METHOD = "transcript/fence"
FENCE = json.dumps({"jsonrpc": "2.0", "method": FENCE_METHOD}).encode()


class Proxy(Surface):
    patience = 60

    def __init__(self, folder, setup):
        super().__init__()
        self.hooks = HookServer(self.note_ask, lets_pass=FENCE_METHOD) if setup.hooks else None
        remote = [hook | {"url": self.hooks.url(hook["name"])} for hook in setup.hooks]
        config = setup.config | {"hooks": setup.config.get("hooks", []) + remote}
        (folder / "config.json").write_text(json.dumps(config))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.settimeout(self.patience)
            relay = [RELAY, str(listener.getsockname()[1])]
            self.process = subprocess.Popen(
                [
                    *COMMAND,
                    "run",
                    "--config",
                    folder / "config.json",
                    "--name",
                    SERVER,
                    "--",
                    *relay,
                ],
                env=ENVIRONMENT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            self.socket, _ = listener.accept()
        self.inputs = {"client": self.process.stdin, "server": self.socket.makefile("wb")}
        self.fences = threading.Semaphore(0)
        self.unconfirmed = None
        self.readers = [
            self.read(self.process.stdout, self.arrived["client"].put),
            self.read(self.socket.makefile("rb"), self.arrived["server"].put),
            self.read(self.process.stderr, self.log.append),
        ]

    def read(self, stream, keep):
        def lines():
            for line in stream:
                line = line.removesuffix(b"\n")
                self.fences.release() if line == FENCE else keep(line)

        thread = threading.Thread(target=lines, daemon=True)
        thread.start()
        return thread

    def write(self, side, message):
        self.inputs[side].write(message + b"\n")
        self.inputs[side].flush()

    def catch_up(self):
        """A message with no visible effect must not be overtaken by one from elsewhere."""
        if self.unconfirmed:
            self.write(self.unconfirmed, FENCE)
            assert self.fences.acquire(timeout=self.patience), "the proxy has stopped relaying"
        self.unconfirmed = None

    def send(self, side, message):
        self.catch_up()
        self.write(side, message)
        self.unconfirmed = side

    def receive(self, name):
        self.unconfirmed = None
        return super().receive(name)

    def answer(self, responder, answer):
        self.catch_up()
        self.tickets[responder].popleft().set_result(json.loads(answer))

    def wait(self, _):
        """The proxy keeps its own time."""

    def expect_verdict(self, _):
        """The peers of a proxy see only messages."""

    def expect_withdrawn(self, _):
        """It closes the hook's connection, which the late answer in the transcript then meets."""

    def expect_log(self, matches):
        eventually(lambda: any(map(matches, self.log)), lambda: self.log)

    def lose_server(self):
        self.catch_up()
        self.socket.shutdown(socket.SHUT_WR)

    def stop(self):
        self.catch_up()
        self.process.stdin.close()
        self.process.wait(self.patience)
        for reader in self.readers:
            reader.join()
        self.kill()
        return self.unread()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.socket.close()
        if self.hooks:
            self.hooks.close()
