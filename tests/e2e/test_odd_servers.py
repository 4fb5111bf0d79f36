"""Servers that answer oddly, met by the command itself."""

import json
import subprocess
import sys
import threading

import pytest

from e2e.web import Handler, Listening
from tasks.shell import CALLWARD

# It answers each method with the member that its argument gives, one request at a time.
SERVER = """
import json, sys, time
answers = json.loads(sys.argv[1])
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        answer = answers.get(request["method"], {"result": {"text": "fox and dog " * 30_000}})
        time.sleep(0.2)
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
"""
TOOL = {"name": "write", "description": "Cut in mid-\ud83d", "inputSchema": {"type": "object"}}


def command(state, words, answers=None):
    config = state.with_suffix(".json")
    config.write_text(json.dumps({"state": str(state)}))
    server = ["--", sys.executable, "-c", SERVER, json.dumps(answers)] if answers else []
    return [CALLWARD, "--config", config, *words.split(), *server]


def pin(state, answers):
    pinning = command(state, "pin --name odd", answers)
    return subprocess.run(pinning, capture_output=True, text=True, check=False)


def request(number, method, **params):
    message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
    return json.dumps(message).encode() + b"\n"


def test_pin_takes_an_odd_greeting_half_an_emoji_and_an_empty_cursor(state):
    listing = {"result": {"tools": [TOOL], "nextCursor": ""}}
    ran = pin(state, {"initialize": {"result": []}, "tools/list": listing})
    assert (ran.returncode, ran.stdout) == (0, "odd: 1 tool, pinned.\n"), ran.stderr


def test_an_error_cannot_forge_a_line_of_the_terminal(state):
    ran = pin(state, {"tools/list": {"error": {"code": 1, "message": "no\nodd: as pinned."}}})
    assert ran.returncode == 2 and r"no\nodd: as pinned." in ran.stdout + ran.stderr


def test_a_large_call_that_a_list_lets_go_does_not_stop_the_reading_of_answers(state):
    running = command(state, "run --name odd", {"tools/list": {"result": {"tools": [TOOL]}}})
    call = request(1, "tools/call", name="write", arguments={"text": " " * (17 << 20)})
    with subprocess.Popen(running, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:
        lines = call + request(2, "ping")
        threading.Thread(target=lambda: (proxy.stdin.write(lines), proxy.stdin.flush())).start()
        assert {json.loads(proxy.stdout.readline())["id"] for _ in range(2)} == {1, 2}


@pytest.mark.parametrize("rest", [{}, {"message": "no"}, {"jsonrpc": "2.0", "method": None}])
def test_a_reply_with_only_the_id_of_a_request_still_ends_it(state, rest):
    class Echo(Handler):
        def do_POST(self):
            self.reply(200, {"id": self.body()["id"]} | rest)

    with Listening(Echo) as server:
        running = command(state, f"run --url {server.origin}/mcp")
        with subprocess.Popen(running, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:
            proxy.stdin.write(request(1, "ping"))
            proxy.stdin.flush()
            assert "error" in json.loads(proxy.stdout.readline())
