"""One `callward run` under caps on memory and processor time, and what Linux says of it."""

import json
import os
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

SERVER = [sys.executable, "-IS", Path(__file__).with_name("server.py")]
MEMORY_CAP = 1 << 30
SECONDS_CAP = 120
PING = b'{"jsonrpc":"2.0","id":1,"method":"ping"}'


class Gone(Exception):
    """The proxy ended before it answered."""


def configure(folder, **config):
    """Writes a config whose state is in `folder`, unless it names another."""
    file = folder / "config.json"
    defaults = {"state": str(folder / "state"), "rateLimit": {"perMinute": 0}, "logLevel": "error"}
    file.write_text(json.dumps(defaults | config))
    return file


def request(number, method, params):
    return b'{"jsonrpc":"2.0","id":%d,"method":"%b","params":%b}\n' % (number, method, params)


def call(number, arguments=b"{}", tool=b"t0"):
    return request(number, b"tools/call", b'{"name":"%b","arguments":%b}' % (tool, arguments))


class Proxy:
    def __init__(self, program, config, name="files", tools=3, file_size=None):
        command = [program, "run", "--config", config, "--name", name, "--", *SERVER, str(tools)]
        capped = ["prlimit", f"--data={MEMORY_CAP}", f"--cpu={SECONDS_CAP}"]
        capped += [f"--fsize={file_size}:unlimited"] if file_size is not None else []
        # Python ignores SIGXFSZ. Left so, a write past the cap fails as on a full disk.
        self.process = subprocess.Popen(
            [*capped, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            restore_signals=False,
        )
        self.status = Path(f"/proc/{self.process.pid}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        for pipe in self.process.stdin, self.process.stdout:
            with suppress(BrokenPipeError):
                pipe.close()

    def send(self, data):
        try:
            self.process.stdin.write(data)
            self.process.stdin.flush()
        except BrokenPipeError:
            raise Gone from None

    def receive(self):
        line = self.process.stdout.readline()
        if not line.endswith(b"\n"):
            raise Gone
        return line

    def ask(self, line):
        self.send(line)
        return self.receive()

    def list(self):
        return json.loads(self.ask(request(0, b"tools/list", b"{}")))

    def fetch(self, file):
        arguments = json.dumps({"path": "/notes", "file": str(file)})
        return self.ask(call(1, arguments.encode()))

    def cap_file_size(self, size):
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def memory(self, field="VmRSS"):
        """In bytes. `VmHWM` is the peak."""
        words = (self.status / "status").read_text().split()
        return int(words[words.index(f"{field}:") + 1]) * 1024

    def seconds(self):
        """Processor time of its threads, which other work on the machine hardly changes."""
        threads = self.status.glob("task/*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def descriptors(self):
        return len(os.listdir(self.status / "fd"))
