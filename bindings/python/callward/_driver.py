"""The loop that every adapter shares: hand on what a step sends, answer its asks, keep its time.

An SDK's message comes with things that its JSON lacks, such as headers and the sender's context.
The driver keeps them in a `Parcel` while the message is held, and finds them again when it leaves.
"""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Awaitable, Callable
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup

from ._hooks import Side
from ._native import Ask, Event, Session, Step

if TYPE_CHECKING:
    from ._guard import Guard

logger = logging.getLogger("callward")

OTHER: dict[Side, Side] = {"client": "server", "server": "client"}
_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING}

Key = tuple[Side, bool, Any]
"""Who sent a message, whether it has a method, and its id."""


class Parcel:
    """A message as its SDK holds it."""

    __slots__ = ("context", "id", "is_request", "item", "sender")

    def __init__(self, sender: Side, is_request: bool, id: Any, item: Any, context: Context):
        self.sender = sender
        self.is_request = is_request
        self.id = id
        self.item = item
        self.context = context

    @property
    def key(self) -> Key:
        return self.sender, self.is_request, self.id


class Driver:
    """Runs one session. Subclasses say how messages leave."""

    def __init__(self, guard: Guard, session: Session, tasks: TaskGroup) -> None:
        self.session = session
        self.tasks = tasks
        self._guard = guard
        self._held: dict[Key, Parcel] = {}
        self._asks: dict[int, anyio.CancelScope] = {}
        self._timer: tuple[float, anyio.CancelScope] | None = None

    def pass_on(self, parcel: Parcel) -> None:
        """Sends a message to the other side as it came."""
        raise NotImplementedError

    def emit(self, to: Side, text: str, message: dict[str, Any], source: Parcel | None) -> None:
        """Sends a message that the guard changed or made. `source` is the message that it was, or
        failing that the request that it answers or serves."""
        raise NotImplementedError

    def feed(self, parcel: Parcel, text: str | bytes) -> None:
        step = self.session.inspect(parcel.sender, text)
        if step.is_plain and not self._held:
            self.pass_on(parcel)
        else:
            self._run(step, parcel)
        self._keep_time()

    def close(self) -> None:
        self._run(self.session.close(), None)

    def forget(self, key: Key) -> None:
        """Drops what was kept of a request that its sender has cancelled."""
        self._held.pop(key, None)

    def _run(self, step: Step, cause: Parcel | None) -> None:
        if cause and step.is_plain:
            self._held.pop(cause.key, None)
            return self.pass_on(cause)
        for event in step.events:
            self._report(event)
        for ticket in step.withdrawn:
            if scope := self._asks.pop(ticket, None):
                scope.cancel()
        if cause and cause.id is not None and step.verdict == "held":
            self._held.setdefault(cause.key, cause)
        for outgoing in step.send:
            self._send(outgoing.to, outgoing.text, cause)
        for ask in step.asks:
            self._ask(ask, cause)
        if self._held and not self.session.is_holding():
            self._held.clear()
        return None

    def _send(self, to: Side, text: str | None, cause: Parcel | None) -> None:
        if text is None:
            assert cause is not None
            return self.pass_on(cause)
        message = json.loads(text)
        key = (OTHER[to], "method" in message, message.get("id"))
        source = self._held.pop(key, None) or (cause if cause and cause.key == key else None)
        if "method" not in message:
            request = self._held.pop((to, True, message.get("id")), None)
            source = source or request or cause
        elif source is None and "id" in message:
            # The guard's own request serves a call that it holds.
            calls = [held for held in self._held.values() if held.key[:2] == ("client", True)]
            source = cause if cause in calls else next(reversed(calls), None)
        return self.emit(to, text, message, source)

    def _ask(self, ask: Ask, cause: Parcel | None) -> None:
        responder = self._guard._responders[ask.responder, ask.index]
        if self._held and not (cause and cause.id is not None and self._is_only(cause)):
            cause = self._subject_of(ask, cause)
        if responder.is_inline:
            question = ask.question
            begun = (
                cause.context.run(responder.begin, question) if cause else responder.begin(question)
            )
            if isinstance(begun, str):
                return self._run(self.session.resume(ask.ticket, begun), cause)
            answer: Callable[[], Awaitable[str]] = begun
        else:
            answer = partial(responder.answer, ask.question)
        scope = self._asks[ask.ticket] = anyio.CancelScope()
        start = partial(self.tasks.start_soon, self._await, ask.ticket, answer, scope, cause)
        cause.context.run(start) if cause else start()
        return None

    def _is_only(self, parcel: Parcel) -> bool:
        return len(self._held) == 1 and parcel.key in self._held

    def _subject_of(self, ask: Ask, cause: Parcel | None) -> Parcel | None:
        """One message can release others, so an ask need not be about the message in hand."""
        question = json.loads(ask.question)
        if ask.responder == "person":
            return cause if cause and cause.key in self._held else None
        if "id" not in question:
            return cause
        request = self._held.get((question["from"], True, question["id"]))
        return request or self._held.get((OTHER[question["from"]], False, question["id"]))

    async def _await(
        self,
        ticket: int,
        answer: Callable[[], Awaitable[str]],
        scope: anyio.CancelScope,
        cause: Parcel | None,
    ) -> None:
        with scope:
            text = await answer()
        if self._asks.pop(ticket, None):
            self._run(self.session.resume(ticket, text), cause)
            self._keep_time()

    def _keep_time(self) -> None:
        """A timer that runs out early does no harm, so it is only ever moved forward."""
        deadline = self.session.deadline()
        if deadline is not None and (self._timer is None or deadline < self._timer[0]):
            if self._timer:
                self._timer[1].cancel()
            self._timer = deadline, anyio.CancelScope()
            self.tasks.start_soon(self._expire_at, *self._timer)

    async def _expire_at(self, deadline: float, scope: anyio.CancelScope) -> None:
        with scope:
            await anyio.sleep(max(deadline - time.time(), 0.001))
        if not scope.cancel_called:
            self._timer = None
            self._run(self.session.expire(), None)
            self._keep_time()

    def _report(self, event: Event) -> None:
        if self._guard._on_event is None:
            level = _LEVELS.get(event.level, logging.ERROR)
            return logger.log(level, "%s", event.message, extra={"callward": event})
        try:
            self._guard._on_event(event)
        except Exception:
            logger.exception("the listener for events failed")
