"""Metrics and traces, read with Prometheus's and OpenTelemetry's own parsers."""

import base64
import json
import re

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from e2e.peers import EVERYTHING
from e2e.test_serve import client_of, token
from e2e.test_serve_access import KEYS
from e2e.web import TOOLS, Client, Handler, Listening
from support.waiting import eventually

TRACE, CALLER = "ab" * 16, "cd" * 8
DENY = {"rules": [{"match": "mirrored", "action": "deny"}]}


def samples(text):
    families = text_string_to_metric_families(text)
    return {(one.name, *one.labels.values()): one.value for all in families for one in all.samples}


def test_metrics_are_off_until_configured(serve):
    gateway = serve()
    assert client_of(gateway).http.get(f"{gateway.url}/metrics").status_code == 404


def test_metrics_count_calls_verdicts_findings_and_failures(serve, monkeypatch):
    odd = {"name": 'a"b\\', "inputSchema": {"type": "object"}}
    monkeypatch.setattr("e2e.web.TOOLS", [*TOOLS, odd])
    gateway = serve(metrics={}, serve={"apiKeys": KEYS}, policy=DENY, flow={"exempt": ["*"]})
    assert client_of(gateway).http.get(f"{gateway.url}/metrics").status_code == 401
    client = Client(gateway.endpoint("notes"), KEYS["ada"])
    for tool in "echo", "echo", "mirrored", "invented-1", "invented-2", odd["name"]:
        client.call(tool)
    client.call(text=token())
    client.call("fail", status=500)

    text = client.http.get(f"{gateway.url}/metrics").text
    found = samples(text)
    assert found["callward_calls_total", "notes", "echo", "pass"] == 2
    assert found["callward_calls_total", "notes", "echo", "changed"] == 1
    assert found["callward_requests_total", "notes", "tools/call", "refused"] == 3
    assert found["callward_refusals_total", "notes", "unlisted"] == 2
    assert found["callward_findings_total", "notes", "secret", "github-token"] == 1
    assert found["callward_added_seconds_count", "notes"] >= 8
    assert found["callward_upstream_failures_total", "notes"] == 1
    assert found["callward_service_enabled", "notes"] == 1
    assert "invented" not in text and token() not in text


def test_metrics_at_an_address_of_their_own(serve, upstream):
    gateway = serve(metrics={"listen": "127.0.0.1:0"})
    eventually(lambda: "metrics at" in gateway.log(), gateway.log)
    url, client = re.search(r"metrics at (\S+)", gateway.log())[1], client_of(gateway)
    client.call()
    assert samples(client.http.get(url).text)["callward_upstream_up", "notes"] == 1
    upstream.__exit__()
    client.call()
    assert samples(client.http.get(url).text)["callward_upstream_up", "notes"] == 0


class Collector(Listening):
    def __init__(self):
        self.spans, self.text = [], ""
        super().__init__(Export)

    def calls(self, count):
        def calls():
            return [span for span in self.spans if span["name"].startswith("tools/call")]

        eventually(lambda: len(calls()) >= count, lambda: self.text)
        return calls()


class Export(Handler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        self.server.text += (text := json.dumps(self.body()))

        # OTLP writes ids in hexadecimal, where Protobuf's own JSON has base64.
        def recoded(found):
            return found[1] + base64.b64encode(bytes.fromhex(found[2])).decode()

        ParseDict(json.loads(re.sub(r'(Id": ")(\w+)', recoded, text)), ExportTraceServiceRequest())
        for span in json.loads(text)["resourceSpans"][0]["scopeSpans"][0]["spans"]:
            pairs = {one["key"]: one["value"]["stringValue"] for one in span["attributes"]}
            self.server.spans.append(span | pairs)
        self.reply(200, {})


@pytest.fixture
def collector():
    with Collector() as server:
        yield server


def test_a_span_stands_between_the_callers_and_the_servers(serve, upstream, collector):
    gateway = serve(traces={"url": collector.origin}, policy=DENY, flow={"exempt": ["*"]})
    client, context = client_of(gateway), {"traceparent": f"00-{TRACE}-{CALLER}-01"}
    client.call(meta={"traceparent": f"00-{'ef' * 16}-{CALLER}-00"})
    client.call(meta=context, text=f"private {token()}")
    client.call(headers=context)
    client.call("mirrored", meta={"traceparent": "nonsense"})

    in_body, in_header, refused = collector.calls(3)
    for span, (_, sent) in zip([in_body, in_header], upstream.calls()[1:], strict=True):
        assert (span["traceId"], span["parentSpanId"]) == (TRACE, CALLER)
        assert sent["params"]["_meta"]["traceparent"] == f"00-{TRACE}-{span['spanId']}-01"
        assert (span["name"], span["gen_ai.tool.name"]) == ("tools/call echo", "echo")
        assert (span["jsonrpc.request.id"], span["mcp.protocol.version"]) == ("one", "2026-07-28")
        assert "error.type" not in span
    assert (refused["error.type"], refused["status"]["code"]) == ("tool_error", 2)
    assert (refused["callward.verdict"], refused["parentSpanId"]) == ("refused", "")
    assert "private" not in collector.text and token() not in collector.text


def test_the_proxy_sends_its_last_spans_as_it_ends(connect_with, collector):
    server = connect_with("node", "proxy", EVERYTHING, {"traces": {"url": collector.origin}})
    server.text("echo", message="hello")
    server.close()
    assert collector.calls(1)[0]["network.transport"] == "pipe"
