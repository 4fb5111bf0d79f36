"""Limits, the cost of size, and what stays flat."""

import base64
import json
import random
import resource
import subprocess
import threading
import time
from contextlib import suppress

from support.fakes import characters

from .proxy import PING, Gone, Proxy, call, configure

MIB = 1 << 20
LINE = 'The "quick" brown fox\tjumps over the lazy dog.\n'


def filled(item, size):
    return ",".join([item] * (size // (len(item) + 1)))


def tokens(size):
    digits = characters(random.Random(1), "alnum", size)
    return [f"ghp_{digits[at : at + 36]}" for at in range(0, size * 36 // 43, 36)]


def blob(size):
    text = LINE * (size * 3 // 4 // len(LINE)) + tokens(50)[0]
    return json.dumps({"blob": base64.b64encode(text.encode()).decode()})


# The elements of a list of about this many bytes.
SHAPES = {
    "prose": lambda size: json.dumps("fox and dog " * (size // 12)),
    "escapes": lambda size: json.dumps(LINE * (size // 51)),
    "small strings": lambda size: filled('"ab"', size),
    "escaped strings": lambda size: filled('"\\n"', size),
    "zeros": lambda size: filled("0", size),
    "objects": lambda size: filled('{"id":7,"a":[]}', size),
    "keys": lambda size: json.dumps({f"k{n}": 0 for n in range(size // 14)}),
    "deep nesting": lambda size: filled("[" * 500 + "]" * 500, size),
    "text blob": blob,
    "secrets in one string": lambda size: json.dumps("\n".join(tokens(size))),
    "a secret in each string": lambda size: json.dumps(tokens(size))[1:-1],
}


def result(folder, elements):
    """A result with one more secret, so that it has to be rewritten."""
    file = folder / "result.json"
    file.write_text(
        f'{{"content":[],"structuredContent":{{"all":[{elements},"{tokens(50)[0]}"]}}}}'
    )
    return file


def cost(program, folder, shape, size, is_request=False):
    """The message's size, by how much it raises the peak of memory, and its processor time."""
    file = result(folder, SHAPES[shape](size))
    with Proxy(program, configure(folder, flow={"credentialsOut": False})) as proxy:
        proxy.list()
        proxy.ask(call(1))
        memory, seconds = proxy.memory(), proxy.seconds()
        reply = proxy.ask(call(1, file.read_bytes())) if is_request else proxy.fetch(file)
        assert (b'"ok"' if is_request else b"[REDACTED:") in reply, reply[:400]
        assert b"ghp_" not in reply
        size = max(file.stat().st_size, len(reply))
        return size, proxy.memory("VmHWM") - memory, proxy.seconds() - seconds


def refusals(program, folder, size, open_requests):
    """Just past each limit a request is refused, and the next one is served."""
    config = configure(folder, limits={"maxMessageBytes": size, "maxOpenRequests": open_requests})
    for name, reason, ask in [
        (
            "request's size",
            b"larger than",
            lambda: proxy.ask(call(1, b'{"a":"%b"}' % (b"a" * size))),
        ),
        ("result's size", b"larger than", lambda: proxy.fetch(result(folder, filled("0", size)))),
        (
            "ten times the size",
            b"larger than",
            lambda: proxy.fetch(result(folder, f'"{"a" * 10 * size}"')),
        ),
        ("depth", b"512 deep", lambda: proxy.fetch(result(folder, "[" * 509 + "]" * 509))),
        (
            "batch",
            b"batch of more",
            lambda: proxy.ask(b"[%b]\n" % b",".join([PING] * (open_requests + 1))),
        ),
    ]:
        with Proxy(program, config) as proxy:
            proxy.list()
            memory, seconds = proxy.memory(), proxy.seconds()
            assert reason in ask(), name
            yield name, proxy.memory("VmHWM") - memory, proxy.seconds() - seconds
            proxy.send(call(-1))
            while b'"id":-1,"result":{"content":[{"type":"text","text":"ok"' not in proxy.receive():
                pass
    with Proxy(program, config) as proxy:
        proxy.list()
        memory, seconds = proxy.memory(), proxy.seconds()
        reply = proxy.ask(b"".join(call(n, b'{"mute":1}') for n in range(open_requests + 1)))
        assert json.loads(reply)["id"] == open_requests and b"isError" in reply, reply
        yield "open requests", proxy.memory("VmHWM") - memory, proxy.seconds() - seconds


def listing_seconds(program, folder, tools):
    with Proxy(program, configure(folder), f"s{tools}", tools) as proxy:
        assert len(proxy.list()["result"]["tools"]) == tools
        return proxy.seconds()


def rules_seconds(program, folder, rules):
    """To start with this many policy rules and custom patterns, list 100 tools and call each."""
    policy = {"rules": [{"match": f"x{n}_*", "action": "deny"} for n in range(rules)]}
    custom = [{"name": f"c{n}", "pattern": f"C{n}-\\d{{6}}"} for n in range(rules)]
    config = configure(folder, state="memory", policy=policy, redaction={"custom": custom})
    with Proxy(program, config, tools=100) as proxy:
        proxy.list()
        assert all(b'"ok"' in proxy.ask(call(1, tool=b"t%d" % n)) for n in range(100))
        return proxy.seconds()


def many_calls(program, folder, calls):
    """Memory and descriptors after the first tenth of the calls, and after all."""
    with Proxy(program, configure(folder)) as proxy:
        proxy.list()
        samples = []
        for tenth in range(10):
            for first in range(tenth * calls // 10, (tenth + 1) * calls // 10, 100):
                numbers = range(first, first + 100)
                proxy.send(b"".join(call(n, b'{"path":"/notes/%d"}' % n) for n in numbers))
                assert all(b'"ok"' in proxy.receive() for _ in numbers)
            samples.append((proxy.memory(), proxy.descriptors()))
        return samples[0], samples[-1]


def verifying_seconds(program, folder):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [program, "--config", configure(folder), "audit", "verify"]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def stalled_reader(program, folder, is_refused):
    """A client asks for 1 GB of results, or of refusals, and reads none until it can send no more.
    Returns the growth of memory, and how many requests had been taken."""
    file = result(folder, json.dumps("fox and dog " * 5000))
    arguments = json.dumps({"file": str(file)}).encode()
    unreadable = b'{"jsonrpc":"2.0","id":"%b","method":7}\n' % (b"i" * 1000)
    requests, sent = (1 << 20 if is_refused else 1 << 14), 0

    def flood():
        nonlocal sent
        with suppress(Gone, ValueError):
            while sent < requests:
                proxy.send(unreadable if is_refused else call(sent, arguments))
                sent += 1

    with Proxy(program, configure(folder)) as proxy:
        proxy.list()
        memory, progress = proxy.memory(), None
        threading.Thread(target=flood, daemon=True).start()
        while progress != (progress := (sent, proxy.seconds())):
            time.sleep(0.5)
        growth, taken = proxy.memory("VmHWM") - memory, sent
        assert taken < requests
        assert all(b'"id"' in proxy.receive() for _ in range(100))
        return growth, taken
