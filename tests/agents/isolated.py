"""Runs a command in a network namespace that has only loopback: `isolated.py COMMAND...`."""

import fcntl
import os
import socket
import struct
import sys

SET_FLAGS, UP = 0x8914, 1

if sys.argv[1] != "--inside":
    unshare = ["unshare", "--map-root-user", "--net"]
    os.execvp(unshare[0], [*unshare, sys.executable, __file__, "--inside", *sys.argv[1:]])
with socket.socket() as handle:
    fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
os.execvp(sys.argv[2], sys.argv[2:])
