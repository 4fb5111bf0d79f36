"""The official clients, through one gateway, to five published servers of both eras."""

import json
import random
from contextlib import closing

import pytest

from e2e.peers import EVERYTHING, SERVERS, Connection, filesystem, time_server
from support import fakes
from support.waiting import eventually
from tasks.shell import CALLWARD

ANSWERS = {
    "sampling": {"role": "assistant", "model": "m", "content": {"type": "text", "text": "Oslo"}},
    "elicitation": {"action": "accept", "content": {"name": "Quince"}},
}


def entry(command, **env):
    return {"command": str(command[0]), "args": list(map(str, command[1:])), "env": env}


@pytest.fixture(scope="module", params=["python-auto", "node-auto", "python-legacy", "node-legacy"])
def gateway(request, tmp_path_factory):
    sdk, mode = request.param.split("-")
    folder = tmp_path_factory.mktemp("gateway").resolve()
    (folder / "root").mkdir()
    memory = ["node", SERVERS / "server-memory/dist/index.js"]
    servers = {
        "everything": entry(EVERYTHING),
        "files": entry(filesystem(folder)),
        "memory": entry(memory, MEMORY_FILE_PATH=str(folder / "memory.jsonl")),
        "thinking": entry(["node", SERVERS / "server-sequential-thinking/dist/index.js"]),
        "time": entry(time_server("Europe/Paris")),
    }
    file = folder / "config.json"
    file.write_text(json.dumps({"state": "state", "servers": servers}))
    answers = ANSWERS | {"roots": {"roots": [{"uri": (folder / "root").as_uri()}]}}
    command = [CALLWARD, "run", "--config", file]
    with closing(Connection(sdk, "unguarded", file, command, answers, mode=mode)) as connection:
        assert connection.revision == {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode]

        def status():
            return json.loads(connection.text("callward__status"))["servers"]

        eventually(lambda: all(server["state"] == "ready" for server in status()), status, 60)
        connection.root = folder / "root"
        yield connection


def test_every_server_is_listed_and_answers(gateway):
    tools = gateway.tools()
    for server in json.loads(gateway.text("callward__status"))["servers"]:
        listed = [name for name in tools if name.startswith(f"{server['name']}__")]
        assert len(listed) == server["tools"] > 0 and server["awaitingReview"] == 0
        assert not server.keys() & {"leftOut", "problems", "lastFailure"}
    assert "5" in gateway.text("everything__get-sum", a=2, b=3)
    assert "Asia/Tokyo" in gateway.text("time__get_current_time", timezone="Asia/Tokyo")
    entity = {"name": "Quince", "entityType": "fruit", "observations": []}
    gateway.text("memory__create_entities", entities=[entity])
    assert "Quince" in gateway.text("memory__read_graph")
    thought = {"thought": "One.", "thoughtNumber": 1, "totalThoughts": 1}
    assert gateway.text("thinking__sequentialthinking", **thought, nextThoughtNeeded=False)


def test_roots_arrive_and_a_masked_file_is_written_back(gateway):
    def allowed():
        return gateway.text("files__list_allowed_directories")

    eventually(lambda: str(gateway.root) in allowed(), allowed)
    path, token = gateway.root / ".env", "ghp_" + fakes.characters(random.Random(1), "alnum", 36)
    path.write_text(f"GITHUB_TOKEN={token}\nPORT=80\n")
    masked = gateway.text("files__read_text_file", path=path)
    assert token not in masked
    gateway.text("files__write_file", path=path, content=masked.replace("PORT=80", "PORT=81"))
    assert path.read_text() == f"GITHUB_TOKEN={token}\nPORT=81\n"


def test_sampling_elicitation_progress_and_cancellation_find_their_way(gateway):
    assert "Oslo" in gateway.text("everything__trigger-sampling-request", prompt="Name a city.")
    assert "Quince" in gateway.text("everything__trigger-elicitation-request")
    slow = "everything__trigger-long-running-operation"
    assert gateway.call(slow, duration=2, steps=20, cancel=True) == "cancelled"
    assert {"sampling", "elicitation", "progress"} <= {kind for kind, _ in gateway.met}
    assert "hello" in gateway.text("everything__echo", message="hello")


def test_prompts_and_resources_are_merged_and_routed(gateway):
    def use(method, **params):
        gateway.order(method=method, params=params)
        return gateway.outcome()

    assert "everything__simple-prompt" in [one["name"] for one in use("listPrompts")["prompts"]]
    assert use("getPrompt", name="everything__simple-prompt")["messages"]
    listed = use("listResources")["resources"][0]["uri"]
    template = use("listResourceTemplates")["resourceTemplates"][0]["uriTemplate"]
    for uri in [listed, template.replace("{resourceId}", "1")]:
        assert use("readResource", uri=uri)["contents"][0]["uri"] == uri
