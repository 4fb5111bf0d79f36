"""A server that only lists the tools in a file: listing_server.py FILE"""

import json
import sys
from pathlib import Path

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "listing", "version": "1"},
    },
    "tools/list": {"tools": json.loads(Path(sys.argv[1]).read_text())},
}

for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = RESULTS.get(request["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | body), flush=True)
