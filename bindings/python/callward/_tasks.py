"""Tasks that outlive their caller, on asyncio or Trio.

A connection of an HTTP server has no block in which a task group could stay open, so a driver
starts its tasks here, and cancels them itself when it closes.
"""

from __future__ import annotations

import asyncio
import logging
import os
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
logger = logging.getLogger("callward")

# The event loop keeps only weak references to its tasks.
_running: set[asyncio.Task[None]] = set()


def spawn(work: Callable[[], Awaitable[object]], context: Context | None = None) -> None:
    context = context.copy() if context is not None else copy_context()
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        sys.modules["trio"].lowlevel.spawn_system_task(_logged, work, context=context)
    else:
        task = context.run(loop.create_task, _logged(work))
        _running.add(task)
        task.add_done_callback(_running.discard)


async def _logged(work: Callable[[], Awaitable[object]]) -> None:
    try:
        await work()
    except Exception:
        logger.exception("a task of the guard failed")


@cache
def _threads(_process: int) -> ThreadPoolExecutor:
    """Our own, so that a store that is away does not use up the host's. A forked child has none of
    its parent's threads."""
    return ThreadPoolExecutor(64, "callward")


async def in_thread(work: Callable[..., T], *arguments: Any) -> T:
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        done: T = await sys.modules["trio"].to_thread.run_sync(work, *arguments)
        return done
    return await loop.run_in_executor(_threads(os.getpid()), work, *arguments)
