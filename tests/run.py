#!/usr/bin/env python3
"""Runs every check that CI runs. It needs Rust, Python 3.11, Node 20 and a C compiler, and
installs all else in folders that git ignores."""

import argparse
import sys
import time
from collections.abc import Callable

from tasks import lint, structure, suites
from tasks.shell import Failure, Options

Step = Callable[[Options], None]

STEPS: dict[str, Step] = {
    "rustfmt": lint.rustfmt,
    "ruff": lint.ruff,
    "mypy": lint.mypy,
    "biome": lint.biome,
    "tsc": lint.tsc,
    "clippy": lint.clippy,
    "structure": structure.structure,
    "generated": lint.generated,
    "rust": suites.rust,
    "c": suites.c,
    "python": suites.python,
    "node": suites.node,
    "transcripts": suites.transcripts,
    "reliability": suites.reliability,
    "e2e": suites.e2e,
    "agents": suites.agents,
    "conformance": suites.conformance,
    "packages": suites.packages,
}


def attempt(name: str, step: Step, options: Options) -> tuple[bool, float]:
    print(f"\n==== {name}", flush=True)
    started = time.monotonic()
    try:
        step(options)
    except Failure as failure:
        print(f"{name} failed: {failure}", flush=True)
        return False, time.monotonic() - started
    return True, time.monotonic() - started


def main() -> int:
    listing = "\n".join(f"  {name:14}{step.__doc__}" for name, step in STEPS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"steps:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("steps", nargs="*", metavar="STEP", help="all of them if none is named")
    parser.add_argument("--fix", action="store_true", help="format, and rewrite generated files")
    parser.add_argument(
        "-k", dest="only", metavar="TEXT", help="only tests with this in their name"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.steps if name not in STEPS]:
        parser.error(f"unknown step `{unknown[0]}`; the steps are\n{listing}")
    if sys.version_info < (3, 11):  # noqa: UP036
        parser.error("the tests need Python 3.11 or later, as the MCP SDK does")

    options = Options(fix=arguments.fix, only=arguments.only)
    outcomes = {name: attempt(name, STEPS[name], options) for name in arguments.steps or STEPS}
    print()
    for name, (passed, seconds) in outcomes.items():
        print(f"{name:14}{'ok' if passed else 'FAILED':8}{seconds:5.0f} s")
    failures = sum(not passed for passed, _ in outcomes.values())
    print(f"steps: {len(outcomes) - failures} passed, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
