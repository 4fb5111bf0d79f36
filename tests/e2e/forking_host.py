"""Threads of a parent and of its forks share one guard's quota of 100: forking_host.py CONFIG"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from callward import Guard

guard = Guard(json.loads(sys.argv[1]))


def passing(calls):
    session = guard.session("notes")

    def send(side, **message):
        return session.inspect(side, json.dumps({"jsonrpc": "2.0", **message}))

    send("client", id="list", method="tools/list")
    send("server", id="list", result={"tools": [{"name": "note"}]})
    steps = [send("client", id=n, method="tools/call", params={"name": "note"}) for n in calls]
    assert not [step for step in steps if "Rule state" in (step.send[0].text or "")]
    return sum(step.verdict == "pass" for step in steps)


def in_threads():
    with ThreadPoolExecutor(3) as pool:
        return sum(pool.map(passing, [range(15)] * 3))


# The children inherit this connection.
passed = passing([0])
children = []
for _ in range(2):
    if not (child := os.fork()):
        os._exit(in_threads())
    children.append(child)
passed += in_threads()
passed += sum(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children)
assert passed == 100, passed
