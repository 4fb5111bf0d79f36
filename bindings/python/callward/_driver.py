"""The loop that every adapter shares: hand on what a step sends, answer its asks, keep its time.

An SDK's message comes with things that its JSON lacks, such as headers and the sender's context.
The driver keeps them in a `Parcel` while the message is held, under the token that steps repeat.
"""

from __future__ import annotations

import json
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio

from ._errors import InternalError
from ._hooks import Side
from ._native import Ask, Outgoing, Session, Step
from ._tasks import in_thread, spawn

if TYPE_CHECKING:
    from ._guard import Guard

OTHER: dict[Side, Side] = {"client": "server", "server": "client"}


class Parcel:
    """A message as its SDK holds it."""

    __slots__ = ("context", "id", "is_answer", "item", "sender")

    def __init__(self, sender: Side, fields: dict[str, Any], item: Any, context: Context) -> None:
        self.sender = sender
        self.id = fields.get("id")
        self.is_answer = fields.get("method") is None
        self.item = item
        self.context = context


class Driver:
    """Runs one session. Subclasses say how messages leave."""

    def __init__(self, guard: Guard, session: Session) -> None:
        self.guard = guard
        self.session = session
        self.is_closed = False
        self._last_token = 0
        self._parcels: dict[int, Parcel] = {}
        self._asks: dict[int, anyio.CancelScope] = {}
        self._queue: deque[tuple[Callable[[], Step], int]] = deque()
        """Steps that wait for a thread, each with its input's token. The first is being made."""
        self._timer: tuple[float, anyio.CancelScope] | None = None

    def pass_on(self, parcel: Parcel) -> None:
        """Sends a message to the other side as it came."""
        raise NotImplementedError

    def send_changed(self, parcel: Parcel, message: dict[str, Any], text: str) -> None:
        """Sends a message that the guard changed."""
        raise NotImplementedError

    def send_own(self, to: Side, message: dict[str, Any], text: str, call: Parcel | None) -> None:
        """Sends a message that the guard made. `call` is the request that it answers or serves."""
        raise NotImplementedError

    def feed(self, parcel: Parcel, text: str | bytes) -> None:
        token = self._last_token = self._last_token + 1
        try:
            if self._queue or self.session.may_wait(parcel.sender):
                self._parcels[token] = parcel
                self._enqueue(
                    partial(self.session.inspect, parcel.sender, text, None, token), token
                )
                return
            step = self.session.inspect(parcel.sender, text, None, token)
            if step._passed == token:
                self.pass_on(parcel)
            else:
                self._parcels[token] = parcel
                self._run(step)
                if not step.holds_input:
                    self._parcels.pop(token, None)
            if not self._queue:
                self._keep_time()
        except InternalError:
            self.close()
            raise

    def is_holding_answer(self) -> bool:
        return any(parcel.is_answer for parcel in self._parcels.values())

    def close(self) -> None:
        """Sends nothing: the far side has gone, and the SDK fails its own open requests."""
        if self.is_closed:
            return
        self.is_closed = True
        for scope in self._asks.values():
            scope.cancel()
        if self._timer:
            self._timer[1].cancel()
        self._asks.clear()
        self._parcels.clear()
        with suppress(InternalError):
            if self._queue or self.session.may_wait("client"):
                self._enqueue(self.session.close)
            else:
                self._run(self.session.close())

    def _enqueue(self, make: Callable[[], Step], token: int = 0) -> None:
        """Has a step made on a thread, after those before it, so that the loop never waits."""
        self._queue.append((make, token))
        if len(self._queue) == 1:
            spawn(self._work, Context())

    async def _work(self) -> None:
        while self._queue:
            make, token = self._queue[0]
            try:
                step = await in_thread(make)
                self._run(step)
                if not step.holds_input:
                    self._parcels.pop(token, None)
                self._keep_time()
            except Exception:
                self._queue.clear()
                self.close()
                raise
            self._queue.popleft()

    def _run(self, step: Step) -> None:
        for event in step.events:
            self.guard._report(event)
        if self.is_closed:
            return
        for ticket in step.withdrawn:
            if scope := self._asks.pop(ticket, None):
                scope.cancel()
        for outgoing in step.send:
            self._send(outgoing)
        for token in step.released:
            self._parcels.pop(token, None)
        for ask in step.asks:
            self._ask(ask)

    def _send(self, outgoing: Outgoing) -> None:
        parcel, kind = self._parcels.get(outgoing.cause or 0), outgoing.kind
        if parcel and kind == "unchanged":
            self.pass_on(parcel)
        elif (text := outgoing.text) is None:
            return
        elif parcel and kind == "changed":
            self.send_changed(parcel, json.loads(text), text)
        else:
            self.send_own(outgoing.to, json.loads(text), text, parcel)

    def _ask(self, ask: Ask) -> None:
        parcel = self._parcels.get(ask.cause)
        if parcel is None:  # The connection has closed meanwhile.
            return
        responder = self.guard._responders[ask.responder, ask.index]
        answer: Callable[[], Awaitable[str]]
        if responder.is_inline:
            begun = parcel.context.copy().run(responder.begin, ask.question)
            if isinstance(begun, str):
                self._resume(ask.ticket, begun)
                return
            answer = begun
        else:
            answer = partial(responder.answer, ask.question)
        self._asks[ask.ticket] = scope = anyio.CancelScope()
        spawn(partial(self._await, ask.ticket, answer, scope), parcel.context)

    def _resume(self, ticket: int, answer: str) -> None:
        if self._queue or self.session.may_wait("client"):
            self._enqueue(partial(self.session.resume, ticket, answer))
            return
        step = self.session.resume(ticket, answer)
        if parcel := self._parcels.pop(step._passed or 0, None):
            self.pass_on(parcel)
        else:
            self._run(step)

    async def _await(
        self, ticket: int, answer: Callable[[], Awaitable[str]], scope: anyio.CancelScope
    ) -> None:
        with scope:
            text = await answer()
        if self._asks.pop(ticket, None):
            self._go_on(lambda: self._resume(ticket, text))

    def _keep_time(self) -> None:
        """A timer that runs out early does no harm, so it is only ever moved forward."""
        deadline = None if self.is_closed else self.session.deadline()
        if deadline is not None and (self._timer is None or deadline < self._timer[0]):
            if self._timer:
                self._timer[1].cancel()
            self._timer = deadline, anyio.CancelScope()
            spawn(partial(self._expire_at, *self._timer), Context())

    async def _expire_at(self, deadline: float, scope: anyio.CancelScope) -> None:
        with scope:
            await anyio.sleep(max(deadline - time.time(), 0.001))
        if not scope.cancel_called:
            self._timer = None
            self._enqueue(self.session.expire)

    def _go_on(self, work: Callable[[], None]) -> None:
        """In a task of its own, a failure has no caller to tell, so it ends the connection."""
        try:
            work()
            if not self._queue:
                self._keep_time()
        except Exception:
            self.close()
            raise
