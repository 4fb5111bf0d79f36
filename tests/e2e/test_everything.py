"""The protocol's other features, through the server that uses them all."""

import json
import random
import sys

from e2e.peers import EVERYTHING, HERE
from support import fakes
from support.waiting import eventually

SLOW = "trigger-long-running-operation"
ANSWERS = {
    "sampling": {"role": "assistant", "model": "m", "content": {"type": "text", "text": "Teal."}},
    "elicitation": {"action": "accept", "content": {"name": "Ada"}},
    "roots": {"roots": [{"uri": "file:///project", "name": "Project"}]},
}


def tour(server):
    # The server adds the tools that need the client's capabilities just after the handshake.
    eventually(lambda: "get-roots-list" in server.tools(), lambda: "a tool is missing")
    seen = {
        "revision": server.revision,
        "tools": server.tools(),
        "sampling": server.text("trigger-sampling-request", prompt="Name a colour."),
        "elicitation": server.text("trigger-elicitation-request"),
        "roots": server.text("get-roots-list"),
        "image": server.call("get-tiny-image"),
        "structure": server.call("get-structured-content", location="Chicago"),
        "links": server.call("get-resource-links", count=3),
        "echo": server.call("echo", message='日本語 😀 "\\\n'),
        "questions": list(server.met),
    }
    server.met.clear()
    # The last progress races the result in the client, guarded or not.
    return seen | {"slow": server.text(SLOW, duration=1, steps=20), "progress": server.met[:2]}


def test_everything_works_as_it_does_unguarded(connect, connect_with, surface):
    guarded = tour(connect(EVERYTHING, answers=ANSWERS))
    assert guarded == tour(connect_with(surface[0], "unguarded", EVERYTHING, answers=ANSWERS))
    assert "Teal." in guarded["sampling"] and "Ada" in guarded["elicitation"]
    assert "file:///project" in guarded["roots"]
    assert [kind for kind, _ in guarded["questions"]] == ["sampling", "elicitation"]
    assert guarded["progress"] == [["progress", 1], ["progress", 2]]


def test_a_cancellation_reaches_the_server(connect, tmp_path):
    received = tmp_path / "received.jsonl"
    server = connect([sys.executable, HERE / "tap.py", received, *EVERYTHING])
    assert server.call(SLOW, duration=3, steps=30, cancel=True) == "cancelled"
    assert "5" in server.text("get-sum", a=2, b=3)

    messages = [json.loads(line) for line in received.read_text().splitlines()]
    [call] = [one for one in messages if one.get("params", {}).get("name") == SLOW]
    [notice] = [one for one in messages if one.get("method") == "notifications/cancelled"]
    assert notice["params"]["requestId"] == call["id"]


def test_a_credential_in_the_servers_environment_is_masked(connect):
    password = fakes.characters(random.Random(2), "alnum", 20)
    server = connect(EVERYTHING, env={"DB_PASSWORD": password, "REGION": "north"})
    environment = json.loads(server.call("get-env")["content"][0]["text"])
    assert environment["DB_PASSWORD"].startswith("[REDACTED:") and environment["REGION"] == "north"
