"""Times `callward hook` as a process, from its start to its exit."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from random import Random

from inputs import KB, MB, mixed

HERE = Path(__file__).resolve().parent


def events(folder: str) -> dict[str, dict[str, object]]:
    large = mixed(MB, Random(1))
    path = f"{folder}/notes.md"

    def event(name: str, tool: str, arguments: object, **more: object) -> dict[str, object]:
        call = {"tool_name": tool, "tool_input": arguments, "tool_use_id": "1"}
        return {"hook_event_name": name, "cwd": folder, **call, **more}

    def read(text: str) -> dict[str, object]:
        result = {"type": "text", "file": {"filePath": path, "content": text}}
        return event("PostToolUse", "Read", {"file_path": path}, tool_response=result)

    return {
        "before a command": event("PreToolUse", "Bash", {"command": "git status --short"}),
        "after a read of 1 KB": read(large[:KB]),
        "before a write of 1 MB": event(
            "PreToolUse", "Write", {"file_path": path, "content": large}
        ),
        "after a read of 1 MB": read(large),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=HERE.parent / "target/release/callward")
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    command = [options.program.resolve(), "hook", "--client", "claude-code"]
    with tempfile.TemporaryDirectory() as home:
        for name, event in events(home).items():
            payload, times = json.dumps(event).encode(), []
            for _ in range(options.runs):
                started = time.perf_counter()
                done = subprocess.run(
                    command, input=payload, capture_output=True, env={"HOME": home}, check=True
                )
                times.append((time.perf_counter() - started) * 1000)
                if done.stdout.strip() != b"{}":
                    raise SystemExit(f"{name}: the hook objected: {done.stdout[:300]!r}")
            slow = statistics.quantiles(times, n=20)[-1]
            print(f"{name:24} median {statistics.median(times):6.2f} ms   p95 {slow:6.2f} ms")


if __name__ == "__main__":
    main()
