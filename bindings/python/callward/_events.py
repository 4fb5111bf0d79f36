"""Hands events to the host's listener, or to the logger `callward`."""

from __future__ import annotations

import asyncio
import inspect
import logging
import sys
from collections.abc import Awaitable, Callable

from ._native import Event
from ._tasks import logger, spawn

_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING}


def report(event: Event, listener: Callable[[Event], object] | None) -> None:
    if listener is None:
        level = _LEVELS.get(event.level, logging.ERROR)
        logger.log(level, "%s", event.message, extra={"callward": event})
        return
    try:
        if inspect.isawaitable(heard := listener(event)):
            _see_through(heard)
    except Exception:
        logger.exception("the `on_event` function raised an exception")


def _see_through(heard: Awaitable[object]) -> None:
    """In a task of its own where there is an event loop, so that it holds up no message."""

    async def wait() -> None:
        await heard

    trio = sys.modules.get("trio")
    if asyncio._get_running_loop() or (trio and trio.lowlevel.in_trio_run()):
        spawn(wait)
    else:
        asyncio.run(wait())
