"""Serves a transcript's hooks on loopback, in the wire format of Civic MCP Hooks."""

import json
import re
import threading
from concurrent.futures import Future
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def read_question(procedure, given):
    """The stage, the method and the body, as an in-process hook would be given them."""
    stage = re.search("(Request|Result|Error|Notification)$", procedure)[1].lower()
    names = ["request", "originalRequest", "originalCallToolRequest", "originalToolCall"]
    request = next((given[name] for name in names if name in given), given)
    return (
        stage,
        request["method"],
        given.get("response", given.get("error", request.get("params"))),
    )


def write_answer(stage, method, body, answer):
    body = answer.get("value", body)
    match answer.get("action"):
        case "continue" | "change" if stage == "result":
            decision = {"resultType": "continue", "response": body}
        case "continue" | "change":
            request = {"method": method} | ({} if body is None else {"params": body})
            decision = {"resultType": "continue", stage: request}
        case "respond":
            decision = {"resultType": "respond", "response": body}
        case "abort":
            error = {"message": answer["reason"], "data": {"code": "INTERNAL_SERVER_ERROR"}}
            return 500, {"error": {"json": error}}
        case "fail":
            return 502, answer["reason"]
        case _:
            decision = answer
    return 200, {"result": {"data": {"json": decision}}}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        _, name, procedure = self.path.split("/")
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["json"]
        question, answer = read_question(procedure, given), Future()
        if question[1] == self.server.lets_pass:
            answer.set_result({"action": "continue"})
        else:
            self.server.note_ask(name, answer, *question)
        status, body = write_answer(*question, answer.result())
        body = json.dumps(body, separators=(",", ":"), ensure_ascii=False).encode()
        with suppress(ConnectionError):
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)


class HookServer(ThreadingHTTPServer):
    def __init__(self, note_ask, lets_pass):
        super().__init__(("127.0.0.1", 0), Handler)
        self.note_ask, self.lets_pass = note_ask, lets_pass
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def url(self, name):
        return f"http://127.0.0.1:{self.server_port}/{name}"

    def close(self):
        self.shutdown()
        self.server_close()
