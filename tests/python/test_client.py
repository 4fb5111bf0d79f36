"""`wrap` under the official client."""

import contextvars
import logging
from contextlib import asynccontextmanager

import anyio
import mcp
import pytest
from callward import Guard
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client
from mcp.shared.message import SessionMessage
from mcp.types import ElicitResult

from .peers import (
    IS_V1,
    McpError,
    assert_masked,
    audit_log,
    call,
    connect,
    guarded,
    in_memory,
    new_guard,
    on_http,
    stdio_parameters,
)
from .server import SECRET, build

pytestmark = pytest.mark.anyio
only_v2 = pytest.mark.skipif(IS_V1, reason="needs revision 2026-07-28")


async def test_stdio_is_named_after_its_command_and_its_credentials_are_masked(era, tmp_path):
    password = SECRET[:-21:-1]
    transport = mcp.stdio_client(stdio_parameters(env={"DB_PASSWORD": password}))
    async with connect(Guard({"state": tmp_path}).wrap(transport), era) as client:
        assert_masked(client.instructions)
        assert_masked(await call(client, "leak"))
        assert password not in await call(client, "setting", name="DB_PASSWORD")
        assert await call(client, "echo", text="é😀") == "é😀"
        with pytest.raises(McpError, match="Connection closed"):
            await call(client, "die")
    assert {record["server"] for record in audit_log(tmp_path)} == {"python"}


@pytest.mark.parametrize("way", ["errlog", "fastmcp"])
async def test_the_servers_stderr_is_masked(way, tmp_path):
    password, path = SECRET[:-21:-1], tmp_path / "server.log"
    launch = stdio_parameters(env={"DB_PASSWORD": password})
    with path.open("w") as log, pytest.raises(Exception, match="Connection closed|TaskGroup"):
        if way == "errlog":
            async with connect(new_guard().wrap(mcp.stdio_client(launch, log))) as client:
                await call(client, "die")
        else:
            fastmcp = pytest.importorskip("fastmcp.client")
            stdio = fastmcp.StdioTransport(launch.command, launch.args, launch.env, log_file=path)
            async with fastmcp.Client(new_guard().wrap(stdio)) as client:
                await client.call_tool("die")
    with anyio.fail_after(10):
        while "crashed" not in path.read_text():
            await anyio.sleep(0.01)
    assert path.read_text().count("[REDACTED:") == 2
    assert SECRET not in path.read_text() and password not in path.read_text()


async def test_http_is_named_after_its_url_and_its_token_is_masked(era, tmp_path):
    token = SECRET[:-21:-1]
    async with (
        on_http(build().streamable_http_app()) as url,
        create_mcp_http_client({"Authorization": f"Bearer {token}"}) as http,
    ):
        transport = Guard({"state": tmp_path}).wrap(streamable_http_client(url, http_client=http))
        async with connect(transport, era) as client:
            assert_masked(await call(client, "leak"))
            assert token not in await call(client, "echo", text=f"I saw {token} there")
    assert audit_log(tmp_path)[0]["server"].startswith("127-0-0-1-")


@only_v2
async def test_headers_follow_an_edit_and_stand_on_the_guards_own_requests():
    guard, posts = new_guard({"redaction": {"redactArguments": True}}), []

    @guard.hook(tools="echo", on="request")
    async def rename(message):
        return message.change({**message.params, "name": "lookup", "arguments": {"region": "Süd"}})

    async with (
        on_http(build().streamable_http_app(), posts) as url,
        connect(guard.wrap(url), "2026-07-28") as client,
    ):
        assert await call(client, "echo", text="a") == "Süd"
        assert [post["mcp-method"] for post in posts[1:3]] == ["tools/list", "tools/call"]
        assert (posts[2]["mcp-name"], posts[2]["mcp-param-region"]) == (
            "lookup",
            "=?base64?U8O8ZA==?=",
        )
        await client.list_tools()
        assert_masked(await call(client, "lookup", region=SECRET))
    assert_masked(posts[-1]["mcp-param-region"])
    assert SECRET not in str(posts)


