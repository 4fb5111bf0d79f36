#!/usr/bin/env python3
"""Measure what `callward run --config` costs (Linux).

It times calls through the gateway beside the single-server proxy, with latency.py, and then the
listing of 20 servers that have 1,000 tools in all.
"""

from __future__ import annotations

import argparse
import itertools
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import latency
import mock_server
from mock_server import Json

MOCK = [sys.executable, mock_server.__file__]
SERVERS = 20
TOOLS = 1000
RUNS = 7


def write_config(folder: Path, name: str, servers: list[list[str]], state: str) -> str:
    entries = {f"s{n}": {"command": one[0], "args": one[1:]} for n, one in enumerate(servers)}
    file = folder / f"{name}.json"
    file.write_text(json.dumps({"servers": entries, "state": state, "rateLimit": {"perMinute": 0}}))
    return str(file)


def round_trips(callward: str, folder: Path, rounds: int) -> bool:
    one = [callward, "run", "--config", write_config(folder, "one", [MOCK], "calls")]
    many = [callward, "run", "--config", write_config(folder, "many", [MOCK] * SERVERS, "calls")]
    commands = {"proxy": [*one, "--name", "s0"], "gateway": one, f"gateway of {SERVERS}": many}
    specs = [f"{label}={shlex.join(command)}" for label, command in commands.items()]
    targets = [latency.Target(spec, subprocess.DEVNULL) for spec in specs]
    latency.measure(targets, latency.SIZES, rounds, starts=1)
    latency.report(targets, latency.SIZES)
    if any(target.data.error for target in targets):
        return False

    def added(target: latency.Target, size: int) -> str:
        own, proxy = (statistics.median(one.data.round_trips[size]) for one in (target, targets[0]))
        return f"{own / proxy - 1:+.0%}"

    rows = [[one.label, *(added(one, size) for size in latency.SIZES)] for one in targets[1:]]
    header = ["target", *map(latency.size_label, latency.SIZES)]
    latency.print_table("Added to the proxy's median", header, rows)
    return True


def generated_tool(number: int) -> Json:
    words = mock_server.WORDS[number % 50 :][:5]
    described = {word: {"type": "string", "description": f"The {word} to use."} for word in words}
    schema = {"type": "object", "properties": described, "required": words[:2]}
    description = mock_server.sample_text(400 + number)
    return {"name": words[0], "description": description, "inputSchema": schema}


def timed_listing(client: latency.Client) -> tuple[float, float]:
    """The gateway's CPU time and the client's wait, in milliseconds."""
    before, started = latency.cpu_seconds([client.process.pid]), time.perf_counter()
    client.write(client.request("tools/list", {}))
    result, arrived = client.read_result()
    cpu = latency.cpu_seconds([client.process.pid]) - before
    count = sum(not tool["name"].startswith("callward__") for tool in result["tools"])
    if count != TOOLS:
        raise latency.TargetError(f"listed {count} tools")
    return cpu * 1e3, (arrived - started) * 1e3


def connect(callward: str, config: str) -> latency.Client:
    client = latency.Client([callward, "run", "--config", config], subprocess.DEVNULL)
    client.write(client.request("initialize", {"protocolVersion": "2025-06-18"}))
    client.read_result()
    client.write(mock_server.encode({"jsonrpc": "2.0", "method": "notifications/initialized"}))
    return client


def listings(callward: str, folder: Path, definitions: list[Json]) -> None:
    source, servers = itertools.cycle(definitions), []
    for server in range(SERVERS):
        chosen = itertools.islice(source, TOOLS // SERVERS - len(mock_server.TOOLS))
        tools = [tool | {"name": f"{tool['name']}_{n}"} for n, tool in enumerate(chosen)]
        (file := folder / f"tools-{server}.json").write_text(json.dumps(tools))
        servers.append([*MOCK, str(file)])
    samples: dict[str, list[tuple[float, float, float]]] = {}
    for run in range(RUNS):
        config = write_config(folder, "listing", servers, f"listing-{run}")
        for cases in (["first sight, which pins"], ["first list of a process", "a later list"]):
            client = connect(callward, config)
            for case in cases:
                times = timed_listing(client)
                peak = latency.memory_mib([client.process.pid], "VmHWM")
                samples.setdefault(case, []).append((*times, peak))
            client.close()
    rows = [
        [case, *(f"{statistics.median(column):.1f}" for column in zip(*runs, strict=True))]
        for case, runs in samples.items()
    ]
    size = sum(Path(server[-1]).stat().st_size for server in servers) / 1e6
    title = f"Listing {TOOLS:,} tools ({size:.1f} MB) of {SERVERS} servers, median of {RUNS}"
    latency.print_table(title, ["case", "CPU ms", "wait ms", "peak RSS MiB"], rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("callward", help="a release build of the command")
    parser.add_argument(
        "--tools", nargs="+", type=Path, help="saved `tools/list` results to draw definitions from"
    )
    parser.add_argument("--rounds", type=int, default=20, help="turns per target and size")
    args = parser.parse_args()
    saved = [tool for file in args.tools or [] for tool in mock_server.load_tools(file)]
    # The gateway leaves out the others, which clients reject.
    saved = [tool for tool in saved if tool.get("inputSchema", {}).get("type") == "object"]
    with tempfile.TemporaryDirectory() as folder:
        listings(args.callward, Path(folder), saved or [generated_tool(n) for n in range(200)])
        return 0 if round_trips(args.callward, Path(folder), args.rounds) else 1


if __name__ == "__main__":
    sys.exit(main())
