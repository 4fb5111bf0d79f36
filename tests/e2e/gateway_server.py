"""A server that misbehaves on request. With an argument, it waits for that file before it reads."""

import json
import os
import sys
import time
from pathlib import Path

NAMES = ["echo", "environment", "pid", "crash", "stop_reading"]


def call(name, arguments):
    if name == "crash":
        with open(arguments["tally"], "a") as tally:
            tally.write("ran\n")
        os._exit(3)
    if name == "stop_reading":
        time.sleep(300)
    said = {"environment": sorted(os.environ), "pid": os.getpid()}.get(name, arguments)
    return {"content": [{"type": "text", "text": json.dumps(said)}]}


def answer(method, params):
    if method == "initialize":
        info = {"name": "unruly", "version": "1"}
        version = params["protocolVersion"]
        return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES]}
    return call(params["name"], params["arguments"]) if method == "tools/call" else None


while sys.argv[1:] and not Path(sys.argv[1]).exists():
    time.sleep(0.02)
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params"))
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
