"""Hooks, local tools and the examples, under the official client."""

import dataclasses
import json
import runpy
import threading
from typing import Annotated, Literal

import anyio
import pytest
from callward import Guard, Message, UsageError
from starlette.requests import Request
from starlette.responses import JSONResponse

from tasks.shell import ROOT

from .peers import (
    IS_V1,
    assert_masked,
    audit_log,
    call,
    connect,
    guarded,
    in_memory,
    new_guard,
    on_http,
)
from .server import ATTACK, SECRET, Context, build

pytestmark = pytest.mark.anyio


def example(name):
    return runpy.run_path(ROOT / f"bindings/python/examples/{name}.py")[f"add_{name}"]


@pytest.fixture(params=["thread", "inline", "async", "async without await"])
def add(request):
    """Adds a plain function as each kind of hook."""

    def add(guard, function, **options):
        async def awaited(message):
            await anyio.sleep(0)
            return function(message)

        async def at_once(message):
            return function(message)

        hook = {"async": awaited, "async without await": at_once}.get(request.param, function)
        guard.hook(blocking=request.param == "thread", **options)(hook)

    return add


async def test_requests_pass_in_order_and_results_in_reverse(add, era):
    def mark(letter):
        def hook(message):
            if message.stage == "request":
                message.arguments["text"] += letter
            else:
                message.result["content"][0]["text"] += letter.upper()
            return message.change()

        return hook

    guard = new_guard()
    add(guard, mark("a"), tools="echo")
    add(guard, mark("b"), tools="echo")
    add(guard, mark("x"), servers="other")
    async with guarded(guard, era) as client:
        results = {}

        async def one(number):
            results[number] = await call(client, "echo", text=str(number))

        async with anyio.create_task_group() as tasks:
            for number in range(10):
                tasks.start_soon(one, number)
    assert results == {number: f"{number}abBA" for number in range(10)}


async def test_abort_respond_and_recover(add, era):
    guard = new_guard()
    add(guard, lambda message: message.abort("not on Fridays"), tools="die")
    add(guard, lambda message: message.respond(f"cached {SECRET}"), tools="echo", on="request")
    contents = {"contents": [{"uri": "notes://broken", "text": "spare"}]}
    add(guard, lambda message: message.respond(contents), on="error")
    async with guarded(guard, era) as client:
        assert "not on Fridays" in await call(client, "die")
        assert_masked(await call(client, "echo", text="a"))
        assert (await client.read_resource("notes://broken")).contents[0].text == "spare"


@pytest.mark.parametrize(
    "hook",
    [lambda _: 1 / 0, lambda _: False, lambda m: m.params, lambda m: m.change(object())],
    ids=["raises", "false", "bare value", "not JSON"],
)
async def test_a_broken_hook_refuses_unless_it_observes(add, hook):
    guard = new_guard()
    add(guard, hook, tools="lookup")
    add(guard, hook, tools="echo", observer=True)
    async with guarded(guard) as client:
        assert "a hook failed" in await call(client, "lookup", region="eu")
        assert await call(client, "echo", text="a") == "a"


async def test_a_hook_sees_placeholders_and_adds_to_the_audit_record(add, tmp_path):
    guard, seen = Guard({"state": tmp_path}), []

    def note(message):
        seen.append(message)
        message.audit["ticket"] = 7

    add(guard, note, tools="leak", on="result")
    async with guarded(guard, principal="ada") as client:
        await call(client, "leak")
    [message] = seen
    assert_masked(json.dumps(message.result))
    assert (message.sender, message.server, message.principal) == ("client", "tests", "ada")
    assert (message.tool, message.findings[0]["kind"]) == ("leak", "secret")
    assert audit_log(tmp_path)[-1]["fields"] == {"ticket": 7}


async def test_a_blocking_hook_holds_up_only_its_own_message():
    guard, entered, release = new_guard(), threading.Event(), threading.Event()

    @guard.hook(on="request", methods="tools/call")
    def block(message):
        if message.tool == "leak":
            entered.set()
            assert release.wait(20)

    async def held():
        assert_masked(await call(client, "leak"))

    async with guarded(guard) as client, anyio.create_task_group() as tasks:
        tasks.start_soon(held)
        await anyio.to_thread.run_sync(entered.wait)
        assert await call(client, "echo", text="a") == "a"
        release.set()


