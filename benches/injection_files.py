#!/usr/bin/env python3
"""Count the honest files in which the installed `callward` package finds an injection.

Usage: injection_files.py FOLDER

FOLDER holds installed npm and Python packages. Each flagged file is named on standard error.
"""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from pathlib import Path

from callward import Guard

SOURCES = {".py", ".js", ".mjs", ".cjs", ".ts"}


def kind_of(path: Path) -> str | None:
    # A Python package's README is installed as its METADATA.
    if path.name.lower().startswith("readme") or path.name == "METADATA":
        return "READMEs"
    return "source files" if path.suffix in SOURCES else None


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    guard = Guard({"state": "memory"})
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for path in sorted(Path(sys.argv[1]).rglob("*")):
        kind = kind_of(path)
        if kind is None or not path.is_file():
            continue
        findings = guard.scan(path.read_text(encoding="utf-8", errors="replace"))
        levels = {finding.level for finding in findings if finding.kind == "injection"}
        counts[kind].update(files=1, flagged=int(bool(levels)), blocked=int("block" in levels))
        if levels:
            print(path, file=sys.stderr)
    for kind, count in sorted(counts.items()):
        share = count["flagged"] / count["files"]
        print(
            f"{kind}: {count['flagged']} of {count['files']} flagged ({share:.2%}), "
            f"{count['blocked']} at level block"
        )


if __name__ == "__main__":
    main()
