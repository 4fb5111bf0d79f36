#!/usr/bin/env python3
"""Measure what a guarded call costs Redis: round trips, its CPU time, traffic, memory and disk.

It starts a `redis-server` for each kind of persistence, and calls through several `callward run`
processes at once. These leave Redis idle between steps, which makes each dearer, so it then replays
one call's steps back to back. The figures are Redis's own: any build of Callward gives them.
"""

from __future__ import annotations

import argparse
import ast
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import latency
import mock_server

PERSISTENCE = {
    "none": ["--appendonly", "no"],
    "everysec": ["--appendonly", "yes", "--appendfsync", "everysec"],
    "always": ["--appendonly", "yes", "--appendfsync", "always"],
}
HEADER = ["appendfsync", "round trips", "CPU µs", "in B", "out B", "memory B", "disk B"]
# How many calls are replayed in one write.
BATCH = 25


@contextmanager
def redis(program: str, folder: str, options: list[str]) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            time.sleep(0.5)
            yield port
        finally:
            process.kill()


def counters(port: int) -> list[float]:
    """In the order of HEADER."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"INFO everything\r\nQUIT\r\n")
        lines = connection.makefile().read().splitlines()
    info = dict(line.split(":", 1) for line in lines if ":" in line)
    scripts = info["cmdstat_evalsha"].removeprefix("calls=").partition(",")[0]
    cpu = (float(info["used_cpu_sys"]) + float(info["used_cpu_user"])) * 1e6
    sizes = ["total_net_input_bytes", "total_net_output_bytes", "used_memory", "aof_current_size"]
    return [float(scripts), cpu, *(float(info.get(name, 0)) for name in sizes)]


def call(client: latency.Client, times: int) -> None:
    params = {"name": "echo", "arguments": {"text": mock_server.sample_text(100)}}
    for _ in range(times):
        client.write(client.request("tools/call", params))
        if client.read_result()[0].get("isError"):
            raise latency.TargetError("a call was refused")


def steps_of_a_call(port: int, client: latency.Client) -> list[list[bytes]]:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"MONITOR\r\n")
        lines = connection.makefile()
        next(lines)
        call(client, 1)
        scripts = (line for line in lines if '"EVALSHA"' in line)
        words = [re.findall(r'"(?:\\.|[^"\\])*"', next(scripts)) for _ in range(2)]
    return [[ast.literal_eval(f"b{word}") for word in step] for step in words]


def replay(port: int, steps: list[list[bytes]], calls: int) -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        replies = connection.makefile("rb")
        for first in range(0, calls * 2, BATCH * 2):
            batch = bytearray()
            for number, step in enumerate(steps * BATCH, 10**9 + first):
                # A new serial, so that it is not taken for a repeat, and no deadline.
                at = 3 + int(step[2]) + 5
                words = [*step[:at], b"%d" % number, b"0", *step[at + 2 :]]
                batch += b"*%d\r\n" % len(words)
                batch += b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)
            connection.sendall(batch + b"PING\r\n")
            if list(iter(replies.readline, b"+PONG\r\n")).count(b"ok\r\n") != BATCH * 2:
                raise latency.TargetError("a replayed step was not done")


def measure(arguments: argparse.Namespace, options: list[str]) -> list[str]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        port = stack.enter_context(redis(arguments.redis, folder, options))
        config = {
            "state": f"redis://127.0.0.1:{port}",
            "redis": {"folder": "own", "timeoutMs": 20_000},
            "logLevel": "error",
            "rateLimit": {"perMinute": 1_000_000},
            "audit": {"maxBytes": arguments.max_bytes},
        }
        Path(folder, "config.json").write_text(json.dumps(config))
        command = [arguments.callward, "run", "--config", f"{folder}/config.json", "--"]
        clients = []
        for _ in range(arguments.guards):
            clients.append(latency.Client([*command, sys.executable, mock_server.__file__], None))
            stack.callback(clients[-1].close)
            call(clients[-1], 100)
        each = arguments.calls // len(clients)
        before = counters(port)
        with ThreadPoolExecutor(len(clients)) as pool:
            list(pool.map(call, clients, [each] * len(clients)))
        calls, after = each * len(clients), counters(port)
        trips, *rest = ((new - old) / calls for old, new in zip(before, after, strict=True))
        replay(port, steps_of_a_call(port, clients[0]), calls)
        rest.append((counters(port)[1] - after[1]) / calls)
        return [f"{trips:.2f}", *(f"{value:.0f}" for value in rest)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("callward", help="the command to measure")
    parser.add_argument("--redis", default="redis-server", help="such as valkey-server")
    parser.add_argument("--guards", type=int, default=8)
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--max-bytes", type=int, default=64 << 20, help="audit.maxBytes")
    arguments = parser.parse_args()
    rows = [[name, *measure(arguments, options)] for name, options in PERSISTENCE.items()]
    latency.print_table("For each call", [*HEADER, "CPU µs, replayed"], rows)


if __name__ == "__main__":
    main()
