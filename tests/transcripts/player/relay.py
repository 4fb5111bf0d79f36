"""The server that the proxy starts. It joins its streams to the test, which plays the server."""

import os
import socket
import sys
import threading

test = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
test.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def to_test():
    while data := os.read(0, 1 << 20):
        test.sendall(data)
    os._exit(0)


threading.Thread(target=to_test, daemon=True).start()
while data := test.recv(1 << 20):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
