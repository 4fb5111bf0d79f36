"""The Python host of `matrix.py`, which describes what a host does."""

import json
import sys
from itertools import cycle
from pathlib import Path
from time import perf_counter
from typing import Literal

from callward import Guard

SIDES: tuple[Literal["client", "server"], ...] = ("client", "server")
session = Guard(json.loads(sys.argv[1])).session("bench")


def play(messages: list[bytes]) -> None:
    for message, side in zip(messages, cycle(SIDES)):
        step = session.inspect(side, message)
        assert step.verdict in ("pass", "changed")


lines = Path(sys.argv[2]).read_bytes().split(b"\n")
listing, calls = lines[:2], lines[2:]
play(listing)
for _ in sys.stdin:
    started = perf_counter()
    play(calls)
    print(perf_counter() - started, flush=True)
