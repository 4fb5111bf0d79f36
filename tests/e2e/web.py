"""A server behind a URL that notes what it is sent, and a client that shows the raw HTTP."""

import itertools
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

MODERN, LEGACY = "2026-07-28", "2025-11-25"
META = "io.modelcontextprotocol/"
INFO = {"name": "test", "version": "1"}
TEXT = {"type": "object", "properties": {"text": {"type": "string", "x-mcp-header": "Text"}}}
TOOLS = [
    {"name": "echo", "inputSchema": {"type": "object"}},
    {"name": "mirrored", "inputSchema": TEXT},
    {"name": "wait", "inputSchema": {"type": "object"}},
    {"name": "flood", "inputSchema": {"type": "object"}},
    {"name": "fail", "inputSchema": {"type": "object"}},
]


class Listening(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *_):
        """A gateway that hangs up is part of the tests."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def body(self):
        return json.loads(self.rfile.read(int(self.headers["content-length"])))

    def reply(self, status, body=None, **headers):
        self.send_response(status)
        for name, value in ({"content-type": "application/json"} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if body is not None:
            self.wfile.write(json.dumps(body).encode())


class Upstream(Listening):
    """`wait` reports progress and answers once `go_on` is set; `flood` reports without end."""

    def __init__(self):
        self.received, self.ended_sessions, self.flooded = [], [], 0
        self.go_on, self.hung_up, self.unasked = threading.Event(), threading.Event(), {}
        self.sessions = itertools.count(1)
        super().__init__(Mcp)
        self.url = f"{self.origin}/mcp"

    def calls(self):
        return [pair for pair in self.received if pair[1].get("method") == "tools/call"]


class Mcp(Handler):
    def event(self, **message):
        self.wfile.write(f"data: {json.dumps({'jsonrpc': '2.0'} | message)}\n\n".encode())

    def do_DELETE(self):
        self.server.ended_sessions.append(self.headers["mcp-session-id"])
        self.reply(200)

    def do_GET(self):
        self.reply(200, **{"content-type": "text/event-stream"})
        while True:
            self.event(**self.server.unasked[self.headers["mcp-session-id"]].get())

    def do_POST(self):
        message = self.body()
        self.server.received.append((self.headers, message))
        if "id" not in message or "method" not in message:
            return self.reply(202)
        params, headers = message.get("params", {}), {}
        match message["method"], params.get("name"):
            case "initialize", _:
                result = {
                    "protocolVersion": LEGACY,
                    "capabilities": {"tools": {}},
                    "serverInfo": INFO,
                }
                headers = {"mcp_session_id": f"upstream-{next(self.server.sessions)}"}
                self.server.unasked[headers["mcp_session_id"]] = queue.Queue()
            case "tools/list", _:
                result = {"tools": TOOLS}
            case "tools/call", "fail":
                return self.reply(params["arguments"]["status"], {"detail": "no"})
            case "tools/call", "wait" | "flood":
                return self.stream(message["id"], params)
            case "tools/call", _:
                result = said(params["arguments"].get("text", ""))
            case _:
                result = {}
        return self.reply(200, {"jsonrpc": "2.0", "id": message["id"], "result": result}, **headers)

    def stream(self, id, params):
        self.reply(200, **{"content-type": "text/event-stream"})
        progress = {"progressToken": params["_meta"]["progressToken"], "progress": 1}
        try:
            while params["name"] == "flood":
                noise = {"message": "and so on " * 10_000}
                self.event(method="notifications/progress", params=progress | noise)
                self.server.flooded += len(noise["message"])
            self.event(method="notifications/progress", params=progress)
            while not self.server.go_on.wait(0.02):
                self.wfile.write(b":\n\n")
            self.event(id=id, result=said(params["arguments"].get("text", "")))
        except OSError:
            self.server.hung_up.set()


def said(text):
    return {"content": [{"type": "text", "text": text}]}


def text_of(answer):
    return answer["result"]["content"][0]["text"]


def events(response):
    """The id and the message of each event that has one."""
    id = None
    for line in response.iter_lines():
        if line.startswith("id: "):
            id = line[4:]
        elif line.startswith("data: "):
            yield id, json.loads(line[6:])


class Client:
    """It is of 2026-07-28 until it shakes hands."""

    def __init__(self, url, key=None, verify=False):
        self.url, self.session = url, None
        headers = {"accept": "application/json, text/event-stream"}
        headers |= {"authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(headers=headers, trust_env=False, verify=verify, timeout=20)

    def shake_hands(self):
        params = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": INFO}
        hello = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}
        response = self.http.post(self.url, json=hello)
        if response.status_code == 200:
            self.session = response.headers["mcp-session-id"]
            self.http.headers.update({"mcp-session-id": self.session})
            self.http.headers.update({"mcp-protocol-version": LEGACY})
            done = {"jsonrpc": "2.0", "method": "notifications/initialized"}
            assert self.http.post(self.url, json=done).status_code == 202
        return response

    def request(self, name, arguments, headers=None, meta=None):
        meta, mirrored = {"progressToken": "mine"} | (meta or {}), {}
        if not self.session:
            meta |= {f"{META}protocolVersion": MODERN, f"{META}clientCapabilities": {}}
            mirrored = {"mcp-protocol-version": MODERN, "mcp-method": "tools/call"}
            mirrored["mcp-name"] = name
        params = {"name": name, "arguments": arguments, "_meta": meta}
        body = {"jsonrpc": "2.0", "id": "one", "method": "tools/call", "params": params}
        headers = mirrored | (headers or {})
        return self.http.build_request("POST", self.url, json=body, headers=headers)

    def call(self, name="echo", headers=None, meta=None, **arguments):
        return self.http.send(self.request(name, arguments, headers, meta))

    def begin(self, name, **arguments):
        return self.http.send(self.request(name, arguments), stream=True)

    def listen(self, after=None):
        headers = {"last-event-id": after} if after else {}
        request = self.http.build_request("GET", self.url, headers=headers)
        return self.http.send(request, stream=True)
