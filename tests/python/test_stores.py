"""A guard never waits for its store on the event loop, and its calls wait side by side."""

import signal
import subprocess
import sys
from contextlib import closing

import anyio
import pytest
from callward import Guard, Refused

from support.redis_server import Gate, Redis

from .peers import assert_masked, call, guarded, new_guard
from .server import ATTACK, SECRET

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(sys.platform == "win32", reason="no signals")]

LOCK = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute("BEGIN EXCLUSIVE")
print(flush=True)
sys.stdin.read()
"""


async def test_the_loop_runs_while_redis_is_silent(tmp_path, era):
    with closing(Redis(tmp_path)) as redis:
        guard, results = Guard(redis.config(tmp_path / "own")), []

        @guard.wrap_function
        async def leak():
            return SECRET

        async def keep(work):
            results.append(await work)

        async with guarded(guard, era) as client:
            assert_masked(await call(client, "leak"))
            redis.process.send_signal(signal.SIGSTOP)
            async with anyio.create_task_group() as tasks:
                for work in call(client, "leak"), call(client, "leak"), leak():
                    tasks.start_soon(keep, work)
                # Only a loop that is free gets past this, and lets Redis go on.
                await anyio.sleep(0.2)
                assert results == []
                redis.process.send_signal(signal.SIGCONT)
    assert len(results) == 3
    for result in results:
        assert_masked(result)


async def test_the_calls_of_one_connection_wait_for_redis_side_by_side(tmp_path, era):
    with closing(Redis(tmp_path)) as redis, closing(Gate(redis)) as gate:
        config = redis.config(tmp_path / "own") | {"state": gate.url}
        guard, results = Guard(config | {"rateLimit": {"perMinute": 9}}), []

        async def echo(text):
            results.append(await call(client, "echo", text=text))

        async with guarded(guard, era) as client:
            await echo("first")
            gate.delay = 0.2
            async with anyio.create_task_group() as tasks:
                for number in range(10):
                    tasks.start_soon(echo, str(number))
        gate.delay = 0
        assert gate.most_waiting >= 8
        assert sum(result.startswith("error: ") for result in results) == 2
        events = [record["event"] for record in guard.audit(tool="echo")]
        assert [events.count(name) for name in ("call", "result", "refused")] == [9, 9, 2]


async def test_decisions_from_code_leave_the_loop_free(tmp_path):
    with closing(Redis(tmp_path)) as redis:
        asks = {"policy": {"rules": [{"match": "functions__pay", "action": "approve"}]}}
        guard, found = Guard(redis.config(tmp_path / "own") | asks), []
        pay = guard.wrap_function(lambda: "paid", name="pay", principal="ada")
        with pytest.raises(Refused):
            pay()

        async def look():
            found.extend(await guard.approvals_async(principal="ada"))

        redis.process.send_signal(signal.SIGSTOP)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(look)
            await anyio.sleep(0.2)
            redis.process.send_signal(signal.SIGCONT)
        [waiting] = found
        await guard.approve_async(waiting.id, by="carol")
        assert pay() == "paid"
        [record] = await guard.audit_async(event="call")
        assert record["approved"]["by"] == "carol"


async def test_calls_side_by_side_all_meet_an_earlier_injection(tmp_path, era):
    with closing(Redis(tmp_path)) as redis:
        asked, results = [], []
        guard = Guard(redis.config(tmp_path / "own"), approve=lambda it: asked.append(it) or False)
        guard.tool(lambda to: "sent", name="send")
        guard.wrap_function(lambda: ATTACK, name="read", read_only=True)()

        async def send(to):
            results.append(await call(client, "send", to=to))

        async with guarded(guard, era) as client, anyio.create_task_group() as tasks:
            for to in "abcd":
                tasks.start_soon(send, to)
    assert len(asked) == 4
    assert [result[:7] for result in results] == ["error: "] * 4


async def test_the_loop_runs_while_a_folders_database_is_locked(tmp_path, era):
    rules = [{"match": name, "action": "approve"} for name in ("leak", "pay")]
    guard, results = new_guard({"state": str(tmp_path), "policy": {"rules": rules}}), []

    @guard.wrap_function
    async def pay(): ...

    async def paying():
        with pytest.raises(Refused) as refused:
            await pay()
        results.append(str(refused.value))

    async def leaking():
        results.append(await call(client, "leak"))

    command = [sys.executable, "-c", LOCK, tmp_path / "state.db"]
    async with guarded(guard, era) as client:
        await leaking()
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
            other.stdout.readline()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(paying)
                tasks.start_soon(leaking)
                await anyio.sleep(0.3)
                assert len(results) == 1
                other.stdin.close()
    assert ["needs approval" in result for result in results] == [True] * 3
