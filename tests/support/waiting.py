"""Waiting for another process, without guessing how long it takes."""

import time


def eventually(holds, describe, seconds=20):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, describe()
        time.sleep(0.01)