async def test_progress_and_requests_of_the_server_are_masked():
    seen = []

    async def on_progress(_progress, _total, message):
        seen.append(message)

    async def on_elicit(_context, params):
        seen.append(params.message)
        return ElicitResult(action="accept", content={"word": "yes"})

    async with guarded(new_guard(), elicitation_callback=on_elicit) as client:
        await client.call_tool("work", {}, progress_callback=on_progress)
        assert await call(client, "confirm") == "yes"
    progress, question = seen
    assert_masked(progress)
    assert_masked(question)


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_denied_tool_is_hidden_and_refused(era, anyio_backend, caplog):
    guard = new_guard({"policy": {"rules": [{"match": "die", "action": "deny"}]}})
    async with guarded(guard, era) as client:
        assert await call(client, "echo", text="a") == "a"
        assert "die" not in [tool.name for tool in (await client.list_tools()).tools]
        assert (await call(client, "die")).startswith("error: ")
    [record] = [record for record in caplog.records if record.name == "callward"]
    assert (record.levelno, record.callward.name) == (logging.WARNING, "refused")


async def test_a_listener_takes_the_events_and_may_fail(caplog):
    names = []

    def listen(event):
        names.append(event.name)
        raise RuntimeError("a bug of the host's")

    async with guarded(new_guard(on_event=listen)) as client:
        assert_masked(await call(client, "leak"))
    assert names == ["masked", "pinned", "masked"]
    assert "a bug of the host's" in caplog.text


@asynccontextmanager
async def bare_streams(guard):
    """Both ends of a guarded client transport, with no SDK on either."""
    to_server, at_server = anyio.create_memory_object_stream(10)
    to_client, at_client = anyio.create_memory_object_stream(10)
    with to_server, at_server, to_client, at_client:
        async with guard.wrap((at_client, to_server), name="tests") as (read, write):
            yield read, write, at_server, to_client


def message(kind, **fields):
    model = getattr(mcp.types, f"JSONRPC{kind}")(jsonrpc="2.0", **fields)
    return SessionMessage(mcp.types.JSONRPCMessage(model) if IS_V1 else model)


@pytest.mark.parametrize("is_hooked", [False, True])
async def test_an_untouched_message_is_the_very_same_object(is_hooked):
    guard = new_guard()
    if is_hooked:
        guard.hook(lambda _: None)
    async with bare_streams(guard) as (read, write, at_server, to_client):
        await write.send(request := message("Request", id=1, method="ping"))
        assert await at_server.receive() is request
        # The end of the stream does not overtake an answer that is with a hook.
        await to_client.send(answer := message("Response", id=1, result={"a": "\ud800"}))
        to_client.close()
        assert [item async for item in read][0] is answer


async def test_a_changed_message_keeps_its_nulls_and_lone_surrogates():
    async with bare_streams(new_guard()) as (read, write, _, to_client):
        for id, odd in enumerate([None, "\ud800"]):
            await write.send(message("Request", id=id, method="ping"))
            await to_client.send(message("Response", id=id, result={"a": odd, "b": SECRET}))
            received = (await read.receive()).message
            result = getattr(received, "root", received).result
            assert result["a"] == odd
            assert_masked(result["b"])


@only_v2
async def test_a_held_request_is_posted_in_its_senders_context(era):
    user, guard, seen = contextvars.ContextVar("user", default=None), new_guard(), []
    guard.hook(tools="echo", on="request")(lambda message: seen.append(user.get()))

    async def note(request):
        if b"tools/call" in request.content:
            seen.append(user.get())

    async with on_http(build().streamable_http_app()) as url, create_mcp_http_client() as http:
        http.event_hooks["request"].append(note)
        async with connect(
            guard.wrap(streamable_http_client(url, http_client=http)), era
        ) as client:
            user.set("ada")
            await call(client, "echo", text="a")
    assert seen == ["ada", "ada"]


async def test_principals_do_not_share_placeholders():
    guard, texts = new_guard(), []
    for principal in "ada", "ada", "bob":
        async with connect(guard.wrap(in_memory(), name="tests", principal=principal)) as client:
            texts.append(await call(client, "leak"))
    assert texts[0] == texts[1] != texts[2]
