"""Runs the trials at full size: cd tests && python3 -m reliability ../target/release/callward"""

import argparse
import shutil
import tempfile
from pathlib import Path

from . import faults, limits
from .limits import MIB


def kills(program, folder, _):
    yield faults.kills(program, folder, 200)


def disk(program, folder, options):
    yield faults.full_disk(program, folder, 20, options.disk)
    if options.disk:
        shutil.rmtree(options.disk / "state")


def refusals(program, folder, _):
    for name, memory, seconds in limits.refusals(program, folder, 64 * MIB, 10_000):
        yield f"{name}: {seconds * 1000:.0f} ms, {memory / MIB:.0f} MiB"


def sizes(program, folder, _):
    for shape in limits.SHAPES:
        _, _, tenth = limits.cost(program, folder, shape, 5 * MIB)
        size, memory, seconds = limits.cost(program, folder, shape, 50 * MIB)
        sent, as_request, _ = limits.cost(program, folder, shape, 50 * MIB, is_request=True)
        yield (
            f"{shape}: {seconds:.2f} s, {seconds / tenth:.1f} times that of a tenth; memory "
            f"{memory / size:.1f} times its size, as a request {as_request / sent:.1f}"
        )


def counts(program, folder, _):
    for name, seconds, usual in [
        ("tools", limits.listing_seconds, 1000),
        ("rules", limits.rules_seconds, 100),
    ]:
        few, many = (seconds(program, folder, count) for count in (usual, 10 * usual))
        yield f"{10 * usual} {name}: {many:.2f} s, {many / few:.1f} times that of a tenth"


def calls(program, folder, _):
    for count in 100_000, 1_000_000:
        first, last = limits.many_calls(program, folder, count)
        yield f"{count} calls: (bytes, descriptors) {first} after a tenth, {last} after all"
        yield f"their log verifies in {limits.verifying_seconds(program, folder):.2f} s"
        shutil.rmtree(folder / "state")


def stall(program, folder, _):
    for name, is_refused in ("results", False), ("refusals", True):
        memory, taken = limits.stalled_reader(program, folder, is_refused)
        yield f"unread {name}: the sender stops after {taken} requests, {memory / MIB:.0f} MiB"


def main():
    trials = {one.__name__: one for one in (kills, disk, refusals, sizes, counts, calls, stall)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("trials", nargs="*", help=f"of {', '.join(trials)}; all if none is named")
    parser.add_argument(
        "--disk", type=Path, help="an empty file system of about 16 MB, to be filled"
    )
    options = parser.parse_args()
    for name in options.trials or trials:
        with tempfile.TemporaryDirectory() as folder:
            for line in trials[name](options.program.resolve(), Path(folder), options):
                print(f"{name:9}{line}", flush=True)


if __name__ == "__main__":
    main()
