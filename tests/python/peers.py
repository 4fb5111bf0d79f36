"""Connects real clients and servers, alike on `mcp` 1.x and 2.x."""

import json
import socket
import sys
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

import anyio
import mcp
import uvicorn
from callward import Guard
from mcp.shared import exceptions
from mcp.shared.memory import create_client_server_memory_streams

from . import server as fixture

IS_V1 = version("mcp").startswith("1.")
ERAS = ["legacy"] if IS_V1 else ["legacy", "2026-07-28"]
McpError = exceptions.McpError if IS_V1 else exceptions.MCPError


def new_guard(config=(), **options):
    return Guard({"state": "memory", **dict(config)}, **options)


def stdio_parameters(**options):
    return mcp.StdioServerParameters(command=sys.executable, args=[fixture.__file__], **options)


@asynccontextmanager
async def connect(transport, era="legacy", **options):
    if IS_V1:
        async with transport as streams, mcp.ClientSession(*streams[:2], **options) as client:
            client.instructions = (await client.initialize()).instructions
            yield client
    else:
        async with mcp.Client(
            transport, mode=era if era == "legacy" else "auto", **options
        ) as client:
            assert (client.protocol_version == era) == (era != "legacy")
            yield client


@asynccontextmanager
async def in_memory(server=None):
    server = server or fixture.build()
    inner = getattr(server, "_lowlevel_server", None) or getattr(server, "_mcp_server", server)
    async with (
        create_client_server_memory_streams() as (near, far),
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(inner.run, *far, inner.create_initialization_options())
        yield near
        tasks.cancel_scope.cancel()


def guarded(guard, era="legacy", principal=None, **options):
    return connect(guard.wrap(in_memory(), name="tests", principal=principal), era, **options)


@asynccontextmanager
async def on_http(app, posts=None):
    """Serves an ASGI app on loopback, and notes the headers of each POST in `posts`."""

    async def noting(scope, receive, send):
        if posts is not None and scope.get("method") == "POST":
            posts.append({name.decode(): value.decode() for name, value in scope["headers"]})
        await app(scope, receive, send)

    web = uvicorn.Server(uvicorn.Config(noting, log_level="critical", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(web.serve, [listener])
            while not web.started:
                await anyio.sleep(0.01)
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            finally:
                web.should_exit = True


async def call(client, tool, **arguments):
    """The text of a call's result, which begins with `error: ` if the result is one."""
    result = (await client.call_tool(tool, arguments)).model_dump(by_alias=True)
    return "error: " * result["isError"] + "".join(block["text"] for block in result["content"])


def audit_log(folder):
    return [json.loads(line) for line in Path(folder, "audit.jsonl").read_text().splitlines()]


def assert_masked(text):
    assert "[REDACTED:" in text
    assert fixture.SECRET not in text
