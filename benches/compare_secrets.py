#!/usr/bin/env python3
"""Time Callward and Kingfisher on the same text, through Python, in one run.

Usage: compare_secrets.py [FILE...]

Needs `pip install ./bindings/python kingfisher-secret-scanner`. The files are joined and cut into
documents of each size; without any, the project's own sources and docs are. Kingfisher's `scan`
only detects: nothing is validated against a service, and nothing contacts the network.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from pathlib import Path

from callward import Guard
from kingfisher_sdk import Rules, Scanner  # type: ignore[import-not-found,unused-ignore]
from latency import print_table, size_label

SIZES = (200, 4096, 65536)
MOST_CHARACTERS = 4_000_000
ROUNDS = 5


def read_text(names: list[str]) -> str:
    root = Path(__file__).parent.parent
    own = [*root.glob("core/src/**/*.rs"), *root.glob("docs/*.md"), root / "Cargo.lock"]
    paths = [Path(name) for name in names] or sorted(own)
    return "".join(path.read_text(encoding="utf-8") for path in paths)[:MOST_CHARACTERS]


def seconds(scan: Callable[[str], object], documents: list[str]) -> float:
    start = time.perf_counter()
    for document in documents:
        scan(document)
    return time.perf_counter() - start


def main() -> None:
    text = read_text(sys.argv[1:])
    megabytes = len(text.encode()) / 1e6
    secrets_only = Guard({"state": "memory", "injection": {"action": "off"}})
    scans = (secrets_only.scan, Scanner(Rules()).scan, Guard({"state": "memory"}).scan)
    rows = []
    for size in SIZES:
        documents = [text[start : start + size] for start in range(0, len(text), size)]
        # Taking turns spreads any other load on the machine over all.
        rounds = [[seconds(scan, documents) for scan in scans] for _ in range(ROUNDS)]
        ours, theirs, both = (megabytes / min(times) for times in zip(*rounds, strict=True))
        ratios = [f"{ours / theirs:.1f}", f"{both / theirs:.1f}"]
        rows.append([size_label(size), f"{ours:,.0f}", f"{theirs:,.0f}", *ratios])
    header = ["Document", "Secrets only, MB/s", "Kingfisher, MB/s", "Ratio"]
    print_table("Beside Kingfisher", [*header, "Ratio with injection screening too"], rows)


if __name__ == "__main__":
    main()
