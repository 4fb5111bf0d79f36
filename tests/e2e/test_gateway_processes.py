"""`callward run --config` with real processes, and a client that speaks bare JSON-RPC."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from e2e.test_processes import all_end
from support.waiting import eventually
from tasks.shell import CALLWARD

SERVER = Path(__file__).with_name("gateway_server.py")
CHANGED = "notifications/tools/list_changed"


def unruly(*arguments, **entry):
    return {"command": sys.executable, "args": [str(SERVER), *map(str, arguments)], **entry}


class Client:
    def __init__(self, command, folder, env):
        self.log = folder / "stderr"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [CALLWARD, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
                env=os.environ | {"CALLWARD_HOME": str(folder / "state")} | env,
            )
        self.last_id, self.heard = 0, []
        self.greeting = self.ask("initialize", protocolVersion="2025-06-18", capabilities={})
        self.write(method="notifications/initialized")

    def write(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def send(self, method, **params):
        self.last_id += 1
        self.write(id=self.last_id, method=method, params=params)
        return self.last_id

    def hear(self, key, value):
        while not (found := [one for one in self.heard if one.get(key) == value]):
            self.heard.append(json.loads(self.process.stdout.readline()))
        self.heard.remove(found[0])
        return found[0]

    def ask(self, method, **params):
        return self.hear("id", self.send(method, **params))

    def call(self, name, **arguments):
        return self.ask("tools/call", name=name, arguments=arguments)

    def value(self, name, **arguments):
        return json.loads(self.call(name, **arguments)["result"]["content"][0]["text"])

    def tools(self):
        return [tool["name"] for tool in self.ask("tools/list")["result"]["tools"]]

    def servers(self):
        return {name.split("__")[0] for name in self.tools()} - {"callward"}

    def status(self):
        return {server["name"]: server for server in self.value("callward__status")["servers"]}

    def tree(self):
        return psutil.Process(self.process.pid).children(recursive=True)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "doorman.config.json"


@pytest.fixture
def start(tmp_path, file):
    clients = []

    def start(config, command=("run", "--config"), **env):
        file.write_text(config if isinstance(config, str) else json.dumps(config), "utf-8")
        clients.append(Client([*command, file], tmp_path, env))
        return clients[-1]

    yield start
    for client in clients:
        client.process.terminate()
        client.process.wait()


def test_servers_that_hang_or_fail_do_not_hold_up_the_rest(start, tmp_path):
    servers = {
        "hangs": unruly(tmp_path / "go"),
        "missing": {"command": "no-such-program"},
        "exits": {"command": sys.executable, "args": ["-c", "exit('own words')"]},
        "unset": unruly(env={"KEY": "${CALLWARD_TEST_UNSET}"}),
        "good": unruly(),
    }
    client = start({"servers": servers})
    eventually(lambda: client.servers() == {"good"}, client.status)
    assert client.value("good__echo", n=1) == {"n": 1}
    eventually(lambda: "lastFailure" in client.status()["exits"], client.status)
    status = client.status()
    assert [status[name]["state"] for name in ["hangs", "good"]] == ["starting", "ready"]
    assert "no-such-program" in status["missing"]["lastFailure"]
    assert "CALLWARD_TEST_UNSET is not set" in status["unset"]["lastFailure"]
    eventually(lambda: "own words" in client.log.read_text(), client.log.read_text)
    assert "own words" not in json.dumps(status)

    client.heard.clear()
    (tmp_path / "go").touch()
    client.hear("method", CHANGED)
    assert client.servers() == {"hangs", "good"}


def test_a_crash_fails_its_call_which_is_not_sent_again_after_the_restart(start, tmp_path):
    client = start({"servers": {"a": unruly()}})
    first, before = client.value("a__pid"), len(client.tree())
    error = client.call("a__crash", tally=str(tmp_path / "tally"))["error"]
    assert "may or may not have been carried out" in error["message"]
    assert client.value("a__pid") != first
    assert (tmp_path / "tally").read_text() == "ran\n"
    assert client.status()["a"]["restarts"] == 1 and "3" in client.status()["a"]["lastFailure"]
    eventually(lambda: len(client.tree()) == before, client.tree)


def test_a_server_that_stops_reading_holds_up_no_other(start):
    client = start({"servers": {"stuck": unruly(), "good": unruly()}})
    client.value("stuck__pid")
    client.send("tools/call", name="stuck__stop_reading", arguments={})
    for size in [1000] * 100 + [100_000]:
        client.send("tools/call", name="stuck__echo", arguments={"text": "a " * size})
    assert client.value("good__echo", n=1) == {"n": 1}


def test_a_child_gets_a_minimal_environment_and_its_own(start):
    servers = {"a": unruly(env={"GIVEN": "${SOURCE}"}), "b": unruly()}
    client = start({"servers": servers}, SOURCE="1", PRIVATE="2")
    for server, expected in [("a", {"PATH", "GIVEN"}), ("b", {"PATH"})]:
        names = set(client.value(f"{server}__environment"))
        assert names & {"PATH", "GIVEN", "SOURCE", "PRIVATE", "CALLWARD_HOME"} == expected


@pytest.mark.skipif(sys.platform == "win32", reason="it builds its tree with a POSIX shell")
@pytest.mark.parametrize("going", ["close", "terminate", "kill"])
def test_every_stubborn_tree_ends_when_the_client_goes(start, going):
    inner = f"trap '' TERM HUP; sleep 300 & {shlex.join([sys.executable, str(SERVER)])}; wait"
    entry = {"command": "sh", "args": ["-c", f"sh -c {shlex.quote(inner)}; true"]}
    client = start({"servers": dict.fromkeys("abcd", entry)})
    pids = {client.value(f"{name}__pid") for name in "abcd"}
    tree, started = client.tree(), time.monotonic()
    assert pids < {process.pid for process in tree}
    getattr(client.process.stdin if going == "close" else client.process, going)()
    client.process.wait()
    # One after another, they would take over six seconds.
    assert time.monotonic() - started < 5
    all_end(tree)


def test_requests_are_answered_after_the_clients_input_ends(start):
    client = start({"servers": {"a": unruly()}})
    call = client.send("tools/call", name="a__echo", arguments={})
    client.process.stdin.close()
    assert client.hear("id", call)["result"]["content"][0]["text"] == "{}"
    assert client.process.wait() == 0


def test_edits_to_the_config_apply_and_broken_ones_do_not(start, file):
    client = start({"servers": {"kept": unruly(), "removed": unruly()}})
    kept, removed = client.value("kept__pid"), psutil.Process(client.value("removed__pid"))

    def problem():
        return client.value("callward__status")["config"].get("problem", "")

    unset = {"servers": {"kept": unruly("${CALLWARD_TEST_UNSET}")}}
    for text, complaint in [('{\n"polcy": {}}', ":2:"), (json.dumps(unset), "is not set")]:
        file.write_text(text)
        eventually(lambda complaint=complaint: complaint in problem(), problem)
        assert client.servers() == {"kept", "removed"}
    assert "the last good config stays in force" in client.log.read_text()

    draft = file.with_name("draft")
    draft.write_text(json.dumps({"servers": {"kept": unruly(), "added": unruly()}}))
    draft.replace(file)
    eventually(lambda: client.servers() == {"kept", "added"}, client.status)
    assert client.value("kept__pid") == kept and not problem()
    all_end([removed])


DOORMAN_RULES = """private-key-block aws-access-key-id github-token github-fine-grained-pat
    gitlab-pat slack-token stripe-key openai-key anthropic-key google-api-key npm-token jwt
    bearer-header basic-auth-url generic-credential credit-card"""


@pytest.mark.parametrize("command", [["run", "--config"], ["-c"]])
def test_a_doorman_config_with_every_key_works_unchanged(start, tmp_path, file, command):
    pattern = {"name": "ticket", "pattern": r"tkt-\d{6}", "description": "Ours", "flags": "gi"}
    config = {
        "$schema": "./doorman.schema.json",
        "servers": {"my_demo": unruly(env={"KEY": "${SOURCE}"}, cwd=str(tmp_path), headers={})},
        "policy": {
            "defaultAction": "allow",
            "rules": [{"match": ["*__crash", "*__stop_*"], "action": "deny", "reason": "unsafe"}],
        },
        "redaction": {
            "enabled": True,
            "disable": DOORMAN_RULES.split(),
            "enableOptIn": ["email", "us-ssn", "ipv4"],
            "custom": [pattern],
            "redactArguments": False,
        },
        "injection": {
            "action": "block",
            "scanToolDescriptions": True,
            "custom": [{"name": "stripes", "pattern": "zebra"}],
        },
        "pinning": {
            "enabled": True,
            "pinFile": "pins/mine.json",
            "onNewTool": "pin",
            "onChangedTool": "block",
        },
        "rateLimit": {"perMinute": 0, "perTool": {"my_demo__environment": 1}},
        "approval": {"fallback": "deny", "timeoutMs": 120000},
        "audit": {
            "enabled": True,
            "file": "log.jsonl",
            "includeArguments": True,
            "includeResults": True,
        },
        "gateway": {"exposeStatusTools": True, "instructions": "Be brief."},
        "logLevel": "warn",
    }
    pin = {"hash": "0" * 64, "pinnedAt": "2026-07-01T10:00:00.000Z"}
    pins = tmp_path / "pins/mine.json"
    pins.parent.mkdir()
    pins.write_text(saved := json.dumps({"version": 1, "servers": {"my_demo": {"pid": pin}}}))
    client = start("\ufeff// Mine\n" + json.dumps(config, indent=2), command, SOURCE="1")

    def rule(name, **arguments):
        result = client.call(f"my_demo__{name}", **arguments)["result"]
        return result.get("_meta", {}).get("callward/refusal", {}).get("rule")

    assert client.greeting["result"]["instructions"] == "Be brief."
    assert client.value("my_demo__echo", text="TKT-123456")["text"].startswith("[REDACTED:ticket:")
    assert "my_demo__crash" not in client.tools() and rule("crash") == "policy.rules[0]"
    assert [rule("environment"), rule("environment")] == [None, "rateLimit"]
    assert [rule("echo", text="a zebra"), rule("pid")] == ["stripes", "pin-changed"]
    environment = os.environ | {"CALLWARD_HOME": str(tmp_path / "state")}
    review = [CALLWARD, "review", "-c", file, "--yes"]
    assert "pid" in subprocess.check_output(review, env=environment, text=True)
    assert rule("pid") is None and pins.read_text() == saved


def test_a_server_that_waits_for_the_store_holds_up_no_other(start, tmp_path):
    fcntl = pytest.importorskip("fcntl")
    client = start({"servers": {"good": unruly(), "late": unruly(tmp_path / "go")}})
    eventually(lambda: client.servers() == {"good"}, client.status)
    with (tmp_path / "state/pins.json.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (tmp_path / "go").touch()
        client.hear("method", CHANGED)
        # The late server's tools are new, so pinning them waits for the lock.
        waiting = client.send("tools/call", name="late__echo", arguments={"n": 0})
        for n in range(20):
            assert client.value("good__echo", n=n) == {"n": n}
            time.sleep(0.02)
        assert waiting not in [one.get("id") for one in client.heard]
    assert "isError" not in client.hear("id", waiting)["result"]
