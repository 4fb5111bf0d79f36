"""Times the installed Python package, and fails if it misses a target.

    cargo build --release -p callward-benches --bin scan_time
    pip install ./bindings/python mcp
    python benches/bindings.py [scan threads start wrap hook memory]

What is compared takes turns, so that noise from the machine falls on both, and medians are shown.
A scan does the same work each time, so there the best round of each side is shown.
"""

import asyncio
import json
import os
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from itertools import product
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import anyio
import mcp
from callward import Guard
from mcp.server.mcpserver import MCPServer
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCRequest, JSONRPCResponse

ROOT = Path(__file__).resolve().parents[1]
SIZES = [200, 4 << 10, 64 << 10, 1 << 20]
# All ASCII; with a little Latin-1; with a little beyond it; and many scripts, with emoji.
TEXTS = {
    "ascii": "core/wire/src/json/parse.rs",
    "latin": "benches/latency.py",
    "manual": "docs/c.md",
    "prose": "benches/prose.txt",
}
ROUNDS = 41
STATE = tempfile.TemporaryDirectory()
misses: list[str] = []


def sample(size: int, kind: str = "manual") -> str:
    page = (ROOT / TEXTS[kind]).read_bytes()
    return (page * (size // len(page) + 1))[:size].decode(errors="ignore")


def new_guard() -> Guard:
    """Every default guard is on, with its audit log. Only the rate limit is raised."""
    return Guard({"state": STATE.name, "rateLimit": {"perMinute": 1e9}})


def report(what: str, figures: str, is_met: bool | None = None) -> None:
    print(f"{what:30}{figures:72}{'' if is_met is None else 'ok' if is_met else 'MISSED'}")
    if is_met is False:
        misses.append(what)


def scan() -> None:
    guard = new_guard()
    program = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/scan_time"
    with subprocess.Popen(
        program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as rust:
        assert rust.stdin and rust.stdout
        for kind, size in product(TEXTS, SIZES):
            data, theirs, ours = sample(size, kind).encode(), [], []
            scans = max(1, (1 << 17) // size)
            for _ in range(ROUNDS):
                print(json.dumps([data.decode(), scans]), file=rust.stdin, flush=True)
                theirs.append(float(rust.stdout.readline()))
                # New strings, since a `str` keeps its UTF-8 once that has been asked for.
                texts, started = [data.decode() for _ in range(scans)], perf_counter()
                for text in texts:
                    guard.scan(text)
                ours.append((perf_counter() - started) * 1e6 / scans)
            base, own = min(theirs), min(ours)
            figures = f"{own:.2f} µs; Rust {base:.2f}, so {own / base:.2f}×"
            report(f"scan, {kind}, {size} B", figures, own <= 1 + 1.25 * base)


def threads() -> None:
    guard = new_guard()

    def work(text: str) -> None:
        for _ in range(max(20, (8 << 20) // len(text))):
            guard.scan(text)

    with ThreadPoolExecutor(2) as pool:
        for size in SIZES:
            text, gains = sample(size), []
            for _ in range(15):
                started = perf_counter()
                pool.submit(work, text).result()
                between = perf_counter()
                list(pool.map(work, [text, text]))
                gains.append(2 * (between - started) / (perf_counter() - between))
            report(
                f"two threads, {size} B",
                f"{median(gains):.2f}× one; wanted 1.7",
                median(gains) >= 1.7,
            )


def start() -> None:
    source = (
        "from time import perf_counter as now; started = now(); import callward; "
        "guard = callward.Guard({}); made = now(); guard.scan('Hello.'); "
        "print([(made - started) * 1e3, (now() - made) * 1e3])"
    )
    runs = [json.loads(subprocess.check_output([sys.executable, "-c", source])) for _ in range(21)]
    made, first = map(median, zip(*runs, strict=True))
    report(
        "import and Guard()",
        f"{made:.1f} ms; allowed 20. The first scan adds {first:.1f}",
        made <= 20,
    )


async def wrap() -> None:
    parameters = mcp.StdioServerParameters(command=sys.executable, args=[__file__, "serve"])
    async with AsyncExitStack() as stack:
        transports = mcp.stdio_client(parameters), new_guard().wrap(parameters, name="bench")
        clients = [await stack.enter_async_context(mcp.Client(each)) for each in transports]
        for size in SIZES:
            times: list[list[float]] = [[], []]
            for turn in range(2 * max(40, 1500 >> SIZES.index(size) * 2)):
                started = perf_counter()
                await clients[turn % 2].call_tool("read", {"size": size})
                times[turn % 2].append((perf_counter() - started) * 1e6)
            bare, guarded = map(median, times)
            figures = f"{guarded:.0f} µs; bare {bare:.0f}, so {guarded / bare - 1:+.1%}"
            report(f"wrap, {size} B", figures, guarded <= 1.1 * bare if size == 200 else None)


def serve() -> None:
    server, texts = MCPServer("bench", log_level="ERROR"), {size: sample(size) for size in SIZES}

    @server.tool(structured_output=False)
    async def read(size: int) -> str:
        return texts[size]

    server.run()


class Answering:
    """Both streams of a server that answers at once, so that only the guard takes time."""

    def __init__(self) -> None:
        self.answers: list[SessionMessage] = []

    async def send(self, item: Any) -> None:
        result: dict[str, Any] = {"content": [{"type": "text", "text": "Hello."}]}
        if item.message.method == "tools/list":
            result = {"tools": [{"name": "read", "inputSchema": {"type": "object"}}]}
        self.answers.append(
            SessionMessage(JSONRPCResponse(jsonrpc="2.0", id=item.message.id, result=result))
        )

    async def receive(self) -> SessionMessage:
        while not self.answers:
            await anyio.lowlevel.checkpoint()
        return self.answers.pop()


async def calls(streams: Any, count: int) -> float:
    (read, write), started = streams, perf_counter()
    for id in range(count):
        params = {"name": "read", "arguments": {"path": "/srv/notes/today.txt"}}
        await write.send(
            SessionMessage(JSONRPCRequest(jsonrpc="2.0", id=id, method="tools/call", params=params))
        )
        await read.receive()
    return (perf_counter() - started) * 1e6 / count


async def hook() -> None:
    async def awaited(_: object) -> None: ...

    async def waiting(_: object) -> None:
        await ready()

    async def ready() -> None: ...

    names = "no hook", "unmatched hook", "plain hook", "async hook", "async hook that awaits"
    guards = {name: new_guard() for name in names}
    guards["async hook that awaits"].hook(on="request")(waiting)
    guards["unmatched hook"].hook(tools="other")(lambda _: None)
    guards["plain hook"].hook(on="request")(lambda _: None)
    guards["async hook"].hook(on="request")(awaited)
    times: dict[str, list[float]] = {name: [] for name in guards}
    tasks = []
    async with AsyncExitStack() as stack:
        wrapped = [guard.wrap((Answering(),) * 2, name="quick") for guard in guards.values()]
        links = [await stack.enter_async_context(each) for each in wrapped]
        for _ in range(ROUNDS):
            for name, streams in zip(guards, links, strict=True):
                times[name].append(await calls(streams, 200))
            started = perf_counter()
            for _ in range(200):
                await asyncio.create_task(ready())
            tasks.append((perf_counter() - started) * 1e6 / 200)
    base = median(times.pop("no hook"))
    for name, each in times.items():
        added = median(each) - base
        report(name, f"{added:+.1f} µs on a round trip of {base:.1f}; allowed 10", added <= 10)
    report("an empty task of asyncio", f"{median(tasks):.1f} µs")


async def memory() -> None:
    guard, peaks = new_guard(), []
    guard.hook(on="request")(lambda _: None)
    async with guard.wrap((Answering(),) * 2, name="quick") as streams:
        for count in 50_000, 500_000:
            await calls(streams, count)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            peaks.append(peak / (1 << 20 if sys.platform == "darwin" else 1 << 10))
    figures = f"peak {peaks[0]:.1f} MiB before a million messages, {peaks[1]:.1f} after"
    report("memory", figures, peaks[1] - peaks[0] < 2)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["memory", "scan", "threads", "start", "wrap", "hook"]:
        part = globals()[name]
        anyio.run(part) if name in ("wrap", "hook", "memory") else part()
    sys.exit(1 if misses else 0)