async def test_a_plain_hook_runs_on_the_loop_only_while_it_is_quick(monkeypatch):
    guard, threads, delays = new_guard({"rateLimit": {"perMinute": 0}}), [], []
    # By the real clock, a busy machine makes any run slow now and then.
    monkeypatch.setattr("callward._responders.perf_counter", lambda: sum(delays))

    @guard.hook(on="request", tools="echo")
    def note(message):
        threads.append(threading.current_thread())
        if message.arguments["text"] == "slow":
            delays.append(0.02)

    async with guarded(guard) as client:
        while threading.current_thread() not in threads:
            await call(client, "echo", text="quick")
        assert len(threads) > 100
        await call(client, "echo", text="slow")
        await call(client, "echo", text="quick")
    assert threads[-1] is not threading.current_thread()


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
@pytest.mark.parametrize("ending", ["timeout", "close", *([] if IS_V1 else ["cancel"])])
async def test_a_hook_is_cancelled_when_nobody_waits(ending, anyio_backend):
    guard, entered, cancelled = new_guard(), anyio.Event(), anyio.Event()

    @guard.hook(tools="die", timeout=0.05 if ending == "timeout" else 600)
    async def hang(_):
        try:
            entered.set()
            await anyio.sleep_forever()
        finally:
            cancelled.set()

    async with guarded(guard) as client:
        if ending == "timeout":
            assert "a hook failed" in await call(client, "die")
        else:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(call, client, "die")
                await entered.wait()
                tasks.cancel_scope.cancel()
        if ending != "close":
            await cancelled.wait()
    await cancelled.wait()


async def test_a_notification_outlives_its_observer():
    guard, server, logged = new_guard(), build(), anyio.Event()

    @guard.hook(methods="notifications/progress", observer=True, timeout=0.001)
    async def hang(_):
        await anyio.sleep_forever()

    async def on_progress(*_):
        logged.set()

    @server.tool(structured_output=False)
    async def wait(ctx: Context):
        await ctx.report_progress(1, 2)
        with anyio.move_on_after(20):
            await logged.wait()
        return "done"

    async with connect(guard.wrap(in_memory(server), name="tests")) as client:
        await client.call_tool("wait", {}, progress_callback=on_progress)
    assert logged.is_set()


async def test_a_local_tool_is_described_by_its_signature_and_guarded(era):
    guard = new_guard()

    @dataclasses.dataclass
    class Found:
        names: list

    @guard.tool
    def find(names: Annotated[list[str], "Whom"], order: Literal["up", "down"] | None = None):
        """Finds people."""
        return Found(sorted(names, reverse=order == "down"))

    @guard.tool(name="token")
    async def secret(message: Message):
        return f"{message.tool} {SECRET}"

    async with guarded(guard, era) as client:
        tools = (await client.list_tools()).model_dump(by_alias=True, exclude_none=True)["tools"]
        assert tools[-2]["description"] == "Finds people."
        assert tools[-2]["inputSchema"] == {
            "type": "object",
            "properties": {
                "names": {"type": "array", "items": {"type": "string"}, "description": "Whom"},
                "order": {"anyOf": [{"enum": ["up", "down"]}, {"type": "null"}]},
            },
            "required": ["names"],
        }
        assert await call(client, "find", names=["a", "b"], order="down") == '{"names":["b","a"]}'
        assert (await call(client, "find")).startswith("error: The tool failed")
        assert_masked(await call(client, "token", message="the model's own"))

    def at(when: threading.Event): ...

    with pytest.raises(UsageError, match="input_schema"):
        guard.tool(at)


async def test_the_whoami_example(era):
    example("whoami")(guard := new_guard())
    async with guarded(guard, era, principal="ada") as client:
        assert json.loads(await call(client, "whoami")) == {"principal": "ada", "server": "tests"}


async def test_the_judge_example():
    asked, verdicts = [], ["ATTACK", "SAFE"]

    async def model(scope, receive, send):
        if scope["type"] == "http":
            asked.append((await Request(scope, receive).json())["messages"][-1]["content"])
            reply = {"choices": [{"message": {"content": verdicts.pop(0)}}]}
            await JSONResponse(reply)(scope, receive, send)

    async with on_http(model) as url:
        example("judge")(guard := new_guard(), url, "small")
        async with guarded(guard) as client:
            assert await call(client, "echo", text="a") == "a"
            withheld, passed = await call(client, "page"), await call(client, "page")
    assert "the judge found" in withheld
    assert ATTACK not in withheld
    assert ATTACK in passed
    assert [ATTACK in text for text in asked] == [True, True]


@pytest.mark.skipif(IS_V1, reason="Cedar is installed beside 2.x")
async def test_the_cedar_example():
    example("cedar")(guard := new_guard())
    async with guarded(guard, principal="ada") as client:
        assert await call(client, "echo", text="a") == "a"
        assert "Cedar" in await call(client, "echo", text="DROP TABLE")
        assert "Cedar" in await call(client, "lookup", region="eu")
    async with guarded(guard, principal="admin") as client:
        assert await call(client, "lookup", region="eu") == "eu"
