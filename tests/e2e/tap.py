"""Starts a server, and copies what it is sent into a file: tap.py FILE COMMAND..."""

import subprocess
import sys

with (
    open(sys.argv[1], "ab", buffering=0) as copy,
    subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, bufsize=0) as server,
):
    for line in sys.stdin.buffer:
        copy.write(line)
        server.stdin.write(line)
