#!/usr/bin/env python3
"""Time a whole guarded call through every door, on the inputs of `inputs.py` (Linux).

Everything shares one core and takes turns. Every default guard is on, with the audit log on disk
and only the rate limit raised.

A host is a small program that embeds the library. It is given a config and a file of messages, and
plays the first two. For each line of its input it plays the rest, and prints the seconds they took.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import inputs
import latency
import plot
import serve
from replay_server import read_http

HERE = Path(__file__).resolve().parent
CORE = serve.CORES[-1]
HOSTS = ["Rust", "C", "Python", "Node"]
# Each proxy, and the floor that moves the same bytes without reading them.
FLOORS = {"stdio": "Pipes", "HTTP": "nginx"}
FEWEST_TURNS = 5

# Plays each call once, and returns the seconds that they took together.
Turn = Callable[[], float]


class Bench:
    """The doors for one input."""

    def __init__(self, name: str, built: Path, stack: ExitStack) -> None:
        self.built, self.stack, self.messages = built, stack, inputs.messages(name)
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.file = self.folder / "messages"
        self.file.write_bytes(b"\n".join(self.messages))
        self.server = [sys.executable, str(HERE / "replay_server.py"), str(self.file)]

    def open(self, door: str) -> Turn:
        config = {"state": str(self.folder / door), "rateLimit": {"perMinute": 1e9}}
        file = self.folder / f"{door}.json"
        if door in HOSTS:
            return self.host([*self.host_command(door), json.dumps(config), self.file])
        if door == "Pipes":
            return self.stdio(["sh", "-c", f"cat | {shlex.join(self.server)} stdio | cat"])
        callward = str(self.built / "callward")
        if door == "stdio":
            file.write_text(json.dumps(config))
            return self.stdio([callward, "run", "-c", str(file), "--", *self.server, "stdio"])
        server = self.stack.enter_context(serve.running(CORE, *self.server, "http"))
        assert server.stdout
        upstream, port = int(server.stdout.readline()), serve.free_port()
        if door == "nginx":
            nginx = serve.NGINX.format(folder=self.folder, mock=upstream, port=port)
            in_memory = "client_max_body_size 4m; client_body_buffer_size 4m; access_log"
            file.write_text(nginx.replace("access_log", in_memory))
            return self.http(port, "nginx", "-c", file)
        config["servers"] = {"bench": {"url": f"http://127.0.0.1:{upstream}{serve.PATH}"}}
        file.write_text(json.dumps(config | {"serve": {"listen": f"127.0.0.1:{port}"}}))
        return self.http(port, callward, "serve", "-c", file)

    def host_command(self, door: str) -> list[str | Path]:
        if door == "C":
            program, include = self.folder / "call_time", HERE.parent / "ffi/include"
            source, library = HERE / "hosts/call_time.c", self.built / "libcallward_ffi.so"
            subprocess.run(["cc", "-O2", "-I", include, source, library, "-o", program], check=True)
            # Only an installed library has the file name that a program asks the loader for.
            return ["env", f"LD_PRELOAD={library}", program]
        commands: dict[str, list[str | Path]] = {
            "Rust": [self.built / "call_time"],
            "Python": [sys.executable, HERE / "hosts/call_time.py"],
            "Node": ["node", HERE / "hosts/call_time.mjs"],
        }
        return commands[door]

    def host(self, command: list[str | Path]) -> Turn:
        client = latency.Client(list(map(str, command)), None)
        self.stack.callback(client.close)

        def turn() -> float:
            client.write(b"")
            return float(client.read_line())

        return turn

    def stdio(self, command: list[str]) -> Turn:
        client = latency.Client(command, subprocess.DEVNULL)
        self.stack.callback(client.close)

        def exchange(request: bytes) -> bytes:
            client.write(request)
            return client.read_line()

        return self.caller(exchange, self.messages[::2])

    def http(self, port: int, *command: str | Path) -> Turn:
        self.stack.enter_context(serve.running(CORE, *command))
        serve.post(port, *serve.request("tools/list", {}))
        connection = self.stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream = self.stack.enter_context(connection.makefile("rb"))

        def framed(body: bytes) -> bytes:
            message = json.loads(body)
            headers, _ = serve.request(message["method"], message["params"])
            headers |= {"host": "localhost", "content-length": str(len(body))}
            head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            return f"POST {serve.PATH} HTTP/1.1\r\n{head}\r\n".encode() + body

        def exchange(request: bytes) -> bytes:
            connection.sendall(request)
            return read_http(stream)

        return self.caller(exchange, list(map(framed, self.messages[::2])))

    def caller(self, exchange: Callable[[bytes], bytes], requests: list[bytes]) -> Turn:
        exchange(requests[0])

        def turn() -> float:
            seconds = 0.0
            for request, sent in zip(requests[1:], self.messages[3::2], strict=True):
                started = time.perf_counter()
                answer = exchange(request)
                seconds += time.perf_counter() - started
                # A refusal would be quick, and must not pass for a result.
                is_masked = b"ghp_" in sent and b"[REDACTED:" in answer and b"ghp_" not in answer
                assert answer == sent or is_masked, answer[:400]
            return seconds

        return turn


def measure(name: str, built: Path, doors: list[str], seconds: float) -> dict[str, float]:
    """The microseconds of one call through each door: the median of its turns."""
    with ExitStack() as stack:
        bench = Bench(name, built, stack)
        turns = [bench.open(door) for door in doors]
        for turn in turns:
            turn()
        rounds: list[list[float]] = []
        deadline = time.monotonic() + seconds
        while len(rounds) < FEWEST_TURNS or time.monotonic() < deadline:
            rounds.append([turn() for turn in turns])
    calls = len(bench.messages) // 2 - 1
    medians = (statistics.median(own) * 1e6 / calls for own in zip(*rounds, strict=True))
    return dict(zip(doors, medians, strict=True))


def cell(times: dict[str, float], door: str) -> str:
    ratio = f" ({times[door] / times[FLOORS[door]]:.1f}×)" if door in FLOORS else ""
    return f"{times[door]:,.0f}{ratio}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("built", type=Path, help="the folder of a release build")
    parser.add_argument("--doors", nargs="+", choices=[*HOSTS, *FLOORS], default=[*HOSTS, *FLOORS])
    parser.add_argument("--inputs", default="", help="only those with this in their names")
    parser.add_argument("--seconds", type=float, default=10, help="for each input")
    parser.add_argument("--plot", type=Path, help="write an SVG file")
    given = parser.parse_args()
    if given.plot and not FLOORS.keys() & given.doors:
        parser.error("the plot is of the doors stdio and HTTP")
    os.sched_setaffinity(0, {CORE})
    doors = [one for door in given.doors for one in (FLOORS.get(door), door) if one]
    names = [name for name in inputs.INPUTS if given.inputs in name]
    table = {name: measure(name, given.built.resolve(), doors, given.seconds) for name in names}
    rows = [[name, *(cell(times, door) for door in doors)] for name, times in table.items()]
    latency.print_table("A whole call, in µs", ["Input", *doors], rows)
    if given.plot:
        given.plot.write_text(plot.svg(table, FLOORS), encoding="utf-8")


if __name__ == "__main__":
    main()
