"""A server that starts quickly. It lists COUNT tools, and answers a call with the `file` that the
call names, with a short text, or with nothing if the call says `mute`."""

import json
import sys


def main() -> None:
    schema = {"type": "object", "properties": {"path": {}}}
    tools = [
        {"name": f"t{number}", "description": f"Reads item {number}.", "inputSchema": schema}
        for number in range(int(sys.argv[1]))
    ]
    out = sys.stdout.buffer
    for line in sys.stdin.buffer:
        if len(line) > 1 << 20:
            # Python would need far more memory for such arguments than its cap allows.
            line = line[: line.index(b',"params"')] + b"}"
        request = json.loads(line)
        arguments = request.get("params", {}).get("arguments", {})
        if "mute" in arguments:
            continue
        out.write(b'{"jsonrpc":"2.0","id":%b,"result":' % json.dumps(request["id"]).encode())
        if request["method"] == "tools/list":
            out.write(json.dumps({"tools": tools}).encode())
        elif name := arguments.get("file"):
            with open(name, "rb") as file:
                out.writelines(iter(lambda: file.read(1 << 16), b""))
        else:
            out.write(b'{"content":[{"type":"text","text":"ok"}]}')
        out.write(b"}\n")
        out.flush()


if __name__ == "__main__":
    main()
