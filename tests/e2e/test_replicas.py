"""Three `callward serve` processes and one Redis, as one guard."""

import http.client
import itertools
import json
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.redis_server import Redis
from support.waiting import eventually
from tasks.shell import CALLWARD

VERSION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": VERSION,
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
}


class Upstream(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        result = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        match request["method"]:
            case "tools/call":
                self.server.calls.append(request["params"]["arguments"]["number"])
                result = {"resultType": "complete", "content": []}
            case "tools/list":
                tool = {"name": "note", "inputSchema": {"type": "object"}}
                result["tools"] = [tool | {"description": self.server.description}]
            case _:
                result |= {"supportedVersions": [VERSION], "capabilities": {"tools": {}}}
        body = json.dumps({"jsonrpc": "2.0", "id": request.get("id"), "result": result}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class UpstreamServer(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """A replica that is killed leaves its requests unfinished."""


class Replica:
    def __init__(self, config, log):
        command = [CALLWARD, "serve", "--config", config, "--listen", "127.0.0.1:0"]
        with log.open("w") as file:
            self.process = subprocess.Popen(command, stderr=file)
        self.log = log

    def await_port(self):
        def address():
            return re.search(r"listening on http://\S+:(\d+)\n", self.log.read_text())

        eventually(address, self.log.read_text)
        self.port = int(address()[1])

    def ask(self, method, **params):
        """The result, or nothing if there was none."""
        headers = {"content-type": "application/json", "accept": "application/json"}
        headers |= {"mcp-protocol-version": VERSION, "mcp-method": method}
        headers |= {"mcp-name": params["name"]} if "name" in params else {}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": META}}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            try:
                connection.request("POST", "/notes/mcp", json.dumps(body), headers)
                return json.loads(connection.getresponse().read()).get("result")
            except (OSError, http.client.HTTPException, ValueError):
                return None

    def call(self, number, **more):
        return self.ask("tools/call", name="note", arguments={"number": number}, **more)

    def is_answered(self, number, **more):
        return (self.call(number, **more) or {}).get("content") == []

    def close(self):
        self.process.kill()
        self.process.wait()


class Fleet:
    def __init__(self, stack, folder, config):
        self.redis = stack.enter_context(closing(Redis(folder)))
        self.upstream = stack.enter_context(UpstreamServer(("127.0.0.1", 0), Upstream))
        self.upstream.calls, self.upstream.description = [], "Takes a note."
        threading.Thread(target=self.upstream.serve_forever, args=[0.02]).start()
        stack.callback(self.upstream.shutdown)
        servers = {"notes": {"url": f"http://127.0.0.1:{self.upstream.server_port}/mcp"}}
        self.replicas = []
        for machine in "abc":
            own = self.redis.config(folder / machine) | {"servers": servers}
            self.config = folder / f"{machine}.json"
            self.config.write_text(json.dumps(own | {"rateLimit": {"perMinute": 0}} | config))
            replica = Replica(self.config, folder / f"{machine}.log")
            self.replicas.append(stack.enter_context(closing(replica)))
        for replica in self.replicas:
            replica.await_port()
            assert replica.ask("tools/list")["tools"]
        # The first check runs in the background, and must not meet a test's change.
        eventually(lambda: self.records("snapshot_taken"), replica.log.read_text)

    def callward(self, *arguments):
        return subprocess.check_output([CALLWARD, "--config", self.config, *arguments], text=True)

    def records(self, event):
        return list(
            map(json.loads, self.callward("audit", "--json", "--event", event).splitlines())
        )


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        yield lambda **config: Fleet(stack, tmp_path, config)


@pytest.mark.parametrize(
    "limit", [{"rateLimit": {"perMinute": 1}}, {"hooks": [{"rateLimit": {"perHour": 40}}]}]
)
def test_under_load_exactly_the_configured_number_of_calls_pass(start, limit):
    fleet = start(**limit)
    with ThreadPoolExecutor(12) as pool:
        answered = sum(pool.map(lambda n: fleet.replicas[n % 3].is_answered(n), range(120)))
    allowed = 40 if "hooks" in limit else 1
    assert answered == len(fleet.upstream.calls) == len(fleet.records("call")) == allowed
    assert len(fleet.records("refused")) == 120 - allowed


@pytest.mark.parametrize("disables_service", [True, False])
def test_a_change_seen_by_one_is_refused_by_all_within_a_second(start, disables_service):
    fleet = start(drift={"includeLiveTraffic": disables_service})
    assert all(replica.is_answered(0) for replica in fleet.replicas)
    fleet.upstream.description = "Takes a note, and more."
    fleet.replicas[0].ask("tools/list")
    time.sleep(1)
    assert not any(replica.is_answered(1) for replica in fleet.replicas)
    assert 1 not in fleet.upstream.calls

    assert "and more" in fleet.callward("review", "--yes")
    for replica in fleet.replicas:
        eventually(lambda replica=replica: replica.is_answered(2), replica.log.read_text)


def test_an_approval_begun_on_one_completes_on_another_once(start):
    fleet = start(policy={"rules": [{"match": "note", "action": "approve"}]})
    asked = fleet.replicas[0].call(7)
    [key] = asked["inputRequests"]
    yes = {key: {"action": "accept", "content": {"decision": "once"}}}
    answer = {"requestState": asked["requestState"], "inputResponses": yes}
    with ThreadPoolExecutor(6) as pool:
        answered = pool.map(lambda one: one.is_answered(7, **answer), fleet.replicas[1:] * 3)
    assert sum(answered) == 1
    assert fleet.upstream.calls == [7]


def test_killing_a_replica_and_redis_loses_no_pin_and_no_record_of_an_answered_call(start):
    fleet = start(drift={"includeLiveTraffic": False})
    numbers, answered, is_over = itertools.count(), [], threading.Event()

    def load(replica):
        while not is_over.wait(0.002):
            if replica.is_answered(number := next(numbers)):
                answered.append(number)

    def await_more():
        enough = len(answered) + 30
        eventually(lambda: len(answered) > enough, fleet.replicas[1].log.read_text)

    with ThreadPoolExecutor(6) as pool:
        loads = pool.map(load, fleet.replicas * 2)
        try:
            await_more()
            fleet.replicas[0].close()
            await_more()
            fleet.redis.close()
            time.sleep(0.2)
            eventually(fleet.redis.start, fleet.redis.log)
            await_more()
        finally:
            is_over.set()
        list(loads)

    calls = {record["id"]: record["arguments"]["number"] for record in fleet.records("call")}
    assert set(fleet.upstream.calls) <= set(calls.values())
    assert set(answered) <= {calls[record["call"]] for record in fleet.records("result")}
    assert "0 faults" in fleet.callward("audit", "verify")
    fleet.upstream.description = "Takes a note, and more."
    assert fleet.replicas[1].ask("tools/list")["tools"][0]["description"] == "Takes a note."
