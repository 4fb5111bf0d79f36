"""A guard whose state is in Redis never waits for it on the event loop."""

import signal
import sys
from contextlib import closing

import anyio
import pytest
from callward import Guard

from support.redis_server import Redis

from .peers import assert_masked, call, guarded
from .server import SECRET

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(sys.platform == "win32", reason="no signals")]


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
