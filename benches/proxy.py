#!/usr/bin/env python3
"""Times what `latency.py` does not: varying text that holds secrets, a remote hook, and queries
over a large audit log (Linux).

Usage: taskset -c 1 python3 benches/proxy.py target/release/callward
"""

import json
import os
import random
import shlex
import socket
import statistics
import string
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import count, islice
from pathlib import Path

import mock_server
from latency import SIZES, Client, size_label

SERVER = [sys.executable, __file__, "serve"]
VARIANTS = 16
SECRET_EVERY = 2048
RECORDS = 1_000_000
PASS = b'{"result":{"data":{"json":{"resultType":"continue","request":%b}}}}'


@cache
def variant(size: int, number: int) -> bytes:
    """Text of its own, with a token in each 2 KB and at least one."""
    rng = random.Random(size + number)
    text = mock_server.sample_text(size + number)
    pieces = (text[at : at + SECRET_EVERY] for at in range(0, len(text), SECRET_EVERY))
    tokens = ("".join(rng.choices(string.ascii_letters + string.digits, k=36)) for _ in count())
    lines = (
        f"TOKEN=ghp_{token}\n{piece[48:]}\n" for piece, token in zip(pieces, tokens, strict=False)
    )
    return mock_server.text_result("".join(lines))


def serve() -> None:
    calls = count()
    mock_server.sized_result = lambda size: variant(size, next(calls) % VARIANTS)  # type: ignore[assignment]
    del sys.argv[1:]
    mock_server.main()


def serve_hook(listener: socket.socket) -> None:
    """A hook that lets every request continue, at as little cost as Python allows."""

    def answer(connection: socket.socket) -> None:
        while request := connection.recv(1 << 16):
            while not request.endswith(b"}}}"):
                request += connection.recv(1 << 16)
            body = PASS % request.split(b'"request":')[1].split(b',"requestExtra"')[0]
            connection.sendall(
                b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
            )

    while True:
        threading.Thread(target=answer, args=[listener.accept()[0]], daemon=True).start()


def medians(jobs: list[Callable[[], object]], rounds: int, burst: int) -> list[float]:
    """Microseconds for each job. They take turns, and the first turn warms them up."""
    samples: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, own in zip(jobs, samples, strict=True):
            for _ in range(burst):
                started = time.perf_counter()
                job()
                own.append((time.perf_counter() - started) * 1e6)
    return [statistics.median(own[burst:]) for own in samples]


def call(client: Client, size: int) -> bytes:
    client.write(client.text_request(size))
    return client.read_line()


def connect(command: list[str]) -> Client:
    client = Client(command, subprocess.DEVNULL)
    client.handshake()
    return client


def guarded(program: str, folder: Path, server: list[str], hooks: Sequence[object]) -> Client:
    config = {"state": "state", "rateLimit": {"perMinute": 1e9}, "hooks": hooks}
    (folder / "config.json").write_text(json.dumps(config))
    return connect([program, "run", "-c", str(folder / "config.json"), "--", *server])


def with_secrets(program: str, folder: Path) -> None:
    floor = connect(["sh", "-c", f"cat | {shlex.join(SERVER)} | cat"])
    guard = guarded(program, folder, SERVER, [])
    for size in SIZES:
        masked = call(guard, size)
        assert b"[REDACTED:" in masked and b"ghp_" not in masked
        jobs: list[Callable[[], object]] = [partial(call, floor, size), partial(call, guard, size)]
        bare, ours = medians(jobs, 3 if size > 1e5 else 30, 2 * VARIANTS)
        ratio = f"{ours / bare:.2f} times"
        print(f"secrets, {size_label(size)}: {ours:.0f} µs, floor {bare:.0f} µs, {ratio}")
    floor.close()
    guard.close()


def with_hook(program: str, folder: Path) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    if (child := os.fork()) == 0:
        serve_hook(listener)
    hook = {"url": f"http://127.0.0.1:{listener.getsockname()[1]}", "tools": "*", "on": ["request"]}
    server = [sys.executable, mock_server.__file__]
    plain, hooked = (guarded(program, folder, server, hooks) for hooks in ([], [hook]))
    direct = socket.create_connection(listener.getsockname())

    def ask() -> None:
        direct.sendall(b'POST / HTTP/1.1\r\n\r\n{"json":{"request":{},"requestExtra":{}}}')
        direct.recv(1 << 16)

    assert b"isError" not in call(hooked, 200)
    without, within, own = medians(
        [partial(call, plain, 200), partial(call, hooked, 200), ask], 30, 50
    )
    print(f"remote hook: adds {within - without - own:.0f} µs beyond its own {own:.0f} µs")
    plain.close()
    hooked.close()
    os.kill(child, 9)


def with_large_log(program: str, folder: Path) -> None:
    log = folder / "state/audit.jsonl"
    with log.open("rb") as file:
        thousand = b"".join(islice(file, 1000))
    with log.open("wb") as file:
        file.writelines(thousand for _ in range(RECORDS // 1000))
    for query in (["--outcome", "refused"], ["--summary"], ["--json"], []):
        started = time.perf_counter()
        command = [program, "audit", "-c", str(folder / "config.json"), *query]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        seconds = time.perf_counter() - started
        print(f"audit {' '.join(query)}: {seconds:.2f} s for {RECORDS:,} records")


def main() -> None:
    if sys.argv[1:] == ["serve"]:
        return serve()
    with tempfile.TemporaryDirectory() as folder:
        for measure in (with_secrets, with_hook, with_large_log):
            measure(sys.argv[1], Path(folder))
    return None


if __name__ == "__main__":
    main()
