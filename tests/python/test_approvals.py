"""A person's yes, from the host's own function or through the client."""

import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from callward import Guard
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from .peers import assert_masked, call, connect, guarded, new_guard, on_http
from .server import SECRET, build

pytestmark = pytest.mark.anyio
ASK = {"policy": {"rules": [{"match": "echo", "action": "approve"}]}}


@pytest.mark.parametrize(
    ("choice", "passes", "asked"),
    [(True, True, 2), ("connection", True, 1), (False, False, 2), (None, False, 2), (1, False, 2)],
)
async def test_only_a_clear_yes_lets_a_call_through(era, choice, passes, asked):
    approvals = []

    def approve(approval):
        approvals.append(approval)
        return choice

    async with guarded(new_guard(ASK, approve=approve), era, principal="ada") as client:
        for text in "a", f"b {SECRET}":
            assert (await call(client, "echo", text=text)).startswith(text[0]) == passes
    first = approvals[0]
    assert (first.principal, first.tool, first.arguments) == ("ada", "echo", {"text": "a"})
    assert len(approvals) == asked
    assert SECRET not in str(vars(approvals[-1]))


async def test_other_calls_go_on_and_a_terminal_can_answer_instead(era):
    asked, withdrawn = anyio.create_memory_object_stream(1), anyio.Event()

    async def approve(approval):
        try:
            asked[0].send_nowait(approval.id)
            await anyio.sleep_forever()
        finally:
            withdrawn.set()

    async def held():
        assert await call(client, "echo", text="a") == "a"

    async with guarded(Guard(ASK, approve=approve), era) as client:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(held)
            id = await asked[1].receive()
            assert_masked(await call(client, "leak"))
            command = Path(sys.executable).with_name("callward")
            subprocess.run([command, "approve", id, "--yes"], check=True)
        await withdrawn.wait()


@pytest.mark.parametrize("side", ["client", "server"])
async def test_without_a_function_the_client_is_asked(era, side):
    guard, decisions = new_guard(ASK), ["once", "no"]

    async def on_elicit(_context, _params):
        return ElicitResult(action="accept", content={"decision": decisions.pop(0)})

    server = guard.protect(build(), name="tests") if side == "server" else build()
    async with on_http(server.streamable_http_app()) as url:
        transport = guard.wrap(url) if side == "client" else streamable_http_client(url)
        async with connect(transport, era, elicitation_callback=on_elicit) as client:
            assert await call(client, "echo", text="a") == "a"
            assert (await call(client, "echo", text="b")).startswith("error: ")
    assert decisions == []
