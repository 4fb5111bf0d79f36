#!/usr/bin/env python3
"""The server of `matrix.py`. It answers from a file of messages, and parses no JSON.

Usage: replay_server.py MESSAGES stdio|http. For `http` it prints its port on loopback.
"""

from __future__ import annotations

import re
import socket
import sys
import threading
from collections.abc import Callable
from io import BufferedReader
from itertools import cycle
from pathlib import Path

HEAD = b'{"jsonrpc":"2.0","id":'
OK = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


def answering(file: Path) -> Callable[[bytes], bytes]:
    listing, *results = (line[len(HEAD) + 1 :] for line in file.read_bytes().split(b"\n")[1::2])
    later = cycle(results)

    def answer(request: bytes) -> bytes:
        id = re.search(rb'"id":([^,]+)', request)
        assert id
        return b"".join([HEAD, id[1], next(later) if b"tools/call" in request[:200] else listing])

    return answer


def read_http(stream: BufferedReader) -> bytes:
    """The body of the next request or response, or nothing at the end of the stream."""
    length = 0
    while line := stream.readline().strip():
        if line[:15].lower() == b"content-length:":
            length = int(line[15:])
    return stream.read(length)


def serve_http(connection: socket.socket, answer: Callable[[bytes], bytes]) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with connection, connection.makefile("rb") as stream:
        while request := read_http(stream):
            body = answer(request)
            connection.sendall(OK % (len(body), body))


def main() -> None:
    answer = answering(Path(sys.argv[1]))
    if sys.argv[2] == "stdio":
        with open(0, "rb", buffering=1 << 16) as requests:
            for request in requests:
                sys.stdout.buffer.write(answer(request) + b"\n")
                sys.stdout.buffer.flush()
        return
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    while True:
        threading.Thread(target=serve_http, args=[listener.accept()[0], answer]).start()


if __name__ == "__main__":
    main()
